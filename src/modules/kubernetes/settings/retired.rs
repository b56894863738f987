//! Values that worked with the old Puppet module, and that upstream has since removed. Each is
//! translated, or refused with advice on what to use.

use super::kinds::Flag;
use crate::base::value::Value;
use crate::modules::kubernetes::version::{OLDEST_ETCD, OLDEST_KUBERNETES, Version};

/// Repositories and keys that no longer exist, by a part of their address.
const GONE: [&str; 5] = [
    "apt.kubernetes.io",
    "packages.cloud.google.com",
    "dockerproject.org",
    "54A647F9048D5688D7DA2ABE6A030B21BA07F4FB",
    "58118E89F3A912897C070ADBF76221572C52609D",
];

/// The settings that hold the address of a manifest.
const MANIFEST_SETTINGS: [&str; 4] = [
    "cni_network_provider",
    "cni_network_preinstall",
    "cni_rbac_binding",
    "kubernetes_dashboard_url",
];

/// Manifests that the old kubetool named, and the provider that each stood for.
const DEAD_MANIFESTS: [(&str, &str); 4] = [
    ("cloud.weave.works", "weave"),
    ("coreos/flannel", "flannel"),
    ("docs.projectcalico.org", "calico"),
    ("cilium/cilium/", "cilium"),
];

/// Flags that Kubernetes no longer has: the setting, the flag, and what to do.
const REMOVED_FLAGS: [(&str, &str, &str); 5] = [
    (
        "apiserver_extra_arguments",
        "cloud-provider",
        "set kubernetes::cloud_provider to external",
    ),
    (
        "apiserver_extra_arguments",
        "cloud-config",
        "give the file to the vendor's cloud controller",
    ),
    (
        "kubelet_extra_arguments",
        "cloud-config",
        "give the file to the vendor's cloud controller",
    ),
    (
        "kubelet_extra_arguments",
        "pod-infra-container-image",
        "set kubernetes::containerd_sandbox_image",
    ),
    (
        "kubelet_extra_arguments",
        "network-plugin",
        "leave it out; the runtime runs the pod network",
    ),
];

/// Today's form of a setting's value, or why it has none. `cited` names the setting and its file,
/// for a warning.
pub fn translate(name: &str, value: Value, cited: &str) -> Result<Value, String> {
    let text = value.as_str().unwrap_or_default();
    refuse_removed_flags(name, &value)?;
    refuse_dead_addresses(name, text)?;
    refuse_old_versions(name, text)?;
    refuse_built_in_cloud(name, &value)?;

    if let Some(today) = successor(name, text) {
        log::warn!("{cited}: '{text}' is gone, so '{today}' is used; change the data to match");
        return Ok(today.into());
    }
    if name == "kubernetes_package_version" && text.ends_with("-00") {
        return Ok(text.trim_end_matches("-00").into());
    }
    // The old kubetool wrote an empty string where it knew no manifest.
    if MANIFEST_SETTINGS.contains(&name) && value.as_str() == Some("") {
        return Ok(Value::Null);
    }
    Ok(value)
}

/// What has taken the place of a name or an address that upstream changed.
fn successor(name: &str, text: &str) -> Option<String> {
    match name {
        "image_repository" if text == "k8s.gcr.io" => Some("registry.k8s.io".into()),
        "docker_package_name" if text == "docker-engine" => Some("docker-ce".into()),
        "docker_apt_release" => {
            let codename = text
                .strip_prefix("ubuntu-")
                .or(text.strip_prefix("debian-"));
            codename.map(str::to_owned)
        }
        "kubernetes_apt_release" if text.starts_with("kubernetes-") => Some("/".into()),
        "containerd_archive" | "containerd_source"
            if text.contains("/containerd/containerd/") && text.contains(".linux-") =>
        {
            Some(text.replace(".linux-", "-linux-"))
        }
        "etcd_source" if text.contains("github.com/coreos/etcd/") => {
            Some(text.replace("/coreos/", "/etcd-io/"))
        }
        _ => None,
    }
}

fn refuse_removed_flags(name: &str, value: &Value) -> Result<(), String> {
    for item in value.items() {
        let Ok(flag) = Flag::try_from(item.clone()) else {
            continue;
        };
        for (setting, removed, advice) in REMOVED_FLAGS {
            if setting == name && removed == flag.name.as_str() {
                return Err(format!(
                    "Kubernetes has removed the flag '{removed}'; {advice}"
                ));
            }
        }
    }
    Ok(())
}

fn refuse_dead_addresses(name: &str, text: &str) -> Result<(), String> {
    if GONE.iter().any(|gone| text.contains(gone)) {
        let why = "that repository and its key are gone; remove the setting to get today's";
        return Err(why.into());
    }
    if !MANIFEST_SETTINGS.contains(&name) {
        return Ok(());
    }
    for (address, provider) in DEAD_MANIFESTS {
        if text.contains(address) {
            return Err(format!(
                "that address no longer serves a manifest; remove the setting, and set \
                 kubernetes::cni_provider to {provider}"
            ));
        }
    }
    Ok(())
}

fn refuse_old_versions(name: &str, text: &str) -> Result<(), String> {
    let is_older = |oldest: Version| Version::find(text).is_some_and(|version| version < oldest);
    match name {
        "kubernetes_version" if is_older(OLDEST_KUBERNETES) => Err(format!(
            "{text} is past its end of life; {} is the oldest supported",
            OLDEST_KUBERNETES.series()
        )),
        "etcd_version" if is_older(OLDEST_ETCD) => Err(format!(
            "kubeadm refuses an etcd older than {OLDEST_ETCD}; remove the setting to get today's"
        )),
        "containerd_version" if is_older(Version::new(1, 6, 0)) => Err(
            "the kubelet needs containerd 1.6 or later; remove the setting to get today's".into(),
        ),
        "runc_version" if is_older(Version::new(1, 1, 0)) => {
            Err("containerd needs runc 1.1 or later; remove the setting to get today's".into())
        }
        _ => Ok(()),
    }
}

fn refuse_built_in_cloud(name: &str, value: &Value) -> Result<(), String> {
    if value.is_null() {
        return Ok(());
    }
    let why = match name {
        "cloud_provider" if value.as_str() != Some("external") => {
            "Kubernetes has removed its built-in providers; set it to 'external', and deploy the \
             vendor's cloud controller"
        }
        "cloud_config" => {
            "Kubernetes no longer reads it; give the file to the vendor's cloud controller"
        }
        _ => return Ok(()),
    };
    Err(why.into())
}
