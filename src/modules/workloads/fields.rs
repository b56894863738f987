//! Reads users' data into types, and gathers every problem on the way.
//!
//! A reader goes on with a default after a problem, so nothing that it returns counts until
//! `finish` succeeds. The keys that a reader asks for are the known keys of that map.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::json::{Json, entries, is_empty, items, scalar, string};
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

/// One map of the data, as a reader sees it.
pub struct Fields<'a> {
    problems: &'a Problems,
    /// What comes before a key in a message.
    prefix: String,
    value: &'a Json,
    /// The keys that the reader has asked for, in the order in which a hint lists them.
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
        let earlier_problems = self.found.borrow().len();
        let typed = read(&fields);
        if !value.is_object() && !value.is_null() {
            // Whatever `read` found wrong follows from this one problem.
            self.found.borrow_mut().truncate(earlier_problems);
            let why = format!("should be a map, not {}", kind_of(value));
            self.add(self.problem(prefix.trim_end_matches('.'), why));
        }
        let asked = fields.asked.borrow();
        for (key, _) in entries(value) {
            if !asked.contains(key) {
                let unknown = self.problem(&fields.path(key), "is not a known key");
                let hint = format!("the keys here are {}", asked.join(", "));
                self.add(unknown.hint(hint).suggest(key, asked.iter()));
            }
        }
        typed
    }

    fn problem(&self, path: &str, why: impl Display) -> Error {
        let top_key = path.split('.').next().unwrap_or(path);
        match self.origins.get(top_key) {
            Some(places) => {
                Error::new(BAD_DATA, format!("{path} ({places}): {why}")).with_origin_among(places)
            }
            None => Error::new(BAD_DATA, format!("{path}: {why}")),
        }
    }

    pub fn add(&self, problem: Error) {
        let mut found = self.found.borrow_mut();
        // A key may be read twice.
        if found.last().is_none_or(|last| last.msg != problem.msg) {
            found.push(problem);
        }
    }

    pub fn finish<T>(self, typed: T) -> Result<T> {
        Error::all(self.found.into_inner())?;
        Ok(typed)
    }
}

impl<'a> Fields<'a> {
    pub fn path(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// Reports a problem of a key. An empty key stands for the whole map.
    pub fn problem(&self, key: &str, why: impl Display) {
        let path = self.path(key);
        let problem = self.problems.problem(path.trim_end_matches('.'), why);
        self.problems.add(problem);
    }

    /// Returns the outcome's value, or else reports its error as a problem of the key.
    pub fn check<T>(&self, key: &str, outcome: Result<T, impl Display>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(why) => {
                self.problem(key, why);
                None
            }
        }
    }

