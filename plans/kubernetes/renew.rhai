//! summary: Renew the targets' certificates, one controller at a time, and repair kubelets whose own have expired.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }

fn plan(params) {
    let cluster = kubernetes::begin("renew", params.targets, params);
    let renewed = run_task("kubernetes::renew_node", cluster.hosts, #{ cluster: cluster });
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, [renewed], cluster)
}
