//! A security group's rules, and the ranges of addresses in them.

use std::fmt;
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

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
        match range(text.trim()) {
            Some(range) => Ok(Range(range.trunc())),
            None => Err(format!("'{text}' is not a range such as 192.0.2.0/24")),
        }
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

/// A rule. Its fields have Neutron's own names, which blueprints use too.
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

impl Rule {
    /// Admits all traffic from the members of a group.
    pub fn from_group(group_id: &str) -> Rule {
        Rule {
            remote_group_id: Some(group_id.to_owned()),
            ..Rule::default()
        }
    }

    /// Opens one TCP port to a range.
    pub fn tcp(port: u16, source: Range) -> Rule {
        Rule {
            protocol: Some("tcp".into()),
            port_range_min: Some(port),
            remote_ip_prefix: Some(source),
            ..Rule::default()
        }
    }

    /// Reads a rule that Neutron has. `None` for one that the data could not ask for.
    pub fn read(body: &Value) -> Option<Rule> {
        if !body.get("remote_address_group_id").is_null() {
            return None;
        }
        let mut fields = Map::new();
        for key in [
            "direction",
            "ethertype",
            "protocol",
            "port_range_min",
            "port_range_max",
            "remote_ip_prefix",
        ] {
            fields.insert(key.into(), body.get(key).clone());
        }
        let mut rule: Rule = Value::Map(fields).decode().ok()?;
        rule.remote_group_id = body.get("remote_group_id").as_str().map(str::to_owned);
        Some(rule.canonical())
    }

    /// The one spelling in which rules can be compared. Neutron takes several spellings for a rule,
    /// and gives back the ports 1 to 65535 as no range at all.
    pub fn canonical(mut self) -> Rule {
        let protocol = self.protocol.as_ref().and_then(protocol_name);
        // For ICMP the two numbers are a type and a code.
        let name = protocol.as_deref().unwrap_or_default();
        let is_icmp = name.contains("icmp") || name == "58";
        self.protocol = protocol.map(Value::from);

        if self.port_range_min == Some(1) && self.port_range_max == Some(65535) {
            self.port_range_min = None;
            self.port_range_max = None;
        } else if self.port_range_max.is_none() && !is_icmp {
            self.port_range_max = self.port_range_min;
        }

        let default_ethertype = match self.remote_ip_prefix {
            Some(Range(IpNet::V6(_))) => Ethertype::IPv6,
            _ => Ethertype::IPv4,
        };
        self.ethertype.get_or_insert(default_ethertype);
        if self
            .remote_ip_prefix
            .is_some_and(|it| it.0.prefix_len() == 0)
        {
            self.remote_ip_prefix = None;
        }
        self
    }

    /// Fails with the reason why Neutron would refuse the rule.
    pub fn check(&self) -> Result<(), &'static str> {
        let rule = self.clone().canonical();
        let protocol = rule.protocol.as_ref().and_then(Value::as_str);
        let has_ports = matches!(protocol, Some("tcp" | "udp"));
        match (rule.port_range_min, rule.port_range_max) {
            (None, None) => Ok(()),
            _ if protocol.is_none() => Err("a rule with ports needs a protocol"),
            (None, Some(_)) => Err("a rule with port_range_max needs port_range_min"),
            (Some(first), Some(last)) if has_ports && (first > last || first == 0) => {
                Err("a rule's ports should rise from at least 1")
            }
            _ => Ok(()),
        }
    }

    /// The rule as Neutron takes it in a request.
    pub fn body(&self) -> Map {
        let mut body = Value::encode(self).to_map();
        body.retain(|_, value| !value.is_null());
        body
    }
}

/// A protocol in lower case, and by its name if it has a common one. `None` stands for any.
fn protocol_name(given: &Value) -> Option<String> {
    match given.to_string().to_lowercase().as_str() {
        "any" => None,
        "1" => Some("icmp".into()),
        "6" => Some("tcp".into()),
        "17" => Some("udp".into()),
        other => Some(other.into()),
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let protocol = self.protocol.clone().unwrap_or("everything".into());
        let ports = match (self.port_range_min, self.port_range_max) {
            (Some(first), Some(last)) if first != last => format!(" {first}-{last}"),
            (Some(only), _) => format!(" {only}"),
            _ => String::new(),
        };
        let way = match self.direction {
            Direction::Ingress => "from",
            Direction::Egress => "to",
        };
        let remote = if self.remote_group_id.is_some() {
            "the cluster's hosts".to_owned()
        } else if let Some(range) = self.remote_ip_prefix {
            range.into()
        } else if self.ethertype == Some(Ethertype::IPv6) {
            "::/0".to_owned()
        } else {
            "0.0.0.0/0".to_owned()
        };
        write!(f, "{protocol}{ports} {way} {remote}")
    }
}
