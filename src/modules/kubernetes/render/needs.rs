//! What a host would fetch. A bundle is filled from these lists, and is checked against them.

use std::collections::BTreeSet;

use super::addons::{self, Addon, Source};
use super::desired::Desired;
use super::{etcd, helm, packages};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::modules::kubernetes::bundle::contents::{Contents, chart_name};
use crate::modules::kubernetes::bundle::registry::full_name;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::host::{Host, is_url};
use crate::modules::kubernetes::settings::kinds::Release;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::input::digests;
use crate::modules::support::input::pieces::{Download, Package};

const HELM: &str = "/usr/local/bin/helm";

#[derive(Default)]
pub struct Software {
    pub packages: Vec<Package>,
    /// One with no path is not installed, and one with no version may stay at any.
    pub programs: Vec<Download>,
    /// The names of charts.
    pub charts: Vec<String>,
}

/// What the task `packages` installs.
pub fn of_node(cluster: &Desired, host: &Host) -> Software {
    let input = packages::input(cluster, host);
    let mut packages = input.packages;
    packages.extend(input.kernel_package.map(|name| Package::new(&name, None)));
    Software {
        packages,
        programs: input.downloads,
        charts: Vec::new(),
    }
}

pub fn of_etcd(cluster: &Desired, host: &Host) -> Software {
    if !host.is_controller() || !host.settings.manage_etcd {
        return Software::default();
    }
    let etcd = etcd::software(cluster, host);
    Software {
        packages: etcd.packages,
        programs: etcd.downloads,
        charts: Vec::new(),
    }
}

/// What the task `helm` installs. `version` is its parameter.
pub fn of_helm(host: &Host, version: Option<Version>) -> Result<Software> {
    let helm = helm::program(host, version)?;
    let program = Download {
        path: HELM.into(),
        version: if helm.keep {
            String::new()
        } else {
            helm.version
        },
        url: helm.url,
        checksum: helm.checksum,
        sums: helm.sums,
        service: String::new(),
    };
    let releases = host.settings.helm_releases.values();
    let remote = releases.filter(|it| is_url(it.repo.as_deref().unwrap_or(&it.chart)));
    Ok(Software {
        packages: Vec::new(),
        programs: vec![program],
        charts: remote.map(|release| chart_of(release)).collect(),
    })
}

/// What Cilium's installer needs to print its manifest.
pub fn of_installer(source: &Source) -> Software {
    let Source::Installer {
        url,
        version,
        charts,
    } = source
    else {
        return Software::default();
    };
    let program = Download {
        path: String::new(),
        version: String::new(),
        url: url.clone(),
        checksum: digests::of(url).map(str::to_owned),
        sums: Some(format!("{url}.sha256sum")),
        service: String::new(),
    };
    Software {
        packages: Vec::new(),
        programs: vec![program],
        charts: vec![chart_name(charts, "cilium", &version.to_string())],
    }
}

/// All that any plan installs on the host.
pub fn software(cluster: &Desired, host: &Host) -> Result<Software> {
    let mut parts = vec![of_node(cluster, host), of_etcd(cluster, host)];
    if host.is_controller() {
        parts.extend(addon_sources(cluster).iter().map(of_installer));
        if wants_tools(host) {
            parts.push(of_helm(host, None)?);
        }
    }
    let mut all = Software::default();
    for part in parts {
        all.packages.extend(part.packages);
        all.programs.extend(part.programs);
        all.charts.extend(part.charts);
    }
    Ok(all)
}

pub fn chart_of(release: &Release) -> String {
    let repository = release.repo.as_deref().unwrap_or_default();
    chart_name(
        repository,
        &release.chart,
        release.version.as_deref().unwrap_or_default(),
    )
}

/// Whether the data has a setting for the plan `kubernetes::tools`.
pub fn wants_tools(host: &Host) -> bool {
    let is_for_tools = |name: &String| name.starts_with("helm_") || name.contains("metrics_server");
    host.raw.origins.names().any(is_for_tools)
}

pub fn addons(cluster: &Desired) -> Vec<Addon> {
    let first = cluster.first();
    let mut addons = addons::network_and_dashboard(cluster, first);
    if wants_tools(first) {
        addons.push(addons::metrics_server(cluster, first));
    }
    addons
}

pub fn addon_sources(cluster: &Desired) -> Vec<Source> {
    addons(cluster)
        .into_iter()
        .flat_map(|addon| addon.sources)
        .collect()
}

