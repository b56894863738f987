//! summary: Run an image as a Deployment, with no Service.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name: { type: String, description: The Deployment's name. }
//!   image: { type: String, description: The container's image. }
//!   port: { type: Integer, default: -1, description: The container's port; -1 is none. }
//!   protocol: { type: String, default: TCP, description: "TCP, UDP or SCTP." }
//!   replicas:
//!     type: "Optional[Integer[0]]"
//!     description: >-
//!       How many pods. Without it a new Deployment has one, and another keeps its count.
//!   overrides:
//!     type: "Optional[Variant[Hash, String]]"
//!     description: A JSON merge patch for the object.
//!   dry_run: { type: Boolean, default: false, description: The same as --noop. }
//!   adopt:
//!     type: Boolean
//!     default: false
//!     description: Take over objects that exist and are not this project's.
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    kube::run(params.targets, params)
}
