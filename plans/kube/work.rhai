// Carries out a deploy or an undeploy. `work` is what a check returned.
fn carry_out(work, should_confirm) {
    if should_confirm && work.question != () {
        confirm(work.question);
    }
    // The waves run in order. A wave needs only earlier waves, so a failure stops everything that
    // could depend on the failed workload.
    for wave in work.installs {
        each_of(wave, |name| kube::install(work, name));
    }
    // Removals come last, so that nothing old goes while its replacement is not ready.
    for wave in work.removals {
        each_of(wave, |name| kube::remove(work, name));
    }
    kube::summary(work)
}

// Runs `step` for each workload of a wave, in parallel. A wave of one runs directly, so that it
// fails with its own error and not with that of a parallel block.
fn each_of(wave, step) {
    if wave.len() == 1 {
        step.call(wave[0])
    } else {
        parallelize(wave, #{ _concurrency: 8 }, step)
    }
}
