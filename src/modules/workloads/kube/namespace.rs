//! `kube::namespace`.

use std::sync::Mutex;

use serde_json::json;

use super::delete::{Removal, remove};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::yaml::writer;
use crate::engine::plan::Context;
use crate::modules::workloads::changes::Change;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, merge_patch, to_value};
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{Id, diff};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{changes, names, object};

enum Action {
    Create,
    Read,
    Delete,
}

pub fn namespace(context: &Context, site: &Site) -> Result<Value> {
    let (manifest, action) = site.read_options(|options| {
        let manifest = read_manifest(options);
        let action = match options.choice("action", &["create", "read", "delete"]) {
            Some("read") => Action::Read,
            Some("delete") => Action::Delete,
            _ => Action::Create,
        };
        (manifest, action)
    })?;
    let cluster = Cluster::new(context, site);
    let id = Id::of(&manifest);
    let found = cluster.get(id.words())?;
    match action {
        Action::Create => create(&cluster, manifest, found.first()),
        Action::Read => show(&id, found.first()),
        Action::Delete => {
            let title = format!("delete {id}");
            remove(context, site, &title, &found, Removal::Delete)
        }
    }
}

/// The Namespace that the parameters `name` and `definition` describe.
fn read_manifest(options: &Fields) -> Json {
    let given_name = options.text("name");
    let mut manifest = object::namespace("");
    if let Some(definition) = options.map("definition") {
        merge_patch(&mut manifest, &definition);
    }
    let defined_name = Some(Id::of(&manifest).name).filter(|name| !name.is_empty());
    if given_name.is_some() && defined_name.is_some() && given_name != defined_name {
        options.problem("name", "differs from the definition's metadata.name");
    } else if manifest["kind"] != "Namespace" {
        options.problem("definition", "should be a Namespace");
    }
    let name = options.required("name", given_name.or(defined_name));
    if !name.is_empty()
        && let Some(why) = names::label_problem(&name)
    {
        options.problem("name", why);
    }
    merge_patch(&mut manifest, &json!({"metadata": {"name": name}}));
    manifest
}

fn create(cluster: &Cluster, manifest: Json, live: Option<&Json>) -> Result<Value> {
    let Cluster { context, site, .. } = cluster;
    let id = Id::of(&manifest);
    if live.is_some_and(|live| live["status"]["phase"] == "Terminating") {
        return Err(id.terminating_error());
    }
    let changes = changes::preview(cluster, &[manifest], &[])?;
    let changes: Vec<&Change> = changes.iter().collect();
    site.step(context, &format!("create {id}"), |log| {
        changes::apply(cluster, &changes, &Mutex::default(), log)
    })?;
    Ok(site.summary(context, &[]).into())
}

fn show(id: &Id, live: Option<&Json>) -> Result<Value> {
    let Some(live) = live else {
        let message = format!("there is no namespace '{}'", id.name);
        return Err(Error::new("kube/not-found", message));
    };
    let shown = to_value(diff::redacted(live));
    let mut answer = shown.to_map();
    answer.insert("_output".into(), writer::document(&shown).into());
    Ok(answer.into())
}
