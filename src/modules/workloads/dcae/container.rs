//! Reads the ports, volumes, probes and resources of a component's container.

use indexmap::IndexMap;
use serde_json::json;

use super::kind::Kind;
use crate::modules::support::settings::text::seconds_in;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, is_empty, scalar};

const DOCKER_KEYS: [&str; 5] = [
    "healthcheck",
    "livehealthcheck",
    "ports",
    "volumes",
    "policy",
];

#[derive(Clone, Copy, PartialEq)]
pub struct Port {
    pub container: u16,
    pub udp: bool,
    /// The node port. 0 keeps the port inside the cluster.
    pub host: u16,
}

pub struct Volume {
    pub host: String,
    pub bind: String,
    pub read_only: bool,
}

/// What an entry says of its container, under `docker_config` and beside it.
#[derive(Default)]
pub struct Container {
    pub ports: Vec<Port>,
    pub volumes: Vec<Volume>,
    pub readiness: Option<Json>,
    pub liveness: Option<Json>,
    /// The script that tells the container of changed policies.
    pub policy_script: Option<String>,
}

impl Container {
    pub fn read(entry: &Fields, kind: Kind) -> Container {
        let mut container =
            entry.nested("docker_config", |docker| read_docker_config(docker, kind));
        container.ports.extend(read_ports(entry));
        container.volumes.extend(read_volumes(entry));
        if let Some(port) = read_single_port(entry) {
            container.ports.push(port);
        }
        container.ports = without_repeats(&container.ports);

        let port = container.ports.first().copied();
        if kind == Kind::Application {
            container.readiness = entry.nested("readiness", |it| read_probe(it, port));
            container.liveness = entry.nested("liveness", |it| read_probe(it, port));
        } else {
            entry.nested("docker_config", |docker| {
                docker.allow_others();
                container.readiness = docker.nested("healthcheck", |it| read_probe(it, port));
                container.liveness = docker.nested("livehealthcheck", |it| read_probe(it, port));
            });
        }
        container
    }
}

/// Reads all of `docker_config` but its probes, which need the container's first port.
fn read_docker_config(docker: &Fields, kind: Kind) -> Container {
    docker.allow_others_with_warning(&DOCKER_KEYS);
    let policy_script = docker.nested("policy", read_policy_script);
    if kind == Kind::Platform {
        for key in ["ports", "volumes"] {
            if !is_empty(docker.any(key)) {
                let path = docker.path(key);
                log::warn!(
                    "{path} is ignored: a platform component takes {key} beside docker_config"
                );
            }
        }
        return Container::default();
    }
    Container {
        ports: read_ports(docker),
        volumes: read_volumes(docker),
        policy_script,
        ..Container::default()
    }
}

fn read_policy_script(policy: &Fields) -> Option<String> {
    policy.allow_others();
    if policy.any("trigger_type") != "docker" {
        return None;
    }
    Some(policy.required_text("script_path"))
}

fn read_ports(fields: &Fields) -> Vec<Port> {
    let mut ports = Vec::new();
    for text in fields.texts("ports") {
        let Some(port) = parse_port(&text) else {
            let why = format!(
                "'{text}' should read CONTAINER[/tcp or /udp]:HOST, such as '8080:0'; 0 is no \
                 host port"
            );
            fields.problem("ports", why);
            continue;
        };
        ports.push(port);
    }
    ports
}

/// Parses `CONTAINER[/PROTOCOL]:HOST`.
fn parse_port(text: &str) -> Option<Port> {
    let (left, host) = text.trim().split_once(':')?;
    let (container, protocol) = left.split_once('/').unwrap_or((left, "tcp"));
    let udp = match protocol.to_ascii_lowercase().as_str() {
        "tcp" => false,
        "udp" => true,
        _ => return None,
    };
    let container = parse_port_number(container)?;
    if container == 0 {
        return None;
    }
    let host = parse_port_number(host)?;
    Some(Port {
        container,
        udp,
        host,
    })
}

fn parse_port_number(digits: &str) -> Option<u16> {
    // `parse` alone would take a sign too.
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    digits.parse().ok()
}

/// The port that `container_port` and `host_port` give.
fn read_single_port(entry: &Fields) -> Option<Port> {
    let container = entry.port("container_port");
    let host = entry.port("host_port");
    if host.is_some() && container.is_none() {
        let why = "it needs container_port, the port of the container that it leads to";
        entry.problem("host_port", why);
    }
    Some(Port {
        container: container? as u16,
        udp: false,
        host: host.unwrap_or(0) as u16,
    })
}

/// Of two ports with the same number and protocol, the first keeps its place in the list and the
/// last gives the host port.
fn without_repeats(ports: &[Port]) -> Vec<Port> {
    let mut distinct = IndexMap::new();
    for port in ports {
        distinct.insert((port.container, port.udp), *port);
    }
    distinct.into_values().collect()
}

fn read_volumes(fields: &Fields) -> Vec<Volume> {
    fields.each("volumes", |volume| {
        let host = volume.nested("host", |host| {
            host.allow(&["mode"]);
            host.required_text("path")
        });
        volume.nested("container", |container| {
            let bind = container.required_text("bind");
            let mode = container.text("mode");
            let read_only = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("ro"));
            Volume {
                host,
                bind,
                read_only,
            }
        })
    })
}

/// Turns a health check into a probe. An HTTP check asks `port`.
fn read_probe(check: &Fields, port: Option<Port>) -> Option<Json> {
    let endpoint = check.text("endpoint");
    let script = check.text("script");
    let period = read_seconds(check, "interval").unwrap_or(15);
    let timeout = read_seconds(check, "timeout").unwrap_or(1);
    let mut probe = json!({
        "initialDelaySeconds": 5,
        "failureThreshold": 1,
        "periodSeconds": period,
        "timeoutSeconds": timeout,
    });
    let check_type = match check.text("type") {
        Some(given) => given.to_lowercase(),
        None if endpoint.is_some() => "http".to_owned(),
        None if script.is_some() => "script".to_owned(),
        None => return None,
    };
    match check_type.as_str() {
        "http" | "https" => {
            let Some(port) = port else {
                check.problem("", "an HTTP check needs the component to have a port");
                return None;
            };
            let path = check.required("endpoint", endpoint);
            let scheme = check_type.to_uppercase();
            probe["httpGet"] = json!({"path": path, "port": port.container, "scheme": scheme});
        }
        "script" | "docker" => {
            let script = check.required("script", script);
            let command: Vec<&str> = script.split_whitespace().collect();
            probe["exec"] = json!({"command": command});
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

/// Reads a number of seconds, or a time with a unit.
fn read_seconds(check: &Fields, key: &str) -> Option<u32> {
    let text = scalar(check.any(key))?;
    let text = text.trim();
    let seconds = text.parse().ok().or_else(|| seconds_in(text));
    if seconds.is_none() {
        let why = format!("should be a time such as 15s, 2m or 1h, not '{text}'");
        check.problem(key, why);
    }
    seconds
}

/// Turns `resource_config` into a container's `resources`.
pub fn read_resources(config: &Fields) -> Json {
    let mut resources = json!({});
    for key in ["limits", "requests"] {
        let amounts = config.text_map(key);
        if !amounts.is_empty() {
            resources[key] = json!(amounts);
        }
    }
    resources
}
