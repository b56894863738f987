//! summary: List every certificate on the targets. It fails if any has less than 30 days left.
//! parameters:
//!   targets: { type: TargetSpec, description: Hosts of one cluster. }

fn plan(params) {
    let report = kubernetes::certificates(params.targets);
    if !report.problems.is_empty() {
        fail_plan("the cluster needs attention", "kubernetes/needs-attention", report);
    }
    report
}
