//! A node's name, address, labels and taints, and where its host gets its packages.

use std::collections::BTreeSet;

use super::cluster::proxy_pod;
use super::kubelet;
use super::{Findings, Subject};
use crate::base::text::list;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::observe::node::CONTROL_PLANE;
use crate::modules::kubernetes::render::kubeadm::compact;
use crate::modules::support::settings::text::remember_password;

const KUBEADM_PODS: [&str; 4] = [
    "etcd.yaml",
    "kube-apiserver.yaml",
    "kube-controller-manager.yaml",
    "kube-scheduler.yaml",
];
/// The starts of the labels and taints that the kubelet, kubeadm and the control plane set.
const AUTOMATIC: [&str; 7] = [
    "kubernetes.io/",
    "beta.kubernetes.io/",
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    CONTROL_PLANE,
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

fn is_automatic(key: &str) -> bool {
    AUTOMATIC.iter().any(|start| key.starts_with(start))
}

pub fn describe(subject: &Subject, found: &mut Findings) {
    let host = subject.host;
    let Some(node) = subject.cluster.node(&host.name) else {
        let why = format!("the cluster has no Node named {}", host.name);
        return found.refuse(
            why,
            "restart its kubelet, or take the host out of the inventory",
        );
    };
    let host_name = host.facts.dig(&["networking", "hostname"]).to_string();
    let has_other_name = host_name.to_lowercase() != host.name;
    found.set("node_label", has_other_name.then_some(&host.name));
    let address = address(subject);
    let is_elsewhere = address != host.intended_address();
    found.set(
        "kube_api_advertise_address",
        is_elsewhere.then(|| address.to_string()),
    );
    let own_version = node.version.filter(|it| *it != subject.cluster.version());
    found.set(
        "kubernetes_package_version",
        own_version.map(|it| it.to_string()),
    );

    let object = subject.answers.node(&host.name);
    labels(subject, object, found);
    taints(subject, object, found);
    system(subject, found);
}

/// A controller's is that of its API server, and a worker's that of its Node.
pub fn address(subject: &Subject) -> std::net::IpAddr {
    let host = subject.host;
    let node = subject.cluster.node(&host.name);
    let of_node = node.and_then(|node| node.addresses.first().copied());
    let of_server = host.probe.api_socket().map(|socket| socket.ip());
    of_server.or(of_node).unwrap_or(host.address)
}

/// The program that last set the label.
fn manager_of<'a>(object: &'a Value, label: &str) -> Option<&'a str> {
    let field = format!("f:{label}");
    let owns = |entry: &&Value| {
        !entry
            .dig(&["fieldsV1", "f:metadata", "f:labels", &field])
            .is_null()
    };
    let mut entries = object.dig(&["metadata", "managedFields"]).items().iter();
    entries.find(owns)?.get("manager").as_str()
}

/// A label that a program in the cluster keeps up to date is that program's, and not the data's.
fn labels(subject: &Subject, object: &Value, found: &mut Findings) {
    let flags = kubelet::flags(subject.sections);
    let at_registration = flags.all("node-labels").join(",");
    let mut labels = Map::new();
    let mut managers = BTreeSet::new();
    for (name, value) in object.dig(&["metadata", "labels"]).entries() {
        let is_registered = at_registration
            .split(',')
            .any(|it| it.split('=').next() == Some(name));
        match manager_of(object, name) {
            _ if is_automatic(name) && !is_registered => {}
            Some(manager) if !manager.starts_with("kubectl") && !is_registered => {
                managers.insert(manager);
            }
            _ => {
                labels.insert(name.clone(), value.clone());
            }
        }
    }
    if !managers.is_empty() {
        let managers = list(managers);
        found.leave(format!("the Node keeps the labels that {managers} set"));
    }
    found.set("labels", (!labels.is_empty()).then_some(labels));
}

fn taints(subject: &Subject, object: &Value, found: &mut Findings) {
    let mut taints = Vec::new();
    let mut keeps_pods_off = false;
    for taint in object.dig(&["spec", "taints"]).items() {
        let key = taint.get("key").to_string();
        keeps_pods_off |= key == CONTROL_PLANE;
        if !is_automatic(&key) {
            let (value, effect) = (taint.get("value"), taint.get("effect"));
            taints.push(compact(
                map! { "key" => key, "value" => value, "effect" => effect },
            ));
        }
    }
    found.set("node_extra_taints", taints);
    if subject.host.is_controller() {
        found.set("schedule_on_controller", !keeps_pods_off);
    }
}

fn system(subject: &Subject, found: &mut Findings) {
    let Subject { sections, host, .. } = subject;
    if sections.text("selinux").map(str::trim) == Some("Enforcing") {
        found.set("selinux_mode", "enforcing");
    }
    let repositories = sections.each("repository ");
    let mirror = repositories.iter().find_map(|(_, text)| mirror_in(text));
    if let Some(mirror) = mirror {
        remember_password(mirror);
        found.set("package_mirror", mirror);
    } else if host.probe.kubelet_version.is_some() && !host.raw.origins.has("create_repos") {
        found.set("create_repos", false);
        found.leave("its package repository is not known, so it stays; a new node and an upgrade need it set up by hand");
    }
    if sections.has("enabled puppet") {
        found.leave("Puppet's agent is enabled, and undoes the adoption unless the class kubernetes is off this node first");
    }
    for (file, _) in sections.each("manifest ") {
        let is_replaced = subject.answers.has_local_proxies && proxy_pod(sections) == Some(file);
        if !KUBEADM_PODS.contains(&file) && !is_replaced {
            found.leave(format!(
                "the static pod {file} stays, and a new node lacks it"
            ));
        }
    }
}

/// The base URL of a repository with upstream's layout.
fn mirror_in(definition: &str) -> Option<&str> {
    let lines = definition
        .lines()
        .filter(|it| !it.trim_start().starts_with('#'));
    let mut words = lines.flat_map(|line| line.split([' ', '\t', '=']));
    words.find_map(|word| Some(word.split_once("/core:/stable:")?.0))
}
