//! The declarations of a module whose settings are one struct for each host, beside [`Common`].

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::common::{self, Common};
use super::origins::{Origins, bad_setting};
use super::reader::{self, Declarations, field_names};
use super::respell::accept_field;
use super::text::trimmed;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::hiera::View;

/// A struct with `#[serde(default)]`, in which each field is a setting.
pub trait HostSettings: Default + Serialize + DeserializeOwned {
    const MODULE: &str;

    /// What is wrong with values that have the right type.
    fn problems(&self, origins: &Origins) -> Vec<Error>;
}

/// Declares the fields of `S` and of [`Common`] to the reader.
pub struct PerHost<S>(PhantomData<S>);

impl<S: HostSettings> Declarations for PerHost<S> {
    const MODULE: &str = S::MODULE;
    const FALLBACKS: &[(&str, &str)] = common::FALLBACKS;

    fn names() -> Vec<String> {
        [field_names::<S>(), field_names::<Common>()].concat()
    }

    fn accept(name: &str, given: &Value, _cited: &str) -> Result<Value, String> {
        let given = trimmed(given);
        match given.as_str() {
            Some("") if name == "no_proxy" => Ok(Value::Array(Vec::new())),
            // Read as an empty list, it would remove everything that the list names.
            Some("") => Err("it is empty; does it name a fact or a key that is missing?".into()),
            _ if Common::has(name) => accept_field::<Common>(name, &given, &[',']),
            _ => accept_field::<S>(name, &given, &[',']),
        }
    }
}

/// Reads a host's settings, or fails with every problem that they have.
pub fn read<S: HostSettings>(view: &mut View) -> Result<(S, Common)> {
    let given = reader::look_up::<PerHost<S>>(view)?;
    let origins = &given.origins;
    let bad_struct = |why| bad_setting(S::MODULE, why);
    let mut problems = given.unknown;

    let own_values = given.values.iter().filter(|(name, _)| !Common::has(name));
    let accepted = reader::accept_all::<PerHost<S>>(own_values, origins);
    let settings: S = Value::Map(accepted.values).decode().map_err(bad_struct)?;
    problems.extend(accepted.problems);
    problems.extend(settings.problems(origins));

    let common_values = given.values.iter().filter(|(name, _)| Common::has(name));
    let accepted = reader::accept_all::<PerHost<S>>(common_values, origins);
    let common: Common = Value::Map(accepted.values).decode().map_err(bad_struct)?;
    problems.extend(accepted.problems);
    problems.extend(common.problems(origins));

    Error::all(problems)?;
    Ok((settings, common))
}
