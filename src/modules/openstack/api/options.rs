//! A cloud's options, under the names that `clouds.yaml` gives them.

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::modules::openstack::errors;

/// The options that are secrets.
pub const SECRETS: [&str; 2] = ["password", "application_credential_secret"];

#[derive(Clone, PartialEq)]
pub struct Options {
    pub values: Map,
    /// Where the options were written, for messages.
    pub origin: String,
    /// The name of their entry in `clouds.yaml`.
    pub cloud: Option<String>,
}

impl Options {
    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.values.get(name).map(Value::to_string)
    }

    /// An option that must be there, as text. `setting` is the `openstack::` key that can give it.
    pub fn require(&self, name: &str, setting: &str) -> Result<String> {
        let origin = &self.origin;
        match self.values.get(name) {
            Some(Value::String(text)) => Ok(text.clone()),
            // A secret that YAML read as a number may have lost a leading zero, and a wrong
            // password can lock the account.
            Some(Value::Int(number)) if !SECRETS.contains(&name) => Ok(number.to_string()),
            Some(other) => {
                let kind = other.type_name();
                let why = format!("the {name} in {origin} is {kind}, not a string");
                Err(bad_credentials(why).hint("put it in quotes"))
            }
            None => {
                let why = format!("the credentials in {origin} have no {name}");
                let hint = format!("add it there, or set openstack::{setting}");
                Err(bad_credentials(why).hint(hint))
            }
        }
    }
}

pub fn bad_credentials(msg: impl Into<String>) -> Error {
    Error::new(errors::BAD_CREDENTIALS, msg)
}

/// Brings options into one form: those under `auth` move up a level, names are in lower case with
/// underscores, and options without a value are dropped.
pub fn normalize(mut entry: Map) -> Map {
    let auth = entry.shift_remove("auth").unwrap_or_default();
    let mut options = Map::new();
    for (name, value) in entry.iter().chain(auth.entries()) {
        let value = match value.as_str() {
            // An openrc file that was saved on Windows leaves a carriage return on each value.
            Some(text) => text.trim_end_matches(['\r', '\n']).into(),
            None => value.clone(),
        };
        if !value.is_null() && value.as_str() != Some("") {
            options.insert(name.to_lowercase().replace('-', "_"), value);
        }
    }
    options
}
