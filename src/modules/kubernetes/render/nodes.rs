//! The taints and labels that the data gives each node, and how its Node differs from them.

use serde::Serialize;

use super::input::Local;
use super::kubeadm;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::{CONTROL_PLANE, Node, taint_word};
use crate::modules::support::input::TaskInput;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NodesInput {
    #[serde(flatten)]
    pub local: Local,
    pub taints: Vec<TaintChange>,
    pub labels: Vec<NodeLabels>,
    /// The nodes to wait for, with spaces between.
    pub ready: String,
    /// The namespaces in which a crash loop ends that wait, with spaces between.
    pub pod_namespaces: String,
    pub spread_dns: bool,
    /// The nodes whose kubelets have yet to get a serving certificate, with spaces between.
    pub unsigned: String,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaintChange {
    node: String,
    diff: String,
    /// The arguments of `kubectl taint`.
    words: String,
    /// The annotation that says which taints came from the data.
    managed: String,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NodeLabels {
    node: String,
    words: String,
}

impl TaskInput for NodesInput {
    const TASK: &str = "kubernetes::nodes";
}

fn wanted_labels(host: &Host) -> &[String] {
    host.settings
        .labels
        .as_ref()
        .map_or(&[], |labels| &labels.0)
}

pub fn labels(host: &Host) -> NodeLabels {
    NodeLabels {
        node: host.name.clone(),
        words: wanted_labels(host).join(" "),
    }
}

pub fn label_change(host: &Host, node: &Node) -> Option<NodeLabels> {
    let wanted = wanted_labels(host);
    let is_current = node.managed_labels == wanted.join(" ")
        && wanted.iter().all(|label| node.labels.contains(label));
    if is_current { None } else { Some(labels(host)) }
}

/// A taint's `key:effect`, which is what tells it from the node's others.
fn without_value(taint: &str) -> String {
    let (key_and_value, effect) = taint.rsplit_once(':').unwrap_or((taint, ""));
    let key = key_and_value.split('=').next().unwrap_or_default();
    format!("{key}:{effect}")
}

/// Only taints that came from the data, and kubeadm's own, are ever removed.
pub fn taint_change(host: &Host, node: &Node) -> Option<TaintChange> {
    let mut wanted = Vec::new();
    for (key, value, effect) in kubeadm::taints(host) {
        wanted.push(taint_word(&key, value.as_deref(), &effect));
    }
    let kubeadms = format!("{CONTROL_PLANE}:NoSchedule");

    let mut diff = String::new();
    let mut words = Vec::new();
    for taint in &node.taints {
        let is_ours =
            node.managed_taints.contains(taint) || (*taint == kubeadms && host.is_controller());
        let is_wanted = wanted
            .iter()
            .any(|it| without_value(it) == without_value(taint));
        if is_ours && !is_wanted {
            diff += &format!("-{taint}\n");
            words.push(without_value(taint) + "-");
        }
    }
    for taint in wanted.iter().filter(|taint| !node.taints.contains(taint)) {
        diff += &format!("+{taint}\n");
        words.push(taint.clone());
    }

    let mut managed = wanted;
    managed.retain(|taint| *taint != kubeadms);
    if words.is_empty() && managed == node.managed_taints {
        return None;
    }
    Some(TaintChange {
        node: node.name.clone(),
        diff,
        words: words.join(" "),
        managed: managed.join(","),
    })
}
