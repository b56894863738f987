//! summary: Return the cluster to what it was before its last upgrade, finished or not.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. Every node of the inventory takes part. }
//!   file: { type: "Optional[String[1]]", description: "The upgrade's backup, if it is no longer where the upgrade put it." }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    // Verifies the backup, if that is needed, and says what will be lost.
    let cluster = kubernetes::begin("rollback", params.targets, params);
    let job = #{ cluster: cluster };
    if params.confirm {
        confirm(cluster.question);
    }

    // Where the control plane has not changed, it keeps running, with the data that it has.
    let restored = if cluster.restores { cluster.controllers } else { [] };
    let steps = [
        // A version that cannot be had shows here, before anything is stopped.
        run_task("kubernetes::repos", cluster.upgraded, job),
        rollback("fetch", cluster.upgraded, job),
        restore("prepare", restored, job),
        restore("stop", restored, job),
        rollback("revert", cluster.upgraded, job),
        restore("swap", restored, job),
        run_task("kubernetes::etcd", cluster.controllers, job),
        restore("start", restored, job),
        restore("finish", if cluster.restores { cluster.hosts } else { [] }, job),
        run_task("kubernetes::uncordon", cluster.upgraded, job),
        rollback("forget", cluster.upgraded, job),
    ];
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn rollback(name, hosts, job) {
    run_task("kubernetes::rollback_node", hosts, `rollback: ${name}`, job + #{ stage: name })
}

fn restore(name, hosts, job) {
    run_task("kubernetes::restore_node", hosts, `restore: ${name}`, job + #{ stage: name })
}
