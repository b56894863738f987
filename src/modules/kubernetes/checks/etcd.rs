//! Whether the controllers and the data make a sound etcd.

use std::collections::BTreeSet;

use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::etcd::members_on;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::ClusterState;

pub fn problems(cluster: &Desired) -> Vec<Error> {
    let first = cluster.first();
    let new_members: Vec<&Host> = cluster
        .target_controllers()
        .filter(|host| !host.probe.etcd.has_data)
        .collect();
    let count = cluster.controllers().count() + cluster.unreachable_controllers().count();
    let mut problems = Vec::new();

    let is_founding = !cluster.exists() && !new_members.is_empty();
    if is_founding
        && first
            .settings
            .api_server_count
            .is_some_and(|wanted| wanted as usize != count)
    {
        problems.push(first.raw.problem(
            "api_server_count",
            format!("the inventory has {count} controllers of this cluster"),
        ));
    }
    if !first.settings.manage_etcd {
        problems.extend(external(cluster));
        return problems;
    }
    if !new_members.is_empty() && count.is_multiple_of(2) && !first.waives("EvenEtcdMembers") {
        let problem = bad_setting(format!(
            "the cluster has {count} controllers, and so an even number of etcd members, which \
             tolerates no more failures than {}",
            count - 1
        ));
        problems.push(problem.hint(
            "use 1, 3 or 5 controllers; or add EvenEtcdMembers to \
             kubernetes::ignore_preflight_errors",
        ));
    }
    // A restore replaces the members and their data.
    if cluster.is_restore() {
        return problems;
    }
    if !cluster.changes_addresses() {
        problems.extend(removed_members(cluster));
    }
    if cluster.has_etcd_data() {
        return problems;
    }
    if cluster.exists() && cluster.every_controller_answered() {
        let problem = contradiction(format!(
            "the cluster exists, but no controller has etcd's data in {}",
            first.settings.etcd_data_dir
        ));
        problems.push(problem.hint(
            "a new, empty etcd would lose every object; check kubernetes::etcd_data_dir and \
             manage_etcd, or run the plan kubernetes::restore",
        ));
    }
    if !new_members.is_empty() {
        problems.extend(founders_in_data(cluster, &new_members));
    }
    problems
}

/// For an etcd that lives on other hosts.
fn external(cluster: &Desired) -> Vec<Error> {
    let first = cluster.first();
    let mut problems = Vec::new();
    if first.is_controller() && cluster.etcd_addresses().is_empty() {
        problems.push(first.raw.problem(
            "manage_etcd",
            "with false, kubernetes::etcd_peers must say where etcd is",
        ));
    }
    if cluster.has_etcd_data() && first.probe.etcd.service.is_some() {
        problems.push(first.raw.problem(
            "manage_etcd",
            "it is false, but this cluster's data is in the etcd on its controllers",
        ));
    }
    problems
}

/// The targets that still have the data of a member which the cluster has removed.
fn removed_members(survey: &Survey) -> Vec<Error> {
    let mut problems = Vec::new();
    let (Some(members), Some(_)) = (survey.etcd_members(), survey.api_host()) else {
        return problems;
    };
    for host in survey
        .target_controllers()
        .filter(|host| host.probe.etcd.has_data)
    {
        let is_listed = members
            .iter()
            .any(|member| member.address == Some(host.etcd_address()));
        // Members that were found through DNS are listed by name.
        if !is_listed && host.settings.etcd_discovery_srv.is_none() {
            let problem = contradiction(format!(
                "{} has etcd's data, but has been removed from its members",
                host.target
            ));
            problems.push(problem.hint("run the plan kubernetes::reset on it first"));
        }
    }
    problems
}

/// Where the data lists the founders too, its list must be that of the targets.
fn founders_in_data(cluster: &Desired, founders: &[&Host]) -> Vec<Error> {
    let raw = &cluster.first().raw;
    let settings = cluster.settings();
    let mut founders = members_on(founders.iter().copied()).0;
    founders.sort();
    let shown = list(
        founders
            .iter()
            .map(|(name, address)| format!("{name}:{address}")),
    );
    let is_new = settings.etcd_initial_cluster_state == ClusterState::New;

    let mut problems = Vec::new();
    if let Some(listed) = &settings.etcd_initial_cluster {
        let lacks_one = founders.iter().any(|founder| !listed.0.contains(founder));
        let has_others = listed.0.len() != founders.len();
        if lacks_one || (is_new && has_others) {
            let why =
                format!("founders start together, so it must list exactly the targets: {shown}");
            problems.push(raw.problem("etcd_initial_cluster", why));
        }
    } else if !is_new {
        problems.push(raw.problem(
            "etcd_initial_cluster_state",
            "'existing' needs kubernetes::etcd_initial_cluster",
        ));
    }
    if is_new
        && let Some(peers) = &settings.etcd_peers
        && BTreeSet::from_iter(peers.iter().copied()) != cluster.etcd_addresses()
    {
        let why = format!("with manage_etcd it must list exactly the founders' addresses: {shown}");
        problems.push(raw.problem("etcd_peers", why));
    }
    problems
}
