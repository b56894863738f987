//! A cluster's servers as targets: for `_plugin: openstack`, and for the run that has just created
//! them.

use std::path::Path;

use super::host_keys;
use super::keys::private_key;
use super::resources::{Host, Kind, Resources};
use super::settings::{ConnectBy, Settings};
use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

/// The host, as an inventory would list it.
pub fn entry(resources: &Resources, host: &Host, settings: &Settings, project: &Path) -> Value {
    let mut uri = host.address;
    let mut ssh = map! {
        "user" => &settings.agent_user,
        "run-as" => "root",
        "private-key" => private_key(settings, project),
        "host-key-check" => true,
        "host-key" => host_keys::trusted(host.server),
    };
    if settings.connect_by == ConnectBy::FloatingIp
        && let Some(floating_ip) = resources.floating_ip()
        && let Some(jump_host) = resources.jump_host()
    {
        if jump_host == host.server.part {
            uri = floating_ip;
        } else {
            ssh.extend(map! {
                "proxyjump" => format!("{}@{floating_ip}", settings.agent_user),
                "proxyjump-host-key" => resources.get(Kind::Server, jump_host).map(host_keys::trusted),
            });
        }
    }
    ssh.retain(|_, value| !value.is_null());
    let vars = map! {
        "openstack_cluster" => &settings.cluster_name,
        "openstack_role" => host.slot.role.word(),
        "openstack_id" => host.server.id(),
        "openstack_fixed_ip" => host.address,
        "openstack_floating_ip" => resources.floating_ip(),
    };
    Value::Map(map! {
        "name" => host.slot.name(&settings.cluster_name),
        "uri" => uri,
        "config" => map! { "transport" => "ssh", "ssh" => ssh },
        "vars" => vars,
    })
}

/// Makes the hosts targets of this run, whether or not the inventory lists them, and drops the
/// targets of servers that are gone. Returns the targets as `openstack::hosts` does.
pub fn add_to_inventory(
    context: &Context,
    resources: &Resources,
    settings: &Settings,
) -> Result<Map> {
    let inventory = &context.session.inventory;
    let project = &context.session.project.root;
    let hosts = resources.hosts();
    let mut entries = Vec::new();
    for host in &hosts {
        let group = host.slot.role.groups()[0];
        entries.push((group, entry(resources, host, settings, project)));
    }
    let targets = inventory.admit(&entries)?;
    inventory.dismiss(|target| is_server_of(target, settings) && !targets.contains(target));

    let mut controllers = Vec::new();
    let mut workers = Vec::new();
    let mut fresh = Vec::new();
    let mut with_first_key = Vec::new();
    for (host, target) in hosts.iter().zip(&targets) {
        match host.slot.role {
            Role::Controller => controllers.push(target),
            Role::Worker => workers.push(target),
        }
        if !host.server.is_built() {
            fresh.push(target);
        }
        if host_keys::has_first_key(host.server) {
            with_first_key.push(target);
        }
    }
    Ok(map! {
        "controllers" => controllers,
        "workers" => workers,
        "fresh" => fresh,
        "with_first_key" => with_first_key,
    })
}

/// Whether the target is one of this cluster's servers.
pub fn is_server_of(target: &Target, settings: &Settings) -> bool {
    let profile = target.profile();
    let cluster = profile.data.vars.get("openstack_cluster");
    cluster.and_then(Value::as_str) == Some(&settings.cluster_name)
}
