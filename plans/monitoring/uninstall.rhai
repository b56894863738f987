//! summary: >-
//!   Remove what monitoring::install put on the targets, and take them out of the scrape file.
//! parameters:
//!   targets: { type: TargetSpec }
//!   file:
//!     type: "String[1]"
//!     default: prometheus-targets.json
//!     description: The scrape file on this machine.

import "keelbolt::changes" as changes;

fn plan(params) {
    // The hosts leave the scrape file before their exporters stop. Prometheus then raises no alarm,
    // and a host that is down leaves the file too.
    let scrape = monitoring::scrape_file(params.targets, params.file, "absent");
    if scrape.changed {
        file::write(scrape.path, scrape.text);
    }
    let results = run_task("monitoring::exporters", params.targets, #{ ensure: "absent" });
    let answer = changes::summary("Monitoring", results);
    answer.changed = answer.changed || scrape.changed;
    answer
}
