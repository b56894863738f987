//! What firewalld or ufw lets into a node, and from where.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use ipnet::IpNet;

use super::desired::Desired;
use super::peers;
use crate::modules::kubernetes::networks::{POD_NETWORKS, PodNetwork};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::Network;
use crate::modules::support::input::pieces::{Firewall, LimitedRule, PublicRule};

/// The kubelet, which asks for a login; kube-proxy's health check; and the NodePorts.
const PUBLIC_PORTS: [&str; 4] = [
    "10250/tcp",
    "10256/tcp",
    "30000-32767/tcp",
    "30000-32767/udp",
];
const ETCD_PORTS: &str = "2379-2380/tcp";

/// The rules that hold for every source.
fn public_rules(cluster: &Desired, host: &Host) -> Vec<PublicRule> {
    let mut ports: Vec<String> = PUBLIC_PORTS.map(str::to_owned).into();
    if host.is_controller() {
        ports.push(format!("{}/tcp", host.settings.kube_api_bind_port));
    }
    if cluster.runs_keepalived(host) {
        ports.push(format!("{}/tcp", cluster.endpoint().port));
    }
    let mut rules = Vec::new();
    for value in ports {
        rules.push(PublicRule {
            zone: "",
            kind: "port",
            value,
        });
    }
    // Pods' packets are forwarded only from a zone that accepts all. No packet comes from the
    // service range.
    for range in cluster.pod_ranges().0 {
        rules.push(PublicRule {
            zone: "trusted",
            kind: "source",
            value: range.to_string(),
        });
    }
    rules
}

/// The rules for what only controllers send to each other.
fn controller_rules(cluster: &Desired, host: &Host) -> Vec<LimitedRule> {
    let mut rules = Vec::new();
    let mut controllers = peers::controller_sources(cluster, host);
    if host.settings.manage_etcd {
        rules.push(LimitedRule::new(ETCD_PORTS, &controllers));
    }
    if cluster.runs_keepalived(host) {
        // In IPv6, VRRP is sent from a link-local address.
        if host
            .settings
            .virtual_ip
            .is_some_and(|address| address.is_ipv6())
        {
            controllers.extend("fe80::/10".parse::<IpNet>());
        }
        rules.push(LimitedRule::new("vrrp", &controllers));
    }
    rules
}

/// The rules for the pod network's own traffic between the nodes.
fn pod_network_rules(cluster: &Desired, host: &Host) -> Vec<LimitedRule> {
    let nodes = peers::node_sources(cluster, host);
    let network = peers::pod_network(cluster);
    let wanted = match network {
        Some(Network::Named(row)) => row.traffic,
        Some(Network::None) => &[],
        None => PodNetwork::default_row().traffic,
    };
    let mut rules: Vec<LimitedRule> = wanted
        .iter()
        .map(|traffic| LimitedRule::new(traffic, &nodes))
        .collect();
    if network.and_then(Network::row).is_none() {
        // Any pod network may be running, so what an earlier run opened for one stays open.
        let possible: IndexSet<&str> = POD_NETWORKS
            .iter()
            .flat_map(|row| row.traffic)
            .copied()
            .collect();
        for traffic in possible.iter().filter(|traffic| !wanted.contains(traffic)) {
            rules.push(LimitedRule {
                only_if_ours: true,
                ..LimitedRule::new(traffic, &nodes)
            });
        }
    }
    rules
}

/// Only the rules that admit the cluster's other nodes.
pub fn rules_for_nodes(cluster: &Desired, host: &Host) -> Firewall {
    let mut limited = Vec::new();
    if host.is_controller() {
        limited.extend(controller_rules(cluster, host));
    }
    limited.extend(pod_network_rules(cluster, host));
    Firewall {
        interface: host.link().map(|link| link.interface.clone()),
        limited,
        ..Firewall::default()
    }
}

pub fn rules(cluster: &Desired, host: &Host) -> Firewall {
    let mut firewall = rules_for_nodes(cluster, host);
    firewall.public = public_rules(cluster, host);
    let is_managed = host.settings.manage_firewall;
    let is_node = host.probe.has_kubelet_conf;

    let mut in_use = BTreeSet::new();
    if is_node {
        in_use.extend(firewall.public.iter().map(|rule| rule.value.clone()));
    }
    // A node that this run could not learn of must not be shut out.
    let keeps_limited = if is_managed {
        !peers::are_all_known(cluster)
    } else {
        is_node
    };
    if keeps_limited {
        in_use.extend(firewall.limited.iter().map(|rule| rule.value.clone()));
    }
    firewall.in_use = Vec::from_iter(in_use).join(" ");
    if !is_managed {
        firewall.public.clear();
        firewall.limited.clear();
    }
    firewall
}
