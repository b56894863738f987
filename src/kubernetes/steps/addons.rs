//! What is applied to the cluster as a whole. A ConfigMap, `kube-system/keelbolt`, records each thing as it
//! was last applied, so a rerun downloads nothing, and what leaves the data can be removed.

use super::{Runner, errand, input};
use crate::error::{Error, Result};
use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::encryption::Stage;
use crate::kubernetes::host::{Host, is_url};
use crate::kubernetes::kubeadm::join_documents;
use crate::kubernetes::settings::kinds::Network;
use crate::kubernetes::version::Version;
use crate::kubernetes::{CONTRADICTION, manifest};
use crate::pki::x509;
use crate::plan::Context;
use crate::task::TargetResult;
use crate::value::{Map, Value, map};

/// In a record, this line parts the settings from the objects that they made.
const OBJECTS: &str = "objects:\n";
const CILIUM_CLI: &str = "https://github.com/cilium/cilium-cli/releases/download/v0.19.7";

/// A set of manifests.
pub struct Addon {
    key: &'static str,
    /// The lines of the record that decide whether it is applied again.
    pub summary: String,
    pub sources: Vec<Source>,
}

pub enum Source {
    /// A URL, or a file in the project.
    Manifest(String),
    Cilium {
        installer: String,
        version: Version,
    },
}

fn records(cluster: &Cluster) -> Value {
    cluster.api_host().and_then(|host| host.probe.records()).unwrap_or_default()
}

fn recorded_line(cluster: &Cluster, key: &str, name: &str) -> Option<String> {
    records(cluster)
        .get(key)
        .as_str()?
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        .map(str::to_owned)
}

/// What `kubeadm init` itself applies, by its record's key.
pub fn founding_records(cluster: &Cluster, host: &Host) -> Vec<(&'static str, String)> {
    let configuration = cluster.cluster_configuration(host);
    let images = map! { "imageRepository" => configuration.get("imageRepository") };
    let dns = map! { "imageRepository" => configuration.get("imageRepository"), "dns" => configuration.get("dns") };
    let stage = if cluster.exists() { cluster.settled_encryption() } else { Some(cluster.encryption_stage()) };
    let secrets = match (stage, host.settings.encrypt_secrets) {
        (Some(Stage::Writing), true) => Some("encrypted\n".to_owned()),
        (Some(Stage::Reading), false) => Some("plain\n".to_owned()),
        _ => None,
    };
    let all = [
        ("upload", Some(join_documents([configuration, cluster.kubelet_configuration(host)]))),
        (
            "kube-proxy",
            (!cluster.skips_phase("addon/kube-proxy")).then(|| join_documents([images, cluster.proxy_configuration()])),
        ),
        ("coredns", (!cluster.skips_phase("addon/coredns")).then(|| join_documents([dns]))),
        ("secrets", secrets),
    ];
    all.into_iter().filter_map(|(key, text)| Some((key, text?))).collect()
}

/// Two pod networks at once break every pod, and one cannot be swapped for another in a step.
pub fn network_switch(cluster: &Cluster) -> Option<Error> {
    let running = recorded_line(cluster, "network", "provider").filter(|name| name != "manifest")?;
    let wanted =
        cluster.settings().cni_provider.filter(|wanted| *wanted != Network::None && wanted.to_string() != running)?;
    let problem = cluster.hosts[0]
        .raw
        .problem("cni_provider", format!("it says {wanted}, but the cluster runs {running}"))
        .with_kind(CONTRADICTION);
    Some(problem.hint("migrate by the new provider's own guide, with cni_provider set to none meanwhile"))
}

pub fn has_network(cluster: &Cluster) -> bool {
    cluster.settings().cni_provider != Some(Network::None)
}

