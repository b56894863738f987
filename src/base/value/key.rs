//! A map's keys are text. In the Puppet language a key may be any value, so such a key is kept as a
//! text that no other has, and that leads back to the value.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Map, Value};
use crate::base::mutex::Locked;

/// Parts the text of a key from the name of its type.
const MARK: &str = "\0\0";

static VALUES: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());

/// The key for a value, whose text for people is `text`.
pub fn encode(value: &Value, text: String) -> String {
    if value.as_str().is_some() {
        return text;
    }
    let key = format!("{text}{MARK}{}", value.type_name());
    VALUES.locked().insert(key.clone(), value.clone());
    key
}

pub fn decode(key: &str) -> Value {
    let value = key
        .contains(MARK)
        .then(|| VALUES.locked().get(key).cloned());
    value.flatten().unwrap_or_else(|| key.into())
}

/// A key as text for people.
pub fn text(key: &str) -> &str {
    key.split_once(MARK).map_or(key, |(text, _)| text)
}

/// Whether some map in the value has a key that is not text.
pub fn has_others(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_others),
        Value::Map(map) => map
            .iter()
            .any(|(key, it)| key.contains(MARK) || has_others(it)),
        Value::Sensitive(secret) => has_others(secret),
        _ => false,
    }
}

/// The value with every key as its text, which is how all other code wants it.
pub fn all_as_text(value: Value) -> Value {
    match value {
        _ if !has_others(&value) => value,
        Value::Array(items) => items.into_iter().map(all_as_text).collect(),
        Value::Map(map) => {
            let members = map
                .into_iter()
                .map(|(key, it)| (text(&key).to_owned(), all_as_text(it)));
            Value::Map(Map::from_iter(members))
        }
        Value::Sensitive(secret) => Value::Sensitive(Box::new(all_as_text(*secret))),
        other => other,
    }
}
