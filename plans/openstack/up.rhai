//! summary: Make a cluster's servers in an OpenStack project, and build Kubernetes on them.
//! description: It changes only what differs from the data, so it also finishes an interrupted run.
//! parameters:
//!   bootstrap: { type: Boolean, default: true, description: With false it makes the servers and logs in to none. }
//!   confirm: { type: Boolean, default: true, description: With false it does not ask before it deletes a server. }

import "openstack::steps" as steps;

fn plan(params) {
    // All problems are reported now, too small a quota among them, before any change.
    let checked = openstack::check(#{ bootstrap: params.bootstrap });
    let report = steps::change_servers(checked, params);
    if !params.bootstrap || (checked.noop && checked.makes_servers) {
        return report;
    }

    let hosts = steps::booted(checked);
    let everyone = hosts.controllers + hosts.workers;
    let cluster = run_plan("kubernetes::cluster", everyone);
    let furnished = steps::furnish(checked, hosts, everyone);
    openstack::sign_off(checked, hosts.fresh);

    let admin = run_task("openstack::credentials", hosts.controllers[0]).first.value;
    let token = lookup("kubernetes::token", #{ target: hosts.controllers[0], default_value: () });
    report.kubernetes_certificate_authority_data = admin.authority;
    report["kubernetes-admin_client_certificate_data"] = admin.certificate;
    report["kubernetes-admin_client_key_data"] = admin._sensitive;
    report.kubernetes_cluster_bootstrap_token = if token == () { () } else { sensitive(token) };
    report.changed = report.changed || cluster.changed || furnished;
    report._output += "\n" + cluster._output;
    report
}
