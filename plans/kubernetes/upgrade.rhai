//! summary: Upgrade the targets to the version in their data, one minor at a time, controllers first.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }
//!   backup: { type: "Optional[String[1]]", description: "Where the backup goes, as for kubernetes::backup." }
//!   plaintext: { type: Boolean, default: false, description: Leave the backup unencrypted. }
//!   batch: { type: 'Variant[Integer[1], Pattern[/\A([1-9][0-9]?|100)%\z/]]', default: 25%, description: "How many workers are out of service at once, after the first has gone alone." }
//!   pause: { type: "Integer[0]", default: 0, description: Seconds to wait between two batches. }
//!   ask: { type: Boolean, default: false, description: Ask before each batch but the first. }
//!   drain_timeout: { type: "Optional[Integer[1]]", description: Seconds that a node's pods get to leave. The default is kubernetes::wait_timeout. }
//!   force:
//!     type: Boolean
//!     default: false
//!     description: Start despite blocking budgets and removed APIs in use, and delete pods that nothing would recreate.
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask before a drain deletes data, for a plan that has asked already." }

fn plan(params) {
    let steps = [];
    loop {
        // Chooses the next minor. Checks skew, removed flags, etcd's version, disruption budgets,
        // deprecated APIs, and all that kubeadm would refuse. Then it names the data that the drains
        // would delete, and asks. Its `controllers` and `workers` are the targets that are not at that
        // version yet.
        let cluster = kubernetes::begin("upgrade", params.targets, params);
        steps += one_minor(cluster, params);
        if noop() && !cluster.is_last {
            print("The later minors can be previewed only once the cluster is at this one.");
        }
        if noop() || cluster.is_last {
            return kubernetes::summary(cluster.hosts, steps, cluster);
        }
    }
}

fn one_minor(cluster, params) {
    let job = #{ cluster: cluster };
    // An earlier run may have stopped at one of these.
    kubernetes::after("upgrade", cluster.in_service, cluster);
    kubernetes::after("uncordon", cluster.in_service, cluster);

    run_task("kubernetes::kube_addons", cluster.addon_hosts, "check the add-ons", job + #{ stage: "ask" });
    let backup = #{};
    if cluster.needs_backup {
        backup = kubernetes::backup(params.targets, cluster.backup, #{ plaintext: params.plaintext });
        print(backup["_output"]);
    }

    // A version that cannot be had, or that kubeadm refuses, shows here, while every node is still in service.
    let due = cluster.controllers + cluster.workers;
    let steps = [
        stage("remember", cluster.saving, job + #{ backup: backup.get("file") }),
        run_task("kubernetes::repos", due, job),
        stage("fetch", due, job),
        run_task("kubernetes::images", cluster.workers, job),
        run_task("kubernetes::etcd", cluster.etcd_hosts, job),
    ];
    steps += kubernetes::roll(cluster, params, |hosts| upgrade_batch(hosts, cluster, params));
    steps.push(run_task("kubernetes::kube_addons", cluster.addon_hosts, job));
    kubernetes::require_health(cluster.hosts, cluster);
    steps
}

fn upgrade_batch(hosts, cluster, params) {
    let job = #{ cluster: cluster };
    kubernetes::before("drain", hosts, cluster);
    let steps = [run_task("kubernetes::drain", hosts, job + #{ timeout: params.drain_timeout, force: params.force })];
    let upgraded = catch_errors(|| {
        kubernetes::after("drain", hosts, cluster);
        kubernetes::before("upgrade", hosts, cluster);
        stage("kubeadm", hosts, job)
    });
    if is_error(upgraded) {
        // A node that has not been changed goes back into service.
        run_task("kubernetes::uncordon", hosts, job + #{ untouched: true, _catch_errors: true });
        fail_plan(upgraded);
    }

    let whole_batch = job + #{ _batch: "100%" };
    steps += [
        upgraded,
        stage("kubelet", hosts, job),
        run_task("kubernetes::packages", hosts, job),
        run_task("kubernetes::config", hosts, whole_batch),
        run_task("kubernetes::reconfigure", hosts, whole_batch),
        stage("restart", hosts, job),
    ];
    kubernetes::after("upgrade", hosts, cluster);
    kubernetes::before("uncordon", hosts, cluster);
    steps.push(run_task("kubernetes::uncordon", hosts, job));
    kubernetes::after("uncordon", hosts, cluster);
    steps
}

fn stage(name, hosts, job) {
    run_task("kubernetes::upgrade_node", hosts, `upgrade: ${name}`, job + #{ stage: name })
}
