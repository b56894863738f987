//! The secrets that this process has seen, so that a log line, diff or error that quotes one can be
//! cleaned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex};

use super::binary::Binary;
use super::{Map, Value, map_values};
use crate::base::mutex::Locked;

/// Shorter secrets are not redacted, because that would blank out ordinary words and numbers.
const MIN_LENGTH: usize = 4;
const MARK: &str = "[redacted]";
/// Shells and JSON quote each of these with more of them.
const QUOTES: [char; 3] = ['\\', '\'', '"'];

static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);
/// Each target's name that holds a password, and that name without it.
static NAMES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// A cluster has more keys the more hosts it has, so a text is not searched for each in turn.
#[derive(Default)]
struct Secrets {
    /// The secrets by what is left of them once they are [`unquoted`].
    by_bare: HashMap<Vec<u8>, BTreeSet<String>>,
    /// The lengths of those remains, by their first bytes.
    lengths: HashMap<[u8; MIN_LENGTH], BTreeSet<usize>>,
    /// The secrets of which too little is left.
    mostly_quotes: BTreeSet<String>,
}

impl Secrets {
    fn insert(&mut self, secret: String) {
        let bare = unquoted(&secret).into_bytes();
        let Some(&start) = bare.first_chunk() else {
            self.mostly_quotes.insert(secret);
            return;
        };
        self.lengths.entry(start).or_default().insert(bare.len());
        self.by_bare.entry(bare).or_default().insert(secret);
    }

    fn contains(&self, text: &str) -> bool {
        let alike = self.by_bare.get(unquoted(text).as_bytes());
        alike.unwrap_or(&self.mostly_quotes).contains(text)
    }

    /// The secrets that the text may hold, however it quotes them.
    fn candidates(&self, text: &str) -> BTreeSet<&String> {
        let mut candidates = BTreeSet::from_iter(&self.mostly_quotes);
        if self.lengths.is_empty() {
            return candidates;
        }
        let bare = unquoted(text).into_bytes();
        for (at, start) in bare.windows(MIN_LENGTH).enumerate() {
            for length in self.lengths.get(start).into_iter().flatten() {
                let secrets = bare
                    .get(at..at + length)
                    .and_then(|it| self.by_bare.get(it));
                candidates.extend(secrets.into_iter().flatten());
            }
        }
        candidates
    }
}

/// Records a secret, so that `scrub` redacts it. Each line is kept by itself, because diffs and
/// logs put text in front of lines.
pub fn remember(secret: &str) {
    for line in secret.lines().map(str::trim) {
        if line.len() >= MIN_LENGTH && !is_pem_label(line) {
            for spelling in spellings(line) {
                SECRETS.locked().insert(spelling);
            }
        }
    }
}

fn is_pem_label(line: &str) -> bool {
    line.ends_with("-----") && (line.starts_with("-----BEGIN ") || line.starts_with("-----END "))
}

/// A line as it is, and as JSON writes its control characters.
fn spellings(line: &str) -> [String; 2] {
    let json = Value::from(line).to_json();
    [line.to_owned(), json[1..json.len() - 1].to_owned()]
}

