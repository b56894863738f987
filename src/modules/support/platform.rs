//! What a host's facts say of the systems that the bundled tasks can work on.

use std::net::IpAddr;

use crate::base::value::Value;

pub const OTHER_PROCESSOR: &str = "its processor is neither amd64 nor arm64";

pub fn family(facts: &Value) -> &str {
    facts.get("os").get("family").as_str().unwrap_or("unknown")
}

pub fn is_debian(facts: &Value) -> bool {
    family(facts) == "Debian"
}

/// The one that its default route uses.
pub fn default_address(facts: &Value) -> Option<IpAddr> {
    ["ip", "ip6"]
        .into_iter()
        .find_map(|key| address(facts.get("networking").get(key)))
}

pub fn address(text: &Value) -> Option<IpAddr> {
    text.as_str()?.parse().ok()
}

/// Why its packages cannot be managed.
pub fn family_flaw(facts: &Value) -> Option<String> {
    let other = Some(family(facts)).filter(|family| !["Debian", "RedHat"].contains(family));
    other.map(|family| format!("its OS family is {family}; Debian and RedHat are supported"))
}

/// As Go names it; nothing if upstream's archives do not cover it.
pub fn architecture(facts: &Value) -> Option<&'static str> {
    let os = facts.get("os");
    match os
        .get("hardware")
        .as_str()
        .or(os.get("architecture").as_str())?
    {
        "x86_64" | "amd64" => Some("amd64"),
        "aarch64" | "arm64" => Some("arm64"),
        _ => None,
    }
}
