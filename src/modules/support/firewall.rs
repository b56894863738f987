//! Rules as `tasks/keelbolt/lib/firewall.sh` reads them.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::base::value::{Map, map};

/// A range as the scripts take it: a single address is written without its prefix length.
pub fn source_word(range: IpNet) -> String {
    if range == IpNet::from(range.addr()) {
        range.addr().to_string()
    } else {
        range.to_string()
    }
}

/// An item of `firewall_limited`. `traffic` is a port such as `2049/tcp`, or an IP protocol. With
/// no sources it opens nothing.
pub fn limited_rule(traffic: &str, sources: &BTreeSet<IpNet>) -> Map {
    let kind = if traffic.contains('/') {
        "port"
    } else {
        "protocol"
    };
    let sources: Vec<String> = sources.iter().copied().map(source_word).collect();
    map! { "kind" => kind, "value" => traffic, "sources" => sources.join(" ") }
}
