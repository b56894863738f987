//! Values as text, as Puppet writes them.

use crate::base::error::Error;
use crate::base::value::Value;
use crate::base::value::literal::single_quoted;
use crate::engine::inventory::Target;

/// As inside a double-quoted string: `[a, 1]`.
pub fn interpolated(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => written(other, interpolated),
    }
}

/// As in code: `['a', 1]`.
pub fn quoted(value: &Value) -> String {
    match value {
        Value::Null => "undef".into(),
        Value::String(text) => single_quoted(text),
        other => written(other, quoted),
    }
}

/// Every key of a hash is a string.
pub fn key(value: &Value) -> String {
    interpolated(value)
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
                .map(|(key, item)| format!("{} => {}", inner(&key.into()), inner(item)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        _ => (value.downcast::<Target>().map(Target::to_string))
            .or_else(|| value.downcast::<Error>().map(Error::to_string))
            .unwrap_or_else(|| value.to_string()),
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
