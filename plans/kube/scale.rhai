//! summary: Scale a microservice. If its data sets replicas, they win at the next deploy.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: String
//!     description: "A key of kube::microservices, or else the name of an object."
//!   amount:
//!     type: "Variant[Integer, String]"
//!     default: "+0"
//!     description: "A count such as 5, or a step such as +2 or -1."
//!   resource:
//!     type: "Optional[String]"
//!     description: "The object's kind, if it is no Deployment."
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::scale(params.targets, params)
}
