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
    // Skew, removed flags, etcd's floor, disruption budgets and deprecated APIs, all before any change.
    // It then names the data that the drains would delete, and asks.
    let cluster = kubernetes::begin("upgrade", params.targets, params);
    run_task("kubernetes::kube_addons", cluster.finishers, "check the add-ons", #{ stage: "ask" });
    let due = cluster.controllers + cluster.workers;
    if cluster.needs_backup {
        print(kubernetes::backup(params.targets, params.backup, #{ plaintext: params.plaintext })["_output"]);
    }

    // A version that cannot be had shows here, while every node is still in service.
    let steps = [run_task("kubernetes::repos", due), stage("fetch", due), run_task("kubernetes::images", cluster.workers)];
    steps.push(run_task("kubernetes::etcd", cluster.members));
    for hosts in batches(cluster.controllers, 1) + batches(cluster.workers, params.batch) {
        steps += [
            run_task("kubernetes::drain", hosts, #{ timeout: params.drain_timeout, force: params.force }),
            stage("kubeadm", hosts),
            stage("kubelet", hosts),
            run_task("kubernetes::packages", hosts),
            run_task("kubernetes::config", hosts, #{ "_batch": "100%" }),
            run_task("kubernetes::reconfigure", hosts, #{ "_batch": "100%" }),
            stage("restart", hosts),
            run_task("kubernetes::uncordon", hosts),
        ];
    }
    steps.push(run_task("kubernetes::kube_addons", cluster.finishers));
    kubernetes::summary(cluster.hosts, steps)
}

fn stage(name, hosts) {
    run_task("kubernetes::upgrade_node", hosts, `upgrade: ${name}`, #{ stage: name })
}
