//! Reads a host's `kubernetes::` keys into typed settings.

mod declared;
pub mod kinds;
mod retired;

pub use declared::{DECLARATIONS, Settings};
use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::hiera::View;
use crate::service::settings::unknown_keys;
use crate::value::{Map, Value, secret};

pub const PREFIX: &str = "kubernetes::";
const BAD_SETTING: &str = "kubernetes/bad-setting";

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
#[derive(Clone, Default)]
pub struct Raw {
    pub values: Map,
    /// Where each value that is not a bundled default was set.
    pub origins: IndexMap<String, String>,
}

pub fn bad_setting(msg: impl Into<String>) -> Error {
    Error::new(BAD_SETTING, msg)
}

impl Raw {
    pub fn read(view: &mut View) -> Result<Raw> {
        let known: Vec<String> = DECLARATIONS.iter().map(|it| format!("{PREFIX}{}", it.name)).collect();
        let (mut raw, mut problems) = (Raw::default(), unknown_keys(view, "kubernetes", &known, "settings")?);
        for declaration in DECLARATIONS {
            let answer = view.lookup(&format!("{PREFIX}{}", declaration.name), None)?;
            let origin = answer.sources().into_iter().next().filter(|source| !source.starts_with("(bundled)"));
            if let Some(value) = answer.value {
                raw.set(declaration.name, value, origin);
            }
        }
        problems.extend(raw.typed().err());
        Error::all(problems).map(|()| raw)
    }

    pub fn set(&mut self, name: &str, value: Value, origin: Option<String>) {
        // A project's own lookup_options may have replaced the ones that mark these.
        if name.ends_with("_key") || name == "token" {
            secret::remember_all(&value.reveal());
        }
        let value = value.reveal();
        self.origins.extend(origin.filter(|_| !value.is_null()).map(|origin| (name.to_owned(), origin)));
        self.values.insert(name.to_owned(), value);
    }

    /// The key, and where it was set.
    pub fn cite(&self, name: &str) -> String {
        self.origins.get(name).map_or_else(|| format!("{PREFIX}{name}"), |origin| format!("{PREFIX}{name} ({origin})"))
    }

    pub fn problem(&self, name: &str, why: impl std::fmt::Display) -> Error {
        bad_setting(format!("{}: {why}", self.cite(name))).detail("setting", format!("{PREFIX}{name}"))
    }

    pub fn typed(&self) -> Result<Settings> {
        let (mut values, mut problems) = (Map::new(), Vec::new());
        for declaration in DECLARATIONS {
            let given = self.values.get(declaration.name).cloned().unwrap_or_default();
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
        (format!("{PREFIX}{}", it.name), format!("{} It takes {}.", it.manual.1.trim(), (it.describe)()))
    };
    DECLARATIONS.iter().map(entry).collect()
}

pub fn check(key: &str, value: &Value) -> Result<(), String> {
    let Some(declaration) = DECLARATIONS.iter().find(|it| key.strip_prefix(PREFIX) == Some(it.name)) else {
        return Ok(());
    };
    retired::translate(declaration.name, value.clone(), key).and_then(|it| declaration.accept(it)).map(drop)
}

impl Declaration {
    /// The value, or the same one in the form that the setting takes: `"6443"` and `6443` mean the same.
    fn accept(&self, given: Value) -> Result<Value, String> {
        let Err(why) = (self.check)(&given) else { return Ok(given) };
        let respelt = match &given {
            Value::String(text) if text.trim().is_empty() => Vec::new(),
            Value::String(text) => {
                vec![crate::yaml::typed(text.trim()), text.trim().to_lowercase().into(), vec![given.clone()].into()]
            }
            Value::Int(number) => vec![number.to_string().into()],
            Value::Array(items) if (self.describe)().starts_with("words") => {
                vec![items.iter().map(Value::to_string).collect::<Vec<_>>().join(",").into()]
            }
            Value::Map(map) => vec![map.iter().map(|(key, value)| Map::from([(key.clone(), value.clone())])).collect()],
            _ => Vec::new(),
        };
        respelt.into_iter().find(|value| !value.is_null() && (self.check)(value).is_ok()).ok_or_else(|| match given {
            Value::Null => format!("it has no value; give it {}, or remove the key", (self.describe)()),
            Value::String(text) if text.is_empty() => "it is empty; does it name a fact that this host lacks?".into(),
            Value::Float(number) => {
                format!("YAML read it as the number {number}; it takes {}, in quotes", (self.describe)())
            }
            _ if why.starts_with('\'') || why.contains(": '") => why,
            _ => format!("it takes {}: {why}", (self.describe)()),
        })
    }
}
