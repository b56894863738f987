//! summary: Apply the objects of a manifest.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   url: { type: String, description: "An http or https URL, or a path from the project." }
//!   adopt:
//!     type: Boolean
//!     default: false
//!     description: Take over objects that exist and are not this project's.
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::create(params.targets, params)
}
