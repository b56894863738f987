//! The secrets that this process has seen, so that a log line, diff or error that quotes one can be cleaned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::Value;
use crate::base::mutex::Locked;

/// Anything shorter would blank out ordinary words and numbers.
const SHORTEST: usize = 4;
const MARK: &str = "[redacted]";
/// Shells and JSON quote each of these with more of them.
const QUOTES: [char; 3] = ['\\', '\'', '"'];

static SECRETS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
/// Each target's name that holds a password, and that name without it.
static NAMES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Each line is kept by itself, because diffs and logs put text in front of lines.
pub fn remember(secret: &str) {
    let is_pem_label = |line: &str| {
        line.ends_with("-----")
            && ["-----BEGIN ", "-----END "]
                .iter()
                .any(|it| line.starts_with(it))
    };
    let lines = secret
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= SHORTEST && !is_pem_label(line));
    SECRETS.locked().extend(lines.flat_map(spellings));
}

/// As it is, and as JSON writes its control characters.
fn spellings(line: &str) -> [String; 2] {
    let json = Value::from(line).to_json();
    [line.to_owned(), json[1..json.len() - 1].to_owned()]
}

/// A number in a map counts only under a name such as `password`: most are ports and sizes.
pub fn remember_all(value: &Value) {
    match value {
        Value::String(text) => remember(text),
        Value::Int(_) | Value::Float(_) => remember(&value.to_string()),
        Value::Array(items) => items.iter().for_each(remember_all),
        Value::Map(map) => {
            let members = map
                .iter()
                .filter(|(key, member)| member.as_number().is_none() || is_secret_name(key));
            members.for_each(|(_, member)| remember_all(member));
        }
        _ => {}
    }
}

pub fn remember_name(name: &str, safe_name: &str) {
    if name != safe_name {
        NAMES.locked().insert(name.to_owned(), safe_name.to_owned());
    }
}

/// Takes the passwords out of targets' names, and leaves every other secret.
pub fn scrub_names(text: &str) -> String {
    let names = NAMES.locked();
    let present = names.iter().filter(|(name, _)| text.contains(*name));
    present.fold(text.to_owned(), |text, (name, safe_name)| {
        text.replace(name, safe_name)
    })
}

pub fn scrub(text: &str) -> String {
    let text = scrub_names(text);
    let mut hidden: Vec<(usize, usize)> = SECRETS
        .locked()
        .iter()
        .flat_map(|secret| places(&text, secret))
        .collect();
    hidden.sort_unstable();
    let (mut clean, mut copied) = (String::new(), 0);
    for (start, end) in hidden {
        // One secret may overlap another.
        if start >= copied {
            clean.extend([&text[copied..start], MARK]);
        }
        copied = copied.max(end);
    }
    clean + &text[copied..]
}

/// Where the secret starts and ends in the text, however often it has been quoted.
fn places(text: &str, secret: &str) -> Vec<(usize, usize)> {
    let exact = text
        .match_indices(secret)
        .map(|(start, _)| (start, start + secret.len()));
    if !secret.contains(QUOTES) {
        return exact.collect();
    }
    let pieces: Vec<&str> = secret
        .split(QUOTES)
        .filter(|piece| !piece.is_empty())
        .collect();
    let Some((first, others)) = pieces
        .split_first()
        .filter(|(_, others)| !others.is_empty() || secret.len() > SHORTEST)
    else {
        return exact.collect();
    };
    let quoted = text.match_indices(first).filter_map(|(start, _)| {
        let mut rest = &text[start + first.len()..];
        for piece in others {
            rest = rest
                .strip_prefix(QUOTES)?
                .trim_start_matches(QUOTES)
                .strip_prefix(piece)?;
        }
        Some((start, text.len() - rest.len())).filter(|(start, end)| end - start >= SHORTEST)
    });
    exact.chain(quoted).collect()
}

/// Plain data, with no secret in any of its texts or numbers. The keys stay, as programs look for them.
pub fn scrub_all(value: &Value) -> Value {
    match value {
        Value::String(text) => scrub(text).into(),
        Value::Int(_) | Value::Float(_) if SECRETS.locked().contains(&value.to_string()) => {
            MARK.into()
        }
        Value::Array(items) => items.iter().map(scrub_all).collect(),
        Value::Map(map) => Value::Map(
            map.iter()
                .map(|(key, member)| (key.clone(), scrub_all(member)))
                .collect(),
        ),
        Value::Object(object) => scrub_all(&object.to_data()),
        other => other.clone(),
    }
}

/// An answer as it may be printed. What was asked for stays as it is, but whatever tells of a failure is scrubbed.
pub fn scrub_failures(value: &Value) -> Value {
    match value {
        Value::Map(map) if map.get("_error").is_some_and(|error| !error.is_null()) => {
            scrub_all(value)
        }
        Value::Map(map) => Value::Map(
            map.iter()
                .map(|(key, member)| (key.clone(), scrub_failures(member)))
                .collect(),
        ),
        Value::Array(items) => items.iter().map(scrub_failures).collect(),
        Value::Object(object) if object.type_name() == "Error" => scrub_all(value),
        Value::Object(object) => scrub_failures(&object.to_data()),
        other => other.clone(),
    }
}

/// The text without the characters that a file's format adds when it quotes, escapes or folds a value.
/// `tasks/keelbolt/lib/converge.sh` leaves out the same ones.
fn unquoted(text: &str) -> String {
    text.replace(['\\', '\'', '"', '%', ' ', '\t', '\n'], "")
}

/// The secrets that this text holds, however it quotes them. Each comes without its quoting characters.
pub fn found_in(text: &str) -> BTreeSet<String> {
    let text = unquoted(text);
    let mut known: BTreeSet<String> = SECRETS
        .locked()
        .iter()
        .map(|secret| unquoted(secret))
        .collect();
    known.retain(|secret| secret.len() >= SHORTEST && text.contains(secret));
    known
}

/// Whether a setting or a flag with this name usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    [
        "password",
        "passwd",
        "pwd",
        "secret",
        "token",
        "authorization",
    ]
    .iter()
    .any(|ending| name.ends_with(ending))
}
