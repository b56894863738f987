//! A plan's values as JSON that keeps their types. `ruby/values.rb` reads it.

use crate::base::value::{Map, Value, key, map};
use crate::engine::plan::members;
use crate::engine::task::ResultSet;

const TAG: &str = "__keelbolt";

fn tagged(type_name: &str, value: Value) -> Value {
    map! { TAG => type_name, "value" => value }.into()
}

pub fn encode(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(encode).collect(),
        Value::Map(map) if map.keys().any(|it| it == TAG || key::text(it) != it) => {
            let pairs = map
                .iter()
                .map(|(name, item)| vec![encode(&key::decode(name)), encode(item)]);
            tagged("Hash", pairs.collect())
        }
        Value::Map(map) => Value::Map(
            map.iter()
                .map(|(name, item)| (name.clone(), encode(item)))
                .collect(),
        ),
        Value::Sensitive(secret) => tagged("Sensitive", encode(secret)),
        Value::Object(object) => tagged(
            object.type_name(),
            encode(&members_of(value).map_or_else(|| object.to_data(), Value::Map)),
        ),
        plain => plain.clone(),
    }
}

/// The members of a target, a result or an error. The others of a set follow from its results.
fn members_of(value: &Value) -> Option<Map> {
    let (_, names) = members::TYPES
        .iter()
        .find(|(name, names)| *name == value.type_name() && !names.is_empty())?;
    let names: &[&str] = if value.downcast::<ResultSet>().is_some() {
        &["results"]
    } else {
        names
    };
    Some(
        names
            .iter()
            .map(|name| ((*name).to_owned(), members::member(value, name).into()))
            .collect(),
    )
}
