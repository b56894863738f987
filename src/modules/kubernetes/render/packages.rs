//! The packages and downloads that a node needs.

use serde::Serialize;

use super::desired::Desired;
use super::input::{Fetch, choose_version};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::settings::kinds::{Method, ProxyMode, Runtime, Selinux};
use crate::modules::kubernetes::version::{self, Version};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::{Download, GithubRelease, Package};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PackagesInput {
    wait_timeout: u32,
    #[serde(flatten)]
    fetch: Fetch,
    pub packages: Vec<Package>,
    /// The package that has the running kernel's `br_netfilter`, if the host lacks that module.
    pub kernel_package: Option<String>,
    pub downloads: Vec<Download>,
    /// Whether Kubernetes' packages are held at their version.
    pin: bool,
}

impl TaskInput for PackagesInput {
    const TASK: &str = "kubernetes::packages";
}

/// The packages that `packages.sh` updates along with the kubelet, where a repository has them.
pub const KUBELET_FOLLOWERS: [&str; 2] = ["cri-tools", "kubernetes-cni"];

pub fn input(cluster: &Desired, host: &Host) -> PackagesInput {
    let version = cluster.package_version_for(host);
    let mut packages = Vec::new();
    for name in ["kubelet", "kubeadm", "kubectl"] {
        packages.push(Package::new(name, Some(&version)));
    }
    packages.extend(runtime_package(&host.settings));
    for name in helper_packages(cluster, host) {
        packages.push(Package::new(name, None));
    }
    PackagesInput {
        wait_timeout: host.settings.wait_timeout,
        fetch: Fetch::of(cluster, host),
        packages,
        kernel_package: kernel_package(host),
        downloads: runtime_downloads(host),
        pin: host.settings.pin_packages,
    }
}

fn kernel_package(host: &Host) -> Option<String> {
    let system = &host.probe.system;
    let is_needed = system.lacks_br_netfilter && host.settings.manage_kernel_modules;
    // The package's bare name would bring the modules of a newer kernel.
    let name = format!("kernel-modules-extra-{}", system.kernel_release);
    (is_needed && !host.is_debian()).then_some(name)
}

fn runtime_package(settings: &Settings) -> Option<Package> {
    match settings.container_runtime {
        Runtime::Docker if settings.manage_docker => {
            let version = settings.docker_version.as_deref();
            Some(Package::new(&settings.docker_package_name, version).restarts("docker"))
        }
        Runtime::Containerd if settings.containerd_install_method == Method::Package => {
            let version = settings
                .containerd_version
                .map(|version| version.to_string());
            Some(
                Package::new(&settings.containerd_package_name, version.as_deref())
                    .restarts("containerd"),
            )
        }
        Runtime::Docker | Runtime::Containerd => None,
    }
}

/// What kubeadm, kube-proxy, the API endpoint and the tasks themselves need.
fn helper_packages(cluster: &Desired, host: &Host) -> Vec<&'static str> {
    let mut names = Vec::new();
    if host.is_debian() {
        names.extend(["curl", "ca-certificates", "conntrack", "iproute2", "kmod"]);
        // Without the package's parser, containerd confines nothing, and does not say so.
        if host.probe.system.has_apparmor {
            names.push("apparmor");
        }
    } else {
        names.extend(["tar", "diffutils", "conntrack-tools", "iproute", "kmod"]);
        if host.settings.selinux_mode == Selinux::Enforcing {
            names.push("container-selinux");
        }
        // On Debian it comes with the package `ca-certificates`.
        let safeguards = cluster.safeguards(host);
        let has_scheduled_job = safeguards.signs_kubelets
            || safeguards.renews_certificates
            || safeguards.backup_schedule.is_some();
        if host.is_controller() && has_scheduled_job {
            names.push("openssl");
        }
    }
    match host.settings.proxy_mode {
        Some(ProxyMode::Ipvs) => names.extend(["ipset", "ipvsadm"]),
        Some(ProxyMode::Nftables) => names.push("nftables"),
        Some(ProxyMode::Iptables) | None => {}
    }
    if cluster.runs_proxy(host) {
        names.push("haproxy");
    }
    if cluster.runs_keepalived(host) {
        names.push("keepalived");
    }
    names
}

pub fn runtime_downloads(host: &Host) -> Vec<Download> {
    match (
        host.settings.container_runtime,
        host.settings.containerd_install_method,
    ) {
        (Runtime::Containerd, Method::Package) => Vec::new(),
        (Runtime::Containerd, Method::Archive) => vec![containerd(host), runc(host)],
        (Runtime::Docker, _) => vec![cri_dockerd(host)],
    }
}

pub fn containerd_version(host: &Host) -> Version {
    let settings = &host.settings;
    let file = settings
        .containerd_source
        .as_deref()
        .or(settings.containerd_archive.as_deref());
    let installed = host.probe.runtime.downloaded(Program::Containerd);
    choose_version(
        settings.containerd_version,
        file,
        installed,
        version::CONTAINERD,
    )
}

fn containerd(host: &Host) -> Download {
    let settings = &host.settings;
    let version = containerd_version(host);
    let architecture = host.architecture().unwrap_or_default();
    let release = GithubRelease {
        path: "/usr/local/bin/containerd",
        repository: "containerd/containerd",
        version,
        default_file: format!("containerd-{version}-linux-{architecture}.tar.gz"),
        sums_file: Some("{file}.sha256sum"),
        archive: settings.containerd_archive.as_deref(),
        source: settings.containerd_source.as_deref(),
        checksum: settings.containerd_archive_checksum.as_deref(),
        service: "containerd",
    };
    release.download()
}

/// A host keeps the runc that was downloaded to it. The exception is a runc that lets containers
/// escape and that hides a package's, which may be patched.
fn runc_version(host: &Host) -> Version {
    let settings = &host.settings;
    let mut installed = host.probe.runtime.downloaded(Program::Runc);
    let is_unsafe = installed.is_some_and(|version| version < version::OLDEST_SAFE_RUNC);
    let hides_a_package = host.probe.runtime.packaged(Program::Runc).is_some();
    if is_unsafe && hides_a_package && settings.runc_source.is_none() {
        installed = None;
    }
    choose_version(
        settings.runc_version,
        settings.runc_source.as_deref(),
        installed,
        version::RUNC,
    )
}

fn runc(host: &Host) -> Download {
    let release = GithubRelease {
        path: "/usr/local/sbin/runc",
        repository: "opencontainers/runc",
        version: runc_version(host),
        default_file: format!("runc.{}", host.architecture().unwrap_or_default()),
        sums_file: Some("runc.sha256sum"),
        archive: None,
        source: host.settings.runc_source.as_deref(),
        checksum: host.settings.runc_source_checksum.as_deref(),
        service: "",
    };
    release.download()
}

fn cri_dockerd(host: &Host) -> Download {
    let settings = &host.settings;
    let source = settings.cri_dockerd_source.as_deref();
    let installed = host.probe.runtime.downloaded(Program::CriDockerd);
    let version = choose_version(
        settings.cri_dockerd_version,
        source,
        installed,
        version::CRI_DOCKERD,
    );
    let architecture = host.architecture().unwrap_or_default();
    let release = GithubRelease {
        path: "/usr/local/bin/cri-dockerd",
        repository: "Mirantis/cri-dockerd",
        version,
        default_file: format!("cri-dockerd-{version}.{architecture}.tgz"),
        sums_file: None,
        archive: None,
        source,
        checksum: settings.cri_dockerd_checksum.as_deref(),
        service: "cri-docker",
    };
    release.download()
}
