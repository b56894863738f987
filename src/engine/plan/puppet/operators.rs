//! What operators and brackets do to values.

use std::cmp::Ordering;
use std::sync::Arc;

use indexmap::IndexSet;

use super::ast::Otherwise;
use super::versions::{SemVer, SemVerRange};
use super::{lexer, mistake, moments, text};
use crate::base::error::{Error, Result};
use crate::base::value::pattern::Pattern;
use crate::base::value::types::Type;
use crate::base::value::{Value, key};
use crate::engine::plan::members;

/// The groups of the latest match.
type Captures = Arc<Vec<Value>>;

pub fn binary(operator: &str, left: Value, right: Value, captures: &mut Captures) -> Result<Value> {
    if let (Some(a), Some(b), "<" | "<=" | ">" | ">=") =
        (left.downcast::<Type>(), right.downcast::<Type>(), operator)
    {
        let (inner, outer) = if operator.starts_with('<') {
            (a, b)
        } else {
            (b, a)
        };
        let may_be_equal = operator.ends_with('=');
        return Ok((outer.covers(inner) && (may_be_equal || !inner.covers(outer))).into());
    }
    let order = || compare(&left, &right, true);
    Ok(Value::Bool(match operator {
        "==" => equal(&left, &right),
        "!=" => !equal(&left, &right),
        "<" => order()?.is_lt(),
        "<=" => order()?.is_le(),
        ">" => order()?.is_gt(),
        ">=" => order()?.is_ge(),
        "=~" => matches(&left, &right, captures)?,
        "!~" => !matches(&left, &right, captures)?,
        "in" => contains(&right, &left, captures),
        _ => return combine(operator, left, right),
    }))
}

/// Strings are equal whatever the case of their ASCII letters, and numbers whatever their type.
pub fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::String(a), Value::String(b)) => a.eq_ignore_ascii_case(b),
        (Value::Int(a), Value::Float(b)) | (Value::Float(b), Value::Int(a)) => *a as f64 == *b,
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Map(a), Value::Map(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => match (left.downcast::<Type>(), right.downcast::<Type>()) {
            (Some(a), Some(b)) => a.covers(b) && b.covers(a),
            _ => left == right,
        },
    }
}

pub fn compare(left: &Value, right: &Value, ignore_case: bool) -> Result<Ordering> {
    let order = match (left, right) {
        (Value::String(a), Value::String(b)) if ignore_case => {
            Some(a.to_ascii_lowercase().cmp(&b.to_ascii_lowercase()))
        }
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Array(a), Value::Array(b)) if !ignore_case => {
            for (a, b) in a.iter().zip(b) {
                let order = compare(a, b, false)?;
                if order.is_ne() {
                    return Ok(order);
                }
            }
            Some(a.len().cmp(&b.len()))
        }
        _ => match (left.downcast::<SemVer>(), right.downcast::<SemVer>()) {
            (Some(a), Some(b)) => Some(a.0.cmp(&b.0)),
            _ => {
                let number =
                    |value: &Value| value.as_number().or_else(|| moments::seconds_of(value));
                number(left)
                    .zip(number(right))
                    .and_then(|(a, b)| a.partial_cmp(&b))
            }
        },
    };
    order.ok_or_else(|| {
        mistake(format!(
            "{} cannot be compared with {}",
            left.type_name(),
            right.type_name()
        ))
    })
}

/// A regular expression, or a string that spells one.
pub fn pattern(value: &Value) -> Result<Pattern> {
    match (value.downcast::<Pattern>(), value) {
        (Some(pattern), _) => Ok(pattern.clone()),
        (_, Value::String(source)) => Pattern::new(source).map_err(mistake),
        _ => Err(mistake(format!(
            "a regular expression is needed, not {}",
            value.type_name()
        ))),
    }
}

fn matches(subject: &Value, wanted: &Value, captures: &mut Captures) -> Result<bool> {
    if let Some(range) = wanted.downcast::<SemVerRange>() {
        return Ok(range.includes(subject));
    }
    match (wanted.downcast::<Type>(), subject) {
        (Some(kind), _) => Ok(kind.accepts(subject)),
        (_, Value::String(_)) => Ok(fits(subject, &Value::object(pattern(wanted)?), captures)),
        _ => Err(mistake(format!(
            "only a string can match a regular expression, not {}",
            subject.type_name()
        ))),
    }
}

