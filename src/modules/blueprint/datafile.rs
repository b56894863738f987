//! Adds keys to a Hiera file as text, so that all that the user wrote there stays as it is.

use std::path::Path;

use indexmap::IndexMap;

use super::keys::COLLECTIONS;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::base::yaml::{Node, writer};
use crate::base::{files, yaml};
use crate::engine::report::text::indent;

pub struct DataFile<'a> {
    path: &'a Path,
    /// The file's data as it was read.
    pub values: Value,
    /// The file's text as it was read.
    before: String,
    text: String,
}

impl DataFile<'_> {
    pub fn open(path: &Path) -> Result<DataFile<'_>> {
        let text = files::read_if_there(path)?.unwrap_or_default();
        Ok(DataFile {
            path,
            values: yaml::parse(&text, path)?,
            before: text.clone(),
            text,
        })
    }

    pub fn changed_text(&self) -> Option<&str> {
        (self.text != self.before).then_some(&self.text)
    }

    /// Adds the import's keys to the text. Returns the keys that keep another value than the
    /// import's. A workload that differs is an error.
    pub fn add(
        &mut self,
        data: &Map,
        comments: &IndexMap<String, String>,
        origin: &str,
    ) -> Result<Vec<String>> {
        let mut expected = self.values.to_map();
        let mut new_keys = String::new();
        let mut kept = Vec::new();
        let mut conflicts = Vec::new();
        // The collections are long, so they come last.
        let mut data: Vec<(&String, &Value)> = data.iter().collect();
        data.sort_by_key(|(key, _)| is_collection(key));
        self.text = self.text.replace("\r\n", "\n");
        for (key, value) in data {
            let Some(known) = expected.get_mut(key) else {
                new_keys.push_str(&key_text(key, value, comments.get(key)));
                expected.insert(key.clone(), value.clone());
                continue;
            };
            if is_collection(key) {
                conflicts.extend(self.add_members(key, known, value)?);
            } else if known != value {
                kept.push(key.clone());
            }
        }
        Error::all(conflicts)?;
        if !new_keys.is_empty() {
            self.append(&new_keys, origin);
        }
        if self.before.contains("\r\n") {
            self.text = self.text.replace('\n', "\r\n");
        }

        let reread = yaml::parse(&self.text, self.path);
        if reread.is_ok_and(|values| values.to_map() == expected) {
            return Ok(kept);
        }
        let problem = Error::file(self.path, "keys cannot be added to it as it is written");
        Err(problem.hint("write its maps one key a line, or give --out DIR"))
    }

    /// Adds the new members of a collection that the file has, to the text and to `known`. Returns
    /// a problem for each member that the file has with another value.
    fn add_members(
        &mut self,
        key: &str,
        known: &mut Value,
        imported: &Value,
    ) -> Result<Vec<Error>> {
        let mut members = known.to_map();
        let mut new = Map::new();
        let mut conflicts = Vec::new();
        for (name, member) in imported.entries() {
            let Some(old) = members.get(name) else {
                new.insert(name.clone(), member.clone());
                continue;
            };
            // Attributes are the user's to fill in, so they may differ.
            if old != member && key != "kube::attributes" {
                let problem = Error::file(self.path, format!("{key} has another '{name}' already"));
                conflicts.push(problem.hint("take it out first, or give --out DIR"));
            }
        }
        if !new.is_empty() {
            self.insert(key, &new)?;
            members.extend(new);
            *known = members.into();
        }
        Ok(conflicts)
    }

    /// Puts new keys at the end of the text, after an empty line and a comment.
    fn append(&mut self, new_keys: &str, origin: &str) {
        if !self.text.is_empty() {
            if !self.text.ends_with('\n') {
                self.text.push('\n');
            }
            self.text.push('\n');
        }
        let heading = comment_line(&format!("Imported from {origin}."));
        self.text.push_str(&heading);
        self.text.push_str(new_keys);
    }

    /// Puts members at the top of a map that the file has.
    fn insert(&mut self, key: &str, members: &Map) -> Result<()> {
        let top = Node::parse(&self.text, self.path)?;
        let Some((name, value)) = top.entries().iter().find(|(name, _)| name.text() == key) else {
            return Ok(());
        };
        let mut lines: Vec<String> = self.text.lines().map(|line| format!("{line}\n")).collect();
        // The new members are indented as the first old one is.
        let mut indentation = None;
        if let Some((first, _)) = value.entries().first()
            && let Some(line) = lines.get(first.line.saturating_sub(1))
        {
            indentation = Some(line.len() - line.trim_start().len());
        }
        if let Some(line) = lines.get_mut(name.line.saturating_sub(1)) {
            if indentation.is_none() {
                // The map is empty, so its `{}` or its null has to go.
                *line = format!("{key}:\n");
            }
            let text = writer::document(&members.clone().into());
            line.push_str(&indent(&text, indentation.unwrap_or(2)));
        }
        self.text = lines.concat();
        Ok(())
    }
}

fn is_collection(key: &str) -> bool {
    COLLECTIONS.contains(&key)
}

fn comment_line(comment: &str) -> String {
    format!("# {}\n", comment.replace(char::is_control, " "))
}

/// A new key as YAML, under its comment. An empty line comes before a collection.
fn key_text(key: &str, value: &Value, comment: Option<&String>) -> String {
    let mut text = String::new();
    if is_collection(key) {
        text.push('\n');
    }
    if let Some(comment) = comment {
        text.push_str(&comment_line(comment));
    }
    text.push_str(&writer::document(&map! { key => value }.into()));
    text
}
