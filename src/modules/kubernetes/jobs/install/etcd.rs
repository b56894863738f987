//! The task `etcd`. Founders start together, running members change in turn, and new members join
//! one at a time, as learners.

use crate::base::error::{Error, Result};
use crate::engine::inventory::Target;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::jobs::backup::public_key;
use crate::modules::kubernetes::jobs::helper::Request;
use crate::modules::kubernetes::jobs::ports;
use crate::modules::kubernetes::jobs::step::{Results, Step, all_ok};
use crate::modules::kubernetes::observe::etcd::PEER_PORT;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::https;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::etcd::{self, EtcdInput, is_founder};

/// Makes a member's input.
type Input<'a> = &'a dyn Fn(&Desired, &Host) -> Result<EtcdInput>;

pub fn run(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let mut hosts = step.hosts(cluster);
    hosts.retain(|host| host.is_controller() && host.settings.manage_etcd);
    if hosts.is_empty() {
        return Ok(Vec::new());
    }
    for founder in cluster.targets().filter(|host| is_founder(cluster, host)) {
        if !step.targets.contains(&founder.target) {
            return Err(contradiction(format!(
                "etcd's founders start together, so {} must be a target too",
                founder.target
            )));
        }
    }

    if !step.noop() {
        let should_be_open = |from: &Host, to: &Host| {
            from.is_controller() && step.targets.contains(&to.target) && to.has_managed_firewall()
        };
        ports::require_for_new_hosts(step.remote, cluster, should_be_open)?;
    }

    let mut starting = Vec::new();
    let mut running = Vec::new();
    let mut joining = Vec::new();
    for host in hosts {
        let is_voter = host.probe.etcd.has_data && !cluster.is_etcd_learner(host.etcd_address());
        if !is_voter && !is_founder(cluster, host) {
            joining.push(host);
        } else if host.probe.etcd.is_running {
            running.push(host);
        } else {
            // A member that is down starts with the others: by itself it could never get a quorum.
            starting.push(host);
        }
    }
    let concurrency = step.context().session.executor.concurrency();
    if starting.len() / 2 >= concurrency && !step.noop() {
        return Err(Error::usage(format!(
            "{} etcd members must start together, which --concurrency {concurrency} does not allow",
            starting.len()
        )));
    }

    let public_key = public_key::provide(step.context(), cluster, step.noop())?;
    let input: Input = &|cluster, host| {
        let mut input = etcd::input(cluster, host)?;
        input.public_key = public_key.clone();
        Ok(input)
    };
    let mut results = step.all_at_once(&starting, |host| input(cluster, host));
    if all_ok(&results) {
        results.extend(update_members(step, cluster, &running, input)?);
    } else {
        results.extend(step.skip(&running));
    }
    step.refresh_changed_and_controllers(&results)?;
    for host in joining {
        if all_ok(&results) {
            results.extend(add_member(step, &host.target, input)?);
        } else {
            results.extend(step.skip(&[host]));
        }
    }
    Ok(results)
}

/// Changes running members one at a time. Just before its turn, each is told whether etcd can
/// spare it, in case its change needs a restart.
fn update_members(
    step: &Step,
    cluster: &Desired,
    members: &[&Host],
    input: Input,
) -> Result<Results> {
    if step.noop() {
        return Ok(step.together(members, |host| input(cluster, host)));
    }
    let (due, mut results) = step.find_due(members, |host| input(cluster, host));
    for host in due {
        if !all_ok(&results) {
            results.extend(step.skip(&[host]));
            continue;
        }
        let refusal = step
            .etcd_now()?
            .may_restart(|member| member.runs_on(&host.target))
            .err();
        results.extend(step.in_turn(&[host], |host| {
            let mut input = input(cluster, host)?;
            input.restart_refusal = refusal.as_ref().map(|error| error.msg.clone());
            Ok(input)
        }));
    }
    Ok(results)
}

/// Adds a learner, and gives it a vote only after the voters have reached it. A learner whose peer
/// port is blocked can still catch up, over connections that it opens itself, but with a vote it
/// would weaken the cluster.
fn add_member(step: &Step, target: &Target, input: Input) -> Result<Results> {
    let cluster = &step.cluster();
    let mut results = step.together(cluster.host(target).as_slice(), |host| input(cluster, host));
    if step.noop() || !all_ok(&results) {
        return Ok(results);
    }

    step.refresh(Host::is_controller)?;
    let cluster = &step.cluster();
    let Some(learner) = cluster.host(target) else {
        return Ok(results);
    };
    let blocked = reach_from_voters(step, cluster, learner).err();
    results.extend(step.together(&[learner], |host| {
        let mut input = input(cluster, host)?;
        input.promote = true;
        input.blocked = blocked.as_ref().map(|error| error.msg.clone());
        Ok(input)
    }));
    step.refresh_changed_and_controllers(&results)?;
    Ok(results)
}

fn reach_from_voters(step: &Step, survey: &Survey, learner: &Host) -> Result<()> {
    for voter in survey.controllers() {
        if voter.target != learner.target && voter.probe.etcd.members.is_some() {
            step.ask(
                voter,
                Request::Reach {
                    url: https(learner.etcd_address(), PEER_PORT),
                },
            )?;
        }
    }
    Ok(())
}
