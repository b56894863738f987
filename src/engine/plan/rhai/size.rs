//! Stops a plan whose values or calls grow without end, before memory does.
//!
//! Rhai's own limits weigh a whole array or map at each call on it, which would make every loop
//! over hosts quadratic. Here a variable is weighed when it is read, but in no more than a fifth of
//! the plan's time.

use std::cell::Cell;
use std::time::Instant;

use rhai::{Array, Blob, Dynamic, Engine, EvalAltResult, ImmutableString};

use super::errors::raise;
use crate::base::error::Error;
use crate::engine::plan::context::MISTAKE;
use crate::engine::plan::size::{ITEM_WEIGHT, MAX_DEPTH, MAX_WEIGHT, allow};

const MAX_CALLS: usize = 64;

type Outcome<T = ()> = Result<T, Box<EvalAltResult>>;

thread_local! {
    static NEXT_WEIGHING: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn limit(engine: &mut Engine) {
    #[allow(deprecated, reason = "Rhai marks its volatile API this way")]
    engine.on_var(|name, _, context| {
        if context.call_level() > MAX_CALLS {
            return Err(raise(too_many_calls()));
        }
        if let Some(value) = context.scope().get(name) {
            weigh_if_due(value)?;
        }
        Ok(None)
    });
    // Rhai's own limit is a little higher, as its error has no line. It stops functions that read
    // no variable.
    engine.set_max_call_levels(MAX_CALLS + 2);

    // Replace the built-ins that can allocate any amount in one call.
    engine.register_fn(
        "pad",
        |items: &mut Array, length: i64, item: Dynamic| -> Outcome {
            check(count(length).saturating_mul(weight(&item, 0)))?;
            items.resize(count(length).max(items.len()), item);
            Ok(())
        },
    );
    engine.register_fn(
        "pad",
        |text: &mut ImmutableString, length: i64, with: &str| pad(text, length, with),
    );
    engine.register_fn(
        "pad",
        |text: &mut ImmutableString, length: i64, with: char| pad(text, length, &with.to_string()),
    );
    engine.register_fn(
        "replace",
        |text: &mut ImmutableString, old: &str, new: &str| replace(text, old, new),
    );
    engine.register_fn(
        "replace",
        |text: &mut ImmutableString, old: char, new: &str| replace(text, &old.to_string(), new),
    );
    engine
        .register_fn("blob", |length: i64| blob(length, 0))
        .register_fn("blob", blob);
}

pub fn too_many_calls() -> Error {
    Error::new(
        MISTAKE,
        format!("functions call each other more than {MAX_CALLS} deep"),
    )
}

fn check(weight: usize) -> Outcome {
    allow(weight).map_err(raise)
}

fn count(length: i64) -> usize {
    length.try_into().unwrap_or(0)
}

fn pad(text: &mut ImmutableString, length: i64, with: &str) -> Outcome {
    check(count(length))?;
    let missing = count(length).saturating_sub(text.chars().count());
    text.make_mut().extend(with.chars().cycle().take(missing));
    Ok(())
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Outcome {
    check(text.matches(old).count().saturating_mul(new.len()))?;
    if !text.is_empty() {
        *text = text.replace(old, new).into();
    }
    Ok(())
}

fn blob(length: i64, byte: i64) -> Outcome<Blob> {
    check(count(length))?;
    Ok(vec![byte.to_le_bytes()[0]; count(length)])
}

fn weigh_if_due(value: &Dynamic) -> Outcome {
    let began = Instant::now();
    if NEXT_WEIGHING.get().is_some_and(|due| began < due) {
        return Ok(());
    }
    check(weight(value, 0))?;
    NEXT_WEIGHING.set(Some(began + began.elapsed() * 5));
    Ok(())
}

/// About how many bytes a value takes. One that is nested too deeply counts as over the limit. What
/// a closure has captured is weighed where that is read.
fn weight(value: &Dynamic, depth: usize) -> usize {
    let inner = |item: &Dynamic| weight(item, depth + 1);
    ITEM_WEIGHT
        + if depth > MAX_DEPTH {
            MAX_WEIGHT
        } else if let Ok(text) = value.as_immutable_string_ref() {
            text.len()
        } else if let Ok(items) = value.as_array_ref() {
            items.iter().map(inner).sum()
        } else if let Ok(map) = value.as_map_ref() {
            map.iter()
                .map(|(key, member)| key.len() + inner(member))
                .sum()
        } else {
            value.as_blob_ref().map_or(0, |bytes| bytes.len())
        }
}
