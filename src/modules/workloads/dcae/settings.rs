//! A site's settings. The data overrides Consul's key `k8s-plugin`, and that key overrides the
//! defaults.

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::modules::workloads::fields::{Fields, Problems};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::names;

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

const TLS_IMAGE: &str =
    "nexus3.onap.org:10001/onap/org.onap.dcaegen2.deployments.tls-init-container:2.1.0";
const CBS_URL: &str = "https://config-binding-service:10443/service_component_all";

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
    /// Reads the settings. Only `strict` refuses unknown keys, because other programs keep keys of
    /// their own among the settings in Consul.
    pub fn read(fields: &Fields, strict: bool) -> Settings {
        let text = |fields: &Fields, key: &str, default: &str| {
            if !strict {
                fields.allow_others();
            }
            fields.text(key).unwrap_or_else(|| default.to_owned())
        };
        Settings {
            namespace: fields
                .valid("namespace", names::label_problem)
                .unwrap_or_else(|| "dcae".into()),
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
                image: text(it, "image", TLS_IMAGE),
                cert_path: text(it, "cert_path", "/opt/app/osaaf"),
                component_cert_dir: text(it, "component_cert_dir", "/opt/dcae/cacert"),
            }),
            cbs_base_url: fields.nested("cbs", |it| text(it, "base_url", CBS_URL)),
        }
    }

    /// Reads the text of Consul's key, with the data's `own` settings over it. Each of those
    /// replaces Consul's setting whole.
    pub fn layered(stored: Option<&str>, own: &Json) -> Result<Settings> {
        let parsed = serde_json::from_str::<serde_json::Map<String, Json>>(stored.unwrap_or("{}"));
        let mut all = parsed.map_err(|error| {
            let message = format!("Consul's key {KEY} is not a JSON object: {error}");
            Error::new("dcae/bad-settings", message)
        })?;
        for name in NAMES {
            if !own[name].is_null() {
                all.insert(name.to_owned(), own[name].clone());
            }
        }
        let problems = Problems::default();
        let prefix = format!("Consul's key {KEY}: ");
        let settings = problems.read(&prefix, &json!(all), |fields| Settings::read(fields, false));
        problems.finish(settings)
    }
}
