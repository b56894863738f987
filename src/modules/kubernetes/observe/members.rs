//! Finds the hosts of the cluster that some targets belong to, from the inventory and the data.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::base::yaml;
use crate::engine::hiera::{NEEDS_FACTS, View};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;
use crate::modules::kubernetes::settings::{DECLARATIONS, PREFIX, Raw, Reach, bad_setting};
use crate::modules::support::problems::{is_unreachable, together};

/// The name of a cluster whose data gives none.
const DEFAULT_NAME: &str = "kubernetes";

/// A host of the cluster whose data has been read.
pub struct Member {
    pub target: Target,
    pub role: Role,
    pub is_target: bool,
    pub raw: Raw,
    pub facts: Value,
}

/// A host of the cluster that could not be asked.
#[derive(Clone)]
pub struct Unreachable {
    pub target: Target,
    pub is_target: bool,
    pub is_controller: bool,
    pub error: Error,
}

pub struct Membership {
    /// Empty if no target could be asked for its facts.
    pub cluster_name: String,
    /// Controllers first, each role in the inventory's order.
    pub members: Vec<Member>,
    pub unreachable: Vec<Unreachable>,
    /// The cluster-wide settings on which the members disagree.
    pub conflicts: Vec<Error>,
}

/// What becomes of a target that has no role.
#[derive(Clone, Copy, PartialEq)]
pub enum Roles {
    /// It takes this role, and no target may have the other.
    Must(Role),
    /// It takes this role.
    Default(Role),
    /// It is left out.
    Declared,
}

/// Which hosts are looked at besides the targets.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Controllers,
    Everyone,
}

/// What a host's data says of its place.
#[derive(Default)]
pub struct Identity {
    pub role: Option<Role>,
    pub cluster_name: String,
}

/// A host that may be a member, if it turns out to be of the targets' cluster.
struct Candidate {
    target: Target,
    cluster_name: String,
    role: Role,
    is_target: bool,
    raw: Result<Raw>,
    facts: Value,
}

/// Every host whose data was read, by how that went.
#[derive(Default)]
struct Candidates {
    answering: Vec<Candidate>,
    /// Each with what its data says without its facts, if that can be read.
    unreachable: Vec<(Unreachable, Option<Identity>)>,
    problems: Vec<(Target, Error)>,
}

impl Unreachable {
    pub fn may_hold_the_cluster(&self) -> Error {
        let subject = format!(
            "the controller {} may hold the cluster, but cannot be asked",
            self.target
        );
        self.error.clone().within(subject).hint(
            "a cluster is founded only when every controller says that there is none; bring it \
             back, or take it out of the inventory",
        )
    }
}

/// Why each target among these hosts could not be asked.
pub fn failures_of_targets(unreachable: &[Unreachable]) -> Vec<(Target, Error)> {
    let targets = unreachable.iter().filter(|host| host.is_target);
    targets
        .map(|host| (host.target.clone(), host.error.clone()))
        .collect()
}

pub fn identify(target: &Target, view: &mut View) -> Result<Identity> {
    let mut text_of = |name: &str| -> Result<String> {
        let answer = view.lookup(&format!("{PREFIX}{name}"), None)?;
        Ok(answer
            .value
            .unwrap_or_default()
            .to_string()
            .trim()
            .to_owned())
    };
    let controller = yaml::typed(&text_of("controller")?).as_bool();
    let worker = yaml::typed(&text_of("worker")?).as_bool();
    Ok(Identity {
        role: Role::of(target, controller, worker)?,
        cluster_name: text_of("kubernetes_cluster_name")?.to_lowercase(),
    })
}

