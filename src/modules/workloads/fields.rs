//! Reads users' data into types, and gathers every problem on the way.
//!
//! A reader goes on with a default after a problem, so nothing that it returns counts until `finish` succeeds.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::Json;
use crate::base::error::{Error, Result};
use crate::engine::project::warn_unknown;

/// Starts a value that `import blueprint` could not know.
pub const FILL_IN: &str = "FILL-IN(";

const BAD_DATA: &str = "kube/bad-data";

#[derive(Default)]
pub struct Problems {
    found: RefCell<Vec<Error>>,
    /// The files and lines that each top-level key comes from.
    origins: IndexMap<String, String>,
}

pub struct Fields<'a> {
    problems: &'a Problems,
    /// What comes before a key in a message.
    prefix: String,
    value: &'a Json,
    asked: RefCell<Vec<String>>,
}

impl Problems {
    pub fn with_origins(origins: IndexMap<String, String>) -> Problems {
        Problems {
            origins,
            ..Problems::default()
        }
    }

    /// Reads a map. Each key that `read` does not ask for is a problem.
    pub fn read<T>(&self, prefix: &str, value: &Json, read: impl FnOnce(&Fields) -> T) -> T {
        let fields = Fields {
            problems: self,
            prefix: prefix.to_owned(),
            value,
            asked: RefCell::default(),
        };
        let is_map = value.is_object() || value.is_null();
        let before = self.found.borrow().len();
        let typed = read(&fields);
        if !is_map {
            self.found.borrow_mut().truncate(before);
            self.add(self.problem(
                prefix.trim_end_matches('.'),
                format!("should be a map, not {}", kind_of(value)),
            ));
        }
        let asked = fields.asked.borrow();
        for (key, _) in entries(value).filter(|(key, _)| !asked.contains(key)) {
            let unknown = self.problem(&fields.path(key), "is not a known key");
            self.add(
                unknown
                    .hint(format!("the keys here are {}", asked.join(", ")))
                    .suggest(key, asked.iter()),
            );
        }
        typed
    }

    fn problem(&self, path: &str, why: impl Display) -> Error {
        let origin = self.origins.get(path.split('.').next().unwrap_or(path));
        Error::new(
            BAD_DATA,
            format!(
                "{path}{}: {why}",
                origin.map(|it| format!(" ({it})")).unwrap_or_default()
            ),
        )
    }

    pub fn add(&self, problem: Error) {
        let mut found = self.found.borrow_mut();
        // A key may be read twice.
        if found.last().is_none_or(|last| last.msg != problem.msg) {
            found.push(problem);
        }
    }

    pub fn finish<T>(self, typed: T) -> Result<T> {
        Error::all(self.found.into_inner()).map(|()| typed)
    }
}

impl<'a> Fields<'a> {
    pub fn path(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn problem(&self, key: &str, why: impl Display) {
        self.problems.add(
            self.problems
                .problem(self.path(key).trim_end_matches('.'), why),
        );
    }

    /// The value, or else nothing and a problem.
    pub fn check<T>(&self, key: &str, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|why| self.problem(key, why)).ok()
    }

