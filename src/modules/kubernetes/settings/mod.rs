//! Reads a host's `kubernetes::` keys into typed settings.

mod declared;
pub mod kinds;
mod retired;

use std::fmt::Display;

pub use declared::{DECLARATIONS, Settings};

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, secret};
use crate::engine::hiera::View;
use crate::modules::support::settings::{self, Origins, unknown_keys};

pub const PREFIX: &str = "kubernetes::";
const MODULE: &str = "kubernetes";

pub struct Declaration {
    pub name: &'static str,
    pub reach: Reach,
    pub describe: fn() -> String,
    check: fn(&Value) -> Result<(), String>,
    /// Its topic and its description, for the reference page and for editors.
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

pub fn bad_setting(msg: impl Into<String>) -> Error {
    settings::bad_setting(MODULE, msg)
}

pub fn is_secret(name: &str) -> bool {
    name.ends_with("_key") || name == "token"
}

impl Raw {
    pub fn read(view: &mut View) -> Result<Raw> {
        let known: Vec<String> = DECLARATIONS
            .iter()
            .map(|it| format!("{PREFIX}{}", it.name))
            .collect();
        let mut raw = Raw {
            values: Map::new(),
            origins: Origins::of(MODULE),
        };
        let mut problems = unknown_keys(view, MODULE, &known, "settings")?;
        for declaration in DECLARATIONS {
            let answer = view.lookup(&format!("{PREFIX}{}", declaration.name), None)?;
            let origin = answer
                .sources()
                .into_iter()
                .next()
                .filter(|source| !source.starts_with("(bundled)"));
            if let Some(value) = answer.value {
                raw.set(declaration.name, value, origin);
            }
        }
        problems.extend(raw.typed().err());
        Error::all(problems).map(|()| raw)
    }

    pub fn set(&mut self, name: &str, value: Value, origin: Option<String>) {
        // A project's own lookup_options may have replaced the ones that mark these.
        if is_secret(name) {
            secret::remember_all(&value.reveal());
        }
        let value = value.reveal();
        if let Some(place) = origin.filter(|_| !value.is_null()) {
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

    /// For a setting that would change what `holder` has, as in "the node joined with".
    pub fn unchangeable(
        &self,
        name: &str,
        wanted: impl Display,
        holder: &str,
        had: impl Display,
    ) -> Error {
        let why = format!("it makes {wanted}, but {holder} {had}, which cannot be changed");
        self.problem(name, why).with_kind(super::CONTRADICTION)
    }

    pub fn typed(&self) -> Result<Settings> {
        let (mut values, mut problems) = (Map::new(), Vec::new());
        for declaration in DECLARATIONS {
            let given = self
                .values
                .get(declaration.name)
                .cloned()
                .unwrap_or_default();
            match retired::translate(declaration.name, given, &self.cite(declaration.name))
                .and_then(|it| declaration.accept(it))
            {
                Ok(value) => drop(values.insert(declaration.name.to_owned(), value)),
                Err(why) => problems.push(self.problem(declaration.name, why)),
            }
        }
        Error::all(problems)?;
        Value::Map(values).decode().map_err(bad_setting)
    }
}

pub fn described() -> Vec<(String, String)> {
    let entry = |it: &Declaration| {
        (
            format!("{PREFIX}{}", it.name),
            format!("{} It takes {}.", it.manual.1.trim(), (it.describe)()),
        )
    };
    DECLARATIONS.iter().map(entry).collect()
}

pub fn check(key: &str, value: &Value) -> Result<(), String> {
    let Some(declaration) = DECLARATIONS
        .iter()
        .find(|it| key.strip_prefix(PREFIX) == Some(it.name))
    else {
        return Ok(());
    };
    retired::translate(declaration.name, value.clone(), key)
        .and_then(|it| declaration.accept(it))
        .map(drop)
}

impl Declaration {
    fn accept(&self, given: Value) -> Result<Value, String> {
        // Text is never cut into a list: a flag's value may have commas.
        let why = match settings::accept(&given, &[], self.check) {
            Ok(value) => return Ok(value),
            Err(why) => why,
        };
        let reshaped = match &given {
            Value::Array(_) if (self.describe)().starts_with("words") => {
                Some(given.texts().join(",").into())
            }
            Value::Map(map) => Some(
                map.iter()
                    .map(|(key, value)| Map::from([(key.clone(), value.clone())]))
                    .collect(),
            ),
            _ => None,
        };
        reshaped
            .filter(|value| (self.check)(value).is_ok())
            .ok_or_else(|| match given {
                Value::Null => format!(
                    "it has no value; give it {}, or remove the key",
                    (self.describe)()
                ),
                Value::String(text) if text.is_empty() => {
                    "it is empty; does it name a fact that this host lacks?".into()
                }
                Value::Float(number) => {
                    format!(
                        "YAML read it as the number {number}; it takes {}, in quotes",
                        (self.describe)()
                    )
                }
                _ if why.starts_with('\'') || why.contains(": '") => why,
                _ => format!("it takes {}: {why}", (self.describe)()),
            })
    }
}
