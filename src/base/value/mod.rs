//! The data model that inventories, Hiera, tasks and plans share.

mod alias;
pub mod binary;
mod convert;
pub mod key;
pub mod literal;
pub mod pattern;
mod schema;
pub mod secret;
mod subtypes;
mod type_shapes;
mod type_syntax;
pub mod types;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub type Map = indexmap::IndexMap<String, Value>;

/// What stands in for a sensitive value wherever one is printed.
pub const REDACTED: &str = "Sensitive [value redacted]";

/// JSON's values, plus secrets and the handles that plans pass around.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    String(String),
    Array(Vec<Value>),
    Map(Map),
    Sensitive(Box<Value>),
    Object(Arc<dyn Object>),
}

/// A value with an identity, such as a target or a result set.
pub trait Object: Any + Send + Sync {
    fn type_name(&self) -> &'static str;
    /// The form that is printed, and that a task receives.
    fn to_data(&self) -> Value;
}

/// Builds a [`Map`] from `key => value` pairs.
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::base::value::Map::from_iter([
            $((String::from($key), $crate::base::value::Value::from($value))),*
        ])
    };
}
pub(crate) use map;

pub trait With {
    /// The map with these members added, or replaced.
    fn with(self, more: Map) -> Map;
}

impl With for Map {
    fn with(mut self, more: Map) -> Map {
        self.extend(more);
        self
    }
}

static NULL: Value = Value::Null;

impl Value {
    /// Wraps a value so that it prints redacted, and keeps its text out of logs.
    pub fn sensitive(inner: impl Into<Value>) -> Value {
        match inner.into() {
            wrapped @ Value::Sensitive(_) => wrapped,
            inner => {
                secret::remember_all(&inner);
                Value::Sensitive(Box::new(inner))
            }
        }
    }

    pub fn object(object: impl Object) -> Value {
        Value::Object(Arc::new(object))
    }

    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Value::Object(object) => (object.as_ref() as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// Plain data, with every secret unwrapped.
    pub fn reveal(&self) -> Value {
        match self {
            Value::Sensitive(inner) => inner.reveal(),
            Value::Object(object) => object.to_data().reveal(),
            Value::Array(items) => items.iter().map(Value::reveal).collect(),
            Value::Map(map) => Value::Map(map_values(map, Value::reveal)),
            plain => plain.clone(),
        }
    }

    /// Plain data, with every secret replaced.
    pub fn redact(&self) -> Value {
        match self {
            Value::Sensitive(_) => REDACTED.into(),
            Value::Object(object) => object.to_data().redact(),
            Value::Array(items) => items.iter().map(Value::redact).collect(),
            Value::Map(map) => Value::Map(map_values(map, Value::redact)),
            plain => plain.clone(),
        }
    }

    /// The member of a map; null if there is none.
    pub fn get(&self, key: &str) -> &Value {
        self.as_map().and_then(|map| map.get(key)).unwrap_or(&NULL)
    }

    /// The member at the end of a path of keys; null if there is none.
    pub fn dig(&self, path: &[&str]) -> &Value {
        path.iter().fold(self, |value, key| value.get(key))
    }

    /// The value itself, or nothing if it is null.
    pub fn present(&self) -> Option<&Value> {
        if self.is_null() { None } else { Some(self) }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    /// Whether it holds as a condition: every value does but false and null.
    pub fn is_truthy(&self) -> bool {
        !matches!(self, Value::Null | Value::Bool(false))
    }

    /// Converts it as Puppet's `Boolean(...)` does.
    pub fn to_boolean(&self) -> Option<bool> {
        match self.as_str().map(str::to_lowercase).as_deref() {
            Some("true" | "yes" | "y") => Some(true),
            Some("false" | "no" | "n") => Some(false),
            _ => self
                .as_bool()
                .or(self.as_number().map(|number| number != 0.0)),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self {
            Some(*flag)
        } else {
            None
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_int(&self) -> Option<i128> {
        if let Value::Int(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// Whether it is a number that does not print as the text that it was read from.
    pub fn is_respelt(&self, text: &str) -> bool {
        self.as_number().is_some() && self.to_string() != text.trim()
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = self {
            Some(map)
        } else {
            None
        }
    }

    /// A copy of a map, and an empty one for any other value.
    pub fn to_map(&self) -> Map {
        self.as_map().cloned().unwrap_or_default()
    }

    /// The elements of an array, nothing for null, and any other value alone.
    pub fn items(&self) -> &[Value] {
        match self {
            Value::Array(items) => items,
            Value::Null => &[],
            single => std::slice::from_ref(single),
        }
    }

    /// Its `items`, each as text.
    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(Value::to_string).collect()
    }

    /// The members of a map, and nothing for any other value.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_map().into_iter().flatten()
    }

    /// The leaves of nested arrays, in order.
    pub fn flatten(&self) -> Vec<Value> {
        match self {
            Value::Array(items) => items.iter().flat_map(Value::flatten).collect(),
            leaf => vec![leaf.clone()],
        }
    }

    /// The name of this value's type in the type language.
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::Null => "Undef",
            Value::Bool(_) => "Boolean",
            Value::Int(_) => "Integer",
            Value::Float(_) => "Float",
            Value::String(_) => "String",
            Value::Array(_) => "Array",
            Value::Map(_) => "Hash",
            Value::Sensitive(_) => "Sensitive",
            Value::Object(object) => object.type_name(),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn to_pretty_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default()
    }
}

/// A map with the same keys, and each value converted.
fn map_values(map: &Map, convert: impl Fn(&Value) -> Value) -> Map {
    map.iter()
        .map(|(key, value)| (key.clone(), convert(value)))
        .collect()
}

/// Merges `upper` into `lower`: maps recurse, and anything else is replaced.
pub fn deep_merge(lower: &mut Map, upper: &Map) {
    for (key, value) in upper {
        match (lower.get_mut(key), value) {
            (Some(Value::Map(below)), Value::Map(above)) => deep_merge(below, above),
            _ => {
                lower.insert(key.clone(), value.clone());
            }
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a == b,
            (Value::String(a), Value::String(b)) => a == b,
            (Value::Array(a), Value::Array(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => a == b,
            (Value::Sensitive(a), Value::Sensitive(b)) => a == b,
            (Value::Object(a), Value::Object(b)) => {
                a.type_name() == b.type_name() && a.to_data() == b.to_data()
            }
            _ => false,
        }
    }
}

/// NaN is not equal to itself, so a set may hold it twice.
impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Null => {}
            Value::Bool(flag) => flag.hash(state),
            Value::Int(number) => number.hash(state),
            // The sum makes one zero of 0.0 and -0.0.
            Value::Float(number) => (number + 0.0).to_bits().hash(state),
            Value::String(text) => text.hash(state),
            Value::Array(items) => items.hash(state),
            // The order of a map's keys does not count.
            Value::Map(map) => BTreeMap::from_iter(map).hash(state),
            Value::Sensitive(inner) => inner.hash(state),
            Value::Object(object) => object.to_data().hash(state),
        }
    }
}

/// A string as it is, and anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::String(text) => f.write_str(text),
            Value::Sensitive(_) => f.write_str(REDACTED),
            Value::Object(object) => object.to_data().fmt(f),
            other => f.write_str(&other.to_json()),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_json())
    }
}
