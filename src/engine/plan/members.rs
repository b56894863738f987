//! What plan code can ask of targets, results, errors and secrets, in either language.

use super::functions::Future;
use crate::base::error::Error;
use crate::base::value::{Object, Value};
use crate::engine::inventory::Target;
use crate::engine::task::{ResultSet, TargetResult};

/// Each type, and the members of it that take no argument.
pub const TYPES: [(&str, &[&str]); 9] = [
    (
        "Target",
        &[
            "name",
            "safe_name",
            "uri",
            "host",
            "port",
            "user",
            "password",
            "transport",
            "protocol",
            "config",
            "transport_config",
            "vars",
            "facts",
            "features",
            "groups",
            "target_alias",
            "plugin_hooks",
        ],
    ),
    (
        "Result",
        &[
            "target",
            "value",
            "ok",
            "status",
            "changed",
            "message",
            "error",
            "sensitive",
            "action",
            "to_data",
        ],
    ),
    (
        "ApplyResult",
        &[
            "target", "value", "ok", "status", "changed", "message", "error", "report", "catalog",
            "action", "to_data",
        ],
    ),
    (
        "ResultSet",
        &[
            "ok",
            "count",
            "len",
            "empty",
            "is_empty",
            "names",
            "targets",
            "results",
            "first",
            "changed",
            "ok_set",
            "error_set",
            "to_data",
        ],
    ),
    (
        "Error",
        &["kind", "msg", "message", "details", "issue_code"],
    ),
    ("Sensitive", &["unwrap"]),
    ("Future", &["state"]),
    // What a module gives a plan only so that the plan can pass it back.
    ("Handle", &[]),
    ("Binary", &[]),
];

/// The members of every type.
pub fn names() -> impl Iterator<Item = &'static str> {
    TYPES
        .iter()
        .flat_map(|(_, names)| names.iter().copied())
        .chain(["find"])
}

/// The value of a member, or `None` if the value has no such member.
pub fn member(value: &Value, name: &str) -> Option<Value> {
    if let Value::Sensitive(secret) = value
        && name == "unwrap"
    {
        return Some(secret.as_ref().clone());
    }
    if let Some(target) = value.downcast::<Target>() {
        return of_target(target, name);
    }
    if let Some(result) = value.downcast::<TargetResult>() {
        return of_result(result, name);
    }
    if let Some(set) = value.downcast::<ResultSet>() {
        return of_set(set, name);
    }
    if let Some(error) = value.downcast::<Error>() {
        return of_error(error, name);
    }
    match value.downcast::<Future>() {
        Some(future) if name == "state" => Some(future.state().into()),
        _ => None,
    }
}

/// `result["key"]` and `set[0]`. Null if the key or position is absent.
pub fn index(value: &Value, key: &Value) -> Option<Value> {
    if let Some(result) = value.downcast::<TargetResult>()
        && let Some(key) = key.as_str()
    {
        return Some(result.member(key));
    }
    let set = value.downcast::<ResultSet>()?;
    let at = key.as_int()?;
    let from_start = if at < 0 { at + set.len() as i128 } else { at };
    let result = usize::try_from(from_start).ok().and_then(|at| set.get(at));
    Some(result.cloned().map(Value::object).into())
}

/// `set.find("name")`.
pub fn find(set: &ResultSet, name: &str) -> Value {
    set.iter()
        .find(|result| result.target.name == name)
        .cloned()
        .map(Value::object)
        .into()
}

fn of_target(target: &Target, name: &str) -> Option<Value> {
    let profile = target.profile();
    Some(match name {
        "name" => target.name.clone().into(),
        "safe_name" => target.safe_name.clone().into(),
        "uri" => target.uri.clone().into(),
        "host" | "port" | "user" | "password" => target.option(name),
        "transport" => profile.transport.clone().into(),
        "protocol" => target.protocol().into(),
        "config" => profile.data.config.clone().into(),
        "transport_config" => profile.options.clone().into(),
        "vars" => profile.data.vars.clone().into(),
        "facts" => profile.data.facts.clone().into(),
        "features" => profile.data.features.clone().into(),
        "plugin_hooks" => profile.data.plugin_hooks.clone().into(),
        "groups" => profile.groups.clone().into(),
        "target_alias" => target.aliases.clone().into(),
        _ => return None,
    })
}

fn of_result(result: &TargetResult, name: &str) -> Option<Value> {
    Some(match name {
        "target" => (&result.target).into(),
        "value" => result.whole_value(),
        "ok" => result.ok().into(),
        "status" => result.status().into(),
        "changed" => result.changed().into(),
        "message" => result.value.get("_output").clone(),
        "error" => result.error().map(Value::object).into(),
        "sensitive" => result.value.get("_sensitive").clone(),
        "report" if result.action == "apply" => result.report().into(),
        "catalog" if result.action == "apply" => result
            .value
            .get("_sensitive")
            .reveal()
            .get("catalog")
            .clone(),
        "action" => result.action.into(),
        "to_data" => result.to_data(),
        _ => return None,
    })
}

fn of_set(set: &ResultSet, name: &str) -> Option<Value> {
    Some(match name {
        "ok" => set.ok().into(),
        "count" | "len" => set.len().into(),
        "empty" | "is_empty" => set.is_empty().into(),
        "names" => set.iter().map(|result| &result.target.name).collect(),
        "targets" => set.iter().map(|result| &result.target).collect(),
        "results" => set.iter().cloned().map(Value::object).collect(),
        "first" => set.first().cloned().map(Value::object).into(),
        "changed" => set.iter().any(TargetResult::changed).into(),
        "ok_set" => Value::object(set.filter(TargetResult::ok)),
        "error_set" => Value::object(set.filter(|result| !result.ok())),
        "to_data" => set.to_data(),
        _ => return None,
    })
}

fn of_error(error: &Error, name: &str) -> Option<Value> {
    Some(match name {
        "kind" => error.kind.clone().into(),
        "msg" | "message" => error.msg.clone().into(),
        "details" => error.details.clone().into(),
        "issue_code" => error.issue_code.clone().into(),
        _ => return None,
    })
}
