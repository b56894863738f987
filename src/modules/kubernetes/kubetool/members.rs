//! The controllers that kubetool issues certificates for.

use std::net::IpAddr;

use super::Request;
use super::store::DataFile;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::hiera::{Scope, View};
use crate::engine::inventory::Target;
use crate::engine::plan::Session;
use crate::modules::kubernetes::settings::PREFIX;
use crate::modules::kubernetes::settings::kinds::Members;
use crate::modules::support::settings::text::is_dns_name;

/// A controller, as a member of etcd.
pub struct Member {
    pub name: String,
    pub address: IpAddr,
    /// The name under which Hiera knows the member's host.
    pub node: String,
}

/// Returns the members: the targets; else those in `ETCD_INITIAL_CLUSTER`; else those that the
/// shared file lists already.
pub fn members(session: &Session, request: &Request, shared: &DataFile) -> Result<Vec<Member>> {
    let given = request.inputs.get::<Members>("ETCD_INITIAL_CLUSTER")?;
    if let Some(targets) = &request.targets {
        if given.is_some() || targets.is_empty() {
            let problem = "give either this or some targets";
            return Err(request.inputs.problem("ETCD_INITIAL_CLUSTER", problem));
        }
        return from_targets(session, request, targets);
    }
    let listed = given.or_else(|| shared.raw("etcd_initial_cluster")?.decode().ok());
    let Some(listed) = listed else {
        let hint = "set ETCD_INITIAL_CLUSTER to NAME:IP,NAME:IP,..., \
                    or name the controllers with --targets";
        return Err(Error::usage("no members are given").hint(hint));
    };
    from_list(session, request, listed)
}

fn from_list(session: &Session, request: &Request, listed: Members) -> Result<Vec<Member>> {
    let inventory = if request.out.is_some() {
        Vec::new()
    } else {
        session.inventory.select(&"all".into())?
    };
    let mut members = Vec::new();
    for (name, address) in listed.0 {
        let node = match find_target(&inventory, &name, address) {
            Some(target) => target.to_string(),
            None => name.clone(),
        };
        members.push(Member {
            name,
            address,
            node,
        });
    }
    Ok(members)
}

/// Finds the target that has a member's name, in full or before the first dot; else the target that
/// has its address.
fn find_target<'a>(targets: &'a [Target], name: &str, address: IpAddr) -> Option<&'a Target> {
    for target in targets {
        if target.name == name || target.name.split('.').next() == Some(name) {
            return Some(target);
        }
    }
    let address = address.to_string();
    targets
        .iter()
        .find(|target| target.option("host").to_string() == address)
}

fn from_targets(session: &Session, request: &Request, targets: &[Target]) -> Result<Vec<Member>> {
    let hiera = session.hiera()?;
    let answers = session.with_scopes(targets, |target, scope| {
        let mut data = hiera.node(session.scope_without_asking(target));
        let address = address_of(target, request, &mut data, &scope)?;
        let name = name_of(target, &mut data, &scope)?;
        Ok(format!("{name}:{address}"))
    });
    let mut entries = Vec::new();
    for (target, answer) in targets.iter().zip(answers) {
        entries.push(answer.map_err(|error| error.within(target))?);
    }

    // The entries get the same checks as a list that the user wrote.
    let listed = Members::try_from(entries.join(",")).map_err(Error::usage)?;
    let mut members = Vec::new();
    for ((name, address), target) in listed.0.into_iter().zip(targets) {
        let node = target.to_string();
        members.push(Member {
            name,
            address,
            node,
        });
    }
    Ok(members)
}

/// Returns the first IP address among the fact that `ETCD_IP` names, the target's settings and its
/// host. With none, it returns the address that the target's facts give.
fn address_of(target: &Target, request: &Request, data: &mut View, scope: &Scope) -> Result<Value> {
    let mut named_fact = None;
    if let Some(text) = request.inputs.text("ETCD_IP")
        && text.contains("%{")
    {
        named_fact = Some(scope.variable(text.trim_matches(['%', '{', '}']))?);
    }
    let candidates = [
        named_fact,
        setting(data, "etcd_ip")?,
        setting(data, "kube_api_advertise_address")?,
        Some(target.option("host")),
    ];
    for candidate in candidates.iter().flatten() {
        if let Ok(address) = candidate.decode::<IpAddr>() {
            return Ok(address.to_string().into());
        }
    }
    scope.variable("facts.networking.ip")
}

/// Returns the name that the target's settings give; else the target's own, if that is a host name;
/// else the one that its facts give.
fn name_of(target: &Target, data: &mut View, scope: &Scope) -> Result<Value> {
    let etcd_hostname = setting(data, "etcd_hostname")?;
    let node_label = setting(data, "node_label")?;
    if let Some(name) = etcd_hostname.or(node_label) {
        return Ok(name);
    }
    if is_dns_name(&target.name) && target.name.parse::<IpAddr>().is_err() {
        return Ok(Value::from(&target.name));
    }
    scope.variable("facts.networking.hostname")
}

/// Looks a setting up. An empty text counts as unset.
fn setting(data: &mut View, name: &str) -> Result<Option<Value>> {
    let answer = data.lookup(&format!("{PREFIX}{name}"), None)?;
    Ok(answer.value.filter(|value| value.as_str() != Some("")))
}
