//! What holds for the whole cluster: its version, ranges, endpoint and add-ons.

use std::collections::BTreeSet;

use super::difference::difference;
use super::{Findings, Subject};
use crate::base::pki::x509;
use crate::base::value::{Value, map};
use crate::base::yaml;
use crate::modules::kubernetes::jobs::adopt::examine::PKI;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::network::is_loopback;
use crate::modules::kubernetes::observe::sections::Sections;
use crate::modules::kubernetes::render::kubeadm;
use crate::modules::kubernetes::settings::kinds::Endpoint;
use crate::modules::kubernetes::version::OLDEST_KUBERNETES;

/// The static pods with which Kubespray gives a worker the API on its loopback.
pub const PROXY_PODS: [&str; 2] = ["nginx-proxy.yml", "haproxy.yml"];

/// What the API server said, and what takes every node's answer to know.
pub struct ClusterAnswers<'a> {
    sections: &'a Sections<'a>,
    nodes: Value,
    /// Whether workers reach the API through a proxy of their own.
    pub has_local_proxies: bool,
}

pub fn proxy_pod(sections: &Sections) -> Option<&'static str> {
    let has_pod = |file: &&str| sections.has(&format!("manifest {file}"));
    PROXY_PODS.into_iter().find(has_pod)
}

impl<'a> ClusterAnswers<'a> {
    pub fn new(all: &'a [Sections<'a>]) -> ClusterAnswers<'a> {
        let sections = all.iter().find(|it| it.has("nodes")).unwrap_or(&all[0]);
        let uses_pod = |sections: &Sections| {
            let server = sections.text("kubelet-server").unwrap_or_default();
            let server = Endpoint::try_from(server.to_owned());
            proxy_pod(sections).is_some() && server.is_ok_and(|it| is_loopback(&it.host))
        };
        ClusterAnswers {
            sections,
            nodes: sections.json("nodes").unwrap_or_default(),
            has_local_proxies: all.iter().any(uses_pod),
        }
    }

    pub fn error(&self) -> Option<&str> {
        self.sections.text("api-error").map(str::trim)
    }

    pub fn node(&self, name: &str) -> &Value {
        let mut nodes = self.nodes.get("items").items().iter();
        nodes
            .find(|node| node.dig(&["metadata", "name"]).as_str() == Some(name))
            .unwrap_or(&Value::Null)
    }

    /// The workloads and ConfigMaps that look for the API on their node's loopback.
    pub fn loopback_clients(&self) -> Vec<&str> {
        let lines = ["api-clients", "api-client-maps"].map(|name| self.sections.lines(name));
        let clients = lines
            .into_iter()
            .flatten()
            .filter_map(|it| it.split_once(' '));
        clients
            .filter(|(_, hosts)| hosts.split(' ').any(is_loopback))
            .map(|(name, _)| name)
            .collect()
    }

    fn has_addon(&self, object: &str) -> bool {
        self.sections.lines("addons").any(|it| it.ends_with(object))
    }

    /// The proxy pod that the adoption takes away from this node.
    pub fn replaced_proxy_pod(
        &self,
        node: &Sections,
        runs_our_proxy: bool,
    ) -> Option<&'static str> {
        proxy_pod(node).filter(|_| runs_our_proxy && self.loopback_clients().is_empty())
    }
}

pub fn describe(subject: &Subject, found: &mut Findings) {
    let stored = subject.stored();
    let version = subject.cluster.version();
    if version < OLDEST_KUBERNETES {
        let why = format!("the cluster has Kubernetes {version}");
        let oldest = OLDEST_KUBERNETES.series();
        found.refuse(
            why,
            &format!("upgrade it to {oldest} with its own installer first"),
        );
    }
    let folder = stored.get("certificatesDir").as_str().unwrap_or(PKI);
    if folder != PKI && subject.sections.text("pki").map(str::trim) != Some(folder) {
        let why = format!("its certificates are in {folder}");
        found.refuse(why, &format!("make {PKI} a link to that folder"));
    }
    found.set("kubernetes_version", version.to_string());
    found.set("kubernetes_cluster_name", stored.get("clusterName"));
    found.set("image_repository", stored.get("imageRepository"));
    found.set("service_cidr", stored.dig(&["networking", "serviceSubnet"]));
    found.set("dns_domain", stored.dig(&["networking", "dnsDomain"]));
    found.set("cni_pod_cidr", stored.dig(&["networking", "podSubnet"]));
    found.set("cni_provider", "none");
    found.set("feature_gates", stored.get("featureGates").to_map());
    endpoint(subject, found);
    addons(subject, found);
    if subject.host.is_controller() {
        kubeadm_settings(subject, found);
        found.set("apiserver_cert_extra_sans", extra_names(subject, found));
    }
}

