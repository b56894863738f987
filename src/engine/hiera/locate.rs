//! The files that a level names for one node.

use std::path::{Component, Path};

use indexmap::IndexSet;

use super::config::{Level, Paths};
use super::interpolate::{Part, parts, pasted};
use super::scope::Scope;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::project::Location;

const MOST_ALTERNATIVES: usize = 1024;

/// In order. A listed file need not exist.
pub fn files(level: &Level, scope: &Scope) -> Result<Vec<Location>> {
    let Some(datadir) = fill(&level.datadir, scope, str::to_owned)? else {
        return Ok(Vec::new());
    };
    let datadir = level.base.join(datadir);
    let listed = |template: &str, scope: &Scope| -> Result<Option<Location>> {
        // Facts cost a connection, so none is asked for to name a file in a folder that does not exist.
        let fixed = template
            .split_once("%{")
            .map(|(start, _)| start.rsplit_once('/').map_or("", |(folder, _)| folder));
        if fixed.is_some_and(|folder| !datadir.join(folder).is_dir()) {
            return parts(template, false).map(|_| None);
        }
        Ok(fill(template, scope, str::to_owned)?.map(|path| datadir.join(path)))
    };
    match &level.paths {
        Paths::Listed(templates) => templates
            .iter()
            .filter_map(|template| listed(template, scope).transpose())
            .collect(),
        Paths::Mapped {
            list,
            variable,
            template,
        } => {
            let elements = match scope.variable(list)? {
                Value::String(text) if text.is_empty() => Value::Null,
                Value::Map(map) => map
                    .into_iter()
                    .map(|(key, member)| vec![key.into(), member])
                    .collect(),
                fit @ (Value::Array(_) | Value::String(_) | Value::Null) => fit,
                other => {
                    return Err(Error::call(format!(
                        "mapped_paths needs '{list}' to be an array, not {}",
                        other.type_name()
                    )));
                }
            };
            elements
                .items()
                .iter()
                .filter_map(|element| listed(template, &scope.with(variable, element)).transpose())
                .collect()
        }
        Paths::Globs(patterns) => {
            let mut found = Vec::new();
            for pattern in patterns
                .iter()
                .map(|pattern| alternatives(pattern))
                .collect::<Result<Vec<_>>>()?
                .concat()
            {
                let filled = fill(&pattern, scope, glob::Pattern::escape)?;
                found.extend(
                    filled
                        .map(|pattern| matches(datadir.path(), &pattern))
                        .transpose()?
                        .unwrap_or_default(),
                );
            }
            Ok(found)
        }
    }
}

/// The variables of a level's paths that are known to have no value.
pub fn undefined(level: &Level, scope: &Scope) -> Vec<String> {
    let (templates, mut names, element) = match &level.paths {
        Paths::Listed(templates) | Paths::Globs(templates) => (&templates[..], Vec::new(), None),
        Paths::Mapped {
            list,
            variable,
            template,
        } => (
            std::slice::from_ref(template),
            vec![list.as_str()],
            Some(variable),
        ),
    };
    for template in templates.iter().chain([&level.datadir]) {
        let variables = parts(template, false).unwrap_or_default().into_iter();
        names.extend(variables.filter_map(|part| {
            if let Part::Variable(name) = part {
                Some(name)
            } else {
                None
            }
        }));
    }
    let is_element =
        |name: &str| element.is_some_and(|element| name.split('.').next() == Some(element));
    names.retain(|name| !is_element(name) && scope.lacks(name));
    names
        .into_iter()
        .map(str::to_owned)
        .collect::<IndexSet<_>>()
        .into_iter()
        .collect()
}

/// The files that the level names for any values of its variables.
pub fn every(level: &Level, datadir: &Path) -> Vec<std::path::PathBuf> {
    let (templates, escape): (&[String], fn(&str) -> String) = match &level.paths {
        Paths::Listed(templates) => (templates, glob::Pattern::escape),
        Paths::Mapped { template, .. } => (std::slice::from_ref(template), glob::Pattern::escape),
        Paths::Globs(patterns) => (patterns, str::to_owned),
    };
    let starred = |template: &String| {
        let piece = |part: Part| {
            if let Part::Text(text) = part {
                escape(text)
            } else {
                "*".into()
            }
        };
        alternatives(
            &parts(template, false)
                .ok()?
                .into_iter()
                .map(piece)
                .collect::<String>(),
        )
        .ok()
    };
    let found = templates
        .iter()
        .filter_map(starred)
        .flatten()
        .filter_map(|pattern| matches(datadir, &pattern).ok());
    found.flatten().map(|file| file.path().to_owned()).collect()
}

