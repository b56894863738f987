//! The security group's rules.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::base::value::{Map, Value};
use crate::modules::support::settings::text::range;

/// A range of addresses. One address is a range too.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Range(pub IpNet);

impl Range {
    pub fn v4(address: [u8; 4], length: u8) -> Range {
        Range(Ipv4Net::new_assert(Ipv4Addr::from(address), length).into())
    }
}

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Range, String> {
        range(text.trim())
            .map(|range| Range(range.trunc()))
            .ok_or_else(|| format!("'{text}' is not a range such as 192.0.2.0/24"))
    }
}

impl From<Range> for String {
    fn from(range: Range) -> String {
        range.0.to_string()
    }
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    #[default]
    Ingress,
    Egress,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
enum Ethertype {
    IPv4,
    IPv6,
}

/// With Neutron's own names, which blueprints use too.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    direction: Direction,
    ethertype: Option<Ethertype>,
    /// A name or a number.
    protocol: Option<Value>,
    port_range_min: Option<u16>,
    port_range_max: Option<u16>,
    remote_ip_prefix: Option<Range>,
    #[serde(skip_deserializing)]
    remote_group_id: Option<String>,
}

/// The cluster's hosts may reach each other, since which ports they use depends on the pod network and on
/// the pods. From elsewhere, only SSH and the Kubernetes API are open.
pub fn wanted(settings: &Settings, group: &str) -> Vec<Rule> {
    let open = |port: u16, from: &Range| Rule {
        protocol: Some("tcp".into()),
        port_range_min: Some(port),
        remote_ip_prefix: Some(*from),
        ..Rule::default()
    };
    let all = [Rule {
        remote_group_id: Some(group.to_owned()),
        ..Rule::default()
    }]
    .into_iter()
    .chain(settings.ssh_cidrs.iter().map(|from| open(22, from)))
    .chain(
        settings
            .api_cidrs
            .iter()
            .map(|from| open(settings.api_port, from)),
    )
    .chain(settings.security_group_rules.iter().cloned());
    let mut rules = Vec::new();
    for rule in all.map(Rule::canonical) {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    rules
}

impl Rule {
    /// One that Neutron has.
    pub fn read(body: &Value) -> Option<Rule> {
        let keys = [
            "direction",
            "ethertype",
            "protocol",
            "port_range_min",
            "port_range_max",
            "remote_ip_prefix",
        ];
        let rule: Rule = Value::Map(
            keys.into_iter()
                .map(|key| (key.into(), body.get(key).clone()))
                .collect(),
        )
        .decode()
        .ok()?;
        Some(
            Rule {
                remote_group_id: body.get("remote_group_id").as_str().map(str::to_owned),
                ..rule
            }
            .canonical(),
        )
    }

    /// Neutron takes several spellings for one rule, and gives back 1 to 65535 as no range at all.
    fn canonical(self) -> Rule {
        let protocol = self
            .protocol
            .map(|given| match given.to_string().to_lowercase().as_str() {
                "1" => "icmp".to_owned(),
                "6" => "tcp".to_owned(),
                "17" => "udp".to_owned(),
                other => other.to_owned(),
            });
        let protocol = protocol.filter(|name| name != "any");
        // For ICMP the two numbers are a type and a code.
        let is_icmp = protocol
            .as_deref()
            .is_some_and(|name| name.contains("icmp") || name == "58");
        let (port_range_min, port_range_max) = match (self.port_range_min, self.port_range_max) {
            (Some(1), Some(65535)) => (None, None),
            (first, None) if !is_icmp => (first, first),
            range => range,
        };
        let is_v6 = matches!(self.remote_ip_prefix, Some(Range(IpNet::V6(_))));
        Rule {
            ethertype: self.ethertype.or(Some(if is_v6 {
                Ethertype::IPv6
            } else {
                Ethertype::IPv4
            })),
            protocol: protocol.map(Value::from),
            port_range_min,
            port_range_max,
            remote_ip_prefix: self
                .remote_ip_prefix
                .filter(|range| range.0.prefix_len() > 0),
            ..self
        }
    }

    /// Why Neutron would refuse it.
    pub fn flaw(&self) -> Option<&'static str> {
        let rule = self.clone().canonical();
        let has_ports = rule
            .protocol
            .as_ref()
            .is_some_and(|name| matches!(name.as_str(), Some("tcp" | "udp")));
        match (rule.port_range_min, rule.port_range_max) {
            (Some(_), _) | (_, Some(_)) if rule.protocol.is_none() => {
                Some("a rule with ports needs a protocol")
            }
            (None, Some(_)) => Some("a rule with port_range_max needs port_range_min"),
            (Some(first), Some(last)) if has_ports && (first > last || first == 0) => {
                Some("a rule's ports should rise from at least 1")
            }
            _ => None,
        }
    }

    pub fn body(&self) -> Map {
        let written = serde_json::to_string(self)
            .ok()
            .and_then(|text| Value::from_json(&text).ok());
        let mut body = written.unwrap_or_default().to_map();
        body.retain(|_, value| !value.is_null());
        body
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let ports = match (self.port_range_min, self.port_range_max) {
            (Some(first), Some(last)) if first != last => format!(" {first}-{last}"),
            (Some(only), _) => format!(" {only}"),
            _ => String::new(),
        };
        let remote = match (&self.remote_group_id, self.remote_ip_prefix, self.ethertype) {
            (Some(_), ..) => "the cluster's hosts".into(),
            (_, Some(range), _) => range.into(),
            (.., Some(Ethertype::IPv6)) => "::/0".into(),
            _ => "0.0.0.0/0".to_owned(),
        };
        let way = if self.direction == Direction::Ingress {
            "from"
        } else {
            "to"
        };
        write!(
            f,
            "{}{ports} {way} {remote}",
            self.protocol.clone().unwrap_or("everything".into())
        )
    }
}
