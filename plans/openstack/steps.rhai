// What up, scale and down share. `checked` is the value of openstack::check.

fn change_servers(checked, params) {
    if params.confirm && checked.losses != () {
        out::message(checked.losses);
        confirm("Delete them, with all that is on them?");
    }
    if params.bootstrap && !checked.leaving.is_empty() {
        // This makes them targets, whether or not the inventory lists them.
        openstack::hosts();
        run_plan("kubernetes::remove", checked.leaving, #{ confirm: false });
    }
    let report = openstack::apply(checked);
    if params.bootstrap && checked.lacks_hosts {
        report._output += "\nKubernetes would then be built on the new servers.";
    }
    report
}

// The cluster's hosts, once the new ones have booted.
fn booted(checked) {
    let hosts = openstack::hosts();
    let patience = checked.settings.wait_timeout;
    // Until cloud-init has installed them, a server shows another host key and refuses our login.
    wait_until_available(hosts.fresh, #{ wait_time: patience, retry_interval: 2 });
    run_task("openstack::cloud_init", hosts.fresh, #{ wait_timeout: patience });
    hosts
}

// What the blueprint adds to a cluster, on the `chosen` hosts. Returns whether that changed anything.
fn furnish(settings, hosts, chosen) {
    let first = hosts.controllers[0];
    let workers = chosen.filter(|host| host.vars.openstack_role == "worker");
    let steps = [];
    if !settings.labels.is_empty() {
        for worker in workers {
            let node = lookup("kubernetes::node_label", #{ target: worker, default_value: worker.name });
            let body = #{ metadata: #{ labels: settings.labels } };
            steps.push(run_task("kubernetes::api", first, `label ${node}`, #{ verb: "patch", kind: "node", name: node, body: body }));
        }
    }
    steps.some(|step| step.changed)
}
