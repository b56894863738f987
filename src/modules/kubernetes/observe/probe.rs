//! What the probe task found on a host, and in the cluster if the host is a controller.

use std::net::SocketAddr;
use std::sync::Arc;

use super::certificates::{self, Certificate};
use super::checkpoint::Checkpoint;
use super::encryption::{self, Encryption};
use super::etcd::{self, LocalEtcd};
use super::health::Health;
use super::lineage::Lineage;
use super::move_mark::MoveMark;
use super::network::{self, HostNetwork};
use super::node::Node;
use super::pki::Pki;
use super::records::Records;
use super::runtime::InstalledRuntime;
use super::scheduled::{self, Scheduled};
use super::sections::Sections;
use super::system::System;
use crate::base::pki::x509;
use crate::base::value::Value;
use crate::base::yaml;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::version::Version;

#[derive(Default)]
pub struct Probe {
    /// Whether a task of an earlier run is still running.
    pub is_busy: bool,
    pub is_root: bool,
    pub has_systemd: bool,
    /// `firewalld` or `ufw`, if one of them is active.
    pub firewall: Option<&'static str>,
    pub boot_id: Option<String>,
    pub clock: Clock,
    pub system: System,
    pub network: HostNetwork,
    pub runtime: InstalledRuntime,

    pub kubelet_version: Option<Version>,
    pub has_kubeadm: bool,
    pub kubeadm_version: Option<Version>,
    /// The images that the installed kubeadm would use. A report on health leaves them out.
    images: Vec<String>,
    pub kubelet_flags: Vec<String>,
    pub has_kubelet_conf: bool,
    /// Whether it has a kubelet's credentials, and no record of files that keelbolt wrote.
    pub is_unmanaged: bool,
    pub has_kubeadm_config: bool,
    /// The kubeadm documents that an earlier run wrote.
    kubeadm_documents: Vec<Value>,
    pub has_api_proxy: bool,
    pub has_virtual_ip: bool,
    pub health: Health,
    pub unfinished: Unfinished,
    /// The points whose hooks an earlier run has left due.
    pub due_hooks: Vec<String>,
    pub checkpoint: Option<Checkpoint>,
    pub lineage: Lineage,
    pub scheduled: Scheduled,

    pub pki: Pki,
    pub certificates: Vec<Certificate>,
    pub has_kubelet_certificate: bool,
    /// Whether its kubelet asks the cluster for a serving certificate, and whether it has one.
    pub asks_for_serving_certificate: bool,
    pub has_serving_certificate: bool,
    /// The name that its kubelet logs in with.
    pub kubelet_node_name: Option<String>,
    pub api_server: Option<ApiServer>,
    pub encryption: Encryption,
    pub etcd: LocalEtcd,

    /// These three are what its API server answered. Each is nothing if there was no answer.
    pub nodes: Option<Arc<[Node]>>,
    pub records: Option<Records>,
    pub stored_configuration: Option<Value>,
}

/// The host's clock, and the two moments of this machine's between which the host read it.
#[derive(Default)]
pub struct Clock {
    pub read: i64,
    pub asked: i64,
    pub answered: i64,
}

