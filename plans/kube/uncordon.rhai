//! summary: Let a node take pods again.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   node: { type: "Optional[String]", description: The node's name in the cluster. }
//!   hostname: { type: "Optional[String]", description: The same as node. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::uncordon(params.targets, params)
}
