//! summary: Make a cluster's servers in an OpenStack project, and build Kubernetes on them.
//! description: It changes only what differs from the data, so it also finishes an interrupted run.
//! parameters:
//!   bootstrap:
//!     type: Boolean
//!     default: true
//!     description: With false it makes the servers and logs in to none.
//!   confirm:
//!     type: Boolean
//!     default: true
//!     description: With false it does not ask before it deletes a server.

import "openstack::steps" as steps;

fn plan(params) {
    // This reports every problem, such as too small a quota, before anything changes.
    let checked = openstack::check(#{ bootstrap: params.bootstrap });
    let report = steps::change_servers(checked, params);
    if !params.bootstrap || (checked.noop && checked.makes_servers) {
        return report;
    }

    let hosts = steps::wait_for_boot(checked);
    let keys_changed = steps::replace_host_keys(checked, hosts, hosts.controllers + hosts.workers);
    if keys_changed {
        hosts = openstack::hosts();
    }
    let everyone = hosts.controllers + hosts.workers;
    let cluster = run_plan("kubernetes::cluster", everyone);
    let extras_changed = steps::install_extras(checked, hosts, everyone);
    openstack::sign_off(checked, hosts.fresh);

    let controller = hosts.controllers[0];
    let admin = run_task("openstack::credentials", controller).first.value;
    let token = lookup("kubernetes::token", #{ target: controller, default_value: () });
    report.kubernetes_certificate_authority_data = admin.authority;
    report["kubernetes-admin_client_certificate_data"] = admin.certificate;
    report["kubernetes-admin_client_key_data"] = admin._sensitive;
    report.kubernetes_cluster_bootstrap_token = if token == () { () } else { sensitive(token) };
    report.changed = report.changed || keys_changed || cluster.changed || extras_changed;
    if keys_changed {
        let verb = if checked.noop { "would be" } else { "were" };
        report._output += "\n" + `The host keys from the servers' user data ${verb} replaced.`;
    }
    report._output += "\n" + cluster._output;
    report
}
