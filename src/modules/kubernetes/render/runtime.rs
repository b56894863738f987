//! The container runtime's files and services.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::containerd;
use super::desired::Desired;
use super::input::{daemon_unit, fill_template};
use crate::base::error::Result;
use crate::base::value::{Map, Value, deep_merge, map, secret};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::{Method, Registry, Runtime};
use crate::modules::kubernetes::settings::{Settings, bad_setting};
use crate::modules::support::input::pieces::File;

pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const DAEMON_JSON: &str = "/etc/docker/daemon.json";

/// Containers must outlive the daemon, which also manages their cgroups itself.
const RUNTIME_LINES: [&str; 6] = [
    "Type=notify",
    "Delegate=yes",
    "KillMode=process",
    "LimitNPROC=infinity",
    "TasksMax=infinity",
    "OOMScoreAdjust=-999",
];

/// Some of the host's files, and the services that read them.
#[derive(Default)]
pub struct Daemons {
    pub files: Vec<File>,
    pub services: Vec<Service>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Service {
    name: &'static str,
    /// What systemctl is told when one of the service's files has changed.
    verb: &'static str,
    /// A command that must accept the changed files first.
    check: Option<String>,
}

impl Service {
    fn restarted(name: &'static str) -> Service {
        Service {
            name,
            verb: "restart",
            check: None,
        }
    }

    pub fn reloaded(name: &'static str, check: String) -> Service {
        Service {
            name,
            verb: "reload",
            check: Some(check),
        }
    }
}

pub fn sandbox_image(cluster: &Desired, host: &Host) -> String {
    if let Some(image) = &host.settings.containerd_sandbox_image {
        return image.to_string();
    }
    let tag = host
        .probe
        .image_tag("pause")
        .unwrap_or(cluster.version_for(host).pause_tag());
    format!("{}/pause:{tag}", host.settings.image_repository)
}

/// The service that pulls images.
pub fn pulling_service(host: &Host) -> &'static str {
    match host.settings.container_runtime {
        Runtime::Docker => "docker",
        Runtime::Containerd => "containerd",
    }
}

pub fn daemons(cluster: &Desired, host: &Host) -> Result<Daemons> {
    match host.settings.container_runtime {
        Runtime::Docker => docker(cluster, host),
        Runtime::Containerd => containerd(cluster, host),
    }
}

fn containerd(cluster: &Desired, host: &Host) -> Result<Daemons> {
    let settings = &host.settings;
    let config = match &settings.containerd_config_source {
        Some(source) => File::new(CONTAINERD_CONFIG, host.files[source].as_str()).secret(),
        None => {
            let text = containerd::config(host, &sandbox_image(cluster, host))?;
            File::new(CONTAINERD_CONFIG, text)
        }
    };
    let mut files = vec![config.restarts("containerd")];
    if settings.containerd_install_method == Method::Archive {
        let mut lines = vec![
            "ExecStartPre=-/sbin/modprobe overlay",
            "ExecStart=/usr/local/bin/containerd",
            // Containers inherit this. systemd's own soft limit is 1024.
            "LimitNOFILE=65535:524288",
        ];
        lines.extend(RUNTIME_LINES);
        files.push(daemon_unit(
            "containerd",
            "containerd container runtime",
            &["local-fs.target"],
            &lines,
        )?);
    }
    for (name, registry) in &settings.containerd_plugins_registry {
        files.push(registry_file(name, registry)?);
    }
    Ok(Daemons {
        files,
        services: vec![Service::restarted("containerd")],
    })
}

