//! summary: Check a cluster against the CIS Kubernetes Benchmark. It changes nothing, and fails if a control does.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }

fn plan(params) {
    let report = kubernetes::audit(params.targets);
    if report.failed > 0 || !report.problems.is_empty() {
        fail_plan("the cluster has not passed the audit", "kubernetes/needs-attention", report);
    }
    report
}