/// Fills in a path's variables. Their values may come from a host, so they cannot lead out of the folder:
/// a `..` is refused, and a path that only a variable makes absolute names no file.
pub fn fill(template: &str, scope: &Scope, escape: fn(&str) -> String) -> Result<Option<String>> {
    let (mut path, mut harmless, mut variables) = (String::new(), String::new(), Vec::new());
    for part in parts(template, false)? {
        if let Part::Variable(name) = part {
            path += &escape(&pasted(&scope.variable(name)?)?);
            harmless += "x";
            variables.push(name);
        } else if let Part::Text(text) = part {
            path += text;
            harmless += text;
        }
    }
    if path.starts_with('/') != harmless.starts_with('/') {
        return Ok(None);
    } else if climbs(&path) > climbs(&harmless) || highest(&path) > highest(&harmless) {
        return Err(Error::call(format!(
            "the value of {} leads '{template}' out of the data folder",
            variables.join(" or ")
        )));
    }
    Ok(Some(path))
}

fn climbs(path: impl AsRef<Path>) -> usize {
    path.as_ref()
        .components()
        .filter(|part| *part == Component::ParentDir)
        .count()
}

/// How many folders above its start a path reaches.
fn highest(path: &str) -> isize {
    let heights = Path::new(path).components().scan(0, |height, part| {
        *height += isize::from(part == Component::ParentDir)
            - isize::from(matches!(part, Component::Normal(_)));
        Some(*height)
    });
    heights.fold(0, isize::max)
}

/// Expands `{a,b}`, in the order written.
fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let (mut depth, mut cuts) = (0, Vec::new());
    let mut characters = pattern.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match character {
            '%' if characters.peek().is_some_and(|(_, next)| *next == '{') => {
                drop(characters.find(|(_, c)| *c == '}'))
            }
            '{' | ',' | '}' if depth == usize::from(character != '{') => cuts.push(at),
            _ => {}
        }
        depth = if character == '{' {
            depth + 1
        } else {
            depth.saturating_sub(usize::from(character == '}'))
        };
        if let (0, '}', [first, .., last]) = (depth, character, cuts.as_slice()) {
            let mut expanded = Vec::new();
            for cut in cuts.windows(2) {
                expanded.extend(alternatives(
                    &[
                        &pattern[..*first],
                        &pattern[cut[0] + 1..cut[1]],
                        &pattern[last + 1..],
                    ]
                    .concat(),
                )?);
                if expanded.len() > MOST_ALTERNATIVES {
                    return Err(Error::call(format!(
                        "a glob has more than {MOST_ALTERNATIVES} alternatives"
                    )));
                }
            }
            return Ok(expanded);
        }
    }
    Ok(vec![pattern.to_owned()])
}

fn matches(datadir: &Path, pattern: &str) -> Result<Vec<Location>> {
    // In Ruby, `**` is special only as a whole folder name.
    let starred = pattern.split_inclusive('/').map(|part| {
        if part == "**/" {
            part.into()
        } else {
            part.replace("**", "*")
        }
    });
    let whole = Path::new(&glob::Pattern::escape(&datadir.to_string_lossy()))
        .join(starred.collect::<String>().replace("[^", "[!"));
    // The library's option hides dot files even from a pattern that asks for them.
    let wants_dots = pattern
        .split('/')
        .any(|part| part.starts_with('.') && part.contains(['*', '?', '[']));
    let options = glob::MatchOptions {
        require_literal_leading_dot: !wants_dots,
        ..glob::MatchOptions::new()
    };
    let found = glob::glob_with(&whole.to_string_lossy(), options);
    let mut found: Vec<_> = found
        .map_err(|error| Error::call(format!("the glob '{pattern}' is not valid: {}", error.msg)))?
        .flatten()
        .collect();
    // `.*` matches `..` too.
    found.retain(|path| path.is_file() && climbs(path) <= climbs(&whole));
    found.sort();
    Ok(found.into_iter().map(Location::Disk).collect())
}
