//! What an import tells the user. It names variables, and never shows their values.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use crate::base::text::{list, plural};
use crate::base::value::{Value, map};

#[derive(Default)]
pub struct Report {
    pub(super) hosts: usize,
    /// The size of each group.
    pub(super) groups: IndexMap<String, usize>,
    /// What was left out, by the reason.
    left_out: IndexMap<String, IndexSet<String>>,
    notes: IndexSet<String>,
}

impl Report {
    pub(super) fn leave_out(&mut self, what: impl Into<String>, why: &str) {
        self.left_out
            .entry(why.into())
            .or_default()
            .insert(what.into());
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        self.notes.insert(text.into());
    }

    /// The command's value. `written` is the file that was written, or would be.
    pub fn to_value(&self, written: Option<&Path>, noop: bool) -> Value {
        let files = Vec::from_iter(written.map(|path| path.display().to_string()));
        let mut imported = vec![plural(self.hosts, "host")];
        for (name, size) in &self.groups {
            imported.push(format!("the group {name}, of {}", plural(*size, "host")));
        }
        let mut not_imported = Vec::new();
        for (why, names) in &self.left_out {
            not_imported.push(format!(
                "{}: {why}",
                Vec::from_iter(names.clone()).join(", ")
            ));
        }
        let notes = Vec::from_iter(self.notes.clone());

        let mut text = match (written, noop) {
            (None, _) => "Nothing to write.\n".to_owned(),
            (Some(_), true) => format!("Would write {}\n", list(&files)),
            (Some(_), false) => format!("Wrote {}\n", list(&files)),
        };
        for (title, lines) in [
            ("Imported", &imported),
            ("Not imported", &not_imported),
            ("Notes", &notes),
        ] {
            if !lines.is_empty() {
                text += &format!("{title}:\n  {}\n", lines.join("\n  "));
            }
        }
        Value::from(map! {
            "changed" => written.is_some(),
            "files" => files,
            "imported" => imported,
            "not_imported" => not_imported,
            "notes" => notes,
            "_output" => text,
        })
    }
}
