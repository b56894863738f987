//! The secrets that this process has seen, so that a log line, diff or error that quotes one can be cleaned.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::Value;
use crate::lock::Locked;

/// Anything shorter would blank out ordinary words and numbers.
const SHORTEST: usize = 4;

static SECRETS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Each line is kept by itself, because diffs and logs put text in front of lines.
pub fn remember(secret: &str) {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST && !line.starts_with("-----"));
    SECRETS.locked().extend(lines.flat_map(spellings));
}

/// As it is, inside a shell's single quotes, and inside JSON's double ones.
fn spellings(line: &str) -> [String; 3] {
    let json = Value::from(line).to_json();
    [line.to_owned(), line.replace('\'', r"'\''"), json[1..json.len() - 1].to_owned()]
}

pub fn remember_all(value: &Value) {
    match value {
        Value::String(text) => remember(text),
        Value::Array(items) => items.iter().for_each(remember_all),
        Value::Map(map) => map.values().for_each(remember_all),
        _ => {}
    }
}

pub fn scrub(text: &str) -> String {
    let secrets = SECRETS.locked();
    let mut present: Vec<&String> = secrets.iter().filter(|secret| text.contains(*secret)).collect();
    // Longest first: one secret may hold another.
    present.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    present.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
}

/// The text without the characters that a file's format adds when it quotes, escapes or folds a value.
/// `tasks/keelbolt/lib/converge.sh` leaves out the same ones.
fn unquoted(text: &str) -> String {
    text.replace(['\\', '\'', '"', '%', ' ', '\t', '\n'], "")
}

/// The secrets that this text holds, however it quotes them. Each comes without its quoting characters.
pub fn found_in(text: &str) -> BTreeSet<String> {
    let text = unquoted(text);
    let mut known: BTreeSet<String> = SECRETS.locked().iter().map(|secret| unquoted(secret)).collect();
    known.retain(|secret| secret.len() >= SHORTEST && text.contains(secret));
    known
}

/// Whether a setting or a flag with this name usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "passwd", "pwd", "secret", "token", "authorization"].iter().any(|ending| name.ends_with(ending))
}
