//! The `openstack::` keys, typed. Those that a Cloudify blueprint has as inputs or secrets keep
//! their names.

use std::net::IpAddr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::rules::{Range, Rule};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, secret};
use crate::engine::hiera::View;
use crate::modules::support::settings::reader::{self, Declarations, Search};
use crate::modules::support::settings::text::{is_made_of, trimmed};
use crate::modules::support::settings::{Origins, accept_field, bad_setting};

pub const MOST_WORKERS: usize = 1000;
/// What tells a private key's text from a path or a public key.
pub const PRIVATE_KEY_LABEL: &str = "PRIVATE KEY";
/// The longest name of a cluster or an owner. It goes into a tag, which holds 60 characters.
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
    /// Unset, it is the id in the project's file `openstack-owner`.
    pub owner: Option<String>,
    pub controllers: usize,
    pub workers: usize,
    pub image: Option<String>,
    pub flavor: Option<String>,
    /// The blueprint's names for `image` and `flavor`. They count while those two are unset.
    pub centos_core_image: Option<String>,
    pub large_image_flavor: Option<String>,
    pub controller_flavor: Option<String>,
    /// In GiB. With 0, servers boot from the flavor's disk, even if the flavor gives it no size.
    pub volume_size: Option<u32>,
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
    /// The labels that the workers' Nodes get.
    pub labels: IndexMap<String, Value>,
    pub install_nfs: bool,
    pub install_tools: bool,
    pub install_monitoring: bool,

    /// The value of `kubernetes::kube_api_bind_port`.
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
            owner: None,
            controllers: 1,
            workers: 6,
            image: None,
            flavor: None,
            centos_core_image: None,
            large_image_flavor: None,
            controller_flavor: None,
            volume_size: None,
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
            origins: Origins::of(Settings::MODULE),
        }
    }
}

impl Declarations for Settings {
    const MODULE: &str = "openstack";
    const SEARCH: Search = Search::Written;
    const FALLBACKS: &[(&str, &str)] = &[("cluster_name", "kubernetes::kubernetes_cluster_name")];

    fn names() -> Vec<String> {
        reader::field_names::<Settings>()
    }

    fn accept(name: &str, given: &Value, _cited: &str) -> Result<Value, String> {
        let accept = |value: &Value| accept_field::<Settings>(name, value, &[',', ' ']);
        let is_secret = SECRETS.contains(&name);
        let takes_text = || accept(&"".into()).is_ok();
        match given {
            Value::String(_) if is_secret => Ok(given.clone()),
            Value::String(_) => accept(&trimmed(given)),
            // A secret that YAML read as a number may have lost a leading zero, and a wrong
            // password can lock the account.
            Value::Int(_) if !is_secret => accept(given),
            _ if takes_text() => Err(format!(
                "it takes a string, not {}; put it in quotes",
                given.type_name()
            )),
            _ => accept(given),
        }
    }

    /// Interpolating a missing key leaves an empty string, which must not count as a new size or
    /// name.
    fn is_unset(value: &Value) -> bool {
        value.is_null() || value.as_str() == Some("")
    }

    fn place(sources: Vec<String>) -> Option<String> {
        Some(sources.into_iter().next().unwrap_or_default())
    }

    fn hide_secret(name: &str, value: &Value) {
        let text = value.as_str().unwrap_or_default();
        if SECRETS.contains(&name) || text.contains(PRIVATE_KEY_LABEL) {
            secret::remember(&value.to_string());
        }
    }
}

impl Settings {
    /// Reads the settings, or fails with every problem that they have. `overrides` are the options
    /// of the inventory's plugin, which win over the data.
    pub fn read(view: &mut View, overrides: &Map) -> Result<Settings> {
        let mut given = reader::look_up::<Settings>(view)?;
        for (name, value) in overrides {
            given.replace::<Settings>(name, value, "the inventory");
        }
        let accepted = reader::accept_all::<Settings>(&given.values, &given.origins);
        let api_port = view.lookup("kubernetes::kube_api_bind_port", None)?.value;

        let mut settings: Settings = Value::Map(accepted.values)
            .decode()
            .map_err(|why| bad_setting(Settings::MODULE, why))?;
        settings.origins = given.origins;
        settings.cluster_name = settings.cluster_name.to_lowercase();
        settings.owner = settings.owner.map(|id| id.to_lowercase());
        if let Ok(port) = api_port.unwrap_or_default().to_string().trim().parse() {
            settings.api_port = port;
        }

        let mut problems = accepted.problems;
        problems.extend(settings.problems());
        Error::all(problems)?;
        Ok(settings)
    }

    /// The size in GiB of the volume that a server boots from, if it boots from one.
    pub fn boot_volume(&self) -> Option<u32> {
        self.volume_size.filter(|size| *size > 0)
    }

    /// What is wrong with values that have the right type.
    fn problems(&self) -> Vec<Error> {
        let mut problems = Vec::new();
        let mut report = |name: &str, why: &str| problems.push(self.origins.problem(name, why));
        if !fits_a_tag(&self.cluster_name) {
            let why = format!(
                "it starts the servers' names, so it takes up to {LONGEST_NAME} letters, digits \
                 and hyphens"
            );
            report("cluster_name", &why);
        }
        if self.owner.as_deref().is_some_and(|id| !fits_a_tag(id)) {
            let why = format!("it takes up to {LONGEST_NAME} letters, digits and hyphens");
            report("owner", &why);
        }
        if self.controllers.is_multiple_of(2) || self.controllers >= 100 {
            let why = "it takes an odd number below 100: an even one survives no more failures \
                       than one fewer";
            report("controllers", why);
        }
        if self.workers > MOST_WORKERS {
            report("workers", &format!("it takes at most {MOST_WORKERS}"));
        }
        if !is_name(&self.agent_user, 32, "-_.") {
            report("agent_user", "it is not a user's name");
        }
        if self.wait_timeout == 0 {
            report("wait_timeout", "it takes at least 1 second");
        }
        if !self.labels.values().all(is_scalar) {
            report("labels", "each value should be a string");
        }
        for rule in &self.security_group_rules {
            if let Err(why) = rule.check() {
                report("security_group_rules", why);
            }
        }
        for (name, Range(range)) in [
            ("public_subnet_cidr", self.public_subnet_cidr),
            ("private_subnet_cidr", self.private_subnet_cidr),
        ] {
            if !range.addr().is_ipv4() || range.prefix_len() > 29 {
                report(name, "it takes an IPv4 range of /29 or more addresses");
            }
        }
        problems
    }
}

pub fn fits_a_tag(name: &str) -> bool {
    is_name(name, LONGEST_NAME, "-")
}

/// Whether the text has at most `longest` letters, digits and `signs`, and starts with no dot or
/// hyphen.
fn is_name(text: &str, longest: usize, signs: &str) -> bool {
    text.len() <= longest && !text.starts_with('.') && is_made_of(text, signs)
}

fn is_scalar(value: &Value) -> bool {
    matches!(value, Value::String(_) | Value::Int(_) | Value::Bool(_))
}
