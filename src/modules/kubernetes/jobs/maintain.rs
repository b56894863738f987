//! Rolling through nodes for work on their systems, and defragmenting etcd.

use serde::Serialize;

use super::begun::Begun;
use super::drain::Drains;
use super::step::{Results, Step, all_ok};
use crate::base::error::Result;
use crate::base::value::{Map, Value};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember, mebibytes};
use crate::modules::kubernetes::hosts::Remote;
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
    Ok(Begun {
        state: drains,
        cluster,
        answer: Map::new(),
    })
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DefragmentInput {
    #[serde(flatten)]
    local: Local,
    url: Option<String>,
    id: String,
    /// Whether the member has the alarm NOSPACE.
    full: bool,
    /// What the change calls the member.
    what: String,
}

impl TaskInput for DefragmentInput {
    const TASK: &str = "kubernetes::defragment";
}

fn is_full(member: &EtcdMember) -> bool {
    member.alarms.iter().any(|alarm| alarm == "NOSPACE")
}

/// Defragments one member at a time, and the leader last.
pub fn defragment(step: &Step) -> Result<Results> {
    let cluster = step.cluster();
    let etcd = Etcd::of(&cluster);
    let mut due = Vec::new();
    for host in step.hosts(&cluster) {
        let Some(member) = etcd.member_on(host) else {
            continue;
        };
        if member.size.saturating_sub(member.size_in_use) >= WORTH_FREEING || is_full(member) {
            due.push((host, member));
        }
    }
    due.sort_by_key(|(_, member)| member.leader);

    let mut results = Vec::new();
    for (host, member) in due {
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
                id: member.id.to_string(),
                full: is_full(member),
                what: format!("etcd member {} ({in_use} of {size} in use)", member.name),
            })
        }));
    }
    Ok(results)
}
