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
            Value::Array(items) => {
                let mut kept = Vec::new();
                for (number, item) in (1..).zip(items) {
                    if is_kept(import, holder, section, number, &item) {
                        kept.push(item);
                    }
                }
                *value = kept.into();
            }
            Value::Map(mut repositories) if section == "yum_repos" => {
                repositories.retain(|name, _| is_kept(import, holder, section, 0, &name.into()));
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
pub fn report_the_rest(import: &mut Import, node: &Node, servers: &[&Node]) {
    let mut known = Vec::new();
    for server in servers {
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

/// Whether an item of a section is imported. One that is not is reported. `number` is its place in
/// the section.
fn is_kept(import: &mut Import, holder: &Node, section: &str, number: usize, item: &Value) -> bool {
    let name = item.texts().into_iter().next().unwrap_or_default();
    let path = item.get("path").to_string();
    let is_repository = REPOSITORY_FOLDERS.iter().any(|it| path.starts_with(it));
    let left_out = match section {
        "users" => return is_other_user(import, holder, item),
        "packages" => own_software_in(&name).map(|_| format!("the package {name}")),
        "yum_repos" => own_software_in(&name).map(|_| format!("the repository {name}")),
        "write_files" if is_repository => {
            own_software_in(&path).map(|_| format!("the file {path}"))
        }
        // The report does not quote a command, which may hold a password or a token.
        "runcmd" | "bootcmd" => own_software_in(&item.texts().join(" "))
            .map(|software| format!("command {number} of {section}, which names {software}")),
        _ => None,
    };
    if let Some(what) = &left_out {
        import.leave_out_of(holder, what, SET_UP_BY_PLANS);
    }
    left_out.is_none()
}

fn own_software_in(text: &str) -> Option<&'static str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '-';
    let mut names = OWN_SOFTWARE.into_iter();
    names.find(|name| text.split(is_separator).any(|word| word == *name))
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
