//! The kinds of value that have parts.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;

use super::{Effect, Path, San, Url, Word, Words, made_of};
use crate::base::value::{Map, Value};
use crate::modules::support::settings::text::{is_dns_name, unquoted};

/// One range, or one of each IP family.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Ranges(pub Vec<IpNet>);

impl TryFrom<String> for Ranges {
    type Error = String;

    fn try_from(text: String) -> Result<Ranges, String> {
        let range = |part: &str| match part.trim().parse::<IpNet>() {
            Ok(range) if range == range.trunc() => Ok(range),
            Ok(range) => Err(format!(
                "'{range}' is not the start of its range; that is {}",
                range.trunc()
            )),
            Err(_) => Err(format!("'{part}' is not a range such as 10.244.0.0/16")),
        };
        match text.split(',').map(range).collect::<Result<Vec<_>, _>>()?[..] {
            [one] => Ok(Ranges(vec![one])),
            [one, other] if one.addr().is_ipv4() != other.addr().is_ipv4() => {
                Ok(Ranges(vec![one, other]))
            }
            _ => Err("it takes at most one range of each IP family".into()),
        }
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(IpNet::to_string)
                .collect::<Vec<_>>()
                .join(","),
        )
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
        let parts = crate::engine::inventory::uri::Uri::parse(text.trim())
            .ok()
            .filter(|uri| uri.user.is_none() && uri.port != Some(0));
        let endpoint = parts.and_then(|uri| {
            Some(Endpoint {
                host: San::try_from(uri.host?).ok()?.0,
                port: uri.port.unwrap_or(6443),
            })
        });
        endpoint.ok_or(format!("'{text}' is not HOST:PORT"))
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

/// A component's flag. The old module wrote `name: value`; `--name=value`, and a map of one key, mean the same.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Flag {
    pub name: String,
    pub value: String,
}

impl TryFrom<Value> for Flag {
    type Error = String;

    fn try_from(given: Value) -> Result<Flag, String> {
        let (name, value) = match (
            given.as_str().map(str::trim),
            given.entries().collect::<Vec<_>>().as_slice(),
        ) {
            (Some(text), _) => {
                let (name, value) = text.split_once([':', '=']).unwrap_or((text, "true"));
                (name.trim().to_owned(), unquoted(value).to_owned())
            }
            (None, [(name, value)])
                if !matches!(value, Value::Map(_) | Value::Array(_) | Value::Null) =>
            {
                ((*name).clone(), value.to_string())
            }
            _ => return Err("a flag reads \"name: value\"".into()),
        };
        let clean = made_of(name.trim_start_matches('-'), "-_")
            .filter(|_| !value.contains(char::is_control));
        Ok(Flag {
            name: clean
                .ok_or(format!(
                    "'{name:.40}' is not a flag's name with a value on one line"
                ))?
                .to_owned(),
            value,
        })
    }
}

/// Each as `name=value`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Map")]
pub struct Labels(pub Vec<String>);

impl TryFrom<Map> for Labels {
    type Error = String;

    fn try_from(given: Map) -> Result<Labels, String> {
        let is_word = |text: &str| {
            text.len() <= 63
                && made_of(text, "-_.").is_some()
                && text.trim_matches(['-', '_', '.']) == text
        };
        let label = |(name, value): (&String, &Value)| {
            let (domain, last) = name.split_once('/').unwrap_or(("a", name));
            let text = value.to_string();
            let is_value = !matches!(value, Value::Float(_)) && (text.is_empty() || is_word(&text));
            let problem = || {
                format!(
                    "'{name}: {text}' is not a label: each side takes 63 letters, digits and -_. as text"
                )
            };
            (is_dns_name(domain) && is_word(last) && is_value)
                .then(|| format!("{name}={text}"))
                .ok_or_else(problem)
        };
        given
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(label)
            .collect::<Result<_, _>>()
            .map(Labels)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: Word,
    #[serde(default)]
    pub value: Option<Words>,
    pub effect: Effect,
    /// The old module's examples carry it, although only tolerations have one.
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

/// etcd's founders: `name:ip` as the old README wrote them, or `name=https://ip:2380` as etcd does.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Members(pub Vec<(String, IpAddr)>);

impl TryFrom<String> for Members {
    type Error = String;

    fn try_from(text: String) -> Result<Members, String> {
        let mut members: Vec<(String, IpAddr)> = Vec::new();
        for entry in text
            .split([',', ';', ' ', '\n'])
            .filter(|entry| !entry.is_empty())
        {
            let (name, place) = entry.split_once([':', '=']).unwrap_or((entry, ""));
            let bare = place.strip_prefix("https://").map_or(place, |rest| {
                rest.trim_end_matches('/').trim_end_matches(":2380")
            });
            let address = bare
                .trim_matches(['[', ']'])
                .parse()
                .ok()
                .filter(|_| is_dns_name(name));
            let address =
                address.ok_or(format!("'{entry}' is not NAME:IP, or NAME=https://IP:2380"))?;
            if let Some((other, _)) = members
                .iter()
                .find(|(other, taken)| other.eq_ignore_ascii_case(name) || *taken == address)
            {
                return Err(format!(
                    "'{entry}' repeats the name or the address of {other}"
                ));
            }
            members.push((name.to_owned(), address));
        }
        if members.is_empty() {
            Err("it lists no member".into())
        } else {
            Ok(Members(members))
        }
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entries: Vec<String> = self
            .0
            .iter()
            .map(|(name, address)| {
                format!(
                    "{name}={}",
                    crate::modules::kubernetes::https(*address, 2380)
                )
            })
            .collect();
        f.write_str(&entries.join(","))
    }
}
