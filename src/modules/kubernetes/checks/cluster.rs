//! Whether the cluster exists, whose nodes the targets are, and what can no longer change.

use super::hosts;
use super::quorum::Etcd;
use crate::base::error::{Error, Result};
use crate::base::pki::x509;
use crate::base::text::list;
use crate::base::value::Value;
use crate::modules::kubernetes::errors::{CONTRADICTION, contradiction};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::is_loopback;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::{addons, kubeadm};
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::Endpoint;

/// A plan that leaves marks on hosts until it has finished.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Upgrade,
    RotateCa,
    RotateKeys,
    Restore,
    Rollback,
    Adopt,
    Move,
}

impl Work {
    fn plan(self) -> &'static str {
        match self {
            Work::Upgrade => "kubernetes::upgrade",
            Work::RotateCa => "kubernetes::rotate_ca",
            Work::RotateKeys => "kubernetes::rotate_keys",
            Work::Restore => "kubernetes::restore",
            Work::Rollback => "kubernetes::rollback",
            Work::Adopt => "kubernetes::adopt",
            Work::Move => "kubernetes::move",
        }
    }

    fn is_unfinished_on(self, host: &Host) -> bool {
        match self {
            Work::Upgrade => host.probe.unfinished.upgrading,
            Work::RotateCa => host.probe.unfinished.rotating,
            Work::RotateKeys => host.probe.unfinished.key_rotation.is_some(),
            Work::Restore => host.probe.unfinished.restoring && !host.probe.unfinished.rolling_back,
            Work::Rollback => host.probe.unfinished.rolling_back,
            Work::Adopt => host.probe.unfinished.adopting,
            Work::Move => host.probe.unfinished.moving.is_some(),
        }
    }
}

/// The unfinished work that does not hold up this job.
pub fn excused(cluster: &Desired) -> &'static [Work] {
    // The upgrade may have stopped for want of a worker.
    let is_apart = |host: &Host| !host.is_controller() && !host.probe.unfinished.upgrading;
    match cluster.goal {
        Goal::Converge if cluster.targets().all(is_apart) => &[Work::Upgrade],
        Goal::Rollback => &[Work::Rollback, Work::Upgrade],
        Goal::Converge => &[],
        Goal::Upgrade => &[Work::Upgrade],
        Goal::Adopt => &[Work::Adopt],
        Goal::Move => &[Work::Move],
        // A restore is the way out of an upgrade that cannot be finished.
        Goal::Restore(_) => &[Work::Restore, Work::Upgrade],
    }
}

/// Work that was cut short on a target or a controller must be finished by its own plan first.
pub fn unfinished(survey: &Survey, excused: &[Work]) -> Vec<Error> {
    let hosts = survey
        .hosts
        .iter()
        .filter(|host| host.is_target || host.is_controller());
    unfinished_on(&Vec::from_iter(hosts), excused)
}

pub fn unfinished_on(hosts: &[&Host], excused: &[Work]) -> Vec<Error> {
    let mut problems = Vec::new();
    for work in [
        Work::Upgrade,
        Work::RotateCa,
        Work::RotateKeys,
        Work::Restore,
        Work::Rollback,
        Work::Adopt,
        Work::Move,
    ] {
        let marked = hosts.iter().filter(|host| work.is_unfinished_on(host));
        let names = list(marked.map(|host| &host.target));
        if !names.is_empty() && !excused.contains(&work) {
            let problem = format!("the plan {} has not finished on {names}", work.plan());
            let hint = match work {
                Work::Upgrade => "run it again first, or go back with kubernetes::rollback",
                _ => "run it again first",
            };
            problems.push(Error::new("kubernetes/unfinished", problem).hint(hint));
        }
    }
    problems
}

/// The targets that have joined a cluster with another CA than `authority`.
pub fn nodes_of_other_clusters(survey: &Survey, authority: Option<&str>) -> Vec<Error> {
    let pins = match (authority, &survey.settings().discovery_token_hash) {
        (Some(certificate), _) => x509::pins(certificate),
        (None, Some(pin)) => vec![pin.to_string()],
        (None, None) => return Vec::new(),
    };
    let mut problems = Vec::new();
    for host in survey.targets().filter(|host| host.joined()) {
        if !host
            .probe
            .pki
            .authority_pins()
            .iter()
            .any(|pin| pins.contains(pin))
        {
            let problem = contradiction(format!(
                "{} is a node of another cluster: its CA differs",
                host.target
            ));
            problems.push(problem.hint("run the plan kubernetes::reset on it first"));
        }
    }
    problems
}

