//! The function `lookup`, which takes its arguments in several forms.

use super::Args;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::hiera::{Strategy, View, not_found};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;

const OPTIONS: [&str; 6] = [
    "name",
    "target",
    "value_type",
    "merge",
    "default_value",
    "default",
];
/// The options that may also follow the key as arguments, in this order.
const POSITIONAL: [&str; 3] = ["value_type", "merge", "default_value"];

pub fn lookup(context: &Context, mut args: Args) -> Result<Value> {
    let fallback = args.maybe_block();
    let (target, keys) = take_target_and_keys(context, &mut args)?;
    // One map may hold the key as well as the options.
    let (options, keys) = match keys.as_map() {
        Some(options) => (options.clone(), keys.get("name")),
        None => (take_options(&mut args), &keys),
    };
    let default = options
        .get("default_value")
        .or(options.get("default"))
        .cloned();
    let options = args.known(options, &OPTIONS)?;
    let given = |name: &str| options.get(name).present();
    let merge = given("merge")
        .map(Strategy::read)
        .transpose()
        .map_err(|why| args.problem(why))?;
    let kind = given("value_type")
        .map(|kind| context.session.project.parse_type(&kind.to_string()))
        .transpose()
        .map_err(|why| args.problem(why))?;
    if keys.items().is_empty() || keys.items().iter().any(|key| key.as_str().is_none()) {
        return Err(args.problem(format!(
            "the key should be a string, not {}",
            keys.type_name()
        )));
    }

    let is_required = default.is_none() && fallback.is_none();
    let search = |view: &mut View| first_value(view, keys, merge.as_ref(), is_required);
    let session = &context.session;
    let found = match target.as_ref().or(given("target")) {
        None => search(&mut session.hiera()?.plan(context.variables.as_ref().clone()))?,
        Some(spec) => {
            let targets = session.inventory.select(spec)?;
            let [target] = &targets[..] else {
                return Err(args.problem("it takes exactly one target"));
            };
            let mut answers = session.with_data(&targets, |_, view| search(view))?;
            answers.remove(0).map_err(|error| error.within(target))?
        }
    };
    let value = match (found.or(default), fallback) {
        (None, Some(block)) => block.call(context, vec![keys.clone()])?,
        (value, _) => value.unwrap_or_default(),
    };
    match kind.and_then(|kind| kind.mismatch(&value, true)) {
        Some(why) => Err(Error::call(format!("the lookup of '{keys}' {why}"))),
        None => Ok(value),
    }
}

/// Takes the key or keys, and a target that stands before or after them.
fn take_target_and_keys(context: &Context, args: &mut Args) -> Result<(Option<Value>, Value)> {
    let as_target = |value: &Value| value.downcast::<Target>().map(|_| value.clone());
    let before = args.maybe(as_target);
    let first = args.value();
    let after = args.maybe(as_target);
    if let Some(target) = before.or(after) {
        return Ok((Some(target), first));
    }
    // A type's name starts with a capital. So a second word in lower case is the key, and the first
    // word is then a target's name.
    let as_key = |value: &Value| {
        let word = value.as_str()?;
        if word.starts_with(char::is_lowercase) {
            Some(Value::from(word))
        } else {
            None
        }
    };
    let Some(key) = args.maybe(as_key) else {
        return Ok((None, first));
    };
    let is_defined = context.session.inventory.defines(&first.to_string());
    if !is_defined && first.as_str() != Some("localhost") {
        return Err(args.problem(format!(
            "'{first}' is no target of the inventory, and '{key}' is no type"
        )));
    }
    Ok((Some(first), key))
}

/// Takes the options that follow the key: one map, or an argument for each.
fn take_options(args: &mut Args) -> Map {
    if let Some(options) = args.maybe(|value| value.as_map().cloned()) {
        return options;
    }
    let mut options = Map::new();
    for name in POSITIONAL.into_iter().take(args.len()) {
        options.insert(name.to_owned(), args.value());
    }
    options
}

/// The value of the first of `keys` that has one.
fn first_value(
    view: &mut View,
    keys: &Value,
    merge: Option<&Strategy>,
    is_required: bool,
) -> Result<Option<Value>> {
    for key in keys.items() {
        if let Some(value) = view.lookup(&key.to_string(), merge)?.value {
            return Ok(Some(value));
        }
    }
    if is_required {
        let keys = keys.to_string();
        return Err(not_found(&keys).suggest(&keys, view.own_keys()?));
    }
    Ok(None)
}
