//! Which pods a drain evicts, and what is lost with each. It sorts them as `kubectl drain` does.

use super::kubectl::{CallKind, Kubectl, Reply, arguments, failure};
use crate::base::error::Result;
use crate::base::value::Value;

/// How many nodes' pods are listed at once.
const LISTED_AT_ONCE: usize = 8;

/// The cluster autoscaler's annotations, with which a pod's owner says that the pod's volumes hold
/// nothing worth keeping.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// The `/tmp` of each add-on that keelbolt installs: the namespace, the label `k8s-app`, and the
/// volume.
const ADDON_SCRATCH: [[&str; 3]; 3] = [
    ["kube-system", "metrics-server", "tmp-dir"],
    ["kubernetes-dashboard", "kubernetes-dashboard", "tmp-volume"],
    [
        "kubernetes-dashboard",
        "dashboard-metrics-scraper",
        "tmp-volume",
    ],
];

pub struct Pod {
    /// As `Pod NAMESPACE/NAME`.
    pub title: String,
    pub node: String,
    /// What this pod has in common with the one that replaces it on another node.
    pub workload: String,
    /// Whether the pod runs, and no controller would make it again.
    pub is_unmanaged: bool,
    /// The emptyDir volumes that may hold data.
    pub data_volumes: Vec<String>,
    /// The emptyDir volumes that are known to hold none.
    pub scratch_volumes: Vec<String>,
}

/// Lists the pods that a drain of these nodes would evict.
pub fn pods_on(kubectl: &dyn Kubectl, nodes: &[&str]) -> Result<Vec<Pod>> {
    let mut pods = Vec::new();
    for batch in nodes.chunks(LISTED_AT_ONCE) {
        let calls: Vec<Vec<String>> = batch.iter().map(|node| list_arguments(node)).collect();
        let replies = kubectl.run(&calls, CallKind::Request)?;
        for (node, reply) in batch.iter().zip(replies) {
            pods.extend(read_list(node, reply)?);
        }
    }
    Ok(pods)
}

/// The arguments of kubectl that list a node's pods.
fn list_arguments(node: &str) -> Vec<String> {
    arguments(&[
        "get",
        "pods",
        "--all-namespaces",
        &format!("--field-selector=spec.nodeName={node}"),
        "--output=json",
    ])
}

/// Reads kubectl's list of a node's pods, and returns those that a drain evicts.
fn read_list(node: &str, reply: Reply) -> Result<Vec<Pod>> {
    let doing = format!("list the pods on {node}");
    let json = reply.map_err(|why| failure(&doing, &why))?;
    let list = Value::from_json(&json).map_err(|error| failure(&doing, &error.to_string()))?;
    let objects = list.get("items").items().iter();
    Ok(objects.filter_map(|it| Pod::leaving(node, it)).collect())
}

impl Pod {
    /// Reads a pod's object. It returns `None` for a pod that a drain leaves on its node: a static
    /// pod, or a DaemonSet's.
    pub fn leaving(node: &str, object: &Value) -> Option<Pod> {
        let metadata = object.get("metadata");
        let owners = metadata.get("ownerReferences").items();
        let controller = owners.iter().find(|it| it.get("controller").is_true());
        let mirror = metadata.dig(&["annotations", "kubernetes.io/config.mirror"]);
        let is_static = !mirror.is_null();
        let is_daemon = controller.is_some_and(|it| it.get("kind").as_str() == Some("DaemonSet"));
        if is_static || is_daemon {
            return None;
        }

        let namespace = metadata.get("namespace");
        let title = format!("Pod {namespace}/{}", metadata.get("name"));
        let workload = match controller {
            Some(owner) => format!("{} {namespace}/{}", owner.get("kind"), owner.get("name")),
            None => title.clone(),
        };
        let mut pod = Pod {
            title,
            node: node.to_owned(),
            workload,
            is_unmanaged: false,
            data_volumes: Vec::new(),
            scratch_volumes: Vec::new(),
        };
        // A pod that has ended has nothing left to lose.
        let phase = object.dig(&["status", "phase"]).as_str();
        if matches!(phase, Some("Succeeded" | "Failed")) {
            return Some(pod);
        }
        pod.is_unmanaged = controller.is_none();
        for volume in object.get("spec").get("volumes").items() {
            if volume.get("emptyDir").is_null() {
                continue;
            }
            let name = volume.get("name").to_string();
            if is_scratch(metadata, &name) {
                pod.scratch_volumes.push(name);
            } else {
                pod.data_volumes.push(name);
            }
        }
        Some(pod)
    }

    pub fn has_empty_dir(&self) -> bool {
        !self.data_volumes.is_empty() || !self.scratch_volumes.is_empty()
    }
}

/// Whether one of a pod's emptyDir volumes is known to hold nothing worth keeping.
fn is_scratch(metadata: &Value, volume: &str) -> bool {
    let text = |path: &[&str]| metadata.dig(path).as_str().unwrap_or_default();
    if text(&["annotations", SAFE_TO_EVICT]) == "true" {
        return true;
    }
    let safe_volumes = text(&["annotations", SAFE_VOLUMES]);
    if safe_volumes.split(',').any(|it| it.trim() == volume) {
        return true;
    }
    let namespace = text(&["namespace"]);
    let application = text(&["labels", "k8s-app"]);
    ADDON_SCRATCH.contains(&[namespace, application, volume])
}
