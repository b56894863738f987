//! The settings that kubetool writes beside the keys.

use std::net::IpAddr;

use super::Inputs;
use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::networks::{DEFAULT_POD_RANGE, PodNetwork};
use crate::modules::kubernetes::observe::host::is_url;
use crate::modules::kubernetes::settings::kinds::{Endpoint, Network, Runtime, Url};
use crate::modules::kubernetes::version::{self, Version};

/// Returns the settings for the shared file. A null removes its setting. `current` gives the value
/// that a setting has now, which it keeps unless the inputs give another.
pub fn settings(inputs: &Inputs, current: impl Fn(&str) -> Option<Value>) -> Result<Map> {
    let version = kubernetes_version(inputs, current("kubernetes_version"))?;
    let runtime = match inputs.get::<Runtime>("CONTAINER_RUNTIME")? {
        Some(runtime) => runtime.to_string().into(),
        None => current("container_runtime").unwrap_or(Runtime::Containerd.to_string().into()),
    };
    let dashboard = match inputs.get::<bool>("INSTALL_DASHBOARD")? {
        Some(wanted) => wanted.into(),
        None => current("install_dashboard").unwrap_or(false.into()),
    };
    let mut settings = map! {
        "kubernetes_version" => version.to_string(),
        "kubernetes_package_version" => version.to_string(),
        "container_runtime" => runtime,
        "install_dashboard" => dashboard,
    };
    settings.extend(addresses(inputs)?);
    settings.extend(network(inputs, &current)?);
    Ok(settings)
}

fn kubernetes_version(inputs: &Inputs, current: Option<Value>) -> Result<Version> {
    let given = inputs.get::<Version>("VERSION")?;
    let current = current.and_then(|version| version.decode().ok());
    let version = given.or(current).unwrap_or(version::KUBERNETES);
    if version < version::OLDEST_KUBERNETES {
        let oldest = version::OLDEST_KUBERNETES.series();
        let problem = format!(
            "{version} is past its end of life and cannot be installed; use {oldest} or later"
        );
        return Err(inputs.problem("VERSION", problem));
    }
    Ok(version)
}

/// The settings for those addresses that the inputs give.
fn addresses(inputs: &Inputs) -> Result<Map> {
    let mut settings = Map::new();
    for (variable, name) in [
        ("ETCD_IP", "etcd_ip"),
        ("KUBE_API_ADVERTISE_ADDRESS", "kube_api_advertise_address"),
    ] {
        let Some(text) = inputs.text(variable) else {
            continue;
        };
        if !text.contains("%{") && text.parse::<IpAddr>().is_err() {
            return Err(inputs.problem(
                variable,
                "it takes an address, or a fact such as %{facts.networking.ip}",
            ));
        }
        settings.insert(name.into(), text.into());
    }
    if let Some(address) = inputs.get::<Endpoint>("CONTROLLER_ADDRESS")? {
        settings.insert("controller_address".into(), address.to_string().into());
    }
    Ok(settings)
}

/// The settings of the pod network, if the inputs give one: by its name, or by its manifest's URL.
fn network(inputs: &Inputs, current: &impl Fn(&str) -> Option<Value>) -> Result<Map> {
    let Some(given) = inputs.text("CNI_PROVIDER") else {
        return Ok(Map::new());
    };
    // The nulls remove what an earlier network has left in the file.
    let mut settings = map! {
        "cni_provider" => Value::Null,
        "cni_provider_version" => Value::Null,
        "cni_rbac_binding" => Value::Null,
        "cni_network_preinstall" => Value::Null,
        "cni_network_provider" => Value::Null,
        "cni_pod_cidr" => current("cni_pod_cidr").unwrap_or_else(|| DEFAULT_POD_RANGE.into()),
    };
    if is_url(given) {
        let url = inputs.get::<Url>("CNI_PROVIDER")?;
        settings.insert("cni_network_provider".into(), url.as_ref().into());
    } else if let Some(provider) = inputs.get::<Network>("CNI_PROVIDER")? {
        settings.insert("cni_provider".into(), provider.to_string().into());
        if let Network::Named(network) = provider {
            let version = network_version(inputs, network)?;
            settings.extend(network_sources(network, version));
        }
    }
    Ok(settings)
}

/// Returns the version of the pod network that the inputs give, or else the default. The default
/// also replaces a version that is far older, because the old examples name releases from 2019.
fn network_version(inputs: &Inputs, network: &PodNetwork) -> Result<Version> {
    let default = network.default_version;
    let Some(text) = inputs.text("CNI_PROVIDER_VERSION") else {
        return Ok(default);
    };
    let Some(given) = Version::find(&format!("{text}.0")) else {
        return Err(inputs.problem("CNI_PROVIDER_VERSION", "it takes a version such as 1.2.3"));
    };
    if (given.major, given.minor.saturating_add(10)) < (default.major, default.minor) {
        let name = network.name;
        log::warn!("{name} {given} is more than ten minors old, so {default} is used");
        return Ok(default);
    }
    Ok(given)
}

/// The settings that say which release of the network is applied.
fn network_sources(network: &PodNetwork, version: Version) -> Map {
    let mut settings = Map::new();
    if network.installer.is_some() {
        settings.insert("cni_provider_version".into(), version.to_string().into());
    }
    // The last manifest is the network itself. Any before it prepare the cluster for it.
    let names = [
        "cni_network_provider",
        "cni_network_preinstall",
        "cni_rbac_binding",
    ];
    let urls = network.manifest_urls(version);
    for (name, url) in names.into_iter().zip(urls.iter().rev()) {
        settings.insert(name.into(), url.into());
    }
    settings
}
