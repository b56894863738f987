//! summary: Bring the cluster to the addresses and the endpoint that the inventory and the data now give.
//! parameters:
//!   targets: { type: TargetSpec, description: The nodes that may get another address. The others learn of it. }
//!   backup: { type: "Optional[String[1]]", description: "Where the backup goes, as for kubernetes::backup." }
//!   plaintext: { type: Boolean, default: false, description: Leave the backup unencrypted. }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    // Names each address that changes. Every node of the cluster takes part.
    let cluster = kubernetes::begin("move", params.targets, params);
    let steps = if cluster.is_due { move_nodes(cluster, params) } else { [] };
    let moved = kubernetes::summary(cluster.hosts, steps, cluster);

    // An install takes the old addresses out of the certificates, flags and firewalls, and stops the
    // old endpoint. It ends with the judge of health.
    if noop() && cluster.is_due {
        print("The install that ends a move can be previewed only once the nodes have moved.");
        return moved;
    }
    let installed = run_plan("kubernetes::cluster", cluster.hosts);
    if cluster.is_due { moved } else { installed }
}

fn move_nodes(cluster, params) {
    let job = #{ cluster: cluster };
    if params.confirm {
        let how = if cluster.is_down { "It is down, so all nodes move at once." } else { "The nodes move one at a time." };
        confirm(`Move the cluster '${cluster.name}'? ${how}`);
    }
    if cluster.needs_backup {
        back_up(cluster, params);
    }

    let steps = [
        run_task("kubernetes::packages", cluster.proxies, job),
        stage("prepare", cluster.hosts, job),
    ];
    for controllers in cluster.turns {
        steps.push(stage("etcd", controllers, job));
        steps.push(run_task("kubernetes::reconfigure", controllers, job));
        steps.push(stage("controller", controllers, job));
    }
    // Until now, each member's own copy of its data has stood in for the backup.
    if cluster.owes_backup && !noop() {
        back_up(cluster, params);
    }

    let one_by_one = if cluster.is_down { job } else { job + #{ _batch: 1 } };
    steps.push(run_task("kubernetes::config", cluster.proxies, job));
    steps.push(stage("switch", cluster.hosts, one_by_one));
    if noop() && cluster.is_down {
        print("The changes to the cluster's own objects can be previewed only while it is up.");
        return steps;
    }
    steps.push(stage("publish", cluster.controllers, job));
    steps.push(run_task("kubernetes::kube_addons", cluster.controllers, job));
    steps.push(stage("finish", cluster.hosts, job));
    steps
}

fn back_up(cluster, params) {
    let backup = kubernetes::backup(cluster.controllers, params.backup, #{ plaintext: params.plaintext });
    print(backup["_output"]);
}

fn stage(name, hosts, job) {
    run_task("kubernetes::move_node", hosts, `move: ${name}`, job + #{ stage: name })
}
