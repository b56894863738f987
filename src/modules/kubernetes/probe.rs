//! What the probe task found on a host, and in the cluster if the host is a controller.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::credentials::{files_of, identity, pair_among};
use super::version::Version;
use crate::base::pki::x509;
use crate::base::value::{Value, secret};
use crate::modules::support::settings::text::range;

/// The annotations in which a pod network announces a node's address. Calico's have a prefix length.
const ANNOUNCEMENTS: [&str; 4] = [
    "flannel.alpha.coreos.com/public-ip",
    "flannel.alpha.coreos.com/public-ipv6",
    "projectcalico.org/IPv4Address",
    "projectcalico.org/IPv6Address",
];

#[derive(Clone, Default)]
pub struct Probe {
    sections: HashMap<String, String>,
    /// The kubeadm documents that an earlier run wrote.
    recorded: Vec<Value>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// The addresses that flannel or Calico chose for its traffic, which may be on another interface.
    pub announced: Vec<IpAddr>,
    pub ready: bool,
    pub controller: bool,
    pub version: Option<Version>,
    pub cordoned: bool,
    /// Whether a run of ours cordoned it, and has not yet let it go.
    pub held: bool,
    /// Each as `key=value:effect`, or `key:effect`.
    pub taints: Vec<String>,
    /// Those that an earlier run put there.
    pub managed_taints: Vec<String>,
    /// Each as `name=value`.
    pub labels: Vec<String>,
    /// Those that an earlier run put there, with spaces between.
    pub managed_labels: String,
}

#[derive(Clone)]
pub struct Member {
    pub address: IpAddr,
    pub learner: bool,
}

impl Probe {
    pub fn parse(output: &str) -> Probe {
        let section = |text: &str| {
            text.split_once('\n')
                .map_or((text.to_owned(), String::new()), |(name, body)| {
                    (name.into(), body.into())
                })
        };
        let sections: HashMap<String, String> =
            output.split("\n@@ ").skip(1).map(section).collect();
        sections
            .iter()
            .filter(|(name, _)| name.ends_with(".key"))
            .for_each(|(_, key)| secret::remember(key));
        let config = sections
            .get("config")
            .filter(|_| !sections.contains_key("unmanaged"));
        let recorded = config
            .and_then(|text| super::manifest::documents(text, "config.yaml").ok())
            .unwrap_or_default();
        Probe { sections, recorded }
    }

    pub fn has(&self, section: &str) -> bool {
        self.sections.contains_key(section)
    }

    /// Nothing if the section is absent or empty.
    pub fn text(&self, section: &str) -> Option<&str> {
        self.sections
            .get(section)
            .map(String::as_str)
            .filter(|text| !text.trim().is_empty())
    }

    /// The sections whose names start with this word, by the rest of their names, in order.
    pub fn each(&self, word: &str) -> Vec<(&str, &str)> {
        let sections = self
            .sections
            .iter()
            .filter_map(|(name, text)| Some((name.split_once(' ')?, text.as_str())));
        let mut found: Vec<_> = sections
            .filter(|((first, _), _)| *first == word)
            .map(|((_, rest), it)| (rest, it))
            .collect();
        found.sort();
        found
    }

    fn json(&self, section: &str) -> Option<Value> {
        Value::from_json(self.text(section)?).ok()
    }

    pub fn version(&self, program: &str) -> Option<Version> {
        Version::find(self.text(program)?)
    }

    /// The version of a program in `/usr/local`, where keelbolt puts what it downloads.
    pub fn downloaded_version(&self, program: &str) -> Option<Version> {
        self.version(&format!("downloaded {program}"))
    }

    /// The version of a program in `/usr/bin` or `/usr/sbin`.
    pub fn packaged_version(&self, program: &str) -> Option<Version> {
        self.version(&format!("packaged {program}"))
    }

    /// Whether keelbolt wrote this file of the runtime's.
    pub fn wrote(&self, path: &str) -> bool {
        self.has(&format!("ours {path}"))
    }

    /// The SHA-256 of a file of the runtime's that neither keelbolt nor a package wrote.
    pub fn sites_digest(&self, path: &str) -> Option<&str> {
        self.text(&format!("site {path}")).map(str::trim)
    }

    /// Whether the host has private keys that it was not asked for.
    pub fn withholds_keys(&self) -> bool {
        !self.each("withheld").is_empty()
    }

