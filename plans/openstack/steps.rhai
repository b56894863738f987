// What up, scale and down share. `checked` is the value of openstack::check.

fn change_servers(checked, params) {
    if params.confirm && checked.question != () {
        confirm(checked.question);
    }
    if params.bootstrap && !checked.leaving.is_empty() {
        openstack::hosts();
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

fn furnish(settings, hosts, changing) {
}
