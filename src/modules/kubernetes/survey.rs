//! Finds the cluster that some targets belong to: reads each host's data, and asks each host what it has.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::cluster::{Cluster, Purpose, Unreachable};
use super::host::Host;
use super::lease::Lease;
use super::role::Role;
use super::settings::{DECLARATIONS, PREFIX, Raw, Reach, bad_setting};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::hiera::{NEEDS_FACTS, Scope, View};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::support::problems::{is_unreachable, together};

/// A host whose data has been read.
struct Candidate<Data = Raw> {
    cluster: String,
    target: Target,
    role: Role,
    chosen: bool,
    raw: Data,
    facts: Value,
}

/// What to do about a target that has no role.
#[derive(Clone, Copy)]
pub enum Roles {
    /// It takes this one, and no target may have the other.
    Must(Role),
    /// It takes this one.
    Default(Role),
    /// It is left out.
    Declared,
}

pub fn survey(context: &Context, targets: &[Target], roles: Roles) -> Result<Cluster> {
    survey_for(Purpose::Install, context, targets, roles, None)
}

/// The lock is taken before the hosts are asked, so that their answers stay true.
pub fn survey_for(
    purpose: Purpose,
    context: &Context,
    targets: &[Target],
    roles: Roles,
    lock: Option<&Lease>,
) -> Result<Cluster> {
    let with_workers = purpose.needs_everyone();
    let session = &context.session;
    let hiera = session.hiera()?;
    let others = other_members(context, targets, with_workers)?;
    let everyone: Vec<Target> = targets.iter().chain(&others).cloned().collect();
    let answers = session.with_scopes(&everyone, |_, scope| {
        Ok((scope.variable("facts")?, Raw::read(&mut hiera.node(scope))))
    });

    let (mut cluster, mut candidates, mut problems) = (
        Cluster {
            purpose,
            ..Cluster::default()
        },
        Vec::new(),
        Vec::new(),
    );
    let mut silent = Vec::new();
    for (at, (target, answer)) in everyone.into_iter().zip(answers).enumerate() {
        let chosen = at < targets.len();
        let identity = |scope: Scope| identify(&target, &mut hiera.node(scope));
        match answer {
            Err(error) if is_unreachable(&error) => silent.push((
                identity(session.scope_without_asking(&target)).ok(),
                target,
                chosen,
                error,
            )),
            Err(error) => problems.push((target, error)),
            Ok((facts, raw)) => match identity(session.scope(&target))
                .and_then(|(role, name)| Ok((settle(&target, role, chosen, roles)?, name)))
            {
                Ok((Some(role), name)) if chosen || with_workers || role == Role::Controller => {
                    candidates.push(Candidate {
                        cluster: name,
                        target,
                        role,
                        chosen,
                        facts,
                        raw,
                    })
                }
                Ok(_) => {}
                Err(error) => problems.push((target, raw.err().unwrap_or(error))),
            },
        }
    }

    let mut names: BTreeSet<String> = candidates
        .iter()
        .filter(|it| it.chosen)
        .map(|it| it.cluster.clone())
        .collect();
    if names.is_empty() && with_workers {
        let chosen = silent.iter().filter(|(_, _, chosen, _)| *chosen);
        names.extend(chosen.filter_map(|(identity, ..)| Some(identity.as_ref()?.1.clone())));
    }
    if names.len() > 1 {
        let problem = bad_setting(format!(
            "the targets belong to more than one cluster: {}",
            list(&names)
        ));
        return Err(problem.hint("run the plan once for each kubernetes::kubernetes_cluster_name"));
    }
    for (identity, target, chosen, error) in silent {
        let (role, name) = identity.unwrap_or_default();
        // Without its facts, a host's cluster is certain only if the data names one.
        let may_belong = names.contains(&name) || names.is_empty() || name == "kubernetes";
        let controller = role == Some(Role::Controller)
            || (chosen && role.is_none() && matches!(roles, Roles::Must(Role::Controller)));
        if chosen || (may_belong && (controller || (with_workers && role.is_some()))) {
            cluster.unreachable.push(Unreachable {
                target,
                chosen,
                controller,
                error,
            });
        }
    }
    let mut members = Vec::new();
    for Candidate {
        cluster,
        target,
        role,
        chosen,
        facts,
        raw,
    } in candidates
        .into_iter()
        .filter(|it| names.contains(&it.cluster))
    {
        match raw {
            Ok(raw) => members.push(Candidate {
                cluster,
                target,
                role,
                chosen,
                raw,
                facts,
            }),
            Err(error) => problems.push((target, error)),
        }
    }
    let rank: HashMap<String, usize> = session
        .inventory
        .select(&"all".into())?
        .iter()
        .enumerate()
        .map(|(at, it)| (it.name.clone(), at))
        .collect();
    members.sort_by_key(|member| {
        (
            member.role != Role::Controller,
            rank.get(&member.target.name).copied(),
        )
    });
    cluster.conflicts = share_settings(&mut members);
    if problems.is_empty() {
        let controllers = members
            .iter()
            .filter(|it| it.role == Role::Controller)
            .map(|it| it.target.clone());
        let unlocked = match lock {
            Some(lock) => lock.take(&Vec::from_iter(controllers))?,
            None => Vec::new(),
        };
        problems = examine(context, members, &mut cluster, lock.is_some())?;
        problems.extend(
            unlocked
                .into_iter()
                .filter(|(controller, _)| must_hold_lock(&cluster, controller)),
        );
    }
    if cluster
        .hosts
        .iter()
        .all(|host| !host.chosen && !with_workers)
        || !problems.is_empty()
    {
        problems.extend(cluster.silent_targets());
        Error::all(together(problems))?;
        let nobody = bad_setting("none of the targets is a controller or a worker");
        return Err(nobody
            .hint("put them in the groups masters and workers, or set kubernetes::controller and kubernetes::worker"));
    }
    cluster.read_nodes();
    super::foreign::adopt_settings(&mut cluster)?;
    super::join_command::adopt_settings(context, &mut cluster)?;
    Ok(cluster)
}

