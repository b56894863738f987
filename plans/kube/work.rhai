// The runbook of every deploy and undeploy. `work` is what a check returned.
fn carry_out(work, asks) {
    if asks && work.question != () {
        confirm(work.question);
    }
    // A wave needs only earlier waves, so a failure stops everything that could depend on it.
    for wave in work.installs {
        each_of(wave, |name| kube::install(work, name));
    }
    // Last, so that nothing old goes while what replaces it is not ready.
    for wave in work.removals {
        each_of(wave, |name| kube::remove(work, name));
    }
    kube::summary(work)
}

// One alone fails with its own error, and not as a parallel block.
fn each_of(wave, step) {
    if wave.len() == 1 { step.call(wave[0]) } else { parallelize(wave, #{ _concurrency: 8 }, step) }
}
