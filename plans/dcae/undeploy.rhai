//! summary: Remove the components that this project deployed to the namespace.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these components.
//!   retired_contexts:
//!     type: "Array[String]"
//!     default: []
//!     description: Contexts whose clusters are gone for good.
//!   confirm: { type: Boolean, default: true, description: Whether to ask before deleting. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of dcae::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

import "kube::work" as work;

fn plan(params) {
    work::carry_out(dcae::check_undeploy(params.targets, params), params.confirm)
}
