//! The cluster's servers.

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::modules::openstack::api::Service;
use crate::modules::openstack::change::{Action, Change};
use crate::modules::openstack::errors;
use crate::modules::openstack::guest::Guest;
use crate::modules::openstack::host_keys::HOST_KEY;
use crate::modules::openstack::machines::Machines;
use crate::modules::openstack::pass::Pass;
use crate::modules::openstack::resources::{Kind, Listing, Resource, Resources, list_owned};
use crate::modules::openstack::slot::Slot;
use crate::modules::openstack::tags::{self, tag};

/// The statuses in which Nova lets a server's tags change.
const TAGGABLE: [&str; 4] = ["ACTIVE", "PAUSED", "SUSPENDED", "SHUTOFF"];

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
        if TAGGABLE.contains(&server.text("status")) {
            pass.ensure(Kind::Server, &slot.part(), Map::new(), &address_tags(port))?;
        }
        if !port.is_attached() && server.text("status") == "ACTIVE" {
            attach_port(pass, server, port)?;
        }
        return Ok(());
    }
    let holder = port.text("device_id");
    if port.is_attached() && resources.with_id(holder).is_none() {
        let why = format!("{port} is still held by the deleted server {holder}");
        return Err(Error::new(errors::IN_USE, why).hint(format!(
            "this cloud keeps deleted servers for a while; run `openstack server restore \
             {holder}`, or `openstack server delete --force {holder}`"
        )));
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
        "flavorRef" => flavor.get("id"),
        "flavor" => flavor,
        "networks" => vec![map! { "port" => port.id() }],
        "user_data" => boot.user_data,
        "metadata" => map! { HOST_KEY => boot.host_key },
    };
    let image = template.machines.image.get("id");
    match pass.settings.boot_volume() {
        Some(size) => body.insert("block_device_mapping_v2".into(), boot_volume(image, size)),
        None => body.insert("imageRef".into(), image.clone()),
    };
    if let Some(zone) = slot.zone(&pass.settings.availability_zones) {
        body.insert("availability_zone".into(), zone.into());
    }
    pass.ensure(Kind::Server, &slot.part(), body, &address_tags(port))?;
    Ok(())
}

/// Nova makes the volume from the image, and deletes it with the server.
fn boot_volume(image: &Value, size: u32) -> Value {
    let volume = map! {
        "boot_index" => 0,
        "source_type" => "image",
        "uuid" => image,
        "destination_type" => "volume",
        "volume_size" => u64::from(size),
        "delete_on_termination" => true,
    };
    vec![volume].into()
}

/// The tags from which the port can be made again. A port that is only planned gives none.
fn address_tags(port: &Resource) -> Vec<String> {
    match (port.address(), port.body.get("mac_address").as_str()) {
        (Some(address), Some(mac)) => vec![tag(tags::ADDRESS, address), tag(tags::MAC, mac)],
        _ => Vec::new(),
    }
}

/// Gives a server back its port. Either somebody deleted the old port, or Nova detached it when it
/// deleted a duplicate of the server.
fn attach_port(pass: &Pass, server: &Resource, port: &Resource) -> Result<()> {
    let find_attached = || {
        for listed in list_owned(pass.cloud, pass.settings, Kind::Port, Listing::Tagged)? {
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
