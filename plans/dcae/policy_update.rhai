//! summary: Change service components' policies in Consul, and tell their pods.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these components.
//!   updated_policies:
//!     type: "Array[Hash]"
//!     default: []
//!     description: Each a policy_id and a policy_body.
//!   removed_policies: { type: "Array[String]", default: [], description: Policy ids. }
//!   added_policies: { type: Hash, default: {}, description: "{FILTER: {policies: {ID: POLICY}}}" }
//!   namespace: { type: "Optional[String]", description: In place of dcae::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    dcae::policy_update(params.targets, params)
}
