//! Functions for types and conversions, for variables, and for the log.

use log::Level;

use super::iteration::{hash_from_array, items};
use super::numbers::{as_number, to_whole};
use super::{collections, format, remaining};
use crate::base::error::{Error, Result};
use crate::base::value::binary::Binary;
use crate::base::value::types::Type;
use crate::base::value::{Value, key};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::moments::{Timespan, Timestamp, seconds_of};
use crate::engine::plan::puppet::versions::{SemVer, SemVerRange};
use crate::engine::plan::puppet::{mistake, operators, text};
use crate::engine::task::{ResultSet, TargetResult};
use base64::prelude::{BASE64_STANDARD, Engine};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "new(type, [values...])",
        doc: "Converts to `Integer` (with a radix), `Float`, `Numeric`, `String` (with a format), \
              `Boolean`, `Array`, `Hash`, `Regexp`, `Sensitive`, `Binary`, `Timestamp`, \
              `Timespan`, `SemVer`, `SemVerRange`, `Target` (from a name, or a hash as in the \
              inventory), `Result` (target, value), \
              `ResultSet` or `Error` (message, kind, details). `Integer('5')` is short \
              for it.",
        body: |context, mut args| {
            let block = args.maybe_block();
            let made = new(context, &kind(context, &mut args)?, args.value(), args)?;
            match block {
                Some(block) => block.call(context, vec![made]),
                None => Ok(made),
            }
        },
    },
    Function {
        signature: "convert_to(value, type, [values...])",
        doc: "The same, with the value first.",
        body: |context, mut args| {
            let value = args.value();
            new(context, &kind(context, &mut args)?, value, args)
        },
    },
    Function {
        signature: "str2bool(text)",
        doc: "The same as `Boolean(text)`, and `1`, `t`, `0`, `f` and the empty string count too.",
        body: |_, mut args| {
            args.take("a word for true or false", |value| match value.as_str() {
                Some("1" | "t") => Some(true),
                Some("0" | "f" | "") => Some(false),
                _ => value.to_boolean(),
            })
            .map(Value::from)
        },
    },
    Function {
        signature: "type(value, [detail])",
        doc: "The value's type, without its bounds or contents.",
        body: |_, mut args| Type::of(&args.value()).map(Value::object).map_err(mistake),
    },
    Function {
        signature: "assert_type(type, value, [block])",
        doc: "The value if it has the type; else an error, or the block's value.",
        body: assert_type,
    },
    Function {
        signature: "unwrap(value, [block])",
        doc: "What a Sensitive holds, or the block's value for it. Anything else is left as it is.",
        body: |context, mut args| {
            let block = args.maybe_block();
            let value = args.value();
            let plain = if let Value::Sensitive(secret) = value {
                *secret
            } else {
                value
            };
            match block {
                Some(block) => block.call(context, vec![plain]),
                None => Ok(plain),
            }
        },
    },
    Function {
        signature: "defined(name)",
        doc: "Whether a variable, written as `'$name'`, is set; or a function or a type exists.",
        body: |context, mut args| {
            let name = args.take("a name such as '$x'", |value| Some(value.to_string()))?;
            let project = &context.session.project;
            Ok(Value::Bool(match name.strip_prefix('$') {
                Some(variable) => context
                    .variables
                    .contains_key(variable.trim_start_matches("::")),
                None => {
                    super::find(&context.session, &name).is_some()
                        || project.file_of(&name, "functions", "pp").is_some()
                        || project.parse_type(&name).is_ok()
                }
            }))
        },
    },
    Function {
        signature: "getvar(path, [default])",
        doc: "`get`, starting from the variables.",
        body: |context, args| collections::get(context.variables.as_ref().clone().into(), args),
    },
    Function {
        signature: "fail([words...])",
        doc: "Ends the plan with an evaluation error.",
        body: |_, args| Err(mistake(words(args))),
    },
    Function {
        signature: "debug([words...])",
        doc: "Logs at level debug.",
        body: |_, args| say(Level::Debug, args),
    },
    Function {
        signature: "info([words...])",
        doc: "Logs at level info.",
        body: |_, args| say(Level::Info, args),
    },
    Function {
        signature: "notice([words...])",
        doc: "Logs at level info.",
        body: |_, args| say(Level::Info, args),
    },
    Function {
        signature: "warning([words...])",
        doc: "Logs at level warn.",
        body: |_, args| say(Level::Warn, args),
    },
    Function {
        signature: "err([words...])",
        doc: "Logs at level error.",
        body: |_, args| say(Level::Error, args),
    },
    Function {
        signature: "crit([words...])",
        doc: "The same.",
        body: |_, args| say(Level::Error, args),
    },
    Function {
        signature: "alert([words...])",
        doc: "The same.",
        body: |_, args| say(Level::Error, args),
    },
    Function {
        signature: "emerg([words...])",
        doc: "The same.",
        body: |_, args| say(Level::Error, args),
    },
];

fn words(mut args: Args) -> String {
    remaining(&mut args)
        .iter()
        .map(text::interpolated)
        .collect::<Vec<_>>()
        .join(" ")
}

fn say(level: Level, args: Args) -> Result<Value> {
    log::log!(level, "{}", words(args));
    Ok(Value::Null)
}

fn kind(context: &Context, args: &mut Args) -> Result<Type> {
    args.take("a type", |value| {
        value
            .downcast()
            .cloned()
            .or_else(|| context.session.project.parse_type(value.as_str()?).ok())
    })
}

