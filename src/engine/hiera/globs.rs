//! Globs over data files, which must match as Ruby's do.

use std::path::{Component, Path, PathBuf};

use crate::base::error::{Error, Result};

const MAX_ALTERNATIVES: usize = 1024;

/// Expands `{a,b}`, in the order written.
pub fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let Some(cuts) = first_braces(pattern) else {
        return Ok(vec![pattern.to_owned()]);
    };
    let before = &pattern[..cuts[0]];
    let after = &pattern[cuts[cuts.len() - 1] + 1..];
    let mut expanded = Vec::new();
    for pair in cuts.windows(2) {
        let choice = &pattern[pair[0] + 1..pair[1]];
        expanded.extend(alternatives(&format!("{before}{choice}{after}"))?);
        if expanded.len() > MAX_ALTERNATIVES {
            return Err(Error::call(format!(
                "a glob has more than {MAX_ALTERNATIVES} alternatives"
            )));
        }
    }
    Ok(expanded)
}

/// The positions of the first `{`, of its own commas and of its `}`. A `%{...}` is skipped.
fn first_braces(pattern: &str) -> Option<Vec<usize>> {
    let mut cuts = Vec::new();
    let mut depth = 0;
    let mut in_variable = false;
    for (at, character) in pattern.char_indices() {
        match character {
            _ if in_variable => in_variable = character != '}',
            '%' if pattern[at..].starts_with("%{") => in_variable = true,
            '{' => {
                if depth == 0 {
                    cuts.push(at);
                }
                depth += 1;
            }
            ',' if depth == 1 => cuts.push(at),
            '}' if depth == 1 => {
                cuts.push(at);
                return Some(cuts);
            }
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The files below `datadir` that match a pattern without braces, sorted.
pub fn matching_files(datadir: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut translated = String::new();
    for part in pattern.split_inclusive('/') {
        // In Ruby, `**` is special only as a whole folder name.
        if part == "**/" {
            translated += part;
        } else {
            translated += &part.replace("**", "*").replace("[^", "[!");
        }
    }
    let folder = glob::Pattern::escape(&datadir.to_string_lossy());
    let whole = Path::new(&folder).join(translated);
    // The library's option hides dot files even from a pattern that asks for them.
    let wants_dots = pattern
        .split('/')
        .any(|part| part.starts_with('.') && part.contains(['*', '?', '[']));
    let options = glob::MatchOptions {
        require_literal_leading_dot: !wants_dots,
        ..glob::MatchOptions::new()
    };
    let paths = glob::glob_with(&whole.to_string_lossy(), options).map_err(|error| {
        Error::call(format!("the glob '{pattern}' is not valid: {}", error.msg))
    })?;
    let mut found: Vec<PathBuf> = paths.flatten().collect();
    // `.*` matches `..` too, which must not lead out of the folder.
    found.retain(|path| path.is_file() && count_parent_dirs(path) <= count_parent_dirs(&whole));
    found.sort();
    Ok(found)
}

/// How often a path has `..`.
pub fn count_parent_dirs(path: impl AsRef<Path>) -> usize {
    let components = path.as_ref().components();
    components
        .filter(|part| *part == Component::ParentDir)
        .count()
}
