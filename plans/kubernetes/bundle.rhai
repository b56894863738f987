//! summary: Write one archive with all that the cluster's data needs, for hosts that have no network.
//! parameters:
//!   targets: { type: TargetSpec, description: "Connected machines, one for each system and architecture of the cluster. They are left as they were." }
//!   file: { type: "String[1]", description: "Where the bundle goes. From a bundle that is there, all that is still right is kept." }

fn plan(params) {
    kubernetes::bundle(params.targets, params.file)
}