    /// Whether the host has a pair's key, fetched or not. `file` is below `/etc/kubernetes/pki`, without its ending.
    pub fn has_key(&self, file: &str) -> bool {
        self.has(&format!("withheld {file}")) || self.text(&format!("pki/{file}.key")).is_some()
    }

    /// The mode of a key that was left on the host, if that key belongs to the certificate beside it.
    fn withheld_mode(&self, file: &str) -> Option<&str> {
        let (mode, public) = self.text(&format!("withheld {file}"))?.split_once('\n')?;
        let pair = pair_among(file, |name| self.text(name))?;
        // A host without openssl cannot read its key's public half.
        let fits = public.trim() == "unread"
            || identity(&pair)? == x509::pin(pem::parse(public).ok()?.contents());
        fits.then_some(mode)
    }

    /// Whether the host has a whole pair, whose key was left there.
    pub fn withholds(&self, file: &str) -> bool {
        self.withheld_mode(file).is_some()
    }

    /// The same, where the key's file is private too, so that nothing about it needs writing.
    pub fn key_is_in_place(&self, file: &str) -> bool {
        self.withheld_mode(file) == Some("600")
    }

    /// For a preview, which goes through the motions of signing and copying without any real key.
    pub fn with_stand_in_keys(mut self) -> Probe {
        let files: Vec<String> = self
            .each("withheld")
            .into_iter()
            .map(|(file, _)| file.to_owned())
            .collect();
        for file in files {
            if self.withholds(&file) {
                let [_, key] = files_of(&file);
                self.sections.insert(key, x509::stand_in_key().into());
            }
        }
        self
    }

    pub fn has_stand_in_keys(&self) -> bool {
        self.sections
            .iter()
            .any(|(name, text)| name.ends_with(".key") && text == x509::stand_in_key())
    }

    pub fn number(&self, section: &str) -> Option<i64> {
        self.text(section)?.trim().parse().ok()
    }

    /// Whether kubeadm has finished making this host a node.
    pub fn joined(&self) -> bool {
        self.has("kubelet.conf") && !self.has("joining") && !self.has("founding")
    }

    /// The version of its kubelet. An upgrade installs the next kubeadm long before.
    pub fn node_version(&self) -> Option<Version> {
        self.version("kubelet").or(self.version("kubeadm"))
    }

    /// The name that its kubelet logs in with.
    pub fn node_name(&self) -> Option<String> {
        let subject = x509::inspect(self.text("kubelet-client")?)
            .ok()?
            .common_name;
        subject.strip_prefix("system:node:").map(str::to_owned)
    }

    /// Where the API server that this controller runs listens.
    pub fn api_socket(&self) -> Option<SocketAddr> {
        let rest = self
            .text("apiserver")?
            .split_once("kube-apiserver.advertise-address.endpoint:")?
            .1;
        rest.lines()
            .next()?
            .trim()
            .trim_matches(['\'', '"'])
            .parse()
            .ok()
    }

    /// The names of the flags in a static pod's manifest, or in the kubelet's environment file.
    pub fn flags(&self, section: &str) -> impl Iterator<Item = &str> {
        let words = self
            .text(section)
            .unwrap_or_default()
            .split([' ', '\n', '"', '\'', '=']);
        words.filter_map(|word| word.strip_prefix("--"))
    }

    pub fn listens_on(&self, port: u16) -> bool {
        self.text("ports")
            .unwrap_or_default()
            .lines()
            .any(|hex| u16::from_str_radix(hex, 16) == Ok(port))
    }

    /// Each interface's name, and an address on it with its prefix.
    pub fn addresses(&self) -> impl Iterator<Item = (&str, IpNet)> {
        self.text("addresses")
            .unwrap_or_default()
            .lines()
            .filter_map(|line| {
                let words: Vec<&str> = line.split_whitespace().collect();
                let address = words.get(3).and_then(|text| range(text));
                Some((words.get(1)?.split('@').next()?, address?))
            })
    }

    pub fn image(&self, name: &str) -> Option<&str> {
        self.text("images")?
            .lines()
            .find(|image| image.contains(&format!("/{name}:")))
    }

    /// The document of this kind in the kubeadm configuration that an earlier run wrote.
    pub fn recorded(&self, kind: &str) -> Value {
        self.recorded
            .iter()
            .find(|document| document.get("kind").as_str() == Some(kind))
            .cloned()
            .unwrap_or_default()
    }

