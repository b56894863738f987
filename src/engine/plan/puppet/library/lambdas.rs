//! Functions that take a lambda.

use super::iteration::{Iteration, items, to_hash};
use super::remaining;
use crate::base::error::Result;
use crate::base::value::{Map, Value};
use crate::engine::plan::context::Closure;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::operators::pattern;
use crate::engine::plan::puppet::{Jump, mistake, text};
use crate::engine::plan::{Context, size};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "each(items, block)",
        doc: "Calls the block for each item, and returns the items.",
        body: |context, args| {
            let (subject, _) = Iteration::new(context, args)?.all()?;
            Ok(subject)
        },
    },
    Function {
        signature: "map(items, block)",
        doc: "An array of the block's values.",
        body: |context, args| {
            let (_, answers) = Iteration::new(context, args)?.all()?;
            Ok(answers.into_iter().map(|(_, answer)| answer).collect())
        },
    },
    Function {
        signature: "filter(items, block)",
        doc: "The items for which the block is true; of a hash, a hash.",
        body: filter,
    },
    Function {
        signature: "partition(items, block)",
        doc: "Two arrays: the items for which the block is true, and the others.",
        body: partition,
    },
    Function {
        signature: "group_by(items, block)",
        doc: "A hash from each of the block's values to the items that gave it.",
        body: group_by,
    },
    Function {
        signature: "any(items, block)",
        doc: "Whether the block is true for some item.",
        body: |context, args| Ok(Iteration::new(context, args)?.first(true)?.is_some().into()),
    },
    Function {
        signature: "all(items, block)",
        doc: "Whether the block is true for every item.",
        body: |context, args| {
            Ok(Iteration::new(context, args)?
                .first(false)?
                .is_none()
                .into())
        },
    },
    Function {
        signature: "index(items, wanted)",
        doc: "The position or key of the first item that is `wanted`, or for which a block is \
              true.",
        body: index,
    },
    Function {
        signature: "reduce(items, [start], block)",
        doc: "Folds the items: the block gets the value so far and the next item.",
        body: reduce,
    },
    Function {
        signature: "reverse_each(items, [block])",
        doc: "The items backwards, or `each` over them.",
        body: |context, args| {
            rearranged(context, args, |items, _| {
                Ok(items.into_iter().rev().collect())
            })
        },
    },
    Function {
        signature: "step(items, size, [block])",
        doc: "Every `size`th item, or `each` over them.",
        body: |context, args| {
            rearranged(context, args, |items, args| {
                Ok(items.into_iter().step_by(size(args)?).collect())
            })
        },
    },
    Function {
        signature: "slice(items, size, [block])",
        doc: "Arrays of `size` items, or `each` over them.",
        body: |context, args| {
            rearranged(context, args, |items, args| {
                Ok(items
                    .chunks(size(args)?)
                    .map(|it| it.to_vec().into())
                    .collect())
            })
        },
    },
    Function {
        signature: "with([values...], block)",
        doc: "Calls the block with the values.",
        body: |context, mut args| args.block()?.call(context, remaining(&mut args)),
    },
    Function {
        signature: "then(value, block)",
        doc: "Calls the block with the value, unless that is undef.",
        body: |context, mut args| match (args.block()?, args.value()) {
            (_, Value::Null) => Ok(Value::Null),
            (block, value) => block.call(context, vec![value]),
        },
    },
    Function {
        signature: "lest(value, block)",
        doc: "The value, or the block's if it is undef.",
        body: |context, mut args| match (args.block()?, args.value()) {
            (block, Value::Null) => block.call(context, Vec::new()),
            (_, value) => Ok(value),
        },
    },
    Function {
        signature: "next([value])",
        doc: "Ends this call of the lambda.",
        body: |_, mut args| Jump::Next.throw(args.value()),
    },
    Function {
        signature: "break()",
        doc: "Ends the iteration.",
        body: |_, _| Jump::Break.throw(Value::Null),
    },
    Function {
        signature: "return([value])",
        doc: "Ends the plan, or a parallel or background block.",
        body: |_, mut args| Jump::Return.throw(args.value()),
    },
];

