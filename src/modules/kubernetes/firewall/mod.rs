//! What firewalld lets into a node, and from where.

pub mod admission;
mod peers;

use std::collections::BTreeSet;

use super::cluster::Cluster;
use super::host::Host;
use super::settings::kinds::Network;
use super::steps::network::running_provider;
use crate::base::error::Error;
use crate::base::value::{Map, With, map};
use crate::modules::support::firewall::limited_rule;

/// The kubelet, which asks for a login; kube-proxy's health check, for load balancers; and the NodePorts.
const PUBLIC_PORTS: [&str; 4] = [
    "10250/tcp",
    "10256/tcp",
    "30000-32767/tcp",
    "30000-32767/udp",
];
const ETCD_PORTS: &str = "2379-2380/tcp";

/// Nothing if the pod network comes from a manifest with no name, or is the site's own business.
fn provider(cluster: &Cluster) -> Option<Network> {
    cluster
        .settings()
        .cni_provider
        .or_else(|| running_provider(cluster))
}

/// A pod network's ports and IP protocols. Most of them take any packet, with no login.
fn network_traffic(provider: Network) -> &'static [&'static str] {
    match provider {
        Network::Calico | Network::Tigera => &["179/tcp", "5473/tcp", "4789/udp", "4"],
        Network::Cilium => &["8472/udp", "4240/tcp"],
        Network::Weave => &["6783/tcp", "6783-6784/udp"],
        Network::Flannel => &["8472/udp"],
        Network::None => &[],
    }
}

/// The rules that hold for every source.
fn public_rules(cluster: &Cluster, host: &Host) -> Vec<Map> {
    let mut ports: Vec<String> = PUBLIC_PORTS.map(str::to_owned).into();
    if host.is_controller() {
        ports.push(format!("{}/tcp", host.settings.kube_api_bind_port));
    }
    if cluster.runs_keepalived(host) {
        ports.push(format!("{}/tcp", cluster.endpoint().port));
    }
    let mut rules = Vec::new();
    for port in ports {
        rules.push(map! { "zone" => "", "kind" => "port", "value" => port });
    }
    // Pods' packets are forwarded only from a zone that accepts all. No packet comes from the service range.
    for range in cluster.pod_ranges().0 {
        rules.push(map! { "zone" => "trusted", "kind" => "source", "value" => range.to_string() });
    }
    rules
}

/// The rules for what only nodes send to each other.
fn limited_rules(cluster: &Cluster, host: &Host) -> Vec<Map> {
    let mut rules = Vec::new();
    if host.is_controller() {
        let mut controllers = peers::controller_sources(cluster, host);
        if host.settings.manage_etcd {
            rules.push(limited_rule(ETCD_PORTS, &controllers));
        }
        if cluster.runs_keepalived(host) {
            if host
                .settings
                .virtual_ip
                .is_some_and(|address| address.is_ipv6())
            {
                // In IPv6, VRRP is sent from a link-local address.
                controllers.extend("fe80::/10".parse::<ipnet::IpNet>());
            }
            rules.push(limited_rule("vrrp", &controllers));
        }
    }

    let nodes = peers::node_sources(cluster, host);
    let provider = provider(cluster);
    let wanted = network_traffic(provider.unwrap_or(Network::Flannel));
    for traffic in wanted {
        rules.push(limited_rule(traffic, &nodes));
    }
    if provider.is_none_or(|provider| provider == Network::None) {
        // Any pod network may be running, so what an earlier run opened for one stays open to the nodes.
        let possible = [Network::Calico, Network::Cilium, Network::Weave]
            .map(network_traffic)
            .concat();
        for traffic in possible.iter().filter(|traffic| !wanted.contains(traffic)) {
            rules.push(limited_rule(traffic, &nodes).with(map! { "only_if_ours" => true }));
        }
    }
    rules
}

fn interface(host: &Host) -> Map {
    map! { "interface" => host.link().map(|(name, _)| name) }
}

/// The task's rules, and the values of those that must stay as they are although they are not listed.
pub fn input(cluster: &Cluster, host: &Host) -> Map {
    let mut public = public_rules(cluster, host);
    let mut limited = limited_rules(cluster, host);
    let manages = host.settings.manage_firewall;
    let is_node = host.probe.has("kubelet.conf");

    let mut in_use = BTreeSet::new();
    if is_node {
        in_use.extend(public.iter().map(|rule| rule["value"].to_string()));
    }
    // A node that this run could not learn of must not be shut out.
    let keeps_limited = if manages {
        !peers::are_all_known(cluster)
    } else {
        is_node
    };
    if keeps_limited {
        in_use.extend(limited.iter().map(|rule| rule["value"].to_string()));
    }
    if !manages {
        public.clear();
        limited.clear();
    }
    let in_use = Vec::from_iter(in_use).join(" ");
    interface(host).with(
        map! { "firewall" => public, "firewall_limited" => limited, "firewall_in_use" => in_use },
    )
}

/// Without a controller to ask, only the data can say where the other nodes and the pods are.
pub fn problems(cluster: &Cluster) -> Vec<Error> {
    let mut problems = Vec::new();
    if !cluster.is_remote() {
        return problems;
    }
    for host in cluster
        .chosen()
        .filter(|host| host.settings.manage_firewall && host.probe.has("firewalld"))
    {
        let why = "firewalld is running, and the inventory has no controller to ask";
        let mut own = Vec::new();
        if host.settings.node_cidrs.is_empty() {
            let problem = host
                .raw
                .problem("node_cidrs", format!("{why} where the other nodes are"));
            own.push(problem.hint("list the subnets of the cluster's nodes"));
        }
        if host.settings.cni_pod_cidr.is_none() {
            let problem = host
                .raw
                .problem("cni_pod_cidr", format!("{why} for the pod range"));
            own.push(problem.hint("set it to the cluster's podSubnet"));
        }
        problems.extend(own.into_iter().map(|problem| problem.within(&host.target)));
    }
    problems
}
