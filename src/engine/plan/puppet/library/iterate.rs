//! Functions that take a lambda.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{functions, remaining};
use crate::base::error::Result;
use crate::base::value::types::Type;
use crate::base::value::{Map, Value};
use crate::engine::plan::context::Closure;
use crate::engine::plan::functions::Args;
use crate::engine::plan::puppet::eval::{HEAVIEST, too_large, weight};
use crate::engine::plan::puppet::operators::{pattern, to_array};
use crate::engine::plan::puppet::{Jump, mistake, text};
use crate::engine::plan::{Context, members};

const LONGEST_RANGE: i128 = 1_000_000;

functions! {
    "each(items, block)", "Calls the block for each item, and returns the items.",
    |context, args| Walk::new(context, args)?.all().map(|(subject, _)| subject);
    "map(items, block)", "An array of the block's values.",
    |context, args| Ok(Walk::new(context, args)?.all()?.1.into_iter().map(|(_, answer)| answer).collect());
    "filter(items, block)", "The items for which the block is true; of a hash, a hash.", filter;
    "partition(items, block)", "Two arrays: the items for which the block is true, and the others.", partition;
    "group_by(items, block)", "A hash from each of the block's values to the items that gave it.", group_by;
    "any(items, block)", "Whether the block is true for some item.",
    |context, args| Ok(Walk::new(context, args)?.first(true)?.is_some().into());
    "all(items, block)", "Whether the block is true for every item.",
    |context, args| Ok(Walk::new(context, args)?.first(false)?.is_none().into());
    "index(items, wanted)", "The position or key of the first item that is `wanted`, or for which a block is true.", index;
    "reduce(items, [start], block)", "Folds the items: the block gets the value so far and the next item.", reduce;
    "reverse_each(items, [block])", "The items backwards, or `each` over them.",
    |context, args| rearranged(context, args, |items, _| Ok(items.into_iter().rev().collect()));
    "step(items, size, [block])", "Every `size`th item, or `each` over them.",
    |context, args| rearranged(context, args, |items, args| Ok(items.into_iter().step_by(size(args)?).collect()));
    "slice(items, size, [block])", "Arrays of `size` items, or `each` over them.",
    |context, args| rearranged(context, args, |items, args| Ok(items.chunks(size(args)?).map(|it| it.to_vec().into()).collect()));
    "with([values...], block)", "Calls the block with the values.",
    |context, mut args| args.block()?.call(context, remaining(&mut args));
    "then(value, block)", "Calls the block with the value, unless that is undef.",
    |context, mut args| match (args.block()?, args.value()) {
        (_, Value::Null) => Ok(Value::Null),
        (block, value) => block.call(context, vec![value]),
    };
    "lest(value, block)", "The value, or the block's if it is undef.",
    |context, mut args| match (args.block()?, args.value()) {
        (block, Value::Null) => block.call(context, Vec::new()),
        (_, value) => Ok(value),
    };
    "next([value])", "Ends this call of the lambda.", |_, mut args| Jump::Next.with(args.value());
    "break()", "Ends the iteration.", |_, _| Jump::Break.with(Value::Null);
    "return([value])", "Ends the plan, or a parallel or background block.", |_, mut args| Jump::Return.with(args.value());
}

/// An array's items, a hash's pairs, a string's characters, a ResultSet's results, or the numbers
/// below an integer or within `Integer[from, to]`.
pub fn items(subject: &Value) -> Result<Vec<Value>> {
    let other = || match subject.downcast().and_then(Type::integer_range) {
        Some((from, to)) => Some(numbers(from, to)),
        None => members::member(subject, "results").map(|results| Ok(to_array(results))),
    };
    match subject {
        Value::Array(_) | Value::Map(_) => Ok(to_array(subject.clone())),
        Value::String(text) => Ok(text
            .chars()
            .map(|character| character.to_string().into())
            .collect()),
        Value::Int(count) => numbers(0, count.saturating_sub(1)),
        _ => other().unwrap_or_else(|| {
            Err(mistake(format!(
                "{} has no items to iterate over",
                subject.type_name()
            )))
        }),
    }
}

/// Inclusive.
pub fn numbers(from: i128, to: i128) -> Result<Vec<Value>> {
    match to.saturating_sub(from) {
        ..LONGEST_RANGE => Ok((from..=to).map(Value::Int).collect()),
        _ => Err(mistake(format!(
            "a range may hold at most {LONGEST_RANGE} numbers"
        ))),
    }
}

struct Walk<'a> {
    context: &'a Context,
    block: Closure,
    subject: Value,
}

