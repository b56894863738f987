//! The forms that an argument can take: `NAME=VALUE`, `@FILE` and `-`.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value};
use crate::base::yaml;

/// Splits each word at its first `=`. `what` names the words in an error.
pub fn pairs(words: &[String], what: &str) -> Result<Vec<(String, String)>> {
    let pair = |word: &String| match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(Error::usage(format!(
            "{what} should read NAME=VALUE, but one is '{word}'"
        ))),
    };
    words.iter().map(pair).collect()
}

/// Reads `NAME=VALUE` words into a map whose values are all strings.
pub fn text_map(words: &[String], what: &str) -> Result<Map> {
    let mut map = Map::new();
    for (name, text) in pairs(words, what)? {
        map.insert(name, text.into());
    }
    Ok(map)
}

/// Reads the words of `--set`, whose values are YAML.
pub fn overrides(words: &[String]) -> Result<Map> {
    let mut map = Map::new();
    for (key, text) in pairs(words, "--set")? {
        let value = override_value(&key, &text)?;
        map.insert(key, value);
    }
    Ok(map)
}

fn override_value(key: &str, text: &str) -> Result<Value> {
    if text.starts_with(['[', '{', '"', '\'']) {
        return yaml::parse_strictly(text, Path::new(&format!("--set {key}")));
    }
    let value = yaml::typed(text);
    // `1.30` and `0644` stay as they were typed: as numbers they would be 1.3 and 420.
    if value.is_respelt(text) {
        return Ok(text.into());
    }
    Ok(value)
}

/// Returns the text of stdin for `-`, that of the file for `@FILE`, and otherwise the word itself.
pub fn indirect(word: &str) -> Result<String> {
    if word == "-" {
        return files::read_from(std::io::stdin(), Path::new("stdin"));
    }
    match word.strip_prefix('@') {
        Some(path) => files::read_text(&files::typed(path)),
        None => Ok(word.to_owned()),
    }
}
