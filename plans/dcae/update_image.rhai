//! summary: >-
//!   Give a component another image, and roll back if it does not come up. Its data wins again at
//!   the next deploy.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name: { type: String, description: "A key of dcae::components." }
//!   image: { type: String, description: The main container's image. }
//!   wait: { type: Boolean, default: true, description: Whether to wait for the outcome. }
//!   max_wait: { type: "Optional[Integer[0]]", description: Seconds to wait; 0 is no limit. }
//!   namespace: { type: "Optional[String]", description: In place of dcae::namespace. }
//!   kubeconfig: { type: "Optional[String]", description: A file on the target. }
//!   context: { type: "Optional[String]", description: "The kubeconfig's context." }

fn plan(params) {
    dcae::update_image(params.targets, params)
}
