//! summary: Make the targets controllers. It founds the cluster if there is none, and joins them to it otherwise.
//! parameters:
//!   targets: { type: TargetSpec, description: Controllers of one cluster. }

fn plan(params) {
    run_plan("kubernetes::cluster", params.targets, #{ role: "controller" })
}
