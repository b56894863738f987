//! The limit on the size of one value of a plan, in either language. A value's weight is about the
//! number of bytes that it takes.

use super::context::MISTAKE;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

pub const MAX_WEIGHT: usize = 256 << 20;
/// How deeply a value may be nested. This also ends a map that holds a closure which captures that
/// map.
pub const MAX_DEPTH: usize = 128;
/// What each item of an array or map weighs, besides its text.
pub const ITEM_WEIGHT: usize = 64;

/// Fails if a value of this weight is over the limit.
pub fn allow(weight: usize) -> Result<()> {
    if weight <= MAX_WEIGHT {
        return Ok(());
    }
    let why = format!(
        "a value is larger than the limit of {} MiB, or is nested too deeply",
        MAX_WEIGHT >> 20
    );
    Err(Error::new(MISTAKE, why))
}

/// Like [`allow`], but in the words that the expressions of YAML plans use.
pub fn allow_in_expression(weight: usize) -> Result<()> {
    allow(weight).map_err(|_| {
        let why = format!(
            "a value is larger than {} MiB, or nested more than {MAX_DEPTH} levels deep",
            MAX_WEIGHT >> 20
        );
        Error::new(MISTAKE, why)
    })
}

/// The weight of a value. One that is nested too deeply counts as over the limit.
pub fn weight(value: &Value) -> usize {
    weight_at(value, 0)
}

fn weight_at(value: &Value, depth: usize) -> usize {
    let inner = |item: &Value| weight_at(item, depth + 1);
    ITEM_WEIGHT
        + match value {
            _ if depth > MAX_DEPTH => MAX_WEIGHT,
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(inner).sum(),
            Value::Map(map) => map.iter().map(|(key, item)| key.len() + inner(item)).sum(),
            Value::Sensitive(secret) => inner(secret),
            _ => 0,
        }
}