/// The role that a target takes in this run. Nothing if it takes no part.
fn role_of_target(target: &Target, declared: Option<Role>, roles: Roles) -> Result<Option<Role>> {
    match (declared, roles) {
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

/// The inventory's other hosts that may have a role which counts. A host with no role is among
/// them only if the hierarchy depends on facts, because its facts may then give it one.
fn other_hosts(context: &Context, targets: &[Target], others: Others) -> Result<Vec<Target>> {
    let session = &context.session;
    let hiera = session.hiera()?;
    let named: HashSet<&str> = targets.iter().map(|target| target.name.as_str()).collect();
    let mut hosts = Vec::new();
    for host in session.inventory.select(&"all".into())? {
        if named.contains(host.name.as_str()) || !session.inventory.defines(&host.name) {
            continue;
        }
        let keys = hiera.node(session.scope(&host)).own_keys();
        let needs_facts = keys.is_err_and(|error| error.has_code(NEEDS_FACTS));
        let identity = identify(&host, &mut hiera.node(session.scope_without_asking(&host)));
        let may_count = match identity.map(|identity| identity.role) {
            Ok(Some(Role::Worker)) => others == Others::Everyone,
            Ok(None) => needs_facts && host.profile().transport != "remote",
            Ok(Some(Role::Controller)) | Err(_) => true,
        };
        if may_count {
            hosts.push(host);
        }
    }
    Ok(hosts)
}

fn read_candidates(
    context: &Context,
    targets: &[Target],
    roles: Roles,
    others: Others,
) -> Result<Candidates> {
    let session = &context.session;
    let hiera = session.hiera()?;
    let mut hosts = targets.to_vec();
    hosts.extend(other_hosts(context, targets, others)?);
    let answers = session.with_scopes(&hosts, |_, scope| {
        let facts = scope.variable("facts")?;
        Ok((facts, Raw::read(&mut hiera.node(scope))))
    });

    let mut found = Candidates::default();
    for (position, (target, answer)) in hosts.into_iter().zip(answers).enumerate() {
        let is_target = position < targets.len();
        let (facts, raw) = match answer {
            Ok(answer) => answer,
            Err(error) if is_unreachable(&error) => {
                let identity = identify(
                    &target,
                    &mut hiera.node(session.scope_without_asking(&target)),
                )
                .ok();
                let is_controller = match identity.as_ref().and_then(|identity| identity.role) {
                    Some(role) => role == Role::Controller,
                    None => is_target && roles == Roles::Must(Role::Controller),
                };
                found.unreachable.push((
                    Unreachable {
                        target,
                        is_target,
                        is_controller,
                        error,
                    },
                    identity,
                ));
                continue;
            }
            Err(error) => {
                found.problems.push((target, error));
                continue;
            }
        };
        let identity =
            identify(&target, &mut hiera.node(session.scope(&target))).and_then(|mut identity| {
                if is_target {
                    identity.role = role_of_target(&target, identity.role, roles)?;
                }
                Ok(identity)
            });
        match identity {
            Ok(Identity {
                role: Some(role),
                cluster_name,
            }) => {
                if is_target || role == Role::Controller || others == Others::Everyone {
                    found.answering.push(Candidate {
                        target,
                        cluster_name,
                        role,
                        is_target,
                        raw,
                        facts,
                    });
                }
            }
            Ok(Identity { role: None, .. }) => {}
            // A bad setting is the better explanation.
            Err(error) => found.problems.push((target, raw.err().unwrap_or(error))),
        }
    }
    Ok(found)
}

/// The name of the one cluster that the targets belong to, if any of them says.
fn cluster_of_targets(found: &Candidates, others: Others) -> Result<Option<String>> {
    let targets = found
        .answering
        .iter()
        .filter(|candidate| candidate.is_target);
    let mut names: BTreeSet<String> = targets
        .map(|candidate| candidate.cluster_name.clone())
        .collect();
    // A job that asks everyone can work on targets that are all dead.
    if names.is_empty() && others == Others::Everyone {
        for (host, identity) in &found.unreachable {
            if host.is_target
                && let Some(identity) = identity
            {
                names.insert(identity.cluster_name.clone());
            }
        }
    }
    if names.len() > 1 {
        let problem = bad_setting(format!(
            "the targets belong to more than one cluster: {}",
            list(&names)
        ));
        return Err(problem.hint("run the plan once for each kubernetes::kubernetes_cluster_name"));
    }
    Ok(names.pop_first())
}

/// Reads the data of the targets and of their cluster's other hosts. It asks hosts only for facts.
pub fn discover(
    context: &Context,
    targets: &[Target],
    roles: Roles,
    others: Others,
) -> Result<Membership> {
    let found = read_candidates(context, targets, roles, others)?;
    let cluster_name = cluster_of_targets(&found, others)?;

    let mut unreachable = Vec::new();
    for (host, identity) in found.unreachable {
        let identity = identity.unwrap_or_default();
        // Without its facts, a host's cluster is certain only if the data names one.
        let may_belong = identity.cluster_name == DEFAULT_NAME
            || cluster_name
                .as_ref()
                .is_none_or(|name| *name == identity.cluster_name);
        let counts = host.is_controller || (others == Others::Everyone && identity.role.is_some());
        if host.is_target || (may_belong && counts) {
            unreachable.push(host);
        }
    }

    let mut problems = found.problems;
    let mut members = Vec::new();
    for candidate in found.answering {
        if Some(&candidate.cluster_name) != cluster_name.as_ref() {
            continue;
        }
        let Candidate {
            target,
            role,
            is_target,
            raw,
            facts,
            ..
        } = candidate;
        match raw {
            Ok(raw) => members.push(Member {
                target,
                role,
                is_target,
                raw,
                facts,
            }),
            Err(error) => problems.push((target, error)),
        }
    }
    if !problems.is_empty() {
        problems.extend(failures_of_targets(&unreachable));
        Error::all(together(problems))?;
    }

    let everyone = context.session.inventory.select(&"all".into())?;
    let positions: HashMap<&String, usize> = everyone
        .iter()
        .enumerate()
        .map(|(at, it)| (&it.name, at))
        .collect();
    members.sort_by_key(|member| (member.role, positions.get(&member.target.name).copied()));
    let conflicts = share_cluster_settings(&mut members);
    Ok(Membership {
        cluster_name: cluster_name.unwrap_or_default(),
        members,
        unreachable,
        conflicts,
    })
}

/// Gives every member the cluster-wide settings that any controller has, and returns the
/// disagreements. With no controller in the inventory, the workers decide.
pub fn share_cluster_settings(members: &mut [Member]) -> Vec<Error> {
    let controllers = members
        .iter()
        .filter(|member| member.role == Role::Controller)
        .count();
    let deciding = if controllers > 0 {
        controllers
    } else {
        members.len()
    };
    let mut conflicts = Vec::new();
    for declaration in DECLARATIONS.iter().filter(|it| it.reach == Reach::Cluster) {
        let name = declaration.name;
        let with_value = members[..deciding]
            .iter()
            .find(|member| member.raw.origins.has(name));
        let Some(source) = with_value.or(members.first()) else {
            break;
        };
        let value = source.raw.values.get(name).cloned().unwrap_or_default();
        let origin = source.raw.origins.place(name);
        let source = source.target.clone();
        for member in members.iter_mut() {
            if member.raw.origins.has(name) && member.raw.values.get(name) != Some(&value) {
                let why = format!("it holds for the whole cluster, but {source} has another value");
                let problem = member
                    .raw
                    .problem(name, why)
                    .hint("set it once, where all of the cluster's hosts see it");
                conflicts.push((member.target.clone(), problem));
            }
            member.raw.set(name, value.clone(), origin.clone());
        }
    }
    together(conflicts)
}