impl Walk<'_> {
    fn new(context: &Context, mut args: Args) -> Result<Walk<'_>> {
        Ok(Walk {
            context,
            block: args.block()?,
            subject: args.value(),
        })
    }

    /// `visit` gets each position or key, the item, and the block's value for it.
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
            match self.block.call(
                self.context,
                if self.block.0.arity() == 2 {
                    pair
                } else {
                    vec![item.clone()]
                },
            ) {
                Ok(answer) => match visit(key, item, answer) {
                    Break(outcome) => return outcome,
                    Continue(()) => {}
                },
                Err(error) => return Jump::Break.land(error).map(drop),
            }
        }
        Ok(())
    }

    /// The subject, and each item with the block's value for it.
    fn all(self) -> Result<(Value, Vec<(Value, Value)>)> {
        let (mut answers, mut total) = (Vec::new(), 0);
        self.run(|_, item, answer| {
            total += weight(&answer);
            answers.push((item, answer));
            if total > HEAVIEST {
                Break(Err(too_large()))
            } else {
                Continue(())
            }
        })?;
        Ok((self.subject, answers))
    }

    /// The position or key of the first item with this verdict.
    fn first(&self, verdict: bool) -> Result<Option<Value>> {
        let mut found = None;
        self.run(|key, _, answer| {
            found = (answer.is_truthy() == verdict).then_some(key);
            if found.is_some() {
                Break(Ok(()))
            } else {
                Continue(())
            }
        })?;
        Ok(found)
    }
}

/// Pairs, as `items` gives them for a hash.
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

fn filter(context: &Context, args: Args) -> Result<Value> {
    let (subject, answers) = Walk::new(context, args)?.all()?;
    let kept = answers
        .into_iter()
        .filter(|(_, answer)| answer.is_truthy())
        .map(|(item, _)| item);
    if subject.as_map().is_some() {
        to_hash(kept)
    } else {
        Ok(kept.collect())
    }
}

fn partition(context: &Context, args: Args) -> Result<Value> {
    let (_, answers) = Walk::new(context, args)?.all()?;
    let side = |verdict| {
        answers
            .iter()
            .filter(|it| it.1.is_truthy() == verdict)
            .map(|it| &it.0)
            .collect::<Value>()
    };
    Ok(vec![side(true), side(false)].into())
}

fn group_by(context: &Context, args: Args) -> Result<Value> {
    let mut groups: indexmap::IndexMap<String, Vec<Value>> = Default::default();
    for (item, answer) in Walk::new(context, args)?.all()?.1 {
        groups.entry(text::key(&answer)).or_default().push(item);
    }
    Ok(Value::Map(
        groups
            .into_iter()
            .map(|(key, members)| (key, members.into()))
            .collect(),
    ))
}

fn index(context: &Context, mut args: Args) -> Result<Value> {
    if let Some(block) = args.maybe_block() {
        return Ok(match args.value() {
            // Here a lambda with one variable gets only the value.
            Value::Map(map) if block.0.arity() == 1 => {
                let at = Walk {
                    context,
                    block,
                    subject: map.values().collect(),
                }
                .first(true)?;
                at.and_then(|at| map.keys().nth(at.as_int()?.try_into().ok()?))
                    .into()
            }
            subject => Walk {
                context,
                block,
                subject,
            }
            .first(true)?
            .into(),
        });
    }
    Ok(match (args.value(), args.value()) {
        (Value::String(text), Value::String(part)) => {
            text.find(&part).map(|at| text[..at].chars().count()).into()
        }
        (Value::String(text), wanted) => {
            let found = pattern(&wanted)?
                .all(&text)
                .next()
                .transpose()
                .map_err(mistake)?;
            found
                .map(|(span, _)| text[..span.start].chars().count())
                .into()
        }
        (Value::Map(map), wanted) => map
            .iter()
            .find(|(_, item)| **item == wanted)
            .map(|(key, _)| key)
            .into(),
        (subject, wanted) => items(&subject)?
            .iter()
            .position(|item| *item == wanted)
            .into(),
    })
}

fn reduce(context: &Context, mut args: Args) -> Result<Value> {
    let (block, mut items) = (args.block()?, items(&args.value())?.into_iter());
    let mut sum = if args.len() > 0 {
        args.value()
    } else {
        items.next().unwrap_or_default()
    };
    for item in items {
        match block.call(context, vec![sum.clone(), item]) {
            Ok(next) => sum = next,
            Err(error) => return Jump::Break.land(error).map(|_| sum),
        }
    }
    Ok(sum)
}

pub fn size(args: &mut Args) -> Result<usize> {
    args.take("a positive integer", |value| {
        usize::try_from(value.as_int()?)
            .ok()
            .filter(|size| *size > 0)
    })
}

fn rearranged(
    context: &Context,
    mut args: Args,
    arrange: fn(Vec<Value>, &mut Args) -> Result<Vec<Value>>,
) -> Result<Value> {
    let (block, original) = (args.maybe_block(), args.value());
    let arranged = arrange(items(&original)?, &mut args)?;
    let Some(block) = block else {
        return Ok(arranged.into());
    };
    for item in arranged {
        // A lambda with several variables takes a slice apart, and the last slice may be short.
        let mut arguments = if block.0.arity() > 1 {
            item.items().to_vec()
        } else {
            vec![item]
        };
        arguments.resize(arguments.len().max(block.0.arity()), Value::Null);
        if let Err(error) = block.call(context, arguments) {
            return Jump::Break.land(error).map(|_| original);
        }
    }
    Ok(original)
}
