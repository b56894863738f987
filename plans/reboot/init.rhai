//! summary: Reboot hosts, and wait until each answers with a new boot id.
//! parameters:
//!   targets: { type: TargetSpec, description: The hosts. }
//!   message: { type: "Optional[String]", description: "The reason, for the log of a host that has systemd." }
//!   reboot_delay: { type: "Integer[0]", default: 0, description: Seconds to wait before the reboot. }
//!   disconnect_wait: { type: "Integer[0]", default: 0, description: Seconds to wait before the first attempt to reach a host. }
//!   reconnect_timeout: { type: "Integer[0]", default: 600, description: Seconds that each gets to come back. }
//!   retry_interval: { type: "Integer[0]", default: 2, description: Seconds between attempts to reach it. }
//!   fail_plan_on_errors: { type: Boolean, default: true, description: "With false, a host that has not rebooted is only a failed result." }

fn plan(params) {
    let hosts = get_targets(params.targets);
    if hosts.some(|host| host.transport == "local") {
        fail_plan("this machine cannot see itself reboot; leave localhost out", "reboot/local");
    }
    let is_strict = params.fail_plan_on_errors;
    let before = without_default_logging(|| run_command(boot_id(), hosts, #{ "_read_only": true, "_timeout": 60, "_catch_errors": !is_strict }));
    if !noop() {
        sleep(params.reboot_delay);
    }
    // The host may drop the connection before it answers, so only an exit status counts as a refusal.
    let command = "if [ -d /run/systemd/system ]; then systemctl reboot ${REASON:+\"--message=$REASON\"}; else reboot; fi";
    let asked = run_command(command, before.ok_set.targets, "reboot",
        #{ "_catch_errors": true, "_timeout": 60, "_env_vars": #{ REASON: params.message } });
    if noop() {
        return asked;
    }
    let is_refused = |result| result.value.get("exit_code") == 1 || result.value.get("exit_code") == 127;
    for result in asked.filter_set(is_refused) {
        if is_strict {
            fail_plan(`${result.target.name} did not reboot: ${trimmed(result["merged_output"])}`, "reboot/refused");
        }
    }

    sleep(params.disconnect_wait);
    let waiting = asked.filter_set(|result| !is_refused.call(result)).targets;
    let started = timestamp();
    while !waiting.is_empty() && started.elapsed <= params.reconnect_timeout {
        sleep(params.retry_interval);
        waiting = compare_boot_ids(waiting, before).error_set.targets;
    }
    if is_strict && !waiting.is_empty() {
        let names = join(waiting.map(|host| host.name), ", ");
        fail_plan(`gave up waiting for ${names} to come back with a new boot id, after ${params.reconnect_timeout} s`, "reboot/timeout");
    }
    compare_boot_ids(hosts, before)
}

fn boot_id() {
    "cat /proc/sys/kernel/random/boot_id"
}

// Succeeds on each host that has another boot id than it had before.
fn compare_boot_ids(hosts, before) {
    let options = #{ "_read_only": true, "_catch_errors": true, "_timeout": 20 };
    without_default_logging(|| run_command_with(hosts, options, |host| {
        let earlier = before.find(host.name);
        if earlier.ok {
            `[ "$(${boot_id()})" != ${shell_quote(trimmed(earlier["stdout"]))} ] && echo rebooted`
        } else {
            "echo 'it was not asked to reboot' >&2; false"
        }
    }))
}
