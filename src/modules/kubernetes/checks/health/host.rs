//! What a node says of itself: its address and name, its units, and its control plane.

use super::{Outlook, Problem};
use crate::modules::kubernetes::checks::identity;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::Runtime;

const RUN_THE_PLAN: &str = "run the plan kubernetes::cluster";

pub fn problems(host: &Host) -> Vec<Problem> {
    let health = &host.probe.health;
    let mut problems = Vec::new();
    if let Some(error) = identity::lost_address(host) {
        let problem = Problem::new(Outlook::Permanent, &error.msg);
        problems.push(problem.help(error.hint.as_deref().unwrap_or_default()));
    }
    problems.extend(changed_name(host));
    for unit in needed_units(host) {
        if let Some(failure) = health.stopped_units.get(unit) {
            let text = format!("the unit {unit} is {}", failure.state);
            let help = repair(host, &format!("read `journalctl -u {unit}`"));
            problems.push(
                Problem::new(Outlook::Broken, text)
                    .log(&failure.log)
                    .help(&help),
            );
        }
    }
    if host.is_controller() && host.probe.nodes.is_none() {
        let text = "its API server does not answer".to_owned();
        problems.push(of_component(host, "kube-apiserver", text).log(&health.api_server_log));
    }
    for (name, failure) in &health.failing_components {
        let text = format!("{name} is not healthy: {}", failure.state);
        problems.push(of_component(host, name, text).log(&failure.log));
    }
    problems
}

fn of_component(host: &Host, name: &str, text: String) -> Problem {
    let advice = format!("read /var/log/pods/kube-system_{name}-*, and the kubelet's journal");
    Problem::new(Outlook::Broken, text).help(&repair(host, &advice))
}

/// The install plans set up only the nodes that keelbolt built.
fn repair(host: &Host, advice: &str) -> String {
    if host.is_foreign() {
        advice.to_owned()
    } else {
        format!("{RUN_THE_PLAN}; if that does not mend it, {advice}")
    }
}

fn needed_units(host: &Host) -> Vec<&'static str> {
    let mut units = vec!["kubelet"];
    if host.is_foreign() {
        return units;
    }
    match host.settings.container_runtime {
        Runtime::Containerd => units.push("containerd"),
        Runtime::Docker => units.extend(["docker", "cri-docker"]),
    }
    if host.probe.etcd.service.is_some() {
        units.push("etcd");
    }
    if host.probe.has_api_proxy {
        units.push("kubernetes-api-proxy");
    }
    if host.probe.has_virtual_ip {
        units.push("kubernetes-virtual-ip");
    }
    units
}

/// A kubelet that is not told its node's name takes the host's, and its certificate is for one name.
fn changed_name(host: &Host) -> Option<Problem> {
    let probe = &host.probe;
    let host_name = probe.health.host_name.as_ref()?;
    let node_name = probe.kubelet_node_name.as_ref()?;
    let is_pinned = probe.health.has_pinned_name
        || probe
            .kubelet_flags
            .iter()
            .any(|flag| flag == "hostname-override");
    if host_name == node_name || is_pinned || host.is_foreign() {
        return None;
    }
    let text = format!(
        "its host name has changed from {node_name} to {host_name}, which locks its kubelet out \
         once that restarts"
    );
    let help = format!("{RUN_THE_PLAN}, which tells the kubelet its node's name");
    Some(Problem::new(Outlook::Permanent, text).help(&help))
}
