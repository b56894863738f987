//! One scripted cluster: its hosts, etcd's members, and the objects in etcd.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::{Machine, Output};
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::node::CONTROL_PLANE;

#[derive(Clone, Default, PartialEq)]
pub struct ScriptedCluster {
    pub machines: BTreeMap<String, Machine>,
    /// Whether each member of etcd is a learner, by the name of its host.
    pub members: BTreeMap<String, bool>,
    pub nodes: BTreeMap<String, ScriptedNode>,
    pub records: Map,
    /// The version in the stored ClusterConfiguration.
    pub version: Option<String>,
    /// The hosts on which `kubeadm init` has begun.
    pub founders: BTreeSet<String>,
    pub has_join_token: bool,
}

#[derive(Clone, PartialEq)]
pub struct ScriptedNode {
    pub version: String,
    pub is_controller: bool,
    pub is_cordoned: bool,
}

impl ScriptedCluster {
    pub fn machine(&mut self, host: &str) -> &mut Machine {
        self.machines.get_mut(host).unwrap()
    }

    pub fn has_quorum(&self) -> bool {
        let voters: Vec<&Machine> = self
            .members
            .iter()
            .filter(|(_, is_learner)| !**is_learner)
            .map(|(host, _)| &self.machines[host])
            .collect();
        let running = voters.iter().filter(|it| it.runs_etcd && !it.is_down);
        running.count() * 2 > voters.len()
    }

    pub fn serves_api(&self, host: &str) -> bool {
        let machine = &self.machines[host];
        machine.control_plane.is_some()
            && !machine.is_parked
            && !machine.is_down
            && self.has_quorum()
    }

    /// A member's id is the last number of its address.
    pub fn member_id(&self, host: &str) -> String {
        self.machines[host]
            .address
            .rsplit('.')
            .next()
            .unwrap()
            .to_owned()
    }

    /// What the probe prints on this host.
    pub fn probe(&self, host: &str, input: &Value) -> String {
        let machine = &self.machines[host];
        let mut output = machine.describe(input.get("keys").is_true());
        if machine.runs_etcd {
            self.describe_etcd(&mut output, host, input.get("detailed").is_true());
        }
        if self.serves_api(host) {
            self.describe_objects(&mut output, machine);
            output.say("pods", self.system_pods());
        }
        output.0
    }

    fn system_pods(&self) -> String {
        let status = r#"{"containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}"#;
        let mut lines = String::new();
        for (name, machine) in &self.machines {
            if machine.has_crashing_pod() {
                lines += &format!("kube-system/proxy|{name}||DaemonSet|||{status}\n");
            }
        }
        lines + "end"
    }

    /// What the task `connect` prints.
    pub fn connect(&self, input: &Value) -> String {
        let mut lines = String::new();
        for port in input.get("ports").to_string().split_whitespace() {
            let is_behind_firewall = |machine: &Machine| {
                machine.drops_packets && port.contains(&format!("/{}/", machine.address))
            };
            let is_blocked = self.machines.values().any(is_behind_firewall);
            lines += &format!(
                "{port} {}\n",
                if is_blocked { "no answer" } else { "refused" }
            );
        }
        lines
    }

    fn describe_etcd(&self, output: &mut Output, host: &str, is_detailed: bool) {
        let mut members = Vec::new();
        for (name, is_learner) in &self.members {
            let url = format!("https://{}:2380", self.machines[name].address);
            members.push(map! { "ID" => self.member_id(name), "name" => name, "peerURLs" => vec![url], "isLearner" => *is_learner });
        }
        // A learner answers no request for the list, and nor does a member that has no quorum.
        let is_healthy = self.members.get(host) == Some(&false) && self.has_quorum();
        let list = Value::Map(map! { "members" => members }).to_json();
        let list = if is_healthy { list.as_str() } else { "" };
        output.say("members", list);
        if is_detailed {
            let header = map! { "cluster_id" => "1", "member_id" => self.member_id(host) };
            let status = Value::Map(map! { "header" => header, "healthy" => is_healthy }).to_json();
            let url = format!("https://{}:2379", self.machines[host].address);
            output.say(&format!("etcd {url}"), format!("{status}\n{list}"));
        }
    }

    fn describe_objects(&self, output: &mut Output, controller: &Machine) {
        let list = |items: Vec<Map>| Value::Map(map! { "items" => items }).to_json();
        output.say(
            "records",
            list(vec![map! { "data" => self.records.clone() }]),
        );
        output.say(
            "nodes",
            list(
                self.nodes
                    .keys()
                    .map(|name| self.node_object(name))
                    .collect(),
            ),
        );

        let documents =
            manifest::documents(controller.read("config.yaml").unwrap(), "config").unwrap();
        let found = documents
            .iter()
            .find(|it| manifest::is_kind(it, "ClusterConfiguration"));
        let mut stored = found.unwrap().to_map();
        stored.insert(
            "kubernetesVersion".into(),
            format!("v{}", self.version.as_ref().unwrap()).into(),
        );
        let data = map! { "ClusterConfiguration" => Value::Map(stored).to_json() };
        output.say(
            "kubeadm-config",
            Value::Map(map! { "data" => data }).to_json(),
        );
    }

    fn node_object(&self, name: &str) -> Map {
        let node = &self.nodes[name];
        let machine = &self.machines[name];
        let mut labels = Map::new();
        let mut annotations = Map::new();
        let mut taints = Vec::new();
        if node.is_controller {
            labels.insert(CONTROL_PLANE.into(), "".into());
            taints.push(map! { "key" => CONTROL_PLANE, "effect" => "NoSchedule" });
        }
        if node.is_cordoned {
            annotations.insert("keelbolt/cordoned".into(), "true".into());
        }
        let ready = if machine.has_joined && !machine.is_down {
            "True"
        } else {
            "Unknown"
        };
        let status = map! {
            "addresses" => vec![map! { "type" => "InternalIP", "address" => &machine.address }],
            "conditions" => vec![map! { "type" => "Ready", "status" => ready }],
            "nodeInfo" => map! { "kubeletVersion" => &node.version },
        };
        map! {
            "metadata" => map! { "name" => name, "labels" => labels, "annotations" => annotations },
            "spec" => map! { "unschedulable" => node.is_cordoned, "taints" => taints },
            "status" => status,
        }
    }

    /// What a whole job leaves behind, in a form that two runs can be compared by.
    pub fn state(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "version {:?}, members {:?}, quorum {}",
            self.version,
            self.members,
            self.has_quorum()
        )];
        for (name, node) in &self.nodes {
            lines.push(format!(
                "node {name}: {}, cordoned {}",
                node.version, node.is_cordoned
            ));
        }
        for (name, machine) in &self.machines {
            let Machine {
                marks,
                kubelet,
                has_joined,
                control_plane,
                is_parked,
                runs_etcd,
                ..
            } = machine;
            let rotation = machine.read("pki/rotation/stage");
            lines.push(format!(
                "{name}: {:?}",
                (
                    marks,
                    kubelet,
                    has_joined,
                    control_plane,
                    is_parked,
                    runs_etcd,
                    rotation
                )
            ));
        }
        lines
    }
}
