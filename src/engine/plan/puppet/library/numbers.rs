//! Functions on numbers, and those that put values in order.

use std::cmp::Ordering;

use super::collections::like;
use super::iterate::{items, numbers, size};
use super::{functions, remaining};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::engine::plan::context::Closure;
use crate::engine::plan::functions::Args;
use crate::engine::plan::puppet::operators::{compare, overflow};
use crate::engine::plan::puppet::{lexer, mistake};

functions! {
    "abs(number)", "Without its sign.",
    |_, mut args| match number(&mut args)? {
        Value::Int(whole) => whole.checked_abs().map(Value::Int).ok_or_else(overflow),
        other => Ok(other.as_number().map(f64::abs).into()),
    };
    "ceiling(number)", "Rounded up.", |_, mut args| to_whole(number(&mut args)?, f64::ceil);
    "floor(number)", "Rounded down.", |_, mut args| to_whole(number(&mut args)?, f64::floor);
    "round(number)", "Rounded to the nearest integer, halves away from zero.",
    |_, mut args| to_whole(number(&mut args)?, f64::round);
    "range(from, to, [step])", "The integers from one to the other, both included.",
    |_, mut args| {
        let mut end = || args.take("an integer", |value| as_number(value)?.as_int());
        let all = numbers(end()?, end()?)?;
        Ok(all.into_iter().step_by(if args.len() > 0 { size(&mut args)? } else { 1 }).collect())
    };
    "sort(items, [block])", "An array or string in order; case counts. A block compares two items as `compare` does.", sort;
    "min(value, [more...])", "The least of the values, or of one array.", |context, args| extreme(context, args, Ordering::Less);
    "max(value, [more...])", "The greatest.", |context, args| extreme(context, args, Ordering::Greater);
    "compare(a, b, [ignore_case])", "-1, 0 or 1. Case is ignored unless the third argument is false.",
    |_, mut args| compare(&args.value(), &args.value(), args.value().as_bool().unwrap_or(true)).map(sign);
    "versioncmp(a, b)", "-1, 0 or 1, for two versions such as `'1.10'` and `'1.9'`.",
    |_, mut args| Ok(sign(versioncmp(&args.text()?, &args.text()?)));
}

fn sign(order: Ordering) -> Value {
    (order as i32).into()
}

/// A number, or a string that spells one.
pub fn as_number(value: &Value) -> Option<Value> {
    value
        .as_str()
        .map_or_else(|| value.as_number().map(|_| value.clone()), lexer::number)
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
    let verdict = block.call(context, vec![a.clone(), b.clone()])?.as_int();
    verdict
        .map(|sign| sign.cmp(&0))
        .ok_or_else(|| mistake("a lambda that compares should return -1, 0 or 1"))
}

/// By binary insertion: the library's sort cannot stop at an error, and may panic if a block contradicts itself.
fn sort(context: &Context, mut args: Args) -> Result<Value> {
    let (block, mut sorted) = (args.maybe_block(), Vec::new());
    let is_sortable =
        |value: &Value| matches!(value, Value::Array(_) | Value::String(_)).then(|| value.clone());
    let subject = args.take("an array or a string", is_sortable)?;
    let all = items(&subject)?;
    for item in &all {
        context.proceed()?;
        let (mut low, mut high) = (0, sorted.len());
        while low < high {
            let middle = low.midpoint(high);
            match order(context, block.as_ref(), sorted[middle], item)? {
                Ordering::Greater => high = middle,
                _ => low = middle + 1,
            }
        }
        sorted.insert(low, item);
    }
    Ok(like(&subject, sorted.into_iter().cloned()))
}

fn extreme(context: &Context, mut args: Args, wanted: Ordering) -> Result<Value> {
    let (block, given) = (args.maybe_block(), remaining(&mut args));
    let mut all = if let [Value::Array(items)] = &given[..] {
        items.iter()
    } else {
        given.iter()
    };
    let first = all
        .next()
        .ok_or_else(|| args.problem("there are no values"))?;
    let better = |best, item| {
        Ok(if order(context, block.as_ref(), item, best)? == wanted {
            item
        } else {
            best
        })
    };
    all.try_fold(first, better).cloned()
}

/// Compares run by run: `-` is before `.`, which is before anything else, and digits count as numbers.
fn versioncmp(a: &str, b: &str) -> Ordering {
    let runs = |text: &str| -> Vec<Vec<u8>> {
        let together = |a: &u8, b: &u8| {
            a.is_ascii_digit() == b.is_ascii_digit() && ![a, b].iter().any(|c| b"-.".contains(c))
        };
        text.as_bytes()
            .chunk_by(together)
            .map(<[u8]>::to_vec)
            .collect()
    };
    let rank = |run: &[u8]| b"-.".iter().position(|mark| run == [*mark]).unwrap_or(2);
    let is_number = |run: &[u8]| matches!(run, [b'1'..=b'9', ..]);
    let by_run = |(x, y): (Vec<u8>, Vec<u8>)| match is_number(&x) && is_number(&y) {
        true => (x.len(), x).cmp(&(y.len(), y)),
        false => (rank(&x), x.to_ascii_uppercase()).cmp(&(rank(&y), y.to_ascii_uppercase())),
    };
    runs(a)
        .into_iter()
        .zip(runs(b))
        .map(by_run)
        .find(|order| order.is_ne())
        .unwrap_or_else(|| a.cmp(b))
}