/// Records every text and number in a value as a secret. A number in a map counts only under a
/// name such as `password`, because most are ports and sizes.
pub fn remember_all(value: &Value) {
    match value {
        Value::String(text) => remember(text),
        Value::Int(_) | Value::Float(_) => remember(&value.to_string()),
        Value::Object(_) if value.downcast::<Binary>().is_some() => remember(&value.to_string()),
        Value::Array(items) => {
            for item in items {
                remember_all(item);
            }
        }
        Value::Map(map) => {
            for (key, member) in map {
                if member.as_number().is_none() || is_secret_name(key) {
                    remember_all(member);
                }
            }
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
    let mut clean = text.to_owned();
    if !text.contains('@') {
        return clean;
    }
    for (name, safe_name) in NAMES.locked().iter() {
        if text.contains(name) {
            clean = clean.replace(name, safe_name);
        }
    }
    clean
}

/// Redacts every known secret in a text.
pub fn scrub(text: &str) -> String {
    let text = scrub_names(text);
    let mut hidden = Vec::new();
    for secret in SECRETS.locked().candidates(&text) {
        hidden.extend(occurrences(&text, secret));
    }
    hidden.sort_unstable();
    let mut clean = String::new();
    let mut copied = 0;
    for (start, end) in hidden {
        // One secret may overlap another.
        if start >= copied {
            clean += &text[copied..start];
            clean += MARK;
        }
        copied = copied.max(end);
    }
    clean + &text[copied..]
}

/// Where the secret starts and ends in the text, however often it has been quoted.
fn occurrences(text: &str, secret: &str) -> Vec<(usize, usize)> {
    let mut found: Vec<(usize, usize)> = text
        .match_indices(secret)
        .map(|(start, _)| (start, start + secret.len()))
        .collect();
    if !secret.contains(QUOTES) {
        return found;
    }
    let pieces: Vec<&str> = secret
        .split(QUOTES)
        .filter(|piece| !piece.is_empty())
        .collect();
    let Some((first, others)) = pieces.split_first() else {
        return found;
    };
    for (start, _) in text.match_indices(first) {
        if let Some(rest) = skip_quoted_pieces(&text[start + first.len()..], others) {
            let end = text.len() - rest.len();
            if end - start >= MIN_LENGTH {
                found.push((start, end));
            }
        }
    }
    found
}

/// Returns what follows the pieces, if the text starts with them and has one or more quoting
/// characters before each.
fn skip_quoted_pieces<'a>(mut text: &'a str, pieces: &[&str]) -> Option<&'a str> {
    for piece in pieces {
        let unquoted = text.strip_prefix(QUOTES)?.trim_start_matches(QUOTES);
        text = unquoted.strip_prefix(piece)?;
    }
    Some(text)
}

/// Plain data, with no secret in any of its texts or numbers. The keys stay, as programs look for
/// them.
pub fn scrub_all(value: &Value) -> Value {
    match value {
        Value::String(text) => scrub(text).into(),
        Value::Int(_) | Value::Float(_) if is_known(&value.to_string()) => MARK.into(),
        Value::Array(items) => items.iter().map(scrub_all).collect(),
        Value::Map(map) => Value::Map(map_values(map, scrub_all)),
        Value::Object(object) => scrub_all(&object.to_data()),
        other => other.clone(),
    }
}

fn is_known(text: &str) -> bool {
    SECRETS.locked().contains(text)
}

pub fn is_failure(answer: &Map) -> bool {
    answer.get("_error").is_some_and(|error| !error.is_null())
}

/// Redacts the secrets in every failure that an answer holds. The rest was asked for, and stays.
pub fn scrub_failures(value: &Value) -> Value {
    match value {
        Value::Map(map) if is_failure(map) => scrub_all(value),
        Value::Map(map) => Value::Map(map_values(map, scrub_failures)),
        Value::Array(items) => items.iter().map(scrub_failures).collect(),
        Value::Object(object) if object.type_name() == "Error" => scrub_all(value),
        Value::Object(object) => scrub_failures(&object.to_data()),
        other => other.clone(),
    }
}

/// The text without the characters that a file's format adds when it quotes, escapes or folds a
/// value.
/// `tasks/keelbolt/lib/converge/diffs.sh` leaves out the same ones.
fn unquoted(text: &str) -> String {
    text.replace(['\\', '\'', '"', '%', ' ', '\t', '\n'], "")
}

/// The secrets that this text holds, however it quotes them. Each comes without its quoting
/// characters.
pub fn found_in(text: &str) -> BTreeSet<String> {
    let text = unquoted(text);
    let mut found = BTreeSet::new();
    for secret in SECRETS.locked().candidates(&text) {
        let secret = unquoted(secret);
        if secret.len() >= MIN_LENGTH && text.contains(&secret) {
            found.insert(secret);
        }
    }
    found
}

/// Whether the text has a private key in PEM, which is a secret even if nothing has marked it.
pub fn holds_private_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----") || text.contains("PRIVATE KEY BLOCK-----")
}

/// Whether a setting or a flag with this name usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let endings = [
        "password",
        "passwd",
        "pwd",
        "secret",
        "token",
        "authorization",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
}
