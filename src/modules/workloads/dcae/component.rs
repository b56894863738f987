//! One entry of `dcae::components`, checked and typed.

use indexmap::IndexMap;
use serde_json::json;

use super::dmaap::{Channels, Stream};
use super::policies;
use crate::modules::support::settings::text::seconds_in;
use crate::modules::workloads::fields::{Fields, is_empty, scalar};
use crate::modules::workloads::{Json, names};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Service,
    Dmaap,
    Platform,
    Application,
}

/// Each kind's name in a blueprint, its short name, and its letter in `PROPERTIES`.
const KINDS: [(Kind, &str, &str, char); 4] = [
    (
        Kind::Service,
        "ContainerizedServiceComponent",
        "service",
        'S',
    ),
    (
        Kind::Dmaap,
        "ContainerizedServiceComponentUsingDmaap",
        "dmaap",
        'D',
    ),
    (
        Kind::Platform,
        "ContainerizedPlatformComponent",
        "platform",
        'P',
    ),
    (
        Kind::Application,
        "ContainerizedApplication",
        "application",
        'A',
    ),
];

/// Every key of an entry but `type`, and the kinds that take it.
const PROPERTIES: [(&str, &str); 30] = [
    ("image", "SDPA"),
    ("replicas", "SDPA"),
    ("always_pull_image", "SDPA"),
    ("resource_config", "SDPA"),
    ("log_info", "SDPA"),
    ("tls_info", "SDPA"),
    ("envs", "SDPA"),
    ("ports", "SDPA"),
    ("volumes", "SDPA"),
    ("max_wait", "SDPA"),
    ("labels", "SDPA"),
    ("depends_on", "SDPA"),
    ("application_config", "SDP"),
    ("docker_config", "SDP"),
    ("location_id", "SDP"),
    ("service_component_type", "SD"),
    ("service_component_name_override", "SD"),
    ("service_id", "SD"),
    ("policies", "SD"),
    ("policy_filters", "SD"),
    ("streams_publishes", "D"),
    ("streams_subscribes", "D"),
    ("name", "PA"),
    ("dns_name", "P"),
    ("container_port", "P"),
    ("host_port", "P"),
    ("msb_registration", "P"),
    ("readiness", "A"),
    ("liveness", "A"),
    ("msb_list", "A"),
];

