//! Finds the path, on the API server, of the object or the collection that a call names.

use super::discovery::Resource;
use super::legacy;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};

/// Encodes a value for use in a URL.
pub fn encoded(value: &Value) -> String {
    crate::engine::inventory::uri::encoded(&value.to_string())
}

/// Returns the path for a call. What the parameters leave out is taken from the body, and what the
/// body leaves out is filled in from the parameters.
pub fn locate(
    parameters: &Value,
    body: &mut Value,
    resources: &[Resource],
    verb: &str,
    needs_name: bool,
) -> Result<String> {
    let parameter_or_body = |parameter: &str, in_body: &[&str]| {
        let given = parameters.get(parameter).present();
        given.or(body.dig(in_body).present()).cloned()
    };
    let mut name = parameter_or_body("name", &["metadata", "name"]);
    let namespace = parameter_or_body("namespace", &["metadata", "namespace"]);
    let kind = parameter_or_body("kind", &["kind"]);
    let version = parameter_or_body("api_version", &["apiVersion"]).map(|it| it.to_string());
    let subresource = parameters.get("subresource");

    if verb == "delete_collection" && name.is_some() {
        let problem = Error::call("delete_collection takes no name");
        return Err(problem.hint("the verb delete deletes one object"));
    }
    let Some(kind) = kind else {
        return Err(Error::call(
            "a kind is needed, as a parameter or in the body",
        ));
    };
    let resource = find_resource(resources, &kind.to_string(), version.as_deref())?;

    let sends_whole_object = matches!(verb, "create" | "replace" | "apply")
        && matches!(subresource.as_str(), None | Some("status"));
    if sends_whole_object && let Value::Map(object) = body {
        if parameters.get("legacy").is_true() {
            legacy::modernise(object, resource);
        }
        fill_in(object, resource, name.as_ref());
    }

    let is_on_collection = matches!(verb, "list" | "create" | "delete_collection");
    if is_on_collection && subresource.is_null() {
        name = None;
    }
    if needs_name && name.is_none() {
        return Err(Error::call(format!("{verb} needs a name")));
    }

    let mut parts: Vec<Value> = Vec::new();
    if resource.namespaced && !parameters.get("all_namespaces").is_true() {
        parts.push("namespaces".into());
        parts.push(namespace.unwrap_or_else(|| "default".into()));
    }
    parts.push(resource.plural.as_str().into());
    if let Some(name) = name {
        parts.push(name);
    }
    if !subresource.is_null() {
        parts.push(subresource.clone());
    }
    join(resource, &parts)
}

/// Finds the resource of this kind. With no version, it is the one that the server prefers.
fn find_resource<'a>(
    resources: &'a [Resource],
    kind: &str,
    version: Option<&str>,
) -> Result<&'a Resource> {
    for resource in resources {
        if resource.is_named(kind) && version.is_none_or(|it| it == resource.api_version()) {
            return Ok(resource);
        }
    }
    let place = match version {
        Some(version) => format!(" in {version}"),
        None => String::new(),
    };
    let problem = Error::call(format!("this cluster serves no kind '{kind}'{place}"));
    match resources.iter().find(|it| it.is_named(kind)) {
        Some(other) => Err(problem.hint(format!("it is in {}", other.api_version()))),
        None => Err(problem.suggest(kind, resources.iter().map(|it| &it.kind))),
    }
}

/// Gives an object the `apiVersion`, the `kind` and the name that it lacks.
fn fill_in(object: &mut Map, resource: &Resource, name: Option<&Value>) {
    object
        .entry("apiVersion".into())
        .or_insert(resource.api_version().into());
    object
        .entry("kind".into())
        .or_insert(resource.kind.as_str().into());
    let metadata = object.entry("metadata".into()).or_insert(Map::new().into());
    if let Value::Map(metadata) = metadata
        && let Some(name) = name
    {
        metadata
            .entry("name".into())
            .or_insert(name.to_string().into());
    }
}

/// Joins the parts of a path. It refuses an empty part, because a path with an empty name is that
/// of the whole collection.
fn join(resource: &Resource, parts: &[Value]) -> Result<String> {
    let parts: Vec<String> = parts.iter().map(encoded).collect();
    if parts.iter().any(|part| part.trim_matches('.').is_empty()) {
        return Err(Error::call(
            "a name, namespace or subresource is empty, or only dots",
        ));
    }
    Ok(format!("{}/{}", resource.base(), parts.join("/")))
}
