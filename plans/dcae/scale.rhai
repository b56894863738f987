//! summary: Scale a component. Its data wins again at the next deploy.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name: { type: String, description: "A key of dcae::components." }
//!   replicas: { type: Integer, description: How many pods; 0 or less is ignored. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of dcae::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    dcae::scale(params.targets, params)
}
