//! Reads a compiled catalog as a list for the resource engine.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::compiler::Compiled;
use super::relations::{Relations, is_container};
use crate::base::text::list;
use crate::base::value::binary::Binary;
use crate::base::value::{Map, Value, map};
use crate::engine::resources::{self, Catalog, Form, Reported, Sources};

/// Attributes that have done their work in the compiler, or change nothing on a host.
const WITHOUT_EFFECT: [&str; 8] = [
    "require",
    "before",
    "subscribe",
    "notify",
    "alias",
    "tag",
    "loglevel",
    "hasrestart",
];
/// Attributes that the engine lacks, with the values that ask for what it does anyway.
const DEFAULT_VALUES: [(&str, &str); 6] = [
    ("noop", "false"),
    ("backup", "false"),
    ("hasstatus", "true"),
    ("links", "manage"),
    ("source_permissions", "ignore"),
    ("allowdupe", "false"),
];

/// The job for the engine, or else why only an agent can apply this catalog.
pub fn read(compiled: &Compiled, sources: &Sources, noop: bool) -> Result<Reported, String> {
    let declared = compiled.catalog.get("resources").items();
    let references: Vec<String> = declared
        .iter()
        .map(|it| format!("{}[{}]", it.get("type"), it.get("title")))
        .collect();
    let (containers, own): (Vec<_>, Vec<_>) = references
        .iter()
        .zip(declared)
        .partition(|(reference, _)| is_container(reference, compiled));

    let type_names = own
        .iter()
        .map(|(_, resource)| resource.get("type").to_string().to_lowercase());
    let foreign: BTreeSet<String> = type_names
        .filter(|name| !resources::has_type(name))
        .collect();
    if !foreign.is_empty() {
        return Err(format!("it has resources of type {}", list(foreign)));
    }
    for (reference, container) in &containers {
        // Puppet has passed these on to what a container holds, unless that is a class.
        if let Some(name) = ["noop", "schedule"]
            .iter()
            .find(|it| container.dig(&["parameters", it]).is_truthy())
        {
            return Err(format!("{reference} has the attribute '{name}'"));
        }
    }

    let relations = Relations::new(
        compiled,
        containers
            .iter()
            .map(|(reference, _)| reference.as_str())
            .collect(),
    );
    let mut items = Vec::new();
    let mut paths = HashMap::new();
    for (reference, resource) in own {
        let mut attributes = attributes_of(resource).map_err(|why| format!("{reference} {why}"))?;
        let (required, subscribed) = relations.of(reference);
        attributes.extend(map! {
            "require" => Value::from_iter(required),
            "subscribe" => Value::from_iter(subscribed),
        });
        items.push(map! {
            "type" => resource.get("type"),
            "title" => resource.get("title"),
            "parameters" => attributes,
        });
        paths.insert(reference.clone(), relations.containment_path(reference));
    }
    let catalog = Catalog::read(&items.into(), Form::Plain, sources, noop)
        .map_err(|error| error.msg.clone())?;
    Ok(Reported {
        catalog: Arc::new(catalog),
        compiled: compiled.catalog.clone(),
        containment_paths: paths,
        noop,
    })
}

fn attributes_of(resource: &Value) -> Result<Map, String> {
    let sensitive = resource.get("sensitive_parameters").texts();
    let mut attributes = Map::new();
    for (name, value) in resource.get("parameters").entries() {
        if WITHOUT_EFFECT.contains(&name.as_str())
            || DEFAULT_VALUES.contains(&(name, &value.to_string()))
        {
            continue;
        }
        let value = decode(value)?;
        attributes.insert(
            name.clone(),
            if sensitive.contains(name) {
                Value::sensitive(value)
            } else {
                value
            },
        );
    }
    // Any other word for a file's `ensure` is the target of a link.
    let is_file = resource.get("type").as_str() == Some("File");
    if is_file
        && let Some(target) = attributes
            .get("ensure")
            .filter(|it| it.to_string().contains('/'))
            .cloned()
    {
        attributes.extend(map! { "ensure" => "link", "target" => target });
    }
    Ok(attributes)
}

/// Reads Puppet's JSON for a value that is more than plain data.
fn decode(value: &Value) -> Result<Value, String> {
    let inner = value.get("__pvalue");
    match (value, value.get("__ptype").as_str()) {
        (Value::Array(items), _) => items.iter().map(decode).collect(),
        (_, None) => Ok(value.clone()),
        (_, Some("Sensitive")) => decode(inner).map(Value::sensitive),
        (_, Some("Binary")) => {
            let bytes = BASE64_STANDARD
                .decode(inner.to_string())
                .map_err(|why| why.to_string())?;
            Ok(Value::object(Binary(bytes)))
        }
        (_, Some(other)) => Err(format!("has a value of type {other}")),
    }
}
