//! summary: Make the targets workers of the cluster whose controllers are in the inventory.
//! parameters:
//!   targets: { type: TargetSpec, description: Workers of one cluster. }

fn plan(params) {
    run_plan("kubernetes::cluster", params.targets, #{ role: "worker" })
}
