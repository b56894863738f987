//! Reads a module's keys into a struct that has its defaults.

use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::hiera::View;
use crate::value::{Map, Value, secret};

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
        Common { address, manage_firewall: true, wait_timeout: 600, http_proxy, https_proxy, no_proxy }
    }
}

impl Settings for Common {
    const MODULE: &str = "kubernetes";

    fn flaws(&self) -> Vec<(&'static str, String)> {
        let urls = [("http_proxy", &self.http_proxy), ("https_proxy", &self.https_proxy)];
        let flaws = urls.into_iter().filter_map(|(name, url)| Some((name, url_flaw(url.as_ref()?)?)));
        flaws.chain((self.wait_timeout == 0).then(|| ("wait_timeout", "it must be at least 1".into()))).collect()
    }
}

/// It also keeps the URL's password out of all output.
pub fn url_flaw(url: &str) -> Option<String> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let login = rest.split('/').next().and_then(|place| place.rsplit_once('@')?.0.split_once(':'));
    login.inspect(|(_, password)| secret::remember(password));
    let is_url = rest != url && !rest.is_empty() && !url.contains(|c: char| c.is_whitespace() || c.is_control());
    (!is_url).then(|| "it is not a URL".into())
}

/// Whether it is not empty, starts as no flag does, and has only letters, digits and the `extra` characters.
pub fn is_made_of(text: &str, extra: &str) -> bool {
    !text.is_empty() && !text.starts_with('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

pub fn names<S: Default + Serialize>() -> Vec<String> {
    let defaults = serde_json::to_value(S::default()).unwrap_or_default();
    defaults.as_object().into_iter().flat_map(|map| map.keys().cloned()).collect()
}

/// The value, or the same one in the form that the setting takes: `"9100"` and `9100` mean the same.
fn accept<S: Settings>(name: &str, given: Value) -> Result<Value, String> {
    let check = |value: &Value| Value::Map(Map::from([(name.to_owned(), value.clone())])).decode::<S>().map(drop);
    let respelt = match given.as_str().map(str::trim) {
        // As an empty list it would remove all that the list names.
        Some("") if name != "no_proxy" => {
            return Err("it is empty; does it name a fact or a key that is missing?".into());
        }
        Some(text) => {
            let items: Value = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
            vec![text.into(), crate::yaml::typed(text), text.to_lowercase().into(), items]
        }
        None => vec![given.clone()],
    };
    let why = || check(&given).err().unwrap_or_default().trim_start_matches(&format!("{name}: ")).to_owned();
    respelt.into_iter().find(|value| !value.is_null() && check(value).is_ok()).ok_or_else(why)
}

/// `keys` gives the keys that may hold a setting, of which the first with a value counts.
fn typed<S: Settings>(view: &mut View, kind: &str, keys: impl Fn(&str) -> Vec<String>) -> Result<Result<S>> {
    let (mut values, mut origins, mut flaws) = (Map::new(), Map::new(), Vec::new());
    for name in names::<S>() {
        for key in keys(&name) {
            let answer = view.lookup(&key, None)?;
            let origin = format!("{key} ({})", answer.sources().join(", "));
            let Some(value) = answer.value.filter(|value| !value.is_null()) else { continue };
            match accept::<S>(&name, value.reveal()) {
                Ok(value) => drop(values.insert(name.clone(), value)),
                Err(why) => flaws.push(format!("{origin}: {why}")),
            }
            origins.insert(name, origin.into());
            break;
        }
    }
    let settings: S = Value::Map(values).decode().map_err(|why| Error::new(kind, why))?;
    let cite = |name: &str| origins.get(name).map_or_else(|| format!("{}::{name}", S::MODULE), Value::to_string);
    flaws.extend(settings.flaws().into_iter().map(|(name, why)| format!("{}: {why}", cite(name))));
    Ok(Error::all(flaws.into_iter().map(|flaw| Error::new(kind, flaw))).map(|()| settings))
}

pub fn described<S: Settings>() -> Vec<(String, String)> {
    let entry = |name: &String| (format!("{}::{name}", S::MODULE), format!("See docs/{}.md.", S::MODULE));
    [names::<S>(), names::<Common>()].concat().iter().map(entry).collect()
}

/// Each struct passes over a name that is the other's.
pub fn check<S: Settings>(key: &str, value: &Value) -> Result<(), String> {
    let name = key.split_once("::").map_or(key, |(_, name)| name);
    if value.is_null() {
        Ok(())
    } else {
        accept::<S>(name, value.clone()).and(accept::<Common>(name, value.clone())).map(drop)
    }
}

/// An error for each key of this module that the data sets and that is not `known`. `page` of the manual lists those.
pub fn unknown_keys(view: &mut View, module: &str, known: &[String], page: &str) -> Result<Vec<Error>> {
    let (prefix, mut problems) = (format!("{module}::"), Vec::new());
    for key in view.own_keys()?.into_iter().filter(|key| key.starts_with(&prefix) && !known.contains(key)) {
        let place = view.lookup_whole(&key)?.sources().join(", ");
        let unknown = Error::new(&format!("{module}/bad-setting"), format!("{key} ({place}) is not a setting"));
        problems.push(unknown.hint(format!("docs/{page}.md lists them all")).suggest(&key, known));
    }
    Ok(problems)
}

/// Fails with every problem that it finds.
pub fn read<S: Settings>(view: &mut View) -> Result<(S, Common)> {
    let (kind, own) = (format!("{}/bad-setting", S::MODULE), |name: &str| format!("{}::{name}", S::MODULE));
    let known: Vec<String> = [names::<S>(), names::<Common>()].concat().iter().map(|name| own(name)).collect();
    let mut problems = unknown_keys(view, S::MODULE, &known, S::MODULE)?;
    let inherited = |name: &str| {
        format!("{}::{}", Common::MODULE, if name == "address" { "kube_api_advertise_address" } else { name })
    };
    let settings = typed::<S>(view, &kind, |name| vec![own(name)])?;
    let common = typed::<Common>(view, &kind, |name| vec![own(name), inherited(name)])?;
    problems.extend([settings.as_ref().err(), common.as_ref().err()].into_iter().flatten().cloned());
    Error::all(problems)?;
    Ok((settings?, common?))
}
