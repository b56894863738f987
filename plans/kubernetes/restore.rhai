//! summary: Put the cluster back to a backup, on its controllers as they are or on bare ones.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   file: { type: "String[1]", description: "An archive that kubernetes::backup made, or a scheduled snapshot." }
//!   same_cluster: { type: Boolean, default: false, description: "Take the file for this cluster's, where keelbolt cannot tell." }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    // Verifies the file, and that it belongs to this cluster. Every controller of the inventory takes part.
    let cluster = kubernetes::begin("restore", params.targets, params);
    let controllers = cluster.controllers;
    if params.confirm {
        confirm(`Put the cluster '${cluster.name}' back to ${cluster.backup}? Every later change is lost.`);
    }
    let steps = ["repos", "packages", "config"].map(|task| run_task(`kubernetes::${task}`, cluster.bare));
    steps += [
        stage("prepare", controllers),
        stage("stop", controllers),
        stage("swap", controllers),
        run_task("kubernetes::etcd", controllers),
        stage("start", controllers),
        // Only where every controller was bare. It finds the restored objects, and leaves them.
        run_task("kubernetes::kubeadm_init", controllers),
        stage("finish", cluster.hosts),
    ];
    let restored = kubernetes::summary(controllers, steps);
    // Bare controllers join, every node learns where they are, and all are waited for.
    if !cluster.nodes.is_empty() {
        run_plan("kubernetes::cluster", cluster.nodes);
    }
    restored
}

fn stage(name, hosts) {
    run_task("kubernetes::restore_node", hosts, `restore: ${name}`, #{ stage: name })
}
