//! Functions on arrays and hashes.

use std::collections::HashSet;

use super::iterate::items;
use super::{functions, remaining};
use crate::base::error::Result;
use crate::base::value::{Map, Value, deep_merge};
use crate::engine::plan::functions::Args;
use crate::engine::plan::puppet::{operators, text};
use crate::engine::plan::{Context, members};

functions! {
    "length(value)", "How many items, keys or characters it has.", |_, mut args| length(&mut args).map(Value::from);
    "size(value)", "The same as `length`.", |_, mut args| length(&mut args).map(Value::from);
    "empty(value)", "Whether it has none. Undef is empty, and a number is not.", empty;
    "count(items, [value])", "How many items equal the value, or are not undef or an empty string.", count;
    "keys(hash)", "Its keys.", |_, mut args| Ok(hash(&mut args)?.into_keys().collect());
    "values(hash)", "Its values.", |_, mut args| Ok(hash(&mut args)?.into_values().collect());
    "has_key(hash, key)", "Whether it has the key.",
    |_, mut args| Ok(hash(&mut args)?.contains_key(&text::key(&args.value())).into());
    "member(items, wanted)", "Whether the array has that item, or all of an array of them. Case counts.",
    |_, mut args| args.list().map(|all| args.value().items().iter().all(|item| all.contains(item)).into());
    "dig(value, [keys...])", "The value at a path of keys and positions; undef if a level is missing.",
    |_, mut args| dig(args.value(), remaining(&mut args));
    "get(value, path, [default])", "The same for a dotted path such as `'a.0.b'`.",
    |_, mut args| get(args.value(), args);
    "flatten([values...])", "One array of the leaves of nested arrays.",
    |_, mut args| Ok(Value::from(remaining(&mut args)).flatten().into());
    "unique(items, [block])", "An array or string without repeats, judged by the block if there is one. Case counts.", unique;
    "reverse(items)", "An array or string backwards.",
    |_, mut args| { let subject = args.value(); Ok(like(&subject, items(&subject)?.into_iter().rev())) };
    "concat(items, [more...])", "The arrays joined.",
    |_, mut args| Ok(joined(&mut args).into());
    "union(items, [more...])", "The arrays joined, without repeats.", |_, mut args| Ok(distinct(joined(&mut args)));
    "intersection(items, others)", "The items that are in both arrays.", |_, args| sift(args, true);
    "difference(items, others)", "The items that are only in the first.", |_, args| sift(args, false);
    "delete(value, unwanted)", "An array without those items, a hash without those keys, or a string without that text.",
    |_, mut args| match (args.value(), args.value()) {
        (Value::String(text), Value::String(part)) => Ok(text.replace(&part, "").into()),
        (all @ (Value::Array(_) | Value::Map(_)), part) => operators::binary("-", all, part, &mut Default::default()),
        _ => Err(args.problem("it takes an array, a hash or two strings")),
    };
    "delete_undef_values(value)", "An array or hash without its undef values.",
    |_, mut args| match args.maybe(|value| value.as_map().cloned()) {
        Some(map) => Ok(Value::Map(map.into_iter().filter(|(_, item)| !item.is_null()).collect())),
        None => Ok(args.list()?.into_iter().filter(|item| !item.is_null()).collect()),
    };
    "merge(hash, [more...])", "The hashes merged; the last wins.",
    |_, args| merge(args, |lower, upper| lower.extend(upper.clone()));
    "deep_merge(hash, [more...])", "The same at every depth.", |_, args| merge(args, deep_merge);
    "zip(items, others)", "Pairs of the items at the same position.",
    |_, mut args| {
        let (first, second) = (args.list()?, args.list()?);
        Ok(first.into_iter().enumerate().map(|(at, item)| vec![item, second.get(at).into()]).collect())
    };
    "pick(value, [more...])", "The first value that is neither undef nor an empty string.",
    |_, mut args| remaining(&mut args).into_iter().find(is_given).ok_or_else(|| args.problem("every value is empty"));
}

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
    let (all, wanted) = (args.list()?, args.value());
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

fn dig(value: Value, path: Vec<Value>) -> Result<Value> {
    path.into_iter().try_fold(value, |value, key| match value {
        _ if value.is_null() || key.is_null() => Ok(Value::Null),
        Value::String(_) => Err(super::super::mistake(format!(
            "a string has no '{key}' to dig into"
        ))),
        _ => operators::index(&value, &[key]),
    })
}

/// `args` holds the path, and perhaps a default.
pub fn get(value: Value, mut args: Args) -> Result<Value> {
    let (path, mut quoted) = (args.text()?, false);
    let is_joint = |character| {
        quoted ^= matches!(character, '"' | '\'');
        character == '.' && !quoted
    };
    let key = |part: &str| {
        part.parse()
            .map_or_else(|_| part.trim_matches(['"', '\'']).into(), Value::Int)
    };
    let found = dig(
        value,
        path.split(is_joint)
            .filter(|_| !path.is_empty())
            .map(key)
            .collect(),
    )?;
    Ok(if found.is_null() { args.value() } else { found })
}

/// A string if the original was one, and else an array.
pub fn like(original: &Value, items: impl Iterator<Item = Value>) -> Value {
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
    let subject = args.take("an array or a string", |value| {
        value.as_map().is_none().then(|| value.clone())
    })?;
    let (mut seen, mut kept) = (HashSet::new(), Vec::new());
    for item in items(&subject)? {
        let mark = block
            .as_ref()
            .map(|block| block.call(context, vec![item.clone()]))
            .transpose()?;
        kept.extend(
            seen.insert(identity(mark.as_ref().unwrap_or(&item)))
                .then_some(item),
        );
    }
    Ok(like(&subject, kept.into_iter()))
}

fn joined(args: &mut Args) -> Vec<Value> {
    remaining(args)
        .iter()
        .flat_map(Value::items)
        .cloned()
        .collect()
}

fn sift(mut args: Args, shared: bool) -> Result<Value> {
    let (all, others) = (
        args.list()?,
        args.list()?.iter().map(identity).collect::<HashSet<_>>(),
    );
    Ok(distinct(
        all.into_iter()
            .filter(|item| others.contains(&identity(item)) == shared)
            .collect(),
    ))
}

fn merge(mut args: Args, lay: fn(&mut Map, &Map)) -> Result<Value> {
    let mut merged = Map::new();
    while args.len() > 0 {
        if args.maybe(|value| value.is_null().then_some(())).is_none() {
            lay(&mut merged, &hash(&mut args)?);
        }
    }
    Ok(merged.into())
}