    /// The key's value, of any type. It is null if the key is absent.
    pub fn any(&self, key: &str) -> &'a Json {
        let mut asked = self.asked.borrow_mut();
        if !asked.iter().any(|known| known == key) {
            asked.push(key.to_owned());
        }
        &self.value[key]
    }

    /// Makes these keys known without reading them.
    pub fn allow(&self, keys: &[&str]) {
        for key in keys {
            self.any(key);
        }
    }

    /// Makes every key known, for a map that holds other programs' keys too.
    pub fn allow_others(&self) {
        let keys = entries(self.value).map(|(key, _)| key.clone());
        self.asked.borrow_mut().extend(keys);
    }

    /// Allows every key, but warns of those that are not `known`, since they may be typing errors.
    pub fn allow_others_with_warning(&self, known: &[&str]) {
        self.allow_others();
        let place = self.prefix.trim_end_matches('.');
        for (key, _) in entries(self.value) {
            if !known.contains(&key.as_str()) {
                warn_unknown(place, key, known.iter().copied());
            }
        }
    }

    /// Refuses the values that an import left for the user to fill in.
    pub fn require_filled(&self) {
        let text = self.value.to_string();
        let names: BTreeSet<String> = text.split(FILL_IN).skip(1).map(before_bracket).collect();
        for name in names {
            let why = format!(
                "it needs '{name}', which still reads {FILL_IN}{name}); give that key a value"
            );
            self.problem("", why);
        }
    }

    /// Converts the key's value, and reports one that `convert` refuses. Null and an empty text
    /// count as absent.
    fn typed<T>(&self, key: &str, wanted: &str, convert: impl Fn(&Json) -> Option<T>) -> Option<T> {
        let value = self.any(key);
        if value.is_null() || *value == "" {
            return None;
        }
        let converted = convert(value);
        if converted.is_none() {
            let shown = if value.is_object() || value.is_array() {
                kind_of(value).to_owned()
            } else {
                value.to_string()
            };
            self.problem(key, format!("should be {wanted}, not {shown}"));
        }
        converted
    }

    /// An empty text counts as absent.
    pub fn text(&self, key: &str) -> Option<String> {
        self.typed(key, "text", scalar)
    }

    /// Reads text, and reports what `problem` finds wrong with it.
    pub fn valid(&self, key: &str, problem: fn(&str) -> Option<String>) -> Option<String> {
        let text = self.text(key)?;
        if let Some(why) = problem(&text) {
            self.problem(key, why);
        }
        Some(text)
    }

    /// Unwraps what a reader found for the key, and reports a key that has no value.
    pub fn required<T: Default>(&self, key: &str, found: Option<T>) -> T {
        if found.is_none() && is_empty(self.any(key)) {
            self.problem(key, "is required");
        }
        found.unwrap_or_default()
    }

    pub fn required_text(&self, key: &str) -> String {
        self.required(key, self.text(key))
    }

    /// Reads a whole number. It may be written as text, as blueprints often do.
    pub fn number(&self, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.typed(key, &wanted, |value| {
            let number: u64 = scalar(value)?.trim().parse().ok()?;
            range.contains(&number).then_some(number)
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

    /// Reads one of the choices, in any letter case.
    pub fn choice(&self, key: &str, choices: &[&'static str]) -> Option<&'static str> {
        self.typed(key, &choices.join(" or "), |value| {
            let given = string(value).trim();
            choices
                .iter()
                .copied()
                .find(|choice| choice.eq_ignore_ascii_case(given))
        })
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
        let mut texts = Vec::new();
        for item in self.list(key) {
            match scalar(item) {
                Some(text) => texts.push(text),
                None => self.problem(key, format!("holds {}, not text", kind_of(item))),
            }
        }
        texts
    }

    pub fn text_map(&self, key: &str) -> IndexMap<String, String> {
        self.nested(key, |inner| {
            let mut texts = IndexMap::new();
            for (name, _) in entries(inner.value) {
                texts.insert(name.clone(), inner.text(name).unwrap_or_default());
            }
            texts
        })
    }

    /// Reads the map under the key.
    pub fn nested<T>(&self, key: &str, read: impl FnOnce(&Fields) -> T) -> T {
        let prefix = format!("{}.", self.path(key));
        self.problems.read(&prefix, self.any(key), read)
    }

    /// Reads a list of maps.
    pub fn each<T>(&self, key: &str, read: impl Fn(&Fields) -> T) -> Vec<T> {
        self.each_of(key, self.any(key), read)
    }

    /// Reads a list of maps that the caller has made from the key's value.
    pub fn each_of<T>(&self, key: &str, list: &Json, read: impl Fn(&Fields) -> T) -> Vec<T> {
        let mut typed = Vec::new();
        for (at, item) in items(list).iter().enumerate() {
            let prefix = format!("{}.{at}.", self.path(key));
            typed.push(self.problems.read(&prefix, item, &read));
        }
        typed
    }

    /// Reads a map of maps. A null member counts as absent, so that a higher level of the data can
    /// take a member away.
    pub fn named<T>(&self, key: &str, read: impl Fn(&str, &Fields) -> T) -> IndexMap<String, T> {
        self.nested(key, |inner| {
            inner.allow_others();
            let mut typed = IndexMap::new();
            for (name, member) in entries(inner.value) {
                if !member.is_null() {
                    typed.insert(
                        name.clone(),
                        inner.nested(name, |fields| read(name, fields)),
                    );
                }
            }
            typed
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