/// Whether an option of a `case` or selector matches.
pub fn fits(subject: &Value, option: &Value, captures: &mut Captures) -> bool {
    if let Some(pattern) = option.downcast::<Pattern>() {
        let Some(groups) = subject.as_str().and_then(|text| pattern.groups(text)) else {
            return false;
        };
        *captures = Arc::new(groups);
        return true;
    }
    if let Some(range) = option.downcast::<SemVerRange>() {
        return range.includes(subject);
    }
    match (subject, option, option.downcast::<Type>()) {
        (_, _, Some(kind)) => kind.accepts(subject),
        (Value::Array(a), Value::Array(b), _) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| fits(a, b, captures))
        }
        (Value::Map(_), Value::Map(wanted), _) => wanted
            .iter()
            .all(|(key, it)| fits(subject.get(key), it, captures)),
        _ => option.downcast::<Otherwise>().is_some() || equal(subject, option),
    }
}

fn contains(whole: &Value, part: &Value, captures: &mut Captures) -> bool {
    let mut is_it = |item: &Value| match part {
        Value::Object(_) => fits(item, part, captures),
        _ => equal(item, part),
    };
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => {
            whole.to_lowercase().contains(&part.to_lowercase())
        }
        (Value::String(_), _) => part.downcast::<Pattern>().is_some() && is_it(whole),
        (Value::Array(items), _) => items.iter().any(is_it),
        (Value::Map(map), _) => map.keys().any(|key| is_it(&key::decode(key))),
        _ => whole
            .downcast::<SemVerRange>()
            .is_some_and(|range| range.includes(part)),
    }
}

/// An array's items, a hash's pairs, or anything else alone.
pub fn to_array(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Map(map) => map
            .into_iter()
            .map(|(key, item)| vec![key::decode(&key), item].into())
            .collect(),
        other => vec![other],
    }
}

fn combine(operator: &str, left: Value, right: Value) -> Result<Value> {
    Ok(match (operator, left, right) {
        ("+", Value::Array(items), more) => items.into_iter().chain(to_array(more)).collect(),
        ("<<", Value::Array(items), last) => items.into_iter().chain([last]).collect(),
        ("-", Value::Array(items), unwanted) => {
            let unwanted: IndexSet<Value> = to_array(unwanted).into_iter().collect();
            items
                .into_iter()
                .filter(|item| !unwanted.contains(item))
                .collect()
        }
        ("+", Value::Map(map), Value::Map(more)) => {
            Value::Map(map.into_iter().chain(more).collect())
        }
        ("-", Value::Map(mut map), unwanted) => {
            match unwanted {
                Value::Map(other) => map.retain(|key, _| !other.contains_key(key)),
                keys => {
                    for key in keys.items() {
                        map.shift_remove(&text::key(key));
                    }
                }
            }
            map.into()
        }
        ("+", Value::Map(map), Value::Array(pairs)) => {
            combine("+", map.into(), super::library::hash_from_array(&pairs)?)?
        }
        (_, left, right) => match moments::calculate(operator, &left, &right) {
            Some(value) => value,
            None => arithmetic(operator, &left, &right)?,
        },
    })
}

fn arithmetic(operator: &str, left: &Value, right: &Value) -> Result<Value> {
    let unfit = || {
        let error = mistake(format!(
            "'{operator}' does not apply to {} and {}",
            left.type_name(),
            right.type_name()
        ));
        if left.as_str().is_some() {
            error.hint("strings are joined by interpolation: \"${a}${b}\"")
        } else {
            error
        }
    };
    let numeric = |value: &Value| match value.as_str() {
        Some(text) => lexer::number(text).ok_or_else(unfit),
        None => Ok(value.clone()),
    };
    let a = numeric(left)?;
    let b = numeric(right)?;
    let (x, y) = a.as_number().zip(b.as_number()).ok_or_else(unfit)?;
    if y == 0.0 && matches!(operator, "/" | "%") {
        return Err(mistake("division by zero"));
    }
    let result = match (a, b, operator) {
        (Value::Int(a), Value::Int(b), _) => whole(operator, a, b)
            .and_then(|it| i64::try_from(it).ok())
            .map(Value::from),
        (_, _, "+") => finite(x + y),
        (_, _, "-") => finite(x - y),
        (_, _, "*") => finite(x * y),
        (_, _, "/") => finite(x / y),
        _ => return Err(unfit()),
    };
    result.ok_or_else(overflow)
}

