//! Reads a target's Hiera data.

use indexmap::IndexMap;

use crate::base::error::Result;
use crate::base::value::{Map, map};
use crate::engine::hiera::Scope;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::workloads::fields::{Fields, Problems};
use crate::modules::workloads::json::{entries, to_json};

/// The names in the map `key` of a target's data. There are none if the data cannot be read, since
/// an undeploy has to work even then.
pub fn declared_names(context: &Context, target: &Target, prefix: &str, key: &str) -> Vec<String> {
    let read_names = |data: &Fields| {
        data.allow_others();
        let mut names = Vec::new();
        for (name, entry) in entries(data.any(key)) {
            if !entry.is_null() {
                names.push(name.clone());
            }
        }
        names
    };
    read_data(context, target, prefix, read_names).unwrap_or_default()
}

/// Reads every key of the target's data that starts with `prefix`.
pub fn read_data<T>(
    context: &Context,
    target: &Target,
    prefix: &str,
    read: impl FnOnce(&Fields) -> T,
) -> Result<T> {
    let hiera = context.session.hiera()?;
    let gather = |target: &Target, scope: Scope| {
        let mut view = hiera.node(keeping_placeholders(target, &scope));
        let mut values = Map::new();
        let mut origins = IndexMap::new();
        for key in view.own_keys()? {
            let Some(name) = key.strip_prefix(prefix) else {
                continue;
            };
            let answer = view.lookup_whole(&key)?;
            origins.insert(key.clone(), answer.sources().join(", "));
            values.insert(name.to_owned(), answer.value.unwrap_or_default());
        }
        Ok((to_json(&values.into())?, origins))
    };
    let (values, origins) = context
        .session
        .with_scopes(std::slice::from_ref(target), gather)
        .remove(0)?;
    let problems = Problems::with_origins(origins);
    let typed = problems.read(prefix, &values, read);
    problems.finish(typed)
}

/// The target's scope, with a variable for each placeholder of overrides that gives the placeholder
/// back. Otherwise Hiera would interpolate the placeholders, and leave nothing of them.
fn keeping_placeholders(target: &Target, scope: &Scope) -> Scope {
    let profile = target.profile();
    let id = |name: &str| map! { "id" => format!("%{{{name}.id}}") };
    let mut vars = map! {
        "deployment" => id("deployment"),
        "node" => id("node"),
        "instance" => id("instance"),
        "management_ip" => "%{management_ip}",
    };
    vars.retain(|name, _| !profile.data.facts.contains_key(name));
    vars.extend(profile.data.vars.clone());
    let gathered = scope.variable("facts").unwrap_or_default();
    Scope::node(
        &target.safe_name,
        &profile.groups,
        &vars,
        &profile.data.facts,
        gathered.as_map(),
    )
}
