//! The ports that one node needs of another, and what it means when a connection fails.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::health::{Outlook, Problem};
use super::hosts::to_go_on;
use crate::base::text::list;
use crate::modules::kubernetes::networks::{PodNetwork, Protocol};
use crate::modules::kubernetes::observe::etcd::{CLIENT_PORT, PEER_PORT};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::peers;
use crate::modules::kubernetes::settings::kinds::Network;

const KUBELET_PORT: u16 = 10250;
pub const WAIVER: &str = "Reachability";

pub struct Connection<'a> {
    pub from: &'a Host,
    pub to: &'a Host,
    pub port: Port,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub address: IpAddr,
    pub number: u16,
    pub protocol: Protocol,
    /// What it is for.
    pub purpose: &'static str,
}

/// What a host met when it tried a port.
#[derive(Clone)]
pub enum Answer {
    Accepted,
    /// The other host answered that nothing listens there, or a firewall did in its place.
    Refused,
    /// Holds the cause, such as "no answer".
    Failed(String),
}

/// The connections between the pairs of hosts that `is_wanted` picks. Of the pod network's, only
/// those to and from controllers are tried, so that the work grows only as the cluster does.
pub fn needed(cluster: &Desired, is_wanted: impl Fn(&Host, &Host) -> bool) -> Vec<Connection<'_>> {
    let network_ports = network_ports(cluster);
    let mut connections = Vec::new();
    for controller in cluster.controllers() {
        for other in &cluster.hosts {
            let mut pairs = vec![(controller, other)];
            if !other.is_controller() {
                pairs.push((other, controller));
            }
            for (from, to) in pairs {
                if can_be_tried(from, to) && is_wanted(from, to) {
                    for port in ports_of(from, to, network_ports) {
                        connections.push(Connection { from, to, port });
                    }
                }
            }
        }
    }
    connections
}

/// A site's own manifest may be set up for other ports.
fn network_ports(cluster: &Desired) -> &'static [(u16, Protocol)] {
    if cluster.is_foreign() || cluster.settings().cni_network_provider.is_some() {
        return &[];
    }
    match peers::pod_network(cluster) {
        Some(Network::Named(network)) => network.needed_ports,
        None if !cluster.exists() => PodNetwork::default_row().needed_ports,
        Some(Network::None) | None => &[],
    }
}

/// A lost address is a problem of its own.
fn can_be_tried(from: &Host, to: &Host) -> bool {
    let is_fit = |host: &Host| !host.has_lost_its_address() && !host.waives(WAIVER);
    from.target != to.target && is_fit(from) && is_fit(to)
}

fn ports_of(from: &Host, to: &Host, network_ports: &[(u16, Protocol)]) -> Vec<Port> {
    let tcp = |address, number, purpose| Port {
        address,
        number,
        protocol: Protocol::Tcp,
        purpose,
    };
    let mut ports = Vec::new();
    if to.is_controller() {
        let running = to.probe.api_socket().map(|socket| socket.port());
        let number = running.unwrap_or(to.settings.kube_api_bind_port);
        ports.push(tcp(to.address, number, "the API server"));
    }
    if from.is_controller() {
        let given = to.settings.kubelet_extra_config.get("port");
        let number = given.and_then(|port| port.decode().ok());
        ports.push(tcp(
            to.address,
            number.unwrap_or(KUBELET_PORT),
            "the kubelet",
        ));
    }
    if from.is_controller() && to.is_controller() && runs_etcd(to) {
        ports.push(tcp(to.etcd_address(), CLIENT_PORT, "etcd's clients"));
        ports.push(tcp(to.etcd_address(), PEER_PORT, "etcd's peers"));
    }
    // A running pod network is left alone. Its UDP port answers nothing, just as a blocked one does,
    // and Calico's router ends a peer's session when that peer connects again.
    if !to.probe.has_kubelet_conf {
        for &(number, protocol) in network_ports {
            ports.push(Port {
                protocol,
                ..tcp(to.address, number, "the pod network")
            });
        }
    }
    ports
}

fn runs_etcd(controller: &Host) -> bool {
    if controller.is_foreign() {
        controller.probe.etcd.is_static_pod
    } else {
        controller.settings.manage_etcd
    }
}

/// Why the connection is blocked. Nothing if it is not.
fn obstacle<'a>(connection: &Connection, answer: &'a Answer) -> Option<&'a str> {
    let Port {
        number, protocol, ..
    } = connection.port;
    let listening = &connection.to.probe.network.listening_ports;
    match answer {
        Answer::Failed(cause) => Some(cause),
        Answer::Refused if protocol == Protocol::Tcp && listening.contains(&number) => {
            Some("it is refused, though a program listens on that port")
        }
        Answer::Refused | Answer::Accepted => None,
    }
}

#[derive(Default)]
pub struct Verdict {
    pub blocked: Vec<Problem>,
    /// A UDP port is known to be open only by the ICMP message that says that nothing listens
    /// there, and a network may drop that message alone.
    pub doubtful: Vec<Problem>,
}

/// One problem for each port that is blocked, with all the hosts that cannot reach it.
pub fn judge(tried: &[(Connection, Answer)]) -> Verdict {
    let mut failures: BTreeMap<Port, (&Host, &str, Vec<&Host>)> = BTreeMap::new();
    for (connection, answer) in tried {
        if let Some(cause) = obstacle(connection, answer) {
            let entry = failures.entry(connection.port);
            let (_, _, sources) = entry.or_insert((connection.to, cause, Vec::new()));
            sources.push(connection.from);
        }
    }
    let mut verdict = Verdict::default();
    for (port, (to, cause, sources)) in failures {
        let Port {
            address,
            number,
            protocol,
            purpose,
        } = port;
        let sources = list(sources.iter().map(|host| &host.target));
        let (verb, problems) = match protocol {
            Protocol::Tcp => ("cannot", &mut verdict.blocked),
            Protocol::Udp => ("may not", &mut verdict.doubtful),
        };
        let text = format!(
            "{sources} {verb} reach its port {number}/{protocol}, for {purpose}, at {address}: {cause}"
        );
        let help = format!(
            "open the port in the firewalls of these hosts, and in any between them; or, {}",
            to_go_on(WAIVER)
        );
        problems.push(
            Problem::new(Outlook::Permanent, text)
                .on(&to.target)
                .help(&help),
        );
    }
    verdict
}
