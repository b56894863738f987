//! The kinds of value that have parts.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use indexmap::IndexMap;
use ipnet::IpNet;
use serde::Deserialize;

use super::{Effect, Path, San, Url, Word, Words};
use crate::base::value::{Map, Value};
use crate::engine::inventory::uri::Uri;
use crate::modules::support::settings::text::{is_dns_name, is_made_of, unquoted};

/// One range, or one of each IP family.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Ranges(pub Vec<IpNet>);

impl TryFrom<String> for Ranges {
    type Error = String;

    fn try_from(text: String) -> Result<Ranges, String> {
        let mut ranges = Vec::new();
        for part in text.split(',') {
            let Ok(range) = part.trim().parse::<IpNet>() else {
                return Err(format!("'{part}' is not a range such as 10.244.0.0/16"));
            };
            let start = range.trunc();
            if range != start {
                return Err(format!(
                    "'{range}' is not the start of its range; that is {start}"
                ));
            }
            ranges.push(range);
        }
        match ranges[..] {
            [_] => Ok(Ranges(ranges)),
            [one, other] if one.addr().is_ipv4() != other.addr().is_ipv4() => Ok(Ranges(ranges)),
            _ => Err("it takes at most one range of each IP family".into()),
        }
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ranges: Vec<String> = self.0.iter().map(IpNet::to_string).collect();
        f.write_str(&ranges.join(","))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Endpoint, String> {
        Endpoint::parse(text.trim()).ok_or(format!("'{text}' is not HOST:PORT"))
    }
}

impl Endpoint {
    fn parse(text: &str) -> Option<Endpoint> {
        let uri = Uri::parse(text).ok()?;
        if uri.user.is_some() || uri.port == Some(0) {
            return None;
        }
        let San(host) = San::try_from(uri.host?).ok()?;
        Some(Endpoint {
            host,
            port: uri.port.unwrap_or(6443),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// A component's flag. puppetlabs-kubernetes wrote `name: value`; `--name=value`, and a map of one
/// key, mean the same.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Flag {
    pub name: String,
    pub value: String,
}

impl TryFrom<Value> for Flag {
    type Error = String;

    fn try_from(given: Value) -> Result<Flag, String> {
        let (name, value) = name_and_value(&given).ok_or("a flag reads \"name: value\"")?;
        let bare_name = name.trim_start_matches('-');
        if !is_made_of(bare_name, "-_") || value.contains(char::is_control) {
            return Err(format!(
                "'{name:.40}' is not a flag's name with a value on one line"
            ));
        }
        Ok(Flag {
            name: bare_name.to_owned(),
            value,
        })
    }
}

fn name_and_value(flag: &Value) -> Option<(&str, String)> {
    if let Some(text) = flag.as_str().map(str::trim) {
        let (name, value) = text.split_once([':', '=']).unwrap_or((text, "true"));
        return Some((name.trim(), unquoted(value).to_owned()));
    }
    let entries: Vec<_> = flag.entries().collect();
    match entries[..] {
        [(_, Value::Map(_) | Value::Array(_) | Value::Null)] => None,
        [(name, value)] => Some((name, value.to_string())),
        _ => None,
    }
}

/// A node's labels, each as `name=value`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Map")]
pub struct Labels(pub Vec<String>);

impl TryFrom<Map> for Labels {
    type Error = String;

    fn try_from(given: Map) -> Result<Labels, String> {
        let mut labels = Vec::new();
        for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
            let text = value.to_string();
            let is_name = match name.split_once('/') {
                Some((domain, last)) => is_dns_name(domain) && is_label_word(last),
                None => is_label_word(name),
            };
            // YAML may have changed the digits of a number such as 1.10.
            let is_float = matches!(value, Value::Float(_));
            let is_value = !is_float && (text.is_empty() || is_label_word(&text));
            if !is_name || !is_value {
                return Err(format!(
                    "'{name}: {text}' is not a label: each side takes 63 letters, digits and \
                     -_. as text"
                ));
            }
            labels.push(format!("{name}={text}"));
        }
        Ok(Labels(labels))
    }
}

/// Environment variables for etcd. A name may also be spelt as etcd's flag, or without `ETCD_`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Map")]
pub struct EtcdVariables(pub IndexMap<String, String>);

impl TryFrom<Map> for EtcdVariables {
    type Error = String;

    fn try_from(given: Map) -> Result<EtcdVariables, String> {
        let mut variables = IndexMap::new();
        for (key, value) in given.iter().filter(|(_, value)| !value.is_null()) {
            let word = key.trim_start_matches('-').to_uppercase().replace('-', "_");
            let name = format!("ETCD_{}", word.trim_start_matches("ETCD_"));
            let text = value.to_string();
            // YAML may have changed the digits of a number such as 1.10.
            let is_text = !matches!(value, Value::Map(_) | Value::Array(_) | Value::Float(_));
            if !is_made_of(&word, "_") || !is_text || text.contains(char::is_control) {
                return Err(format!(
                    "'{key:.60}' is not a variable's name with a text on one line"
                ));
            }
            if variables.insert(name.clone(), text).is_some() {
                return Err(format!("'{key:.60}' is a second spelling of {name}"));
            }
        }
        Ok(EtcdVariables(variables))
    }
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, "-_.") && text.trim_matches(['-', '_', '.']) == text
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: Word,
    #[serde(default)]
    pub value: Option<Words>,
    pub effect: Effect,
    /// puppetlabs-kubernetes' examples carry it, although only tolerations have one.
    #[serde(default, rename = "operator")]
    pub _operator: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Volume {
    pub host_path: Path,
    pub mount_path: Path,
    pub read_only: Option<bool>,
    pub path_type: Option<Word>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    pub mirrors: Mirrors,
    pub tls: RegistryTls,
    pub auth: Option<RegistryAuth>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mirrors {
    #[serde(deserialize_with = "one_or_more")]
    pub endpoint: Vec<Url>,
}

fn one_or_more<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Vec<Url>, D::Error> {
    Value::from(Value::deserialize(source)?.flatten())
        .decode()
        .map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RegistryTls {
    pub insecure_skip_verify: bool,
    pub ca_file: Option<Path>,
    pub cert_file: Option<Path>,
    pub key_file: Option<Path>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistryAuth {
    pub username: String,
    pub password: String,
}

/// etcd's founders: `name:ip` as puppetlabs-kubernetes wrote them, or `name=https://ip:2380` as
/// etcd does.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Members(pub Vec<(String, IpAddr)>);

impl TryFrom<String> for Members {
    type Error = String;

    fn try_from(text: String) -> Result<Members, String> {
        let mut members: Vec<(String, IpAddr)> = Vec::new();
        let entries = text.split([',', ';', ' ', '\n']);
        for entry in entries.filter(|entry| !entry.is_empty()) {
            let Some((name, address)) = parse_member(entry) else {
                return Err(format!("'{entry}' is not NAME:IP, or NAME=https://IP:2380"));
            };
            for (other, taken) in &members {
                if other.eq_ignore_ascii_case(name) || *taken == address {
                    return Err(format!(
                        "'{entry}' repeats the name or the address of {other}"
                    ));
                }
            }
            members.push((name.to_owned(), address));
        }
        if members.is_empty() {
            return Err("it lists no member".into());
        }
        Ok(Members(members))
    }
}

fn parse_member(entry: &str) -> Option<(&str, IpAddr)> {
    let (name, mut place) = entry.split_once([':', '='])?;
    if let Some(rest) = place.strip_prefix("https://") {
        place = rest.trim_end_matches('/').trim_end_matches(":2380");
    }
    let address = place.trim_matches(['[', ']']).parse().ok()?;
    is_dns_name(name).then_some((name, address))
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut entries = Vec::new();
        for (name, address) in &self.0 {
            entries.push(format!(
                "{name}=https://{}",
                SocketAddr::new(*address, 2380)
            ));
        }
        f.write_str(&entries.join(","))
    }
}
