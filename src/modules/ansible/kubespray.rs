//! What Kubespray's groups mean.

use indexmap::{IndexMap, IndexSet};

use super::Report;
use super::connection::Settings;
use super::source::{Host, Source};
use crate::base::text::list;

/// The variable with a node's address inside the cluster.
pub const ADDRESS: &str = "ip";
pub const BASTION: &str = "bastion";
const CONTROLLERS: [&str; 2] = ["kube_control_plane", "kube-master"];
const NODES: [&str; 2] = ["kube_node", "kube-node"];

fn is_in(groups: &IndexSet<String>, names: [&str; 2]) -> bool {
    names.iter().any(|name| groups.contains(*name))
}

/// Whether Kubespray works on the host, which it does as root.
pub fn manages(host: &Host) -> bool {
    is_in(&host.groups, CONTROLLERS) || is_in(&host.groups, NODES)
}

/// Adds the group that Kubespray makes as it runs, because `group_vars` has files for it.
pub fn complete_groups(source: &mut Source) {
    for name in CONTROLLERS.into_iter().chain(NODES) {
        if source.groups.contains_key(name) {
            source.group(name).join("k8s_cluster");
            source.group("k8s_cluster");
        }
    }
}

/// The members of `masters` and `workers`, if the inventory is Kubespray's.
pub fn roles(hosts: &[&Host], report: &mut Report) -> IndexMap<String, Vec<String>> {
    let names = |belongs: &dyn Fn(&IndexSet<String>) -> bool| {
        let members = hosts.iter().filter(|host| belongs(&host.groups));
        Vec::from_iter(members.map(|host| host.name.clone()))
    };
    let masters = names(&|groups| is_in(groups, CONTROLLERS));
    let workers = names(&|groups| is_in(groups, NODES) && !is_in(groups, CONTROLLERS));
    if masters.is_empty() && workers.is_empty() {
        return IndexMap::new();
    }
    let both = names(&|groups| is_in(groups, NODES) && is_in(groups, CONTROLLERS));
    if !both.is_empty() {
        report.note(format!(
            "for pods on the controllers {}, set kubernetes::schedule_on_controller",
            list(both)
        ));
    }
    let members = names(&|groups| groups.contains("etcd"));
    if !members.is_empty() && members != masters {
        report.note("the group etcd is not the controllers; keelbolt runs etcd on each controller, or uses kubernetes::etcd_peers");
    }
    if hosts.iter().any(|host| host.vars.contains_key(ADDRESS)) {
        report.note("for nodes to use their variable ip, set kubernetes::kube_api_advertise_address: \"%{ip}\"");
    }
    IndexMap::from([("masters".into(), masters), ("workers".into(), workers)])
}

/// The host named `bastion`, as a jump host.
pub fn jump_host(bastion: &Settings) -> String {
    let address = bastion.address.as_deref().unwrap_or(BASTION);
    let mut jump = if address.contains(':') {
        format!("[{address}]")
    } else {
        address.to_owned()
    };
    if let Some(user) = bastion.options.get("user") {
        jump = format!("{user}@{jump}");
    }
    if let Some(port) = bastion.options.get("port") {
        jump = format!("{jump}:{port}");
    }
    jump
}
