//! Whether one type accepts all that another does.

use super::Value;
use super::types::{Bounds, Shape, Type};

/// Aliases may be recursive. Past this depth, two types are taken to agree.
const MAX_DEPTH: usize = 6;

impl Bounds {
    fn covers(self, inner: Bounds) -> bool {
        self.0 <= inner.0 && inner.1 <= self.1
    }
}

impl Type {
    /// The value's type. It is named without its contents, but compares with them.
    pub fn of(value: &Value) -> Result<Type, String> {
        let any_of = |values: Vec<&Value>| -> Result<Box<Type>, String> {
            let all: Result<Vec<Type>, String> = values.into_iter().map(Type::of).collect();
            Ok(Type::named("Variant", Shape::Variant(all?)).into())
        };
        let any_size = Bounds(f64::NEG_INFINITY, f64::INFINITY);
        match value {
            Value::Array(items) if !items.is_empty() => Ok(Type::named(
                "Array",
                Shape::Array(any_of(items.iter().collect())?, any_size),
            )),
            Value::Map(map) if !map.is_empty() => {
                let keys = Vec::from_iter(map.keys().map(|it| super::key::decode(it)));
                Ok(Type::named(
                    "Hash",
                    Shape::Hash(
                        any_of(keys.iter().collect())?,
                        any_of(map.values().collect())?,
                        any_size,
                    ),
                ))
            }
            other => Type::parse(other.type_name()),
        }
    }

    /// Whether every value of `inner` is also one of this type. Where that is hard to tell, as for
    /// two patterns, only equal types agree.
    pub fn covers(&self, inner: &Type) -> bool {
        self.covers_at(inner, 0)
    }

    fn covers_at(&self, inner: &Type, depth: usize) -> bool {
        let outer = self.resolved();
        let inner = inner.resolved();
        let is_same =
            outer.canonical == inner.canonical && !matches!(inner.shape, Shape::Variant(_));
        if is_same || depth > MAX_DEPTH {
            return true;
        }
        let covers = |outer: &Type, inner: &Type| outer.covers_at(inner, depth + 1);
        match (&outer.shape, &inner.shape) {
            (Shape::Any, _) => true,
            (_, Shape::Variant(all)) => all.iter().all(|it| covers(outer, it)),
            (_, Shape::Optional(it)) => outer.accepts(&Value::Null) && covers(outer, it),
            (_, Shape::Undef) => outer.accepts(&Value::Null),
            (_, Shape::Enum(words)) if !words.is_empty() => {
                words.iter().all(|word| outer.accepts(&word.into()))
            }
            (Shape::Variant(all), _) => all.iter().any(|it| covers(it, inner)),
            (Shape::Optional(it) | Shape::NotUndef(it), _) => covers(it, inner),
            (Shape::Integer(a) | Shape::Numeric(a), Shape::Integer(b))
            | (Shape::Float(a) | Shape::Numeric(a), Shape::Float(b))
            | (Shape::Numeric(a), Shape::Numeric(b))
            | (Shape::String(a), Shape::String(b))
            | (Shape::Collection(a), Shape::Array(_, b) | Shape::Hash(_, _, b)) => a.covers(*b),
            (Shape::String(bounds), Shape::Pattern(_)) => bounds.0 <= 0.0 && bounds.1.is_infinite(),
            (Shape::Boolean(None), Shape::Boolean(_)) => true,
            (Shape::Array(a, sizes), Shape::Array(b, inner_sizes)) => {
                sizes.covers(*inner_sizes) && covers(a, b)
            }
            (
                Shape::Hash(keys, values, sizes),
                Shape::Hash(inner_keys, inner_values, inner_sizes),
            ) => {
                sizes.covers(*inner_sizes)
                    && covers(keys, inner_keys)
                    && covers(values, inner_values)
            }
            (Shape::Sensitive(a), Shape::Sensitive(b)) => covers(a, b),
            (Shape::Data, Shape::Array(it, _) | Shape::Hash(_, it, _)) => covers(outer, it),
            (Shape::Data | Shape::Scalar, shape) => matches!(
                shape,
                Shape::Scalar
                    | Shape::Boolean(_)
                    | Shape::Integer(_)
                    | Shape::Float(_)
                    | Shape::Numeric(_)
                    | Shape::String(_)
                    | Shape::Pattern(_)
            ),
            _ => false,
        }
    }
}
