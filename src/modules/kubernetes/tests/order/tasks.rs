//! What each task does to a scripted cluster. A task fails here where its script, kubeadm or etcd
//! would fail, or would do harm.

use super::cluster::{ScriptedCluster, ScriptedNode};
use super::lab::NETWORK;
use super::machine::Machine;
use crate::base::value::Value;

/// Whether the task changed anything, or why it failed.
pub type Changed = std::result::Result<bool, String>;

/// The pod network's one object and those that kubeadm makes, as the task `helper` lists them.
const ADDON_OBJECTS: &str = "DaemonSet kube-system network map[]
    DaemonSet kube-system kube-proxy map[]
    ConfigMap kube-system kube-proxy map[]
    Deployment kube-system coredns map[]
    Service kube-system kube-dns map[]
    ConfigMap kube-system coredns map[]";

fn require(holds: bool, otherwise: &str) -> std::result::Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(otherwise.to_owned())
    }
}

/// The version of a package in a task's input.
fn package(input: &Value, name: &str) -> Option<String> {
    let mut packages = input.get("packages").items().iter();
    let package = packages.find(|it| it.get("name").as_str() == Some(name))?;
    Some(package.get("version").to_string())
}

impl ScriptedCluster {
    pub fn perform(&mut self, task: &str, host: &str, input: &Value) -> Changed {
        let stage = input.get("stage").as_str().unwrap_or_default();
        match task {
            "repos" | "config" => Ok(self.machine(host).ensure_files(input)),
            "packages" => Ok(self.install_packages(host, input)),
            "images" | "reconfigure" => Ok(false),
            "etcd" => self.etcd(host, input),
            "kubeadm_init" => self.found(host, input),
            "kubeadm_join" => self.join(host, input),
            "upgrade_node" => self.upgrade(host, stage, input),
            "restore_node" => self.restore(host, stage, input),
            "rotate_node" => self.rotate(host, stage, input),
            "reset_node" => self.reset(host),
            "kube_addons" | "nodes" | "uncordon" | "expel" => {
                require(self.serves_api(host), "its API server does not answer")?;
                Ok(self.edit_objects(task, input))
            }
            _ => panic!("the task {task} has no script here"),
        }
    }

    /// The text that the task `helper` answers with.
    pub fn help(&mut self, host: &str, input: &Value) -> std::result::Result<&'static str, String> {
        let job = input.get("job").to_string();
        if ["reach", "healthy", "snapshot", "discard", "preflight"].contains(&job.as_str()) {
            return Ok("");
        }
        require(self.serves_api(host), "its API server does not answer")?;
        match job.as_str() {
            "apply" => self.has_join_token = true,
            "delete" => match input.get("object").to_string().strip_prefix("node/") {
                Some(node) => drop(self.nodes.remove(node)),
                None => self.has_join_token = false,
            },
            "record" => drop(
                self.records
                    .insert(input.get("key").to_string(), input.get("text").clone()),
            ),
            "get" => return Ok(r#"{"items": []}"#),
            "fields" => return Ok(ADDON_OBJECTS),
            "download" => return Ok(NETWORK),
            "deprecated" => {}
            _ => panic!("the job {job} has no script here"),
        }
        Ok("")
    }

    fn install_packages(&mut self, host: &str, input: &Value) -> bool {
        let machine = self.machine(host);
        let before = (machine.kubelet.clone(), machine.kubeadm.clone());
        machine.kubelet = package(input, "kubelet").or(machine.kubelet.take());
        machine.kubeadm = package(input, "kubeadm").or(machine.kubeadm.take());
        machine.ensure_downloads(input)
            || before != (machine.kubelet.clone(), machine.kubeadm.clone())
    }

    fn etcd(&mut self, host: &str, input: &Value) -> Changed {
        let machine = self.machine(host);
        require(
            machine.read("pki/etcd/peer.key").is_some(),
            "etcd has no certificates",
        )?;
        let changed =
            machine.ensure_files(input) | machine.ensure_downloads(input) | !machine.runs_etcd;
        let is_new = !machine.has_etcd_data;
        if is_new && let Some(founding) = input.get("founding").as_str() {
            machine.write("etcd-initial.env", founding);
            for (name, machine) in &self.machines {
                if founding.contains(&format!("//{}:", machine.address)) {
                    self.members.insert(name.clone(), false);
                }
            }
        } else if is_new {
            require(self.has_quorum(), "no voter can admit it")?;
            let has_other_learner = self
                .members
                .iter()
                .any(|(name, is_learner)| *is_learner && name != host);
            require(!has_other_learner, "etcd takes one learner at a time")?;
            self.members.insert(host.to_owned(), true);
        }
        self.machine(host).has_etcd_data = true;
        self.machine(host).runs_etcd = true;
        if input.get("promote").is_true() {
            self.members.insert(host.to_owned(), false);
            return Ok(true);
        }
        Ok(changed)
    }

    fn register(&mut self, host: &str, is_controller: bool) {
        let version = self.version.clone();
        let machine = self.machine(host);
        machine.has_joined = true;
        if is_controller {
            machine.control_plane = version;
        }
        let version = machine.kubelet.clone().unwrap();
        self.nodes.insert(
            host.to_owned(),
            ScriptedNode {
                version,
                is_controller,
                is_cordoned: false,
            },
        );
    }