/// Why a job cannot work on the targets of a cluster that has been built.
pub fn unfit_targets(cluster: &Desired, excused: &[Work]) -> Vec<Error> {
    let mut problems = cluster.failures();
    problems.extend(hosts::basics(cluster.targets()));
    problems.extend(unfinished(cluster, excused));
    problems.extend(nodes_of_other_clusters(cluster, cluster.authority()));
    problems
}

pub fn targets_that_are_no_nodes(survey: &Survey) -> Option<Error> {
    let names = list(
        survey
            .targets()
            .filter(|host| !host.joined())
            .map(|host| &host.target),
    );
    if names.is_empty() {
        return None;
    }
    let problem = contradiction(format!("{names}: not a node of the cluster"));
    Some(problem.hint("leave it out of the targets, or run the plan kubernetes::cluster on it"))
}

/// What a job that drains its targets needs: each is a fit node, and the API answers.
pub fn require_running_nodes(cluster: &Desired, excused: &[Work]) -> Result<()> {
    let mut problems = unfit_targets(cluster, excused);
    if cluster.api_host().is_none() {
        problems.push(cluster.no_api());
    }
    problems.extend(targets_that_are_no_nodes(cluster));
    Error::all(problems)
}

/// For a job that must reach every controller. Targets are left out, as they are reported anyway.
pub fn missing_controllers(survey: &Survey) -> Vec<Error> {
    let mut problems = Vec::new();
    for host in survey
        .unreachable_controllers()
        .filter(|host| !host.is_target)
    {
        let subject = format!(
            "the controller {} is needed, but cannot be asked",
            host.target
        );
        let hint = "bring it back; or run kubernetes::remove, and take it out of the inventory";
        problems.push(host.error.clone().within(subject).hint(hint));
    }
    problems
}

/// A controller that new keys or new addresses do not reach could never rejoin.
pub fn controllers_left_out(cluster: &Survey) -> Option<Error> {
    let nodes = cluster.known_nodes().iter().filter(|node| node.controller);
    let mut names: Vec<&String> = nodes.map(|node| &node.name).collect();
    names.retain(|name| cluster.controllers().all(|host| host.name != **name));
    let etcd = Etcd::of(cluster);
    if cluster.settings().manage_etcd && names.is_empty() {
        let members = etcd.members.iter();
        let strangers =
            members.filter(|it| !cluster.controllers().any(|host| it.runs_on(&host.target)));
        names.extend(strangers.map(|member| &member.name));
    }
    if names.is_empty() || !cluster.every_controller_answered() {
        return None;
    }
    let problem = format!(
        "{} would be locked out: the inventory has no such controller",
        list(names)
    );
    Some(contradiction(problem).hint("add it to the inventory, or run kubernetes::remove on it"))
}

/// It must be known that the cluster exists, or that it does not.
pub fn existence(cluster: &Desired) -> Vec<Error> {
    let mut problems = Vec::new();
    for host in cluster
        .unreachable_controllers()
        .filter(|host| !host.is_target)
    {
        if cluster.api_host().is_some() {
            log::warn!(
                "the controller {} cannot be reached, and is left as it is: {}",
                host.target,
                host.error
            );
        } else {
            problems.push(host.may_hold_the_cluster());
        }
    }
    if cluster.is_remote() {
        if !can_join_without_controller(cluster) {
            let problem = bad_setting(format!(
                "the inventory has no controller of the cluster '{}'",
                cluster.name()
            ));
            problems.push(problem.hint(
                "add them to the group masters; or set kubernetes::controller_address, \
                 token and discovery_token_hash",
            ));
        } else {
            problems.extend(endpoint_on_the_loopback(cluster, &cluster.endpoint()));
        }
    } else if !cluster.exists() && !cluster.is_restore() {
        let nodes = list(
            cluster
                .hosts
                .iter()
                .filter(|host| host.joined())
                .map(|host| &host.target),
        );
        if !nodes.is_empty() {
            let problem = contradiction(format!(
                "no controller has a cluster, but {nodes} already belongs to one"
            ));
            problems.push(problem.hint(
                "the plan kubernetes::restore brings it back from a backup; \
                 kubernetes::reset starts afresh",
            ));
        }
    }
    problems
}

fn can_join_without_controller(survey: &Survey) -> bool {
    let settings = survey.settings();
    let can_discover = settings.discovery_token_hash.is_some()
        || survey
            .targets()
            .all(|host| host.settings.join_discovery_file.is_some());
    settings.controller_address.is_some() && settings.token.is_some() && can_discover
}

