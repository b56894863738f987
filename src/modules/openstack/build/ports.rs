//! The hosts' ports, and the floating IP on one of them.

use super::networks::Subnet;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::role::Role;
use crate::modules::openstack::api::status;
use crate::modules::openstack::change::Action;
use crate::modules::openstack::pass::Pass;
use crate::modules::openstack::resources::{FLOATING_IP_PART, Kind, Resource, Resources};
use crate::modules::openstack::rules::Range;
use crate::modules::openstack::site::Site;
use crate::modules::openstack::slot::Slot;
use crate::modules::openstack::{errors, tags};

const REPLACE_THE_SERVER: &str = "delete the server, and openstack::up makes another";

/// Returns a slot's port. Groups and address pairs that others added to the port are left alone.
pub fn ensure(
    pass: &Pass,
    resources: &Resources,
    slot: Slot,
    subnet: &Subnet,
    group: &Resource,
) -> Result<Resource> {
    let allowed = &pass.settings.allowed_address_pairs;
    let mut body = map! {
        "name" => slot.name(&pass.settings.cluster_name),
        "network_id" => &subnet.network_id,
        "fixed_ips" => vec![map! { "subnet_id" => &subnet.id }],
        "security_groups" => vec![group.id()],
    };
    if !allowed.is_empty() {
        let pairs = allowed.iter().map(address_pair).collect();
        body.insert("allowed_address_pairs".into(), pairs);
    }
    let part = slot.part();
    let port = match (
        resources.get(Kind::Port, &part),
        resources.get(Kind::Server, &part),
    ) {
        (None, Some(server)) => recreate(pass, server, subnet, body)?,
        _ => pass.ensure(Kind::Port, &part, body, &[])?,
    };

    let members = incomplete_members(&port, group, allowed);
    if !members.is_empty() {
        pass.update(Action::Update, &port, members)?;
    }
    Ok(port)
}

/// Makes a server's deleted port again, with the same addresses. The guest set up its network for
/// that MAC address at its first boot, and a node's IP address may not change.
fn recreate(pass: &Pass, server: &Resource, subnet: &Subnet, mut body: Map) -> Result<Resource> {
    let address = tags::read(&server.body, tags::ADDRESS);
    let mac = tags::read(&server.body, tags::MAC);
    let (Some(address), Some(mac)) = (address, mac) else {
        let why = format!("{server} has lost its port, and no tag records that port's addresses");
        return Err(Error::new(errors::SERVER_FAILED, why).hint(REPLACE_THE_SERVER));
    };
    let fixed_ip = map! { "subnet_id" => &subnet.id, "ip_address" => address };
    body.extend(map! { "fixed_ips" => vec![fixed_ip], "mac_address" => mac });
    let outcome = pass.ensure(Kind::Port, &server.part, body, &[]);
    outcome.map_err(|error| match status(&error) {
        Some(400..500) => error.hint(format!(
            "{server} needs {address} and {mac} again; if it cannot have them, {REPLACE_THE_SERVER}"
        )),
        _ => error,
    })
}

/// The port's lists that lack our group or one of the `allowed` ranges, with those added.
fn incomplete_members(port: &Resource, group: &Resource, allowed: &[Range]) -> Map {
    let mut members = Map::new();

    let group_id = group.body.get("id");
    let mut groups = port.body.get("security_groups").items().to_vec();
    if !groups.contains(group_id) {
        groups.push(group_id.clone());
        members.insert("security_groups".into(), groups.into());
    }

    let pairs = port.body.get("allowed_address_pairs").items();
    let range_of = |pair: &Value| Range::try_from(pair.get("ip_address").to_string());
    let mut missing = Vec::new();
    for range in allowed {
        if !pairs.iter().any(|pair| range_of(pair) == Ok(*range)) {
            missing.push(address_pair(range));
        }
    }
    if !missing.is_empty() {
        let pairs = [pairs, &missing].concat();
        members.insert("allowed_address_pairs".into(), pairs.into());
    }
    members
}

fn address_pair(range: &Range) -> Value {
    map! { "ip_address" => String::from(*range) }.into()
}

/// Puts the floating IP on the first controller's port, unless some controller has it already.
pub fn ensure_floating_ip(pass: &Pass, site: &Site, ports: &[(Slot, Resource)]) -> Result<()> {
    let mut controller_ports = Vec::new();
    for (slot, port) in ports {
        if slot.role == Role::Controller {
            controller_ports.push(port.id());
        }
    }
    let Some(&first) = controller_ports.first() else {
        return Ok(());
    };
    let body = map! { "floating_network_id" => site.external.get("id"), "port_id" => first };
    let floating_ip = pass.ensure(Kind::FloatingIp, FLOATING_IP_PART, body, &[])?;
    if !controller_ports.contains(&floating_ip.text("port_id")) {
        pass.update(Action::Attach, &floating_ip, map! { "port_id" => first })?;
    }
    Ok(())
}
