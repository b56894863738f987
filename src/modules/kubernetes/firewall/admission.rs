//! Lets new nodes through the firewalls of nodes that are not among a run's targets.

use std::net::IpAddr;

use super::peers::{Overlay, node_addresses, subnets};
use crate::base::error::Result;
use crate::base::text::list;
use crate::base::value::{Map, With, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::{Cluster, Purpose};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::roster::roster;
use crate::modules::kubernetes::steps::Runner;
use crate::modules::kubernetes::survey::{Roles, survey};

/// With `admit_only`, the task `config` opens these rules and does nothing else.
pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let rules = super::limited_rules(cluster, host);
    Ok(super::interface(host).with(map! { "admit_only" => true, "firewall_limited" => rules }))
}

/// Whether a node with these addresses lacks a subnet of the newcomer's, and so has no rule that admits it.
fn is_apart(overlay: &Overlay, newcomer: &Host, addresses: &[IpAddr]) -> bool {
    let mut own = overlay.addresses(newcomer);
    if newcomer.is_controller() {
        own.push(newcomer.etcd_address());
    }
    let is_shared = |own: &IpAddr| {
        let subnets = subnets(newcomer, &[*own]);
        addresses
            .iter()
            .any(|address| subnets.iter().any(|subnet| subnet.contains(address)))
    };
    !own.iter().all(is_shared)
}

/// The nodes that are no targets, and that need a rule for one of the `newcomers`.
pub fn nodes_apart<'a>(cluster: &'a Cluster, newcomers: &[&Host]) -> Vec<&'a Node> {
    let overlay = Overlay::of(cluster);
    let mut apart = Vec::new();
    for node in cluster.nodes.iter().flatten() {
        let is_target = cluster.chosen().any(|host| host.name == node.name);
        let addresses = node_addresses(node);
        if !is_target
            && newcomers
                .iter()
                .any(|newcomer| is_apart(&overlay, newcomer, &addresses))
        {
            apart.push(node);
        }
    }
    apart
}

/// The cluster's workers that the run has not asked yet, as far as they answer.
fn other_workers(context: &Context, cluster: &Cluster) -> Result<Vec<Host>> {
    let mut targets: Vec<Target> = roster(context, &cluster.hosts[0].target)?.workers;
    targets.retain(|target| cluster.host(target).is_none());
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let mut hosts = survey(context, &targets, Roles::Declared)?.hosts;
    hosts.retain(|host| targets.contains(&host.target));
    Ok(hosts)
}

/// It comes before the newcomers join, so their etcd and their pods reach the others from the start.
pub fn admit(runner: &Runner, newcomers: &[&Host]) -> Result<Vec<TargetResult>> {
    let cluster: &Cluster = runner.cluster;
    let apart = nodes_apart(cluster, newcomers);
    if cluster.purpose != Purpose::Install || apart.is_empty() {
        return Ok(Vec::new());
    }

    let (mut workers, mut cause) = (Vec::new(), String::new());
    if apart.iter().any(|node| !node.controller) {
        match other_workers(runner.call.context, cluster) {
            Ok(hosts) => workers = hosts,
            Err(error) => cause = format!(" ({error})"),
        }
        runner.call.context.proceed()?;
    }
    let known: Vec<&Host> = cluster.hosts.iter().chain(&workers).collect();

    let (mut due, mut missed) = (Vec::new(), Vec::new());
    for node in apart {
        match known
            .iter()
            .find(|host| host.probe.joined() && host.name == node.name)
        {
            Some(host)
                if host.settings.manage_firewall
                    && host.probe.has("firewalld")
                    && !host.is_foreign() =>
            {
                due.push(*host);
            }
            Some(_) => {}
            None => missed.push(&node.name),
        }
    }
    if !missed.is_empty() && known.iter().any(|host| host.probe.has("firewalld")) {
        log::warn!(
            "{} cannot be asked{cause}; if firewalld runs there, it shuts out the pods of {} until the plan \
             kubernetes::cluster has run there",
            list(missed),
            list(newcomers.iter().map(|host| &host.target))
        );
    }
    if due.is_empty() {
        return Ok(Vec::new());
    }
    Ok(runner.together(&due, input))
}
