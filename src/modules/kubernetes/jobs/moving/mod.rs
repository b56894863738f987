//! Bringing a cluster to the addresses and the endpoint that its inventory and its data now give.
//!
//! A move only adds: certificates and firewalls come to accept the new addresses beside the old. Its
//! plan ends with an install, which takes away what nothing needs any more.

mod certificates;
mod destination;
mod stages;

use std::collections::HashMap;

use super::begun::{Begun, targets_of};
use super::install::{self, InstallTask};
use super::leaves::Leaves;
use super::memory::Memory;
use super::step::{Results, Step};
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::checks::quorum::Etcd;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::Others;
use crate::modules::kubernetes::observe::move_mark::MoveMark;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::{config, reconfigure};

#[cfg(test)]
pub use stages::MoveInput;

pub const QUERY: Query = Query {
    others: Others::Everyone,
    private_keys: true,
    encryption_key: true,
    ..Query::DETAILS
};

#[derive(Default)]
pub struct Move {
    /// Whether etcd had no quorum as the move began. Then there is no service to keep up, and all
    /// nodes change at once.
    is_down: bool,
    /// By the target's name.
    marks: HashMap<String, MoveMark>,
    leaves: Leaves,
}

fn obstacles(survey: &Survey) -> Vec<Error> {
    let mut problems = survey.failures();
    problems.extend(checks::cluster::missing_controllers(survey));
    problems.extend(refuse_if_foreign(survey, "move the nodes"));
    if survey.is_remote() {
        problems.push(contradiction(
            "the inventory has none of the cluster's controllers",
        ));
    } else if !survey.exists() && problems.is_empty() {
        problems.push(survey.no_api());
    } else {
        problems.extend(checks::cluster::controllers_left_out(survey));
    }
    problems
}

pub fn begin(context: &Context, survey: Survey, memory: &Memory) -> Result<Begun<Move>> {
    Error::all(obstacles(&survey))?;
    for host in &survey.unreachable {
        log::warn!(
            "{} cannot be reached; run this plan again when it returns",
            host.target
        );
    }
    let is_down = !Etcd::of(&survey).has_quorum();
    let is_resumed = survey
        .hosts
        .iter()
        .any(|host| host.probe.unfinished.moving.is_some());
    let moved = destination::survey_after(survey)?;
    let marks = destination::marks(&moved, is_down);
    Error::all(destination::obstacles(&moved, &marks))?;

    let mut cluster = Desired::new(moved, Goal::Move);
    let leaves = certificates::prepare(context, &mut cluster, memory, &marks)?;
    let changes = destination::changes(&cluster);
    for change in &changes {
        context.say(change);
    }
    let state = Move {
        is_down,
        marks,
        leaves,
    };
    let owes_backup = state.marks.values().any(|mark| mark.owes_backup);
    let answer = map! {
        "is_due" => is_resumed || !changes.is_empty(),
        "is_down" => is_down,
        "needs_backup" => !is_resumed && !is_down,
        "owes_backup" => owes_backup,
        "turns" => state.turns(&cluster),
        "proxies" => targets_of(cluster.targets().filter(|host| state.opens_endpoint(&cluster, host))),
    };
    Ok(Begun {
        state,
        cluster,
        answer,
    })
}

impl Move {
    fn mark_of(&self, host: &Host) -> MoveMark {
        let mark = self.marks.get(&host.target.name);
        mark.cloned().unwrap_or_default()
    }

    fn moves(&self, host: &Host) -> bool {
        let mark = self.mark_of(host);
        mark.changes_address || !mark.former_etcd_addresses.is_empty()
    }

    /// The groups of controllers that move together. On a live cluster each goes alone, and one whose
    /// member is down goes first, because the others may then be needed for the quorum.
    fn turns(&self, cluster: &Desired) -> Value {
        if self.is_down {
            return vec![targets_of(cluster.target_controllers())].into();
        }
        let etcd = Etcd::of(cluster);
        let mut controllers: Vec<&Host> = cluster.target_controllers().collect();
        controllers.retain(|host| self.moves(host));
        controllers.sort_by_key(|host| etcd.member_on(host).is_some_and(|member| member.healthy));
        controllers.iter().map(|host| targets_of([*host])).collect()
    }

    /// Whether the host must serve the new endpoint before any client is sent there. A controller
    /// that gives up the virtual address keeps it for now, if its proxy serves the new endpoint too.
    fn opens_endpoint(&self, cluster: &Desired, host: &Host) -> bool {
        let ports = &host.probe.network.listening_ports;
        let serves_both = host.probe.has_virtual_ip
            && !cluster.runs_keepalived(host)
            && ports.contains(&cluster.endpoint().port)
            && !cluster.controllers().any(|host| self.moves(host));
        cluster.runs_proxy(host) && !serves_both
    }

    /// No node of a cluster that is down can be healthy before all have moved, so none is judged.
    pub fn install(&self, task: InstallTask, step: &Step) -> Result<Results> {
        let cluster = &step.cluster();
        let hosts = &step.hosts(cluster);
        let results = match task {
            InstallTask::Config if self.is_down => {
                step.together(hosts, |host| config::input(cluster, host))
            }
            InstallTask::Reconfigure if self.is_down => {
                step.together(hosts, |host| Ok(reconfigure::input(cluster, host)))
            }
            _ => return install::run(task, step),
        };
        step.refresh_changed(&results)?;
        Ok(results)
    }
}
