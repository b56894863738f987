//! summary: Prove that nodes run pods, and that those reach each other, a Service and DNS. It cleans up after itself.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }
//!   timeout: { type: "Integer[1, 3600]", default: 120, description: Seconds that the pods get to start. The network gets a quarter as long. }

fn plan(params) {
    let report = kubernetes::verify(params.targets, params.timeout);
    if !report.problems.is_empty() {
        fail_plan("the cluster does not work as it should", "kubernetes/needs-attention", report);
    }
    report
}
