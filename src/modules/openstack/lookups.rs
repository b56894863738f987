//! Other modules' settings, as the cluster's controllers have them.

use super::resources::Resources;
use super::settings::Settings;
use super::slot::Slot;
use crate::base::error::Result;
use crate::base::value::{Map, map};
use crate::engine::hiera::Scope;
use crate::engine::plan::Context;

/// The slot of the host that `nfs::server` names, by its name or its address.
pub fn nfs_server(
    context: &Context,
    settings: &Settings,
    resources: &Resources,
) -> Result<Option<Slot>> {
    let cluster = &settings.cluster_name;
    let hosts = resources.hosts();
    let Some(first) = hosts.first() else {
        return Ok(None);
    };
    let scope = scope_of_controller(context, settings, &first.slot.name(cluster))?;
    let server = lowercase_setting(context, scope, "nfs::server")?;
    let short_name = server.split('.').next().unwrap_or_default();
    let mut hosts = hosts.iter();
    let found = hosts.find(|host| host.address == server || host.slot.name(cluster) == short_name);
    Ok(found.map(|host| host.slot))
}

/// The Hiera scope that the controller with this name has, or will have once it exists.
pub fn scope_of_controller(context: &Context, settings: &Settings, name: &str) -> Result<Scope> {
    let inventory = &context.session.inventory;
    if inventory.defines(name)
        && let Some(target) = inventory.select(&name.into())?.pop()
    {
        return Ok(context.session.scope_without_asking(&target));
    }
    let groups = ["masters".into(), "all".into()];
    let vars = map! {
        "openstack_cluster" => &settings.cluster_name,
        "openstack_role" => "controller",
    };
    Ok(Scope::node(name, &groups, &vars, &Map::new(), None).settled())
}

pub fn lowercase_setting(context: &Context, scope: Scope, key: &str) -> Result<String> {
    let mut view = context.session.hiera()?.node(scope);
    let answer = view.lookup(key, None)?;
    Ok(answer.value.unwrap_or_default().to_string().to_lowercase())
}
