//! Values from the old module's day that upstream has since removed: each is translated, or refused with what to use.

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

/// Manifests that the old kubetool named, and the provider that each stood for.
const DEAD_MANIFESTS: [(&str, &str); 4] = [
    ("cloud.weave.works", "weave"),
    ("coreos/flannel", "flannel"),
    ("docs.projectcalico.org", "calico"),
    ("cilium/cilium/", "cilium"),
];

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

/// `cited` names the setting and its file, for a warning.
pub fn translate(name: &str, value: Value, cited: &str) -> Result<Value, String> {
    let text = value.as_str().unwrap_or_default();
    let instead = |today: &str| {
        log::warn!("{cited}: '{text}' is gone, so '{today}' is used; change the data to match");
        Ok(today.into())
    };
    let older = |oldest: Version| Version::find(text).is_some_and(|version| version < oldest);
    let flags = value
        .items()
        .iter()
        .filter_map(|item| Flag::try_from(item.clone()).ok());
    let removed = flags.into_iter().find_map(|flag| {
        REMOVED_FLAGS
            .iter()
            .find(|row| (row.0, row.1) == (name, flag.name.as_str()))
    });
    if let Some((_, flag, advice)) = removed {
        return Err(format!(
            "Kubernetes has removed the flag '{flag}'; {advice}"
        ));
    }
    match name {
        _ if GONE.iter().any(|gone| text.contains(gone)) => Err("that repository and its key are gone; remove the setting to get today's".into()),
        "image_repository" if text == "k8s.gcr.io" => instead("registry.k8s.io"),
        "docker_package_name" if text == "docker-engine" => instead("docker-ce"),
        "docker_apt_release" if text.starts_with("ubuntu-") || text.starts_with("debian-") => instead(&text[7..]),
        "kubernetes_apt_release" if text.starts_with("kubernetes-") => instead("/"),
        "containerd_archive" | "containerd_source" if text.contains("/containerd/containerd/") && text.contains(".linux-") => {
            instead(&text.replace(".linux-", "-linux-"))
        }
        "etcd_source" if text.contains("github.com/coreos/etcd/") => instead(&text.replace("/coreos/", "/etcd-io/")),
        "kubernetes_package_version" if text.ends_with("-00") => Ok(text.trim_end_matches("-00").into()),
        "kubernetes_version" if older(OLDEST_KUBERNETES) => Err(format!("{text} is past its end of life; {} is the oldest supported", OLDEST_KUBERNETES.minor())),
        "etcd_version" if older(OLDEST_ETCD) => Err(format!("kubeadm refuses an etcd older than {OLDEST_ETCD}; remove the setting to get today's")),
        "containerd_version" if older(Version(1, 6, 0)) => Err("the kubelet needs containerd 1.6 or later; remove the setting to get today's".into()),
        "runc_version" if older(Version(1, 1, 0)) => Err("containerd needs runc 1.1 or later; remove the setting to get today's".into()),
        "cloud_provider" if !value.is_null() && text != "external" => {
            Err("Kubernetes has removed its built-in providers; set it to 'external', and deploy the vendor's cloud controller".into())
        }
        "cloud_config" if !value.is_null() => Err("Kubernetes no longer reads it; give the file to the vendor's cloud controller".into()),
        "cni_network_provider" | "cni_network_preinstall" | "cni_rbac_binding" | "kubernetes_dashboard_url" => {
            match DEAD_MANIFESTS.iter().find(|(address, _)| text.contains(address)) {
                Some((_, provider)) => Err(format!("that address no longer serves a manifest; remove the setting, and set kubernetes::cni_provider to {provider}")),
                // The old kubetool wrote an empty string where it knew no manifest.
                None => Ok(if value.as_str() == Some("") { Value::Null } else { value }),
            }
        }
        _ => Ok(value),
    }
}