    /// A variable in one of etcd's environment files.
    pub fn etcd_variable(&self, file: &str, name: &str) -> Option<&str> {
        self.text(file)?
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
            .map(|value| value.trim_matches('"'))
    }

    /// The version of the API server that this controller runs.
    pub fn control_plane_version(&self) -> Option<Version> {
        Version::find(self.text("apiserver")?.split_once("/kube-apiserver:")?.1)
    }

    /// Nothing if the API server did not answer.
    pub fn nodes(&self) -> Option<Vec<Node>> {
        let node = |node: &Value| {
            let (metadata, status) = (node.get("metadata"), node.get("status"));
            let is_ready = |it: &Value| {
                (it.get("type").as_str(), it.get("status").as_str())
                    == (Some("Ready"), Some("True"))
            };
            let internal = status
                .get("addresses")
                .items()
                .iter()
                .filter(|it| it.get("type").as_str() == Some("InternalIP"));
            let taint = |it: &Value| {
                taint_word(
                    &it.get("key").to_string(),
                    it.get("value").as_str(),
                    &it.get("effect").to_string(),
                )
            };
            let managed = metadata
                .get("annotations")
                .get("keelbolt/taints")
                .as_str()
                .unwrap_or_default();
            let announced = |key: &&str| {
                range(metadata.get("annotations").get(key).as_str()?).map(|it| it.addr())
            };
            Node {
                name: metadata.get("name").to_string(),
                addresses: internal
                    .filter_map(|it| it.get("address").as_str()?.parse().ok())
                    .collect(),
                announced: ANNOUNCEMENTS.iter().filter_map(announced).collect(),
                ready: status.get("conditions").items().iter().any(is_ready),
                controller: !metadata.get("labels").get(super::CONTROL_PLANE).is_null(),
                version: status
                    .get("nodeInfo")
                    .get("kubeletVersion")
                    .as_str()
                    .and_then(Version::find),
                cordoned: node.get("spec").get("unschedulable").is_true(),
                held: !metadata
                    .get("annotations")
                    .get("keelbolt/cordoned")
                    .is_null(),
                taints: node
                    .get("spec")
                    .get("taints")
                    .items()
                    .iter()
                    .map(taint)
                    .collect(),
                managed_taints: managed.split_terminator(',').map(str::to_owned).collect(),
                labels: metadata
                    .get("labels")
                    .entries()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect(),
                managed_labels: metadata
                    .get("annotations")
                    .get("keelbolt/labels")
                    .as_str()
                    .unwrap_or_default()
                    .into(),
            }
        };
        Some(
            self.json("nodes")?
                .get("items")
                .items()
                .iter()
                .map(node)
                .collect(),
        )
    }

    /// What earlier runs applied to the cluster, by key. Nothing if the API server did not answer.
    pub fn records(&self) -> Option<Value> {
        Some(
            self.json("records")?
                .get("items")
                .items()
                .first()
                .map(|map| map.get("data").clone())
                .unwrap_or_default(),
        )
    }

    /// The ClusterConfiguration that the cluster itself holds.
    pub fn stored_configuration(&self) -> Option<Value> {
        crate::base::yaml::parse(
            self.json("kubeadm-config")?
                .get("data")
                .get("ClusterConfiguration")
                .as_str()?,
            "kubeadm-config".as_ref(),
        )
        .ok()
    }

    /// Nothing if etcd did not answer.
    pub fn members(&self) -> Option<Vec<Member>> {
        let member = |member: &Value| {
            let address = address_in(member.get("peerURLs").items().first()?.as_str()?)?;
            Some(Member {
                address,
                learner: member.get("isLearner").is_true(),
            })
        };
        Some(
            self.json("members")?
                .get("members")
                .items()
                .iter()
                .filter_map(member)
                .collect(),
        )
    }
}

pub fn address_in(url: &str) -> Option<IpAddr> {
    crate::engine::inventory::uri::Uri::parse(url)
        .ok()?
        .host?
        .parse()
        .ok()
}

pub fn taint_word(key: &str, value: Option<&str>, effect: &str) -> String {
    value.filter(|value| !value.is_empty()).map_or_else(
        || format!("{key}:{effect}"),
        |value| format!("{key}={value}:{effect}"),
    )
}
