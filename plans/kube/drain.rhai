//! summary: Cordon a node, and evict its pods within their disruption budgets.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   node: { type: "Optional[String]", description: The node's name in the cluster. }
//!   hostname: { type: "Optional[String]", description: The same as node. }
//!   force:
//!     type: Boolean
//!     default: false
//!     description: Also delete pods that no controller makes again.
//!   delete_local_data:
//!     type: Boolean
//!     default: false
//!     description: Also evict pods whose emptyDir volumes may hold data.
//!   confirm: { type: Boolean, default: true, description: Whether to ask before deleting. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::drain(params.targets, params)
}
