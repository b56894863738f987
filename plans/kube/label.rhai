//! summary: Set or remove labels of a node.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   node: { type: "Optional[String]", description: The node's name in the cluster. }
//!   hostname: { type: "Optional[String]", description: The same as node. }
//!   labels: { type: Hash, description: Names and values; null removes a label. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::label(params.targets, params)
}
