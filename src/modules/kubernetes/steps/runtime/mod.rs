//! The container runtime's files and services.

pub mod existing;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::config::{Part, service};
use super::input::{File, render, unit};
use super::packages::containerd_version;
use crate::base::error::Result;
use crate::base::value::{Value, deep_merge, map, secret};
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::{
    CgroupDriver, Method, OciRuntime, Registry, Runtime, Selinux,
};
use crate::modules::kubernetes::version::Version;

const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
const DAEMON_JSON: &str = "/etc/docker/daemon.json";

/// Containers must outlive the daemon, which also manages their cgroups itself.
const RUNTIME_LINES: [&str; 6] = [
    "Type=notify",
    "Delegate=yes",
    "KillMode=process",
    "LimitNPROC=infinity",
    "TasksMax=infinity",
    "OOMScoreAdjust=-999",
];

pub fn sandbox_image(cluster: &Cluster, host: &Host) -> String {
    let settings = &host.settings;
    let asked = host
        .probe
        .image("pause")
        .and_then(|image| image.rsplit(':').next());
    let usual = || {
        format!(
            "{}/pause:{}",
            settings.image_repository,
            asked.unwrap_or(cluster.version_for(host).image_tags().0)
        )
    };
    settings
        .containerd_sandbox_image
        .as_ref()
        .map_or_else(usual, ToString::to_string)
}

/// The service that pulls images.
pub fn puller(host: &Host) -> &'static str {
    if host.settings.container_runtime == Runtime::Docker {
        "docker"
    } else {
        "containerd"
    }
}

pub fn part(cluster: &Cluster, host: &Host) -> Result<Part> {
    if host.settings.container_runtime == Runtime::Docker {
        docker(cluster, host)
    } else {
        containerd(cluster, host)
    }
}

fn containerd(cluster: &Cluster, host: &Host) -> Result<Part> {
    let settings = &host.settings;
    let config = match &settings.containerd_config_source {
        Some(source) => File::new(CONTAINERD_CONFIG, host.files[source].as_str()).secret(),
        None => File::new(CONTAINERD_CONFIG, containerd_config(cluster, host)?),
    };
    let mut files = vec![config.of("containerd")];
    if settings.containerd_install_method == Method::Archive {
        let lines = [
            &[
                "ExecStartPre=-/sbin/modprobe overlay",
                "ExecStart=/usr/local/bin/containerd",
            ][..],
            &RUNTIME_LINES,
        ]
        .concat();
        files.push(unit(
            "containerd",
            "containerd container runtime",
            &["local-fs.target"],
            &lines,
        )?);
    }
    for (name, registry) in &settings.containerd_plugins_registry {
        files.push(registry_file(name, registry)?);
    }
    Ok(Part {
        files,
        services: vec![service("containerd", "restart", "")],
    })
}

/// 1.x cannot read format 3. Until a package is installed its version is unknown, and format 2 suits all.
fn containerd_config(cluster: &Cluster, host: &Host) -> Result<String> {
    let settings = &host.settings;
    let version = match settings.containerd_install_method {
        Method::Archive => containerd_version(host),
        Method::Package => {
            // An archive's containerd may still be on the path, and the file must suit whichever is older.
            let installed = [
                host.probe.version("containerd"),
                host.probe.packaged_version("containerd"),
            ];
            installed
                .into_iter()
                .flatten()
                .min()
                .or(settings.containerd_version)
                .unwrap_or(Version(1, 7, 0))
        }
    };
    let split = version.0 >= 2;
    let plugin = |part: &str| {
        if split {
            format!("io.containerd.cri.v1.{part}")
        } else {
            "io.containerd.grpc.v1.cri".into()
        }
    };
    let mut runtimes = vec![map! { "name" => "runc", "binary" => "" }];
    let wants_nvidia = settings.containerd_default_runtime_name == OciRuntime::Nvidia;
    runtimes.extend(
        wants_nvidia
            .then(|| map! { "name" => "nvidia", "binary" => "/usr/bin/nvidia-container-runtime" }),
    );
    let data = map! {
        "format" => if split { 3 } else { 2 }, "split" => split, "bin_dirs" => version >= Version(2, 1, 0),
        "runtime_plugin" => plugin("runtime"), "images_plugin" => plugin("images"), "runtimes" => runtimes,
        "default_runtime" => settings.containerd_default_runtime_name.to_string(), "socket" => &settings.containerd_socket,
        "sandbox" => sandbox_image(cluster, host), "systemd" => settings.cgroup_driver == CgroupDriver::Systemd,
        "selinux" => !host.is_debian() && settings.selinux_mode == Selinux::Enforcing,
    };
    render("containerd.toml", data)
}

