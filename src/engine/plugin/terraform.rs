//! The `terraform` plugin: one target for each matching resource instance in a state.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::localhost::Localhost;
use super::{decode, failed, failure};
use crate::base::error::{Error, Result};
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
    let file = folder.join(
        options
            .state
            .as_deref()
            .unwrap_or(Path::new("terraform.tfstate")),
    );
    let state = if options.backend.as_deref() == Some("remote") {
        let text = localhost.stdout(&format!(
            "cd {} && terraform state pull",
            quote(&folder.to_string_lossy())
        ));
        let text = text.map_err(|error| error.within("terraform state pull"))?;
        Value::from_json(&text)
            .map_err(|why| failed(format!("terraform state pull gave no state: {why}")))?
    } else if file.exists() {
        files::read_json(&file).map_err(failure)?
    } else {
        log::warn!(
            "{} does not exist, so the terraform plugin gives no targets",
            file.display()
        );
        return Ok(Value::Array(Vec::new()));
    };
    let matching = instances(&state)?
        .into_iter()
        .filter(|(address, _)| wanted.matches(address));
    matching
        .map(|(address, attributes)| {
            fill(mapping, attributes).map_err(|error| error.within(address))
        })
        .collect()
}

/// Each instance's `type.name[.index]`, and its attributes.
fn instances(state: &Value) -> Result<Vec<(String, &Value)>> {
    let version = state
        .get("version")
        .as_int()
        .ok_or_else(|| failed("this is not a state: it has no 'version'"))?;
    if version < 4 {
        let resources = state
            .get("modules")
            .items()
            .iter()
            .flat_map(|module| module.get("resources").entries());
        return Ok(resources
            .map(|(address, it)| (address.clone(), it.get("primary").get("attributes")))
            .collect());
    }
    let mut found = Vec::new();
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
            let hint = "each string in 'target_mapping' names an attribute; put fixed values in the group's config";
            failed(format!("it has no attribute '{path}'")).hint(hint)
        }),
        Value::Array(items) => items.iter().map(|item| fill(item, attributes)).collect(),
        Value::Map(map) => {
            let members = map.iter().map(|(key, member)| Ok::<_, Error>((key.clone(), fill(member, attributes)?)));
            members.collect::<Result<_>>().map(Value::Map)
        }
        other => Err(failed(format!("'target_mapping' holds {other}, which is not an attribute's name"))),
    }
}

fn attribute<'a>(attributes: &'a Value, path: &str) -> Option<&'a Value> {
    let member = |value: &'a Value, segment: &str| match value {
        Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
        _ => Some(value.get(segment)),
    };
    // Old states hold each whole path as one key.
    let flat = attributes.as_map()?.get(path);
    flat.or_else(|| path.split('.').try_fold(attributes, member))
        .filter(|value| !value.is_null())
}
