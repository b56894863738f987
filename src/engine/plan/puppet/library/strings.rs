//! Functions on strings.

use std::path::Path;

use super::{format, remaining};
use crate::base::error::Result;
use crate::base::value::pattern::Pattern;
use crate::base::value::{Value, key};
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::operators::pattern;
use crate::engine::plan::puppet::{mistake, text};
use crate::engine::plan::size::allow_in_expression;
use crate::engine::transport::quote;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "upcase(text)",
        doc: "In capitals. This and the next eight also take an array of strings.",
        body: |_, args| each(args, str::to_uppercase),
    },
    Function {
        signature: "downcase(text)",
        doc: "In small letters.",
        body: |_, args| each(args, str::to_lowercase),
    },
    Function {
        signature: "capitalize(text)",
        doc: "With only its first letter a capital.",
        body: |_, args| each(args, capitalize),
    },
    Function {
        signature: "camelcase(text)",
        doc: "`a_b` as `AB`.",
        body: |_, args| each(args, |text| text.split('_').map(capitalize).collect()),
    },
    Function {
        signature: "strip(text)",
        doc: "Without white space at its ends.",
        body: |_, args| each(args, |text| text.trim_ascii().into()),
    },
    Function {
        signature: "lstrip(text)",
        doc: "Without white space at its start.",
        body: |_, args| each(args, |text| text.trim_ascii_start().into()),
    },
    Function {
        signature: "rstrip(text)",
        doc: "Without white space at its end.",
        body: |_, args| each(args, |text| text.trim_ascii_end().into()),
    },
    Function {
        signature: "chomp(text)",
        doc: "Without one line ending.",
        body: |_, args| {
            each(args, |text| {
                text.strip_suffix("\r\n")
                    .or(text.strip_suffix(['\n', '\r']))
                    .unwrap_or(text)
                    .into()
            })
        },
    },
    Function {
        signature: "chop(text)",
        doc: "Without its last character.",
        body: |_, args| {
            each(args, |text| {
                text.strip_suffix("\r\n")
                    .or(text.strip_suffix(|_| true))
                    .unwrap_or(text)
                    .into()
            })
        },
    },
    Function {
        signature: "prefix(items, text)",
        doc: "Each item with the text before it.",
        body: |_, args| affix(args, |item, text| format!("{text}{item}")),
    },
    Function {
        signature: "suffix(items, text)",
        doc: "Each item with the text after it.",
        body: |_, args| affix(args, |item, text| format!("{item}{text}")),
    },
    Function {
        signature: "start_with(text, starts)",
        doc: "Whether it starts with that string, or with one of an array of them.",
        body: |_, args| has_end(args, |text, part| text.starts_with(part)),
    },
    Function {
        signature: "end_with(text, ends)",
        doc: "Whether it ends so.",
        body: |_, args| has_end(args, |text, part| text.ends_with(part)),
    },
    Function {
        signature: "split(text, pattern)",
        doc: "The pieces between matches, less empty ones at the end. A string is a regular \
              expression too.",
        body: split,
    },
    Function {
        signature: "match(text, pattern)",
        doc: "The match and its groups as an array, or undef.",
        body: |_, mut args| {
            let subject = args.value();
            let pattern = pattern(&args.value())?;
            on_strings(&subject, &|text| Ok(pattern.groups(text).into()))
        },
    },
    Function {
        signature: "regsubst(text, pattern, replacement, [flags])",
        doc: "Replaces the first match; `\\1` is a group, and a hash gives the text for each \
              match. Flags: `G` every match, `I` any case, \
              `M` dot matches newline, `E` extended.",
        body: regsubst,
    },
    Function {
        signature: "sprintf(format, [values...])",
        doc: "Formats with `%s %d %f %e %x %X %o %b %p`, flags, width and precision.",
        body: |_, mut args| format::sprintf(&args.text()?, remaining(&mut args)).map(Value::from),
    },
    Function {
        signature: "shellquote([words...])",
        doc: "The words, quoted for a shell.",
        body: |_, mut args| {
            Ok(quote::join(
                Value::from(remaining(&mut args))
                    .flatten()
                    .iter()
                    .map(text::interpolated),
            )
            .into())
        },
    },
    Function {
        signature: "basename(path, [suffix])",
        doc: "The last part of a path, less the suffix.",
        body: |_, mut args| {
            let name = Path::new(&args.text()?)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            Ok(name
                .strip_suffix(&args.maybe_text().unwrap_or_default())
                .unwrap_or(&name)
                .into())
        },
    },
    Function {
        signature: "dirname(path)",
        doc: "All but the last part.",
        body: |_, mut args| {
            let path = args.text()?;
            let parent = Path::new(&path).parent().unwrap_or(path.as_ref());
            Ok(if parent.as_os_str().is_empty() {
                ".".into()
            } else {
                parent.into()
            })
        },
    },
    Function {
        signature: "parsejson(text, [default])",
        doc: "The value that JSON text holds, or the default if it holds none.",
        body: |_, args| {
            parse(args, |text| {
                Value::from_json(text).map_err(|error| mistake(format!("parsejson: {error}")))
            })
        },
    },
    Function {
        signature: "parseyaml(text, [default])",
        doc: "The same for YAML.",
        body: |_, args| {
            parse(args, |text| {
                crate::base::yaml::parse(text, Path::new("parseyaml"))
            })
        },
    },
    Function {
        signature: "to_json_pretty(value)",
        doc: "A value as indented JSON.",
        body: |_, mut args| Ok((key::all_as_text(args.value()).to_pretty_json() + "\n").into()),
    },
];

