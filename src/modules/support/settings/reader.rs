//! The one reader of settings. It works in two steps: [`look_up`] finds each value and its origin,
//! and [`accept_all`] gives each value the form of its setting's type, or says why it has none.

use serde::Serialize;

use super::origins::{Origins, bad_setting};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::hiera::View;

/// What a module tells the reader about its settings.
pub trait Declarations {
    /// What the module's keys have before their `::`.
    const MODULE: &str;
    /// The page in `docs/` that lists the settings.
    const PAGE: &str = Self::MODULE;
    const SEARCH: Search = Search::Declared;
    /// Settings that take the value of another module's key while they are unset, with that key.
    const FALLBACKS: &[(&str, &str)] = &[];

    fn names() -> Vec<String>;

    /// The value in the form of the setting's type, or why it is refused. `cited` names the
    /// setting and its origin, for a warning.
    fn accept(name: &str, given: &Value, cited: &str) -> Result<Value, String>;

    /// Whether the value counts as if the key were absent.
    fn is_unset(value: &Value) -> bool {
        value.is_null()
    }

    /// The place that messages name, given each place that adds to a value, highest first. With
    /// `None` the value counts as a default.
    fn place(sources: Vec<String>) -> Option<String> {
        Some(sources.join(", "))
    }

    /// Keeps the value out of all output, if it is a secret.
    fn hide_secret(_name: &str, _value: &Value) {}
}

/// Which of a module's keys are looked up.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// The key of every declared setting, so the module's own data can give defaults.
    Declared,
    /// Only the keys that the project or the command line writes.
    Written,
}

/// A module's values as the data gives them.
pub struct Given {
    pub values: Map,
    pub origins: Origins,
    /// An error for each key that is no setting, and is not in `values`.
    pub unknown: Vec<Error>,
}

/// The values that were accepted, and an error for each of the others.
pub struct Accepted {
    pub values: Map,
    pub problems: Vec<Error>,
}

impl Given {
    /// Sets a value that does not come from the data, in place of any that does.
    pub fn replace<D: Declarations>(&mut self, name: &str, value: &Value, place: &str) {
        let value = value.reveal();
        D::hide_secret(name, &value);
        self.origins.note(name, key::<D>(name), place.to_owned());
        self.values.insert(name.to_owned(), value);
    }
}

fn key<D: Declarations>(name: &str) -> String {
    format!("{}::{name}", D::MODULE)
}

/// The setting's name in a key. `None` if the key is another module's.
fn name_in<D: Declarations>(key: &str) -> Option<&str> {
    key.strip_prefix(D::MODULE)?.strip_prefix("::")
}

/// Finds the module's values in the data.
pub fn look_up<D: Declarations>(view: &mut View) -> Result<Given> {
    let mut written = Vec::new();
    for key in view.own_keys()? {
        if let Some(name) = name_in::<D>(&key) {
            written.push(name.to_owned());
        }
    }
    let mut given = Given {
        values: Map::new(),
        origins: Origins::of(D::MODULE),
        unknown: Vec::new(),
    };
    let mut names = Vec::new();
    match D::SEARCH {
        Search::Declared => {
            names = D::names();
            given.unknown = unknown_keys::<D>(view, &written, &names)?;
        }
        Search::Written => {
            names.extend(D::FALLBACKS.iter().map(|(name, _)| name.to_string()));
            names.extend_from_slice(&written);
        }
    }
    for name in names {
        let mut keys = Vec::new();
        if D::SEARCH == Search::Declared || written.contains(&name) {
            keys.push(key::<D>(&name));
        }
        if let Some((_, fallback)) = D::FALLBACKS.iter().find(|(own, _)| *own == name) {
            keys.push(fallback.to_string());
        }
        take_first_value::<D>(view, name, keys, &mut given)?;
    }
    Ok(given)
}

/// Gives a setting the value of the first of `keys` that has one.
fn take_first_value<D: Declarations>(
    view: &mut View,
    name: String,
    keys: Vec<String>,
    given: &mut Given,
) -> Result<()> {
    for key in keys {
        let answer = match D::SEARCH {
            Search::Declared => view.lookup(&key, None)?,
            // A written key may have dots in it.
            Search::Written => view.lookup_whole(&key)?,
        };
        let Some(value) = answer.value.as_ref().map(Value::reveal) else {
            continue;
        };
        if D::is_unset(&value) {
            continue;
        }
        D::hide_secret(&name, &value);
        if let Some(place) = D::place(answer.sources())
            && !value.is_null()
        {
            given.origins.note(&name, key, place);
        }
        given.values.insert(name, value);
        break;
    }
    Ok(())
}

/// An error for each of the `written` names that is not `declared`.
fn unknown_keys<D: Declarations>(
    view: &mut View,
    written: &[String],
    declared: &[String],
) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    for name in written.iter().filter(|name| !declared.contains(name)) {
        let wrong = key::<D>(name);
        let place = view.lookup_whole(&wrong)?.sources().join(", ");
        let known = declared.iter().map(|name| key::<D>(name));
        problems.push(not_a_setting::<D>(name, &place).suggest(&wrong, known));
    }
    Ok(problems)
}

fn not_a_setting<D: Declarations>(name: &str, place: &str) -> Error {
    let why = format!("{} ({place}) is not a setting", key::<D>(name));
    bad_setting(D::MODULE, why).hint(format!("docs/{}.md lists them all", D::PAGE))
}

/// Checks each of the named values against its declaration.
pub fn accept_all<'a, D: Declarations>(
    values: impl IntoIterator<Item = (impl AsRef<str>, &'a Value)>,
    origins: &Origins,
) -> Accepted {
    let declared = D::names();
    let mut accepted = Map::new();
    let mut problems = Vec::new();
    for (name, value) in values {
        let name = name.as_ref();
        if !declared.iter().any(|known| known == name) {
            let place = origins.place(name).unwrap_or_default();
            problems.push(not_a_setting::<D>(name, &place).suggest(name, &declared));
            continue;
        }
        if D::is_unset(value) {
            continue;
        }
        match D::accept(name, value, &origins.cite(name)) {
            Ok(value) => {
                accepted.insert(name.to_owned(), value);
            }
            Err(why) => problems.push(origins.problem(name, why)),
        }
    }
    Accepted {
        values: accepted,
        problems,
    }
}

/// Checks one key's value by itself, for `Extension::check_setting`.
pub fn check<D: Declarations>(key: &str, value: &Value) -> Result<(), String> {
    if let Some(name) = name_in::<D>(key)
        && !D::is_unset(value)
    {
        D::accept(name, value, key)?;
    }
    Ok(())
}

/// Each key with a pointer to its page of the manual, for `Extension::settings`.
pub fn described<D: Declarations>() -> Vec<(String, String)> {
    let description = format!("See docs/{}.md.", D::PAGE);
    let describe = |name: String| (key::<D>(&name), description.clone());
    D::names().into_iter().map(describe).collect()
}

/// The names of a struct's fields, in their order.
pub fn field_names<S: Default + Serialize>() -> Vec<String> {
    Value::encode(&S::default()).to_map().into_keys().collect()
}
