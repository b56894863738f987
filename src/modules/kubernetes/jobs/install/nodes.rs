//! The task `nodes`, an install's last: each node has the data's taints and labels, is Ready, and has
//! its serving certificate.

use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::jobs::helper::{self, Request};
use crate::modules::kubernetes::jobs::step::{Results, Step, all_ok};
use crate::modules::kubernetes::networks;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::Local;
use crate::modules::kubernetes::render::kubeadm;
use crate::modules::kubernetes::render::nodes::{NodesInput, label_change, labels, taint_change};

/// How many of the nodes that are not Ready are asked for their kubelet's log.
const MOST_LOGS: usize = 5;

pub fn run(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let hosts = step.hosts(cluster);
    if cluster.is_remote() {
        return Ok(label_themselves(step, hosts));
    }
    if step.noop() && cluster.api_host().is_none() {
        return Ok(Vec::new());
    }

    let mut taints = Vec::new();
    let mut labels = Vec::new();
    let mut not_ready = Vec::new();
    let mut unsigned = Vec::new();
    for host in &hosts {
        if cluster.safeguards(host).signs_kubelets
            && kubeadm::has_signed_kubelet(cluster, host)
            && !host.probe.has_serving_certificate
        {
            unsigned.push(*host);
        }
        let node = cluster.node(&host.name);
        if let Some(node) = node {
            taints.extend(taint_change(host, node));
            labels.extend(label_change(host, node));
        }
        if node.is_none_or(|node| !node.ready) {
            not_ready.push(host.name.as_str());
        }
    }
    if !cluster.manages_pod_network() && !not_ready.is_empty() {
        log::warn!(
            "kubernetes::cni_provider is none, so nodes stay NotReady until a pod network is \
             applied"
        );
        not_ready.clear();
    }
    let controller = step.api_host(cluster)?;
    let must_wait = !not_ready.is_empty() && !step.noop();
    let spread_dns = has_new_place_for_dns(step, cluster, &hosts);
    if taints.is_empty() && labels.is_empty() && unsigned.is_empty() && !must_wait && !spread_dns {
        return Ok(Vec::new());
    }

    let unsigned_names: Vec<&str> = unsigned.iter().map(|host| host.name.as_str()).collect();
    let mut results = step.for_nodes(|host| NodesInput {
        local: Local::of(host),
        taints: taints.clone(),
        labels: labels.clone(),
        ready: not_ready.join(" "),
        pod_namespaces: networks::system_namespaces(),
        spread_dns,
        unsigned: unsigned_names.join(" "),
    })?;
    let failures = late_nodes(
        step,
        &hosts,
        &results[0].value,
        controller.settings.wait_timeout,
    );
    step.report(&failures);
    results.extend(failures);
    if all_ok(&results) && !unsigned.is_empty() && !step.noop() {
        // The controller has seen a signed request of each node, but it may be an old one, such as
        // for the address that the node had before a move. So each node checks for itself.
        helper::ask_each(step.remote, cluster, &unsigned, |_| {
            Request::ServingCertificate
        })?;
    }
    step.refresh_changed_and_controllers(&results)?;
    Ok(results)
}

/// Whether a node that has just joined could take one of CoreDNS's pods from another.
fn has_new_place_for_dns(step: &Step, cluster: &Desired, hosts: &[&Host]) -> bool {
    let given = step.call.given(0).get("joined").unwrap_or(&Value::Null);
    let joined = given.texts();
    let is_new_place = |host: &&Host| {
        joined.contains(&host.target.name) && host.settings.node_extra_taints.is_empty()
    };
    cluster.manages_pod_network() && !cluster.is_foreign() && hosts.iter().any(is_new_place)
}

/// With no controller to ask, each node sets its own labels.
fn label_themselves(step: &Step, mut hosts: Vec<&Host>) -> Results {
    hosts.retain(|host| host.joined());
    step.together(&hosts, |host| {
        Ok(NodesInput {
            local: Local::of(host),
            taints: Vec::new(),
            labels: vec![labels(host)],
            ready: String::new(),
            pod_namespaces: String::new(),
            spread_dns: false,
            unsigned: String::new(),
        })
    })
}

/// A failure for each node that the task gave up waiting for, with what may explain it.
fn late_nodes(step: &Step, hosts: &[&Host], answer: &Value, wait_timeout: u32) -> Results {
    let pods = answer.get("pods").as_str().unwrap_or_default();
    let mut failures = Vec::new();
    for line in answer.get("late").as_str().unwrap_or_default().lines() {
        let Some((name, state)) = line.split_once(": ") else {
            continue;
        };
        let Some(host) = hosts.iter().find(|host| host.name == name) else {
            continue;
        };
        let mut message = if answer.get("crash_loop").is_true() {
            format!("the node is not Ready, and a system pod is in a crash loop: {state}")
        } else {
            format!(
                "gave up waiting for the node to be Ready (kubernetes::wait_timeout is \
                 {wait_timeout} s): {state}"
            )
        };
        if !pods.is_empty() {
            message += &format!("\nPods that are not running:\n{pods}");
        }
        if failures.len() < MOST_LOGS
            && let Ok(log) = step.ask(host, Request::KubeletLog)
        {
            message += &format!("\nThe end of the kubelet's log:\n{log}");
        }
        failures.push(TargetResult::failed(
            &host.target,
            "task",
            &Error::new("kubernetes/timeout", message),
        ));
    }
    failures
}
