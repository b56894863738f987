// What up, scale and down share. `checked` is the value of openstack::check.

fn change_servers(checked, params) {
    let question = "Delete them, with all that is on them?";
    let asks = params.confirm && checked.losses != ();
    if asks {
        out::message(checked.losses);
    }
    if params.bootstrap && !checked.leaving.is_empty() {
        // This makes them targets, whether or not the inventory lists them.
        openstack::hosts();
        // The removal names the pods' data, and then asks. A server that cannot be reset takes its keys along when it goes.
        run_plan("kubernetes::remove", checked.leaving, #{ confirm: params.confirm, question: question, abandon: true });
    } else if asks {
        confirm(question);
    }
    let report = openstack::apply(checked);
    if params.bootstrap && checked.noop && checked.makes_servers {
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
fn furnish(checked, hosts, chosen) {
    // A preview cannot ask a cluster about hosts that have not joined it.
    if checked.noop && !hosts.fresh.is_empty() {
        return false;
    }
    let settings = checked.settings;
    let first = hosts.controllers[0];
    let controllers = chosen.filter(|host| host.vars.openstack_role == "controller");
    let workers = chosen.filter(|host| host.vars.openstack_role == "worker");
    let steps = [];
    if !settings.labels.is_empty() {
        for worker in workers {
            let node = lookup("kubernetes::node_label", #{ target: worker, default_value: worker.name });
            let body = #{ metadata: #{ labels: settings.labels } };
            steps.push(run_task("kubernetes::api", first, `label ${node}`, #{ verb: "patch", kind: "node", name: node, body: body }));
        }
    }
    if settings.install_nfs {
        // The exports name each host, so they change whenever one comes or goes.
        let server = lookup("nfs::server", #{ target: first, default_value: () }) ?? first.name;
        for host in hosts.controllers + hosts.workers {
            if host.name == server {
                steps.push(run_plan("nfs::server", host));
            }
        }
        if !chosen.is_empty() {
            steps.push(run_plan("nfs::mount", chosen));
        }
    }
    if settings.install_tools && !controllers.is_empty() {
        steps.push(run_plan("kubernetes::tools", controllers, #{ helm_version: settings.helm_version }));
    }
    if settings.install_monitoring {
        // Any run takes the hosts that have gone out of the scrape file.
        steps.push(run_plan("monitoring::install", if chosen.is_empty() { [first] } else { chosen }));
    }
    steps.some(|step| step.changed)
}
