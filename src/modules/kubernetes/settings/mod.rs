//! Reads a host's `kubernetes::` keys into typed settings.

mod declared;
pub mod kinds;
mod retired;

use std::fmt::Display;

use super::errors::CONTRADICTION;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map, secret};
use crate::engine::hiera::View;
use crate::modules::support::settings::reader::{self, Declarations};
use crate::modules::support::settings::{self, Origins};

pub use declared::{DECLARATIONS, Settings};

pub const PREFIX: &str = "kubernetes::";

/// The settings of the kind `Words`. The data may write their words as a list.
const WORD_LISTS: [&str; 5] = [
    "kubernetes_apt_repos",
    "no_proxy",
    "skip_phases",
    "docker_apt_repos",
    "etcd_listen_metric_urls",
];

pub struct Declaration {
    pub name: &'static str,
    pub reach: Reach,
    /// Says what kind of value the setting takes.
    pub describe: fn() -> String,
    names_itself: bool,
    check: fn(&Value) -> Result<(), String>,
    /// The setting's topic and its description, for the reference page and for editors.
    pub manual: (&'static str, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Host,
    /// What one controller's data says holds for every host.
    Cluster,
}

/// A host's values, before they are typed.
#[derive(Clone)]
pub struct Raw {
    pub values: Map,
    pub origins: Origins,
}

/// Declares the module's settings to the reader.
struct Keys;

impl Declarations for Keys {
    const MODULE: &str = "kubernetes";
    const PAGE: &str = "settings";

    fn names() -> Vec<String> {
        DECLARATIONS.iter().map(|it| it.name.to_owned()).collect()
    }

    fn accept(name: &str, given: &Value, cited: &str) -> Result<Value, String> {
        let Some(declaration) = DECLARATIONS.iter().find(|it| it.name == name) else {
            return Ok(given.clone());
        };
        declaration.accept(retired::translate(name, given.clone(), cited)?)
    }

    /// Null is a value here: it hides the bundled default, and only an optional setting takes it.
    fn is_unset(_value: &Value) -> bool {
        false
    }

    fn place(sources: Vec<String>) -> Option<String> {
        let highest = sources.into_iter().next();
        highest.filter(|source| !source.starts_with("(bundled)"))
    }

    /// The bundled `lookup_options` mark these secrets too, but a project's own may replace those.
    fn hide_secret(name: &str, value: &Value) {
        if is_secret(name) {
            secret::remember_all(value);
        }
    }
}

pub fn bad_setting(msg: impl Into<String>) -> Error {
    settings::bad_setting(Keys::MODULE, msg)
}

pub fn is_secret(name: &str) -> bool {
    name.ends_with("_key") || name == "token"
}

/// Each key with its description, for `Extension::settings`.
pub fn described() -> Vec<(String, String)> {
    let mut described = Vec::new();
    for declaration in DECLARATIONS {
        let key = format!("{PREFIX}{}", declaration.name);
        let (_topic, description) = declaration.manual;
        let kind = (declaration.describe)();
        described.push((key, format!("{} It takes {kind}.", description.trim())));
    }
    described
}

/// Checks one key's value by itself.
pub fn check(key: &str, value: &Value) -> Result<(), String> {
    reader::check::<Keys>(key, value)
}

impl Raw {
    /// Reads a host's values, or fails with every problem that they have.
    pub fn read(view: &mut View) -> Result<Raw> {
        let given = reader::look_up::<Keys>(view)?;
        let raw = Raw {
            values: given.values,
            origins: given.origins,
        };
        let mut problems = given.unknown;
        if let Err(problem) = raw.typed() {
            problems.push(problem);
        }
        Error::all(problems)?;
        Ok(raw)
    }

    /// Gives a setting a value from elsewhere than the host's own data.
    pub fn set(&mut self, name: &str, value: Value, origin: Option<String>) {
        let value = value.reveal();
        Keys::hide_secret(name, &value);
        if let Some(place) = origin
            && !value.is_null()
        {
            self.origins.note(name, self.origins.key(name), place);
        }
        self.values.insert(name.to_owned(), value);
    }

    pub fn cite(&self, name: &str) -> String {
        self.origins.cite(name)
    }

    pub fn problem(&self, name: &str, why: impl Display) -> Error {
        self.origins.problem(name, why)
    }

    /// The error for a setting that would change something which is fixed. `holder` says what has
    /// the old value, as in "the node joined with".
    pub fn unchangeable(
        &self,
        name: &str,
        wanted: impl Display,
        holder: &str,
        had: impl Display,
    ) -> Error {
        let why = format!("it makes {wanted}, but {holder} {had}, which cannot be changed");
        self.problem(name, why).with_kind(CONTRADICTION)
    }

    /// The same for an address or an endpoint, which the plan `move` can change.
    pub fn needs_move(
        &self,
        name: &str,
        wanted: impl Display,
        holder: &str,
        had: impl Display,
    ) -> Error {
        self.problem(name, format!("it makes {wanted}, but {holder} {had}"))
            .with_kind(CONTRADICTION)
            .hint("the plan kubernetes::move makes that change")
    }

    /// The values as their types. A setting that has no value is read as null.
    pub fn typed(&self) -> Result<Settings> {
        let value_of = |name: &str| self.values.get(name).unwrap_or(&Value::Null);
        let values = DECLARATIONS.iter().map(|it| (it.name, value_of(it.name)));
        let accepted = reader::accept_all::<Keys>(values, &self.origins);
        Error::all(accepted.problems)?;
        Value::Map(accepted.values).decode().map_err(bad_setting)
    }
}

impl Declaration {
    fn accept(&self, given: Value) -> Result<Value, String> {
        // With no separators, text is never cut into a list: a flag's value may have commas.
        let why = match settings::accept(&given, &[], self.check) {
            Ok(value) => return Ok(value),
            Err(why) => why,
        };
        if let Some(value) = self.reshape(&given)
            && (self.check)(&value).is_ok()
        {
            return Ok(value);
        }
        Err(self.explain_refusal(&given, why))
    }

    /// The other shape of a collection: a list of words as one text, and a map as a list of pairs.
    fn reshape(&self, given: &Value) -> Option<Value> {
        match given {
            Value::Array(_) if WORD_LISTS.contains(&self.name) => {
                Some(given.texts().join(",").into())
            }
            Value::Map(map) => {
                let pair = |(key, value): (&String, &Value)| map! { key => value };
                Some(map.iter().map(pair).collect())
            }
            _ => None,
        }
    }

    /// Words the reason why a value is refused. `why` is what the setting's kind said.
    fn explain_refusal(&self, given: &Value, why: String) -> String {
        let kind = (self.describe)();
        match given {
            Value::Null => format!("it has no value; give it {kind}, or remove the key"),
            Value::String(text) if text.is_empty() => {
                "it is empty; does it name a fact that this host lacks?".into()
            }
            Value::Float(number) => {
                format!("YAML read it as the number {number}; it takes {kind}, in quotes")
            }
            Value::String(_) if self.names_itself => why,
            _ => format!("it takes {kind}: {why}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::kinds::{Kind, Words};
    use super::*;

    #[test]
    fn the_word_lists_are_the_settings_of_the_kind_words() {
        for declaration in DECLARATIONS {
            let takes_words = (declaration.describe)() == Words::describe();
            let name = declaration.name;
            assert_eq!(WORD_LISTS.contains(&name), takes_words, "{name}");
        }
    }
}
