//! The last step: each node has the taints and labels that the data gives it, and is Ready.

use super::{Runner, errand, input, network};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, With, map};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::CONTROL_PLANE;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::kubeadm::taint_words;
use crate::modules::kubernetes::probe::Node;

/// How many late nodes are asked for their kubelet's log.
const MOST_LOGS: usize = 5;

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (cluster, hosts) = (&*runner.cluster, runner.hosts());
    if cluster.is_remote() {
        // With no controller to ask, each node labels itself.
        let joined: Vec<&Host> = hosts
            .into_iter()
            .filter(|host| host.probe.joined())
            .collect();
        return Ok(runner.together(&joined, |_: &Cluster, host: &Host| {
            Ok(input::base(host).with(map! { "labels" => vec![labels(host)], "ready" => "" }))
        }));
    } else if runner.noop() && cluster.api_host().is_none() {
        return Ok(Vec::new());
    }
    let relabelled: Vec<Map> = hosts
        .iter()
        .filter_map(|host| label_change(host, cluster.node(&host.name)?))
        .collect();
    let taints: Vec<Map> = hosts
        .iter()
        .filter_map(|host| taint_change(host, cluster.node(&host.name)?))
        .collect();
    let mut late: Vec<&str> = hosts
        .iter()
        .map(|host| host.name.as_str())
        .filter(|name| !cluster.node(name).is_some_and(|node| node.ready))
        .collect();
    if !network::has_network(cluster) && !late.is_empty() {
        log::warn!(
            "kubernetes::cni_provider is none, so nodes stay NotReady until a pod network is applied"
        );
        late.clear();
    }
    let api = runner.api_host()?;
    if taints.is_empty() && relabelled.is_empty() && (late.is_empty() || runner.noop()) {
        return Ok(Vec::new());
    }
    let input = |_: &Cluster, host: &Host| {
        Ok(input::base(host)
            .with(map! { "taints" => taints.clone(), "labels" => relabelled.clone(), "ready" => late.join(" ") }))
    };
    let mut results = runner.together(&[api], input);
    let answer = results
        .first()
        .map(|result| result.value.clone())
        .unwrap_or_default();
    let mut failures = Vec::new();
    for (name, state) in answer
        .get("late")
        .as_str()
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once(": "))
    {
        let Some(host) = hosts.iter().find(|host| host.name == name) else {
            continue;
        };
        let mut message = format!(
            "gave up waiting for the node to be Ready (kubernetes::wait_timeout is {} s): {state}",
            api.settings.wait_timeout
        );
        message.extend(
            answer
                .get("pods")
                .as_str()
                .filter(|pods| !pods.is_empty())
                .map(|pods| format!("\nPods that are not running:\n{pods}")),
        );
        let log = (failures.len() < MOST_LOGS).then(|| {
            errand(
                runner.call.context,
                cluster,
                host,
                map! { "job" => "kubelet-log" },
            )
        });
        message.extend(
            log.and_then(Result::ok)
                .map(|log| format!("\nThe end of the kubelet's log:\n{log}")),
        );
        failures.push(TargetResult::failed(
            &host.target,
            "task",
            &Error::new("kubernetes/timeout", message),
        ));
    }
    runner.report(&failures);
    results.extend(failures);
    runner.conclude(results, false)
}

fn wanted_labels(host: &Host) -> &[String] {
    host.settings
        .labels
        .as_ref()
        .map_or(&[], |labels| &labels.0)
}

fn labels(host: &Host) -> Map {
    map! { "node" => &host.name, "words" => wanted_labels(host).join(" ") }
}

pub fn label_change(host: &Host, node: &Node) -> Option<Map> {
    let wanted = wanted_labels(host);
    let is_in_step = node.managed_labels == wanted.join(" ")
        && wanted.iter().all(|label| node.labels.contains(label));
    (!is_in_step).then(|| labels(host))
}

/// Only taints that came from the data, and kubeadm's own, are ever removed.
pub fn taint_change(host: &Host, node: &Node) -> Option<Map> {
    let (wanted, builtin) = (taint_words(host), format!("{CONTROL_PLANE}:NoSchedule"));
    let identity = |taint: &str| {
        taint
            .rsplit_once(':')
            .map(|(rest, effect)| format!("{}:{effect}", rest.split('=').next().unwrap_or(rest)))
    };
    let is_ours = |taint: &&String| {
        node.managed_taints.contains(taint) || (**taint == builtin && host.is_controller())
    };
    let removed: Vec<&String> = node
        .taints
        .iter()
        .filter(is_ours)
        .filter(|taint| wanted.iter().all(|it| identity(it) != identity(taint)))
        .collect();
    let added: Vec<&String> = wanted
        .iter()
        .filter(|taint| !node.taints.contains(taint))
        .collect();
    let managed: Vec<String> = wanted
        .iter()
        .filter(|taint| **taint != builtin)
        .cloned()
        .collect();
    if removed.is_empty() && added.is_empty() && managed == node.managed_taints {
        return None;
    }
    let diff: String = removed
        .iter()
        .map(|taint| format!("-{taint}\n"))
        .chain(added.iter().map(|taint| format!("+{taint}\n")))
        .collect();
    let words: Vec<String> = removed
        .iter()
        .filter_map(|taint| identity(taint))
        .map(|taint| taint + "-")
        .chain(added.into_iter().cloned())
        .collect();
    Some(
        map! { "node" => &node.name, "diff" => diff, "words" => words.join(" "), "managed" => managed.join(",") },
    )
}
