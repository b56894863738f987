// The steps that up, scale and down share. `checked` is what openstack::check returned.

// Asks about what would be lost, takes the leaving servers out of Kubernetes, and then makes the
// changes in the cloud. Returns the report of openstack::apply.
fn change_servers(checked, params) {
    let question = "Delete them, with all that is on them?";
    let must_ask = params.confirm && checked.losses != ();
    if must_ask {
        out::message(checked.losses);
    }
    if params.bootstrap && !checked.leaving.is_empty() {
        // This makes the servers targets, whether or not the inventory lists them.
        openstack::hosts();
        // The removal lists the pods' data, and then asks the question. A server that cannot be
        // reset may be abandoned, because its keys are deleted with it.
        let options = #{ confirm: params.confirm, question: question, abandon: true };
        run_plan("kubernetes::remove", checked.leaving, options);
    } else if must_ask {
        confirm(question);
    }
    let report = openstack::apply(checked, #{ confirm: params.confirm });
    if params.bootstrap && checked.noop && checked.makes_servers {
        report._output += "\nKubernetes would then be built on the new servers.";
    }
    report
}

// Waits until the new servers have booted, and returns all the cluster's hosts.
fn wait_for_boot(checked) {
    let hosts = openstack::hosts();
    let timeout = checked.settings.wait_timeout;
    // Until cloud-init has installed our keys, a server shows another host key and refuses our
    // login.
    wait_until_available(hosts.fresh, #{ wait_time: timeout, retry_interval: 2 });
    run_task("openstack::cloud_init", hosts.fresh, checked.cloud_init);
    hosts
}

// Gives each of the `chosen` hosts a host key of its own making, unless it has one. Returns whether
// any host got one. The targets are then out of date, and openstack::hosts gives new ones.
fn replace_host_keys(checked, hosts, chosen) {
    let chosen_names = chosen.map(|host| host.name);
    let due = hosts.with_first_key.map(|host| host.name).filter(|name| name in chosen_names);
    if due.is_empty() {
        return false;
    }
    let made = run_task("openstack::host_key", due, "make a host key", #{ stage: "make" });
    // Both keys are trusted while the server changes from one to the other.
    openstack::announce_host_keys(keys_in(made));
    openstack::hosts();
    let installed = run_task("openstack::host_key", due, "install the host key", #{ stage: "install" });
    openstack::confirm_host_keys(keys_in(installed));
    openstack::hosts();
    wait_until_available(due, #{ wait_time: checked.settings.wait_timeout, retry_interval: 1 });
    true
}

// The public keys that the task openstack::host_key returned, by the hosts' names.
fn keys_in(results) {
    let keys = #{};
    for result in results.ok_set {
        keys[result.target.name] = result.value.get("host_key");
    }
    keys
}

// Installs what the blueprint adds to a cluster, on the `chosen` hosts: the workers' labels, NFS,
// the tools and monitoring. Returns whether that changed anything.
fn install_extras(checked, hosts, chosen) {
    // A preview cannot ask a cluster about hosts that have not joined it.
    if checked.noop && !hosts.fresh.is_empty() {
        return false;
    }
    let settings = checked.settings;
    let first = hosts.controllers[0];
    let controllers = chosen.filter(|host| host.vars.openstack_role == "controller");
    let workers = chosen.filter(|host| host.vars.openstack_role == "worker");
    let results = [];
    if !settings.labels.is_empty() {
        for worker in workers {
            let options = #{ target: worker, default_value: worker.name };
            let node = lookup("kubernetes::node_label", options);
            let body = #{ metadata: #{ labels: settings.labels } };
            let patch = #{ verb: "patch", kind: "node", name: node, body: body };
            results.push(run_task("kubernetes::api", first, `label ${node}`, patch));
        }
    }
    if settings.install_nfs {
        // The exports name each host, so they change whenever a host comes or goes.
        let server = lookup("nfs::server", #{ target: first, default_value: () }) ?? first.name;
        for host in hosts.controllers + hosts.workers {
            if host.name == server {
                results.push(run_plan("nfs::server", host));
            }
        }
        if !chosen.is_empty() {
            results.push(run_plan("nfs::mount", chosen));
        }
    }
    if settings.install_tools && !controllers.is_empty() {
        let options = #{ helm_version: settings.helm_version };
        results.push(run_plan("kubernetes::tools", controllers, options));
    }
    if settings.install_monitoring {
        // The plan runs even if no host is chosen, because it also takes the hosts that have gone
        // out of the scrape file.
        let monitored = if chosen.is_empty() { [first] } else { chosen };
        results.push(run_plan("monitoring::install", monitored));
    }
    results.some(|result| result.changed)
}
