//! Puppet's type language, in which tasks, plans and settings declare what they accept.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::pattern::Pattern;
use super::{Object, Value, key};

pub use super::alias::Aliases;

/// A parsed type, with the text that declared it.
#[derive(Clone, Debug)]
pub struct Type {
    pub(super) text: String,
    /// The text with Puppet's own spacing and quotes.
    pub(super) canonical: String,
    pub(super) shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Any,
    Data,
    Scalar,
    Undef,
    Boolean(Option<bool>),
    Integer(Bounds),
    Float(Bounds),
    Numeric(Bounds),
    String(Bounds),
    Enum(Vec<String>),
    Pattern(Vec<Pattern>),
    Array(Box<Type>, Bounds),
    Hash(Box<Type>, Box<Type>, Bounds),
    Collection(Bounds),
    Tuple(Vec<Type>, Bounds),
    /// Each key, whether it may be left out, and its type.
    Struct(Vec<(String, bool, Type)>),
    Optional(Box<Type>),
    NotUndef(Box<Type>),
    Variant(Vec<Type>),
    Sensitive(Box<Type>),
    TargetSpec,
    /// An error whose kind has this type.
    Error(Box<Type>),
    Object(&'static str),
    /// A type that this one covers.
    Type(Box<Type>),
    /// Another name for a type. It is empty only while its definition is being read.
    Alias(Arc<OnceLock<Type>>),
}

/// The lowest and the highest number that is allowed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds(pub f64, pub f64);

impl Bounds {
    fn contains(self, number: f64) -> bool {
        self.0 <= number && number <= self.1
    }

    fn allows_size(self, size: usize) -> bool {
        self.contains(size as f64)
    }
}

impl Type {
    pub fn any() -> Type {
        Type::named("Any", Shape::Any)
    }

    /// Stands for a type that cannot be read, so that its text can be shown. It accepts anything.
    pub fn unknown(text: &str) -> Type {
        Type::named(text, Shape::Any)
    }

    pub fn target_spec() -> Type {
        Type::named("TargetSpec", Shape::TargetSpec)
    }

    pub(super) fn named(text: &str, shape: Shape) -> Type {
        Type {
            text: text.into(),
            canonical: text.into(),
            shape,
        }
    }

    pub fn canonical(&self) -> &str {
        &self.canonical
    }

    /// What stands before the brackets.
    pub fn name(&self) -> &str {
        self.resolved()
            .canonical
            .split('[')
            .next()
            .unwrap_or_default()
    }

    /// The ends of `Integer[from, to]`.
    pub fn integer_range(&self) -> Option<(i128, i128)> {
        if let Shape::Integer(Bounds(from, to)) = self.resolved().shape {
            Some((from as i128, to as i128))
        } else {
            None
        }
    }

    pub fn is_sensitive(&self) -> bool {
        match &self.resolved().shape {
            Shape::Optional(inner) => inner.is_sensitive(),
            shape => matches!(shape, Shape::Sensitive(_)),
        }
    }

    pub fn accepts(&self, value: &Value) -> bool {
        match (&self.shape, value) {
            (Shape::Alias(meant), _) => meant.get().is_some_and(|kind| kind.accepts(value)),
            (Shape::Type(outer), _) => value.downcast().is_some_and(|inner| outer.covers(inner)),
            (Shape::Any, _) | (Shape::Undef | Shape::Optional(_), Value::Null) => true,
            (Shape::Data, Value::Array(items)) => items.iter().all(|item| self.accepts(item)),
            (Shape::Data, Value::Map(map)) => map.values().all(|item| self.accepts(item)),
            (Shape::Data, _) => !matches!(value, Value::Sensitive(_) | Value::Object(_)),
            (
                Shape::Scalar,
                Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::String(_),
            ) => true,
            (Shape::Boolean(only), Value::Bool(flag)) => only.is_none_or(|only| only == *flag),
            (Shape::Integer(bounds) | Shape::Numeric(bounds), Value::Int(number)) => {
                bounds.contains(*number as f64)
            }
            (Shape::Float(bounds) | Shape::Numeric(bounds), Value::Float(number)) => {
                bounds.contains(*number)
            }
            (Shape::String(bounds), Value::String(text)) => {
                bounds.allows_size(text.chars().count())
            }
            (Shape::Enum(names), Value::String(text)) => names.is_empty() || names.contains(text),
            (Shape::Pattern(patterns), Value::String(text)) => {
                patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(text))
            }
            (Shape::Array(element, bounds), Value::Array(items)) => {
                bounds.allows_size(items.len()) && items.iter().all(|item| element.accepts(item))
            }
            (Shape::Hash(keys, values, bounds), Value::Map(map)) => {
                bounds.allows_size(map.len())
                    && map
                        .iter()
                        .all(|(key, item)| keys.accepts(&key::decode(key)) && values.accepts(item))
            }
            (Shape::Collection(bounds), Value::Array(items)) => bounds.allows_size(items.len()),
            (Shape::Collection(bounds), Value::Map(map)) => bounds.allows_size(map.len()),
            (Shape::Tuple(types, bounds), Value::Array(items)) => {
                // The last type stands for all further items.
                let fits = |(at, item): (usize, &Value)| {
                    let kind = types.get(at).or(types.last());
                    kind.is_none_or(|kind| kind.accepts(item))
                };
                bounds.allows_size(items.len()) && items.iter().enumerate().all(fits)
            }
            (Shape::Struct(fields), Value::Map(map)) => {
                let is_declared = |key: &String| fields.iter().any(|(name, ..)| name == key);
                let fits = |(name, is_optional, kind): &(String, bool, Type)| match map.get(name) {
                    Some(member) => kind.accepts(member),
                    None => *is_optional,
                };
                map.keys().all(is_declared) && fields.iter().all(fits)
            }
            (Shape::Optional(inner) | Shape::NotUndef(inner), _) => {
                !value.is_null() && inner.accepts(value)
            }
            (Shape::Variant(types), _) => types.iter().any(|kind| kind.accepts(value)),
            (Shape::Sensitive(inner), Value::Sensitive(secret)) => inner.accepts(secret),
            (Shape::TargetSpec, Value::String(text)) => !text.is_empty(),
            (Shape::TargetSpec, Value::Array(items)) => items.iter().all(|item| self.accepts(item)),
            (Shape::TargetSpec, Value::Object(object)) => object.type_name() == "Target",
            (Shape::Error(kind), Value::Object(it)) => {
                it.type_name() == "Error" && kind.accepts(it.to_data().get("kind"))
            }
            (Shape::Object(name), Value::Object(object)) => object.type_name() == *name,
            _ => false,
        }
    }

