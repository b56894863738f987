//! summary: Delete objects.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   resource: { type: String, description: The kind. }
//!   name: { type: "Optional[String]", description: The object's name. }
//!   all:
//!     type: Boolean
//!     default: false
//!     description: Every object of that kind in the namespace.
//!   confirm: { type: Boolean, default: true, description: Whether to ask before deleting. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::delete(params.targets, params)
}
