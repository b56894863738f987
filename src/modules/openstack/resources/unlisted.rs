//! Finds the servers that Nova's list has left out, so that their ports are not taken to be free.

use std::collections::HashSet;

use super::listing::find_server;
use super::resource::{Kind, Resource};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::openstack::api::Cloud;
use crate::modules::openstack::errors;
use crate::modules::openstack::parallel::in_parallel;
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::slot::Slot;
use crate::modules::openstack::tags::{self, tag};

/// Asks for the server of each host's port, if the list lacks it. A server that was created after
/// the list was made is added, and the port of a server that is gone counts as free.
pub fn add_unlisted_servers(
    cloud: &Cloud,
    settings: &Settings,
    resources: &mut Vec<Resource>,
) -> Result<()> {
    let listed: HashSet<String> = resources.iter().map(|it| it.id().to_owned()).collect();
    let mut ports: Vec<&mut Resource> = resources.iter_mut().collect();
    ports.retain(|port| is_port_of_host(port) && !listed.contains(port.text("device_id")));
    let answers = in_parallel(&ports, |port| {
        let id = port.text("device_id");
        find_server(cloud, id).map_err(|error| {
            error.within(format!(
                "cannot tell whether the server {id} of {port} exists"
            ))
        })
    })?;

    let mut unlisted: Vec<Resource> = Vec::new();
    let mut problems = Vec::new();
    for (port, answer) in ports.into_iter().zip(answers) {
        let Some(body) = answer else {
            port.set("device_id", "");
            continue;
        };
        match Resource::marked(Kind::Server, body.clone(), &settings.cluster_name) {
            Some(server) if server.is_deleted() => {}
            Some(server) if !server.has_other_owner(settings) => unlisted.push(server),
            _ => problems.push(unmarked_server(settings, port, &body)),
        }
    }
    unlisted.sort_by(|one, other| one.id().cmp(other.id()));
    unlisted.dedup_by(|one, other| one.id() == other.id());
    resources.extend(unlisted);
    Error::all(problems)
}

fn is_port_of_host(port: &Resource) -> bool {
    port.kind == Kind::Port && port.is_attached() && Slot::parse(&port.part).is_some()
}

fn unmarked_server(settings: &Settings, port: &Resource, server: &Value) -> Error {
    let id = server.get("id");
    let why = format!(
        "{port} is attached to the server {} ({id}), which lacks the cluster's tags",
        server.get("name")
    );
    Error::new(errors::AMBIGUOUS, why).hint(format!(
        "if the server is the cluster's, run `openstack --os-compute-api-version 2.52 server set \
         --tag {} --tag {} {id}`; if not, take the port's keelbolt- tags and description away",
        tag(tags::CLUSTER, &settings.cluster_name),
        tag(tags::PART, &port.part)
    ))
}
