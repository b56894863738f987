//! One entry of `dcae::components`, checked and typed.

use indexmap::IndexMap;
use serde_json::json;

use super::container::{Container, read_resources};
use super::dmaap::{Channels, Stream};
use super::kind::{Kind, read_kind};
use super::policies;
use super::settings::Settings;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::names;
use crate::modules::workloads::site::Site;

pub struct Component {
    pub kind: Kind,
    /// The component's name in Kubernetes.
    pub name: String,
    /// The component's key in Consul. An application has none.
    pub key: Option<String>,
    pub image: String,
    /// `None` leaves the number to whoever scales the Deployment.
    pub replicas: Option<u64>,
    pub always_pull_image: bool,
    pub location: Option<String>,
    pub application_config: Json,
    pub resources: Json,
    pub container: Container,
    pub envs: IndexMap<String, String>,
    pub labels: IndexMap<String, String>,
    pub log_directory: Option<String>,
    pub alternate_fb_path: Option<String>,
    pub use_tls: bool,
    pub cert_directory: Option<String>,
    pub service_id: Option<String>,
    /// The component's registrations with ONAP's Microservices Bus.
    pub msb: Vec<Json>,
    pub max_wait: Option<u64>,
    pub streams: Vec<Stream>,
    /// A policy may have no body until an update brings one.
    pub policies: IndexMap<String, Json>,
    pub policy_filters: Vec<String>,
    pub depends_on: Vec<String>,
}

impl Component {
    /// The components, topics and feeds that are installed before this component.
    pub fn needs(&self) -> Vec<String> {
        let mut needs = self.depends_on.clone();
        for stream in &self.streams {
            needs.push(stream.channel.title.clone());
        }
        needs
    }

    /// `node` is the entry's key in `dcae::components`.
    pub fn read(project: &str, node: &str, entry: &Fields, channels: &Channels) -> Component {
        entry.require_filled();
        let kind = read_kind(entry);
        let (name, key) = read_names(project, node, entry, kind);
        let container = Container::read(entry, kind);
        let first_port = container.ports.first().map(|port| port.container);
        let (log_directory, alternate_fb_path) = entry.nested("log_info", |it| {
            (it.text("log_directory"), it.text("alternate_fb_path"))
        });
        let (use_tls, cert_directory) = entry.nested("tls_info", |it| {
            (it.flag("use_tls") == Some(true), it.text("cert_directory"))
        });
        let mut msb = Vec::new();
        if let Some(registration) = entry.nested("msb_registration", |it| read_msb(it, &name)) {
            msb.push(registration);
        }
        msb.extend_from_slice(entry.list("msb_list"));
        if !msb.is_empty() && first_port.is_none() {
            log::warn!(
                "{} has no port, so there is no Service to register with MSB",
                entry.path("").trim_end_matches('.')
            );
        }
        Component {
            kind,
            key,
            image: entry.required_text("image").trim().to_owned(),
            replicas: entry.count("replicas"),
            always_pull_image: entry.flag("always_pull_image") == Some(true),
            location: entry.text("location_id"),
            application_config: entry.map("application_config").unwrap_or_else(|| json!({})),
            resources: entry.nested("resource_config", read_resources),
            streams: Stream::read_all(entry, channels, &name, first_port),
            envs: entry.text_map("envs"),
            labels: entry.text_map("labels"),
            service_id: entry.text("service_id"),
            max_wait: entry.count("max_wait"),
            policies: policies::read(entry, "policies"),
            policy_filters: read_filter_names(entry),
            depends_on: entry.texts("depends_on"),
            name,
            container,
            log_directory,
            alternate_fb_path,
            use_tls,
            cert_directory,
            msb,
        }
    }

    /// How many seconds to wait for the component: the plan's parameter, else the component's own
    /// `max_wait`, else the site's.
    pub fn timeout(&self, site: &Site, settings: &Settings) -> u64 {
        if site.options["max_wait"].is_null()
            && let Some(seconds) = self.max_wait
        {
            return seconds;
        }
        // The settings hold the plan's parameter, if there is one.
        settings.max_wait
    }
}

/// The component's name in Kubernetes, and its key in Consul.
fn read_names(project: &str, node: &str, entry: &Fields, kind: Kind) -> (String, Option<String>) {
    let service_name = |key: &str| entry.valid(key, names::service_problem);
    match kind {
        Kind::Application => (entry.required("name", service_name("name")), None),
        Kind::Platform => {
            let name = service_name("dns_name").or_else(|| service_name("name"));
            (name.unwrap_or_default(), Some(entry.required_text("name")))
        }
        Kind::Service | Kind::Dmaap => {
            let component_type = entry.required_text("service_component_type");
            let name = match service_name("service_component_name_override") {
                Some(name) => name,
                None => derived_name(project, node, &component_type),
            };
            (name.clone(), Some(name))
        }
    }
}

/// The name of a service component whose data sets none.
fn derived_name(project: &str, node: &str, component_type: &str) -> String {
    let mut tail = component_type.replace('_', "-").to_ascii_lowercase();
    tail.retain(|c| c.is_ascii_alphanumeric() || c == '-');
    let unique = names::fingerprint(&[project, node], 32);
    names::cut(&format!("s{unique}-{tail}"))
}

fn read_filter_names(entry: &Fields) -> Vec<String> {
    let filters = entry.named("policy_filters", |_, filter| filter.allow_others());
    filters.into_keys().collect()
}

/// Reads `msb_registration`. Without a port there is nothing to register.
fn read_msb(fields: &Fields, name: &str) -> Option<Json> {
    let version = fields.text("version").unwrap_or("v1".into());
    let url = fields.text("url_path").unwrap_or("/v1".into());
    let uses_ssl = fields.flag("uses_ssl") == Some(true);
    let port = fields.port("port")?;
    Some(json!({
        "serviceName": name,
        "port": port.to_string(),
        "version": version,
        "url": url,
        "protocol": "REST",
        "enable_ssl": uses_ssl,
        "visualRange": "1",
    }))
}
