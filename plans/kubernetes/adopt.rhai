//! summary: Describe a running kubeadm cluster in the project's data, and bring its nodes under keelbolt.
//! description: With --noop it shows that data, what the data cannot express, and each change.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   backup: { type: "Optional[String[1]]", description: "Where the backup goes, as for kubernetes::backup." }
//!   plaintext: { type: Boolean, default: false, description: Leave the backup unencrypted. }
//!   batch: { type: 'Variant[Integer[1], Pattern[/\A([1-9][0-9]?|100)%\z/]]', default: 1, description: "How many workers change at once, after the first has gone alone." }
//!   pause: { type: "Integer[0]", default: 0, description: Seconds to wait between two batches. }
//!   ask: { type: Boolean, default: false, description: Ask before each batch but the first. }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    // Reads the cluster, shows the data that describes it, asks, and writes that data.
    let cluster = kubernetes::begin("adopt", params.targets, params);
    let job = #{ cluster: cluster };
    if !cluster.is_due {
        print(`The cluster '${cluster.name}' is under keelbolt already.`);
        return kubernetes::summary(cluster.hosts, [], cluster);
    }

    let steps = [];
    if !cluster.is_resumed {
        let backup = kubernetes::backup(cluster.controllers, params.backup, #{ plaintext: params.plaintext });
        print(backup["_output"]);
        steps.push(stage("record", cluster.controllers, job));
    }
    // A repository that cannot be used shows here, before anything has restarted.
    steps.push(stage("mark", cluster.hosts, job));
    steps.push(run_task("kubernetes::repos", cluster.hosts, job));

    steps += kubernetes::roll(cluster, params, |hosts| adopt_batch(hosts, cluster));

    steps += [
        run_task("kubernetes::move_node", cluster.controllers, "adopt: publish", job + #{ stage: "publish" }),
        run_task("kubernetes::kube_addons", cluster.controllers, job),
        run_task("kubernetes::nodes", cluster.hosts, job),
        stage("finish", cluster.hosts, job),
    ];
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn adopt_batch(hosts, cluster) {
    let job = #{ cluster: cluster, _batch: "100%" };
    let steps = [
        stage("kubelet", hosts, job),
        run_task("kubernetes::packages", hosts, job),
        stage("displace", hosts, job),
        run_task("kubernetes::config", hosts, job),
        // The API server learns of every member first, so it keeps serving while its own restarts.
        run_task("kubernetes::reconfigure", hosts, job),
        run_task("kubernetes::etcd", hosts.filter(|host| host in cluster.controllers), job),
        run_task("kubernetes::move_node", hosts, "adopt: switch", job + #{ stage: "switch" }),
    ];
    kubernetes::require_health(hosts, cluster);
    steps
}

fn stage(name, hosts, job) {
    run_task("kubernetes::adopt_node", hosts, `adopt: ${name}`, job + #{ stage: name })
}
