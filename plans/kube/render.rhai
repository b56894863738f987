//! summary: >-
//!   Print the manifests of kube::microservices, without asking the cluster. Secrets are redacted.
//! parameters:
//!   targets: { type: TargetSpec, description: A controller or another host with kubectl. }
//!   name:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Only these microservices.
//!   namespace: { type: "Optional[String]", description: In place of kube::namespace. }

fn plan(params) {
    kube::render(params.targets, params)
}
