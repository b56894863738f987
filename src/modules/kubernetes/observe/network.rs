//! A host's interfaces, routes, name servers and listening ports.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::sections::Sections;
use crate::engine::inventory::uri;
use crate::modules::support::settings::text::range;

/// Whether a host's name or address means the machine that uses it.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

#[derive(Default)]
pub struct HostNetwork {
    pub links: Vec<Link>,
    pub routes: Vec<Route>,
    /// The interfaces whose default route for IPv6 the kernel has from a router's advertisements.
    pub router_interfaces: BTreeSet<String>,
    pub name_servers: Vec<IpAddr>,
    pub listening_ports: BTreeSet<u16>,
}

/// One address of one interface.
pub struct Link {
    pub interface: String,
    /// The address, with its subnet's prefix length.
    pub address: IpNet,
    /// Whether other hosts can reach the address, and it is not about to be replaced.
    pub is_lasting: bool,
}

pub struct Route {
    pub destination: IpNet,
    pub gateway: Option<IpAddr>,
    pub interface: Option<String>,
    pub protocol: Option<String>,
}

impl HostNetwork {
    pub fn has_address(&self, address: IpAddr) -> bool {
        self.link_with(address).is_some()
    }

    pub fn link_with(&self, address: IpAddr) -> Option<&Link> {
        self.links
            .iter()
            .find(|link| link.address.addr() == address)
    }
}

/// Reads a line of `ip -o address show`.
fn parse_link(line: &str) -> Option<Link> {
    let words: Vec<&str> = line.split_whitespace().collect();
    Some(Link {
        interface: words.get(1)?.split('@').next()?.to_owned(),
        address: range(words.get(3)?)?,
        is_lasting: !["link", "host", "temporary", "deprecated"]
            .iter()
            .any(|word| words[3..].contains(word)),
    })
}

/// Reads a line of `ip route show`. The default route, and a route that leads nowhere, start with a
/// word, and so give nothing.
fn parse_route(line: &str) -> Option<Route> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let after = |key: &str| {
        words
            .windows(2)
            .find(|pair| pair[0] == key)
            .map(|pair| pair[1])
    };
    Some(Route {
        destination: range(words.first()?)?,
        gateway: after("via").and_then(|word| word.parse().ok()),
        interface: after("dev").map(str::to_owned),
        protocol: after("proto").map(str::to_owned),
    })
}

pub(super) fn parse(sections: &Sections) -> HostNetwork {
    let name_servers = sections
        .lines("nameservers")
        .flat_map(str::split_whitespace);
    HostNetwork {
        links: sections.lines("addresses").filter_map(parse_link).collect(),
        routes: sections.lines("routes").filter_map(parse_route).collect(),
        router_interfaces: sections
            .lines("router-interfaces")
            .map(str::to_owned)
            .collect(),
        name_servers: name_servers.filter_map(|word| word.parse().ok()).collect(),
        listening_ports: sections
            .lines("ports")
            .filter_map(|hex| u16::from_str_radix(hex, 16).ok())
            .collect(),
    }
}

/// The address in a URL that has one in place of a name.
pub fn address_in(url: &str) -> Option<IpAddr> {
    uri::Uri::parse(url).ok()?.host?.parse().ok()
}

pub fn https(address: IpAddr, port: u16) -> String {
    format!("https://{}", SocketAddr::new(address, port))
}
