//! The `openstack::` keys, typed. Those that a Cloudify blueprint has as inputs or secrets keep their names.

use std::net::IpAddr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::rules::{Range, Rule};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, secret};
use crate::engine::hiera::View;
use crate::modules::support::settings::text::{is_made_of, trimmed};
use crate::modules::support::settings::{self, Origins};

pub const MODULE: &str = "openstack";
pub const MOST_WORKERS: usize = 1000;
/// A tag holds 60 characters.
const LONGEST_NAME: usize = 40;
const SECRETS: [&str; 2] = ["keystone_password", "application_credential_secret"];

#[derive(Clone, Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    /// An entry of `clouds.yaml`.
    pub cloud: Option<String>,
    pub keystone_url: Option<String>,
    pub keystone_username: Option<String>,
    pub keystone_password: Option<String>,
    pub keystone_tenant_name: Option<String>,
    pub keystone_user_domain_name: Option<String>,
    pub keystone_project_domain_name: Option<String>,
    pub application_credential_id: Option<String>,
    pub application_credential_secret: Option<String>,
    pub region: Option<String>,
    pub cacert: Option<String>,

    /// Unset, it is `kubernetes::kubernetes_cluster_name`.
    pub cluster_name: String,
    pub controllers: usize,
    pub workers: usize,
    pub image: Option<String>,
    pub flavor: Option<String>,
    /// The blueprint's defaults for those two.
    pub centos_core_image: Option<String>,
    pub large_image_flavor: Option<String>,
    pub controller_flavor: Option<String>,
    pub availability_zones: Vec<String>,
    pub agent_user: String,
    pub agent_key_public: Option<String>,
    pub agent_key_private: Option<String>,
    pub cloud_config: Map,
    pub connect_by: ConnectBy,
    pub wait_timeout: u32,

    pub external_network_name: Option<String>,
    pub public_network_name: Option<String>,
    pub public_subnet_name: Option<String>,
    pub private_network_name: Option<String>,
    pub private_subnet_name: Option<String>,
    pub router_name: Option<String>,
    pub create_networks: bool,
    pub public_subnet_cidr: Range,
    pub private_subnet_cidr: Range,
    pub dns_nameservers: Vec<IpAddr>,
    pub ssh_cidrs: Vec<Range>,
    pub api_cidrs: Vec<Range>,
    pub security_group_rules: Vec<Rule>,
    pub allowed_address_pairs: Vec<Range>,

    pub helm_version: Option<String>,
    /// For the workers' Nodes.
    pub labels: IndexMap<String, Value>,
    pub install_nfs: bool,
    pub install_tools: bool,
    pub install_monitoring: bool,

    /// `kubernetes::kube_api_bind_port`.
    #[serde(skip)]
    pub api_port: u16,
    #[serde(skip)]
    pub origins: Origins,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectBy {
    FloatingIp,
    FixedIp,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            cloud: None,
            keystone_url: None,
            keystone_username: None,
            keystone_password: None,
            keystone_tenant_name: None,
            keystone_user_domain_name: None,
            keystone_project_domain_name: None,
            application_credential_id: None,
            application_credential_secret: None,
            region: None,
            cacert: None,
            cluster_name: "kubernetes".into(),
            controllers: 1,
            workers: 6,
            image: None,
            flavor: None,
            centos_core_image: None,
            large_image_flavor: None,
            controller_flavor: None,
            availability_zones: Vec::new(),
            agent_user: "centos".into(),
            agent_key_public: None,
            agent_key_private: None,
            cloud_config: Map::new(),
            connect_by: ConnectBy::FloatingIp,
            wait_timeout: 600,
            external_network_name: None,
            public_network_name: None,
            public_subnet_name: None,
            private_network_name: None,
            private_subnet_name: None,
            router_name: None,
            create_networks: false,
            public_subnet_cidr: Range::v4([10, 10, 0, 0], 24),
            private_subnet_cidr: Range::v4([10, 10, 1, 0], 24),
            dns_nameservers: Vec::new(),
            ssh_cidrs: vec![Range::v4([0; 4], 0)],
            api_cidrs: vec![Range::v4([0; 4], 0)],
            security_group_rules: Vec::new(),
            allowed_address_pairs: Vec::new(),
            helm_version: None,
            labels: IndexMap::new(),
            install_nfs: true,
            install_tools: true,
            install_monitoring: true,
            api_port: 6443,
            origins: Origins::of(MODULE),
        }
    }
}

pub fn bad_setting(msg: impl Into<String>) -> Error {
    settings::bad_setting(MODULE, msg)
}

