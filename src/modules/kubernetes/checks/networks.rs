//! The cluster's address ranges and its API endpoint.

use ipnet::IpNet;

use super::hosts::to_go_on;
use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::networks::is_pod_interface;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::{Link, Route};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::settings::kinds::EndpointKind;
use crate::modules::support::problems::together;

/// A VPN replaces the default route with a few that are wider than this. They say nothing of who
/// is in them.
const WIDEST_ROUTE: u8 = 7;

pub fn problems(cluster: &Desired) -> Vec<Error> {
    let mut problems = overlapping_ranges(cluster);
    problems.extend(new_ranges(cluster));
    problems.extend(firewall_without_controller(cluster));
    problems.extend(range_sizes(cluster));
    problems.extend(endpoint(cluster));
    problems
}

fn overlap(one: &IpNet, other: &IpNet) -> bool {
    one.contains(other) || other.contains(one)
}

fn overlapping_ranges(cluster: &Desired) -> Vec<Error> {
    let raw = &cluster.first().raw;
    let pods = &cluster.pod_ranges();
    let services = &cluster.settings().service_cidr;
    let mut problems = Vec::new();
    if pods
        .0
        .iter()
        .any(|pod| services.0.iter().any(|service| overlap(pod, service)))
    {
        problems.push(raw.problem(
            "cni_pod_cidr",
            format!("{pods} overlaps the service range {services}"),
        ));
    }
    for (setting, ranges) in [("cni_pod_cidr", pods), ("service_cidr", services)] {
        let is_inside = |host: &&Host| ranges.0.iter().any(|range| range.contains(&host.address));
        let inside = list(
            cluster
                .hosts
                .iter()
                .filter(is_inside)
                .map(|host| &host.target),
        );
        if !inside.is_empty() {
            problems.push(raw.problem(setting, format!("{ranges} holds the address of {inside}")));
        }
    }
    problems
}

fn range_sizes(cluster: &Desired) -> Vec<Error> {
    let raw = &cluster.first().raw;
    let host_bits = |range: &IpNet| range.max_prefix_len() - range.prefix_len();
    let mut problems = Vec::new();
    if cluster
        .settings()
        .service_cidr
        .0
        .iter()
        .any(|range| !(4..=20).contains(&host_bits(range)))
    {
        problems.push(raw.problem(
            "service_cidr",
            "its size must be from /28 to /12, or as many addresses in IPv6",
        ));
    }
    if cluster
        .pod_ranges()
        .0
        .iter()
        .any(|range| host_bits(range) < 8)
    {
        problems.push(raw.problem(
            "cni_pod_cidr",
            "it is smaller than the /24 that one node gets",
        ));
    }
    problems
}

fn endpoint(cluster: &Desired) -> Vec<Error> {
    let raw = &cluster.first().raw;
    let settings = cluster.settings();
    let kind = cluster.endpoint_kind();
    let mut problems = Vec::new();
    if kind == EndpointKind::External && settings.controller_address.is_none() {
        problems.push(raw.problem(
            "api_endpoint",
            format!("{kind} needs kubernetes::controller_address"),
        ));
    }
    if kind == EndpointKind::VirtualIp && settings.virtual_ip.is_none() {
        problems.push(raw.problem(
            "api_endpoint",
            format!("{kind} needs kubernetes::virtual_ip"),
        ));
    }
    if kind != EndpointKind::VirtualIp && settings.virtual_ip.is_some() {
        problems.push(raw.problem(
            "virtual_ip",
            format!("api_endpoint is {kind}, which has no use for it"),
        ));
    }
    if kind != EndpointKind::External && cluster.endpoint().port == settings.kube_api_bind_port {
        let why =
            "the proxy and the API server share the controllers, so they need different ports";
        problems.push(raw.problem("api_proxy_port", why));
    }
    if settings.virtual_router_id == 0 {
        problems.push(raw.problem("virtual_router_id", "it must be from 1 to 255"));
    }
    if let Some(owner) = cluster
        .hosts
        .iter()
        .find(|host| Some(host.address) == settings.virtual_ip)
    {
        problems.push(raw.problem(
            "virtual_ip",
            format!("it must be a spare address, but it is {}'s", owner.target),
        ));
    }
    problems
}

