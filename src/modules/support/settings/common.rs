//! The settings that every module which sets up a service on hosts has.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::origins::Origins;
use super::text::check_url;
use crate::base::error::Error;

/// Each of these settings, and the key that it falls back to. A cluster's hosts then need their
/// address and their proxy written only once.
pub const FALLBACKS: &[(&str, &str)] = &[
    ("address", "kubernetes::kube_api_advertise_address"),
    ("manage_firewall", "kubernetes::manage_firewall"),
    ("wait_timeout", "kubernetes::wait_timeout"),
    ("http_proxy", "kubernetes::http_proxy"),
    ("https_proxy", "kubernetes::https_proxy"),
    ("no_proxy", "kubernetes::no_proxy"),
];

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
        Common {
            address: None,
            manage_firewall: true,
            wait_timeout: 600,
            http_proxy: None,
            https_proxy: None,
            no_proxy: Vec::new(),
        }
    }
}

impl Common {
    pub fn has(name: &str) -> bool {
        FALLBACKS.iter().any(|(own, _)| *own == name)
    }

    /// What is wrong with values that have the right type.
    pub fn problems(&self, origins: &Origins) -> Vec<Error> {
        let mut problems = Vec::new();
        for (name, url) in [
            ("http_proxy", &self.http_proxy),
            ("https_proxy", &self.https_proxy),
        ] {
            if let Some(url) = url
                && let Err(why) = check_url(url)
            {
                problems.push(origins.problem(name, why));
            }
        }
        if self.wait_timeout == 0 {
            problems.push(origins.problem("wait_timeout", "it must be at least 1"));
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::support::settings::reader::field_names;

    #[test]
    fn every_common_setting_has_a_fallback() {
        let names: Vec<&str> = FALLBACKS.iter().map(|(name, _)| *name).collect();
        assert_eq!(field_names::<Common>(), names);
    }
}