/// The marks that a task leaves on disk until its work is done.
#[derive(Default)]
pub struct Unfinished {
    pub founding: bool,
    pub joining: bool,
    pub upgrading: bool,
    pub restoring: bool,
    pub rolling_back: bool,
    pub rotating: bool,
    pub adopting: bool,
    pub moving: Option<MoveMark>,
    /// The last stage of a CA's rotation that the host has recorded.
    pub rotation: Option<RotationProgress>,
    /// The same for a rotation of the other keys.
    pub key_rotation: Option<RotationProgress>,
    /// What that rotation has saved. Nothing unless the host was asked for its private keys.
    pub saved_key_rotation: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum RotationProgress {
    Untouched,
    TrustsBoth,
    Switched,
    Finished,
}

/// The manifest of a controller's API server.
pub struct ApiServer {
    pub version: Option<Version>,
    pub socket: Option<SocketAddr>,
    pub flags: Vec<String>,
}

impl Clock {
    /// The seconds by which the host's clock is surely wrong.
    pub fn error(&self) -> i64 {
        let nearest = self.read.clamp(self.asked, self.answered.max(self.asked));
        (self.read - nearest).abs()
    }
}

/// The names of the flags in a static pod's manifest, or in the kubelet's environment file.
fn flag_names(text: &str) -> Vec<String> {
    let words = text.split([' ', '\n', '"', '\'', '=']);
    words
        .filter_map(|word| word.strip_prefix("--"))
        .map(str::to_owned)
        .collect()
}

impl ApiServer {
    fn parse(manifest: &str) -> ApiServer {
        let after = |key: &str| manifest.split_once(key).map(|(_, rest)| rest);
        let socket = after("kube-apiserver.advertise-address.endpoint:").and_then(|rest| {
            let line = rest.lines().next()?;
            line.trim().trim_matches(['\'', '"']).parse().ok()
        });
        ApiServer {
            version: after("/kube-apiserver:").and_then(Version::find),
            socket,
            flags: flag_names(manifest),
        }
    }
}

impl Unfinished {
    fn parse(sections: &Sections) -> Unfinished {
        let progress = |stage: &str| match stage.trim() {
            "trust" => RotationProgress::TrustsBoth,
            "switch" => RotationProgress::Switched,
            "finish" => RotationProgress::Finished,
            _ => RotationProgress::Untouched,
        };
        Unfinished {
            founding: sections.has("founding"),
            joining: sections.has("joining"),
            upgrading: sections.has("upgrading"),
            restoring: sections.has("restoring"),
            rolling_back: sections.has("rolling-back"),
            rotating: sections.has("rotation"),
            adopting: sections.has("adopting"),
            moving: MoveMark::parse(sections),
            rotation: sections.text("rotation").map(progress),
            key_rotation: sections.text("key-rotation").map(progress),
            saved_key_rotation: sections.json("saved-key-rotation"),
        }
    }
}

fn kubeadm_documents(sections: &Sections) -> Vec<Value> {
    match sections.text("config") {
        Some(text) if !sections.has("unmanaged") => {
            manifest::documents(text, "config.yaml").unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn kubelet_node_name(sections: &Sections) -> Option<String> {
    let certificate = x509::inspect(sections.text("kubelet-client")?).ok()?;
    Some(
        certificate
            .common_name
            .strip_prefix("system:node:")?
            .to_owned(),
    )
}

fn stored_configuration(sections: &Sections) -> Option<Value> {
    let config_map = sections.json("kubeadm-config")?;
    let text = config_map
        .get("data")
        .get("ClusterConfiguration")
        .as_str()?;
    yaml::parse(text, "kubeadm-config".as_ref()).ok()
}

impl Probe {
    pub fn parse(output: &str) -> Probe {
        let sections = &Sections::split(output);
        let api_manifest = sections.text("apiserver").unwrap_or_default();
        let nodes = sections.text("nodes").and_then(Node::parse_list);
        Probe {
            is_busy: sections.has("busy"),
            is_root: sections.number("uid") == Some(0),
            has_systemd: sections.has("systemd"),
            firewall: ["firewalld", "ufw"]
                .into_iter()
                .find(|name| sections.has(name)),
            boot_id: sections.text("boot").map(|id| id.trim().to_owned()),
            clock: Clock {
                read: sections.number("time").unwrap_or(0),
                ..Clock::default()
            },
            system: System::parse(sections),
            network: network::parse(sections),
            runtime: InstalledRuntime::parse(sections),
            kubelet_version: sections.version("kubelet"),
            has_kubeadm: sections.has("kubeadm"),
            kubeadm_version: sections.version("kubeadm"),
            images: sections.lines("images").map(str::to_owned).collect(),
            kubelet_flags: flag_names(sections.text("kubelet-flags").unwrap_or_default()),
            has_kubelet_conf: sections.has("kubelet.conf"),
            is_unmanaged: sections.has("unmanaged"),
            has_kubeadm_config: sections.has("config"),
            kubeadm_documents: kubeadm_documents(sections),
            has_api_proxy: sections.has("api-proxy"),
            has_virtual_ip: sections.has("virtual-ip"),
            health: Health::parse(sections),
            unfinished: Unfinished::parse(sections),
            due_hooks: sections.lines("hooks").map(str::to_owned).collect(),
            checkpoint: Checkpoint::parse(sections),
            lineage: Lineage::parse(sections.text("lineage").unwrap_or_default()),
            scheduled: scheduled::parse(sections),
            asks_for_serving_certificate: sections.has("asks-for-serving-certificate"),
            has_serving_certificate: sections.has("serving-certificate"),
            pki: Pki::parse(sections),
            certificates: certificates::parse(sections),
            has_kubelet_certificate: sections.text("kubelet-client").is_some(),
            kubelet_node_name: kubelet_node_name(sections),
            api_server: sections
                .has("apiserver")
                .then(|| ApiServer::parse(api_manifest)),
            encryption: encryption::parse(sections),
            etcd: etcd::parse(sections),
            nodes,
            records: sections.json("records").map(|list| Records::parse(&list)),
            stored_configuration: stored_configuration(sections),
        }
    }

    /// Whether kubeadm has finished making this host a node.
    pub fn joined(&self) -> bool {
        self.has_kubelet_conf && !self.unfinished.joining && !self.unfinished.founding
    }

    pub fn has_traces_of_a_node(&self) -> bool {
        self.has_kubeadm || self.has_kubeadm_config || self.has_kubelet_conf
    }

    /// The version of its kubelet. kubeadm's counts only without one, because an upgrade installs
    /// the next kubeadm long before the next kubelet.
    pub fn node_version(&self) -> Option<Version> {
        self.kubelet_version.or(self.kubeadm_version)
    }

    pub fn control_plane_version(&self) -> Option<Version> {
        self.api_server.as_ref()?.version
    }

    pub fn api_socket(&self) -> Option<SocketAddr> {
        self.api_server.as_ref()?.socket
    }

    /// The tag that the installed kubeadm gives the image of this name.
    pub fn image_tag(&self, name: &str) -> Option<&str> {
        let image = self
            .images
            .iter()
            .find(|image| image.contains(&format!("/{name}:")))?;
        image.rsplit(':').next()
    }

    /// The document of this kind in the kubeadm configuration that an earlier run wrote, or null.
    pub fn recorded(&self, kind: &str) -> &Value {
        let mut documents = self.kubeadm_documents.iter();
        documents
            .find(|it| manifest::is_kind(it, kind))
            .unwrap_or(&Value::Null)
    }
}
