//! A node keeps its role, name, address and runtime, and no two hosts share a name or an address.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::settings::bad_setting;

pub fn duplicates(survey: &Survey) -> Vec<Error> {
    let mut problems = Vec::new();
    let mut owners: HashMap<String, &Host> = HashMap::new();
    for host in &survey.hosts {
        let mut claims = vec![
            format!("node name {}", host.name),
            format!("address {}", host.address),
        ];
        if host.is_controller() && host.settings.manage_etcd {
            claims.push(format!("etcd name {}", host.etcd_name()));
            claims.push(format!("etcd address {}", host.etcd_address()));
        }
        if let Some(claim) = claims.iter().find(|claim| owners.contains_key(*claim)) {
            problems.push(bad_setting(format!(
                "{} and {} have the same {claim}",
                owners[claim].target, host.target
            )));
        }
        for claim in claims {
            owners.insert(claim, host);
        }
    }
    problems
}

/// What the data would change of the host that cannot be changed.
pub fn changes(cluster: &Desired, host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    if host.joined() {
        problems.extend(node_changes(host));
    } else if let Some(node) = cluster.node(&host.name) {
        // A restore joins no host, and may well meet the Node of a machine that is gone.
        if node.ready || !cluster.is_restore() {
            problems.extend(name_conflict(host, node));
        }
    }
    problems.extend(etcd_folder_change(host));
    if !cluster.changes_addresses() {
        problems.extend(address_changes(host));
    }
    problems
}

pub fn lost_address(host: &Host) -> Option<Error> {
    if !host.has_lost_its_address() {
        return None;
    }
    let problem = contradiction(format!(
        "its node has the address {}, which the host no longer has",
        host.address
    ));
    Some(problem.hint("give it that address back, or run the plan kubernetes::move"))
}

fn node_changes(host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    if host.probe.api_server.is_some() != host.is_controller() {
        problems.push(contradiction(format!(
            "it joined in another role than {}",
            host.role
        )));
    }
    let registration = host
        .probe
        .recorded("InitConfiguration")
        .get("nodeRegistration");
    let endpoint = host
        .probe
        .recorded("InitConfiguration")
        .get("localAPIEndpoint");
    let kubelet = host.probe.recorded("KubeletConfiguration");
    let fixed = [
        ("node_label", registration.get("name"), host.name.clone()),
        (
            "container_runtime",
            registration.get("criSocket"),
            host.cri_socket(),
        ),
        (
            "kube_api_bind_port",
            endpoint.get("bindPort"),
            host.settings.kube_api_bind_port.to_string(),
        ),
        (
            "cgroup_driver",
            kubelet.get("cgroupDriver"),
            host.settings.cgroup_driver.to_string(),
        ),
    ];
    for (setting, had, wanted) in fixed {
        if !had.is_null() && had.to_string() != wanted {
            problems.push(
                host.raw
                    .unchangeable(setting, wanted, "the node joined with", had),
            );
        }
    }
    problems
}

fn address_changes(host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    let wanted = host.address;
    // Whether the host has an address that the data sets is checked for every host, joined or not.
    if host.settings.kube_api_advertise_address.is_none() {
        problems.extend(lost_address(host));
    }
    if let Some(had) = host.joined_address() {
        if had != wanted {
            let setting = "kube_api_advertise_address";
            problems.push(host.raw.needs_move(setting, wanted, "the node has", had));
        } else if host.intended_address() != had && !host.has_lost_its_address() {
            log::warn!(
                "the inventory has {} at {}, but its node keeps {had}; run the plan \
                 kubernetes::move, or set kubernetes::kube_api_advertise_address",
                host.target,
                host.intended_address()
            );
        }
    }
    let wanted = host.etcd_address();
    if let Some(had) = host.running_etcd_address()
        && had != wanted
    {
        let holder = "the member runs with";
        problems.push(host.raw.needs_move("etcd_ip", wanted, holder, had));
    }
    problems
}

fn etcd_folder_change(host: &Host) -> Option<Error> {
    let etcd = &host.probe.etcd;
    let wanted = &*host.settings.etcd_data_dir;
    let had = etcd.service.as_ref()?.data_dir.as_deref()?;
    let holder = "the member runs with";
    ((host.joined() || etcd.has_data) && had != wanted)
        .then(|| host.raw.unchangeable("etcd_data_dir", wanted, holder, had))
}

/// Why a host that has not joined may not take the place of the Node with its name. A Node that is
/// not Ready may only be rebooting, so its address alone says whose it is.
pub fn name_conflict(host: &Host, node: &Node) -> Option<Error> {
    let mut own = vec![host.address];
    for flag in host
        .settings
        .kubelet_extra_arguments
        .iter()
        .filter(|flag| flag.name == "node-ip")
    {
        own.extend(
            flag.value
                .split(',')
                .filter_map(|address| address.parse::<IpAddr>().ok()),
        );
    }
    // A join that was cut short may have registered the Node before its kubelet told an address.
    let is_half_made = node.addresses.is_empty() && host.probe.unfinished.joining;
    if is_half_made || node.addresses.iter().any(|address| own.contains(address)) {
        return None;
    }
    let name = &node.name;
    let place = if node.addresses.is_empty() {
        "an unknown address".to_owned()
    } else {
        list(&node.addresses)
    };
    let hint = format!(
        "set kubernetes::node_label; or, if that machine is gone for good, run `kubectl delete \
         node {name}`"
    );
    Some(
        bad_setting(format!(
            "the cluster already has a node named {name}, at {place}"
        ))
        .hint(hint),
    )
}