/// A new cluster's ranges must keep clear of what its hosts reach today, because its nodes send all
/// of those addresses to pods. A cluster that exists keeps its ranges.
fn new_ranges(cluster: &Desired) -> Vec<Error> {
    let has_nodes = cluster.hosts.iter().any(|host| host.probe.has_kubelet_conf);
    if has_nodes || cluster.is_remote() || cluster.is_restore() {
        return Vec::new();
    }
    let mut ranges = Vec::new();
    for range in cluster.pod_ranges().0 {
        ranges.push(("cni_pod_cidr", range));
    }
    for range in &cluster.settings().service_cidr.0 {
        ranges.push(("service_cidr", *range));
    }
    let mut problems = Vec::new();
    for (setting, range) in ranges {
        for host in &cluster.hosts {
            // A range that holds a node's own address is refused by another check.
            if !range.contains(&host.address)
                && let Some(clash) = clash(cluster, host, &range)
            {
                let problem = host
                    .raw
                    .problem(setting, format!("{range} overlaps {clash}"));
                problems.push((
                    host.target.clone(),
                    problem.hint("set a range that your network does not use"),
                ));
            }
        }
    }
    together(problems)
}

/// The first subnet, name server or route of the host's that is in the range, in words.
fn clash(survey: &Survey, host: &Host, range: &IpNet) -> Option<String> {
    let network = &host.probe.network;
    for Link {
        interface, address, ..
    } in &network.links
    {
        if overlap(range, &address.trunc()) && !is_pod_interface(interface) {
            return Some(format!("the subnet {} of {interface}", address.trunc()));
        }
    }
    if let Some(server) = network
        .name_servers
        .iter()
        .find(|server| range.contains(*server))
    {
        return Some(format!("the name server {server}"));
    }
    if host.waives("PodRangeOverlap") {
        return None;
    }
    let route = network.routes.iter().find(|route| {
        let is_narrow = route.destination.prefix_len() >= WIDEST_ROUTE;
        is_narrow && overlap(range, &route.destination) && !is_of_earlier_cluster(survey, route)
    })?;
    Some(format!(
        "the route to {} ({})",
        route.destination,
        to_go_on("PodRangeOverlap")
    ))
}

/// A pod network with no tunnel routes each node's pods through that node. BIRD is Calico's router.
fn is_of_earlier_cluster(survey: &Survey, route: &Route) -> bool {
    survey
        .hosts
        .iter()
        .any(|host| Some(host.address) == route.gateway)
        || route.protocol.as_deref() == Some("bird")
        || route.interface.as_deref().is_some_and(is_pod_interface)
}

/// Without a controller to ask, only the data can say where the other nodes and the pods are.
pub fn firewall_without_controller(survey: &Survey) -> Vec<Error> {
    let mut problems = Vec::new();
    if !survey.is_remote() {
        return problems;
    }
    let why = "its firewall is active, and the inventory has no controller to ask";
    for host in survey.targets().filter(|host| host.has_managed_firewall()) {
        if host.settings.node_cidrs.is_empty() {
            let problem = host
                .raw
                .problem("node_cidrs", format!("{why} where the other nodes are"));
            problems.push(
                problem
                    .hint("list the subnets of the cluster's nodes")
                    .within(&host.target),
            );
        }
        if host.settings.cni_pod_cidr.is_none() {
            let problem = host
                .raw
                .problem("cni_pod_cidr", format!("{why} for the pod range"));
            problems.push(
                problem
                    .hint("set it to the cluster's podSubnet")
                    .within(&host.target),
            );
        }
    }
    problems
}
