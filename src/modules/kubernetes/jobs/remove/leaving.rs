//! Which Node and which etcd member each target of a removal is, and whether a target that could
//! not be asked is really dead. One that still runs would keep its kubelet and its keys.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::transport::codes;
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::surveying;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::Unreachable;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::{Survey, inventory_address};

/// Kubernetes marks a silent node after 50 s. It starts counting again if its controller manager
/// died with the node.
const NOT_READY_TIMEOUT: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_secs(3);

/// A node or an etcd member that is to go. Its host may be dead.
pub struct LeavingNode {
    pub target: Target,
    /// The node's name.
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

impl LeavingNode {
    pub fn has(&self, member: &EtcdMember) -> bool {
        match member.address {
            Some(address) => self.addresses.contains(&address),
            None => member.name == self.name,
        }
    }

    /// Whether `host` is the node's name, or one of its addresses.
    pub fn is_at(&self, host: &str) -> bool {
        self.name == host
            || self
                .addresses
                .iter()
                .any(|address| address.to_string() == host)
    }
}

pub fn identify(context: &Context, survey: &Survey, etcd: &Etcd) -> Result<Vec<LeavingNode>> {
    let mut leaving = Vec::new();
    let mut problems = Vec::new();
    for host in survey.targets() {
        if let Some(node) = survey.node(&host.name)
            && node.ready
            && !is_own_node(host, node)
        {
            let problem = format!(
                "{} is not the node {}, which is at {}",
                host.target,
                node.name,
                list(&node.addresses)
            );
            problems.push(contradiction(problem));
        }
        leaving.push(LeavingNode {
            target: host.target.clone(),
            name: host.name.clone(),
            addresses: vec![host.address, host.etcd_address()],
        });
    }
    for host in survey.unreachable_targets() {
        match identify_unreachable(context, survey, etcd, host) {
            Ok(node) => leaving.push(node),
            Err(error) => problems.push(error),
        }
    }
    Error::all(problems)?;
    Ok(leaving)
}

fn is_own_node(host: &Host, node: &Node) -> bool {
    host.joined()
        || node
            .addresses
            .iter()
            .any(|address| host.probe.network.has_address(*address))
}

fn identify_unreachable(
    context: &Context,
    survey: &Survey,
    etcd: &Etcd,
    host: &Unreachable,
) -> Result<LeavingNode> {
    let target = &host.target;
    let node = survey.node_of_unreachable(target);
    let mut leaving = LeavingNode {
        target: target.clone(),
        name: target.name.clone(),
        addresses: Vec::new(),
    };
    if let Some(node) = node {
        leaving.name = node.name.clone();
        leaving.addresses = node.addresses.clone();
    }
    leaving.addresses.extend(inventory_address(target));
    for member in &etcd.members {
        if member.name == leaving.name && member.host.is_none() {
            leaving.addresses.extend(member.address);
        }
    }

    let cause = &host.error.msg;
    if node.is_some() || etcd.members.iter().any(|member| leaving.has(member)) {
        log::warn!(
            "{target} cannot be reached, so it is not reset; run kubernetes::reset on it if it \
             ever returns: {cause}"
        );
    } else if context.session.inventory.defines(&target.name) {
        log::warn!("{target} cannot be reached, and no node has its name or address: {cause}");
    } else {
        let problem = contradiction(format!(
            "{target} cannot be reached, and no node has that name or address"
        ));
        return Err(problem.suggest(
            &target.name,
            survey.known_nodes().iter().map(|node| &node.name),
        ));
    }
    Ok(leaving)
}

/// A target may be no more than another name for a host that is alive, and was not asked to go.
pub fn aliases_of_running_hosts(survey: &Survey, leaving: &[LeavingNode]) -> Vec<Error> {
    let mut problems = Vec::new();
    for node in leaving {
        let mut staying = survey
            .hosts
            .iter()
            .filter(|host| !host.is_target && host.joined());
        if let Some(host) =
            staying.find(|host| host.name == node.name || node.addresses.contains(&host.address))
        {
            let other = &host.target;
            let problem = format!(
                "{} has the node's name or the address of {other}, which is running",
                node.target
            );
            problems
                .push(contradiction(problem).hint(format!("to remove that host, give -t {other}")));
        }
    }
    problems
}

fn still_alive(host: &Unreachable, why: &str) -> Error {
    let problem = format!(
        "{} cannot be reset, and {why}: {}",
        host.target, host.error.msg
    );
    Error::new("kubernetes/not-dead", problem).hint(
        "mend that and run the plan again; abandon=true removes it as it is, with its \
         kubelet and its keys",
    )
}

/// A host that refused the login or sudo, showed another host key, or failed the probe is not dead.
pub fn not_dead(survey: &Survey) -> Vec<Error> {
    let answered = survey
        .unreachable_targets()
        .filter(|host| !host.error.has_code(codes::CONNECT_ERROR));
    answered
        .map(|host| still_alive(host, "it is not dead"))
        .collect()
}

/// The unreachable targets whose Nodes are Ready. Without the list of nodes, any of them may be.
fn maybe_ready<'a>(survey: &'a Survey, leaving: &[LeavingNode]) -> Vec<&'a Unreachable> {
    let is_ready = |host: &Unreachable| {
        let leaving = leaving.iter().find(|node| node.target == host.target);
        leaving
            .and_then(|it| survey.node(&it.name))
            .is_some_and(|node| node.ready)
    };
    survey
        .unreachable_targets()
        .filter(|host| survey.nodes.is_none() || is_ready(host))
        .collect()
}

/// A host that takes no connection may only have lost its sshd, so the cluster must have lost touch
/// with it too. Returns the survey that shows so.
pub fn wait_until_not_ready(
    remote: &Remote,
    mut survey: Survey,
    query: Query,
    leaving: &[LeavingNode],
) -> Result<Survey> {
    let waiting = list(
        maybe_ready(&survey, leaving)
            .iter()
            .map(|host| &host.target),
    );
    if waiting.is_empty() {
        return Ok(survey);
    }
    let seconds = NOT_READY_TIMEOUT.as_secs();
    remote.context.say(&format!(
        "Waiting up to {seconds} s for the cluster to lose touch with {waiting} too"
    ));
    let deadline = Instant::now() + NOT_READY_TIMEOUT;
    while !maybe_ready(&survey, leaving).is_empty() && Instant::now() < deadline {
        remote.sleep(PAUSE)?;
        survey = surveying::ask_again(remote, survey, query, Host::is_controller)?;
    }
    if survey.nodes.is_none() {
        return Err(survey.no_api());
    }
    let ready = maybe_ready(&survey, leaving).into_iter();
    Error::all(ready.map(|host| still_alive(host, "its node is still Ready")))?;
    Ok(survey)
}
