//! Finds the file and line at which to report an error.
//!
//! The error's own data comes first. Its message is only the last resort, and decides nothing but
//! the file and line that are printed.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Origin};
use crate::base::files;
use crate::base::value::Value;
use crate::base::yaml;

/// Relative names start at `root`. An error that names no file is in `default_file`.
pub fn find(error: &Error, root: &Path, default_file: &Path) -> (PathBuf, Option<usize>) {
    if let Some(origin) = recorded_in(error) {
        return (root.join(origin.file), Some(origin.line));
    }
    let file = match error.details.get("path").and_then(Value::as_str) {
        Some(path) => root.join(path),
        None => default_file.to_owned(),
    };
    let line = guess_line(&file, &error.msg);
    (file, line)
}

fn recorded_in(error: &Error) -> Option<Origin> {
    let Some(place) = error.places.first() else {
        return error.origin.clone();
    };
    Some(Origin {
        file: PathBuf::from(&place.file),
        line: place.line,
    })
}

/// Finds the line of a YAML or JSON file that holds the names in a message: those in quotes, and
/// dotted keys. Values are checked after they are parsed, when they no longer have lines.
fn guess_line(file: &Path, msg: &str) -> Option<usize> {
    let text = files::read_text(file).ok()?;
    let document = yaml::Node::parse(&text, file).ok()?;
    let subject = msg.rsplit(&format!("{}: ", file.display())).next()?;
    let mut names = Vec::new();
    for word in subject.split([' ', ',']) {
        let word = word.trim_end_matches(':');
        if let Some(quoted) = word.strip_prefix('\'') {
            names.push(quoted.trim_end_matches('\''));
        } else if word.contains(['.', '_', '-']) {
            names.extend(word.split('.'));
        }
    }
    document.line_of(&names)
}
