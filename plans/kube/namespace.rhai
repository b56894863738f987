//! summary: Create, read or delete a namespace.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name: { type: "Optional[String]", description: The namespace's name. }
//!   action: { type: "Enum[create, read, delete]", default: create, description: What to do. }
//!   definition:
//!     type: "Optional[Hash]"
//!     description: "The native object, for its labels and annotations."
//!   confirm: { type: Boolean, default: true, description: Whether to ask before deleting. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::namespace(params.targets, params)
}
