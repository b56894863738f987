//! A site's settings: the defaults, under Consul's key `k8s-plugin`, under the data.

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::modules::workloads::fields::{Fields, Problems};
use crate::modules::workloads::{Json, names};

pub const KEY: &str = "k8s-plugin";
pub const NAMES: [&str; 8] = [
    "namespace",
    "consul_dns_name",
    "default_k8s_location",
    "image_pull_secrets",
    "max_wait",
    "filebeat",
    "tls",
    "cbs",
];

#[derive(Clone)]
pub struct Settings {
    pub namespace: String,
    pub consul_dns_name: String,
    pub default_k8s_location: String,
    pub image_pull_secrets: Vec<String>,
    pub max_wait: u64,
    pub filebeat: Filebeat,
    pub tls: Tls,
    pub cbs_base_url: String,
}

#[derive(Clone)]
pub struct Filebeat {
    pub image: String,
    pub config_map: String,
    pub config_subpath: String,
    pub log_path: String,
    pub data_path: String,
    pub config_path: String,
}

#[derive(Clone)]
pub struct Tls {
    pub image: String,
    pub cert_path: String,
    pub component_cert_dir: String,
}

impl Settings {
    /// `strict` refuses unknown keys inside a setting. Other programs keep keys of their own in Consul.
    pub fn read(fields: &Fields, strict: bool) -> Settings {
        let text = |fields: &Fields, key: &str, default: &str| {
            if !strict {
                fields.allow_others();
            }
            fields.text(key).unwrap_or_else(|| default.to_owned())
        };
        Settings {
            namespace: fields.valid("namespace", names::label_problem).unwrap_or_else(|| "dcae".into()),
            consul_dns_name: text(fields, "consul_dns_name", "consul"),
            default_k8s_location: text(fields, "default_k8s_location", "central"),
            image_pull_secrets: fields.texts("image_pull_secrets"),
            max_wait: fields.count("max_wait").unwrap_or(1800),
            filebeat: fields.nested("filebeat", |it| Filebeat {
                image: text(it, "image", "docker.elastic.co/beats/filebeat:5.5.0"),
                config_map: text(it, "config_map", "filebeat-conf"),
                config_subpath: text(it, "config_subpath", "filebeat.yml"),
                log_path: text(it, "log_path", "/var/log/onap"),
                data_path: text(it, "data_path", "/usr/share/filebeat/data"),
                config_path: text(it, "config_path", "/usr/share/filebeat/filebeat.yml"),
            }),
            tls: fields.nested("tls", |it| Tls {
                image: text(
                    it,
                    "image",
                    "nexus3.onap.org:10001/onap/org.onap.dcaegen2.deployments.tls-init-container:2.1.0",
                ),
                cert_path: text(it, "cert_path", "/opt/app/osaaf"),
                component_cert_dir: text(it, "component_cert_dir", "/opt/dcae/cacert"),
            }),
            cbs_base_url: fields
                .nested("cbs", |it| text(it, "base_url", "https://config-binding-service:10443/service_component_all")),
        }
    }

    /// Each of the data's settings replaces Consul's whole.
    pub fn layered(stored: Option<&str>, own: &Json) -> Result<Settings> {
        let parsed = serde_json::from_str::<serde_json::Map<String, Json>>(stored.unwrap_or("{}"));
        let mut all = parsed.map_err(|error| {
            Error::new(
                "dcae/bad-settings",
                format!("Consul's key {KEY} is not a JSON object: {error}"),
            )
        })?;
        all.extend(
            NAMES
                .iter()
                .filter(|name| !own[name].is_null())
                .map(|name| (name.to_string(), own[name].clone())),
        );
        let problems = Problems::default();
        let settings = problems.read(&format!("Consul's key {KEY}: "), &json!(all), |fields| {
            Settings::read(fields, false)
        });
        problems.finish(settings)
    }
}
