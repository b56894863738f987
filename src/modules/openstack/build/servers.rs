//! The cluster's servers.

use crate::base::error::{Error, Result};
use crate::base::value::map;
use crate::modules::openstack::api::Service;
use crate::modules::openstack::change::{Action, Change};
use crate::modules::openstack::errors;
use crate::modules::openstack::guest::{Guest, HOST_KEY};
use crate::modules::openstack::machines::Machines;
use crate::modules::openstack::pass::Pass;
use crate::modules::openstack::resources::{Kind, Listing, Resource, Resources, list_owned};
use crate::modules::openstack::slot::Slot;

/// What new servers are made from.
pub struct Template {
    pub machines: Machines,
    pub guest: Guest,
}

/// Gives a slot a server that is attached to the slot's port.
pub fn ensure(
    pass: &Pass,
    resources: &Resources,
    template: Option<&Template>,
    slot: Slot,
    port: &Resource,
) -> Result<()> {
    if let Some(server) = resources.get(Kind::Server, &slot.part()) {
        if !port.is_attached() && server.text("status") == "ACTIVE" {
            attach_port(pass, server, port)?;
        }
        return Ok(());
    }
    let Some(template) = template else {
        let name = slot.name(&pass.settings.cluster_name);
        let why = format!("{name} went away during this run");
        return Err(Error::new(errors::UNSETTLED, why).hint("run it again"));
    };
    create(pass, template, slot, port)
}

fn create(pass: &Pass, template: &Template, slot: Slot, port: &Resource) -> Result<()> {
    let name = slot.name(&pass.settings.cluster_name);
    let flavor = template.machines.flavor(slot.role);
    let boot = template.guest.first_boot(pass.settings, &name)?;
    let mut body = map! {
        "name" => name,
        "imageRef" => template.machines.image.get("id"),
        "flavorRef" => flavor.get("id"),
        "flavor" => flavor,
        "networks" => vec![map! { "port" => port.id() }],
        "user_data" => boot.user_data,
        "metadata" => map! { HOST_KEY => boot.host_key },
    };
    if let Some(zone) = slot.zone(&pass.settings.availability_zones) {
        body.insert("availability_zone".into(), zone.into());
    }
    pass.ensure(Kind::Server, &slot.part(), body, &[])?;
    Ok(())
}

/// Gives a server back its port. Either somebody deleted the old port, or Nova detached it when it
/// deleted a duplicate of the server.
fn attach_port(pass: &Pass, server: &Resource, port: &Resource) -> Result<()> {
    let find_attached = || {
        let cluster = &pass.settings.cluster_name;
        for listed in list_owned(pass.cloud, cluster, Kind::Port, Listing::Tagged)? {
            if listed.id() == port.id() && listed.text("device_id") == server.id() {
                return Ok(Some(listed.body));
            }
        }
        Ok(None)
    };
    let path = format!("{}/os-interface", server.path());
    let key = "interfaceAttachment";
    let body = map! { "port_id" => port.id() };
    pass.change(Change::of(Action::Attach, port), || {
        pass.cloud
            .post(Service::Compute, &path, key, body, find_attached)
    })?;
    Ok(())
}
