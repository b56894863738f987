//! Imports a server's user data as `openstack::cloud_config`, without what keelbolt sets up itself.
//! Such a blueprint installs a Kubernetes and a Docker of its own day, from repositories that are
//! gone, and that would fail the server's first boot.

use std::path::Path;

use super::set;
use crate::base::value::{Map, Value};
use crate::base::yaml;
use crate::modules::blueprint::import::{Import, NO_COUNTERPART};
use crate::modules::blueprint::source::Node;

/// The packages, services and repositories that keelbolt's plans set up.
const OWN_SOFTWARE: [&str; 15] = [
    "containerd",
    "cri-tools",
    "docker",
    "docker-ce",
    "docker-ce-cli",
    "docker-ce-selinux",
    "docker-engine",
    "kubeadm",
    "kubectl",
    "kubelet",
    "kubernetes",
    "kubernetes-cni",
    "nfs-common",
    "nfs-kernel-server",
    "nfs-utils",
];
const REPOSITORY_FOLDERS: [&str; 2] = ["/etc/yum.repos.d/", "/etc/apt/sources.list.d/"];
const SET_UP_BY_PLANS: &str =
    "openstack::up installs current releases of Kubernetes, its runtime and NFS";

pub fn import(import: &mut Import, server: &Node, user_data: &Value) {
    let Some((holder, mut config)) = find(import, server, user_data) else {
        let why = "it is no cloud-config that the import can read; put what it does into \
                   openstack::cloud_config";
        import.leave_out_of(server, "its user data", why);
        return;
    };
    for (section, value) in &mut config {
        match import.resolve(value) {
            Value::Array(mut items) => {
                items.retain(|item| is_kept(import, holder, section, item));
                *value = items.into();
            }
            Value::Map(mut repositories) if section == "yum_repos" => {
                repositories.retain(|name, _| is_kept(import, holder, section, &name.into()));
                *value = repositories.into();
            }
            _ => {}
        }
    }
    // cloud-init's schema takes no empty list.
    config.retain(|_, value| *value != Value::Array(Vec::new()) && *value != Map::new().into());
    if !config.is_empty() {
        set(import, server, "cloud_config", &config.into());
    }
}

/// Reports all of a CloudConfig node but the configuration that a server has taken from it.
pub fn report_the_rest(import: &mut Import, node: &Node) {
    let mut known = Vec::new();
    for server in import.blueprint.nodes.values() {
        let arguments = super::arguments_of(import, server);
        if arguments.get("userdata").and_then(referred_node) == Some(&node.name) {
            known.push("resource_config");
        }
    }
    import.leave_out_properties(node, &known, NO_COUNTERPART);
    import.leave_out_operations(node, &[]);
}

/// The node's name in `get_attribute: [NODE, cloud_config]`.
fn referred_node(user_data: &Value) -> Option<&str> {
    match user_data.get("get_attribute").items() {
        [node, attribute] if attribute.as_str() == Some("cloud_config") => node.as_str(),
        _ => None,
    }
}

/// The cloud-config, and the node in which it is written.
fn find<'a: 'n, 'n>(
    import: &mut Import<'a>,
    server: &'n Node,
    user_data: &Value,
) -> Option<(&'n Node, Map)> {
    if let Some(name) = referred_node(user_data) {
        let node = import.blueprint.nodes.get(name)?;
        let config = import.resolve(&node.property("resource_config"));
        return Some((node, config.as_map()?.clone()));
    }
    let text = import.current(user_data, 0).as_str()?.to_owned();
    if !text.trim_start().starts_with("#cloud-config") {
        return None;
    }
    import.resolve(user_data);
    let config = yaml::parse(&text, Path::new("the user data")).ok()?;
    Some((server, config.as_map()?.clone()))
}

/// Whether an item of a section is imported. One that is not is reported.
fn is_kept(import: &mut Import, holder: &Node, section: &str, item: &Value) -> bool {
    if section == "users" {
        return is_other_user(import, holder, item);
    }
    let (noun, text) = match section {
        "packages" => (
            "package",
            item.items()
                .first()
                .map(Value::to_string)
                .unwrap_or_default(),
        ),
        "runcmd" | "bootcmd" => ("command", item.texts().join(" ")),
        "yum_repos" => ("repository", item.to_string()),
        "write_files" => ("file", item.get("path").to_string()),
        _ => return true,
    };
    let is_other_file = noun == "file" && !REPOSITORY_FOLDERS.iter().any(|it| text.starts_with(it));
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    if is_other_file || !words.any(|word| OWN_SOFTWARE.contains(&word)) {
        return true;
    }
    let first_line = text.lines().next().unwrap_or_default();
    import.leave_out_of(holder, format!("the {noun} {first_line}"), SET_UP_BY_PLANS);
    false
}

/// `openstack::up` creates the agent's user. Of that user's entry, only the keys are imported.
fn is_other_user(import: &mut Import, holder: &Node, user: &Value) -> bool {
    let name = import.current(user.get("name"), 0);
    let mut agents = Vec::new();
    for node in import.blueprint.nodes.values() {
        let agent = import.current(&node.property("agent_config"), 0);
        agents.push(import.current(agent.get("user"), 0));
    }
    if name.is_null() || !agents.contains(&name) {
        return true;
    }
    for spelling in ["ssh_authorized_keys", "ssh-authorized-keys"] {
        for key in user.get(spelling).items() {
            set(import, holder, "agent_key_public", key);
        }
    }
    let why =
        "openstack::up creates that user, with its key and with sudo, and in no further group";
    import.leave_out_of(holder, format!("the user {name}"), why);
    false
}
