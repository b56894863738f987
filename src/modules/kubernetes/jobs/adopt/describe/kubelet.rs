//! The kubelet's flags and configuration, as its process has them.

use super::difference::{Flags, difference, is_blank};
use super::{Destination, Findings, Subject, node};
use crate::base::text::list;
use crate::base::value::Value;
use crate::modules::kubernetes::observe::sections::Sections;

/// The flags that keelbolt or kubeadm sets from other settings, or that count only as a node
/// registers.
const COVERED: [&str; 10] = [
    "bootstrap-kubeconfig",
    "kubeconfig",
    "config",
    "cert-dir",
    "cgroup-driver",
    "container-runtime-endpoint",
    "pod-infra-container-image",
    "hostname-override",
    "node-labels",
    "register-with-taints",
];
/// The same among the keys of its configuration.
const COVERED_KEYS: [&str; 4] = [
    "apiVersion",
    "kind",
    "cgroupDriver",
    "containerRuntimeEndpoint",
];

pub fn flags(sections: &Sections) -> Flags {
    // A wrapper may have words of its own before the program.
    let words = sections.lines("kubelet-command");
    Flags::parse(words.skip_while(|word| !word.ends_with("kubelet")))
}

/// The path of the configuration that the kubelet runs with.
pub fn running_config(sections: &Sections) -> Option<String> {
    flags(sections).get("config").map(str::to_owned)
}

/// The runtime's socket, as the kubelet has it.
pub fn runtime_socket(subject: &Subject) -> String {
    let flags = flags(subject.sections);
    let config = subject.document("kubelet-config");
    let of_config = config.get("containerRuntimeEndpoint").as_str();
    let given = flags.get("container-runtime-endpoint").or(of_config);
    match given.filter(|url| !url.is_empty()) {
        Some(url) => url
            .trim_start_matches("unix://")
            .replacen("/var/run/", "/run/", 1),
        None => "/run/containerd/containerd.sock".to_owned(),
    }
}

pub fn describe(subject: &Subject, found: &mut Findings) {
    let flags = flags(subject.sections);
    let config = subject.document("kubelet-config");
    if config.is_null() {
        let why = "its unit kubelet does not run with a configuration file that can be read";
        return found.refuse(why, "`systemctl status kubelet` there says more");
    }
    let places = [
        (
            "credentials",
            flags.get("kubeconfig"),
            "/etc/kubernetes/kubelet.conf",
        ),
        (
            "certificates",
            flags.get("cert-dir"),
            "/var/lib/kubelet/pki",
        ),
        (
            "static pods",
            config.get("staticPodPath").as_str(),
            "/etc/kubernetes/manifests",
        ),
    ];
    for (what, place, usual) in places {
        if let Some(place) = place.filter(|place| place.trim_end_matches('/') != usual) {
            let why = format!("its kubelet has its {what} in {place}");
            found.refuse(why, &format!("move them to {usual} first"));
        }
    }
    let driver = flags
        .get("cgroup-driver")
        .or(config.get("cgroupDriver").as_str());
    found.set("cgroup_driver", driver.unwrap_or("cgroupfs"));
    let allows_swap = config.get("failSwapOn").as_bool() == Some(false)
        || flags.get("fail-swap-on") == Some("false");
    found.set("disable_swap", !allows_swap);
    configuration(subject, &config, found);
    own_flags(subject, flags, found);
}

fn configuration(subject: &Subject, config: &Value, found: &mut Findings) {
    let base = subject.document("rendered config.yaml");
    let mut extra = difference(config, &base);
    extra.retain(|key, _| !COVERED_KEYS.contains(&key.as_str()));
    if config.get("failSwapOn").as_bool() == Some(false) {
        extra.shift_remove("failSwapOn");
    }
    for key in ["tlsCertFile", "tlsPrivateKeyFile"] {
        if let Some(path) = extra.get(key) {
            found.leave(format!(
                "the kubelet's {path} stays, and a new node lacks it"
            ));
        }
    }
    found.set("kubelet_extra_config", extra);

    let is_added = |(key, value): &(&String, &Value)| {
        let is_choice = !is_blank(value) && value.as_map().is_none();
        is_choice && config.get(key).is_null() && !COVERED_KEYS.contains(&key.as_str())
    };
    let added = list(base.entries().filter(is_added).map(|(key, _)| key));
    if !added.is_empty() {
        found.leave(format!(
            "the kubelet's configuration lacks {added}, and gets kubeadm's"
        ));
    }
}

fn own_flags(subject: &Subject, mut flags: Flags, found: &mut Findings) {
    let mut own_addresses = node::address(subject).to_string();
    if subject.cluster.is_dual_stack()
        && let Some(second) = subject.host.second_address()
    {
        own_addresses += &format!(",{second}");
    }
    // A controller's Node may have another address than its API server.
    if flags.get("node-ip").is_none()
        && let Some(node) = subject.cluster.node(&subject.host.name)
        && let Some(address) = node
            .addresses
            .first()
            .filter(|it| **it != node::address(subject))
    {
        flags.0.push(("node-ip".into(), address.to_string()));
    }
    flags.0.retain(|(name, value)| {
        !COVERED.contains(&name.as_str()) && (name != "node-ip" || *value != own_addresses)
    });
    for (name, value) in &mut flags.0 {
        *value = subject.with_our_pki(value);
        if name.ends_with("config") || name == "config-dir" {
            found.wanted_files.insert(value.clone(), Destination::Nodes);
        } else if name.ends_with("bin-dir") {
            found.leave(format!(
                "the programs in {value} stay, and a new node lacks them"
            ));
        }
    }
    found.set("kubelet_extra_arguments", flags.to_setting());
}