pub fn overflow() -> Error {
    mistake("the result does not fit 64 bits")
}

fn finite(number: f64) -> Option<Value> {
    number.is_finite().then_some(Value::Float(number))
}

/// Arithmetic on integers. Division rounds down, so a remainder has the sign of the divisor.
fn whole(operator: &str, a: i128, b: i128) -> Option<i128> {
    match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => divide_rounding_down(a, b),
        "%" => a.checked_sub(divide_rounding_down(a, b)?.checked_mul(b)?),
        // A shift by a negative count goes the other way.
        "<<" if b >= 0 => shift_left(a, b.unsigned_abs()),
        ">>" if b < 0 => shift_left(a, b.unsigned_abs()),
        _ => Some(a >> b.unsigned_abs().min(127)),
    }
}

fn divide_rounding_down(a: i128, b: i128) -> Option<i128> {
    let truncated = a.checked_div(b)?;
    let is_inexact = a.checked_rem(b)? != 0;
    let is_negative = (a < 0) != (b < 0);
    Some(if is_inexact && is_negative {
        truncated - 1
    } else {
        truncated
    })
}

fn shift_left(a: i128, bits: u128) -> Option<i128> {
    a.checked_mul(2i128.checked_pow(bits.try_into().ok()?)?)
}

/// A hash's value for a key. Data that was read from a file has its numbers' texts as keys.
fn member_at<'a>(hash: &'a Value, key: &Value) -> &'a Value {
    let exact = hash.get(&text::key(key));
    if exact.is_null() && key.as_number().is_some() {
        return hash.get(&text::interpolated(key));
    }
    exact
}

/// `subject[keys]`.
pub fn index(subject: &Value, keys: &[Value]) -> Result<Value> {
    let found = match (subject, keys) {
        (Value::Map(_), [key]) => Some(member_at(subject, key).clone()),
        (Value::Map(_), [_, ..]) => Some(
            keys.iter()
                .map(|key| member_at(subject, key))
                .filter(|item| !item.is_null())
                .collect(),
        ),
        (Value::Array(items), [Value::Int(at)]) => Some(slice(items, *at, 1).first().into()),
        (Value::Array(items), [Value::Int(at), Value::Int(count)]) => {
            Some(slice(items, *at, *count).to_vec().into())
        }
        (Value::String(text), [Value::Int(at)] | [Value::Int(at), Value::Int(_)]) => {
            let characters = Vec::from_iter(text.chars());
            let count = keys.get(1).and_then(Value::as_int);
            Some(String::from_iter(slice(&characters, *at, count.unwrap_or(1))).into())
        }
        (_, [key]) => members::index(subject, key),
        // A ResultSet takes its first and its last position.
        (_, [Value::Int(first), Value::Int(last)]) => {
            members::member(subject, "results").map(|results| {
                let first = if *first < 0 {
                    first + results.items().len() as i128
                } else {
                    *first
                };
                let count = if *last < 0 {
                    *last
                } else {
                    (last - first + 1).max(0)
                };
                slice(results.items(), first, count).to_vec().into()
            })
        }
        _ => None,
    };
    found.ok_or_else(|| {
        let types: Vec<&str> = keys.iter().map(Value::type_name).collect();
        let error = mistake(format!(
            "{} cannot be indexed by [{}]",
            subject.type_name(),
            types.join(", ")
        ));
        if subject.is_null() {
            error.hint("where a level may be missing, write $value.dig('a', 'b')")
        } else {
            error
        }
    })
}

/// The `count` items from `start` on. A negative start counts from the end, and a negative count
/// names the last item from the end.
fn slice<T>(items: &[T], start: i128, count: i128) -> &[T] {
    let length = items.len() as i128;
    let start = if start < 0 { start + length } else { start };
    let end = if count < 0 {
        count + length + 1
    } else {
        start.saturating_add(count)
    };
    items
        .get(start.clamp(0, length) as usize..end.clamp(0, length) as usize)
        .unwrap_or_default()
}
