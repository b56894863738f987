//! summary: Put the cluster back to a backup, on its controllers as they are or on bare ones.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   file: { type: "String[1]", description: "A backup, or a snapshot of etcd. In the store it is s3://BUCKET/PATH, where a folder stands for its newest." }
//!   same_cluster: { type: Boolean, default: false, description: "Take the file for this cluster's, where keelbolt cannot tell." }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    // Verifies the file, and that it is this cluster's. Every controller of the inventory takes part.
    let cluster = kubernetes::begin("restore", params.targets, params);
    let job = #{ cluster: cluster };
    let controllers = cluster.controllers;
    if params.confirm {
        confirm(`Put the cluster '${cluster.name}' back to ${cluster.backup}? Every later change is lost.`);
    }

    kubernetes::before("prepare", cluster.bare, cluster);
    let steps = [
        run_task("kubernetes::repos", cluster.bare, job),
        run_task("kubernetes::packages", cluster.bare, job),
        run_task("kubernetes::config", cluster.bare, job),
    ];
    kubernetes::after("prepare", cluster.bare, cluster);
    kubernetes::before("join", cluster.bare, cluster);
    steps += [
        stage("prepare", controllers, job),
        stage("stop", controllers, job),
        stage("swap", controllers, job),
        run_task("kubernetes::etcd", controllers, job),
        stage("start", controllers, job),
        // This acts only where every controller was bare. It finds the restored objects, and keeps them.
        run_task("kubernetes::kubeadm_init", controllers, job),
        stage("finish", cluster.hosts, job),
    ];
    let restored = kubernetes::summary(controllers, steps, cluster);

    // Bare controllers join, every node learns where they are, and all are waited for.
    if !cluster.nodes.is_empty() {
        run_plan("kubernetes::cluster", cluster.nodes);
    }
    restored
}

fn stage(name, hosts, job) {
    run_task("kubernetes::restore_node", hosts, `restore: ${name}`, job + #{ stage: name })
}
