//! Which pods a drain evicts, and what is lost with each. It sorts them as `kubectl drain` does.

use crate::base::value::Value;

/// With these annotations, the cluster autoscaler's, a pod's owner says that its volumes hold nothing worth keeping.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// The `/tmp` of the add-ons that keelbolt installs: the namespace, the label `k8s-app`, and the volume.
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
    /// Whether it runs, and no controller would make it again.
    pub is_unmanaged: bool,
    /// The emptyDir volumes that may hold data.
    pub data_volumes: Vec<String>,
    /// The emptyDir volumes that are known to hold none.
    pub scratch_volumes: Vec<String>,
}

impl Pod {
    /// Nothing for a pod that a drain leaves on its node: a static pod, or a DaemonSet's.
    pub fn leaving(node: &str, object: &Value) -> Option<Pod> {
        let metadata = object.get("metadata");
        let controller = metadata
            .get("ownerReferences")
            .items()
            .iter()
            .find(|it| it.get("controller").is_true());
        let is_static = !metadata
            .get("annotations")
            .get("kubernetes.io/config.mirror")
            .is_null();
        if is_static || controller.is_some_and(|it| it.get("kind").as_str() == Some("DaemonSet")) {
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
        if matches!(
            object.get("status").get("phase").as_str(),
            Some("Succeeded" | "Failed")
        ) {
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

fn is_scratch(metadata: &Value, volume: &str) -> bool {
    let annotation = |name: &str| {
        metadata
            .get("annotations")
            .get(name)
            .as_str()
            .unwrap_or_default()
    };
    if annotation(SAFE_TO_EVICT) == "true"
        || annotation(SAFE_VOLUMES)
            .split(',')
            .any(|it| it.trim() == volume)
    {
        return true;
    }
    let namespace = metadata.get("namespace").as_str().unwrap_or_default();
    let application = metadata
        .get("labels")
        .get("k8s-app")
        .as_str()
        .unwrap_or_default();
    ADDON_SCRATCH.contains(&[namespace, application, volume])
}
