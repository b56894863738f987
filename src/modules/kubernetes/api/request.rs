//! One call of `kubernetes::api`, as an HTTP request.

use super::discovery::Resource;
use super::legacy;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::manifest;

fn encoded(value: &Value) -> String {
    crate::engine::inventory::uri::encoded(&value.to_string())
}

/// A body that is one line of text, and no JSON, is the path of a file on the target.
pub fn body_file(parameters: &Value) -> Option<&str> {
    parameters
        .get("body")
        .as_str()
        .filter(|text| !text.contains('\n') && !text.trim_start().starts_with(['{', '[']))
}

fn body(parameters: &Value, file: &str) -> Result<Value> {
    let (text, origin) = match (body_file(parameters), parameters.get("body")) {
        (Some(path), _) => (file.trim_start_matches('\u{feff}'), path),
        (None, Value::String(text)) if text.contains('\n') => (text.as_str(), "body"),
        (None, inline) => return legacy::inline(inline),
    };
    if manifest::documents(text, origin).is_ok_and(|objects| objects.len() > 1) {
        return Err(Error::file(
            origin,
            "it holds several objects, and a call takes one",
        ));
    }
    Value::from_json(text).or_else(|_| crate::base::yaml::parse(text, origin.as_ref()))
}

/// `file` is the text of the body's file.
pub fn build(parameters: &Value, file: &str, resources: &[Resource], noop: bool) -> Result<Map> {
    let verb = parameters.get("verb").as_str().unwrap_or("get");
    let (method, media, needs_name, needs_body) =
        match (verb, parameters.get("patch_type").as_str()) {
            ("get" | "list", _) => ("GET", "", false, false),
            ("create", _) => ("POST", "json", false, true),
            ("replace", _) => ("PUT", "json", true, true),
            ("apply", _) => ("PATCH", "apply-patch+yaml", true, true),
            ("patch", Some("json")) => ("PATCH", "json-patch+json", true, true),
            ("patch", Some("strategic")) => ("PATCH", "strategic-merge-patch+json", true, true),
            ("patch", _) => ("PATCH", "merge-patch+json", true, true),
            ("delete", _) => ("DELETE", "", true, false),
            ("delete_collection", _) => ("DELETE", "", false, false),
            (other, _) => return Err(Error::call(format!("no verb is named '{other}'"))),
        };
    let mut query = parameters.get("query").to_map();
    query.extend(
        parameters
            .get("selector")
            .as_str()
            .map(|selector| ("labelSelector".into(), selector.into())),
    );
    if verb == "apply" {
        query
            .entry("fieldManager".into())
            .or_insert("keelbolt".into());
    }
    if noop && method != "GET" {
        query.insert("dryRun".into(), "All".into());
    }
    let query: Vec<String> = query
        .iter()
        .map(|(name, value)| format!("{}={}", encoded(&name.into()), encoded(value)))
        .collect();
    let mut body = body(parameters, file)?;
    let path = match parameters.get("path").as_str() {
        Some(path) => path.to_owned(),
        None => locate(parameters, &mut body, resources, verb, needs_name)?,
    };
    if needs_body && body.is_null() {
        return Err(Error::call(format!("{verb} needs a body")));
    }
    Ok(map! {
        "job" => "request", "method" => method, "path" => path, "query" => query.join("&"),
        "media" => needs_body.then(|| format!("application/{media}")), "content" => needs_body.then(|| body.to_json()),
        "look_first" => needs_body && needs_name,
    })
}

/// The object's path. What the parameters leave out is taken from the body, and the other way round.
fn locate(
    parameters: &Value,
    body: &mut Value,
    resources: &[Resource],
    verb: &str,
    needs_name: bool,
) -> Result<String> {
    let either = |name: &str, inner: &Value| {
        [parameters.get(name), inner]
            .into_iter()
            .find(|it| !it.is_null())
            .cloned()
    };
    let (name, namespace) = (
        either("name", body.get("metadata").get("name")),
        either("namespace", body.get("metadata").get("namespace")),
    );
    if verb == "delete_collection" && name.is_some() {
        return Err(Error::call("delete_collection takes no name")
            .hint("the verb delete deletes one object"));
    }
    let kind = either("kind", body.get("kind"))
        .ok_or_else(|| Error::call("a kind is needed, as a parameter or in the body"))?
        .to_string();
    let version = either("api_version", body.get("apiVersion")).map(|version| version.to_string());
    let resource = resources.iter().find(|it| {
        it.is_named(&kind)
            && version
                .as_ref()
                .is_none_or(|version| *version == it.api_version())
    });
    let resource = resource.ok_or_else(|| {
        let place = version
            .as_ref()
            .map(|version| format!(" in {version}"))
            .unwrap_or_default();
        let problem = Error::call(format!("this cluster serves no kind '{kind}'{place}"));
        match resources.iter().find(|it| it.is_named(&kind)) {
            Some(other) => problem.hint(format!("it is in {}", other.api_version())),
            None => problem.suggest(&kind, resources.iter().map(|it| &it.kind)),
        }
    })?;
    let subresource = parameters.get("subresource");
    if let (Value::Map(object), "create" | "replace" | "apply", true) = (
        &mut *body,
        verb,
        subresource.as_str().is_none_or(|it| it == "status"),
    ) {
        if parameters.get("legacy").is_true() {
            legacy::modernise(object, resource);
        }
        object
            .entry("apiVersion".into())
            .or_insert(resource.api_version().into());
        object
            .entry("kind".into())
            .or_insert(resource.kind.as_str().into());
        if let (Value::Map(metadata), Some(name)) = (
            object.entry("metadata".into()).or_insert(map! {}.into()),
            &name,
        ) {
            metadata
                .entry("name".into())
                .or_insert(name.to_string().into());
        }
    }
    let name = name.filter(|_| {
        !["list", "create", "delete_collection"].contains(&verb) || !subresource.is_null()
    });
    if needs_name && name.is_none() {
        return Err(Error::call(format!("{verb} needs a name")));
    }
    let namespace = (resource.namespaced && !parameters.get("all_namespaces").is_true())
        .then(|| namespace.unwrap_or_else(|| "default".into()));
    let parts = [
        namespace.as_ref().map(|_| "namespaces".into()),
        namespace,
        Some(resource.plural.as_str().into()),
        name,
        Some(subresource.clone()),
    ];
    let parts: Vec<String> = parts
        .iter()
        .flatten()
        .filter(|part| !part.is_null())
        .map(encoded)
        .collect();
    // An empty name would make it the whole collection.
    if parts.iter().any(|part| part.trim_matches('.').is_empty()) {
        return Err(Error::call(
            "a name, namespace or subresource is empty, or only dots",
        ));
    }
    Ok(format!("{}/{}", resource.base(), parts.join("/")))
}
