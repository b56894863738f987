//! The `terraform` plugin: one target for each matching resource instance in a state.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::localhost::Localhost;
use super::{decode, failed, failure};
use crate::base::error::Result;
use crate::base::files;
use crate::base::value::pattern::Pattern;
use crate::base::value::{Map, Value};
use crate::engine::project::Project;
use crate::engine::transport::quote::quote;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    dir: PathBuf,
    resource_type: String,
    target_mapping: Value,
    state: Option<PathBuf>,
    backend: Option<String>,
}

pub fn targets(project: &Project, localhost: &Localhost, options: Map) -> Result<Value> {
    let options: Options = decode(options)?;
    let mapping = &options.target_mapping;
    if mapping.get("name").is_null() && mapping.get("uri").is_null() {
        return Err(failed("'target_mapping' needs a 'name' or a 'uri'"));
    }
    let wanted = Pattern::new(&options.resource_type).map_err(failed)?;
    let folder = files::expand(&options.dir, &project.root);
    let file_name = options.state.as_deref();
    let file = folder.join(file_name.unwrap_or(Path::new("terraform.tfstate")));
    let state = if options.backend.as_deref() == Some("remote") {
        pull_state(localhost, &folder)?
    } else if file.exists() {
        files::read_json(&file).map_err(failure)?
    } else {
        log::warn!(
            "{} does not exist, so the terraform plugin gives no targets",
            file.display()
        );
        return Ok(Value::Array(Vec::new()));
    };
    let mut targets = Vec::new();
    for (address, attributes) in instances(&state)? {
        if wanted.matches(&address) {
            targets.push(fill(mapping, attributes).map_err(|error| error.within(address))?);
        }
    }
    Ok(Value::Array(targets))
}

fn pull_state(localhost: &Localhost, folder: &Path) -> Result<Value> {
    let command = format!(
        "cd {} && terraform state pull",
        quote(&folder.to_string_lossy())
    );
    let text = localhost
        .stdout(&command)
        .map_err(|error| error.within("terraform state pull"))?;
    Value::from_json(&text)
        .map_err(|why| failed(format!("terraform state pull gave no state: {why}")))
}

/// Each instance's `type.name[.index]`, and its attributes.
fn instances(state: &Value) -> Result<Vec<(String, &Value)>> {
    let version = state
        .get("version")
        .as_int()
        .ok_or_else(|| failed("this is not a state: it has no 'version'"))?;
    let mut found = Vec::new();
    if version < 4 {
        for module in state.get("modules").items() {
            for (address, resource) in module.get("resources").entries() {
                found.push((address.clone(), resource.dig(&["primary", "attributes"])));
            }
        }
        return Ok(found);
    }
    for resource in state.get("resources").items() {
        for instance in resource.get("instances").items() {
            let parts = [
                resource.get("type"),
                resource.get("name"),
                instance.get("index_key"),
            ];
            let address: Vec<String> = parts
                .into_iter()
                .filter(|it| !it.is_null())
                .map(Value::to_string)
                .collect();
            let nested = instance.get("attributes").present();
            found.push((
                address.join("."),
                nested.unwrap_or(instance.get("attributes_flat")),
            ));
        }
    }
    Ok(found)
}

/// Replaces each string in `mapping` by the attribute that it names.
fn fill(mapping: &Value, attributes: &Value) -> Result<Value> {
    match mapping {
        Value::String(path) => attribute(attributes, path).cloned().ok_or_else(|| {
            let hint = "each string in 'target_mapping' names an attribute; \
                        put fixed values in the group's config";
            failed(format!("it has no attribute '{path}'")).hint(hint)
        }),
        Value::Array(items) => items.iter().map(|item| fill(item, attributes)).collect(),
        Value::Map(map) => {
            let mut filled = Map::new();
            for (key, member) in map {
                filled.insert(key.clone(), fill(member, attributes)?);
            }
            Ok(Value::Map(filled))
        }
        other => Err(failed(format!(
            "'target_mapping' holds {other}, which is not an attribute's name"
        ))),
    }
}

/// The attribute at a dotted path, unless it is absent or null.
fn attribute<'a>(attributes: &'a Value, path: &str) -> Option<&'a Value> {
    // Old states hold each whole path as one key.
    if let Some(flat) = attributes.as_map()?.get(path) {
        return flat.present();
    }
    let mut value = attributes;
    for segment in path.split('.') {
        value = match value {
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?)?,
            other => other.get(segment),
        };
    }
    value.present()
}
