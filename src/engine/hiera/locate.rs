//! The files that a level names for one node.

use std::path::{Component, Path, PathBuf};

use super::config::{Level, Paths};
use super::globs::{self, count_parent_dirs};
use super::interpolate::{Part, parts, pasted};
use super::scope::Scope;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::project::Location;

/// A level's files for one node, highest first. A file that is listed by name need not exist.
pub fn files(level: &Level, scope: &Scope) -> Result<Vec<Location>> {
    let Some(datadir) = fill(&level.datadir, scope, str::to_owned)? else {
        return Ok(Vec::new());
    };
    let datadir = level.base.join(datadir);
    let mut found = Vec::new();
    match &level.paths {
        Paths::Listed(templates) => {
            for template in templates {
                found.extend(listed_file(&datadir, template, scope)?);
            }
        }
        Paths::Mapped {
            list,
            variable,
            template,
        } => {
            for element in mapped_elements(list, scope)?.items() {
                let scope = scope.with(variable, element);
                found.extend(listed_file(&datadir, template, &scope)?);
            }
        }
        Paths::Globs(patterns) => {
            let mut templates = Vec::new();
            for pattern in patterns {
                templates.extend(globs::alternatives(pattern)?);
            }
            for template in templates {
                if let Some(pattern) = fill(&template, scope, glob::Pattern::escape)? {
                    let paths = globs::matching_files(datadir.path(), &pattern)?;
                    found.extend(paths.into_iter().map(Location::Disk));
                }
            }
        }
    }
    Ok(found)
}

fn listed_file(datadir: &Location, template: &str, scope: &Scope) -> Result<Option<Location>> {
    // A template whose folder does not exist is only checked, not filled in. Its variables may be
    // facts, and those cost a connection.
    if let Some((fixed_start, _)) = template.split_once("%{") {
        let folder = fixed_start
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder);
        if !datadir.join(folder).is_dir() {
            parts(template, false)?;
            return Ok(None);
        }
    }
    let path = fill(template, scope, str::to_owned)?;
    Ok(path.map(|path| datadir.join(path)))
}

/// The value whose items `mapped_paths` goes through. A map gives pairs of key and value.
fn mapped_elements(list: &str, scope: &Scope) -> Result<Value> {
    match scope.variable(list)? {
        Value::String(text) if text.is_empty() => Ok(Value::Null),
        Value::Map(map) => {
            let pairs = map
                .into_iter()
                .map(|(key, member)| vec![key.into(), member]);
            Ok(pairs.collect())
        }
        elements @ (Value::Array(_) | Value::String(_) | Value::Null) => Ok(elements),
        other => Err(Error::call(format!(
            "mapped_paths needs '{list}' to be an array, not {}",
            other.type_name()
        ))),
    }
}

fn templates_of(level: &Level) -> &[String] {
    match &level.paths {
        Paths::Listed(templates) | Paths::Globs(templates) => templates,
        Paths::Mapped { template, .. } => std::slice::from_ref(template),
    }
}

/// The variables of a level's paths that are known to have no value.
pub fn undefined(level: &Level, scope: &Scope) -> Vec<String> {
    let mut names = Vec::new();
    let mut element = None;
    if let Paths::Mapped { list, variable, .. } = &level.paths {
        names.push(list.as_str());
        element = Some(variable.as_str());
    }
    for template in templates_of(level).iter().chain([&level.datadir]) {
        for part in parts(template, false).unwrap_or_default() {
            if let Part::Variable(name) = part
                && !names.contains(&name)
            {
                names.push(name);
            }
        }
    }
    let is_element = |name: &str| name.split('.').next() == element;
    names.retain(|name| !is_element(name) && scope.lacks(name));
    names.into_iter().map(str::to_owned).collect()
}

/// The files that the level names for any values of its variables. A broken template names none.
pub fn every(level: &Level, datadir: &Path) -> Vec<PathBuf> {
    let is_glob = matches!(level.paths, Paths::Globs(_));
    let mut found = Vec::new();
    for template in templates_of(level) {
        let Ok(parts) = parts(template, false) else {
            continue;
        };
        let mut pattern = String::new();
        for part in parts {
            match part {
                Part::Text(text) if is_glob => pattern += text,
                Part::Text(text) => pattern += &glob::Pattern::escape(text),
                _ => pattern += "*",
            }
        }
        for alternative in globs::alternatives(&pattern).unwrap_or_default() {
            found.extend(globs::matching_files(datadir, &alternative).unwrap_or_default());
        }
    }
    found
}

/// Fills in a path's variables. Their values may come from a host, so they cannot lead out of the
/// folder: a `..` is refused, and a path that only a variable makes absolute names no file.
pub fn fill(template: &str, scope: &Scope, escape: fn(&str) -> String) -> Result<Option<String>> {
    let mut path = String::new();
    // The same path with `x` for each variable. It shows how far the template itself leads.
    let mut baseline = String::new();
    let mut variables = Vec::new();
    for part in parts(template, false)? {
        if let Part::Variable(name) = part {
            path += &escape(&pasted(&scope.variable(name)?)?);
            baseline += "x";
            variables.push(name);
        } else if let Part::Text(text) = part {
            path += text;
            baseline += text;
        }
    }
    if path.starts_with('/') != baseline.starts_with('/') {
        return Ok(None);
    }
    let adds_parent_dirs = count_parent_dirs(&path) > count_parent_dirs(&baseline);
    if adds_parent_dirs || max_height(&path) > max_height(&baseline) {
        return Err(Error::call(format!(
            "the value of {} leads '{template}' out of the data folder",
            variables.join(" or ")
        )));
    }
    Ok(Some(path))
}

/// How many folders above its start a path reaches.
fn max_height(path: &str) -> isize {
    let mut height = 0;
    let mut highest = 0;
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir => height += 1,
            Component::Normal(_) => height -= 1,
            _ => {}
        }
        highest = highest.max(height);
    }
    highest
}
