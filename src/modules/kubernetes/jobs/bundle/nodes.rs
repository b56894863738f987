//! The cluster that a bundle is made for. Its hosts may be out of reach, so none is asked: each is
//! taken to be a bare machine like the connected one.

use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::bundle::contents::system_name;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::errors::unfit;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::ask::{self, Query};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::{Member, identify, share_cluster_settings};
use crate::modules::kubernetes::observe::probe::Probe;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::role::Role;
use crate::modules::kubernetes::settings::Raw;
use crate::modules::support::platform;

/// The target's data, as it would be if the target had these facts.
fn member(context: &Context, target: &Target, role: Role, facts: &Value) -> Result<Member> {
    let session = &context.session;
    let scope = session.scope_with_facts(target, &facts.to_map());
    let facts = scope.variable("facts")?;
    let mut raw = Raw::read(&mut session.hiera()?.node(scope))?;
    raw.set("bundle", Value::Null, None);
    Ok(Member {
        target: target.clone(),
        role,
        is_target: true,
        raw,
        facts,
    })
}

pub fn connected_machine(remote: &Remote, target: &Target) -> Result<Host> {
    let session = &remote.context.session;
    let facts = session
        .with_scopes(std::slice::from_ref(target), |_, scope| {
            scope.variable("facts")
        })
        .remove(0)?;
    let member = member(&remote.context, target, Role::Worker, &facts)?;
    let probe = ask::probe(
        remote,
        &[(target, member.role, &member.raw)],
        Query::SETUP,
        false,
    )?
    .remove(0)?;
    let machine = Host::new(member, probe, &session.project)?;
    if let Some(why) = platform::family_flaw(&facts) {
        return Err(unfit(why));
    }
    if machine.architecture().is_none() {
        return Err(unfit(platform::OTHER_PROCESSOR));
    }
    if !machine.probe.is_root {
        return Err(unfit("the tasks must run as root")
            .hint("set run-as: root in the inventory, or give --run-as root"));
    }
    Ok(machine)
}

/// The inventory's hosts of the machine's cluster, less those whose own `facts` name another system.
/// If none of them is a controller, the machine's own data stands in for one.
pub fn cluster_like(context: &Context, machine: &Host) -> Result<Desired> {
    let session = &context.session;
    let hiera = session.hiera()?;
    let facts = machine.facts.to_map();
    let mut members = Vec::new();
    for target in session.inventory.select(&"all".into())? {
        let read = || -> Result<Option<Member>> {
            let identity = identify(
                &target,
                &mut hiera.node(session.scope_with_facts(&target, &facts)),
            )?;
            let role = identity
                .role
                .filter(|_| identity.cluster_name == *machine.settings.kubernetes_cluster_name);
            role.map(|role| member(context, &target, role, &machine.facts))
                .transpose()
        };
        members.extend(read().map_err(|error| error.within(&target))?);
    }
    members.retain(|member| system_name(&member.facts) == system_name(&machine.facts));
    if members.iter().all(|member| member.role != Role::Controller) {
        members.push(member(
            context,
            &machine.target,
            Role::Controller,
            &machine.facts,
        )?);
    }
    members.sort_by_key(|member| member.role);
    Error::all(share_cluster_settings(&mut members))?;

    let mut hosts = Vec::new();
    for member in members {
        let mut probe = Probe::default();
        probe.system = machine.probe.system.clone();
        probe.system.has_apparmor = true;
        let target = member.target.clone();
        let host =
            Host::new(member, probe, &session.project).map_err(|error| error.within(&target))?;
        checks::bundle::require_containerd(&host).map_err(|error| error.within(&target))?;
        hosts.push(host);
    }
    Ok(Desired::new(
        Survey::new(hosts, Vec::new(), Vec::new()),
        Goal::Converge,
    ))
}
