//! Conversions between [`Value`], Rust's own types and serde.

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Map, REDACTED, Value};

macro_rules! from {
    ($($source:ty => |$name:ident| $value:expr),* $(,)?) => {
        $(impl From<$source> for Value {
            fn from($name: $source) -> Value {
                $value
            }
        })*
    };
}

from! {
    () => |_unit| Value::Null,
    bool => |flag| Value::Bool(flag),
    i32 => |number| Value::Int(number.into()),
    i64 => |number| Value::Int(number.into()),
    u16 => |number| Value::Int(number.into()),
    u64 => |number| Value::Int(number.into()),
    usize => |number| Value::Int(number as i128),
    f64 => |number| Value::Float(number),
    &str => |text| Value::String(text.to_owned()),
    &String => |text| Value::String(text.clone()),
    String => |text| Value::String(text),
    &std::path::Path => |path| Value::String(path.display().to_string()),
    &Value => |value| value.clone(),
    Map => |map| Value::Map(map),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Value {
        option.map_or(Value::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::Array(items.into_iter().map(Into::into).collect())
    }
}

impl Value {
    pub fn from_json(text: &str) -> serde_json::Result<Value> {
        serde_json::from_str(text)
    }

    /// Converts one of the program's own structures to a value.
    pub fn encode<T: Serialize + ?Sized>(structure: &T) -> Value {
        serde_json::to_value(structure)
            .and_then(serde_json::from_value)
            .expect("the keys of the program's own maps are strings")
    }

    /// Reads a typed structure, secrets included. An error names the path of the bad member.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        let json = serde_json::to_value(self.reveal()).map_err(|error| error.to_string())?;
        serde_path_to_error::deserialize(json).map_err(|error| match error.path().iter().next() {
            Some(_) => error.to_string(),
            None => error.inner().to_string(),
        })
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => out.serialize_unit(),
            Value::Bool(flag) => out.serialize_bool(*flag),
            Value::Int(number) => match i64::try_from(*number) {
                Ok(small) => out.serialize_i64(small),
                Err(_) => out.serialize_i128(*number),
            },
            Value::Float(number) => out.serialize_f64(*number),
            Value::String(text) => out.serialize_str(text),
            Value::Array(items) => out.collect_seq(items),
            Value::Map(map) => out.collect_map(map),
            Value::Sensitive(_) => out.serialize_str(REDACTED),
            Value::Object(object) => object.to_data().serialize(out),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Value, D::Error> {
        source.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! visit {
    ($($method:ident($source:ty)),*) => {
        $(fn $method<E>(self, scalar: $source) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any value")
    }

    visit!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_string(String)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(items)).map(Value::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Value, A::Error> {
        Map::deserialize(serde::de::value::MapAccessDeserializer::new(entries)).map(Value::Map)
    }
}