/// The add-ons' manifests that are not in the project.
pub fn manifest_urls(cluster: &Desired) -> Vec<String> {
    let url = |source| match source {
        Source::Manifest(url) if is_url(&url) => Some(url),
        _ => None,
    };
    addon_sources(cluster).into_iter().filter_map(url).collect()
}

/// The version that the control plane has once this run is done.
pub fn control_plane_version(cluster: &Desired) -> Version {
    let versions = cluster
        .controllers()
        .map(|it| cluster.control_plane_version_for(it));
    versions.max().unwrap_or(cluster.version())
}

/// The registry that kubeadm is told to pull from.
fn kubeadms_registry(cluster: &Desired) -> &str {
    let settings = cluster.settings();
    let own = settings.kubeadm_extra_config.get("imageRepository");
    own.and_then(Value::as_str)
        .unwrap_or(&settings.image_repository)
}

/// The image of `kube-proxy` or of one of the static pods.
pub fn component_image(cluster: &Desired, name: &str) -> String {
    format!(
        "{}/{name}:v{}",
        kubeadms_registry(cluster),
        control_plane_version(cluster)
    )
}

/// CoreDNS's image, and its tag if the data has one.
pub fn coredns_image(cluster: &Desired) -> (String, Option<&str>) {
    let dns = cluster
        .settings()
        .kubeadm_extra_config
        .get("dns")
        .unwrap_or(&Value::Null);
    let image = match dns
        .get("imageRepository")
        .as_str()
        .unwrap_or(kubeadms_registry(cluster))
    {
        // Only upstream's registry keeps CoreDNS in a folder of its own.
        "registry.k8s.io" => "registry.k8s.io/coredns/coredns".to_owned(),
        registry => format!("{registry}/coredns"),
    };
    (image, dns.get("imageTag").as_str())
}

/// The images of the pods that any node may be given. `contents` knows what kubeadm, the manifests
/// and the charts name.
pub fn shared_images(cluster: &Desired, contents: &Contents) -> Result<BTreeSet<String>> {
    let first = cluster.first();
    let version = control_plane_version(cluster);
    // kubeadm's check before an upgrade runs the pause image on any node.
    let mut images = vec![
        pause_image(cluster, contents, version),
        first.settings.verify_image.to_string(),
    ];
    if !cluster.skips_phase("addon/kube-proxy") {
        images.push(component_image(cluster, "kube-proxy"));
    }
    if !cluster.skips_phase("addon/coredns") {
        let (image, tag) = coredns_image(cluster);
        let tag = tag
            .or(contents.kubeadms_tag(version, "coredns"))
            .or(version.coredns_tag());
        images.extend(tag.map(|tag| format!("{image}:{tag}")));
    }

    let mut charts = Vec::new();
    for source in addon_sources(cluster) {
        match &source {
            Source::Manifest(url) if is_url(url) => {
                images.extend(
                    contents
                        .file(url)
                        .into_iter()
                        .flat_map(|it| it.images.clone()),
                );
            }
            Source::Manifest(file) => {
                images.extend(manifest::images(
                    &manifest::documents(&first.files[file], file)?.into(),
                ));
            }
            Source::Installer { .. } => charts.extend(of_installer(&source).charts),
        }
    }
    charts.extend(
        first
            .settings
            .helm_releases
            .values()
            .map(|release| chart_of(release)),
    );
    for chart in charts.iter().filter_map(|name| contents.charts.get(name)) {
        images.extend(chart.images.values().flatten().cloned());
    }
    images.iter().map(|image| full_name(image)).collect()
}

/// The images that this host needs besides the shared ones.
pub fn own_images(cluster: &Desired, host: &Host, contents: &Contents) -> Result<BTreeSet<String>> {
    let settings = &host.settings;
    let mut images = vec![pause_image(cluster, contents, cluster.version_for(host))];
    images.extend(
        settings
            .containerd_sandbox_image
            .as_deref()
            .map(str::to_owned),
    );
    images.extend(settings.bundle_images.iter().map(ToString::to_string));
    if host.is_controller() {
        let version = cluster.control_plane_version_for(host);
        for name in [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ] {
            images.push(format!("{}/{name}:v{version}", kubeadms_registry(cluster)));
        }
    }
    images.iter().map(|image| full_name(image)).collect()
}

fn pause_image(cluster: &Desired, contents: &Contents, version: Version) -> String {
    let tag = contents
        .kubeadms_tag(version, "pause")
        .unwrap_or(version.pause_tag());
    format!("{}/pause:{tag}", cluster.settings().image_repository)
}
