//! Functions on strings.

use std::path::Path;

use super::{format, functions, remaining};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::base::value::pattern::Pattern;
use crate::engine::plan::Context;
use crate::engine::plan::functions::Args;
use crate::engine::plan::puppet::eval::{HEAVIEST, too_large};
use crate::engine::plan::puppet::operators::pattern;
use crate::engine::plan::puppet::{mistake, text};
use crate::engine::transport::quote;

functions! {
    "upcase(text)", "In capitals. This and the next eight also take an array of strings.",
    |_, args| each(args, str::to_uppercase);
    "downcase(text)", "In small letters.", |_, args| each(args, str::to_lowercase);
    "capitalize(text)", "With only its first letter a capital.", |_, args| each(args, capitalize);
    "camelcase(text)", "`a_b` as `AB`.", |_, args| each(args, |text| text.split('_').map(capitalize).collect());
    "strip(text)", "Without white space at its ends.", |_, args| each(args, |text| text.trim_ascii().into());
    "lstrip(text)", "Without white space at its start.", |_, args| each(args, |text| text.trim_ascii_start().into());
    "rstrip(text)", "Without white space at its end.", |_, args| each(args, |text| text.trim_ascii_end().into());
    "chomp(text)", "Without one line ending.",
    |_, args| each(args, |text| text.strip_suffix("\r\n").or(text.strip_suffix(['\n', '\r'])).unwrap_or(text).into());
    "chop(text)", "Without its last character.",
    |_, args| each(args, |text| text.strip_suffix("\r\n").or(text.strip_suffix(|_| true)).unwrap_or(text).into());
    "prefix(items, text)", "Each item with the text before it.",
    |_, args| affix(args, |item, text| format!("{text}{item}"));
    "suffix(items, text)", "Each item with the text after it.",
    |_, args| affix(args, |item, text| format!("{item}{text}"));
    "start_with(text, starts)", "Whether it starts with that string, or with one of an array of them.",
    |_, args| has_end(args, |text, part| text.starts_with(part));
    "end_with(text, ends)", "Whether it ends so.", |_, args| has_end(args, |text, part| text.ends_with(part));
    "split(text, pattern)", "The pieces between matches, less empty ones at the end. A string is a regular expression too.", split;
    "match(text, pattern)", "The match and its groups as an array, or undef.",
    |_, mut args| {
        let (subject, pattern) = (args.value(), pattern(&args.value())?);
        on_strings(&subject, &|text| Ok(pattern.groups(text).into()))
    };
    "regsubst(text, pattern, replacement, [flags])",
    "Replaces the first match; `\\1` is a group. Flags: `G` every match, `I` any case, `M` dot matches newline, `E` extended.",
    regsubst;
    "sprintf(format, [values...])", "Formats with `%s %d %f %e %x %X %o %b %p`, flags, width and precision.",
    |_, mut args| format::sprintf(&args.text()?, remaining(&mut args)).map(Value::from);
    "shellquote([words...])", "The words, quoted for a shell.",
    |_, mut args| Ok(quote::join(Value::from(remaining(&mut args)).flatten().iter().map(text::interpolated)).into());
    "basename(path, [suffix])", "The last part of a path, less the suffix.",
    |_, mut args| {
        let name = Path::new(&args.text()?).file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(name.strip_suffix(&args.maybe_text().unwrap_or_default()).unwrap_or(&name).into())
    };
    "dirname(path)", "All but the last part.",
    |_, mut args| {
        let path = args.text()?;
        let parent = Path::new(&path).parent().unwrap_or(path.as_ref());
        Ok(if parent.as_os_str().is_empty() { ".".into() } else { parent.into() })
    };
    "parsejson(text, [default])", "The value that JSON text holds, or the default if it holds none.",
    |_, args| parse(args, |text| Value::from_json(text).map_err(|error| mistake(format!("parsejson: {error}"))));
    "parseyaml(text, [default])", "The same for YAML.",
    |_, args| parse(args, |text| crate::base::yaml::parse(text, Path::new("parseyaml")));
    "to_json_pretty(value)", "A value as indented JSON.", |_, mut args| Ok((args.value().to_pretty_json() + "\n").into());
}

fn capitalize(text: &str) -> String {
    let mut characters = text.chars();
    let first: String = characters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .collect();
    first + characters.as_str().to_lowercase().as_str()
}

/// Numbers pass unchanged.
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
    let (items, affix) = (args.list()?, args.text()?);
    Ok(items
        .iter()
        .map(|item| join(&text::interpolated(item), &affix))
        .collect())
}

fn has_end(mut args: Args, test: fn(&str, &str) -> bool) -> Result<Value> {
    let text = args.text()?;
    Ok(args
        .value()
        .items()
        .iter()
        .any(|part| test(&text, &part.to_string()))
        .into())
}

fn parse(mut args: Args, read: fn(&str) -> Result<Value>) -> Result<Value> {
    read(&args.text()?).or_else(|error| {
        if args.len() > 0 {
            Ok(args.value())
        } else {
            Err(error)
        }
    })
}

fn split(_: &Context, mut args: Args) -> Result<Value> {
    let (text, pattern) = (args.text()?, pattern(&args.value())?);
    let (mut pieces, mut start): (Vec<Value>, _) = (Vec::new(), 0);
    for found in pattern.all(&text) {
        let (span, groups) = found.map_err(mistake)?;
        if !span.is_empty() || span.start > start {
            pieces.push(text[start..span.start].into());
            pieces.extend(groups.into_iter().skip(1).filter(|group| !group.is_null()));
            start = span.end;
        }
    }
    pieces.push(text[start..].into());
    while pieces.pop_if(|piece| piece.as_str() == Some("")).is_some() {}
    Ok(pieces.into())
}

fn regsubst(_: &Context, mut args: Args) -> Result<Value> {
    let (subject, given, replacement) = (args.value(), pattern(&args.value())?, args.text()?);
    let flags = args.maybe_text().unwrap_or_default();
    if !flags.chars().all(|flag| "GIME".contains(flag)) {
        return Err(args.problem(format!("'{flags}' holds a flag other than G, I, M and E")));
    }
    let modes = [('I', "(?i)"), ('M', "(?m)"), ('E', "(?x)")]
        .map(|(flag, mode)| if flags.contains(flag) { mode } else { "" });
    let pattern = Pattern::new(&(modes.concat() + given.source())).map_err(mistake)?;
    on_strings(&subject, &|text| {
        let (mut result, mut start) = (String::new(), 0);
        for found in pattern
            .all(text)
            .take(if flags.contains('G') { usize::MAX } else { 1 })
        {
            let (span, groups) = found.map_err(mistake)?;
            result += &text[start..span.start];
            expand(&replacement, &groups, &mut result)?;
            start = span.end;
        }
        Ok((result + &text[start..]).into())
    })
}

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
        if result.len() > HEAVIEST {
            return Err(too_large());
        }
    }
    Ok(())
}
