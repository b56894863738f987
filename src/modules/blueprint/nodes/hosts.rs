//! Imports the Kubernetes plugins' masters and nodes. Their hosts belong in the inventory, so only
//! their settings become data.

use crate::base::value::{Value, map};
use crate::modules::blueprint::import::Import;
use crate::modules::blueprint::source::Node;

/// The properties that say what is to be installed, and which are dealt with one by one.
const INSTALL_KEYS: [&str; 4] = ["install", "install_docker", "install_agent", "master_port"];

pub fn is_master(node: &Node) -> bool {
    has_role(node, "Master")
}

pub fn is_worker(node: &Node) -> bool {
    has_role(node, "Node")
}

fn has_role(node: &Node, role: &str) -> bool {
    node.is(&format!("kubernetes.{role}"))
        || node.is(&format!("Kubernetes.{role}"))
        || node.is(&format!("kubernetes.nodes.{role}"))
}

pub fn import(import: &mut Import, node: &Node) {
    let installs = flag(import, node, "install").unwrap_or(true);
    let advice = if import.is_openstack {
        "openstack::up builds the cluster"
    } else if installs {
        "put its host into the inventory; kubernetes::cluster builds it, and kube::deploy runs \
         on a master"
    } else if is_master(node) {
        "install is false, so its cluster exists; put its host into the inventory, and run only \
         kube::deploy on it"
    } else {
        "install is false, so it is in its cluster already, and nothing needs to run on it"
    };
    import.leave_out(format!("{} ({})", node.name, node.types[0]), advice);

    if installs && !is_master(node) && !import.is_openstack {
        worker_settings(import, node);
    }
    if installs {
        container_runtime(import, node);
    }
    if flag(import, node, "install_agent") == Some(true) {
        let why = "keelbolt needs no agent, only SSH";
        import.leave_out_of(node, "the property install_agent", why);
    }
    if node.properties.contains_key("master_port") {
        let why = "Kubernetes no longer has that plain HTTP port; kubectl on the master takes \
            the address from its kubeconfig";
        import.leave_out_of(node, "the property master_port", why);
    }
    let why = "the inventory and the kubernetes:: settings take its place";
    import.leave_out_properties(node, &INSTALL_KEYS, why);
}

/// A boolean property, as it is now. It is `None` if it is absent, or known only at run time.
fn flag(import: &mut Import, node: &Node, name: &str) -> Option<bool> {
    let property = node.property(name);
    if import.current(&property, 0).is_null() {
        return None;
    }
    let text = import.resolve(&property).to_string();
    text.to_lowercase().parse().ok()
}

fn container_runtime(import: &mut Import, node: &Node) {
    match flag(import, node, "install_docker") {
        Some(true) => {
            let key = "kubernetes::container_runtime";
            let comment = "From install_docker. Without this key, the hosts get containerd.";
            import.data.insert(key.into(), "docker".into());
            import.comments.insert(key.into(), comment.into());
        }
        Some(false) => {
            let why = "kubernetes::cluster sets up the runtime that \
                kubernetes::container_runtime names, containerd by default";
            import.leave_out_of(node, "the property install_docker", why);
        }
        None => {}
    }
}

/// Imports the command that a worker joins with, and its labels.
fn worker_settings(import: &mut Import, node: &Node) {
    let configure = Value::from(node.inputs("configure"));
    let start = Value::from(node.inputs("start"));
    worker_setting(import, "join_command", &configure);
    worker_setting(import, "labels", start.get("task_properties"));
}

/// Imports the setting `name` from an operation's inputs, or else from the blueprint's input of
/// that name.
fn worker_setting(import: &mut Import, name: &str, inputs: &Value) {
    let value = match inputs.to_map().shift_remove(name) {
        Some(value) => value,
        None if import.blueprint.inputs.contains_key(name) => map! { "get_input" => name }.into(),
        None => return,
    };
    let key = format!("kubernetes::{name}");
    let value = import.convert(&value);
    let comment = "For the workers: move it to their group's file.";
    import.data.insert(key.clone(), value);
    import.comments.insert(key, comment.into());
}
