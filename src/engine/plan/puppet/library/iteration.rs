//! The items of a value, and the calls of a lambda for each of them.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::base::error::Result;
use crate::base::value::types::Type;
use crate::base::value::{Map, Value};
use crate::engine::plan::context::Closure;
use crate::engine::plan::functions::Args;
use crate::engine::plan::puppet::operators::to_array;
use crate::engine::plan::puppet::{Jump, mistake, text};
use crate::engine::plan::size::{allow_in_expression, weight};
use crate::engine::plan::{Context, members};

const MAX_RANGE: i128 = 1_000_000;

/// An array's items, a hash's pairs, a string's characters, a ResultSet's results, or the numbers
/// below an integer or within `Integer[from, to]`.
pub fn items(subject: &Value) -> Result<Vec<Value>> {
    match subject {
        Value::Array(_) | Value::Map(_) => Ok(to_array(subject.clone())),
        Value::String(text) => Ok(text
            .chars()
            .map(|character| character.to_string().into())
            .collect()),
        Value::Int(count) => numbers(0, count.saturating_sub(1)),
        _ => {
            if let Some((from, to)) = subject.downcast().and_then(Type::integer_range) {
                return numbers(from, to);
            }
            match members::member(subject, "results") {
                Some(results) => Ok(to_array(results)),
                None => Err(mistake(format!(
                    "{} has no items to iterate over",
                    subject.type_name()
                ))),
            }
        }
    }
}

/// The integers from `from` to `to`, both included.
pub fn numbers(from: i128, to: i128) -> Result<Vec<Value>> {
    match to.saturating_sub(from) {
        ..MAX_RANGE => Ok((from..=to).map(Value::Int).collect()),
        _ => Err(mistake(format!(
            "a range may hold at most {MAX_RANGE} numbers"
        ))),
    }
}

/// A block, and the value over whose items it is called.
pub struct Iteration<'a> {
    pub context: &'a Context,
    pub block: Closure,
    pub subject: Value,
}

impl Iteration<'_> {
    pub fn new(context: &Context, mut args: Args) -> Result<Iteration<'_>> {
        Ok(Iteration {
            context,
            block: args.block()?,
            subject: args.value(),
        })
    }

    /// Calls the block for each item. `visit` gets the position or key, the item, and the block's
    /// value for it.
    fn run(
        &self,
        mut visit: impl FnMut(Value, Value, Value) -> ControlFlow<Result<()>>,
    ) -> Result<()> {
        for (at, item) in items(&self.subject)?.into_iter().enumerate() {
            let pair = if self.subject.as_map().is_some() {
                item.items().to_vec()
            } else {
                vec![at.into(), item.clone()]
            };
            let key = pair[0].clone();
            let takes_two = self.block.0.arity() == 2;
            let arguments = if takes_two { pair } else { vec![item.clone()] };
            let answer = match self.block.call(self.context, arguments) {
                Ok(answer) => answer,
                Err(error) => {
                    Jump::Break.catch(error)?;
                    break;
                }
            };
            if let Break(outcome) = visit(key, item, answer) {
                return outcome;
            }
        }
        Ok(())
    }

    /// The subject, and each item with the block's value for it.
    pub fn all(self) -> Result<(Value, Vec<(Value, Value)>)> {
        let mut answers = Vec::new();
        let mut total = 0;
        self.run(|_, item, answer| {
            total += weight(&answer);
            answers.push((item, answer));
            match allow_in_expression(total) {
                Ok(()) => Continue(()),
                too_large => Break(too_large),
            }
        })?;
        Ok((self.subject, answers))
    }

    /// The position or key of the first item for which the block's truth is `wanted`.
    pub fn first(&self, wanted: bool) -> Result<Option<Value>> {
        let mut found = None;
        self.run(|key, _, answer| {
            if answer.is_truthy() != wanted {
                return Continue(());
            }
            found = Some(key);
            Break(Ok(()))
        })?;
        Ok(found)
    }
}

/// Makes a hash from pairs, such as `items` gives for a hash.
pub fn to_hash(pairs: impl IntoIterator<Item = Value>) -> Result<Value> {
    let pair = |pair: Value| match pair.items() {
        [key, value] => Ok((text::key(key), value.clone())),
        _ => Err(mistake("a hash is made from pairs of a key and a value")),
    };
    pairs
        .into_iter()
        .map(pair)
        .collect::<Result<Map>>()
        .map(Value::Map)
}

/// Makes a hash from an array of pairs, or of keys and values in turn.
pub fn hash_from_array(all: &[Value]) -> Result<Value> {
    if all.iter().all(|it| matches!(it, Value::Array(_))) {
        return to_hash(all.to_vec());
    }
    to_hash(all.chunks(2).map(|pair| pair.to_vec().into()))
}
