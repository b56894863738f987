//! A Rhai closure that a plan function can call, on this thread or another.

use std::sync::Arc;

use rhai::{Dynamic, FnPtr, GlobalRuntimeState, NativeCallContext, Position};

use super::convert::{to_dynamic, to_value};
use super::{Engine, errors};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::engine::plan::context::{Block, Closure, MISTAKE};
use crate::engine::plan::size::MAX_DEPTH;

pub const RETURN_VALUES: &str =
    "a parallel or background block works on copies of what it captures; have it return a value";

#[derive(Clone)]
pub struct RhaiBlock {
    pub engine: Arc<Engine>,
    /// The script's functions, imports and constants.
    pub global: GlobalRuntimeState,
    pub pointer: FnPtr,
    pub detached: bool,
}

impl Block for RhaiBlock {
    fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        let mut global = self.global.clone();
        global.tag = Dynamic::from(context.clone());
        let file = global.source().unwrap_or_default().to_owned();
        let call = NativeCallContext::new_with_all_fields(
            &self.engine.rhai,
            "",
            None,
            &global,
            Position::NONE,
        );
        // Compare the captures before and after the call. Their being read-only stops `push` and
        // `=`, but not `map.key = x`, which would be lost without a word.
        let captures = || self.detached.then(|| format!("{:?}", self.pointer.curry()));
        let before = captures();
        let mut arguments: Vec<Dynamic> = arguments.into_iter().map(to_dynamic).collect();
        let outcome = super::cancellable(context, || {
            self.pointer.call_raw(&call, None, &mut arguments)
        });
        let value = outcome.map_err(|failure| errors::from_rhai(&self.engine, *failure, &file))?;
        if captures() != before {
            return Err(
                Error::new(MISTAKE, "a block changed a map or array that it captured")
                    .hint(RETURN_VALUES),
            );
        }
        to_value(&value, None)
    }

    /// Copies the captures. Rhai shares them behind a lock that other threads wait for only
    /// briefly, so each thread needs its own.
    fn detach(&self) -> Result<Closure> {
        Ok(Closure(Arc::new(RhaiBlock {
            pointer: copy_closure(&self.pointer, 0)?,
            detached: true,
            ..self.clone()
        })))
    }
}

fn copy_closure(pointer: &FnPtr, depth: usize) -> Result<FnPtr> {
    let mut pointer = pointer.clone();
    for capture in pointer.iter_curry_mut() {
        *capture = copy(capture, depth + 1)?.into_read_only().into_shared();
    }
    Ok(pointer)
}

/// A deep copy that shares nothing. Rhai's `flatten_clone` leaves nested captures shared.
fn copy(value: &Dynamic, depth: usize) -> Result<Dynamic> {
    let flat = value.flatten_clone();
    if depth > MAX_DEPTH {
        let why = "a parallel block captures itself, or a value that is nested too deeply";
        return Err(Error::new(MISTAKE, why));
    }
    if flat.is_shared() {
        // The value could not be read, because the method that was given this block is running on
        // it.
        let why = "a block captures the value whose method it is passed to";
        return Err(Error::new(MISTAKE, why).hint("write parallelize(items, ...)"));
    }
    if let Ok(items) = flat.as_array_ref() {
        items
            .iter()
            .map(|item| copy(item, depth + 1))
            .collect::<Result<_>>()
            .map(Dynamic::from_array)
    } else if let Ok(map) = flat.as_map_ref() {
        map.iter()
            .map(|(key, member)| Ok((key.clone(), copy(member, depth + 1)?)))
            .collect::<Result<_>>()
            .map(Dynamic::from_map)
    } else if let Some(pointer) = flat.read_lock::<FnPtr>() {
        copy_closure(&pointer, depth).map(Dynamic::from)
    } else {
        Ok(flat.clone())
    }
}
