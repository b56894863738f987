//! A Node, as the API server lists it.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use crate::base::value::Value;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::settings::text::range;

/// The label of a controller's node, and the key of its taint.
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The annotations in which a pod network announces a node's address.
const ANNOUNCEMENTS: [&str; 4] = [
    "flannel.alpha.coreos.com/public-ip",
    "flannel.alpha.coreos.com/public-ipv6",
    "projectcalico.org/IPv4Address",
    "projectcalico.org/IPv6Address",
];

/// The conditions that are false on a healthy node.
const BAD_CONDITIONS: [&str; 4] = [
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// The addresses that the pod network chose for its traffic, which may be on another interface.
    pub announced: Vec<IpAddr>,
    pub ready: bool,
    /// What the condition `Ready` says.
    pub ready_message: Option<String>,
    /// Those of [`BAD_CONDITIONS`] that hold.
    pub bad_conditions: Vec<String>,
    pub controller: bool,
    pub version: Option<Version>,
    pub cordoned: bool,
    /// Whether a run of keelbolt cordoned it, and has not yet uncordoned it.
    pub cordoned_by_us: bool,
    /// Each as `key=value:effect`, or `key:effect`.
    pub taints: Vec<String>,
    /// The taints that an earlier run put there.
    pub managed_taints: Vec<String>,
    /// Each as `name=value`.
    pub labels: Vec<String>,
    /// The labels that an earlier run put there, with spaces between.
    pub managed_labels: String,
}

/// A taint as kubectl takes it.
pub fn taint_word(key: &str, value: Option<&str>, effect: &str) -> String {
    match value {
        Some(value) if !value.is_empty() => format!("{key}={value}:{effect}"),
        _ => format!("{key}:{effect}"),
    }
}

fn is_of_type(item: &Value, name: &str) -> bool {
    item.get("type").as_str() == Some(name)
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Node, D::Error> {
        Value::deserialize(source).map(|object| Node::parse(&object))
    }
}

impl Node {
    /// Reads one Node at a time, because the whole list takes ten times its size as values.
    pub(super) fn parse_list(json: &str) -> Option<Arc<[Node]>> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Node>>,
        }
        let list: List = serde_json::from_str(json).ok()?;
        Some(list.items.unwrap_or_default().into())
    }

    pub(super) fn parse(object: &Value) -> Node {
        let metadata = object.get("metadata");
        let annotations = metadata.get("annotations");
        let annotation = |key: &str| annotations.get(key).as_str().unwrap_or_default();
        let spec = object.get("spec");
        let status = object.get("status");

        let internal = status
            .get("addresses")
            .items()
            .iter()
            .filter(|it| is_of_type(it, "InternalIP"));
        // Calico's announcements have a prefix length.
        let announced = ANNOUNCEMENTS
            .iter()
            .filter_map(|key| range(annotation(key)));
        let condition = |name: &str| {
            let mut conditions = status.get("conditions").items().iter();
            conditions
                .find(|it| is_of_type(it, name))
                .unwrap_or(&Value::Null)
        };
        let holds = |name: &str| condition(name).get("status").as_str() == Some("True");
        let taint = |it: &Value| {
            taint_word(
                &it.get("key").to_string(),
                it.get("value").as_str(),
                &it.get("effect").to_string(),
            )
        };
        Node {
            name: metadata.get("name").to_string(),
            addresses: internal
                .filter_map(|it| it.get("address").as_str()?.parse().ok())
                .collect(),
            announced: announced.map(|address| address.addr()).collect(),
            ready: holds("Ready"),
            ready_message: condition("Ready")
                .get("message")
                .as_str()
                .map(str::to_owned),
            bad_conditions: BAD_CONDITIONS
                .into_iter()
                .filter(|name| holds(name))
                .map(str::to_owned)
                .collect(),
            controller: !metadata.get("labels").get(CONTROL_PLANE).is_null(),
            version: status
                .get("nodeInfo")
                .get("kubeletVersion")
                .as_str()
                .and_then(Version::find),
            cordoned: spec.get("unschedulable").is_true(),
            cordoned_by_us: !annotations.get("keelbolt/cordoned").is_null(),
            taints: spec.get("taints").items().iter().map(taint).collect(),
            managed_taints: annotation("keelbolt/taints")
                .split_terminator(',')
                .map(str::to_owned)
                .collect(),
            labels: metadata
                .get("labels")
                .entries()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            managed_labels: annotation("keelbolt/labels").to_owned(),
        }
    }

    /// Whether it takes new pods, and has no taint that kubeadm's CoreDNS does not tolerate.
    pub fn can_run_dns(&self) -> bool {
        let is_tolerated = |taint: &String| taint.starts_with(CONTROL_PLANE);
        self.ready && !self.cordoned && self.taints.iter().all(is_tolerated)
    }

    /// Whether a run may set and lift the node's cordon. Somebody else's cordon stays as it is.
    pub fn is_ours_to_cordon(&self) -> bool {
        !self.cordoned || self.cordoned_by_us
    }
}
