//! The addresses from which a cluster's nodes reach each other.
//!
//! A host admits its own subnets whole, so most new nodes change no rule. It admits each node outside them by address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::pod_range::is_pod_interface;
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::settings::kinds::Network;
use crate::modules::support::platform;

/// Those of this machine's own containers and guests, by the start of their names.
const LOCAL_BRIDGES: [&str; 4] = ["docker", "br-", "virbr", "podman"];

/// Whether the run knows of every node and every member of etcd.
pub fn are_all_known(cluster: &Cluster) -> bool {
    if cluster.is_remote() {
        return !cluster.settings().node_cidrs.is_empty();
    }
    if cluster.nodes.is_none() {
        return cluster.unreachable.is_empty()
            && cluster.hosts.iter().all(|host| !host.probe.joined());
    }
    let lacks_members = cluster.settings().manage_etcd && cluster.members().is_none();
    !(lacks_members && cluster.silent_controllers().next().is_some())
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// How a cluster's pod network chooses the address that it sends from.
pub struct Overlay {
    provider: Option<Network>,
    pod_ranges: Vec<IpNet>,
}

impl Overlay {
    pub fn of(cluster: &Cluster) -> Overlay {
        Overlay {
            provider: super::provider(cluster),
            pod_ranges: cluster.pod_ranges().0,
        }
    }

    /// The node's address, and any other of the host's that the pod network may choose.
    pub fn addresses(&self, host: &Host) -> Vec<IpAddr> {
        let mut others = Vec::new();
        match self.provider {
            Some(Network::Cilium | Network::Weave) => {}
            // Calico takes the first interface that it finds.
            Some(Network::Calico | Network::Tigera) => {
                for (name, own) in host.probe.addresses() {
                    let is_bridge = LOCAL_BRIDGES.iter().any(|start| name.starts_with(start));
                    let is_virtual_ip = Some(own.addr()) == host.settings.virtual_ip;
                    if !(name == "lo" || is_bridge || is_virtual_ip || is_pod_interface(name)) {
                        others.push(own.addr());
                    }
                }
            }
            // flannel takes the interface of the default route.
            _ => {
                let networking = host.facts.get("networking");
                others.extend(
                    ["ip", "ip6"]
                        .into_iter()
                        .filter_map(|key| platform::address(networking.get(key))),
                );
            }
        }
        let has_pods = |address: &IpAddr| {
            self.pod_ranges
                .iter()
                .any(|it| it.addr().is_ipv4() == address.is_ipv4())
        };
        others.retain(|address| has_pods(address) && !is_link_local(*address));
        [vec![host.address], others].concat()
    }
}

/// The host's subnets that hold these addresses of its own. An address that is alone in its subnet has none.
pub fn subnets(host: &Host, addresses: &[IpAddr]) -> Vec<IpNet> {
    let links = host.probe.addresses().map(|(_, own)| own);
    let shared = links
        .filter(|own| addresses.contains(&own.addr()) && own.prefix_len() < own.max_prefix_len());
    shared.map(|own| own.trunc()).collect()
}

pub fn node_addresses(node: &Node) -> Vec<IpAddr> {
    [node.addresses.as_slice(), node.announced.as_slice()].concat()
}

fn staying_nodes(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    cluster.nodes.iter().flatten().filter(|node| {
        !node
            .addresses
            .iter()
            .any(|address| cluster.is_leaving(*address))
    })
}

/// The subnets of the host's `own` addresses, the data's ranges, and each peer that is in none of them.
fn sources(host: &Host, own: &[IpAddr], peers: Vec<IpAddr>) -> BTreeSet<IpNet> {
    let mut ranges = subnets(host, own);
    for given in &host.settings.node_cidrs {
        ranges.extend(&given.0);
    }
    let mut sources = BTreeSet::from_iter(ranges.iter().copied());
    for peer in peers {
        let is_covered = own.contains(&peer) || ranges.iter().any(|range| range.contains(&peer));
        if !is_covered {
            sources.insert(peer.into());
        }
    }
    sources
}

/// From where the pod network's traffic may come to this host.
pub fn node_sources(cluster: &Cluster, host: &Host) -> BTreeSet<IpNet> {
    let overlay = Overlay::of(cluster);
    let mut peers = Vec::new();
    let mut settled = BTreeSet::new();
    for node in staying_nodes(cluster) {
        peers.extend(node_addresses(node));
        if !node.announced.is_empty() {
            settled.extend(node.addresses.iter().copied());
        }
    }
    // The rules of a worker with no controller to ask must not depend on which other workers are targets.
    if !cluster.is_remote() {
        for other in &cluster.hosts {
            let has_chosen = other.probe.joined() && settled.contains(&other.address);
            if !has_chosen && !cluster.is_leaving(other.address) {
                peers.extend(overlay.addresses(other));
            }
        }
    }
    sources(host, &overlay.addresses(host), peers)
}

/// From where etcd's and keepalived's traffic may come to this controller.
pub fn controller_sources(cluster: &Cluster, host: &Host) -> BTreeSet<IpNet> {
    let mut peers = Vec::new();
    for controller in cluster.staying() {
        peers.extend([controller.address, controller.etcd_address()]);
    }
    for node in staying_nodes(cluster).filter(|node| node.controller) {
        peers.extend(&node.addresses);
    }
    for member in cluster.members().unwrap_or_default() {
        peers.push(member.address);
    }
    if let Some(founders) = &host.settings.etcd_initial_cluster
        && !host.probe.has("etcd-data")
    {
        peers.extend(founders.0.iter().map(|(_, address)| *address));
    }
    peers.retain(|address| !cluster.is_leaving(*address));
    sources(host, &[host.address, host.etcd_address()], peers)
}
