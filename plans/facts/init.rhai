//! summary: Gather facts from targets, and add them to each target for the rest of the run.
//! parameters:
//!   targets: { type: TargetSpec, description: The targets to ask. }

fn plan(params) {
    let results = run_task("facts", params.targets, #{ _catch_errors: true, _read_only: true });
    for result in results.ok_set {
        add_facts(result.target, result.value);
    }
    results
}
