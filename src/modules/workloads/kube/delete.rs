//! `kube::stop` and `kube::delete`.

use super::find::required_word;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{BY_HAND, Id, Owner, SCALABLE};
use crate::modules::workloads::site::{ChangeLog, Site};
use crate::modules::workloads::{changes, names, object, rollout, wait};

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// Scales the objects to no pods, and then deletes them.
    Stop,
    Delete,
}

pub fn stop(context: &Context, site: &Site) -> Result<Value> {
    remove_named(context, site, Removal::Stop)
}

pub fn delete(context: &Context, site: &Site) -> Result<Value> {
    remove_named(context, site, Removal::Delete)
}

/// Removes the objects that the plan's parameters name.
fn remove_named(context: &Context, site: &Site, removal: Removal) -> Result<Value> {
    let (resource, name) = site.read_options(|options| {
        let resource = required_word(options, "resource");
        let name = options.valid("name", names::word_problem);
        (resource, name)
    })?;
    let takes_all = site.is_set("all");
    if name.is_some() == takes_all {
        return Err(Error::usage("give either name=NAME or all=true"));
    }
    let cluster = Cluster::new(context, site);
    let namespace = cluster.namespace()?;
    let mut words = vec![format!("--namespace={namespace}"), resource.clone()];
    if let Some(name) = name {
        words.push(name);
    }
    let found = cluster.get(words)?;
    for id in found.iter().map(Id::of) {
        if takes_all && id.namespace.is_empty() {
            let message = format!(
                "all=true is for one namespace, and a {} is in none",
                id.kind
            );
            return Err(Error::usage(message).hint("give name=NAME"));
        }
    }
    let title = match removal {
        Removal::Stop => format!("stop {resource}"),
        Removal::Delete => format!("delete {resource}"),
    };
    remove(context, site, &title, &found, removal)
}

/// Asks the user, removes these objects of the server's, and returns the plan's value.
pub fn remove(
    context: &Context,
    site: &Site,
    title: &str,
    found: &[Json],
    removal: Removal,
) -> Result<Value> {
    if found.is_empty() {
        let note = "Nothing of that kind and name is there.".to_owned();
        return Ok(site.summary(context, &[note]).into());
    }
    let deletions: Vec<String> = found.iter().map(object::describe_deletion).collect();
    site.confirm_deletions(context, &deletions)?;

    let cluster = Cluster::new(context, site);
    site.step(context, title, |log| {
        if removal == Removal::Stop {
            end_pods(&cluster, found, log)?;
        }
        changes::delete(&cluster, found, site.wait_timeout(), log)
    })?;

    let mut notes = Vec::new();
    for object in found {
        if let Some(Owner { module, .. }) = Owner::of(object)
            && module != BY_HAND
        {
            let id = Id::of(object);
            notes.push(format!(
                "{id} came from data: the next {module}::deploy makes it again."
            ));
        }
    }
    Ok(site.summary(context, &notes).into())
}

/// Scales those of the objects that have replicas to none.
fn end_pods(cluster: &Cluster, objects: &[Json], log: &mut ChangeLog) -> Result<()> {
    let mut scalable = objects.to_vec();
    scalable.retain(|object| Id::of(object).is(&SCALABLE));
    for object in &scalable {
        rollout::scale(cluster, object, Size::To(0), log)?;
    }
    if let Some(seconds) = cluster.site.wait_timeout() {
        wait::until_ready(cluster, &scalable, seconds)?;
    }
    Ok(())
}
