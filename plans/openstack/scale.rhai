//! summary: Change the number of workers, by an amount or by what a metric says.
//! description: A worker is drained and taken out of the cluster before its server is deleted.
//! parameters:
//!   amount:
//!     type: Optional[Variant[Integer, String[1]]]
//!     description: A number of workers, such as 5, or a change, such as +2 or -1.
//!   metric:
//!     type: Optional[String[1]]
//!     description: >-
//!       In place of an amount, a reading of monitoring::top such as cpu_percent. It is averaged
//!       over the workers.
//!   above: { type: "Optional[Numeric]", description: Add workers if the metric is above this. }
//!   below: { type: "Optional[Numeric]", description: Remove workers if the metric is below this. }
//!   step:
//!     type: "Integer[1, 1000]"
//!     default: 1
//!     description: How many the metric adds or removes at a time.
//!   min_workers:
//!     type: "Integer[0, 1000]"
//!     default: 1
//!     description: The fewest that the metric leaves.
//!   max_workers:
//!     type: "Integer[1, 1000]"
//!     default: 10
//!     description: The most that the metric makes.
//!   cooldown_time:
//!     type: "Integer[0]"
//!     default: 60
//!     description: Seconds after any scaling in which the metric does nothing.
//!   moving_window_size:
//!     type: "Integer[1, 600]"
//!     default: 10
//!     description: Seconds over which the metric is measured.
//!   bootstrap:
//!     type: Boolean
//!     default: true
//!     description: With false it changes only the servers. No Node is added or drained.
//!   confirm:
//!     type: Boolean
//!     default: true
//!     description: With false it does not ask before it deletes a server.

import "openstack::steps" as steps;

fn plan(params) {
    if (params.amount == ()) == (params.metric == ()) {
        let why = "give either an amount, such as amount=+2, or a metric with its thresholds";
        fail_plan(why, "openstack/bad-amount");
    }
    if params.metric == () && (params.above != () || params.below != ()) {
        let why = "above and below are the thresholds of a metric, but an amount is given";
        fail_plan(why, "openstack/bad-amount");
    }
    let amount = params.amount;
    if params.metric != () {
        // During the cool-down the verdict needs no readings, so none are taken.
        let verdict = openstack::judge(params);
        if verdict == () {
            verdict = openstack::judge(params, readings(params.moving_window_size));
        }
        if verdict.amount == () {
            return verdict;
        }
        out::message(verdict._output);
        amount = verdict.amount;
    }

    let checked = openstack::check(#{ amount: amount, bootstrap: params.bootstrap });
    let report = steps::change_servers(checked, params);
    if !params.bootstrap || (checked.noop && checked.makes_servers) {
        return report;
    }

    // The workers that are in the cluster already are left as they are.
    let hosts = steps::wait_for_boot(checked);
    if steps::replace_host_keys(checked, hosts, hosts.fresh) {
        hosts = openstack::hosts();
    }
    if !hosts.fresh.is_empty() {
        run_plan("kubernetes::cluster", hosts.fresh);
    }
    if report.changed || !hosts.fresh.is_empty() {
        steps::install_extras(checked, hosts, hosts.fresh);
        openstack::sign_off(checked, hosts.fresh);
        report.changed = true;
    }
    report
}

// Measures the workers for that many seconds.
fn readings(seconds) {
    let workers = openstack::hosts().workers;
    if workers.is_empty() {
        return #{ hosts: #{} };
    }
    run_plan("monitoring::top", workers, #{ interval: seconds })
}
