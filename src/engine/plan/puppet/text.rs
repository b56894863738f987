//! Values as text, as Puppet writes them.

use crate::base::error::Error;
use crate::base::value::literal::single_quoted;
use crate::base::value::types::Type;
use crate::base::value::{Value, key};
use crate::engine::inventory::Target;

/// A value as it is written inside a double-quoted string: `[a, 1]`.
pub fn interpolated(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => written(other, interpolated),
    }
}

/// A value as it is written in code: `['a', 1]`.
pub fn quoted(value: &Value) -> String {
    match value {
        Value::Null => "undef".into(),
        Value::String(text) => single_quoted(text),
        other => written(other, quoted),
    }
}

/// A value as the key of a hash.
pub fn key(value: &Value) -> String {
    key::encode(value, interpolated(value))
}

fn written(value: &Value, inner: fn(&Value) -> String) -> String {
    match value {
        Value::Float(number) => float(*number),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inner).collect::<Vec<_>>().join(", ")
        ),
        Value::Map(map) => {
            let pairs = map
                .iter()
                .map(|(key, item)| format!("{} => {}", inner(&key::decode(key)), inner(item)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        _ => {
            if let Some(target) = value.downcast::<Target>() {
                target.to_string()
            } else if let Some(error) = value.downcast::<Error>() {
                error.to_string()
            } else if let Some(kind) = value.downcast::<Type>() {
                kind.described()
            } else {
                value.to_string()
            }
        }
    }
}

/// Ruby gives an exponent a sign and two digits, and its mantissa a point.
fn float(number: f64) -> String {
    let shortest = format!("{number:?}");
    let Some((mantissa, exponent)) = shortest.split_once('e') else {
        return shortest;
    };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    format!(
        "{mantissa}{point}e{:+03}",
        exponent.parse::<i32>().unwrap_or_default()
    )
}
