//! Settings that the chosen pod network cannot work with.

use crate::base::error::Error;
use crate::engine::inventory::uri;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::addons::{self, AddonKind};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::peers;
use crate::modules::kubernetes::settings::kinds::Network;

const LONGEST_CILIUM_NAME: usize = 32;

pub fn problems(cluster: &Desired) -> Vec<Error> {
    [provider_and_manifest(cluster.first()), provider(cluster)].concat()
}

fn provider_and_manifest(host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let mut problems = Vec::new();
    if settings.cni_network_provider.is_none() {
        return problems;
    }
    if matches!(settings.cni_provider, Some(Network::None)) {
        problems.push(host.raw.problem(
            "cni_provider",
            "it is none, but cni_network_provider names a manifest",
        ));
    }
    if settings.cni_provider_version.is_some() {
        let why = "cni_network_provider names the manifest, so no version can be chosen";
        problems.push(host.raw.problem("cni_provider_version", why));
    }
    problems
}

/// What the named pod network cannot do with the manifests that it ships.
fn provider(cluster: &Desired) -> Vec<Error> {
    let raw = &cluster.first().raw;
    let settings = cluster.settings();
    let mut problems = Vec::new();
    let Some(network) = peers::pod_network(cluster).and_then(Network::row) else {
        return problems;
    };
    if settings.cni_network_provider.is_some() {
        return problems;
    }
    if let Some(warning) = network.warning {
        log::warn!("{warning}");
    }
    let name = network.name;
    if cluster.has_ipv6_pods() && !network.takes_ipv6 && !cluster.exists() {
        let why = format!("it has an IPv6 range, and {name}'s own manifest is for IPv4 only");
        problems.push(raw.problem("cni_pod_cidr", why).hint(
            "choose flannel, or name a manifest that is set up for IPv6 in cni_network_provider",
        ));
    }
    if network.installer.is_some() {
        problems.extend(cilium(cluster));
    }
    problems
}

fn cilium(cluster: &Desired) -> Vec<Error> {
    let raw = &cluster.first().raw;
    let settings = cluster.settings();
    let mut problems = Vec::new();
    if cluster.name().len() > LONGEST_CILIUM_NAME {
        let why = format!("Cilium takes a name of at most {LONGEST_CILIUM_NAME} characters");
        problems.push(raw.problem("kubernetes_cluster_name", why));
    }
    let charts = settings.cilium_chart_repository.as_deref();
    if charts.is_some_and(|url| uri::without_password(url) != url) {
        let why = "it has a password, which Cilium's installer would get on its command line";
        problems.push(raw.problem("cilium_chart_repository", why));
    }
    if let Some(wanted) = settings.cni_provider_version
        && let Some(running) = addons::recorded_version(cluster, AddonKind::Network)
        && wanted.minor.abs_diff(running.minor) > 1
    {
        let why = format!("Cilium {running} is running, and moves only one minor at a time");
        problems.push(raw.problem("cni_provider_version", why));
    }
    problems
}
