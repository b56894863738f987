//! Finds what would stop Kubernetes from being built on the servers, before any server is created.

use super::errors;
use super::layout::{Goal, Layout};
use super::lookups::{lowercase_setting, scope_of_controller};
use super::resources::Resources;
use super::settings::Settings;
use super::targets::is_server_of;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

/// The statuses of a server that answers, or soon will.
const USABLE: [&str; 3] = ["ACTIVE", "BUILD", "MIGRATING"];
const CLUSTER_NAME: &str = "kubernetes::kubernetes_cluster_name";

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
            || !host.server.is_built()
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
    let cluster = lowercase_setting(context, scope, CLUSTER_NAME)?;

    let mut others = Vec::new();
    for target in context.session.inventory.select(&"all".into())? {
        if !Role::Controller.is_by_group(&target) || is_server_of(&target, settings) {
            continue;
        }
        let scope = context.session.scope_without_asking(&target);
        if lowercase_setting(context, scope, CLUSTER_NAME).is_ok_and(|name| name == cluster) {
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
