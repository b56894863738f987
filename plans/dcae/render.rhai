//! summary: >-
//!   Print the manifests of dcae::components, without asking the cluster. Secrets are redacted.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these components.
//!   namespace: { type: "Optional[String]", description: In place of dcae::namespace. }

fn plan(params) {
    dcae::render(params.targets, params)
}
