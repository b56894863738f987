//! What is applied to the cluster as a whole: the add-ons, and the parts that kubeadm applies.

use super::desired::Desired;
use super::encryption;
use super::kubeadm::{self, yaml_stream};
use crate::base::pki::sha256;
use crate::base::value::{Value, With, map};
use crate::engine::inventory::uri;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::networks::{self, PodNetwork};
use crate::modules::kubernetes::observe::host::{Host, is_url};
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::platform;

/// The line of a pod network's record that says that its manifest was given the nodes' addresses.
const NODE_ADDRESS: &str = "preferred address: the node's\n";
const CILIUM_CHARTS: &str = "https://helm.cilium.io";
const METRICS_SERVER_VERSION: Version = Version::new(0, 8, 1);

#[derive(Clone, Copy, PartialEq)]
pub enum AddonKind {
    Network,
    Dashboard,
    MetricsServer,
}

impl AddonKind {
    /// The key of its record.
    pub fn key(self) -> &'static str {
        match self {
            AddonKind::Network => "network",
            AddonKind::Dashboard => "dashboard",
            AddonKind::MetricsServer => "metrics-server",
        }
    }

    /// What a change calls it.
    pub fn title(self) -> &'static str {
        match self {
            AddonKind::Network => "the pod network",
            AddonKind::Dashboard => "the dashboard",
            AddonKind::MetricsServer => "metrics-server",
        }
    }
}

/// A set of manifests. One with no sources is not wanted, and is removed if it was installed.
pub struct Addon {
    pub kind: AddonKind,
    /// The lines of its record that decide whether it is applied again.
    pub settings: String,
    pub sources: Vec<Source>,
}

pub enum Source {
    /// A URL, or a file in the project.
    Manifest(String),
    /// A program that prints the manifest of this version, from a chart in a Helm repository.
    Installer {
        url: String,
        version: Version,
        charts: String,
    },
}

/// A thing that has a record and no manifest. The task `kube_addons` has a job for each.
#[derive(Clone, Copy, PartialEq)]
pub enum Builtin {
    StoredConfiguration,
    KubeProxy,
    CoreDns,
    Secrets,
    /// The note that the site runs the pod network itself.
    NoNetwork,
}

impl Builtin {
    /// The key of its record, which is also the name of its job.
    pub fn key(self) -> &'static str {
        match self {
            Builtin::StoredConfiguration => "upload",
            Builtin::KubeProxy => "kube-proxy",
            Builtin::CoreDns => "coredns",
            Builtin::Secrets => "secrets",
            Builtin::NoNetwork => AddonKind::Network.key(),
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Builtin::StoredConfiguration => "the cluster's stored configuration",
            Builtin::Secrets => "every Secret in etcd",
            Builtin::NoNetwork => "the record of the pod network",
            Builtin::KubeProxy | Builtin::CoreDns => self.key(),
        }
    }

    /// The objects that kubeadm makes for it, given the ClusterConfiguration. Only their absence is
    /// mended: kubeadm restores none of their fields, and sites do edit CoreDNS's.
    pub fn objects(self, configuration: &Value) -> &'static [&'static str] {
        let is_enabled = |name: &str| !configuration.get(name).get("disabled").is_true();
        match self {
            Builtin::CoreDns if is_enabled("dns") => &[
                "apps/v1 Deployment kube-system coredns",
                "v1 Service kube-system kube-dns",
                "v1 ConfigMap kube-system coredns",
            ],
            Builtin::KubeProxy if is_enabled("proxy") => &[
                "apps/v1 DaemonSet kube-system kube-proxy",
                "v1 ConfigMap kube-system kube-proxy",
            ],
            _ => &[],
        }
    }
}

/// The record of each thing that `kubeadm init` itself applies.
pub fn kubeadm_records(cluster: &Desired, host: &Host) -> Vec<(Builtin, String)> {
    let configuration = kubeadm::cluster_configuration(cluster, host);
    let images = map! { "imageRepository" => configuration.get("imageRepository") };
    let dns = images
        .clone()
        .with(map! { "dns" => configuration.get("dns") });

    let stored = yaml_stream([configuration, kubeadm::kubelet_configuration(cluster, host)]);
    let mut records = vec![(Builtin::StoredConfiguration, stored)];
    if !cluster.skips_phase("addon/kube-proxy") {
        let proxy = kubeadm::proxy_configuration(cluster.settings());
        records.push((Builtin::KubeProxy, yaml_stream([images, proxy])));
    }
    if !cluster.skips_phase("addon/coredns") {
        records.push((Builtin::CoreDns, yaml_stream([dns])));
    }
    records.extend(encryption::record(cluster).map(|text| (Builtin::Secrets, text)));
    records
}

impl Addon {
    /// `settings` gets a line for each manifest, so that another URL or an edited file is a change.
    fn new(kind: AddonKind, mut settings: String, sources: Vec<Source>, host: &Host) -> Addon {
        for source in &sources {
            match source {
                Source::Manifest(url) if is_url(url) => {
                    settings += &format!("source: {}\n", uri::without_password(url));
                }
                Source::Manifest(file) => {
                    let digest = sha256(host.files[file].as_bytes());
                    settings += &format!("source: {file} (SHA-256 {digest})\n");
                }
                Source::Installer { .. } => {}
            }
        }
        Addon {
            kind,
            settings,
            sources,
        }
    }

    fn unwanted(kind: AddonKind) -> Addon {
        Addon {
            kind,
            settings: String::new(),
            sources: Vec::new(),
        }
    }

    pub fn sends_from_node_address(&self) -> bool {
        self.settings.contains(NODE_ADDRESS)
    }

