//! Reads and patches JSON values.

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::value::Value;

/// Manifests and replies are plain JSON. Unlike a `Value`, they cannot mark a secret.
pub type Json = serde_json::Value;

/// Converts a plan's value, and unwraps its secrets.
pub fn to_json(value: &Value) -> Result<Json> {
    value.decode().map_err(Error::invalid)
}

pub fn to_value(json: Json) -> Value {
    serde_json::from_value(json).unwrap_or_default()
}

/// A string, a number or a boolean, as text.
pub fn scalar(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The text of a string. It is empty for any other value.
pub fn string(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of an array. Null has none, and any other value counts as an array of one.
pub fn items(value: &Json) -> &[Json] {
    match value {
        Json::Array(items) => items,
        Json::Null => &[],
        single => std::slice::from_ref(single),
    }
}

/// The members of a map. Any other value has none.
pub fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

/// Whether the value is null, or an empty array, string or map.
pub fn is_empty(value: &Json) -> bool {
    items(value).is_empty() || *value == "" || value.as_object().is_some_and(|map| map.is_empty())
}

/// Applies a patch as RFC 7396 says: maps merge, null deletes, and anything else replaces.
///
/// The crate `json-patch` would move a map's last key into a deleted key's place, and a diff would
/// show that as a change.
pub fn merge_patch(target: &mut Json, patch: &Json) {
    let Json::Object(changes) = patch else {
        *target = patch.clone();
        return;
    };
    let mut members = match target.take() {
        Json::Object(members) => members,
        _ => serde_json::Map::new(),
    };
    for (key, change) in changes {
        if change.is_null() {
            members.shift_remove(key);
        } else {
            merge_patch(members.entry(key).or_insert(Json::Null), change);
        }
    }
    *target = members.into();
}

/// The map without its null members.
pub fn without_nulls(members: Json) -> Json {
    let mut present = json!({});
    merge_patch(&mut present, &members);
    present
}