/// Every controller that answers the probe must have granted the lock.
fn must_hold_lock(cluster: &Cluster, controller: &Target) -> bool {
    let Some(host) = cluster.host(controller) else {
        return false;
    };
    // Only root can take it. The checks refuse a target for that very reason, along with its other problems.
    let fails_checks = host.chosen && !host.is_foreign() && host.probe.number("uid") != Some(0);
    !fails_checks
}

/// The role that a host takes in this run, if it takes part.
fn settle(
    target: &Target,
    declared: Option<Role>,
    chosen: bool,
    roles: Roles,
) -> Result<Option<Role>> {
    match (declared, roles) {
        _ if !chosen => Ok(declared),
        (Some(role), Roles::Must(wanted)) if role != wanted => Err(bad_setting(format!(
            "it is a {role}, not a {wanted}"
        ))
        .hint(format!(
            "use the plan kubernetes::{role} for it, or kubernetes::cluster for both"
        ))),
        (Some(role), _) | (None, Roles::Must(role) | Roles::Default(role)) => Ok(Some(role)),
        (None, Roles::Declared) => {
            log::warn!("{target} is neither a controller nor a worker, so it is left out");
            Ok(None)
        }
    }
}

/// A host's role and its cluster's name.
pub fn identify(target: &Target, view: &mut View) -> Result<(Option<Role>, String)> {
    let mut value = |name: &str| {
        view.lookup(&format!("{PREFIX}{name}"), None)
            .map(|answer| answer.value.unwrap_or_default())
    };
    let mut flag = |name: &str| {
        value(name).map(|value| crate::base::yaml::typed(value.to_string().trim()).as_bool())
    };
    let role = Role::of(target, flag("controller")?, flag("worker")?)?;
    Ok((
        role,
        value("kubernetes_cluster_name")?
            .to_string()
            .trim()
            .to_lowercase(),
    ))
}

