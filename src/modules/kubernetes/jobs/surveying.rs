//! Takes the survey with which every job begins.

use std::sync::Arc;

use super::helper::{self, Request};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::modules::kubernetes::bundle;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::lease::Lease;
use crate::modules::kubernetes::observe::ask::{self, Probed, Query};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::{
    Membership, Others, Roles, Unreachable, discover, failures_of_targets,
};
use crate::modules::kubernetes::observe::roster::roster;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::credentials::needs_private_keys;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::role::Role;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::JoinCommand;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::problems::together;

/// Surveys a cluster that is only to be read, and so takes no lock.
pub fn read_only(
    remote: &Remote,
    targets: &[Target],
    roles: Roles,
    query: Query,
) -> Result<Survey> {
    let membership = discover(&remote.context, targets, roles, query.others)?;
    take(remote, membership, query, None)
}

/// Surveys a cluster that is to be changed. The lease is taken before the hosts are asked, so that
/// their answers stay true. A no-op run has none.
pub fn take(
    remote: &Remote,
    membership: Membership,
    query: Query,
    lease: Option<&Lease>,
) -> Result<Survey> {
    let Membership {
        members,
        mut unreachable,
        conflicts,
        ..
    } = membership;
    let mut not_locked = Vec::new();
    if let Some(lease) = lease {
        let controllers = members
            .iter()
            .filter(|member| member.role == Role::Controller);
        not_locked = lease.take(&Vec::from_iter(controllers.map(|it| it.target.clone())))?;
    }

    let asked: Vec<Probed> = members
        .iter()
        .map(|member| (&member.target, member.role, &member.raw))
        .collect();
    let answers = ask::probe(remote, &asked, query, lease.is_some())?;
    let mut hosts = Vec::new();
    let mut problems = Vec::new();
    for (member, answer) in members.into_iter().zip(answers) {
        let target = member.target.clone();
        match answer {
            Ok(probe) => match Host::new(member, probe, &remote.context.session.project) {
                Ok(host) => hosts.push(host),
                Err(error) => problems.push((target, error)),
            },
            Err(error) => unreachable.push(Unreachable {
                target,
                is_target: member.is_target,
                is_controller: member.role == Role::Controller,
                error,
            }),
        }
    }
    for (controller, error) in not_locked {
        if hosts
            .iter()
            .any(|host| host.target == controller && must_grant_the_lease(host))
        {
            problems.push((controller, error));
        }
    }

    // A job that asks everyone can go on though none of its targets answers.
    let has_a_host = hosts
        .iter()
        .any(|host| host.is_target || query.others == Others::Everyone);
    if !has_a_host || !problems.is_empty() {
        problems.extend(failures_of_targets(&unreachable));
        Error::all(together(problems))?;
        return Err(
            bad_setting("none of the targets is a controller or a worker").hint(
                "put them in the groups masters and workers, or set kubernetes::controller \
                 and kubernetes::worker",
            ),
        );
    }
    let mut survey = with_foreign_settings(Survey::new(hosts, unreachable, conflicts))?;
    let project = &remote.context.session.project;
    let path = survey
        .settings()
        .bundle
        .as_ref()
        .map(|path| files::expand(path, &project.root));
    survey.bundle = path.map(|path| Arc::new(bundle::Named::new(path)));
    with_join_command(remote, survey)
}

/// Every controller that answers the probe must have granted the lease. Only root can take it, but
/// the checks refuse a target without root anyway, along with its other problems.
fn must_grant_the_lease(controller: &Host) -> bool {
    let fails_checks =
        controller.is_target && !controller.is_foreign() && !controller.probe.is_root;
    !fails_checks
}

pub fn require_idle_hosts(survey: &Survey) -> Result<()> {
    let busy = list(
        survey
            .hosts
            .iter()
            .filter(|host| host.probe.is_busy)
            .map(|host| &host.target),
    );
    if busy.is_empty() {
        return Ok(());
    }
    let problem = format!("gave up waiting for a task that an earlier run left running on {busy}");
    Err(Error::new("kubernetes/locked", problem).hint("each task ends by itself; try again later"))
}

/// The survey, with new answers from the hosts that `is_stale` picks.
pub fn ask_again(
    remote: &Remote,
    survey: Survey,
    query: Query,
    is_stale: impl Fn(&Host) -> bool,
) -> Result<Survey> {
    let answers = ask::probe_again(
        remote,
        survey.hosts.iter().filter(|host| is_stale(host)),
        query,
    )?;
    Error::all(answers.failures)?;
    Ok(survey.with_probes(&answers.probes))
}

