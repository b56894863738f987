//! Adds keys to a Hiera file as text, so that all that the user wrote there stays as it is.

use std::path::Path;

use indexmap::IndexMap;

use super::COLLECTIONS;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value, map};
use crate::base::yaml::{self, Node, writer};
use crate::engine::report::text::indent;

pub struct DataFile<'a> {
    path: &'a Path,
    pub values: Value,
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

    /// Returns the keys that keep another value than the import's. A workload that differs is an error.
    pub fn add(
        &mut self,
        data: &Map,
        comments: &IndexMap<String, String>,
        origin: &str,
    ) -> Result<Vec<String>> {
        let mut expected = self.values.to_map();
        let (mut tail, mut kept, mut conflicts) = (String::new(), Vec::new(), Vec::new());
        let mut data: Vec<(&String, &Value)> = data.iter().collect();
        data.sort_by_key(|(key, _)| COLLECTIONS.contains(&key.as_str()));
        self.text = self.text.replace("\r\n", "\n");
        for (key, value) in data {
            match expected.get_mut(key) {
                None => {
                    let gap = if COLLECTIONS.contains(&key.as_str()) {
                        "\n"
                    } else {
                        ""
                    };
                    let comment = comments
                        .get(key)
                        .map(|text| format!("# {}\n", text.replace(char::is_control, " ")));
                    tail += &format!(
                        "{gap}{}{}",
                        comment.unwrap_or_default(),
                        writer::document(&map! { key => value }.into())
                    );
                    expected.insert(key.clone(), value.clone());
                }
                Some(known) if COLLECTIONS.contains(&key.as_str()) => {
                    let mut members = known.to_map();
                    let (old, new): (Map, Map) = value
                        .as_map()
                        .cloned()
                        .into_iter()
                        .flatten()
                        .partition(|(name, _)| members.contains_key(name));
                    let differing = old
                        .iter()
                        .filter(|(name, it)| members[*name] != **it && key != "kube::attributes");
                    conflicts.extend(differing.map(|(name, _)| {
                        Error::file(self.path, format!("{key} has another '{name}' already"))
                            .hint("take it out first, or give --out DIR")
                    }));
                    if !new.is_empty() {
                        self.insert(key, &new)?;
                        members.extend(new);
                        *known = members.into();
                    }
                }
                Some(known) => kept.extend((known != value).then(|| key.clone())),
            }
        }
        Error::all(conflicts)?;
        if !tail.is_empty() {
            let gap = if self.text.is_empty() {
                ""
            } else if self.text.ends_with('\n') {
                "\n"
            } else {
                "\n\n"
            };
            self.text += &format!(
                "{gap}# Imported from {}.\n{tail}",
                origin.replace(char::is_control, " ")
            );
        }
        if self.before.contains("\r\n") {
            self.text = self.text.replace('\n', "\r\n");
        }
        let is_right =
            yaml::parse(&self.text, self.path).is_ok_and(|read| read.to_map() == expected);
        let problem = || {
            Error::file(self.path, "keys cannot be added to it as it is written")
                .hint("write its maps one key a line, or give --out DIR")
        };
        if is_right { Ok(kept) } else { Err(problem()) }
    }

    /// Puts members at the top of a map that the file has.
    fn insert(&mut self, key: &str, members: &Map) -> Result<()> {
        let top = Node::parse(&self.text, self.path)?;
        let Some((name, value)) = top.entries().iter().find(|(name, _)| name.text() == key) else {
            return Ok(());
        };
        let mut lines: Vec<String> = self.text.lines().map(|line| format!("{line}\n")).collect();
        let first = value
            .entries()
            .first()
            .and_then(|(first, _)| lines.get(first.line.saturating_sub(1)));
        let (width, is_empty) = (
            first.map_or(2, |line| line.len() - line.trim_start().len()),
            first.is_none(),
        );
        if let Some(line) = lines.get_mut(name.line.saturating_sub(1)) {
            let head = if is_empty {
                format!("{key}:\n")
            } else {
                line.clone()
            };
            *line = head + indent(&writer::document(&members.clone().into()), width).as_str();
        }
        self.text = lines.concat();
        Ok(())
    }
}