fn addon(key: &'static str, heading: String, sources: Vec<Source>, host: &Host) -> Addon {
    let line = |source: &Source| match source {
        Source::Manifest(url) if is_url(url) => format!("source: {}\n", crate::inventory::uri::without_password(url)),
        Source::Manifest(file) => format!("source: {file} (SHA-256 {})\n", x509::pin(host.files[file].as_bytes())),
        Source::Cilium { .. } => String::new(),
    };
    Addon { key, summary: heading + sources.iter().map(line).collect::<String>().as_str(), sources }
}

/// Nothing where the cluster's network is to be left as it is.
pub fn network(cluster: &Cluster, host: &Host) -> Option<Addon> {
    let settings = &host.settings;
    let running = recorded_line(cluster, "network", "provider");
    let provider = match (settings.cni_provider, &settings.cni_network_provider) {
        (Some(Network::None), _) => return None,
        (None, None) => match &running {
            Some(name) => Some(Value::from(name).decode().ok()?),
            None => Some(Network::Flannel),
        },
        (provider, _) => provider,
    };
    let kept = recorded_line(cluster, "network", "version").and_then(|version| Version::find(&version));
    let mut sources: Vec<Source> = [&settings.cni_rbac_binding, &settings.cni_network_preinstall]
        .into_iter()
        .flatten()
        .cloned()
        .map(Source::Manifest)
        .collect();
    let mut heading = format!(
        "provider: {}\nrange: {}\n",
        provider.map_or("manifest".into(), |name| name.to_string()),
        cluster.pod_ranges()
    );
    match (&settings.cni_network_provider, provider) {
        (Some(manifest), _) => sources.push(Source::Manifest(manifest.clone())),
        (None, provider) => {
            let (version, own) = provider_sources(provider?, settings.cni_provider_version.or(kept), host);
            heading += &format!("version: {version}\n");
            sources.extend(own);
        }
    }
    Some(addon("network", heading, sources, host))
}

/// The release that a new cluster gets where the data names none.
pub fn provider_version(provider: Network) -> Version {
    match provider {
        Network::Calico | Network::Tigera => Version(3, 32, 1),
        Network::Cilium => Version(1, 20, 1),
        Network::Weave => Version(2, 9, 0),
        Network::Flannel | Network::None => Version(0, 28, 9),
    }
}

/// In the order in which they are applied. Cilium publishes none.
pub fn manifest_urls(provider: Network, version: Version) -> Vec<String> {
    let calico =
        |file: &str| format!("https://raw.githubusercontent.com/projectcalico/calico/v{version}/manifests/{file}.yaml");
    match provider {
        Network::Flannel => {
            vec![format!("https://github.com/flannel-io/flannel/releases/download/v{version}/kube-flannel.yml")]
        }
        Network::Calico => vec![calico("calico")],
        Network::Tigera => {
            let definitions = match version.1 {
                ..=29 => None,
                30 | 31 => Some("operator-crds"),
                _ => Some("v1_crd_projectcalico_org"),
            };
            definitions.into_iter().chain(["tigera-operator", "custom-resources"]).map(calico).collect()
        }
        Network::Weave => {
            log::warn!("Weave Net's makers have closed; this is a fork that was last changed in 2024");
            vec![format!("https://github.com/rajch/weave/releases/download/v{version}/weave-daemonset-k8s-1.11.yaml")]
        }
        Network::Cilium | Network::None => Vec::new(),
    }
}

fn provider_sources(provider: Network, version: Option<Version>, host: &Host) -> (Version, Vec<Source>) {
    let version = version.unwrap_or(provider_version(provider));
    let usual = || format!("{CILIUM_CLI}/cilium-linux-{}.tar.gz", host.architecture().unwrap_or_default());
    let installer = host.settings.cilium_cli_source.as_ref().map_or_else(usual, ToString::to_string);
    let cilium = (provider == Network::Cilium).then_some(Source::Cilium { installer, version });
    (version, manifest_urls(provider, version).into_iter().map(Source::Manifest).chain(cilium).collect())
}