/// Asks the controllers again, for their private keys too, if one that the job sets up needs them.
pub fn with_keys_if_needed(
    remote: &Remote,
    survey: Survey,
    query: Query,
    is_set_up: impl Fn(&Host) -> bool,
) -> Result<Survey> {
    if remote.context.noop || !needs_private_keys(&survey, is_set_up) {
        return Ok(survey);
    }
    let query = Query {
        private_keys: true,
        ..query
    };
    ask_again(remote, survey, query, |host| {
        host.probe.pki.withholds_keys()
    })
}

/// In a foreign cluster, a setting that the data leaves unset takes the running cluster's value.
fn with_foreign_settings(mut survey: Survey) -> Result<Survey> {
    // An adoption has written all of them into the data.
    let is_described = |host: &Host| host.probe.unfinished.adopting;
    if !survey.is_foreign() || survey.controllers().any(is_described) {
        return Ok(survey);
    }
    let running = survey.running_configuration().cloned().unwrap_or_default();
    let only_server = survey
        .controllers()
        .find_map(|host| host.probe.api_socket());
    let endpoint = match running.get("controlPlaneEndpoint").as_str() {
        Some(endpoint) => Value::from(endpoint),
        None => only_server.map(|socket| socket.to_string()).into(),
    };
    let found = [
        ("controller_address", &endpoint),
        (
            "service_cidr",
            running.dig(&["networking", "serviceSubnet"]),
        ),
        ("dns_domain", running.dig(&["networking", "dnsDomain"])),
        ("image_repository", running.get("imageRepository")),
    ];
    for host in &mut survey.hosts {
        *host = host.with_settings(|raw| {
            for (name, value) in found {
                if !value.is_null() && !raw.origins.has(name) {
                    raw.set(name, value.clone(), None);
                }
            }
        })?;
    }
    Ok(survey)
}

/// Sets what `kubernetes::join_command` says, and the cluster's own version unless the data has
/// one.
fn with_join_command(remote: &Remote, mut survey: Survey) -> Result<Survey> {
    let Some(command) = survey
        .hosts
        .iter()
        .find_map(|host| host.settings.join_command.clone())
    else {
        return Ok(survey);
    };
    if !survey.is_remote() {
        log::warn!(
            "kubernetes::join_command is not used, because the cluster's controllers are in the \
             inventory"
        );
        return Ok(survey);
    }
    if let Some(host) = survey
        .hosts
        .iter()
        .find(|host| host.settings.join_command.as_ref() != Some(&command))
    {
        let problem = host
            .raw
            .problem("join_command", "the targets do not all have the same");
        return Err(problem
            .within(&host.target)
            .hint("run the plan once for each"));
    }
    let mut version = None;
    if let Some(host) = survey
        .hosts
        .iter()
        .find(|host| !host.joined() && host.asked_version().is_none())
    {
        version = Some(remote_version(remote, &survey, host, &command)?);
    }
    for host in &mut survey.hosts {
        let needs_version = !host.joined() && host.settings.kubernetes_version.is_none();
        *host = host.with_settings(|raw| {
            let origin = raw.origins.place("join_command");
            raw.set(
                "controller_address",
                command.endpoint.to_string().into(),
                origin.clone(),
            );
            raw.set("token", (&command.token).into(), origin.clone());
            raw.set("discovery_token_hash", (&command.pin).into(), origin);
            if needs_version && let Some(version) = version {
                raw.set("kubernetes_version", version.to_string().into(), None);
            }
        })?;
    }
    Ok(survey)
}

/// Has a host ask the join command's API server for its version.
fn remote_version(
    remote: &Remote,
    survey: &Survey,
    host: &Host,
    command: &JoinCommand,
) -> Result<Version> {
    Error::all(checks::cluster::endpoint_on_the_loopback(
        survey,
        &command.endpoint,
    ))?;
    let cluster = Desired::new(survey.clone(), Goal::Converge);
    let request = Request::Version {
        endpoint: command.endpoint.to_string(),
    };
    let answer =
        Value::from_json(&helper::ask(remote, &cluster, host, request)?).unwrap_or_default();
    Version::find(&answer.get("gitVersion").to_string()).ok_or_else(|| {
        let problem = host.raw.problem(
            "join_command",
            format!("{} does not tell its version", command.endpoint),
        );
        problem.hint("set kubernetes::kubernetes_version")
    })
}

/// The cluster's workers that the job has not asked yet, as far as they answer.
pub fn other_workers(remote: &Remote, survey: &Survey) -> Result<Vec<Host>> {
    let mut targets = roster(&remote.context, &survey.first().target)?.workers;
    targets.retain(|target| survey.host(target).is_none());
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let mut hosts = read_only(remote, &targets, Roles::Declared, Query::SETUP)?.hosts;
    hosts.retain(|host| host.is_target);
    Ok(hosts)
}
