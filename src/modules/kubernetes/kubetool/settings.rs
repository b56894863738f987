//! The settings that kubetool writes beside the keys.

use std::net::IpAddr;

use super::Inputs;
use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::cluster::POD_RANGE;
use crate::modules::kubernetes::host::is_url;
use crate::modules::kubernetes::settings::kinds::{Endpoint, Network, Runtime, Url};
use crate::modules::kubernetes::steps::network::{manifest_urls, provider_version};
use crate::modules::kubernetes::version::{self, Version};

/// A null removes one.
pub fn settings(inputs: &Inputs, current: impl Fn(&str) -> Option<Value>) -> Result<Map> {
    let kept = current("kubernetes_version").and_then(|version| version.decode().ok());
    let version: Version = inputs
        .get("VERSION")?
        .or(kept)
        .unwrap_or(version::KUBERNETES);
    if version < version::OLDEST_KUBERNETES {
        let oldest = version::OLDEST_KUBERNETES.minor();
        return Err(inputs.problem(
            "VERSION",
            format!(
                "{version} is past its end of life and cannot be installed; use {oldest} or later"
            ),
        ));
    }
    let runtime = inputs
        .get::<Runtime>("CONTAINER_RUNTIME")?
        .map(|runtime| runtime.to_string().into());
    let mut settings = map! {
        "kubernetes_version" => version.to_string(), "kubernetes_package_version" => version.to_string(),
        "container_runtime" => runtime.or(current("container_runtime")).unwrap_or_else(|| Runtime::Containerd.to_string().into()),
        "install_dashboard" => inputs.get::<bool>("INSTALL_DASHBOARD")?.map(Value::from).or(current("install_dashboard")).unwrap_or(false.into()),
    };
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
    settings.extend(
        inputs
            .get::<Endpoint>("CONTROLLER_ADDRESS")?
            .map(|address| ("controller_address".into(), address.to_string().into())),
    );
    settings.extend(network(inputs, &current)?);
    Ok(settings)
}

fn network(inputs: &Inputs, current: &impl Fn(&str) -> Option<Value>) -> Result<Map> {
    let Some(given) = inputs.text("CNI_PROVIDER") else {
        return Ok(Map::new());
    };
    let mut settings: Map = [
        "cni_provider",
        "cni_provider_version",
        "cni_rbac_binding",
        "cni_network_preinstall",
        "cni_network_provider",
    ]
    .into_iter()
    .map(|name| (name.into(), Value::Null))
    .collect();
    let provider = if is_url(given) {
        None
    } else {
        inputs.get::<Network>("CNI_PROVIDER")?
    };
    settings.insert(
        "cni_pod_cidr".into(),
        current("cni_pod_cidr").unwrap_or_else(|| POD_RANGE.into()),
    );
    let Some(provider) = provider else {
        settings.insert(
            "cni_network_provider".into(),
            inputs.get::<Url>("CNI_PROVIDER")?.as_ref().into(),
        );
        return Ok(settings);
    };
    let (usual, asked) = (
        provider_version(provider),
        inputs.text("CNI_PROVIDER_VERSION"),
    );
    let version = match asked.map(|text| Version::find(&format!("{text}.0"))) {
        None => usual,
        Some(None) => {
            return Err(inputs.problem("CNI_PROVIDER_VERSION", "it takes a version such as 1.2.3"));
        }
        // The old examples name releases from 2019.
        Some(Some(old)) if old.0 < usual.0 || (old.0 == usual.0 && old.1 + 10 < usual.1) => {
            log::warn!("{provider} {old} is more than ten minors old, so {usual} is used");
            usual
        }
        Some(Some(version)) => version,
    };
    let urls = manifest_urls(provider, version);
    settings.extend(map! { "cni_provider" => provider.to_string(), "cni_provider_version" => (provider == Network::Cilium).then(|| version.to_string()) });
    settings.extend(
        [
            "cni_network_provider",
            "cni_network_preinstall",
            "cni_rbac_binding",
        ]
        .into_iter()
        .zip(urls.iter().rev())
        .map(|(name, url)| (name.into(), url.into())),
    );
    Ok(settings)
}
