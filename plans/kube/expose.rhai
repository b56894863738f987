//! summary: Make a Service for an object that exists.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   resource: { type: String, default: deployment, description: The object's kind. }
//!   name: { type: String, description: The object's name. }
//!   port:
//!     type: Integer
//!     default: -1
//!     description: The Service's port; -1 takes those of the containers.
//!   target_port:
//!     type: Integer
//!     default: -1
//!     description: The containers' port; -1 is the same as port.
//!   protocol: { type: String, default: TCP, description: "TCP, UDP or SCTP." }
//!   service_name: { type: "Optional[String]", description: In place of the object's name. }
//!   overrides:
//!     type: "Optional[Variant[Hash, String]]"
//!     description: A JSON merge patch for the object.
//!   adopt:
//!     type: Boolean
//!     default: false
//!     description: Take over objects that exist and are not this project's.
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::expose(params.targets, params)
}