/// containerd reads these at each pull, so nothing restarts.
fn registry_file(name: &str, registry: &Registry) -> Result<File> {
    if name.contains('/') || name.starts_with('.') {
        return Err(bad_setting(format!(
            "kubernetes::containerd_plugins_registry: '{name}' is not a registry's host"
        )));
    }
    let origin = (name != "_default").then(|| {
        format!(
            "https://{}",
            if name == "docker.io" {
                "registry-1.docker.io"
            } else {
                name
            }
        )
    });
    let authorization = registry.auth.as_ref().map(|auth| {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", auth.username, auth.password));
        [&auth.password, &encoded]
            .into_iter()
            .for_each(|text| secret::remember(text));
        format!("Basic {encoded}")
    });
    // TLS settings and credentials go to the mirrors if there are any, and else to the registry itself.
    let mirrors: Vec<String> = registry
        .mirrors
        .endpoint
        .iter()
        .map(ToString::to_string)
        .collect();
    let host = |url: String| map! { "override_path" => url.contains("/v2/"), "url" => url, "authorization" => authorization.clone() };
    let hosts: Value = if mirrors.is_empty() {
        origin.iter().cloned().map(host).collect()
    } else {
        mirrors.into_iter().map(host).collect()
    };
    let tls = &registry.tls;
    let client = tls.cert_file.as_ref().map(|certificate| {
        vec![vec![
            Value::from(certificate),
            tls.key_file.as_deref().unwrap_or_default().into(),
        ]]
    });
    let data = map! { "server" => origin, "hosts" => hosts, "skip_verify" => tls.insecure_skip_verify, "ca" => tls.ca_file.as_ref(), "client" => client };
    let file = File::new(
        format!("/etc/containerd/certs.d/{name}/hosts.toml"),
        render("hosts.toml", data)?,
    );
    Ok(if authorization.is_some() {
        file.secret()
    } else {
        file
    })
}

pub fn daemon_json(host: &Host) -> Result<String, String> {
    let settings = &host.settings;
    let extra = match &settings.docker_extra_daemon_config {
        Some(Value::String(text)) if text.trim().starts_with('{') => Value::from_json(text),
        Some(Value::String(members)) => {
            Value::from_json(&format!("{{{}}}", members.trim().trim_end_matches(',')))
        }
        other => Ok(other.clone().unwrap_or_else(|| map! {}.into())),
    };
    let mut daemon = map! {
        "exec-opts" => vec![format!("native.cgroupdriver={}", settings.cgroup_driver)], "storage-driver" => &settings.docker_storage_driver,
        // Pods keep running while the daemon restarts.
        "live-restore" => true, "log-driver" => "json-file",
        "log-opts" => map! { "max-size" => &settings.docker_log_max_size, "max-file" => settings.docker_log_max_file.to_string() },
    };
    deep_merge(
        &mut daemon,
        extra
            .map_err(|error| format!("it is not JSON: {error}"))?
            .as_map()
            .ok_or("it should be a map")?,
    );
    Ok(Value::Map(daemon).to_pretty_json() + "\n")
}

fn docker(cluster: &Cluster, host: &Host) -> Result<Part> {
    let start = format!(
        "ExecStart=/usr/local/bin/cri-dockerd --container-runtime-endpoint {} --network-plugin cni --pod-infra-container-image {}",
        host.cri_socket(),
        sandbox_image(cluster, host)
    );
    let shim = unit(
        "cri-docker",
        "CRI for Docker",
        &["docker.service"],
        &[&[start.as_str()][..], &RUNTIME_LINES].concat(),
    )?;
    let mut part = Part {
        files: vec![shim],
        services: vec![
            service("docker", "restart", ""),
            service("cri-docker", "restart", ""),
        ],
    };
    if host.settings.manage_docker {
        part.files.push(
            File::new(DAEMON_JSON, daemon_json(host).map_err(bad_setting)?)
                .of("docker")
                .kept(),
        );
    }
    Ok(part)
}
