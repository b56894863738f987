//! Whether a node works. Each problem is a text with its cause, and what to do about it.

use super::identity;
use crate::modules::kubernetes::observe::health::SystemPod;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::kinds::Runtime;

/// A pod that has not been ready for longer than this is not merely starting.
const START_SECONDS: i64 = 120;
const RUN_THE_PLAN: &str = "run the plan kubernetes::cluster";

/// A problem's first line, the end of a log, and what to do.
pub fn explained(problem: &str, log: &[String], help: &str) -> String {
    let mut text = problem.to_owned();
    for line in log {
        text += &format!("\n  log: {line}");
    }
    format!("{text}\n  help: {help}")
}

/// What a host that has joined says of itself.
pub fn host_problems(host: &Host) -> Vec<String> {
    let health = &host.probe.health;
    let mut problems = Vec::new();
    if let Some(error) = identity::lost_address(host) {
        problems.push(explained(
            &error.msg,
            &[],
            error.hint.as_deref().unwrap_or_default(),
        ));
    }
    problems.extend(changed_name(host));
    for unit in needed_units(host) {
        if let Some(failure) = health.stopped_units.get(unit) {
            let problem = format!("the unit {unit} is {}", failure.state);
            let help = repair(host, &format!("read `journalctl -u {unit}`"));
            problems.push(explained(&problem, &failure.log, &help));
        }
    }
    let read_the_log = |pod: &str| {
        repair(
            host,
            &format!("read /var/log/pods/kube-system_{pod}-*, and the kubelet's journal"),
        )
    };
    if host.is_controller() && host.probe.nodes.is_none() {
        let help = read_the_log("kube-apiserver");
        problems.push(explained(
            "its API server does not answer",
            &health.api_server_log,
            &help,
        ));
    }
    for (name, failure) in &health.failing_components {
        let problem = format!("{name} is not healthy: {}", failure.state);
        problems.push(explained(&problem, &failure.log, &read_the_log(name)));
    }
    problems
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
fn changed_name(host: &Host) -> Option<String> {
    let host_name = host.probe.health.host_name.as_ref()?;
    let node_name = host.probe.kubelet_node_name.as_ref()?;
    let is_pinned = host.probe.health.has_pinned_name
        || host
            .probe
            .kubelet_flags
            .iter()
            .any(|flag| flag == "hostname-override");
    if host_name == node_name || is_pinned || host.is_foreign() {
        return None;
    }
    let problem = format!(
        "its host name has changed from {node_name} to {host_name}, which locks its kubelet out \
         once that restarts"
    );
    let help = format!(
        "give it the old name back; or add hostname-override={node_name} to its \
         kubernetes::kubelet_extra_arguments, and {RUN_THE_PLAN}"
    );
    Some(explained(&problem, &[], &help))
}

/// What the API says of a node.
pub fn node_problems(node: &Node) -> Vec<String> {
    let mut problems = Vec::new();
    if !node.ready {
        problems.push(match &node.ready_message {
            Some(message) => format!("the node is not Ready: {message}"),
            None => "the node is not Ready".to_owned(),
        });
    }
    for trouble in &node.troubles {
        let help = format!("`kubectl describe node {}` says more", node.name);
        problems.push(explained(
            &format!("the node has the condition {trouble}"),
            &[],
            &help,
        ));
    }
    problems
}

/// The failing pods of kube-proxy, CoreDNS, the pod network and the like, each with its node.
pub fn pod_problems(survey: &Survey) -> Vec<(Option<&str>, String)> {
    let mut listings = survey
        .controllers()
        .filter_map(|host| Some((host, host.probe.health.pods.as_ref()?)));
    let Some((controller, pods)) = listings.next() else {
        let problem = "the API server did not list the system's pods, so they were not checked";
        return Vec::from_iter(survey.nodes.as_ref().map(|_| (None, problem.to_owned())));
    };
    let mut problems = Vec::new();
    for pod in pods {
        if let Some(why) = pod_failure(pod, controller.probe.clock.read) {
            let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
            let help =
                format!("`kubectl -n {namespace} describe pod {name}` and its logs say more");
            let problem = format!("the pod {} {why}", pod.name);
            problems.push((pod.node.as_deref(), explained(&problem, &[], &help)));
        }
    }
    problems
}

fn pod_failure(pod: &SystemPod, now: i64) -> Option<String> {
    let with = |text: String, message: &Option<String>| match message {
        Some(message) => format!("{text}: {message}"),
        None => text,
    };
    if let Some(container) = &pod.stuck_container {
        let text = format!(
            "cannot run its container {} ({})",
            container.name, container.reason
        );
        return Some(with(text, &container.message));
    }
    let seconds = now - pod.since?;
    if pod.ready || seconds <= START_SECONDS {
        return None;
    }
    Some(with(
        format!("has not been ready for {} minutes", seconds / 60),
        &pod.message,
    ))
}
