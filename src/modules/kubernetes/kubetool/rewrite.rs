//! Rewrites some top-level keys in the text of a YAML file, and leaves every other line as it is.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::base::yaml::{self, Kind, Node};

/// Returns the text with the edits made. `values` is what the text holds now. An edit whose value
/// is null removes its key.
///
/// The edits are made line by line, which an unusual layout can defeat. So the new text is parsed
/// again, and is refused unless it holds just the expected values.
pub fn rewrite(path: &Path, original: &str, values: &Map, edits: &Map) -> Result<String> {
    let top = Node::parse(original, path)?;
    let mut text = replace_entries(original, &top, edits);
    for (key, value) in edits {
        if !values.contains_key(key) {
            text += &entry(key, value);
        }
    }

    let expected = Value::Map(edited_values(values, edits));
    if yaml::parse(&text, path).ok() != Some(expected) {
        return Err(Error::file(path, "it cannot be edited safely")
            .hint("write it with one `key: value` to a line, unindented"));
    }
    if original.contains("\r\n") {
        text = text.replace('\n', "\r\n");
    }
    Ok(text)
}

/// Copies the text, with new lines in place of those of each key that has an edit.
fn replace_entries(original: &str, top: &Node, edits: &Map) -> String {
    let lines: Vec<&str> = original.lines().collect();
    let mut starts = Vec::new();
    for (key, _) in top.entries() {
        starts.push((key.line - 1, key.text()));
    }
    starts.sort();

    let mut text = String::new();
    // The first line that is neither copied nor replaced yet.
    let mut next = 0;
    for (start, key) in starts {
        let Some(value) = edits.get(key) else {
            continue;
        };
        if start < next {
            continue;
        }
        for line in &lines[next..start] {
            text += &format!("{line}\n");
        }
        text += &entry(key, value);
        next = start + 1;
        while next < lines.len() && continues_value(lines[next]) {
            next += 1;
        }
    }
    for line in &lines[next..] {
        // No key can follow the `{}` of an empty map.
        let is_empty_map = matches!(top.kind, Kind::Map(_)) && line.trim() == "{}";
        if !is_empty_map {
            text += &format!("{line}\n");
        }
    }
    text
}

/// Whether a line belongs to the value above it: it is blank, indented, or an item of a list.
fn continues_value(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with([' ', '\t']) || line.starts_with("- ")
}

/// Writes one key with its value. A null is written as nothing.
fn entry(key: &str, value: &Value) -> String {
    if value.is_null() {
        return String::new();
    }
    yaml::writer::document(&map! { key => value }.into())
}

fn edited_values(values: &Map, edits: &Map) -> Map {
    let mut edited = values.clone();
    for (key, value) in edits {
        if value.is_null() {
            edited.shift_remove(key);
        } else {
            edited.insert(key.clone(), value.clone());
        }
    }
    edited
}
