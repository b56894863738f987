//! summary: Remove what monitoring::install put on the targets, and take them out of the scrape file.
//! parameters:
//!   targets: { type: TargetSpec }
//!   file: { type: "String[1]", default: prometheus-targets.json, description: The scrape file on this machine. }

import "keelbolt::changes" as changes;

fn plan(params) {
    // The file goes first: Prometheus raises no alarm, and a dead host leaves it too.
    let scrape = monitoring::scrape_file(params.targets, params.file, "absent");
    if scrape.changed {
        file::write(scrape.path, scrape.text);
    }
    let answer = changes::summary("Monitoring", run_task("monitoring::exporters", params.targets, #{ ensure: "absent" }));
    answer.changed = answer.changed || scrape.changed;
    answer
}
