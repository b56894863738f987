//! summary: List every URL and image that these hosts need, for a site that must mirror them.
//! parameters:
//!   targets: { type: TargetSpec, description: Controllers and workers of one cluster. They are only read. }

fn plan(params) {
    kubernetes::downloads(params.targets)
}
