//! summary: Remove the microservices that this project deployed to its namespace.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these microservices.
//!   delete_volumes:
//!     type: Boolean
//!     default: false
//!     description: "Also delete volume claims, and so their data."
//!   confirm: { type: Boolean, default: true, description: Whether to ask before deleting. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: Only the objects in this namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

import "kube::work" as work;

fn plan(params) {
    work::carry_out(kube::check_undeploy(params.targets, params), params.confirm)
}
