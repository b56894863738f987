//! What `lookup_options` says about a key: how to merge it, and what to convert it to.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::base::mutex::Locked;
use crate::base::value::pattern::Pattern;
use crate::base::value::{Map, Value};
use crate::base::yaml;

pub const KEY: &str = "lookup_options";

/// Finds a key's options. An exact name wins, and otherwise the first pattern that matches.
pub fn entry<'a>(options: &'a Map, key: &str) -> Result<Option<&'a Value>, String> {
    let mut found = options.get(key).filter(|entry| !entry.is_null());
    for (name, entry) in options.iter().filter(|(name, _)| name.starts_with('^')) {
        if found.is_none() && matches(name, key)? {
            found = Some(entry);
        }
    }
    if found.is_some_and(|entry| entry.as_map().is_none()) {
        log::warn!(
            "the {KEY} of '{key}' are ignored, because they are not a hash such as {{merge: deep}}"
        );
    }
    Ok(found)
}

/// Compiled patterns are cached, because every lookup tries every pattern.
fn matches(pattern: &str, key: &str) -> Result<bool, String> {
    static COMPILED: Mutex<BTreeMap<String, Pattern>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.locked();
    if !compiled.contains_key(pattern) {
        compiled.insert(pattern.to_owned(), Pattern::new(pattern)?);
    }
    Ok(compiled[pattern].matches(key))
}

/// Checks that a module gives options only to its own keys.
pub fn check_owner(options: &Map, module: &str) -> Result<(), String> {
    let prefix = format!("{module}::");
    for name in options.keys() {
        if !name.trim_start_matches('^').starts_with(&prefix) {
            return Err(format!(
                "the {KEY} of module {module} name '{name}', which does not start with {prefix}"
            ));
        }
    }
    Ok(())
}

pub fn is_sensitive(target: &Value) -> bool {
    target
        .items()
        .first()
        .and_then(Value::as_str)
        .is_some_and(|name| name.starts_with("Sensitive"))
}

/// Applies `convert_to`. `target` is a type's name, or a list of that and its arguments.
pub fn convert(value: Value, target: &Value) -> Result<Value, String> {
    let Some((name, arguments)) = target.items().split_first() else {
        return Ok(value);
    };
    let name = name.to_string();
    let text = value.as_str().map(|text| text.trim().to_lowercase());
    let scalar = match &text {
        Some(text) => yaml::typed(text),
        None => value.clone(),
    };
    let converted = match (name.split('[').next().unwrap_or_default(), &value) {
        ("Sensitive", _) => Some(Value::sensitive(value.clone())),
        ("String", Value::Null) => Some("".into()),
        ("String", _) => Some(value.to_string().into()),
        ("Integer" | "Numeric", Value::Bool(flag)) => Some(i32::from(*flag).into()),
        ("Integer", Value::Float(number)) => Some(Value::Int(*number as i128)),
        ("Integer", _) => scalar.as_int().map(Value::Int),
        ("Float", _) => scalar
            .as_number()
            .or_else(|| text?.parse().ok())
            .map(Value::Float),
        ("Numeric", _) => scalar.as_number().map(|_| scalar),
        ("Boolean", _) => text
            .map_or(scalar, Value::from)
            .to_boolean()
            .map(Value::Bool),
        ("Array", Value::Array(_)) | ("Hash", Value::Map(_)) => Some(value.clone()),
        ("Array", _) if arguments.first().is_some_and(Value::is_true) => {
            Some(vec![value.clone()].into())
        }
        ("Array", Value::Map(_)) => Some(
            value
                .entries()
                .map(|(key, member)| vec![key.into(), member.clone()])
                .collect(),
        ),
        ("Array", Value::String(text)) => Some(text.chars().map(String::from).collect()),
        ("Hash", Value::Array(items)) => pairs(items).map(Value::Map),
        _ => None,
    };
    converted.ok_or_else(|| {
        format!(
            "convert_to cannot make {name} of this {}",
            value.type_name()
        )
    })
}

/// Makes a map of `[[key, value], ...]` or of `[key, value, ...]`.
fn pairs(items: &[Value]) -> Option<Map> {
    let nested = items.iter().all(|item| matches!(item, Value::Array(_)));
    let pairs: Vec<&[Value]> = if nested {
        items.iter().map(Value::items).collect()
    } else {
        items.chunks(2).collect()
    };
    let mut map = Map::new();
    for pair in pairs {
        let [key, value] = pair else { return None };
        map.insert(key.to_string(), value.clone());
    }
    Some(map)
}
