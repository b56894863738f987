//! More of the functions of Puppet and of its module stdlib that plans use.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};

use super::iteration::items;
use super::remaining;
use crate::base::error::Result;
use crate::base::pki;
use crate::base::value::Value;
use crate::base::value::types::Type;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::eval::unknown_function;
use crate::engine::plan::puppet::moments::{Timespan, Timestamp};
use crate::engine::plan::puppet::operators::pattern;
use crate::engine::plan::puppet::text;
use crate::engine::transport::quote;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "strftime(time, [format], [zone])",
        doc: "Formats a Timestamp or a Timespan, or with only a format the present. A zone is \
              `UTC` or such as `+02:00`.",
        body: strftime,
    },
    Function {
        signature: "pick_default(value, [more...])",
        doc: "As `pick`, but the last value is taken if all are empty.",
        body: |_, mut args| {
            let all = remaining(&mut args);
            let given = all
                .iter()
                .find(|it| !it.is_null() && it.as_str() != Some(""));
            Ok(given.or(all.last()).into())
        },
    },
    Function {
        signature: "grep(items, pattern)",
        doc: "The strings of an array that match.",
        body: |_, args| select(args, true),
    },
    Function {
        signature: "reject(items, pattern)",
        doc: "The items that do not.",
        body: |_, args| select(args, false),
    },
    Function {
        signature: "is_a(value, type)",
        doc: "The same as `value =~ type`.",
        body: |_, mut args| {
            let value = args.value();
            args.take("a type", |kind| {
                Some(kind.downcast::<Type>()?.accepts(&value).into())
            })
        },
    },
    Function {
        signature: "any2array([values...])",
        doc: "An array as it is, a hash's keys and values in turn, and anything else in an array.",
        body: |_, mut args| match &remaining(&mut args)[..] {
            [all @ Value::Array(_)] => Ok(all.clone()),
            [hash @ Value::Map(_)] => Ok(items(hash)?
                .iter()
                .flat_map(Value::items)
                .cloned()
                .collect()),
            [only] if only.as_str() == Some("") => Ok(Value::Array(Vec::new())),
            all => Ok(all.to_vec().into()),
        },
    },
    Function {
        signature: "join_keys_to_values(hash, separator)",
        doc: "A string for each key and its value, or each item of that value.",
        body: |_, mut args| {
            let hash = args.value();
            let separator = args.text()?;
            let mut joined = Vec::new();
            for (key, value) in hash.entries() {
                let values = if let Value::Array(all) = value {
                    &all[..]
                } else {
                    std::slice::from_ref(value)
                };
                let key = crate::base::value::key::text(key);
                joined.extend(
                    values
                        .iter()
                        .map(|it| format!("{key}{separator}{}", text::interpolated(it))),
                );
            }
            Ok(joined.into())
        },
    },
    Function {
        signature: "bool2str(flag, [if_true], [if_false])",
        doc: "`true` or `false` as text, or the one of these two texts.",
        body: |_, mut args| {
            let flag = args.take("true or false", Value::as_bool)?;
            let if_true = args.maybe_text().unwrap_or("true".into());
            let if_false = args.maybe_text().unwrap_or("false".into());
            Ok(if flag { if_true } else { if_false }.into())
        },
    },
    Function {
        signature: "base64(action, text, [method])",
        doc: "`encode` or `decode`. The method `strict` or `urlsafe` writes no line breaks.",
        body: base64,
    },
    Function {
        signature: "regexpescape(text)",
        doc: "The text as a pattern that matches only it.",
        body: |_, mut args| {
            Ok(fancy_regex::escape(&args.text()?)
                .replace('-', r"\-")
                .into())
        },
    },
    Function {
        signature: "shell_escape(text)",
        doc: "The text as one word for a shell.",
        body: |_, mut args| Ok(quote::quote(&text::interpolated(&args.value())).into()),
    },
    Function {
        signature: "shell_join(words)",
        doc: "An array as words for a shell.",
        body: |_, mut args| Ok(quote::join(args.list()?.iter().map(text::interpolated)).into()),
    },
    Function {
        signature: "sha256(text)",
        doc: "Its SHA-256, in hexadecimal.",
        body: |_, mut args| Ok(pki::sha256(args.text()?.as_bytes()).into()),
    },
    Function {
        signature: "md5(text)",
        doc: "Its MD5, in hexadecimal.",
        body: |_, mut args| Ok(format!("{:x}", md5::compute(args.text()?)).into()),
    },
    Function {
        signature: "bool2num(flag)",
        doc: "1 or 0.",
        body: |_, mut args| Ok(i32::from(args.take("true or false", Value::to_boolean)?).into()),
    },
    Function {
        signature: "delete_at(items, position)",
        doc: "The array without that item. A negative position counts from the end.",
        body: |_, mut args| {
            let all = args.list()?;
            let given = args.take("an integer", Value::as_int)?;
            let position = if given < 0 {
                given + all.len() as i128
            } else {
                given
            };
            Ok(all
                .into_iter()
                .zip(0..)
                .filter(|(_, at)| *at != position)
                .map(|(item, _)| item)
                .collect())
        },
    },
    Function {
        signature: "call(function, [values...])",
        doc: "Calls one of these functions, or a module's, by its name.",
        body: |context, mut args| {
            let name = args.text()?;
            let session = &context.session;
            match (
                super::find(session, &name),
                session.project.file_of(&name, "functions", "pp"),
            ) {
                (Some(function), _) => function.call(&context.deeper()?, remaining(&mut args)),
                (None, Some(file)) => session
                    .puppet_function(&name, &file)?
                    .call(context, remaining(&mut args)),
                (None, None) => Err(unknown_function(session, &name)),
            }
        },
    },
    Function {
        signature: "parsehocon(text, [default])",
        doc: "The value that HOCON text holds, or the default if it holds none.",
        body: |_, args| super::strings::parse(args, super::hocon::parse),
    },
];