    fn found(&mut self, host: &str, input: &Value) -> Changed {
        // The other controllers only pull images.
        if input.get("cluster").is_null() {
            return Ok(false);
        }
        require(
            !self.machines[host].has_joined,
            "kubeadm's checks find a cluster here",
        )?;
        require(self.has_quorum(), "etcd has no quorum")?;
        self.machine(host).ensure_files(input);
        self.founders.insert(host.to_owned());
        self.version = self.machines[host].kubeadm.clone();
        self.register(host, true);
        for record in input.get("records").items() {
            self.records
                .insert(record.get("key").to_string(), record.get("text").clone());
        }
        Ok(true)
    }

    fn join(&mut self, host: &str, input: &Value) -> Changed {
        require(
            self.has_join_token || input.get("joined").is_true(),
            "the token is not valid",
        )?;
        require(
            !self.nodes.contains_key(host),
            "a Node has this name already",
        )?;
        require(
            self.machines[host].read("config.yaml").is_some(),
            "it has not been prepared",
        )?;
        let controller = self
            .machines
            .keys()
            .find(|name| self.serves_api(name))
            .ok_or("no API server answers")?;
        let authority = self.machines[controller]
            .read("pki/ca.crt")
            .unwrap()
            .clone();
        self.machine(host).write("pki/ca.crt", authority);
        self.machine(host).ensure_files(input);
        self.register(host, !input.get("server").is_null());
        Ok(true)
    }

    fn edit_objects(&mut self, task: &str, input: &Value) -> bool {
        match task {
            "kube_addons" => {
                for item in input.get("items").items() {
                    let text = format!("{}{}", item.get("new"), item.get("objects"));
                    self.records
                        .insert(item.get("key").to_string(), text.into());
                }
            }
            "uncordon" => {
                for node in input.get("nodes").items() {
                    self.nodes
                        .get_mut(&node.get("name").to_string())
                        .unwrap()
                        .is_cordoned = false;
                }
            }
            "expel" => {
                for member in input.get("members").items() {
                    let name = member.get("name").to_string();
                    self.members.remove(&name);
                    self.machine(&name).runs_etcd = false;
                }
                for node in input.get("nodes").texts() {
                    self.nodes.remove(&node);
                }
            }
            _ => return false,
        }
        true
    }

    fn reset(&mut self, host: &str) -> Changed {
        require(
            !self.members.contains_key(host),
            "it is still a member of etcd",
        )?;
        let machine = self.machine(host);
        *machine = Machine::bare(&machine.address);
        Ok(true)
    }

    fn upgrade(&mut self, host: &str, stage: &str, input: &Value) -> Changed {
        let changed = self.install_packages(host, input);
        match stage {
            "kubeadm" => {
                let is_out = self.nodes[host].is_cordoned || self.nodes.len() == 1;
                require(is_out, "the node is in service")?;
                let kubeadm = self.machines[host].kubeadm.clone();
                if !input.get("apply").is_null() {
                    self.version = kubeadm.clone();
                }
                require(
                    self.version == kubeadm,
                    "the cluster is not at this kubeadm's version",
                )?;
                let machine = self.machine(host);
                machine.marks.insert("upgrading");
                machine.control_plane = machine.control_plane.take().and(kubeadm);
            }
            "restart" => {
                self.machine(host).marks.remove("upgrading");
                self.nodes.get_mut(host).unwrap().version =
                    self.machines[host].kubelet.clone().unwrap();
            }
            _ => return Ok(changed),
        }
        Ok(true)
    }

    fn restore(&mut self, host: &str, stage: &str, input: &Value) -> Changed {
        let any_runs_etcd = self.machines.values().any(|machine| machine.runs_etcd);
        let has_quorum = self.has_quorum();
        let machine = self.machine(host);
        match stage {
            "prepare" => {
                machine.ensure_files(input);
                machine.has_unpacked_snapshot = true;
            }
            "stop" => {
                machine.marks.insert("restoring");
                machine.is_parked = machine.has_joined;
                machine.runs_etcd = false;
            }
            "swap" => {
                require(
                    machine.has_unpacked_snapshot,
                    "no snapshot has been unpacked",
                )?;
                require(!any_runs_etcd, "a member still runs with the old data")?;
                machine.has_unpacked_snapshot = false;
                machine.has_etcd_data = true;
            }
            "start" => {
                require(has_quorum, "the API server cannot start without etcd")?;
                machine.is_parked = false;
            }
            _ => {
                require(!machine.is_parked, "its API server does not answer")?;
                machine.marks.remove("restoring");
            }
        }
        Ok(true)
    }

    fn rotate(&mut self, host: &str, stage: &str, input: &Value) -> Changed {
        let old = input.get("old_certificate").to_string();
        let new = input.get("new_certificate").to_string();
        let nodes = || self.machines.values().filter(|machine| machine.has_joined);
        let all_trust_new = nodes().all(|node| node.read("pki/ca.crt").unwrap().contains(&new));
        let all_use_new = nodes().all(|node| node.read("pki/ca.crt").unwrap().starts_with(&new));
        let machine = self.machine(host);
        let is_controller = machine.control_plane.is_some();
        match stage {
            "trust" if is_controller => {
                machine.write("pki/rotation/old.crt", old);
                machine.write("pki/rotation/new.crt", new);
                machine.write("pki/rotation/new.key", input.get("new_key"));
            }
            "trust" => {}
            "switch" => {
                require(all_trust_new, "a node would not trust its new certificates")?;
                if is_controller {
                    machine.write("pki/ca.key", input.get("new_key"));
                }
            }
            "finish" => require(all_use_new, "a node still uses the old CA")?,
            _ => return Ok(true),
        }
        machine.write("pki/ca.crt", input.get("trusted"));
        machine.write("pki/rotation/stage", stage);
        if stage == "finish" {
            machine.files.retain(|path, _| !path.contains("/rotation/"));
        }
        Ok(true)
    }
}
