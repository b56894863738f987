//! The `openstack::` keys, typed. Those that a Cloudify blueprint has as inputs or secrets keep their names.

use std::net::IpAddr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::rules::{Range, Rule};
use crate::error::{Error, Result};
use crate::hiera::View;
use crate::value::{Map, Value, map, secret};

pub const PREFIX: &str = "openstack::";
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
    /// Where each key was set.
    #[serde(skip)]
    origins: IndexMap<String, String>,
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
            origins: IndexMap::new(),
        }
    }
}

pub fn bad_setting(msg: impl Into<String>) -> Error {
    Error::new("openstack/bad-setting", msg)
}

impl Settings {
    pub fn names() -> Vec<String> {
        crate::service::settings::names::<Settings>()
    }

    /// `overrides` are the keys of an inventory's reference, which beat the data.
    pub fn read(view: &mut View, overrides: &Map) -> Result<Settings> {
        let mut given: IndexMap<String, (Value, String)> = IndexMap::new();
        let keys = view.own_keys()?.into_iter().filter_map(|key| Some((key.strip_prefix(PREFIX)?.to_owned(), key)));
        let borrowed = ("cluster_name".to_owned(), "kubernetes::kubernetes_cluster_name".to_owned());
        for (name, key) in [borrowed].into_iter().chain(keys) {
            let answer = view.lookup_whole(&key)?;
            let origin = answer.sources().into_iter().next().unwrap_or_default();
            // A lookup of a missing key leaves an empty string, which must not count as a new size or name.
            let value = answer.value.unwrap_or_default().reveal();
            given.extend((!value.is_null() && value.as_str() != Some("")).then_some((name, (value, origin))));
        }
        given.extend(overrides.iter().map(|(name, value)| (name.clone(), (value.reveal(), "the inventory".into()))));

        let origins = given.iter().map(|(name, (_, origin))| (name.clone(), origin.clone())).collect();
        let (citing, known) = (Settings { origins, ..Settings::default() }, Settings::names());
        let (mut values, mut problems) = (Map::new(), Vec::new());
        for (name, (value, _)) in given {
            if SECRETS.contains(&name.as_str()) || value.as_str().is_some_and(|text| text.contains("PRIVATE KEY")) {
                secret::remember(&value.to_string());
            }
            if !known.contains(&name) {
                let unknown = bad_setting(format!("{} is not a setting", citing.cite(&name)));
                problems.push(unknown.hint("docs/openstack.md lists them all").suggest(&name, &known));
            } else if !value.is_null() && value.as_str() != Some("") {
                match accept(&name, value) {
                    Ok(value) => drop(values.insert(name, value)),
                    Err(why) => problems.push(citing.problem(&name, why)),
                }
            }
        }
        let port = view.lookup("kubernetes::kube_api_bind_port", None)?.value.unwrap_or_default();
        let mut settings = Settings {
            api_port: port.to_string().trim().parse().unwrap_or(citing.api_port),
            origins: citing.origins,
            ..Value::Map(values).decode().map_err(bad_setting)?
        };
        settings.cluster_name = settings.cluster_name.to_lowercase();
        Error::all(problems.into_iter().chain(settings.problems())).map(|()| settings)
    }

    fn problems(&self) -> Vec<Error> {
        let is_word = |text: &str, longest: usize, signs: &str| {
            text.len() <= longest
                && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' && signs.contains('_'))
                && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let is_scalar = |value: &Value| matches!(value, Value::String(_) | Value::Int(_) | Value::Bool(_));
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
        let broken = rules.into_iter().filter(|(_, holds, _)| !holds).map(|(name, _, why)| self.problem(name, why));
        let flaws = self.security_group_rules.iter().filter_map(Rule::flaw);
        let subnets =
            [("public_subnet_cidr", self.public_subnet_cidr), ("private_subnet_cidr", self.private_subnet_cidr)];
        let narrow = subnets.into_iter().filter(|(_, range)| !range.0.addr().is_ipv4() || range.0.prefix_len() > 29);
        broken
            .chain(flaws.map(|why| self.problem("security_group_rules", why)))
            .chain(narrow.map(|(name, _)| self.problem(name, "it takes an IPv4 range of /29 or more addresses")))
            .collect()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.origins.contains_key(name)
    }

    /// The key, and where it was set.
    pub fn cite(&self, name: &str) -> String {
        self.origins.get(name).map_or_else(|| format!("{PREFIX}{name}"), |origin| format!("{PREFIX}{name} ({origin})"))
    }

    pub fn problem(&self, name: &str, why: impl std::fmt::Display) -> Error {
        bad_setting(format!("{}: {why}", self.cite(name))).detail("setting", format!("{PREFIX}{name}"))
    }
}

/// The value, or the same one in the form that the setting takes: `"6"` and `6` mean the same.
pub fn accept(name: &str, given: Value) -> Result<Value, String> {
    let check = |value: &Value| Value::from(map! { name => value }).decode::<Settings>().map(drop);
    let given = match given {
        Value::String(text) if !SECRETS.contains(&name) => text.trim_start_matches('\u{feff}').trim().into(),
        other => other,
    };
    let Err(why) = check(&given) else { return Ok(given) };
    let respelt: Vec<Value> = match &given {
        Value::String(text) => {
            let words = text.split([',', ' ']).filter(|word| !word.is_empty());
            vec![crate::yaml::typed(text), text.to_lowercase().replace('-', "_").into(), words.collect()]
        }
        // A number may have lost a leading zero, and a wrong password can lock the account.
        Value::Int(number) if !SECRETS.contains(&name) => vec![number.to_string().into()],
        _ if check(&"".into()).is_ok() => {
            return Err(format!("it takes a string, not {}; put it in quotes", given.type_name()));
        }
        _ => Vec::new(),
    };
    let why = why.strip_prefix(name).unwrap_or(&why).trim_start_matches([':', '.', ' ']);
    let why = why.replace("usize", "a whole number").replace("u32", "a whole number").replace("u16", "a port");
    respelt.into_iter().find(|value| !value.is_null() && check(value).is_ok()).ok_or(why)
}
