//! Functions on arrays and hashes.

use std::collections::HashSet;

use super::iteration::items;
use super::remaining;
use crate::base::error::Result;
use crate::base::value::{Map, Value, deep_merge, key};
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::{mistake, operators, text};
use crate::engine::plan::{Context, members};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "length(value)",
        doc: "How many items, keys or characters it has.",
        body: |_, mut args| length(&mut args).map(Value::from),
    },
    Function {
        signature: "size(value)",
        doc: "The same as `length`.",
        body: |_, mut args| length(&mut args).map(Value::from),
    },
    Function {
        signature: "empty(value)",
        doc: "Whether it has none. Undef is empty, and a number is not.",
        body: empty,
    },
    Function {
        signature: "count(items, [value])",
        doc: "How many items equal the value, or are not undef or an empty string.",
        body: count,
    },
    Function {
        signature: "keys(hash)",
        doc: "Its keys.",
        body: |_, mut args| Ok(hash(&mut args)?.keys().map(|it| key::decode(it)).collect()),
    },
    Function {
        signature: "values(hash)",
        doc: "Its values.",
        body: |_, mut args| Ok(hash(&mut args)?.into_values().collect()),
    },
    Function {
        signature: "has_key(hash, key)",
        doc: "Whether it has the key.",
        body: |_, mut args| {
            Ok(hash(&mut args)?
                .contains_key(&text::key(&args.value()))
                .into())
        },
    },
    Function {
        signature: "member(items, wanted)",
        doc: "Whether the array has that item, or all of an array of them. Case counts.",
        body: |_, mut args| {
            let all = args.list()?;
            let wanted = args.value();
            Ok(wanted.items().iter().all(|item| all.contains(item)).into())
        },
    },
    Function {
        signature: "dig(value, [keys...])",
        doc: "The value at a path of keys and positions; undef if a level is missing.",
        body: |_, mut args| dig(args.value(), remaining(&mut args)),
    },
    Function {
        signature: "get(value, path, [default])",
        doc: "The same for a dotted path such as `'a.0.b'`.",
        body: |_, mut args| get(args.value(), args),
    },
    Function {
        signature: "flatten([values...])",
        doc: "One array of the leaves of nested arrays.",
        body: |_, mut args| Ok(Value::from(remaining(&mut args)).flatten().into()),
    },
    Function {
        signature: "unique(items, [block])",
        doc: "An array or string without repeats, judged by the block if there is one. Case \
              counts.",
        body: unique,
    },
    Function {
        signature: "reverse(items)",
        doc: "An array or string backwards.",
        body: |_, mut args| {
            let subject = args.value();
            Ok(collect_like(&subject, items(&subject)?.into_iter().rev()))
        },
    },
    Function {
        signature: "concat(items, [more...])",
        doc: "The arrays joined.",
        body: |_, mut args| Ok(joined(&mut args).into()),
    },
    Function {
        signature: "union(items, [more...])",
        doc: "The arrays joined, without repeats.",
        body: |_, mut args| Ok(distinct(joined(&mut args))),
    },
    Function {
        signature: "intersection(items, others)",
        doc: "The items that are in both arrays.",
        body: |_, args| select_shared(args, true),
    },
    Function {
        signature: "difference(items, others)",
        doc: "The items that are only in the first.",
        body: |_, args| select_shared(args, false),
    },
    Function {
        signature: "delete(value, unwanted)",
        doc: "An array without those items, a hash without those keys, or a string without that \
              text.",
        body: |_, mut args| match (args.value(), args.value()) {
            (Value::String(text), Value::String(part)) => Ok(text.replace(&part, "").into()),
            (all @ (Value::Array(_) | Value::Map(_)), part) => {
                operators::binary("-", all, part, &mut Default::default())
            }
            _ => Err(args.problem("it takes an array, a hash or two strings")),
        },
    },
    Function {
        signature: "delete_undef_values(value)",
        doc: "An array or hash without its undef values.",
        body: |_, mut args| match args.maybe(|value| value.as_map().cloned()) {
            Some(map) => Ok(Value::Map(
                map.into_iter()
                    .filter(|(_, item)| !item.is_null())
                    .collect(),
            )),
            None => Ok(args
                .list()?
                .into_iter()
                .filter(|item| !item.is_null())
                .collect()),
        },
    },
    Function {
        signature: "merge(hash, [more...])",
        doc: "The hashes merged; the last wins.",
        body: |_, args| merge(args, |lower, upper| lower.extend(upper.clone())),
    },
    Function {
        signature: "deep_merge(hash, [more...])",
        doc: "The same at every depth.",
        body: |_, args| merge(args, deep_merge),
    },
    Function {
        signature: "zip(items, others)",
        doc: "Pairs of the items at the same position.",
        body: |_, mut args| {
            let first = args.list()?;
            let second = args.list()?;
            Ok(first
                .into_iter()
                .enumerate()
                .map(|(at, item)| vec![item, second.get(at).into()])
                .collect())
        },
    },
    Function {
        signature: "pick(value, [more...])",
        doc: "The first value that is neither undef nor an empty string.",
        body: |_, mut args| {
            remaining(&mut args)
                .into_iter()
                .find(is_given)
                .ok_or_else(|| args.problem("every value is empty"))
        },
    },
];

