//! What a new cluster's pod range must keep clear of. Its nodes route the whole range to pods, and firewalld trusts it.

use std::net::IpAddr;

use ipnet::IpNet;

use super::cluster::Cluster;
use super::host::Host;
use crate::base::error::Error;
use crate::modules::support::problems::together;
use crate::modules::support::settings::text::range;

/// The interfaces that pod networks and kube-proxy make, by the start of their names.
const POD_INTERFACES: [&str; 9] = [
    "cni0",
    "flannel",
    "cali",
    "tunl0",
    "vxlan.calico",
    "vxlan-v6.calico",
    "cilium_",
    "weave",
    "kube-ipvs0",
];

/// A VPN replaces the default route with a few that are wider than this. They say nothing of who is in them.
const WIDEST_ROUTE: u8 = 7;

pub fn is_pod_interface(name: &str) -> bool {
    POD_INTERFACES.iter().any(|start| name.starts_with(start))
}

/// Where the host's routes lead, except for those that an earlier cluster left behind.
fn routes(cluster: &Cluster, host: &Host) -> Vec<IpNet> {
    let mut routes = Vec::new();
    for line in host.probe.text("routes").unwrap_or_default().lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let after = |key: &str| {
            words
                .windows(2)
                .find(|pair| pair[0] == key)
                .map(|pair| pair[1])
        };
        // The default route, and one that leads nowhere, start with a word.
        let Some(destination) = words.first().and_then(|word| range(word)) else {
            continue;
        };
        // A pod network with no tunnel routes each node's pods through that node. BIRD is Calico's router.
        let gateway = after("via").and_then(|word| word.parse::<IpAddr>().ok());
        let leads_to_node = gateway
            .is_some_and(|gateway| cluster.hosts.iter().any(|other| other.address == gateway));
        let is_left_behind = leads_to_node
            || after("proto") == Some("bird")
            || after("dev").is_some_and(is_pod_interface);
        if destination.prefix_len() >= WIDEST_ROUTE && !is_left_behind {
            routes.push(destination);
        }
    }
    routes
}

/// The first thing of the host's that is in the range, in words.
fn clash(cluster: &Cluster, host: &Host, pods: IpNet) -> Option<String> {
    let overlaps = |other: &IpNet| pods.contains(other) || other.contains(&pods);
    for (name, own) in host.probe.addresses() {
        if overlaps(&own.trunc()) && !is_pod_interface(name) {
            return Some(format!("the subnet {} of {name}", own.trunc()));
        }
    }
    for word in host
        .probe
        .text("nameservers")
        .unwrap_or_default()
        .split_whitespace()
    {
        if word
            .parse::<IpAddr>()
            .is_ok_and(|server| pods.contains(&server))
        {
            return Some(format!("the name server {word}"));
        }
    }
    if host.waives("PodRangeOverlap") {
        return None;
    }
    let route = routes(cluster, host).into_iter().find(overlaps)?;
    Some(format!(
        "the route to {route} (to go on, add PodRangeOverlap to kubernetes::ignore_preflight_errors)"
    ))
}

/// A cluster that exists, or is being restored, keeps its range.
pub fn overlaps(cluster: &Cluster) -> Vec<Error> {
    let has_nodes = cluster
        .hosts
        .iter()
        .any(|host| host.probe.has("kubelet.conf"));
    if has_nodes || cluster.is_remote() || cluster.backup.is_some() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    for pods in cluster.pod_ranges().0 {
        // A range that holds a node's own address is refused for every cluster, by another check.
        for host in cluster
            .hosts
            .iter()
            .filter(|host| !pods.contains(&host.address))
        {
            if let Some(clash) = clash(cluster, host, pods) {
                let problem = host
                    .raw
                    .problem("cni_pod_cidr", format!("{pods} overlaps {clash}"));
                problems.push((
                    host.target.clone(),
                    problem.hint("set a range that your network does not use"),
                ));
            }
        }
    }
    together(problems)
}
