//! summary: Reboot hosts, and wait until each answers with a new boot id.
//! parameters:
//!   targets: { type: TargetSpec, description: The hosts. }
//!   reconnect_timeout: { type: "Integer[1]", default: 600, description: Seconds that each gets to come back. }
//!   retry_interval: { type: "Integer[1]", default: 2, description: Seconds between attempts to reach it. }

fn plan(params) {
    let hosts = get_targets(params.targets);
    if hosts.some(|host| host.transport == "local") {
        fail_plan("this machine cannot see itself reboot; leave localhost out", "reboot/local");
    }
    let before = without_default_logging(|| run_command(boot_id(), hosts, #{ "_read_only": true, "_timeout": 60 }));
    // The host may drop the connection before it answers, so only an exit status counts as a refusal.
    let asked = run_command("if [ -d /run/systemd/system ]; then systemctl reboot; else reboot; fi", hosts, "reboot",
        #{ "_catch_errors": true, "_timeout": 60 });
    for result in asked {
        if result.value.get("exit_code") == 1 || result.value.get("exit_code") == 127 {
            fail_plan(`${result.target.name} did not reboot: ${trimmed(result["merged_output"])}`, "reboot/refused");
        }
    }
    let rebooting = asked.filter_set(|result| !("_skipped" in result.value));
    let waiting = rebooting.targets;
    let started = timestamp();
    while !waiting.is_empty() {
        if started.elapsed > params.reconnect_timeout {
            let names = join(waiting.map(|host| host.name), ", ");
            fail_plan(`gave up waiting for ${names} to come back with a new boot id, after ${params.reconnect_timeout} s`, "reboot/timeout");
        }
        sleep(params.retry_interval);
        let now = without_default_logging(|| run_command(boot_id(), waiting, #{ "_read_only": true, "_catch_errors": true, "_timeout": 20 }));
        waiting = now.filter_set(|result| !result.ok || result["stdout"] == before.find(result.target.name)["stdout"]).targets;
    }
    #{ rebooted: rebooting.names }
}

fn boot_id() {
    "cat /proc/sys/kernel/random/boot_id"
}