fn capitalize(text: &str) -> String {
    let mut characters = text.chars();
    let Some(first) = characters.next() else {
        return String::new();
    };
    first.to_uppercase().to_string() + characters.as_str().to_lowercase().as_str()
}

/// Applies `change` to a string, or to each string of an array. Numbers pass unchanged.
fn on_strings(value: &Value, change: &dyn Fn(&str) -> Result<Value>) -> Result<Value> {
    match value {
        Value::String(text) => change(text),
        Value::Int(_) | Value::Float(_) => Ok(value.clone()),
        Value::Array(items) => items.iter().map(|item| on_strings(item, change)).collect(),
        other => Err(mistake(format!(
            "a string is needed, not {}",
            other.type_name()
        ))),
    }
}

fn each(mut args: Args, change: fn(&str) -> String) -> Result<Value> {
    on_strings(&args.value(), &|text| Ok(change(text).into())).map_err(|error| args.problem(error))
}

fn affix(mut args: Args, join: fn(&str, &str) -> String) -> Result<Value> {
    let items = args.list()?;
    let affix = args.text()?;
    Ok(items
        .iter()
        .map(|item| join(&text::interpolated(item), &affix))
        .collect())
}

fn has_end(mut args: Args, test: fn(&str, &str) -> bool) -> Result<Value> {
    let text = args.text()?;
    let parts = args.value();
    let found = parts
        .items()
        .iter()
        .any(|part| test(&text, &part.to_string()));
    Ok(found.into())
}

pub fn parse(mut args: Args, read: fn(&str) -> Result<Value>) -> Result<Value> {
    match read(&args.text()?) {
        Err(_) if args.len() > 0 => Ok(args.value()),
        outcome => outcome,
    }
}

fn split(_: &Context, mut args: Args) -> Result<Value> {
    let text = args.text()?;
    let pattern = pattern(&args.value())?;
    let mut pieces: Vec<Value> = Vec::new();
    let mut start = 0;
    for found in pattern.all(&text) {
        let (span, groups) = found.map_err(mistake)?;
        if !span.is_empty() || span.start > start {
            pieces.push(text[start..span.start].into());
            pieces.extend(groups.into_iter().skip(1).filter(|group| !group.is_null()));
            start = span.end;
        }
    }
    pieces.push(text[start..].into());
    while pieces.last().and_then(Value::as_str) == Some("") {
        pieces.pop();
    }
    Ok(pieces.into())
}

fn regsubst(_: &Context, mut args: Args) -> Result<Value> {
    let subject = args.value();
    let given = pattern(&args.value())?;
    let table = args.maybe(|value| value.as_map().cloned());
    let replacement = if table.is_some() {
        String::new()
    } else {
        args.text()?
    };
    let flags = args.maybe_text().unwrap_or_default();
    if !flags.chars().all(|flag| "GIME".contains(flag)) {
        return Err(args.problem(format!("'{flags}' holds a flag other than G, I, M and E")));
    }
    let modes = [('I', "(?i)"), ('M', "(?m)"), ('E', "(?x)")]
        .map(|(flag, mode)| if flags.contains(flag) { mode } else { "" });
    let pattern = Pattern::new(&(modes.concat() + given.source())).map_err(mistake)?;
    let max_matches = if flags.contains('G') { usize::MAX } else { 1 };
    on_strings(&subject, &|text| {
        let Some(table) = &table else {
            return substitute(&pattern, text, &replacement, max_matches).map(Value::from);
        };
        let replaced = replace_each(&pattern, text, max_matches, |groups, result| {
            *result += &table
                .get(&groups[0].to_string())
                .map(text::interpolated)
                .unwrap_or_default();
            allow_in_expression(result.len())
        });
        replaced.map(Value::from)
    })
}

/// The text with at most that many matches replaced.
pub fn substitute(
    pattern: &Pattern,
    text: &str,
    replacement: &str,
    max_matches: usize,
) -> Result<String> {
    replace_each(pattern, text, max_matches, |groups, result| {
        expand(replacement, groups, result)
    })
}

/// `append` gets each match's groups, and adds what replaces it to the text so far.
fn replace_each(
    pattern: &Pattern,
    text: &str,
    max_matches: usize,
    append: impl Fn(&[Value], &mut String) -> Result<()>,
) -> Result<String> {
    let mut result = String::new();
    let mut start = 0;
    for found in pattern.all(text).take(max_matches) {
        let (span, groups) = found.map_err(mistake)?;
        result += &text[start..span.start];
        append(&groups, &mut result)?;
        start = span.end;
    }
    Ok(result + &text[start..])
}

/// Appends `replacement` to `result`, with each `\1` replaced by its group and `\\` by a backslash.
fn expand(replacement: &str, groups: &[Value], result: &mut String) -> Result<()> {
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters
            .next_if(|next| character == '\\' && (next.is_ascii_digit() || *next == '\\'));
        match escaped.and_then(|digit| digit.to_digit(10)) {
            Some(group) => {
                *result += groups
                    .get(group as usize)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
            }
            None => result.push(character),
        }
        allow_in_expression(result.len())?;
    }
    Ok(())
}