/// The inventory's other hosts that may be controllers, or workers too. One with no role is asked for its facts only if
/// the hierarchy depends on them, as they may then give it one.
fn other_members(context: &Context, targets: &[Target], with_workers: bool) -> Result<Vec<Target>> {
    let (session, named): (_, HashSet<&str>) = (
        &context.session,
        targets.iter().map(|target| target.name.as_str()).collect(),
    );
    let hiera = session.hiera()?;
    let mut others = Vec::new();
    for target in session.inventory.select(&"all".into())? {
        if named.contains(target.name.as_str()) || !session.inventory.defines(&target.name) {
            continue;
        }
        let needs_facts = hiera
            .node(session.scope(&target))
            .own_keys()
            .is_err_and(|error| error.has_code(NEEDS_FACTS));
        match identify(
            &target,
            &mut hiera.node(session.scope_without_asking(&target)),
        )
        .map(|(role, _)| role)
        {
            Ok(Some(Role::Worker)) if !with_workers => {}
            Ok(None) if !needs_facts || target.profile().transport == "remote" => {}
            _ => others.push(target),
        }
    }
    Ok(others)
}

/// Gives every host the cluster-wide settings that any controller has, and returns the disagreements.
fn share_settings(members: &mut [Candidate]) -> Vec<Error> {
    let has_controllers = members.iter().any(|member| member.role == Role::Controller);
    let mut conflicts = Vec::new();
    for name in DECLARATIONS
        .iter()
        .filter(|it| it.reach == Reach::Cluster)
        .map(|it| it.name)
    {
        let mut deciders = members
            .iter()
            .filter(|member| member.role == Role::Controller || !has_controllers);
        let Some(lead) = deciders
            .clone()
            .find(|member| member.raw.origins.has(name))
            .or(deciders.next())
        else {
            continue;
        };
        let (value, origin, cited) = (
            lead.raw.values.get(name).cloned().unwrap_or_default(),
            lead.raw.origins.place(name),
            lead.target.clone(),
        );
        for member in members.iter_mut() {
            if member.raw.origins.has(name) && member.raw.values.get(name) != Some(&value) {
                let problem = member.raw.problem(
                    name,
                    format!("it holds for the whole cluster, but {cited} has another value"),
                );
                conflicts.push((
                    member.target.clone(),
                    problem.hint("set it once, where all of the cluster's hosts see it"),
                ));
            }
            member.raw.set(name, value.clone(), origin.clone());
        }
    }
    together(conflicts)
}

/// Probes the members, and files each as a host or as unreachable. Returns what is wrong with any.
fn examine(
    context: &Context,
    members: Vec<Candidate>,
    cluster: &mut Cluster,
    settle: bool,
) -> Result<Vec<(Target, Error)>> {
    let asked: Vec<_> = members
        .iter()
        .map(|member| (&member.target, member.role, &member.raw))
        .collect();
    let (probes, mut problems) = (
        super::ask::probe(context, &asked, cluster.purpose, settle)?,
        Vec::new(),
    );
    for (
        Candidate {
            target,
            role,
            chosen,
            raw,
            facts,
            ..
        },
        probe,
    ) in members.into_iter().zip(probes)
    {
        match probe.map(|probe| {
            Host::new(
                target.clone(),
                role,
                raw,
                facts,
                probe,
                &context.session.project,
            )
        }) {
            Ok(Ok(host)) => cluster.hosts.push(Host { chosen, ..host }),
            Ok(Err(error)) => problems.push((target, error)),
            Err(error) => cluster.unreachable.push(Unreachable {
                target,
                chosen,
                controller: role == Role::Controller,
                error,
            }),
        }
    }
    Ok(problems)
}
