//! The old module's `swagger_k8s_*` tasks, as calls of `kubernetes::api`.

use super::discovery::Resource;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};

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
const KEPT: [&str; 6] = ["kube_api", "token", "ca_file", "name", "namespace", "body"];

/// What follows `swagger_k8s_`. The old examples have the module's earlier name, `k8s`.
pub fn operation(task: &str) -> Option<&str> {
    task.strip_prefix("kubernetes::")
        .or(task.strip_prefix("k8s::"))?
        .strip_prefix("swagger_k8s_")
}

fn camel(name: &str) -> String {
    let capital = |word: &str| {
        word.chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(word.chars().skip(1))
            .collect::<String>()
    };
    name.split('_')
        .enumerate()
        .map(|(at, word)| {
            if at == 0 {
                word.to_owned()
            } else {
                capital(word)
            }
        })
        .collect()
}

/// Reads the old inline form, in which `=>` stands for a colon and `;` for a comma.
pub fn inline(value: &Value) -> Result<Value> {
    let Some(text) = value
        .as_str()
        .filter(|text| text.trim_start().starts_with(['{', '[']))
    else {
        return Ok(value.clone());
    };
    let (mut flow, mut quote) = (String::new(), None);
    for character in text.chars() {
        match (quote, character) {
            (None, ';') => flow.push(','),
            (None, '>') if flow.ends_with('=') => flow.replace_range(flow.len() - 1.., ": "),
            _ => flow.push(character),
        }
        let is_escaped = quote == Some('"') && flow.ends_with("\\\"");
        quote = if quote == Some(character) && !is_escaped {
            None
        } else {
            quote.or(Some(character).filter(|c| "'\"".contains(*c)))
        };
    }
    crate::base::yaml::parse(&flow, "an inline value".as_ref())
}

/// The parameters of `kubernetes::api` that mean the same.
pub fn translate(operation: &str, given: &Map, resources: &[Resource]) -> Result<Map> {
    let (mut parameters, mut query, mut object) = (Map::new(), Map::new(), Map::new());
    for (name, value) in given {
        match name.as_str() {
            "apiversion" | "kind" => {}
            name if KEPT.contains(&name) => drop(parameters.insert(name.into(), value.clone())),
            name if QUERY.contains(&name) => drop(query.insert(camel(name), value.clone())),
            // The old module's own example of a deletion has this.
            "metadata"
                if operation.starts_with("delete_") && only_repeats(&inline(value)?, given) => {}
            // A deletion sends no body, so it would go ahead without this.
            name if operation.starts_with("delete_") && !name.starts_with('_') => {
                let problem = Error::call(format!(
                    "swagger_k8s_{operation} takes no parameter '{name}'"
                ));
                return Err(problem.suggest(name, QUERY));
            }
            name => drop(object.insert(camel(name), inline(value)?)),
        }
    }
    let (verb, rest) = operation.split_once('_').unwrap_or((operation, ""));
    let words: Vec<&str> = rest.split('_').collect();
    let is_version = |word: &&str| {
        word.strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let at = words.iter().position(is_version);
    let (group, version, tail) = at.map_or((words.concat(), "", String::new()), |at| {
        (words[..at].concat(), words[at], words[at + 1..].concat())
    });
    let squashed = |it: &Resource| {
        if it.group.is_empty() {
            "core".into()
        } else {
            it.group.trim_end_matches(".k8s.io").replace('.', "")
        }
    };
    let unknown = || {
        Error::call(format!(
            "this cluster serves nothing that swagger_k8s_{operation} names"
        ))
        .hint("kubernetes::api takes any verb and kind")
    };
    if verb == "get" {
        let member = |group: &str| {
            resources
                .iter()
                .find(|it| squashed(it) == group && (version.is_empty() || it.version == version))
                .ok_or_else(unknown)
        };
        let path = match (group.as_str(), group.strip_suffix("apigroup")) {
            ("apiversions", _) => "/apis".into(),
            ("coreapiversions", _) => "/api".into(),
            ("codeversion", _) => "/version".into(),
            (_, Some(group)) => format!("/apis/{}", member(group)?.group),
            (group, None) => member(group)?.base(),
        };
        parameters.extend(map! { "verb" => "get", "path" => path });
        return Ok(parameters);
    }

    let noun = tail
        .trim_start_matches("collection")
        .trim_end_matches("forallnamespaces");
    let noun = noun.strip_prefix("namespaced").unwrap_or(noun);
    let fits = |it: &'_ Resource| {
        let rest = noun.strip_prefix(&it.kind.to_lowercase())?;
        (rest.is_empty() || it.subresources.iter().any(|sub| sub == rest)).then(|| rest.to_owned())
    };
    // Most of the old names are of beta APIs that have since moved: `extensions` went to several groups.
    let rank = |it: &Resource| (squashed(it) != group, it.version != version);
    let candidates = resources
        .iter()
        .filter(|it| squashed(it) == group || group == "extensions");
    let (resource, subresource) = candidates
        .filter_map(|it| Some((it, fits(it)?)))
        .min_by_key(|(it, _)| rank(it))
        .ok_or_else(unknown)?;
    if rank(resource) != (false, false) {
        log::warn!(
            "{group}/{version} no longer serves {}, so {} is used",
            resource.kind,
            resource.api_version()
        );
    }
    let verb = match verb {
        "read" => "get",
        "delete" if tail.starts_with("collection") => "delete_collection",
        other => other,
    };
    parameters.extend(map! {
        "verb" => verb, "api_version" => resource.api_version(), "kind" => &resource.kind, "query" => query, "legacy" => true,
        "subresource" => Some(subresource).filter(|name| !name.is_empty()), "all_namespaces" => tail.ends_with("forallnamespaces"),
    });
    if !object.is_empty() && !parameters.contains_key("body") {
        parameters.insert("body".into(), object.into());
    }
    Ok(parameters)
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

/// What the beta APIs did for an object by themselves.
pub fn modernise(object: &mut Map, resource: &Resource) {
    object.insert("apiVersion".into(), resource.api_version().into());
    if let (true, Some(Value::Map(spec))) = (resource.group == "apps", object.get_mut("spec")) {
        let labels = spec
            .get("template")
            .map(|template| template.get("metadata").get("labels").clone())
            .filter(|labels| !labels.is_null());
        if let (Some(labels), false) = (labels, spec.contains_key("selector")) {
            spec.insert("selector".into(), map! { "matchLabels" => labels }.into());
        }
    }
}
