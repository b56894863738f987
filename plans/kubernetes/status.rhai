//! summary: Show the nodes, etcd and the nearest certificate expiry. It fails if anything needs attention.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }

fn plan(params) {
    let report = kubernetes::status(params.targets);
    if !report.problems.is_empty() {
        fail_plan("the cluster needs attention", "kubernetes/needs-attention", report);
    }
    report
}
