//! Turns one call of `kubernetes::api` into an HTTP request.

use super::discovery::Resource;
use super::input::Request;
use super::legacy;
use super::path::{encoded, locate};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::kubernetes::manifest;

/// Builds the request for a call. `file` is the text of the file that holds the body.
pub fn build(
    parameters: &Value,
    file: &str,
    resources: &[Resource],
    noop: bool,
) -> Result<Request> {
    let verb = parameters.get("verb").as_str().unwrap_or("get");
    let (method, media) = method_and_media(verb, parameters.get("patch_type").as_str())?;
    let needs_name = matches!(verb, "replace" | "apply" | "patch" | "delete");
    let is_dry_run = noop && method != "GET";
    let mut body = body(parameters, file)?;
    let path = match parameters.get("path").as_str() {
        Some(path) => path.to_owned(),
        None => locate(parameters, &mut body, resources, verb, needs_name)?,
    };

    let mut request = Request {
        method,
        path,
        query: query(parameters, verb, is_dry_run),
        media: None,
        content: None,
        look_first: false,
    };
    if let Some(media) = media {
        if body.is_null() {
            return Err(Error::call(format!("{verb} needs a body")));
        }
        request.media = Some(media.to_owned());
        request.content = Some(body.to_json());
        request.look_first = needs_name;
    }
    Ok(request)
}

/// Returns a verb's HTTP method, and the media type of its body if it sends one.
fn method_and_media(
    verb: &str,
    patch_type: Option<&str>,
) -> Result<(&'static str, Option<&'static str>)> {
    let patch_media = match patch_type {
        Some("json") => "application/json-patch+json",
        Some("strategic") => "application/strategic-merge-patch+json",
        _ => "application/merge-patch+json",
    };
    match verb {
        "get" | "list" => Ok(("GET", None)),
        "create" => Ok(("POST", Some("application/json"))),
        "replace" => Ok(("PUT", Some("application/json"))),
        "apply" => Ok(("PATCH", Some("application/apply-patch+yaml"))),
        "patch" => Ok(("PATCH", Some(patch_media))),
        "delete" | "delete_collection" => Ok(("DELETE", None)),
        other => Err(Error::call(format!("no verb is named '{other}'"))),
    }
}

/// Builds the query string, without its `?`.
fn query(parameters: &Value, verb: &str, is_dry_run: bool) -> String {
    let mut options = parameters.get("query").to_map();
    if let Some(selector) = parameters.get("selector").as_str() {
        options.insert("labelSelector".into(), selector.into());
    }
    if verb == "apply" && !options.contains_key("fieldManager") {
        options.insert("fieldManager".into(), "keelbolt".into());
    }
    if is_dry_run {
        options.insert("dryRun".into(), "All".into());
    }
    let mut pairs = Vec::new();
    for (name, value) in &options {
        pairs.push(format!("{}={}", encoded(&name.into()), encoded(value)));
    }
    pairs.join("&")
}

/// Returns the path of the file, on the target, that holds the body. The parameter `body` is such
/// a path if it is one line of text, and not JSON.
pub fn body_file(parameters: &Value) -> Option<&str> {
    let text = parameters.get("body").as_str()?;
    if text.contains('\n') || text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    Some(text)
}

/// Reads the body from its file's text, or else from the parameter itself.
fn body(parameters: &Value, file: &str) -> Result<Value> {
    if let Some(path) = body_file(parameters) {
        return parse_object(file.trim_start_matches('\u{feff}'), path);
    }
    match parameters.get("body") {
        Value::String(text) if text.contains('\n') => parse_object(text, "body"),
        inline => legacy::inline(inline),
    }
}

/// Parses one object from JSON or YAML. `origin` names the text in errors.
fn parse_object(text: &str, origin: &str) -> Result<Value> {
    if manifest::documents(text, origin).is_ok_and(|objects| objects.len() > 1) {
        return Err(Error::file(
            origin,
            "it holds several objects, and a call takes one",
        ));
    }
    Value::from_json(text).or_else(|_| crate::base::yaml::parse(text, origin.as_ref()))
}
