//! The pod network: which one a cluster runs or gets, and where its manifests are.

use super::addons::{Addon, Source, addon, recorded_line};
use crate::base::error::Error;
use crate::base::value::Value;
use crate::modules::kubernetes::CONTRADICTION;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::Network;
use crate::modules::kubernetes::version::Version;

const CILIUM_CLI: &str = "https://github.com/cilium/cilium-cli/releases/download/v0.19.7";

/// Nothing if it came from a manifest with no name, or if the API does not answer.
pub fn running_provider(cluster: &Cluster) -> Option<Network> {
    Value::from(recorded_line(cluster, "network", "provider")?)
        .decode()
        .ok()
}

/// Two pod networks at once break every pod, and one cannot be swapped for another in a step.
pub fn switch(cluster: &Cluster) -> Option<Error> {
    let running = recorded_line(cluster, "network", "provider")
        .filter(|name| name != "manifest" && name != "none")?;
    let wanted = cluster
        .settings()
        .cni_provider
        .filter(|wanted| *wanted != Network::None && wanted.to_string() != running)?;
    let problem = cluster.hosts[0]
        .raw
        .problem(
            "cni_provider",
            format!("it says {wanted}, but the cluster runs {running}"),
        )
        .with_kind(CONTRADICTION);
    Some(
        problem.hint(
            "migrate by the new provider's own guide, with cni_provider set to none meanwhile",
        ),
    )
}

pub fn has_network(cluster: &Cluster) -> bool {
    cluster.settings().cni_provider != Some(Network::None)
}

/// Nothing where the cluster's network is to be left as it is.
pub fn wanted(cluster: &Cluster, host: &Host) -> Option<Addon> {
    let settings = &host.settings;
    let running = recorded_line(cluster, "network", "provider");
    let provider = match (settings.cni_provider, &settings.cni_network_provider) {
        (Some(Network::None), _) => return None,
        (None, None) => match &running {
            Some(_) => {
                Some(running_provider(cluster).filter(|provider| *provider != Network::None)?)
            }
            None => Some(Network::Flannel),
        },
        (provider, _) => provider,
    };
    let kept =
        recorded_line(cluster, "network", "version").and_then(|version| Version::find(&version));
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
            let (version, own) =
                provider_sources(provider?, settings.cni_provider_version.or(kept), host);
            heading += &format!("version: {version}\n");
            sources.extend(own);
        }
    }
    Some(addon(
        ["network", "the pod network"],
        heading,
        sources,
        host,
    ))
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
    let calico = |file: &str| {
        format!(
            "https://raw.githubusercontent.com/projectcalico/calico/v{version}/manifests/{file}.yaml"
        )
    };
    match provider {
        Network::Flannel => {
            vec![format!(
                "https://github.com/flannel-io/flannel/releases/download/v{version}/kube-flannel.yml"
            )]
        }
        Network::Calico => vec![calico("calico")],
        Network::Tigera => {
            let definitions = match version.1 {
                ..=29 => None,
                30 | 31 => Some("operator-crds"),
                _ => Some("v1_crd_projectcalico_org"),
            };
            definitions
                .into_iter()
                .chain(["tigera-operator", "custom-resources"])
                .map(calico)
                .collect()
        }
        Network::Weave => {
            log::warn!(
                "Weave Net's makers have closed; this is a fork that was last changed in 2024"
            );
            vec![format!(
                "https://github.com/rajch/weave/releases/download/v{version}/weave-daemonset-k8s-1.11.yaml"
            )]
        }
        Network::Cilium | Network::None => Vec::new(),
    }
}

fn provider_sources(
    provider: Network,
    version: Option<Version>,
    host: &Host,
) -> (Version, Vec<Source>) {
    let version = version.unwrap_or(provider_version(provider));
    let usual = || {
        format!(
            "{CILIUM_CLI}/cilium-linux-{}.tar.gz",
            host.architecture().unwrap_or_default()
        )
    };
    let installer = host
        .settings
        .cilium_cli_source
        .as_ref()
        .map_or_else(usual, ToString::to_string);
    let cilium = (provider == Network::Cilium).then_some(Source::Cilium { installer, version });
    (
        version,
        manifest_urls(provider, version)
            .into_iter()
            .map(Source::Manifest)
            .chain(cilium)
            .collect(),
    )
}