impl Settings {
    /// `overrides` are the keys of an inventory's reference, which beat the data.
    pub fn read(view: &mut View, overrides: &Map) -> Result<Settings> {
        let (mut given, mut origins) = (Map::new(), Origins::of(MODULE));
        let prefix = origins.key("");
        let keys = view
            .own_keys()?
            .into_iter()
            .filter_map(|key| Some((key.strip_prefix(&prefix)?.to_owned(), key)));
        let borrowed = (
            "cluster_name".to_owned(),
            "kubernetes::kubernetes_cluster_name".to_owned(),
        );
        for (name, key) in [borrowed].into_iter().chain(keys) {
            let answer = view.lookup_whole(&key)?;
            if let Some(value) = answer
                .value
                .as_ref()
                .map(Value::reveal)
                .filter(|value| !is_unset(value))
            {
                origins.note(
                    &name,
                    key,
                    answer.sources().into_iter().next().unwrap_or_default(),
                );
                given.insert(name, value);
            }
        }
        for (name, value) in overrides {
            origins.note(name, origins.key(name), "the inventory".into());
            given.insert(name.clone(), value.reveal());
        }

        let known = settings::names::<Settings>();
        let (mut values, mut problems) = (Map::new(), Vec::new());
        for (name, value) in given {
            if SECRETS.contains(&name.as_str())
                || value
                    .as_str()
                    .is_some_and(|text| text.contains("PRIVATE KEY"))
            {
                secret::remember(&value.to_string());
            }
            if !known.contains(&name) {
                let place = origins.place(&name).unwrap_or_default();
                problems.push(
                    settings::unknown(&origins.key(&name), &place, MODULE).suggest(&name, &known),
                );
            } else if !is_unset(&value) {
                match accept(&name, &value) {
                    Ok(value) => drop(values.insert(name, value)),
                    Err(why) => problems.push(origins.problem(&name, why)),
                }
            }
        }
        let port = view
            .lookup("kubernetes::kube_api_bind_port", None)?
            .value
            .unwrap_or_default();
        let mut settings = Settings {
            origins,
            ..Value::Map(values).decode().map_err(bad_setting)?
        };
        settings.api_port = port.to_string().trim().parse().unwrap_or(settings.api_port);
        settings.cluster_name = settings.cluster_name.to_lowercase();
        Error::all(problems.into_iter().chain(settings.problems())).map(|()| settings)
    }

    fn problems(&self) -> Vec<Error> {
        let is_word = |text: &str, longest: usize, signs: &str| {
            text.len() <= longest && !text.starts_with('.') && is_made_of(text, signs)
        };
        let is_scalar =
            |value: &Value| matches!(value, Value::String(_) | Value::Int(_) | Value::Bool(_));
        let rules = [
            (
                "cluster_name",
                is_word(&self.cluster_name, LONGEST_NAME, "-"),
                format!("it starts the servers' names, so it takes up to {LONGEST_NAME} letters, digits and hyphens"),
            ),
            (
                "controllers",
                self.controllers % 2 == 1 && self.controllers < 100,
                "it takes an odd number below 100: an even one survives no more failures than one fewer".into(),
            ),
            ("workers", self.workers <= MOST_WORKERS, format!("it takes at most {MOST_WORKERS}")),
            ("agent_user", is_word(&self.agent_user, 32, "-_."), "it is not a user's name".into()),
            ("wait_timeout", self.wait_timeout > 0, "it takes at least 1 second".into()),
            ("labels", self.labels.values().all(is_scalar), "each value should be a string".into()),
        ];
        let broken = rules
            .into_iter()
            .filter(|(_, holds, _)| !holds)
            .map(|(name, _, why)| self.origins.problem(name, why));
        let flaws = self.security_group_rules.iter().filter_map(Rule::flaw);
        let subnets = [
            ("public_subnet_cidr", self.public_subnet_cidr),
            ("private_subnet_cidr", self.private_subnet_cidr),
        ];
        let narrow = subnets
            .into_iter()
            .filter(|(_, range)| !range.0.addr().is_ipv4() || range.0.prefix_len() > 29);
        broken
            .chain(flaws.map(|why| self.origins.problem("security_group_rules", why)))
            .chain(narrow.map(|(name, _)| {
                self.origins
                    .problem(name, "it takes an IPv4 range of /29 or more addresses")
            }))
            .collect()
    }
}

/// A lookup of a missing key leaves an empty string, which must not count as a new size or name.
pub fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_str() == Some("")
}

pub fn accept(name: &str, given: &Value) -> Result<Value, String> {
    let accept = |value: &Value| settings::accept_field::<Settings>(name, value, &[',', ' ']);
    match given {
        Value::String(_) if SECRETS.contains(&name) => Ok(given.clone()),
        Value::String(_) => accept(&trimmed(given)),
        // As a secret, a number may have lost a leading zero, and a wrong password can lock the account.
        Value::Int(_) if !SECRETS.contains(&name) => accept(given),
        _ if accept(&"".into()).is_ok() => Err(format!(
            "it takes a string, not {}; put it in quotes",
            given.type_name()
        )),
        _ => accept(given),
    }
}