fn is_given(value: &Value) -> bool {
    !value.is_null() && value.as_str() != Some("")
}

fn hash(args: &mut Args) -> Result<Map> {
    args.take("a hash", |value| value.as_map().cloned())
}

fn size_of(value: &Value) -> Option<usize> {
    match value {
        Value::String(text) => Some(text.chars().count()),
        Value::Array(items) => Some(items.len()),
        Value::Map(map) => Some(map.len()),
        other => usize::try_from(members::member(other, "count")?.as_int()?).ok(),
    }
}

fn length(args: &mut Args) -> Result<usize> {
    args.take("an array, a hash or a string", size_of)
}

fn empty(_: &Context, mut args: Args) -> Result<Value> {
    args.take("an array, a hash or a string", |value| match value {
        Value::Null | Value::Int(_) | Value::Float(_) => Some(value.is_null().into()),
        Value::Sensitive(secret) => Some((size_of(secret)? == 0).into()),
        other => Some((size_of(other)? == 0).into()),
    })
}

fn count(_: &Context, mut args: Args) -> Result<Value> {
    let all = args.list()?;
    let wanted = args.value();
    Ok(all
        .iter()
        .filter(|item| {
            if wanted.is_null() {
                is_given(item)
            } else {
                **item == wanted
            }
        })
        .count()
        .into())
}

fn dig(mut value: Value, path: Vec<Value>) -> Result<Value> {
    for key in path {
        if value.is_null() || key.is_null() {
            return Ok(Value::Null);
        }
        if let Value::String(_) = value {
            return Err(mistake(format!("a string has no '{key}' to dig into")));
        }
        value = operators::index(&value, &[key])?;
    }
    Ok(value)
}

/// Digs into `value` by a dotted path. `args` holds the path, and perhaps a default.
pub fn get(value: Value, mut args: Args) -> Result<Value> {
    let found = dig(value, path_keys(&args.text()?))?;
    Ok(if found.is_null() { args.value() } else { found })
}

/// Splits a path at the dots that are outside quotes. A part that is a number is a position.
fn path_keys(path: &str) -> Vec<Value> {
    if path.is_empty() {
        return Vec::new();
    }
    let mut is_quoted = false;
    let is_separator = |character| {
        if matches!(character, '"' | '\'') {
            is_quoted = !is_quoted;
        }
        character == '.' && !is_quoted
    };
    let key = |part: &str| match part.parse() {
        Ok(position) => Value::Int(position),
        Err(_) => part.trim_matches(['"', '\'']).into(),
    };
    path.split(is_separator).map(key).collect()
}

/// Collects the items into a string if the original was one, and else into an array.
pub fn collect_like(original: &Value, items: impl Iterator<Item = Value>) -> Value {
    match original {
        Value::String(_) => items
            .map(|item| item.to_string())
            .collect::<String>()
            .into(),
        _ => items.collect(),
    }
}

fn identity(value: &Value) -> (&'static str, String) {
    (value.type_name(), value.reveal().to_json())
}

fn distinct(items: Vec<Value>) -> Value {
    let mut seen = HashSet::new();
    items
        .into_iter()
        .filter(|item| seen.insert(identity(item)))
        .collect()
}

fn unique(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.maybe_block();
    let subject = args.take("an array or a string", |value| match value {
        Value::Map(_) => None,
        other => Some(other.clone()),
    })?;
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for item in items(&subject)? {
        let key = match &block {
            Some(block) => identity(&block.call(context, vec![item.clone()])?),
            None => identity(&item),
        };
        let is_new = seen.insert(key);
        if is_new {
            kept.push(item);
        }
    }
    Ok(collect_like(&subject, kept.into_iter()))
}

fn joined(args: &mut Args) -> Vec<Value> {
    remaining(args)
        .iter()
        .flat_map(Value::items)
        .cloned()
        .collect()
}

/// The distinct items of the first array that are in the second, or without `shared` are not.
fn select_shared(mut args: Args, shared: bool) -> Result<Value> {
    let all = args.list()?;
    let others = args.list()?.iter().map(identity).collect::<HashSet<_>>();
    Ok(distinct(
        all.into_iter()
            .filter(|item| others.contains(&identity(item)) == shared)
            .collect(),
    ))
}

fn merge(mut args: Args, merge_into: fn(&mut Map, &Map)) -> Result<Value> {
    let mut merged = Map::new();
    while args.len() > 0 {
        let hash = args.take("a hash", |value| match value {
            Value::Null => Some(Map::new()),
            _ => value.as_map().cloned(),
        })?;
        merge_into(&mut merged, &hash);
    }
    Ok(merged.into())
}
