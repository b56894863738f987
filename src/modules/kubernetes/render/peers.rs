//! The addresses from which a cluster's nodes reach each other.
//!
//! A host admits its own subnets whole, so most new nodes change no rule. It admits each node
//! outside them by address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::addons::{self, recorded_provider};
use super::desired::Desired;
use crate::modules::kubernetes::networks::{self, PodNetwork, SourceAddress};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::Link;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::kinds::Network;
use crate::modules::support::platform;

/// The interfaces of a machine's own containers and guests, by the starts of their names.
const LOCAL_BRIDGES: [&str; 4] = ["docker", "br-", "virbr", "podman"];

/// The data's pod network, or else the recorded one. Nothing if it has no name.
pub fn pod_network(survey: &Survey) -> Option<Network> {
    let recorded = || Network::try_from(recorded_provider(survey)?.to_owned()).ok();
    survey.settings().cni_provider.or_else(recorded)
}

/// Whether the run knows of every node, and of every member of etcd.
pub fn are_all_known(survey: &Survey) -> bool {
    if survey.is_remote() {
        return !survey.settings().node_cidrs.is_empty();
    }
    if survey.nodes.is_none() {
        return survey.unreachable.is_empty() && !survey.hosts.iter().any(Host::joined);
    }
    let knows_members = !survey.settings().manage_etcd || survey.etcd_members().is_some();
    knows_members || survey.every_controller_answered()
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// How a cluster's pod network chooses the address that a node sends from.
struct Overlay {
    source_address: SourceAddress,
    pod_ranges: Vec<IpNet>,
}

impl Overlay {
    fn of(cluster: &Desired) -> Overlay {
        let network = pod_network(cluster)
            .and_then(Network::row)
            .unwrap_or(PodNetwork::default_row());
        let addon = addons::network(cluster, cluster.first());
        let source_address = match addon {
            Some(addon) if addon.sends_from_node_address() => SourceAddress::NodeAddress,
            _ => network.source_address,
        };
        Overlay {
            source_address,
            pod_ranges: cluster.pod_ranges().0,
        }
    }

    /// The node's address, and any other of the host's that the pod network may choose.
    fn addresses(&self, host: &Host) -> Vec<IpAddr> {
        let mut others = Vec::new();
        match self.source_address {
            SourceAddress::NodeAddress => others.extend(host.second_address()),
            SourceAddress::FirstInterface => {
                for Link {
                    interface, address, ..
                } in &host.probe.network.links
                {
                    let is_bridge = LOCAL_BRIDGES
                        .iter()
                        .any(|start| interface.starts_with(start));
                    let is_virtual_ip = Some(address.addr()) == host.settings.virtual_ip;
                    if !(interface == "lo"
                        || is_bridge
                        || is_virtual_ip
                        || networks::is_pod_interface(interface))
                    {
                        others.push(address.addr());
                    }
                }
            }
            SourceAddress::DefaultRoute => {
                for key in ["ip", "ip6"] {
                    others.extend(platform::address(host.facts.get("networking").get(key)));
                }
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

/// The host's subnets that hold these addresses of its own. An address that is alone in its subnet
/// has none.
fn subnets(host: &Host, addresses: &[IpAddr]) -> Vec<IpNet> {
    let mut subnets = Vec::new();
    for Link { address, .. } in &host.probe.network.links {
        if addresses.contains(&address.addr()) && address.prefix_len() < address.max_prefix_len() {
            subnets.push(address.trunc());
        }
    }
    subnets
}

fn node_addresses(node: &Node) -> Vec<IpAddr> {
    [node.addresses.as_slice(), node.announced.as_slice()].concat()
}

fn staying_nodes(survey: &Survey) -> impl Iterator<Item = &Node> {
    let is_leaving = |node: &Node| {
        node.addresses
            .iter()
            .any(|address| survey.is_leaving(*address))
    };
    survey
        .known_nodes()
        .iter()
        .filter(move |node| !is_leaving(node))
}

/// The subnets of the host's `own` addresses, the data's ranges, and each peer that is in none.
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
pub fn node_sources(cluster: &Desired, host: &Host) -> BTreeSet<IpNet> {
    let overlay = Overlay::of(cluster);
    let mut peers = Vec::new();
    let mut have_announced = BTreeSet::new();
    for node in staying_nodes(cluster) {
        peers.extend(node_addresses(node));
        if !node.announced.is_empty() {
            have_announced.extend(node.addresses.iter().copied());
        }
    }
    // With no controller to ask, a worker's rules must not depend on which others are targets.
    if !cluster.is_remote() {
        for other in &cluster.hosts {
            let is_known = other.joined() && have_announced.contains(&other.address);
            if !is_known && !cluster.is_leaving(other.address) {
                peers.extend(overlay.addresses(other));
            }
        }
    }
    sources(host, &overlay.addresses(host), peers)
}

/// From where etcd's and keepalived's traffic may come to this controller.
pub fn controller_sources(survey: &Survey, host: &Host) -> BTreeSet<IpNet> {
    let mut peers = Vec::new();
    for controller in survey.staying_controllers() {
        peers.extend([controller.address, controller.etcd_address()]);
    }
    for node in staying_nodes(survey).filter(|node| node.controller) {
        peers.extend(&node.addresses);
    }
    for member in survey.etcd_members().unwrap_or_default() {
        peers.extend(member.address);
    }
    if let Some(founders) = &host.settings.etcd_initial_cluster
        && !host.probe.etcd.has_data
    {
        peers.extend(founders.0.iter().map(|(_, address)| *address));
    }
    peers.retain(|address| !survey.is_leaving(*address));
    sources(host, &[host.address, host.etcd_address()], peers)
}

/// Whether a node lacks one of a new host's subnets, and so has no rule that admits that host.
fn shuts_out(overlay: &Overlay, node: &Node, new_host: &Host) -> bool {
    let mut own = overlay.addresses(new_host);
    if new_host.is_controller() {
        own.push(new_host.etcd_address());
    }
    let addresses = node_addresses(node);
    let shares_subnet = |own: &IpAddr| {
        let subnets = subnets(new_host, &[*own]);
        addresses
            .iter()
            .any(|address| subnets.iter().any(|subnet| subnet.contains(address)))
    };
    !own.iter().all(shares_subnet)
}

/// The nodes that are no targets, and that need a rule for one of these new hosts.
pub fn nodes_that_shut_out<'a>(cluster: &'a Desired, new_hosts: &[&Host]) -> Vec<&'a Node> {
    let overlay = Overlay::of(cluster);
    let mut found = Vec::new();
    for node in cluster.known_nodes() {
        let is_target = cluster.targets().any(|host| host.name == node.name);
        if !is_target && new_hosts.iter().any(|host| shuts_out(&overlay, node, host)) {
            found.push(node);
        }
    }
    found
}
