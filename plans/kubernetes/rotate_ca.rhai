//! summary: Replace the cluster's CA on every node, in stages that trust both.
//! description: Every kubeconfig outside the cluster stops working; kubernetes::kubeconfig writes new ones.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   stop_after: { type: "Optional[Enum[trust, switch]]", description: Pause after this stage. The next run carries on. }
//!   restart_workloads:
//!     type: Boolean
//!     default: true
//!     description: Restart every Deployment, StatefulSet and DaemonSet, so that their pods read the new CA.
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    let cluster = kubernetes::begin("rotate_ca", params.targets, params);
    let job = #{ cluster: cluster };
    if params.confirm {
        let restarts = if params.restart_workloads { ", and every workload restarts" } else { "" };
        confirm(`Replace the CA of the cluster '${cluster.name}'? Today's kubeconfigs stop working${restarts}.`);
    }

    let steps = [stage("trust", cluster.hosts, job)];
    if params.restart_workloads {
        steps.push(stage("workloads", cluster.controllers, job));
    }
    if params.stop_after != "trust" {
        steps.push(stage("switch", cluster.hosts, job));
        steps.push(stage("publish", cluster.controllers, job));
    }
    if params.stop_after == () {
        // The controllers come last, because they hold what a rerun would need.
        steps.push(stage("finish", cluster.workers, job));
        steps.push(stage("finish", cluster.controllers, job));
    }
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn stage(name, hosts, job) {
    run_task("kubernetes::rotate_node", hosts, `rotate the CA: ${name}`, job + #{ stage: name })
}