impl Kind {
    /// By its short name, or its name in a blueprint with or without the prefix.
    pub fn named(name: &str) -> Option<Kind> {
        let last = name.rsplit('.').next().unwrap_or(name).trim();
        KINDS
            .iter()
            .find(|(_, long, short, _)| {
                [long, short].iter().any(|it| it.eq_ignore_ascii_case(last))
            })
            .map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    pub fn takes(self, key: &str) -> bool {
        PROPERTIES
            .iter()
            .any(|(name, kinds)| *name == key && kinds.contains(KINDS[self as usize].3))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Port {
    pub container: u16,
    pub udp: bool,
    /// 0 keeps it inside the cluster.
    pub host: u16,
}

pub struct Volume {
    pub host: String,
    pub bind: String,
    pub read_only: bool,
}

pub struct Component {
    pub kind: Kind,
    /// Its name in Kubernetes.
    pub name: String,
    /// Its key in Consul. An application has none.
    pub key: Option<String>,
    pub image: String,
    /// Nothing leaves the count to whoever scales the Deployment.
    pub replicas: Option<u64>,
    pub always_pull_image: bool,
    pub location: Option<String>,
    pub application_config: Json,
    pub resources: Json,
    pub readiness: Option<Json>,
    pub liveness: Option<Json>,
    pub ports: Vec<Port>,
    pub volumes: Vec<Volume>,
    pub envs: IndexMap<String, String>,
    pub labels: IndexMap<String, String>,
    pub log_directory: Option<String>,
    pub alternate_fb_path: Option<String>,
    pub use_tls: bool,
    pub cert_directory: Option<String>,
    pub service_id: Option<String>,
    pub msb: Vec<Json>,
    pub max_wait: Option<u64>,
    pub streams: Vec<Stream>,
    /// A policy may have no body until an update brings one.
    pub policies: IndexMap<String, Json>,
    pub policy_filters: Vec<String>,
    pub policy_script: Option<String>,
    pub depends_on: Vec<String>,
}

impl Component {
    /// The components, topics and feeds that come before it.
    pub fn needs(&self) -> Vec<String> {
        self.depends_on
            .iter()
            .chain(self.streams.iter().map(|stream| &stream.channel.title))
            .cloned()
            .collect()
    }

    pub fn read(project: &str, node: &str, entry: &Fields, channels: &Channels) -> Component {
        entry.require_filled();
        let kind = read_kind(entry);
        for (key, _) in PROPERTIES
            .iter()
            .filter(|(key, _)| !is_empty(entry.any(key)) && !kind.takes(key))
        {
            entry.problem(key, format!("a {} does not take it", kind.name()));
        }
        let (name, key) = read_names(project, node, entry, kind);
        let (mut ports, mut volumes, policy_script) = entry.nested("docker_config", |docker| {
            docker.allow_others_with_warning(&[
                "healthcheck",
                "livehealthcheck",
                "ports",
                "volumes",
                "policy",
            ]);
            let script = docker.nested("policy", |policy| {
                policy.allow_others();
                (policy.any("trigger_type") == "docker")
                    .then(|| policy.required_text("script_path"))
            });
            if kind != Kind::Platform {
                return (read_ports(docker), read_volumes(docker), script);
            }
            for key in ["ports", "volumes"]
                .into_iter()
                .filter(|key| !is_empty(docker.any(key)))
            {
                log::warn!(
                    "{} is ignored: a platform component takes {key} beside docker_config",
                    docker.path(key)
                );
            }
            Default::default()
        });
        ports.extend(read_ports(entry));
        volumes.extend(read_volumes(entry));
        let (container, host) = (
            entry.port("container_port"),
            entry.port("host_port").unwrap_or(0),
        );
        if host != 0 && container.is_none() {
            entry.problem(
                "host_port",
                "it needs container_port, the port of the container that it leads to",
            );
        }
        ports.extend(container.map(|container| Port {
            container: container as u16,
            udp: false,
            host: host as u16,
        }));
        // Of two for one port and protocol, the first keeps its place and the last gives the host port.
        let ports = ports
            .into_iter()
            .map(|port| ((port.container, port.udp), port))
            .collect::<IndexMap<_, _>>();
        let ports: Vec<Port> = ports.into_values().collect();

        let probes = |fields: &Fields, keys: [&str; 2]| {
            keys.map(|key| fields.nested(key, |it| read_probe(it, ports.first())))
        };
        let [readiness, liveness] = match kind {
            Kind::Application => probes(entry, ["readiness", "liveness"]),
            _ => entry.nested("docker_config", |docker| {
                (
                    docker.allow_others(),
                    probes(docker, ["healthcheck", "livehealthcheck"]),
                )
                    .1
            }),
        };
        let (log_directory, alternate_fb_path) = entry.nested("log_info", |it| {
            (it.text("log_directory"), it.text("alternate_fb_path"))
        });
        let (use_tls, cert_directory) = entry.nested("tls_info", |it| {
            (it.flag("use_tls") == Some(true), it.text("cert_directory"))
        });
        let msb: Vec<Json> = entry
            .nested("msb_registration", |it| read_msb(it, &name))
            .into_iter()
            .chain(entry.list("msb_list").to_vec())
            .collect();
        if !msb.is_empty() && ports.is_empty() {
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
            resources: entry.nested("resource_config", |it| {
                let amounts = ["limits", "requests"].map(|key| (key, it.text_map(key)));
                amounts
                    .into_iter()
                    .filter(|(_, given)| !given.is_empty())
                    .map(|(key, given)| (key, json!(given)))
                    .collect()
            }),
            streams: Stream::read_all(
                entry,
                channels,
                &name,
                ports.first().map(|port| port.container),
            ),
            envs: entry.text_map("envs"),
            labels: entry.text_map("labels"),
            service_id: entry.text("service_id"),
            max_wait: entry.count("max_wait"),
            policies: policies::read(entry, "policies"),
            policy_filters: entry
                .named("policy_filters", |_, filter| filter.allow_others())
                .into_keys()
                .collect(),
            depends_on: entry.texts("depends_on"),
            name,
            readiness,
            liveness,
            ports,
            volumes,
            log_directory,
            alternate_fb_path,
            use_tls,
            cert_directory,
            msb,
            policy_script,
        }
    }
}

fn read_kind(entry: &Fields) -> Kind {
    let given = entry
        .text("type")
        .or(entry.text("kind"))
        .and_then(|name| Kind::named(&name));
    given.unwrap_or_else(|| {
        entry.problem(
            "type",
            format!(
                "should be one of {}",
                KINDS.map(|row| format!("{} ({})", row.1, row.2)).join(", ")
            ),
        );
        // The kind that fits best, so that its other keys raise no false problems.
        let misfits = |kind: &Kind| {
            PROPERTIES
                .iter()
                .filter(|(key, _)| !kind.takes(key) && !is_empty(entry.any(key)))
                .count()
        };
        KINDS
            .into_iter()
            .map(|row| row.0)
            .min_by_key(misfits)
            .unwrap_or(Kind::Service)
    })
}

/// Its names in Kubernetes and in Consul.
fn read_names(project: &str, node: &str, entry: &Fields, kind: Kind) -> (String, Option<String>) {
    let checked = |key: &str| entry.valid(key, names::service_problem);
    if kind == Kind::Application {
        return (entry.required("name", checked("name")), None);
    } else if kind == Kind::Platform {
        return (
            checked("dns_name")
                .or_else(|| checked("name"))
                .unwrap_or_default(),
            Some(entry.required_text("name")),
        );
    }
    let tail = entry
        .required_text("service_component_type")
        .replace('_', "-")
        .to_ascii_lowercase();
    let tail = tail.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "");
    let derived = || {
        names::cut(&format!(
            "s{}-{tail}",
            names::fingerprint(&[project, node], 32)
        ))
    };
    let name = checked("service_component_name_override").unwrap_or_else(derived);
    (name.clone(), Some(name))
}

fn read_ports(fields: &Fields) -> Vec<Port> {
    let number = |digits: &str| {
        digits
            .parse::<u16>()
            .ok()
            .filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let parse = |text: &str| {
        let (left, host) = text.trim().split_once(':')?;
        let (container, protocol) = left.split_once('/').unwrap_or((left, "tcp"));
        let udp = ["tcp", "udp"]
            .iter()
            .position(|it| it.eq_ignore_ascii_case(protocol))?
            == 1;
        Some(Port {
            container: number(container).filter(|port| *port != 0)?,
            udp,
            host: number(host)?,
        })
    };
    let problem = |text: &str| {
        format!(
            "'{text}' should read CONTAINER[/tcp or /udp]:HOST, such as '8080:0'; 0 is no host port"
        )
    };
    fields
        .texts("ports")
        .iter()
        .filter_map(|text| fields.check("ports", parse(text).ok_or_else(|| problem(text))))
        .collect()
}

fn read_volumes(fields: &Fields) -> Vec<Volume> {
    fields.each("volumes", |volume| {
        let host = volume.nested("host", |host| {
            (host.any("mode"), host.required_text("path")).1
        });
        let (bind, mode) = volume.nested("container", |it| {
            (it.required_text("bind"), it.text("mode"))
        });
        Volume {
            host,
            bind,
            read_only: mode.is_some_and(|mode| mode.eq_ignore_ascii_case("ro")),
        }
    })
}

fn read_probe(check: &Fields, port: Option<&Port>) -> Option<Json> {
    let seconds = |key: &str, default: u32| {
        let Some(text) = scalar(check.any(key)) else {
            return default;
        };
        let text = text.trim();
        let total = text.parse().ok().or_else(|| seconds_in(text));
        check
            .check(
                key,
                total.ok_or(format!(
                    "should be a time such as 15s, 2m or 1h, not '{text}'"
                )),
            )
            .unwrap_or(default)
    };
    let (endpoint, script) = (check.text("endpoint"), check.text("script"));
    let mut probe = json!({
        "initialDelaySeconds": 5, "failureThreshold": 1, "periodSeconds": seconds("interval", 15), "timeoutSeconds": seconds("timeout", 1),
    });
    match check
        .text("type")
        .or(endpoint.as_ref().map(|_| "http".into()))
        .or(script.as_ref().map(|_| "script".into()))?
        .to_lowercase()
        .as_str()
    {
        scheme @ ("http" | "https") => {
            let port = check.check(
                "",
                port.ok_or("an HTTP check needs the component to have a port"),
            )?;
            let path = check.required("endpoint", endpoint);
            probe["httpGet"] =
                json!({"path": path, "port": port.container, "scheme": scheme.to_uppercase()});
        }
        "script" | "docker" => {
            probe["exec"] = json!({"command": check.required("script", script).split_whitespace().collect::<Vec<_>>()})
        }
        other => {
            check.allow_others();
            log::warn!(
                "{} is '{other}', not http, https, script or docker, so there is no probe",
                check.path("type")
            );
            return None;
        }
    }
    Some(probe)
}

fn read_msb(fields: &Fields, name: &str) -> Option<Json> {
    let (version, url) = (
        fields.text("version").unwrap_or("v1".into()),
        fields.text("url_path").unwrap_or("/v1".into()),
    );
    let uses_ssl = fields.flag("uses_ssl") == Some(true);
    Some(json!({
        "serviceName": name, "port": fields.port("port")?.to_string(), "version": version, "url": url, "protocol": "REST",
        "enable_ssl": uses_ssl, "visualRange": "1",
    }))
}
