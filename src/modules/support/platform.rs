//! What a host's facts say of its operating system, processor and address.

use std::net::IpAddr;

use crate::base::value::Value;

/// Why a host has no [`architecture`].
pub const OTHER_PROCESSOR: &str = "its processor is neither amd64 nor arm64";

pub fn family(facts: &Value) -> &str {
    facts.get("os").get("family").as_str().unwrap_or("unknown")
}

pub fn is_debian(facts: &Value) -> bool {
    family(facts) == "Debian"
}

/// The address that the host's default route uses.
pub fn default_address(facts: &Value) -> Option<IpAddr> {
    let networking = facts.get("networking");
    address(networking.get("ip")).or(address(networking.get("ip6")))
}

pub fn address(text: &Value) -> Option<IpAddr> {
    text.as_str()?.parse().ok()
}

/// Why the host's packages cannot be managed. `None` if its OS family is supported.
pub fn family_flaw(facts: &Value) -> Option<String> {
    match family(facts) {
        "Debian" | "RedHat" => None,
        other => Some(format!(
            "its OS family is {other}; Debian and RedHat are supported"
        )),
    }
}

/// The processor, as Go names it. `None` if upstream builds no archives for it.
pub fn architecture(facts: &Value) -> Option<&'static str> {
    let os = facts.get("os");
    let hardware = os.get("hardware").as_str();
    match hardware.or(os.get("architecture").as_str())? {
        "x86_64" | "amd64" => Some("amd64"),
        "aarch64" | "arm64" => Some("arm64"),
        _ => None,
    }
}
