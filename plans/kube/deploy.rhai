//! summary: Bring the cluster in line with kube::microservices, and prune what has left the data.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these microservices.
//!   adopt:
//!     type: Boolean
//!     default: false
//!     description: Take over objects that exist and are not this project's.
//!   delete_volumes:
//!     type: Boolean
//!     default: false
//!     description: "Also delete volume claims, and so their data."
//!   confirm: { type: Boolean, default: true, description: Whether to ask before deleting. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

import "kube::work" as work;

fn plan(params) {
    // The check tries every manifest in a server-side dry run, and reports all problems before any
    // change.
    work::carry_out(kube::check_deploy(params.targets, params), params.confirm)
}
