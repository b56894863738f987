//! summary: Bring the cluster in line with dcae::components, and prune what has left the data.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these components.
//!   adopt:
//!     type: Boolean
//!     default: false
//!     description: Take over objects and Consul keys that exist and are not this site's.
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
    // The check tries every manifest in a server-side dry run, and reports all problems before any
    // change.
    work::carry_out(dcae::check_deploy(params.targets, params), params.confirm)
}