/// A cluster with `local_proxy` prints a join command that names the loopback. With no controller in
/// the inventory, a new worker can get no proxy there, unless the site runs one.
pub fn endpoint_on_the_loopback(survey: &Survey, endpoint: &Endpoint) -> Option<Error> {
    if !is_loopback(&endpoint.host) {
        return None;
    }
    let lacks_proxy = |host: &&Host| {
        !host.joined() && !host.probe.network.listening_ports.contains(&endpoint.port)
    };
    let names = list(
        survey
            .targets()
            .filter(lacks_proxy)
            .map(|host| &host.target),
    );
    if names.is_empty() {
        return None;
    }
    let problem = bad_setting(format!(
        "{names} would look for the API at {endpoint}, where nothing listens"
    ));
    Some(problem.hint(
        "each node of that cluster runs its own proxy to the controllers; add the controllers to \
         the inventory's group masters, in place of the join command",
    ))
}

/// What the data would change that can never change once a cluster runs.
pub fn unchangeable(cluster: &Desired) -> Vec<Error> {
    let first = cluster.first();
    let existing = cluster.existing_configuration();
    let wanted = Value::Map(kubeadm::cluster_configuration(cluster, first));
    let fixed: [(&str, &[&str]); 4] = [
        ("service_cidr", &["networking", "serviceSubnet"]),
        ("cni_pod_cidr", &["networking", "podSubnet"]),
        ("dns_domain", &["networking", "dnsDomain"]),
        ("kubernetes_cluster_name", &["clusterName"]),
    ];
    let mut problems = Vec::new();
    for (setting, path) in fixed {
        // A foreign cluster is held only against what the data sets, and may have any name there.
        if cluster.is_foreign()
            && (setting == "kubernetes_cluster_name" || !first.raw.origins.has(setting))
        {
            continue;
        }
        let had = existing.dig(path);
        if !had.is_null() && had != wanted.dig(path) {
            problems.push(first.raw.unchangeable(
                setting,
                wanted.dig(path),
                "the running cluster has",
                had,
            ));
        }
    }
    problems.extend(other_endpoint(cluster));
    if let Some(given) = &first.settings.discovery_token_hash
        && !cluster.is_remote()
    {
        let authority = cluster
            .authority()
            .and_then(|certificate| x509::inspect(certificate).ok());
        if authority.is_none_or(|contents| contents.pin != given.0) {
            let problem = first.raw.problem(
                "discovery_token_hash",
                "it is not the pin of this cluster's CA",
            );
            problems.push(problem.with_kind(CONTRADICTION));
        }
    }
    problems.extend(other_pod_network(cluster));
    problems
}

/// Only a move gives the cluster another endpoint, or a node that has missed one.
fn other_endpoint(cluster: &Desired) -> Option<Error> {
    let first = cluster.first();
    let settings = &first.settings;
    let setting = match (&settings.controller_address, settings.virtual_ip) {
        (Some(_), _) => "controller_address",
        (None, Some(_)) => "virtual_ip",
        (None, None) => "api_endpoint",
    };
    let is_left_to_the_cluster = cluster.is_foreign() && !first.raw.origins.has(setting);
    if cluster.changes_addresses() || cluster.is_remote() || is_left_to_the_cluster {
        return None;
    }
    let wanted = cluster.endpoint();
    let other_in = |configuration: &Value| {
        let had = configuration.get("controlPlaneEndpoint").as_str()?;
        let had = Endpoint::try_from(had.to_owned()).ok()?;
        (had != wanted).then_some(had)
    };
    if let Some(had) = other_in(cluster.existing_configuration()) {
        let holder = "the running cluster has";
        return Some(first.raw.needs_move(setting, &wanted, holder, had));
    }
    let is_behind = |host: &&Host| {
        host.joined() && other_in(host.probe.recorded("ClusterConfiguration")).is_some()
    };
    let behind = list(cluster.targets().filter(is_behind).map(|host| &host.target));
    if behind.is_empty() || cluster.is_restore() {
        return None;
    }
    let problem = format!("{behind} has yet to follow the cluster to its endpoint {wanted}");
    Some(contradiction(problem).hint("run the plan kubernetes::move"))
}

/// Two pod networks at once break every pod, and one cannot be swapped for another in a step.
fn other_pod_network(survey: &Survey) -> Option<Error> {
    let running = addons::recorded_provider(survey)?;
    let wanted = survey.settings().cni_provider?.row()?.name;
    if [wanted, "manifest", "none"].contains(&running) {
        return None;
    }
    let problem = survey.first().raw.problem(
        "cni_provider",
        format!("it says {wanted}, but the cluster runs {running}"),
    );
    Some(
        problem.with_kind(CONTRADICTION).hint(
            "migrate by the new provider's own guide, with cni_provider set to none meanwhile",
        ),
    )
}