    /// Fits one of the add-on's objects to this cluster.
    pub fn adapt(&self, object: &mut Value, cluster: &Desired, host: &Host) {
        match self.kind {
            AddonKind::Network => {
                networks::set_pod_ranges(object, &cluster.pod_ranges().0);
                if self.sends_from_node_address() {
                    networks::use_node_address(object);
                }
            }
            AddonKind::MetricsServer if !kubeadm::has_signed_kubelet(cluster, host) => {
                manifest::add_flag(object, "metrics-server", "--kubelet-insecure-tls");
            }
            AddonKind::MetricsServer | AddonKind::Dashboard => {}
        }
    }
}

/// The name of the pod network in the cluster's record, which may also be `none` or `manifest`.
pub fn recorded_provider(survey: &Survey) -> Option<&str> {
    survey
        .records()
        .setting(AddonKind::Network.key(), "provider")
}

pub fn recorded_version(survey: &Survey, kind: AddonKind) -> Option<Version> {
    Version::find(survey.records().setting(kind.key(), "version")?)
}

/// Nothing where the cluster's pod network is to be left as it is.
pub fn network(cluster: &Desired, host: &Host) -> Option<Addon> {
    let settings = &host.settings;
    let provider = match (settings.cni_provider, &settings.cni_network_provider) {
        (Some(given), _) => Some(given.row()?),
        (None, Some(_manifest)) => None,
        (None, None) => match recorded_provider(cluster) {
            Some(name) => Some(PodNetwork::named(name)?),
            None => Some(PodNetwork::default_row()),
        },
    };
    let name = provider.map_or("manifest", |row| row.name);
    let mut record = format!("provider: {name}\nrange: {}\n", cluster.pod_ranges());
    let mut sources = Vec::new();
    for manifest in [
        &settings.cni_rbac_binding,
        &settings.cni_network_preinstall,
        &settings.cni_network_provider,
    ] {
        sources.extend(manifest.clone().map(Source::Manifest));
    }
    if settings.cni_network_provider.is_none()
        && let Some(row) = provider
    {
        let version = settings
            .cni_provider_version
            .or(recorded_version(cluster, AddonKind::Network))
            .unwrap_or(row.default_version);
        record += &format!("version: {version}\n");
        sources.extend(row.manifest_urls(version).into_iter().map(Source::Manifest));
        if let Some(default_url) = row.installer {
            let url = match &settings.cilium_cli_source {
                Some(url) => url.to_string(),
                None => default_url(host.architecture().unwrap_or_default()),
            };
            let charts = settings.cilium_chart_repository.as_deref();
            let charts = charts.unwrap_or(CILIUM_CHARTS).trim_end_matches('/').into();
            sources.push(Source::Installer {
                url,
                version,
                charts,
            });
        }
    }
    let mut addon = Addon::new(AddonKind::Network, record, sources, host);
    if needs_node_address(cluster, host, &addon) {
        addon.settings += NODE_ADDRESS;
    }
    Some(addon)
}

/// A running network whose nodes all chose their own addresses anyway is not restarted for this
/// alone.
fn needs_node_address(cluster: &Desired, host: &Host, addon: &Addon) -> bool {
    // With two ranges, flannel finds an interface only by its IPv4 address.
    if cluster.is_dual_stack() && host.address.is_ipv6() {
        return false;
    }
    let is_unchanged = cluster.records().addon(addon.kind.key()).settings == addon.settings;
    let chose_another = |node: &Node| {
        let is_own = |address| node.addresses.contains(address);
        !node.announced.is_empty() && !node.announced.iter().any(is_own)
    };
    let would_choose_another = |host: &Host| {
        let default = platform::default_address(&host.facts);
        !host.joined() && default.is_some_and(|address| address != host.address)
    };
    !is_unchanged
        || cluster.known_nodes().iter().any(chose_another)
        || cluster.targets().any(would_choose_another)
}

pub fn dashboard(host: &Host) -> Addon {
    let settings = &host.settings;
    if !settings.install_dashboard {
        return Addon::unwanted(AddonKind::Dashboard);
    }
    let source = settings
        .kubernetes_dashboard_url
        .clone()
        .unwrap_or_else(|| {
            let repository = "https://raw.githubusercontent.com/kubernetes-retired/dashboard";
            format!(
                "{repository}/v{}/aio/deploy/recommended.yaml",
                settings.dashboard_version
            )
        });
    Addon::new(
        AddonKind::Dashboard,
        String::new(),
        vec![Source::Manifest(source)],
        host,
    )
}

/// The add-ons that the task `kube_addons` looks after.
pub fn network_and_dashboard(cluster: &Desired, host: &Host) -> Vec<Addon> {
    let mut addons = Vec::from_iter(network(cluster, host));
    addons.push(dashboard(host));
    addons
}

pub fn metrics_server(cluster: &Desired, host: &Host) -> Addon {
    let kind = AddonKind::MetricsServer;
    let settings = &host.settings;
    if !settings.install_metrics_server {
        return Addon::unwanted(kind);
    }
    let mut record = String::new();
    let source = match &settings.metrics_server_url {
        Some(source) => source.clone(),
        None => {
            let version = settings
                .metrics_server_version
                .or(recorded_version(cluster, kind))
                .unwrap_or(METRICS_SERVER_VERSION);
            record += &format!("version: {version}\n");
            let releases = "https://github.com/kubernetes-sigs/metrics-server/releases";
            format!("{releases}/download/v{version}/components.yaml")
        }
    };
    let verifies = kubeadm::has_signed_kubelet(cluster, host);
    record += &format!("verifies kubelets: {verifies}\n");
    Addon::new(kind, record, vec![Source::Manifest(source)], host)
}