fn assert_type(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.maybe_block();
    let kind = kind(context, &mut args)?;
    let value = args.value();
    match (kind.mismatch(&value, false), block) {
        (None, _) => Ok(value),
        (Some(_), Some(block)) => {
            block.call(context, vec![Value::object(kind), value.type_name().into()])
        }
        (Some(why), None) => Err(mistake(format!("assert_type {why}"))),
    }
}

/// All the arguments of a conversion, of which the first two have been taken already.
fn given(first: &Value, second: Value, args: &mut Args) -> Vec<Value> {
    let taken = [first.clone(), second]
        .into_iter()
        .filter(|it| !it.is_null());
    taken.chain(remaining(args)).collect()
}

/// Converts `value` to `kind`. `args` holds the arguments that follow the value.
fn new(context: &Context, kind: &Type, value: Value, mut args: Args) -> Result<Value> {
    let number = || {
        value
            .as_bool()
            .map(|flag| i32::from(flag).into())
            .or_else(|| as_number(&value))
            .or_else(|| seconds_of(&value).map(Value::from))
    };
    let made = match (kind.name(), &value, args.value()) {
        ("Integer", Value::String(digits), Value::Int(radix @ (2 | 8 | 10 | 16))) => {
            let digits = if radix == 16 {
                digits.replacen("0x", "", 1)
            } else {
                digits.clone()
            };
            i64::from_str_radix(&digits, radix as u32)
                .ok()
                .map(Value::from)
        }
        ("Integer", Value::String(_), _) => number().filter(|it| it.as_int().is_some()),
        ("Integer", ..) => number().map(|it| to_whole(it, f64::trunc)).transpose()?,
        ("Float", ..) => number().map(|it| it.as_number().into()),
        ("Numeric", ..) => number(),
        ("Boolean", ..) => value.to_boolean().map(Value::from),
        ("String", Value::Object(_), Value::String(layout))
            if layout == "%s" && Binary::bytes_of(&value).is_some() =>
        {
            Binary::bytes_of(&value)
                .and_then(|bytes| str::from_utf8(bytes).ok())
                .map(Value::from)
        }
        ("String", _, Value::Map(_)) => {
            return Err(mistake("String takes one format, not a hash of them"));
        }
        ("String", Value::Array(_) | Value::Map(_), Value::String(layout)) if layout == "%s" => {
            Some(text::quoted(&value).into())
        }
        ("String", _, Value::String(layout)) => {
            Some(format::sprintf(&layout, vec![value.clone()])?.into())
        }
        ("String", Value::Float(real), _) => Some(format!("{real:.6}").into()),
        ("String", Value::Array(_) | Value::Map(_), _) => Some(text::quoted(&value).into()),
        ("String", ..) => Some(text::interpolated(&value).into()),
        ("Array" | "Tuple", Value::Array(_), _) | ("Hash" | "Struct", Value::Map(_), _) => {
            Some(value.clone())
        }
        ("Array" | "Tuple", _, Value::Bool(true)) => Some(vec![value.clone()].into()),
        ("Array" | "Tuple", ..) => Some(items(&value)?.into()),
        ("Hash" | "Struct", Value::Array(all), _) => Some(hash_from_array(all)?),
        ("Binary", Value::String(text), layout) => match layout.as_str() {
            Some("%s" | "%r") => Some(text.as_bytes().to_vec()),
            _ => BASE64_STANDARD
                .decode(String::from_iter(text.split_whitespace()))
                .ok(),
        }
        .map(|bytes| Value::object(Binary(bytes))),
        ("Timestamp", _, layouts) => {
            Timestamp::new(&value, &layouts, &args.value()).map(Value::object)
        }
        ("Timespan", _, second) => {
            Timespan::new(&given(&value, second, &mut args)).map(Value::object)
        }
        ("SemVer", _, second) => SemVer::new(&given(&value, second, &mut args)).map(Value::object),
        ("SemVerRange", ..) => SemVerRange::new(&value).map(Value::object),
        ("Result", _, members @ Value::Map(_)) if args.len() == 0 => {
            value.downcast::<Target>().map(|target| {
                let result =
                    TargetResult::new(target, "action", "", key::all_as_text(members).to_map());
                Value::object(TargetResult {
                    object: None,
                    ..result
                })
            })
        }
        ("ResultSet", Value::Array(all), _) => {
            let results = all.iter().map(|it| it.downcast::<TargetResult>().cloned());
            results.collect::<Option<ResultSet>>().map(Value::object)
        }
        ("Regexp", ..) => Some(Value::object(operators::pattern(&value)?)),
        ("Sensitive", ..) => Some(Value::sensitive(value.clone())),
        ("Target", Value::String(_), _) => match &context.session.inventory.select(&value)?[..] {
            [only] => Some(only.into()),
            _ => None,
        },
        ("Target", Value::Map(_), _) => Some((&context.session.inventory.create(&value)?).into()),
        ("Error", Value::Map(_), _) => Error::from_data(&value).map(Value::object),
        ("Error", Value::String(msg), kind) => {
            let mut error = Error::new(kind.as_str().unwrap_or("bolt/error"), msg);
            error.details = args.value().to_map();
            error.issue_code = args.maybe_text();
            Some(Value::object(error))
        }
        _ => None,
    };
    let is_absolute = kind.name() == "Integer" && args.value().is_true();
    let made = made.map(|made| {
        made.as_int()
            .filter(|_| is_absolute)
            .map_or(made, |whole| Value::Int(whole.abs()))
    });
    made.filter(|made| kind.accepts(made)).ok_or_else(|| {
        mistake(format!(
            "{:.80} cannot be converted to {kind}",
            value.to_json()
        ))
    })
}
