//! Finds what would stop Kubernetes from being built on the servers, before any server is created.

use super::errors;
use super::layout::{Goal, Layout};
use super::resources::Resources;
use super::settings::Settings;
use super::targets::is_server_of;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, map};
use crate::engine::hiera::Scope;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

/// The statuses of a server that answers, or soon will.
const USABLE: [&str; 3] = ["ACTIVE", "BUILD", "MIGRATING"];

pub fn find(
    context: &Context,
    settings: &Settings,
    resources: &Resources,
    layout: &Layout,
    goal: &Goal,
) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    problems.extend(helm_2(settings));
    problems.extend(unusable_servers(resources, layout, goal));
    problems.extend(other_controllers(context, settings, layout)?);
    Ok(problems)
}

/// Helm 2 is the blueprint's default. The plan that installs it would refuse it only once
/// everything else is built.
fn helm_2(settings: &Settings) -> Option<Error> {
    let version = settings.helm_version.as_ref()?.trim_start_matches('v');
    if !settings.install_tools || !version.starts_with("2.") {
        return None;
    }
    let why = "Helm 2 needs Tiller, which is gone; name a later one, or none";
    Some(settings.origins.problem("helm_version", why))
}

/// An error for each server that the run must log in to, and that does not run.
fn unusable_servers(resources: &Resources, layout: &Layout, goal: &Goal) -> Vec<Error> {
    let mut problems = Vec::new();
    for host in resources.hosts() {
        let is_needed = matches!(goal, Goal::Declared)
            || !host.is_built()
            || resources.is_jump_host(&host.server.part);
        let status = host.server.text("status");
        if layout.staying.contains(&host.slot) && is_needed && !USABLE.contains(&status) {
            let why = format!("{} is {status}", host.server);
            let hint = "start it; or delete it, and openstack::up makes another";
            problems.push(Error::new(errors::SERVER_FAILED, why).hint(hint));
        }
    }
    problems
}

/// An error if the inventory has other controllers whose Kubernetes cluster has the same name. The
/// cluster plans would join the servers to those.
fn other_controllers(
    context: &Context,
    settings: &Settings,
    layout: &Layout,
) -> Result<Option<Error>> {
    let Some(first) = layout.staying.first() else {
        return Ok(None);
    };
    let scope = scope_of_controller(context, settings, &first.name(&settings.cluster_name))?;
    let cluster = kubernetes_cluster_name(context, scope)?;

    let mut others = Vec::new();
    for target in context.session.inventory.select(&"all".into())? {
        if !Role::Controller.is_by_group(&target) || is_server_of(&target, settings) {
            continue;
        }
        let scope = context.session.scope_without_asking(&target);
        if kubernetes_cluster_name(context, scope).is_ok_and(|name| name == cluster) {
            others.push(target);
        }
    }
    if others.is_empty() {
        return Ok(None);
    }
    let why = format!(
        "the servers would join {}, which the inventory has as controllers of '{cluster}'",
        list(others)
    );
    let hint = "give the servers a project of their own, or give those hosts another \
                kubernetes::kubernetes_cluster_name";
    Ok(Some(Error::new(errors::OTHER_CLUSTER, why).hint(hint)))
}

/// The Hiera scope that the controller with this name has, or will have once it exists.
fn scope_of_controller(context: &Context, settings: &Settings, name: &str) -> Result<Scope> {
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

fn kubernetes_cluster_name(context: &Context, scope: Scope) -> Result<String> {
    let mut view = context.session.hiera()?.node(scope);
    let answer = view.lookup("kubernetes::kubernetes_cluster_name", None)?;
    Ok(answer.value.unwrap_or_default().to_string().to_lowercase())
}
