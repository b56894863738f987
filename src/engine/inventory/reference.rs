//! `_plugin` references: maps that stand for a plugin's answer.

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};

/// An answer may hold further references, up to this many times.
const MAX_DEPTH: usize = 16;

/// Answers references. The plugins live higher up, because some of them run tasks.
pub trait Plugins: Send + Sync {
    /// `reference` holds `_plugin`, and no references of its own.
    fn answer(&self, reference: &Map) -> Result<Value>;
}

pub fn is_reference(value: &Value) -> bool {
    value
        .as_map()
        .is_some_and(|map| map.contains_key("_plugin"))
}

pub fn holds_reference(value: &Value) -> bool {
    match value {
        Value::Map(map) => is_reference(value) || map.values().any(holds_reference),
        Value::Array(items) => items.iter().any(holds_reference),
        _ => false,
    }
}

/// Replaces every reference, at any depth.
pub fn resolve_all(plugins: &dyn Plugins, value: &Value) -> Result<Value> {
    resolve(plugins, value, true, 0)
}

/// Replaces `value` if it is a reference, and leaves those inside the answer for later.
pub fn resolve_top(plugins: &dyn Plugins, value: &Value) -> Result<Value> {
    resolve(plugins, value, false, 0)
}

fn resolve(plugins: &dyn Plugins, value: &Value, deep: bool, depth: usize) -> Result<Value> {
    let members = |map: &Map| -> Result<Map> {
        map.iter()
            .map(|(key, member)| Ok((key.clone(), resolve(plugins, member, true, depth)?)))
            .collect()
    };
    match value {
        Value::Map(_) if is_reference(value) && depth == MAX_DEPTH => {
            let plugin = value.get("_plugin");
            Err(Error::new(
                "bolt/recursive-reference-loop",
                format!("the {plugin} plugin's answers refer on more than {MAX_DEPTH} times"),
            ))
        }
        Value::Map(map) if is_reference(value) => {
            resolve(plugins, &plugins.answer(&members(map)?)?, deep, depth + 1)
        }
        Value::Map(map) if deep => members(map).map(Value::Map),
        Value::Array(items) if deep => items
            .iter()
            .map(|item| resolve(plugins, item, true, depth))
            .collect(),
        other => Ok(other.clone()),
    }
}

#[cfg(test)]
pub struct NoPlugins;

#[cfg(test)]
impl Plugins for NoPlugins {
    fn answer(&self, _: &Map) -> Result<Value> {
        Err(crate::base::error::Error::call("no plugins"))
    }
}
