//! Deletes a cluster's resources, and says what is in the way when one cannot go.

use std::time::{Duration, Instant};

use super::api::{Cloud, Service, status};
use super::change::{Action, Change};
use super::errors;
use super::pass::Pass;
use super::resources::{Kind, Resource, await_deletion};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::map;

/// How long the deletion of a resource that is still in use is tried again. An earlier deletion
/// takes a moment to free what its resource held.
const CONFLICT_TIMEOUT: Duration = Duration::from_secs(5);

/// Deletes the resources, each kind before the kinds that it depends on. A server that cannot be
/// deleted stops the work. After any other failure, the rest is still deleted.
pub fn delete_all(pass: &Pass, mut resources: Vec<&Resource>) -> Result<()> {
    // Sorting by length first puts worker-10 after worker-9.
    resources.sort_by_cached_key(|it| (it.kind, it.part.len(), it.part.clone()));
    let mut problems = Vec::new();
    for batch in resources.chunk_by(|one, other| one.kind == other.kind) {
        let outcome = pass.each(batch, |resource| {
            let change = Change::of(Action::Delete, resource);
            pass.change(change, || delete(pass.cloud, resource))
        });
        if batch[0].kind == Kind::Server && !pass.is_dry() {
            // A server's port and address must stay for as long as the server does.
            outcome?;
            await_deletion(pass.cloud, pass.settings, batch)?;
        } else if let Err(problem) = outcome {
            problems.push(problem);
        }
        pass.cloud.check_interrupted()?;
    }
    Error::all(problems)
}

fn delete(cloud: &Cloud, resource: &Resource) -> Result<()> {
    if resource.kind == Kind::Network {
        require_no_subnets(cloud, resource)?;
    }
    let deadline = Instant::now() + CONFLICT_TIMEOUT;
    loop {
        let Err(error) = request_deletion(cloud, resource) else {
            return Ok(());
        };
        match status(&error) {
            Some(404) => return Ok(()),
            Some(409) if Instant::now() <= deadline => cloud.pause(Duration::from_secs(1))?,
            Some(409) => {
                require_no_ports(cloud, resource)?;
                return Err(error);
            }
            _ => return Err(error),
        }
    }
}

/// Sends one request. A router's port can be deleted only through its router.
fn request_deletion(cloud: &Cloud, resource: &Resource) -> Result<()> {
    if resource.kind == Kind::Port && resource.text("device_owner").contains("router") {
        let router = resource.text("device_id");
        let path = format!("routers/{router}/remove_router_interface");
        cloud.put(Service::Network, &path, map! { "port_id" => resource.id() })?;
        return Ok(());
    }
    cloud.delete(resource.kind.service(), &resource.path())
}

/// Fails if the network has subnets. Neutron would delete them with it, whoever owns them.
fn require_no_subnets(cloud: &Cloud, network: &Resource) -> Result<()> {
    let subnets = || cloud.list(Service::Network, "subnets", &[("network_id", network.id())]);
    if subnets()?.is_empty() {
        return Ok(());
    }
    let names = list(subnets()?.iter().map(|subnet| subnet.get("name")));
    Err(in_use(format!("it still has the subnets {names}")))
}

/// Fails with the names of the ports that use the resource, if any do. Neutron's own refusal does
/// not name them.
fn require_no_ports(cloud: &Cloud, resource: &Resource) -> Result<()> {
    let can_have_ports = resource.kind > Kind::Port;
    let mut users = Vec::new();
    for port in cloud.list(Service::Network, "ports", &[("project_id", &cloud.project)])? {
        let owner = port.get("device_owner").to_string();
        let is_dhcp = owner.starts_with("network:dhcp");
        if can_have_ports && !is_dhcp && port.to_json().contains(resource.id()) {
            let label = format!("{} {}", port.get("name"), port.get("id"));
            users.push(label.trim().to_owned());
        }
    }
    if users.is_empty() {
        return Ok(());
    }
    Err(in_use(format!("it is used by the ports {}", list(users))))
}

fn in_use(why: String) -> Error {
    Error::new(errors::IN_USE, why)
        .hint("only what keelbolt made is deleted; remove the rest, and run this again")
}