fn strftime(_: &crate::engine::plan::Context, mut args: Args) -> Result<Value> {
    if let Some(span) = args.maybe(|value| value.downcast::<Timespan>().copied()) {
        return Ok(span.format(&args.text()?).into());
    }
    let given = args.maybe(|value| value.downcast::<Timestamp>().copied());
    let moment = given.unwrap_or_else(|| Timestamp(time::OffsetDateTime::now_utc()));
    moment
        .format(&args.text()?, args.maybe_text().as_deref())
        .map(Value::from)
}

fn select(mut args: Args, wanted: bool) -> Result<Value> {
    let all = args.list()?;
    let pattern = pattern(&args.value())?;
    let matches = |item: &Value| item.as_str().is_some_and(|text| pattern.matches(text));
    Ok(all
        .into_iter()
        .filter(|item| matches(item) == wanted)
        .collect())
}

fn base64(_: &crate::engine::plan::Context, mut args: Args) -> Result<Value> {
    let action = args.text()?;
    let text = args.text()?;
    let method = args.maybe_text().unwrap_or("default".into());
    let alphabet = if method == "urlsafe" {
        BASE64_URL_SAFE
    } else {
        BASE64_STANDARD
    };
    match action.as_str() {
        "encode" if method == "default" => {
            // Each 45 bytes make a line of 60 characters.
            let lines = text
                .as_bytes()
                .chunks(45)
                .map(|bytes| alphabet.encode(bytes) + "\n");
            Ok(String::from_iter(lines).into())
        }
        "encode" => Ok(alphabet.encode(text).into()),
        "decode" => {
            let bytes = alphabet.decode(String::from_iter(text.split_whitespace()));
            let bytes = bytes.map_err(|why| args.problem(why))?;
            Ok(String::from_utf8(bytes)
                .map_err(|_| args.problem("the bytes are not text; use Binary"))?
                .into())
        }
        _ => Err(args.problem("the action is encode or decode")),
    }
}