    /// Null if it is absent.
    pub fn any(&self, key: &str) -> &'a Json {
        let mut asked = self.asked.borrow_mut();
        if !asked.iter().any(|known| known == key) {
            asked.push(key.to_owned());
        }
        &self.value[key]
    }

    /// For a map that holds other programs' keys too.
    pub fn allow_others(&self) {
        self.asked
            .borrow_mut()
            .extend(entries(self.value).map(|(key, _)| key.clone()));
    }

    /// The same, but a key that is not `known` gets a warning: it may be a slip.
    pub fn allow_others_with_warning(&self, known: &[&str]) {
        self.allow_others();
        for (key, _) in entries(self.value).filter(|(key, _)| !known.contains(&key.as_str())) {
            warn_unknown(
                self.prefix.trim_end_matches('.'),
                key,
                known.iter().copied(),
            );
        }
    }

    /// Refuses what an import left for the user to fill in.
    pub fn require_filled(&self) {
        let mut names: Vec<String> = self
            .value
            .to_string()
            .split(FILL_IN)
            .skip(1)
            .map(before_bracket)
            .collect();
        names.sort();
        names.dedup();
        for name in names {
            self.problem(
                "",
                format!(
                    "it needs '{name}', which still reads {FILL_IN}{name}); give that key a value"
                ),
            );
        }
    }

    fn typed<T>(&self, key: &str, wanted: &str, convert: impl Fn(&Json) -> Option<T>) -> Option<T> {
        let value = Some(self.any(key)).filter(|value| !value.is_null() && *value != "")?;
        let shown = if value.is_object() || value.is_array() {
            kind_of(value).to_owned()
        } else {
            value.to_string()
        };
        self.check(
            key,
            convert(value).ok_or_else(|| format!("should be {wanted}, not {shown}")),
        )
    }

    /// An empty text counts as absent.
    pub fn text(&self, key: &str) -> Option<String> {
        self.typed(key, "text", scalar)
    }

    /// Text for which `problem` has nothing to say.
    pub fn valid(&self, key: &str, problem: fn(&str) -> Option<String>) -> Option<String> {
        let text = self.text(key)?;
        self.check(key, problem(&text).map_or(Ok(()), Err));
        Some(text)
    }

    pub fn required<T: Default>(&self, key: &str, found: Option<T>) -> T {
        if found.is_none() && is_empty(self.any(key)) {
            self.problem(key, "is required");
        }
        found.unwrap_or_default()
    }

    pub fn required_text(&self, key: &str) -> String {
        self.required(key, self.text(key))
    }

    /// Blueprints often give numbers as text.
    pub fn number(&self, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.typed(key, &wanted, |value| {
            scalar(value)?
                .trim()
                .parse()
                .ok()
                .filter(|number| range.contains(number))
        })
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.number(key, 0..=i32::MAX as u64)
    }

    /// 0 and -1 stand for no port.
    pub fn port(&self, key: &str) -> Option<u64> {
        let is_unset = scalar(self.any(key)).is_some_and(|text| text == "0" || text == "-1");
        if is_unset {
            None
        } else {
            self.number(key, 1..=65535)
        }
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.typed(key, "true or false", |value| {
            scalar(value)?.trim().to_lowercase().parse().ok()
        })
    }

    /// One of the choices, in any letter case.
    pub fn choice(&self, key: &str, choices: &[&'static str]) -> Option<&'static str> {
        let find = |value: &Json| {
            choices
                .iter()
                .copied()
                .find(|it| it.eq_ignore_ascii_case(string(value).trim()))
        };
        self.typed(key, &choices.join(" or "), find)
    }

    /// A map that is passed on as it is.
    pub fn map(&self, key: &str) -> Option<Json> {
        self.typed(key, "a map", |value| {
            value.is_object().then(|| value.clone())
        })
    }

    /// A lone value counts as a list of one.
    pub fn list(&self, key: &str) -> &'a [Json] {
        items(self.any(key))
    }

    pub fn texts(&self, key: &str) -> Vec<String> {
        let text = |item: &Json| {
            self.check(
                key,
                scalar(item).ok_or(format!("holds {}, not text", kind_of(item))),
            )
        };
        self.list(key).iter().filter_map(text).collect()
    }

    pub fn text_map(&self, key: &str) -> IndexMap<String, String> {
        self.nested(key, |inner| {
            entries(inner.value)
                .map(|(name, _)| (name.clone(), inner.text(name).unwrap_or_default()))
                .collect()
        })
    }

    pub fn nested<T>(&self, key: &str, read: impl FnOnce(&Fields) -> T) -> T {
        self.problems
            .read(&format!("{}.", self.path(key)), self.any(key), read)
    }

    /// A list of maps.
    pub fn each<T>(&self, key: &str, read: impl Fn(&Fields) -> T) -> Vec<T> {
        self.each_of(key, self.any(key), read)
    }

    /// The same, for a list that the caller has respelt.
    pub fn each_of<T>(&self, key: &str, list: &Json, read: impl Fn(&Fields) -> T) -> Vec<T> {
        let item = |(at, item)| {
            self.problems
                .read(&format!("{}.{at}.", self.path(key)), item, &read)
        };
        items(list).iter().enumerate().map(item).collect()
    }

    /// A map of maps. A null member is absent: that is how a higher level takes one away.
    pub fn named<T>(&self, key: &str, read: impl Fn(&str, &Fields) -> T) -> IndexMap<String, T> {
        self.nested(key, |inner| {
            inner.allow_others();
            let members = entries(inner.value).filter(|(_, member)| !member.is_null());
            members
                .map(|(name, _)| {
                    (
                        name.clone(),
                        inner.nested(name, |fields| read(name, fields)),
                    )
                })
                .collect()
        })
    }
}

fn before_bracket(text: &str) -> String {
    text.split(')').next().unwrap_or_default().to_owned()
}

fn kind_of(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "text",
        Json::Array(_) => "a list",
        Json::Object(_) => "a map",
    }
}

pub fn scalar(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Empty for anything but a string.
pub fn string(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Json) -> &[Json] {
    match value {
        Json::Array(items) => items,
        Json::Null => &[],
        single => std::slice::from_ref(single),
    }
}

pub fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

pub fn is_empty(value: &Json) -> bool {
    items(value).is_empty() || *value == "" || value.as_object().is_some_and(|map| map.is_empty())
}
