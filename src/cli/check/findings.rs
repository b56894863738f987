//! The problems that `check` has found, each with its file and line.

use std::collections::BTreeSet;
use std::path::Path;

use super::position;
use crate::base::error::{Error, UNSUPPORTED};
use crate::base::value::secret::scrub;
use crate::base::value::{Map, map};
use crate::engine::hiera::SEALED;
use crate::engine::report::text::escape_controls;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    file: String,
    line: Option<usize>,
    msg: String,
    hint: Option<String>,
}

impl Problem {
    pub fn text(&self) -> String {
        let mut text = self.file.clone();
        if let Some(line) = self.line {
            text += &format!(":{line}");
        }
        text += &format!(": {}\n", self.msg);
        if let Some(hint) = &self.hint {
            text += &format!("  help: {hint}\n");
        }
        escape_controls(&text)
    }

    pub fn to_map(&self) -> Map {
        map! {
            "file" => &self.file,
            "line" => self.line,
            "msg" => &self.msg,
            "hint" => self.hint.clone(),
        }
    }
}

pub struct Findings<'a> {
    /// The project's folder.
    root: &'a Path,
    pub problems: BTreeSet<Problem>,
}

impl<'a> Findings<'a> {
    pub fn new(root: &'a Path) -> Findings<'a> {
        Findings {
            root,
            problems: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, file: &Path, line: Option<usize>, msg: &str, hint: Option<String>) {
        self.problems.insert(Problem {
            file: self.short_name(file),
            line,
            msg: scrub(msg),
            hint,
        });
    }

    /// Adds an error and the others that came with it. One that names no file of its own is
    /// taken to be in `default_file`.
    pub fn add_error(&mut self, default_file: &Path, mut error: Error) {
        for other in std::mem::take(&mut error.others) {
            self.add_error(default_file, other);
        }
        if error.kind == UNSUPPORTED || error.has_code(SEALED) {
            log::warn!("not checked: {error}");
            return;
        }
        let (file, line) = position::find(&error, self.root, default_file);
        let msg = self.without_position(&error.msg, &file, line);
        self.add(&file, line, &msg, error.hint.clone());
    }

    /// Takes the file and line out of a message, because a problem is printed after them.
    fn without_position(&self, msg: &str, file: &Path, line: Option<usize>) -> String {
        let msg = msg
            .replace(&format!("{}: ", file.display()), "")
            .replace(&format!("{}/", self.root.display()), "");
        let Some(line) = line else {
            return msg;
        };
        let name = self.short_name(file);
        let mut rest = msg.as_str();
        for prefix in [
            format!("{name}:{line}: "),
            format!("{name}: "),
            format!("line {line}: "),
        ] {
            rest = rest.strip_prefix(&prefix).unwrap_or(rest);
        }
        rest.to_owned()
    }

    fn short_name(&self, file: &Path) -> String {
        let short = file.strip_prefix(self.root).unwrap_or(file);
        short.display().to_string()
    }
}
