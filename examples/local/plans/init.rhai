//! summary: Have each target say its own greeting, from Hiera.
//! parameters:
//!   targets: { type: TargetSpec }

fn plan(params) {
    run_plan("facts", params.targets);
    let results = run_task_with("tour::say", params.targets, |target| #{
        text: `${lookup(target, "tour::greeting")} from ${target.name}, on ${target.facts.kernel}`,
    });
    let said = #{};
    for result in results {
        said[result.target.name] = result.message;
    }
    said
}
