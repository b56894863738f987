//! Functions on numbers, and those that put values in order.

use std::cmp::Ordering;

use super::collections::collect_like;
use super::iteration::{items, numbers};
use super::lambdas::size;
use super::remaining;
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::engine::plan::context::Closure;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::operators::{compare, overflow};
use crate::engine::plan::puppet::{lexer, mistake};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "abs(number)",
        doc: "Without its sign.",
        body: |_, mut args| match number(&mut args)? {
            Value::Int(whole) => whole.checked_abs().map(Value::Int).ok_or_else(overflow),
            other => Ok(other.as_number().map(f64::abs).into()),
        },
    },
    Function {
        signature: "ceiling(number)",
        doc: "Rounded up.",
        body: |_, mut args| to_whole(number(&mut args)?, f64::ceil),
    },
    Function {
        signature: "floor(number)",
        doc: "Rounded down.",
        body: |_, mut args| to_whole(number(&mut args)?, f64::floor),
    },
    Function {
        signature: "round(number)",
        doc: "Rounded to the nearest integer, halves away from zero.",
        body: |_, mut args| to_whole(number(&mut args)?, f64::round),
    },
    Function {
        signature: "range(from, to, [step])",
        doc: "The integers from one to the other, both included.",
        body: |_, mut args| {
            let mut end = || args.take("an integer", |value| as_number(value)?.as_int());
            let all = numbers(end()?, end()?)?;
            let step = if args.len() > 0 { size(&mut args)? } else { 1 };
            Ok(all.into_iter().step_by(step).collect())
        },
    },
    Function {
        signature: "sort(items, [block])",
        doc: "An array or string in order; case counts. A block compares two items as `compare` \
              does.",
        body: sort,
    },
    Function {
        signature: "min(value, [more...])",
        doc: "The least of the values, or of one array.",
        body: |context, args| extreme(context, args, Ordering::Less),
    },
    Function {
        signature: "max(value, [more...])",
        doc: "The greatest.",
        body: |context, args| extreme(context, args, Ordering::Greater),
    },
    Function {
        signature: "compare(a, b, [ignore_case])",
        doc: "-1, 0 or 1. Case is ignored unless the third argument is false.",
        body: |_, mut args| {
            compare(
                &args.value(),
                &args.value(),
                args.value().as_bool().unwrap_or(true),
            )
            .map(sign)
        },
    },
    Function {
        signature: "versioncmp(a, b)",
        doc: "-1, 0 or 1, for two versions such as `'1.10'` and `'1.9'`.",
        body: |_, mut args| Ok(sign(versioncmp(&args.text()?, &args.text()?))),
    },
];

fn sign(order: Ordering) -> Value {
    (order as i32).into()
}

/// A number, or a string that spells one.
pub fn as_number(value: &Value) -> Option<Value> {
    match value.as_str() {
        Some(text) => lexer::number(text),
        None if value.as_number().is_some() => Some(value.clone()),
        None => None,
    }
}

fn number(args: &mut Args) -> Result<Value> {
    args.take("a number", as_number)
}

pub fn to_whole(number: Value, round: fn(f64) -> f64) -> Result<Value> {
    match number {
        Value::Float(real) if real.abs() < i64::MAX as f64 => Ok((round(real) as i64).into()),
        Value::Float(_) => Err(overflow()),
        whole => Ok(whole),
    }
}

fn order(context: &Context, block: Option<&Closure>, a: &Value, b: &Value) -> Result<Ordering> {
    let Some(block) = block else {
        return compare(a, b, false);
    };
    let answer = block.call(context, vec![a.clone(), b.clone()])?.as_int();
    answer
        .map(|sign| sign.cmp(&0))
        .ok_or_else(|| mistake("a lambda that compares should return -1, 0 or 1"))
}

/// Sorts by binary insertion, because Rust's own sort cannot stop at an error, and may panic if a
/// block contradicts itself.
fn sort(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.maybe_block();
    let mut sorted = Vec::new();
    let as_sortable = |value: &Value| match value {
        Value::Array(_) | Value::String(_) => Some(value.clone()),
        _ => None,
    };
    let subject = args.take("an array or a string", as_sortable)?;
    let all = items(&subject)?;
    for item in &all {
        context.proceed()?;
        let mut low = 0;
        let mut high = sorted.len();
        while low < high {
            let middle = low.midpoint(high);
            match order(context, block.as_ref(), sorted[middle], item)? {
                Ordering::Greater => high = middle,
                _ => low = middle + 1,
            }
        }
        sorted.insert(low, item);
    }
    Ok(collect_like(&subject, sorted.into_iter().cloned()))
}

fn extreme(context: &Context, mut args: Args, wanted: Ordering) -> Result<Value> {
    let block = args.maybe_block();
    let given = remaining(&mut args);
    let mut all = if let [Value::Array(items)] = &given[..] {
        items.iter()
    } else {
        given.iter()
    };
    let mut best = all
        .next()
        .ok_or_else(|| args.problem("there are no values"))?;
    for item in all {
        if order(context, block.as_ref(), item, best)? == wanted {
            best = item;
        }
    }
    Ok(best.clone())
}

/// Compares run by run: `-` is before `.`, which is before anything else, and digits count as
/// numbers.
fn versioncmp(a: &str, b: &str) -> Ordering {
    for (x, y) in version_runs(a).zip(version_runs(b)) {
        let order = compare_runs(x, y);
        if order.is_ne() {
            return order;
        }
    }
    a.cmp(b)
}

/// Cuts a version into runs of digits, runs of other characters, and single separators.
fn version_runs(version: &str) -> impl Iterator<Item = &[u8]> {
    let is_separator = |byte: &u8| b"-.".contains(byte);
    version.as_bytes().chunk_by(move |a, b| {
        a.is_ascii_digit() == b.is_ascii_digit() && !is_separator(a) && !is_separator(b)
    })
}

fn compare_runs(x: &[u8], y: &[u8]) -> Ordering {
    let is_number = |run: &[u8]| matches!(run, [b'1'..=b'9', ..]);
    if is_number(x) && is_number(y) {
        return (x.len(), x).cmp(&(y.len(), y));
    }
    let rank = |run: &[u8]| match run {
        [b'-'] => 0,
        [b'.'] => 1,
        _ => 2,
    };
    (rank(x), x.to_ascii_uppercase()).cmp(&(rank(y), y.to_ascii_uppercase()))
}