/// A registry's `hosts.toml`. containerd reads it at each pull, so nothing restarts.
fn registry_file(name: &str, registry: &Registry) -> Result<File> {
    if name.contains('/') || name.starts_with('.') {
        return Err(bad_setting(format!(
            "kubernetes::containerd_plugins_registry: '{name}' is not a registry's host"
        )));
    }
    let server = match name {
        "_default" => None,
        "docker.io" => Some("https://registry-1.docker.io".to_owned()),
        _ => Some(format!("https://{name}")),
    };
    let mut authorization = None;
    if let Some(login) = &registry.auth {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", login.username, login.password));
        secret::remember(&login.password);
        secret::remember(&encoded);
        authorization = Some(format!("Basic {encoded}"));
    }
    // TLS settings and credentials go to the mirrors if there are any, and else to the registry.
    let mut urls: Vec<String> = registry
        .mirrors
        .endpoint
        .iter()
        .map(ToString::to_string)
        .collect();
    if urls.is_empty() {
        urls.extend(server.clone());
    }
    let mut hosts = Vec::new();
    for url in urls {
        hosts.push(map! {
            "override_path" => url.contains("/v2/"),
            "url" => url,
            "authorization" => authorization.clone(),
        });
    }
    let tls = &registry.tls;
    let key = tls.key_file.as_deref().unwrap_or_default();
    let client = tls
        .cert_file
        .as_deref()
        .map(|certificate| vec![vec![certificate, key]]);
    let data = map! {
        "server" => server,
        "hosts" => hosts,
        "skip_verify" => tls.insecure_skip_verify,
        "ca" => tls.ca_file.as_ref(),
        "client" => client,
    };
    let path = format!("/etc/containerd/certs.d/{name}/hosts.toml");
    let file = File::new(path, fill_template("hosts.toml", data)?);
    Ok(if authorization.is_some() {
        file.secret()
    } else {
        file
    })
}

/// `docker_extra_daemon_config` may be a map, a JSON object, or a JSON object's members.
fn extra_daemon_config(settings: &Settings) -> Result<Map, String> {
    let parsed = match &settings.docker_extra_daemon_config {
        None => return Ok(Map::new()),
        Some(Value::String(text)) if text.trim().starts_with('{') => Value::from_json(text),
        Some(Value::String(members)) => {
            Value::from_json(&format!("{{{}}}", members.trim().trim_end_matches(',')))
        }
        Some(other) => Ok(other.clone()),
    };
    match parsed {
        Ok(Value::Map(members)) => Ok(members),
        Ok(_) => Err("it should be a map".into()),
        Err(error) => Err(format!("it is not JSON: {error}")),
    }
}

pub fn daemon_json(host: &Host) -> Result<String, String> {
    let settings = &host.settings;
    let mut daemon = map! {
        "exec-opts" => vec![format!("native.cgroupdriver={}", settings.cgroup_driver)],
        "storage-driver" => &settings.docker_storage_driver,
        // Pods keep running while the daemon restarts.
        "live-restore" => true,
        "log-driver" => "json-file",
        "log-opts" => map! {
            "max-size" => &settings.docker_log_max_size,
            "max-file" => settings.docker_log_max_file.to_string(),
        },
    };
    deep_merge(&mut daemon, &extra_daemon_config(settings)?);
    Ok(Value::Map(daemon).to_pretty_json() + "\n")
}

fn docker(cluster: &Desired, host: &Host) -> Result<Daemons> {
    let start = format!(
        "ExecStart=/usr/local/bin/cri-dockerd --container-runtime-endpoint {} --network-plugin \
         cni --pod-infra-container-image {}",
        host.cri_socket(),
        sandbox_image(cluster, host)
    );
    let mut lines = vec![start.as_str()];
    lines.extend(RUNTIME_LINES);
    let mut files = vec![daemon_unit(
        "cri-docker",
        "CRI for Docker",
        &["docker.service"],
        &lines,
    )?];
    if host.settings.manage_docker {
        let text = daemon_json(host).map_err(bad_setting)?;
        files.push(File::new(DAEMON_JSON, text).restarts("docker").kept());
    }
    Ok(Daemons {
        files,
        services: vec![
            Service::restarted("docker"),
            Service::restarted("cri-docker"),
        ],
    })
}
