//! summary: Run Prometheus's exporters on the targets, and list them in a scrape file.
//! parameters:
//!   targets: { type: TargetSpec }
//!   file:
//!     type: "String[1]"
//!     default: prometheus-targets.json
//!     description: The scrape file on this machine, for Prometheus's file_sd_configs.

import "keelbolt::changes" as changes;

fn plan(params) {
    // The scrape file is worked out first, so that one which cannot be read stops the run before
    // any change.
    let scrape = monitoring::scrape_file(params.targets, params.file, "present");
    let results = run_task("monitoring::exporters", params.targets);
    let answer = changes::summary("Monitoring", results);
    if scrape.changed {
        file::write(scrape.path, scrape.text);
        answer.changed = true;
    }
    answer.scrape_file = scrape.path;
    answer._output += ` The scrape file is ${scrape.path}.`;
    answer
}
