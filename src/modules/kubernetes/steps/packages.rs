//! The packages and downloads that a node needs.

use super::Runner;
use super::input::{self, chosen_version, package};
use crate::base::error::Result;
use crate::base::value::{Map, With, map};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::{Method, ProxyMode, Runtime, Selinux};
use crate::modules::kubernetes::version::{self, Version};
use crate::modules::support::input::Download;

/// Nothing restarts here. A runtime that was replaced is restarted by `config`, a host at a time.
pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let results = runner.together(&runner.hosts(), input);
    runner.conclude(results, false)
}

pub fn containerd_version(host: &Host) -> Version {
    let settings = &host.settings;
    let file = settings
        .containerd_source
        .as_deref()
        .or(settings.containerd_archive.as_deref());
    chosen_version(
        settings.containerd_version,
        file,
        host.probe.downloaded_version("containerd"),
        version::CONTAINERD,
    )
}

/// A host keeps the runc that was downloaded to it, unless that lets containers escape and hides a package's, which may be patched.
fn runc_version(host: &Host) -> Version {
    let hides_a_package = host.probe.packaged_version("runc").is_some();
    let is_harmful = |version: &Version| hides_a_package && *version < version::OLDEST_SAFE_RUNC;
    let kept = host
        .probe
        .downloaded_version("runc")
        .filter(|version| host.settings.runc_source.is_some() || !is_harmful(version));
    chosen_version(
        host.settings.runc_version,
        host.settings.runc_source.as_deref(),
        kept,
        version::RUNC,
    )
}

pub fn downloads(host: &Host) -> Vec<Map> {
    let (settings, arch) = (&host.settings, host.architecture().unwrap_or_default());
    match (
        settings.container_runtime,
        settings.containerd_install_method,
    ) {
        (Runtime::Containerd, Method::Package) => Vec::new(),
        (Runtime::Containerd, Method::Archive) => {
            let version = containerd_version(host);
            let containerd = Download {
                path: "/usr/local/bin/containerd",
                repository: "containerd/containerd",
                names: (
                    format!("containerd-{version}-linux-{arch}.tar.gz"),
                    Some("{file}.sha256sum".into()),
                ),
                version,
                archive: settings.containerd_archive.as_deref(),
                source: settings.containerd_source.as_deref(),
                checksum: settings.containerd_archive_checksum.as_deref(),
                service: "containerd",
            };
            let runc = Download {
                path: "/usr/local/sbin/runc",
                repository: "opencontainers/runc",
                version: runc_version(host),
                names: (format!("runc.{arch}"), Some("runc.sha256sum".into())),
                archive: None,
                source: settings.runc_source.as_deref(),
                checksum: settings.runc_source_checksum.as_deref(),
                service: "",
            };
            vec![containerd.input(), runc.input()]
        }
        (Runtime::Docker, _) => {
            let (source, installed) = (
                settings.cri_dockerd_source.as_ref(),
                host.probe.downloaded_version("cri-dockerd"),
            );
            let version = chosen_version(
                settings.cri_dockerd_version,
                source.map(|url| &**url),
                installed,
                version::CRI_DOCKERD,
            );
            let shim = Download {
                path: "/usr/local/bin/cri-dockerd",
                repository: "Mirantis/cri-dockerd",
                names: (format!("cri-dockerd-{version}.{arch}.tgz"), None),
                version,
                archive: None,
                source: source.map(|url| &**url),
                checksum: settings.cri_dockerd_checksum.as_deref(),
                service: "cri-docker",
            };
            vec![shim.input()]
        }
    }
}

pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let (settings, debian) = (&host.settings, host.is_debian());
    let version = cluster.package_version(host);
    let mut packages: Vec<Map> = ["kubelet", "kubeadm", "kubectl"]
        .map(|name| package(name, Some(&version), ""))
        .into();
    match settings.container_runtime {
        Runtime::Docker if settings.manage_docker => packages.push(package(
            &settings.docker_package_name,
            settings.docker_version.as_deref(),
            "docker",
        )),
        Runtime::Containerd if settings.containerd_install_method == Method::Package => {
            let version = settings
                .containerd_version
                .map(|version| version.to_string());
            packages.push(package(
                &settings.containerd_package_name,
                version.as_deref(),
                "containerd",
            ));
        }
        _ => {}
    }
    let helpers: [(bool, &[&str]); 7] = [
        (
            debian,
            &["curl", "ca-certificates", "conntrack", "iproute2", "kmod"],
        ),
        (
            !debian,
            &["tar", "diffutils", "conntrack-tools", "iproute", "kmod"],
        ),
        (
            !debian && settings.selinux_mode == Selinux::Enforcing,
            &["container-selinux"],
        ),
        (
            settings.proxy_mode == Some(ProxyMode::Ipvs),
            &["ipset", "ipvsadm"],
        ),
        (
            settings.proxy_mode == Some(ProxyMode::Nftables),
            &["nftables"],
        ),
        (cluster.runs_proxy(host), &["haproxy"]),
        (cluster.runs_keepalived(host), &["keepalived"]),
    ];
    packages.extend(
        helpers
            .into_iter()
            .filter(|(needed, _)| *needed)
            .flat_map(|(_, names)| names)
            .map(|name| package(name, None, "")),
    );
    Ok(input::online(cluster, host)
        .with(map! { "packages" => packages, "downloads" => downloads(host), "pin" => settings.pin_packages }))
}
