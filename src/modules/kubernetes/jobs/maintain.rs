//! Rolling through nodes for work on their systems, and defragmenting etcd.

use serde::Serialize;

use super::begun::{Begun, targets_of};
use super::drain::Drains;
use super::step::{Results, Step, all_ok};
use crate::base::error::Result;
use crate::base::text::mebibytes;
use crate::base::value::{Value, map};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::etcd::NO_SPACE;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::Local;
use crate::modules::support::input::TaskInput;

/// Defragmenting stops a member for a while, which fewer free bytes than this do not repay.
const WORTH_FREEING: u64 = 64 << 10;

pub fn begin(remote: &Remote, survey: Survey, options: &Value) -> Result<Begun<Drains>> {
    let cluster = Desired::new(survey, Goal::Converge);
    checks::cluster::require_running_nodes(&cluster, &[])?;
    let has_work = !options.get("command").is_null()
        || !options.get("task").is_null()
        || options.get("reboot").is_true();
    let drained = if has_work {
        cluster.targets().collect()
    } else {
        Vec::new()
    };
    let drains = Drains::ask_first(remote, &cluster, &drained, options)?;
    let is_in_service = |host: &&Host| {
        cluster
            .node(&host.name)
            .is_some_and(|node| !node.cordoned_by_us)
    };
    let answer = map! { "in_service" => targets_of(cluster.targets().filter(is_in_service)) };
    Ok(Begun {
        state: drains,
        cluster,
        answer,
    })
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DefragmentInput {
    #[serde(flatten)]
    local: Local,
    url: Option<String>,
    /// Whether the old revisions are dropped first.
    compact: bool,
    /// The ids of the members whose alarm NOSPACE is disarmed afterwards.
    full_members: Vec<String>,
    /// What the change calls the member.
    what: String,
}

impl TaskInput for DefragmentInput {
    const TASK: &str = "kubernetes::defragment";
}

fn is_full(member: &EtcdMember) -> bool {
    member.alarms.iter().any(|alarm| alarm == NO_SPACE)
}

/// Defragments one member at a time, and the leader last. If one is full, all are nearly so: each is
/// compacted first, and the last disarms the alarms.
pub fn defragment(step: &Step) -> Result<Results> {
    let cluster = step.cluster();
    let etcd = Etcd::of(&cluster);
    let full_members: Vec<String> = etcd
        .members
        .iter()
        .filter(|member| is_full(member))
        .map(|member| member.id.to_string())
        .collect();
    let compact = !full_members.is_empty();
    let mut due = Vec::new();
    for host in step.hosts(&cluster) {
        let Some(member) = etcd.member_on(host) else {
            continue;
        };
        if member.size.saturating_sub(member.size_in_use) >= WORTH_FREEING || compact {
            due.push((host, member));
        }
    }
    due.sort_by_key(|(_, member)| member.leader);

    let mut results = Vec::new();
    for (position, &(host, member)) in due.iter().enumerate() {
        let is_last = position + 1 == due.len();
        step.guard_quorum(std::slice::from_ref(&host.target))?;
        if !all_ok(&results) {
            results.extend(step.skip(&[host]));
            continue;
        }
        let in_use = mebibytes(member.size_in_use);
        let size = mebibytes(member.size);
        results.extend(step.in_turn(&[host], |host| {
            Ok(DefragmentInput {
                local: Local::of(host),
                url: member.url.clone(),
                compact,
                full_members: if is_last {
                    full_members.clone()
                } else {
                    Vec::new()
                },
                what: format!("etcd member {} ({in_use} of {size} in use)", member.name),
            })
        }));
    }
    Ok(results)
}