fn filter(context: &Context, args: Args) -> Result<Value> {
    let (subject, answers) = Iteration::new(context, args)?.all()?;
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
    let (_, answers) = Iteration::new(context, args)?.all()?;
    let mut accepted = Vec::new();
    let mut others = Vec::new();
    for (item, answer) in answers {
        if answer.is_truthy() {
            accepted.push(item);
        } else {
            others.push(item);
        }
    }
    Ok(vec![Value::Array(accepted), Value::Array(others)].into())
}

fn group_by(context: &Context, args: Args) -> Result<Value> {
    let mut groups: indexmap::IndexMap<String, Vec<Value>> = Default::default();
    let (_, answers) = Iteration::new(context, args)?.all()?;
    for (item, answer) in answers {
        groups.entry(text::key(&answer)).or_default().push(item);
    }
    Ok(Value::Map(
        groups
            .into_iter()
            .map(|(key, members)| (key, members.into()))
            .collect(),
    ))
}

/// The position or key of the first item for which the block is true.
fn index_by_block(context: &Context, block: Closure, subject: Value) -> Result<Value> {
    // Here a lambda with one variable gets only a hash's values, not its pairs.
    if let Value::Map(map) = &subject
        && block.0.arity() == 1
    {
        let subject = map.values().collect();
        let values = Iteration {
            context,
            block,
            subject,
        };
        let position = values.first(true)?;
        let key = position.and_then(|at| map.keys().nth(at.as_int()?.try_into().ok()?));
        return Ok(key.into());
    }
    let items = Iteration {
        context,
        block,
        subject,
    };
    Ok(items.first(true)?.into())
}

fn index(context: &Context, mut args: Args) -> Result<Value> {
    if let Some(block) = args.maybe_block() {
        return index_by_block(context, block, args.value());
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
    let block = args.block()?;
    let mut items = items(&args.value())?.into_iter();
    let mut sum = if args.len() > 0 {
        args.value()
    } else {
        items.next().unwrap_or_default()
    };
    if block.0.only_appends() && matches!(sum, Value::Array(_) | Value::Map(_)) {
        return gather(context, &block, sum, items);
    }
    for item in items {
        match block.call(context, vec![sum.clone(), item]) {
            Ok(next) => sum = next,
            Err(error) => return Jump::Break.catch(error).map(|_| sum),
        }
    }
    Ok(sum)
}

/// `reduce` with a block that only appends to an array or a hash. The block gets an empty one.
fn gather(
    context: &Context,
    block: &Closure,
    mut sum: Value,
    items: impl Iterator<Item = Value>,
) -> Result<Value> {
    let empty = match sum {
        Value::Map(_) => Value::Map(Map::new()),
        _ => Value::Array(Vec::new()),
    };
    let mut weight = size::weight(&sum);
    for item in items {
        let more = match block.call(context, vec![empty.clone(), item]) {
            Ok(more) => more,
            Err(error) => return Jump::Break.catch(error).map(|_| sum),
        };
        weight += size::weight(&more);
        match (&mut sum, more) {
            (Value::Array(all), Value::Array(more)) => all.extend(more),
            (Value::Map(all), Value::Map(more)) => all.extend(more),
            (_, other) => return Err(mistake(format!("the lambda gave {}", other.type_name()))),
        }
        // The running weight is too high if a hash's members were replaced.
        if weight > size::MAX_WEIGHT {
            weight = size::weight(&sum);
            size::allow_in_expression(weight)?;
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

/// The items in another arrangement. With a block, calls it for each of those and returns the
/// original.
fn rearranged(
    context: &Context,
    mut args: Args,
    arrange: fn(Vec<Value>, &mut Args) -> Result<Vec<Value>>,
) -> Result<Value> {
    let block = args.maybe_block();
    let original = args.value();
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
            return Jump::Break.catch(error).map(|_| original);
        }
    }
    Ok(original)
}
