//! The old module's `swagger_k8s_*` tasks, as calls of `kubernetes::api`.

use super::discovery::Resource;
use super::operation::Operation;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};

/// The old parameters that become options of the query.
const QUERY: [&str; 15] = [
    "pretty",
    "dry_run",
    "field_manager",
    "field_selector",
    "label_selector",
    "limit",
    "continue",
    "resource_version",
    "timeout_seconds",
    "grace_period_seconds",
    "orphan_dependents",
    "propagation_policy",
    "export",
    "exact",
    "include_uninitialized",
];
/// The old parameters that `kubernetes::api` takes under the same names.
const KEPT: [&str; 6] = ["kube_api", "token", "ca_file", "name", "namespace", "body"];

/// Returns the part of a task's name that follows `swagger_k8s_`. The name may start with `k8s::`,
/// the module's earlier name, which the old examples use.
pub fn operation(task: &str) -> Option<&str> {
    task.strip_prefix("kubernetes::")
        .or(task.strip_prefix("k8s::"))?
        .strip_prefix("swagger_k8s_")
}

/// Reads the old inline form, in which `=>` stands for a colon and `;` for a comma. Any other value
/// is returned as it is.
pub fn inline(value: &Value) -> Result<Value> {
    let text = value.as_str().unwrap_or_default();
    if !text.trim_start().starts_with(['{', '[']) {
        return Ok(value.clone());
    }
    let mut flow = String::new();
    let mut open_quote = None;
    for character in text.chars() {
        if let Some(quote) = open_quote {
            let is_escaped = quote == '"' && flow.ends_with('\\');
            if character == quote && !is_escaped {
                open_quote = None;
            }
            flow.push(character);
            continue;
        }
        match character {
            ';' => flow.push(','),
            '>' if flow.ends_with('=') => {
                flow.pop();
                flow.push_str(": ");
            }
            '\'' | '"' => {
                open_quote = Some(character);
                flow.push(character);
            }
            _ => flow.push(character),
        }
    }
    crate::base::yaml::parse(&flow, "an inline value".as_ref())
}

/// Translates a call of an old task into the parameters of `kubernetes::api` that mean the same.
pub fn translate(operation: &str, given: &Map, resources: &[Resource]) -> Result<Map> {
    let mut parameters = Map::new();
    let mut query = Map::new();
    let mut object = Map::new();
    let is_deletion = operation.starts_with("delete_");
    for (name, value) in given {
        let name = name.as_str();
        if name == "apiversion" || name == "kind" {
            continue;
        }
        // The old module's own example of a deletion has such metadata.
        if is_deletion && name == "metadata" && only_repeats(&inline(value)?, given) {
            continue;
        }
        if KEPT.contains(&name) {
            parameters.insert(name.into(), value.clone());
        } else if QUERY.contains(&name) {
            query.insert(camel_case(name), value.clone());
        } else if is_deletion && !name.starts_with('_') {
            // A deletion sends no body, so it would go ahead without this parameter.
            let problem = format!("swagger_k8s_{operation} takes no parameter '{name}'");
            return Err(Error::call(problem).suggest(name, QUERY));
        } else {
            object.insert(camel_case(name), inline(value)?);
        }
    }

    let operation = Operation::parse(operation);
    if operation.is_discovery() {
        let path = operation.discovery_path(resources)?;
        parameters.extend(map! { "verb" => "get", "path" => path });
        return Ok(parameters);
    }
    let (resource, subresource) = operation.resource(resources)?;
    parameters.extend(map! {
        "verb" => operation.api_verb(),
        "api_version" => resource.api_version(),
        "kind" => &resource.kind,
        "query" => query,
        "legacy" => true,
        "subresource" => subresource,
        "all_namespaces" => operation.is_for_all_namespaces(),
    });
    if !object.is_empty() && !parameters.contains_key("body") {
        parameters.insert("body".into(), object.into());
    }
    Ok(parameters)
}

/// Turns `label_selector` into `labelSelector`.
fn camel_case(name: &str) -> String {
    let mut camel = String::new();
    let mut starts_word = false;
    for character in name.chars() {
        if character == '_' {
            starts_word = true;
        } else if starts_word {
            camel.extend(character.to_uppercase());
            starts_word = false;
        } else {
            camel.push(character);
        }
    }
    camel
}

/// Whether the metadata says nothing but the name and the namespace that are given beside it.
fn only_repeats(metadata: &Value, given: &Map) -> bool {
    let repeats = |(key, value): (&String, &Value)| {
        matches!(key.as_str(), "name" | "namespace") && given.get(key) == Some(value)
    };
    metadata
        .as_map()
        .is_some_and(|members| members.iter().all(repeats))
}

/// Gives an object the resource's `apiVersion`, and gives a workload without a selector one that
/// matches its pods' labels. The beta APIs added that selector themselves.
pub fn modernise(object: &mut Map, resource: &Resource) {
    object.insert("apiVersion".into(), resource.api_version().into());
    if resource.group != "apps" {
        return;
    }
    let Some(Value::Map(spec)) = object.get_mut("spec") else {
        return;
    };
    let Some(template) = spec.get("template") else {
        return;
    };
    let labels = template.dig(&["metadata", "labels"]).clone();
    if !labels.is_null() && !spec.contains_key("selector") {
        spec.insert("selector".into(), map! { "matchLabels" => labels }.into());
    }
}
