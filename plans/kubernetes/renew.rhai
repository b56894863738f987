//! summary: Renew the targets' certificates, one controller at a time, and repair kubelets whose own have expired.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }

fn plan(params) {
    let hosts = kubernetes::begin("renew", params.targets, params).hosts;
    kubernetes::summary(hosts, [run_task("kubernetes::renew_node", hosts)])
}