/// With no sources where it is not wanted, which removes one that was installed.
pub fn dashboard(host: &Host) -> Addon {
    let settings = &host.settings;
    let usual = || {
        format!(
            "https://raw.githubusercontent.com/kubernetes/dashboard/v{}/aio/deploy/recommended.yaml",
            settings.dashboard_version
        )
    };
    let source = settings
        .install_dashboard
        .then(|| Source::Manifest(settings.kubernetes_dashboard_url.clone().unwrap_or_else(usual)));
    addon("dashboard", String::new(), source.into_iter().collect(), host)
}

impl Addon {
    /// A controller downloads them: the operator's machine may have no route to the site's mirror.
    pub fn objects(&self, context: &Context, cluster: &Cluster, host: &Host) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for source in &self.sources {
            let ask = |job: Map| errand(context, cluster, host, job);
            let (origin, text) = match source {
                Source::Manifest(url) if is_url(url) => (url, ask(map! { "job" => "download", "url" => url })?),
                Source::Manifest(file) => (file, host.files[file].clone()),
                Source::Cilium { installer, version } => {
                    (installer, ask(map! { "job" => "cilium", "url" => installer, "version" => version.to_string() })?)
                }
            };
            let found = manifest::documents(&text, origin)?;
            if found.is_empty() {
                return Err(Error::file(origin, "the manifest is empty"));
            }
            objects.extend(found);
        }
        objects
            .iter_mut()
            .filter(|_| self.key == "network")
            .for_each(|object| manifest::set_pod_range(object, &cluster.pod_ranges()));
        Ok(objects)
    }
}

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (cluster, host) = (&*runner.cluster, runner.api_host()?);
    let (records, mut items) = (records(cluster), Vec::new());
    let record = |key: &str| records.get(key).as_str().unwrap_or_default();
    for (key, text) in
        founding_records(cluster, host).into_iter().filter(|(key, text)| cluster.exists() && record(key) != text)
    {
        let resource = match key {
            "upload" => "the cluster's stored configuration",
            "secrets" => "every Secret in etcd",
            other => other,
        };
        items.push(map! { "resource" => resource, "action" => "update", "key" => key, "old" => record(key), "new" => text, "job" => key });
    }
    for addon in network(cluster, host).into_iter().chain([dashboard(host)]) {
        let (before, held) = record(addon.key).split_once(OBJECTS).unwrap_or_default();
        if before == addon.summary {
            continue;
        }
        if addon.key == "dashboard" && !addon.sources.is_empty() {
            log::warn!(
                "the Kubernetes dashboard is archived upstream, and gets no security fixes; upstream points to Headlamp"
            );
        }
        let objects = if runner.noop() { Vec::new() } else { addon.objects(runner.call.context, cluster, host)? };
        let references: Vec<String> = objects.iter().map(manifest::reference).collect();
        // Deleting a definition or a namespace would take users' own objects with it.
        let is_safe = |line: &&str| {
            addon.sources.is_empty()
                || !["CustomResourceDefinition", "Namespace"].iter().any(|kind| line.contains(&format!(" {kind} - ")))
        };
        let obsolete = held
            .lines()
            .filter(|line| !references.iter().any(|kept| kept == line))
            .filter(is_safe)
            .filter_map(manifest::dereference);
        items.push(map! {
            "resource" => if addon.key == "network" { "the pod network" } else { "the dashboard" }, "key" => addon.key,
            "action" => if addon.sources.is_empty() { "delete" } else { "apply" }, "old" => before, "new" => &addon.summary,
            "objects" => format!("{OBJECTS}{}\n", references.join("\n")), "obsolete" => manifest::stream(obsolete), "manifest" => manifest::stream(objects),
        });
    }
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let input = |cluster: &Cluster, host: &Host| {
        let mut input = input::base(host);
        input.extend(map! { "items" => items.clone(), "config" => cluster.kubeadm_file(host, None) });
        Ok(input)
    };
    let results = runner.together(&[host], input);
    runner.refresh(&results, false).map(|()| results)
}
