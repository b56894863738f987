//! summary: Upgrade the targets to the version in their data, controllers first.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }
//!   backup: { type: "Optional[String[1]]", description: "Where the backup goes, as for kubernetes::backup." }
//!   plaintext: { type: Boolean, default: false, description: Leave the backup unencrypted. }
//!   batch: { type: 'Variant[Integer[1], Pattern[/\A([1-9][0-9]?|100)%\z/]]', default: 25%, description: How many workers are out of service at once. }
//!   drain_timeout: { type: "Optional[Integer[1]]", description: Seconds that a node's pods get to leave. The default is kubernetes::wait_timeout. }
//!   force:
//!     type: Boolean
//!     default: false
//!     description: Start despite blocking budgets and removed APIs in use, and delete pods that nothing would recreate.
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask before a drain deletes data, for a plan that has asked already." }

fn plan(params) {
    // Checks skew, removed flags, etcd's version, disruption budgets and deprecated APIs. Then it
    // names the data that the drains would delete, and asks. Its `controllers` and `workers` are
    // the targets that are not at their version yet.
    let cluster = kubernetes::begin("upgrade", params.targets, params);
    let job = #{ cluster: cluster };
    run_task("kubernetes::kube_addons", cluster.addon_hosts, "check the add-ons", job + #{ stage: "ask" });
    if cluster.needs_backup {
        let backup = kubernetes::backup(params.targets, params.backup, #{ plaintext: params.plaintext });
        print(backup["_output"]);
    }

    // A version that cannot be had shows here, while every node is still in service.
    let due = cluster.controllers + cluster.workers;
    let steps = [
        run_task("kubernetes::repos", due, job),
        stage("fetch", due, job),
        run_task("kubernetes::images", cluster.workers, job),
        run_task("kubernetes::etcd", cluster.etcd_hosts, job),
    ];

    let drain = job + #{ timeout: params.drain_timeout, force: params.force };
    let whole_batch = job + #{ _batch: "100%" };
    for hosts in batches(cluster.controllers, 1) + batches(cluster.workers, params.batch) {
        steps += [
            run_task("kubernetes::drain", hosts, drain),
            stage("kubeadm", hosts, job),
            stage("kubelet", hosts, job),
            run_task("kubernetes::packages", hosts, job),
            run_task("kubernetes::config", hosts, whole_batch),
            run_task("kubernetes::reconfigure", hosts, whole_batch),
            stage("restart", hosts, job),
            run_task("kubernetes::uncordon", hosts, job),
        ];
    }
    steps.push(run_task("kubernetes::kube_addons", cluster.addon_hosts, job));
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn stage(name, hosts, job) {
    run_task("kubernetes::upgrade_node", hosts, `upgrade: ${name}`, job + #{ stage: name })
}
