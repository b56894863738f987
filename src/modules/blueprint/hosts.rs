//! The Kubernetes plugins' masters and nodes. Their hosts belong in the inventory, so only their settings become data.

use super::Import;
use super::source::Node;
use crate::base::value::{Value, map};

/// The properties that say what is to be installed, and which are dealt with one by one.
const INSTALL_KEYS: [&str; 4] = ["install", "install_docker", "install_agent", "master_port"];

pub fn is_host(node: &Node, role: &str) -> bool {
    node.is(&format!("kubernetes.{role}"))
        || node.is(&format!("Kubernetes.{role}"))
        || node.is(&format!("kubernetes.nodes.{role}"))
}

pub fn import(import: &mut Import, node: &Node) {
    let installs = flag(import, node, "install").unwrap_or(true);
    let is_master = is_host(node, "Master");
    let advice = if import.is_openstack {
        "openstack::up builds the cluster"
    } else if installs {
        "put its host into the inventory; kubernetes::cluster builds it, and kube::deploy runs on a master"
    } else if is_master {
        "install is false, so its cluster exists; put its host into the inventory, and run only kube::deploy on it"
    } else {
        "install is false, so it is in its cluster already, and nothing needs to run on it"
    };
    import.leave_out(format!("{} ({})", node.name, node.types[0]), advice);

    if installs && !is_master && !import.is_openstack {
        worker_settings(import, node);
    }
    if installs {
        container_runtime(import, node);
    }
    if flag(import, node, "install_agent") == Some(true) {
        import.leave_out(
            format!("{}: the property install_agent", node.name),
            "keelbolt needs no agent, only SSH",
        );
    }
    if node.properties.contains_key("master_port") {
        import.leave_out(
            format!("{}: the property master_port", node.name),
            "Kubernetes no longer has that plain HTTP port; kubectl on the master takes the address from its kubeconfig",
        );
    }
    import.leave_out_properties(
        node,
        &INSTALL_KEYS,
        "the inventory and the kubernetes:: settings take its place",
    );
}

/// A boolean property, as it is now. Nothing if it is absent, or known only at run time.
fn flag(import: &mut Import, node: &Node, name: &str) -> Option<bool> {
    let property = node.property(name);
    if import.current(&property, 0).is_null() {
        return None;
    }
    import
        .shape(&property)
        .to_string()
        .to_lowercase()
        .parse()
        .ok()
}

fn container_runtime(import: &mut Import, node: &Node) {
    match flag(import, node, "install_docker") {
        Some(true) => {
            let key = "kubernetes::container_runtime";
            import.data.insert(key.into(), "docker".into());
            import
                .comments
                .insert(key.into(), "From install_docker. Without this key, the hosts get containerd.".into());
        }
        Some(false) => import.leave_out(
            format!("{}: the property install_docker", node.name),
            "kubernetes::cluster sets up the runtime that kubernetes::container_runtime names, containerd by default",
        ),
        None => {}
    }
}

/// The line that a node joins with, and its labels.
fn worker_settings(import: &mut Import, node: &Node) {
    let task_properties = node
        .inputs("start")
        .get("task_properties")
        .cloned()
        .unwrap_or_default()
        .to_map();
    for (name, inputs) in [
        ("join_command", node.inputs("configure")),
        ("labels", task_properties),
    ] {
        let value = match inputs.get(name) {
            Some(value) => value.clone(),
            None if import.blueprint.inputs.contains_key(name) => {
                Value::from(map! { "get_input" => name })
            }
            None => continue,
        };
        let (key, value) = (format!("kubernetes::{name}"), import.convert(&value));
        import.data.insert(key.clone(), value);
        import.comments.insert(
            key,
            "For the workers: move it to their group's file.".into(),
        );
    }
}
