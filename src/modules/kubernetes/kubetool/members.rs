//! The controllers that kubetool issues certificates for.

use std::net::IpAddr;

use super::Request;
use super::store::DataFile;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Session;
use crate::modules::kubernetes::settings::PREFIX;
use crate::modules::kubernetes::settings::kinds::Members;
use crate::modules::support::settings::text::is_dns_name;

/// Each member's name and address, and the name under which Hiera knows its host.
pub fn members(
    session: &Session,
    request: &Request,
    shared: &DataFile,
) -> Result<Vec<(String, IpAddr, String)>> {
    let given = request.inputs.get::<Members>("ETCD_INITIAL_CLUSTER")?;
    let Some(targets) = &request.targets else {
        let missing = Error::usage("no members are given")
            .hint("set ETCD_INITIAL_CLUSTER to NAME:IP,NAME:IP,..., or name the controllers with --targets");
        let members = given
            .or_else(|| shared.raw("etcd_initial_cluster")?.decode().ok())
            .ok_or(missing)?;
        let known = if request.out.is_some() {
            Vec::new()
        } else {
            session.inventory.select(&"all".into())?
        };
        let node = |name: &String, address: IpAddr| {
            let by_name = known
                .iter()
                .find(|target| target.name == *name || target.name.split('.').next() == Some(name));
            let target = by_name.or_else(|| {
                known
                    .iter()
                    .find(|target| target.option("host").to_string() == address.to_string())
            });
            target.map_or(name.clone(), ToString::to_string)
        };
        return Ok(members
            .0
            .into_iter()
            .map(|(name, address)| (name.clone(), address, node(&name, address)))
            .collect());
    };
    if given.is_some() || targets.is_empty() {
        return Err(request
            .inputs
            .problem("ETCD_INITIAL_CLUSTER", "give either this or some targets"));
    }
    let hiera = session.hiera()?;
    let answers = session.with_scopes(targets, |target, scope| {
        let mut known = hiera.node(session.scope_without_asking(target));
        let mut setting = |name: &str| {
            known
                .lookup(&format!("{PREFIX}{name}"), None)
                .map(|answer| answer.value.filter(|it| it.as_str() != Some("")))
        };
        let given = request
            .inputs
            .text("ETCD_IP")
            .filter(|text| text.contains("%{"))
            .map(|text| scope.variable(text.trim_matches(['%', '{', '}'])));
        let candidates = [
            given.transpose()?,
            setting("etcd_ip")?,
            setting("kube_api_advertise_address")?,
            Some(target.option("host")),
        ];
        let address = candidates
            .iter()
            .flatten()
            .find_map(|value| value.decode::<IpAddr>().ok())
            .map(|address| address.to_string().into());
        let address = address.map_or_else(|| scope.variable("facts.networking.ip"), Ok)?;
        let own = Some(&target.name)
            .filter(|name| is_dns_name(name) && name.parse::<IpAddr>().is_err())
            .map(Value::from);
        let name = setting("etcd_hostname")?
            .or(setting("node_label")?)
            .or(own)
            .map_or_else(|| scope.variable("facts.networking.hostname"), Ok)?;
        Ok(format!("{name}:{address}"))
    });
    let entries = targets
        .iter()
        .zip(answers)
        .map(|(target, answer)| answer.map_err(|error| error.within(target)))
        .collect::<Result<Vec<_>>>()?;
    let members = Members::try_from(entries.join(",")).map_err(Error::usage)?;
    Ok(members
        .0
        .into_iter()
        .zip(targets)
        .map(|((name, address), target)| (name, address, target.to_string()))
        .collect())
}