fn endpoint(subject: &Subject, found: &mut Findings) {
    if subject.answers.has_local_proxies {
        found.set("api_endpoint", "local_proxy");
        found.set("controller_address", Value::Null);
        for client in subject.answers.loopback_clients() {
            let port = subject.host.settings.api_proxy_port;
            found.leave(format!(
                "{client} uses the workers' proxy pod, which therefore stays, and which a new \
                 worker lacks; point it at 127.0.0.1:{port}, and then delete that pod's manifest"
            ));
        }
        return;
    }
    let only_server = subject.cluster.first().probe.api_socket();
    let text = match subject.stored().get("controlPlaneEndpoint").as_str() {
        Some(text) => text.to_owned(),
        None => only_server.map(|it| it.to_string()).unwrap_or_default(),
    };
    let Ok(endpoint) = Endpoint::try_from(text) else {
        return found.refuse(
            "the cluster's endpoint is not known",
            "see kube-system/kubeadm-config",
        );
    };
    found.set("api_endpoint", "external");
    found.set("controller_address", endpoint.to_string());
    let mut controllers = subject.cluster.controllers();
    if let Some(owner) = controllers.find(|it| it.address.to_string() == endpoint.host)
        && subject.cluster.controllers().count() > 1
    {
        found.leave(format!(
            "the endpoint stays the address of {}, on which every node thus depends; the plan \
             kubernetes::move can give the cluster another",
            owner.target
        ));
    }
}

fn addons(subject: &Subject, found: &mut Findings) {
    let answers = subject.answers;
    let mut skipped = Vec::new();
    if subject.stored().dig(&["dns", "disabled"]).is_true() || !answers.has_addon("/kube-dns") {
        skipped.push("addon/coredns");
        found.leave("the cluster's DNS is not kubeadm's, so it stays, and no upgrade moves it");
    }
    if answers.has_addon("/kube-proxy") {
        kube_proxy(subject, found);
    } else {
        skipped.push("addon/kube-proxy");
    }
    found.set(
        "skip_phases",
        (!skipped.is_empty()).then(|| skipped.join(",")),
    );
}

fn kube_proxy(subject: &Subject, found: &mut Findings) {
    let text = |name| subject.answers.sections.text(name).unwrap_or_default();
    let running = yaml::parse(text("kube-proxy"), "kube-proxy".as_ref()).unwrap_or_default();
    let documents = manifest::documents(text("kube-proxy-defaults"), "kubeadm").unwrap_or_default();
    let is_proxys = |it: &&Value| manifest::is_kind(it, "KubeProxyConfiguration");
    let defaults = documents.iter().find(is_proxys).unwrap_or(&Value::Null);

    let mut extra = difference(&running, defaults);
    // kubeadm's DaemonSet gives each pod its own node's name.
    for key in ["apiVersion", "kind", "hostnameOverride"] {
        extra.shift_remove(key);
    }
    if extra.get("clusterCIDR") == Some(subject.stored().dig(&["networking", "podSubnet"])) {
        extra.shift_remove("clusterCIDR");
    }
    found.set("proxy_mode", extra.shift_remove("mode"));
    found.set("kube_proxy_extra_config", extra);
}

/// The rest of the stored ClusterConfiguration. The components' own parts come from their pods.
fn kubeadm_settings(subject: &Subject, found: &mut Findings) {
    let stored = subject.stored();
    let defaults = map! {
        "caCertificateValidityPeriod" => "87600h0m0s",
        "certificateValidityPeriod" => "8760h0m0s",
        "encryptionAlgorithm" => "RSA-2048",
    };
    let mut dns = stored.get("dns").to_map();
    dns.shift_remove("disabled");
    let mut chosen = map! { "dns" => dns };
    for key in defaults.keys().filter(|key| !stored.get(key).is_null()) {
        chosen.insert(key.clone(), stored.get(key).clone());
    }
    let mut extra = difference(&chosen.into(), &defaults.into());
    // With a range, the controller manager would begin to hand out the nodes' shares of it.
    if stored.dig(&["networking", "podSubnet"]).is_null() {
        extra.extend(map! { "networking" => map! { "podSubnet" => "" } });
    }
    found.merge("kubeadm_extra_config", extra);
}

/// The names in any controller's API certificate that kubeadm would not put there by itself.
fn extra_names(subject: &Subject, found: &Findings) -> Value {
    let mut names = BTreeSet::new();
    for host in subject.cluster.controllers() {
        let certificate = host.probe.pki.file("pki/apiserver.crt").unwrap_or_default();
        let present = x509::inspect(certificate).map(|it| it.names);
        let own = kubeadm::own_certificate_names(host);
        names.extend(present.unwrap_or_default().difference(&own).cloned());
    }
    let endpoint = found.settings.get("controller_address");
    if let Some(Ok(endpoint)) = endpoint.map(|it| Endpoint::try_from(it.to_string())) {
        names.remove(&endpoint.host);
    }
    names.into_iter().collect()
}