    /// Why the value does not fit, as the end of a sentence. A secret is never quoted.
    pub fn mismatch(&self, value: &Value, secret: bool) -> Option<String> {
        if self.accepts(value) {
            return None;
        }
        let json = value.to_json();
        let quotable =
            !secret && json.len() <= 80 && !matches!(value, Value::Null | Value::Sensitive(_));
        let shown = if quotable {
            format!(" {json}")
        } else {
            String::new()
        };
        Some(format!("expects {self}, got {}{shown}", value.type_name()))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Object for Type {
    fn type_name(&self) -> &'static str {
        "Type"
    }

    fn to_data(&self) -> Value {
        self.canonical().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_accepts_its_values_and_no_others() {
        let rows = [
            ("String[2,3]", r#""éé""#, r#""a""#),
            ("String[default, 1]", r#""""#, r#""ab""#),
            ("Integer[-1,10]", "-1", "11"),
            ("Integer[1]", "99", "0"),
            ("Float", "1.0", "1"),
            ("Float[0.5, 1]", "0.5", "1.5"),
            ("Numeric", "1", r#""1""#),
            ("Boolean", "false", "0"),
            ("Enum[a, 'b c', \"d\",]", r#""b c""#, r#""A""#),
            (r"Pattern[/\A\d+\z/, /x\/y/]", r#""ax/y""#, r#""1a""#),
            ("Pattern[/^(?!no)b$/]", r#""a\nb""#, "5"),
            ("Array[Integer,1,2]", "[1]", "[]"),
            ("Array", r#"[1,"a"]"#, "{}"),
            ("Hash[String[2],Integer]", r#"{"ab":1}"#, r#"{"a":1}"#),
            ("Tuple[String,Integer]", r#"["a",1]"#, r#"["a"]"#),
            (
                "Tuple[String,Integer,1,3]",
                r#"["a",1,2]"#,
                r#"["a",1,"b"]"#,
            ),
            (
                "Struct[{a => Integer, Optional[b] => String, c => Any}]",
                r#"{"a":1}"#,
                r#"{"a":1,"z":1}"#,
            ),
            (
                "Struct[{NotUndef['a'] => Optional[Integer]}]",
                r#"{"a":null}"#,
                "{}",
            ),
            ("Optional[String]", "null", "1"),
            ("Variant[Integer[0,10], String]", "5", "500"),
            ("Undef", "null", "false"),
            ("NotUndef", "false", "null"),
            ("ScalarData", "1.5", "[]"),
            ("Scalar", "true", "null"),
            ("TargetSpec", r#"["a",["b"]]"#, r#""""#),
        ];
        for (text, good, bad) in rows {
            let kind = Type::parse(text).unwrap();
            assert!(
                kind.accepts(&Value::from_json(good).unwrap()),
                "{text} refused {good}"
            );
            assert!(
                !kind.accepts(&Value::from_json(bad).unwrap()),
                "{text} accepted {bad}"
            );
        }
    }

    #[test]
    fn a_broken_type_is_refused() {
        for text in [
            "",
            "Strnig",
            "Array[",
            "Integer[a]",
            "Pattern[/(/]",
            "String x",
            &"Array[".repeat(9999),
        ] {
            assert!(Type::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_mismatch_never_quotes_a_secret() {
        let why = Type::parse("Integer")
            .unwrap()
            .mismatch(&"hunter2".into(), true);
        assert_eq!(why.unwrap(), "expects Integer, got String");
    }
}
