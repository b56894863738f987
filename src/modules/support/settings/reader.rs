//! Reads a module's keys into a struct that has its defaults.

use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::hiera::View;
use crate::modules::support::settings::text::{trimmed, url_flaw};
use crate::modules::support::settings::{self, Origins, bad_setting, names, unknown_keys};

/// A struct with `#[serde(default)]`, one field a setting.
pub trait Settings: Default + Serialize + DeserializeOwned {
    const MODULE: &str;

    /// What is wrong with values that have the right type: each as a setting's name, and why.
    fn flaws(&self) -> Vec<(&'static str, String)>;
}

/// The settings that all these modules have. Unset, each is what the cluster's data says.
#[derive(Deserialize, Serialize)]
#[serde(default)]
pub struct Common {
    pub address: Option<IpAddr>,
    pub manage_firewall: bool,
    pub wait_timeout: u32,
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Vec<String>,
}

impl Default for Common {
    fn default() -> Common {
        let (address, http_proxy, https_proxy, no_proxy) = Default::default();
        Common {
            address,
            manage_firewall: true,
            wait_timeout: 600,
            http_proxy,
            https_proxy,
            no_proxy,
        }
    }
}

impl Settings for Common {
    const MODULE: &str = "kubernetes";

    fn flaws(&self) -> Vec<(&'static str, String)> {
        let urls = [
            ("http_proxy", &self.http_proxy),
            ("https_proxy", &self.https_proxy),
        ];
        let flaws = urls
            .into_iter()
            .filter_map(|(name, url)| Some((name, url_flaw(url.as_ref()?)?)));
        flaws
            .chain(
                (self.wait_timeout == 0).then(|| ("wait_timeout", "it must be at least 1".into())),
            )
            .collect()
    }
}

fn accept<S: Settings>(name: &str, given: &Value) -> Result<Value, String> {
    let given = trimmed(given);
    match given.as_str() {
        Some("") if name == "no_proxy" => Ok(Value::Array(Vec::new())),
        // As an empty list it would remove all that the list names.
        Some("") => Err("it is empty; does it name a fact or a key that is missing?".into()),
        _ => settings::accept_field::<S>(name, &given, &[',']),
    }
}

/// `keys` gives the keys that may hold a setting of `module`, of which the first with a value counts.
fn typed<S: Settings>(
    view: &mut View,
    module: &'static str,
    keys: impl Fn(&str) -> Vec<String>,
) -> Result<Result<S>> {
    let (mut values, mut origins, mut problems) = (Map::new(), Origins::of(module), Vec::new());
    for name in names::<S>() {
        for key in keys(&name) {
            let answer = view.lookup(&key, None)?;
            let Some(value) = answer.value.as_ref().and_then(Value::present) else {
                continue;
            };
            origins.note(&name, key, answer.sources().join(", "));
            match accept::<S>(&name, &value.reveal()) {
                Ok(value) => drop(values.insert(name, value)),
                Err(why) => problems.push(origins.problem(&name, why)),
            }
            break;
        }
    }
    let settings: S = Value::Map(values)
        .decode()
        .map_err(|why| bad_setting(module, why))?;
    problems.extend(
        settings
            .flaws()
            .into_iter()
            .map(|(name, why)| origins.problem(name, why)),
    );
    Ok(Error::all(problems).map(|()| settings))
}

pub fn described<S: Settings>() -> Vec<(String, String)> {
    settings::described(S::MODULE, &[names::<S>(), names::<Common>()].concat())
}

/// Each struct passes over a name that is the other's.
pub fn check<S: Settings>(key: &str, value: &Value) -> Result<(), String> {
    let name = key.split_once("::").map_or(key, |(_, name)| name);
    if value.is_null() {
        Ok(())
    } else {
        accept::<S>(name, value)
            .and(accept::<Common>(name, value))
            .map(drop)
    }
}

/// Fails with every problem that it finds.
pub fn read<S: Settings>(view: &mut View) -> Result<(S, Common)> {
    let own = |name: &str| format!("{}::{name}", S::MODULE);
    let known: Vec<String> = described::<S>().into_iter().map(|(key, _)| key).collect();
    let unknown = unknown_keys(view, S::MODULE, &known, S::MODULE)?;
    let inherited = |name: &str| {
        format!(
            "{}::{}",
            Common::MODULE,
            if name == "address" {
                "kube_api_advertise_address"
            } else {
                name
            }
        )
    };
    let settings = typed::<S>(view, S::MODULE, |name| vec![own(name)])?;
    let common = typed::<Common>(view, S::MODULE, |name| vec![own(name), inherited(name)])?;
    Error::among(
        unknown
            .iter()
            .map(Some)
            .chain([settings.as_ref().err(), common.as_ref().err()]),
    )?;
    Ok((settings?, common?))
}
