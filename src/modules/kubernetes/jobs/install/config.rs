//! The task `config`: new hosts get their files all at once, and running nodes in turn.

use crate::base::error::Result;
use crate::base::text::list;
use crate::modules::kubernetes::jobs::step::{Results, Step, all_ok};
use crate::modules::kubernetes::jobs::surveying;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::{config, peers};

pub fn run(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let (nodes, new_hosts): (Vec<&Host>, Vec<&Host>) = step
        .hosts(cluster)
        .into_iter()
        .partition(|host| host.joined());
    let input = |host: &Host| config::input(cluster, host);
    let mut results = step.together(&new_hosts, input);
    // A restore goes on to set up every node anyway.
    if all_ok(&results) && !cluster.is_restore() {
        results.extend(open_other_firewalls(step, cluster, &new_hosts)?);
    }
    results.extend(step.rolling(&nodes, input));
    Ok(results)
}

/// Lets the new hosts through the firewalls of nodes that are no targets. It comes before they
/// join, so that their etcd and their pods reach the others from the start.
fn open_other_firewalls(step: &Step, cluster: &Desired, new_hosts: &[&Host]) -> Result<Results> {
    let nodes = peers::nodes_that_shut_out(cluster, new_hosts);
    let mut workers = Vec::new();
    let mut cause = String::new();
    if nodes.iter().any(|node| !node.controller) {
        match surveying::other_workers(step.remote, cluster) {
            Ok(hosts) => workers = hosts,
            Err(error) => cause = format!(" ({error})"),
        }
        step.context().proceed()?;
    }
    let known: Vec<&Host> = cluster.hosts.iter().chain(&workers).collect();

    let mut due = Vec::new();
    let mut missed = Vec::new();
    for node in nodes {
        match known
            .iter()
            .find(|host| host.joined() && host.name == node.name)
        {
            Some(host) if host.has_managed_firewall() => due.push(*host),
            Some(_) => {}
            None => missed.push(&node.name),
        }
    }
    if !missed.is_empty() && known.iter().any(|host| host.probe.firewall.is_some()) {
        log::warn!(
            "{} cannot be asked{cause}; if a firewall runs there, it shuts out the pods of {} \
             until the plan kubernetes::cluster has run there",
            list(missed),
            list(new_hosts.iter().map(|host| &host.target))
        );
    }
    Ok(step.together(&due, |host| Ok(config::admission_input(cluster, host))))
}
