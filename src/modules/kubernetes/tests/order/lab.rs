//! A project whose plans run against scripted hosts.

use std::sync::Arc;

use super::cluster::ScriptedCluster;
use super::hosts::{Fault, ScriptedHosts, World};
use super::machine::Machine;
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::Executor;
use crate::engine::executor::event::{Event, Listener};
use crate::engine::inventory::Inventory;
use crate::engine::inventory::reference::NoPlugins;
use crate::engine::plan::{Choices, Context, Session};
use crate::engine::project::Project;
use crate::modules::kubernetes::Kubernetes;
use crate::modules::kubernetes::tests::{CREDENTIALS, FACTS, map_of};

const HIERA: &str = "version: 5
defaults: {datadir: ., data_hash: yaml_data}
hierarchy: [{name: host, path: '%{trusted.certname}.yaml'}, {name: all, path: common.yaml}]";

pub const NETWORK: &str =
    "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: network, namespace: kube-system}}";

struct Silence;

impl Listener for Silence {
    fn hear(&self, _: Event) {}

    fn wants_lines(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct Lab {
    pub world: World,
    /// The data's `kubernetes_version`.
    pub version: &'static str,
    /// The hosts whose own data has another.
    pub held: Vec<(&'static str, &'static str)>,
    /// More of the data.
    pub data: Map,
    /// The inventory's hosts, each with its address and the name of its cluster.
    hosts: Vec<(String, String, String)>,
    folder: Arc<tempfile::TempDir>,
}

impl Lab {
    /// Each text names the bare hosts of one cluster. A name that starts with `cp` is a
    /// controller's.
    pub fn new(clusters: &[&str]) -> Lab {
        let mut lab = Lab {
            world: World::default(),
            version: "1.33.4",
            held: Vec::new(),
            data: Map::new(),
            hosts: Vec::new(),
            folder: Arc::new(tempfile::tempdir().unwrap()),
        };
        for (number, names) in clusters.iter().enumerate() {
            lab.world.clusters.push(ScriptedCluster::default());
            lab.add(number, names);
        }
        lab
    }

    /// Adds bare hosts to the inventory, for the cluster of this number.
    pub fn add(&mut self, cluster: usize, names: &str) {
        for name in names.split(' ') {
            let address = format!("10.0.0.{}", self.hosts.len() + 1);
            self.world.clusters[cluster]
                .machines
                .insert(name.to_owned(), Machine::bare(&address));
            self.hosts
                .push((name.to_owned(), address, format!("cluster-{cluster}")));
        }
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn write_project(&self) {
        let mut targets = Vec::new();
        for (name, address, cluster) in &self.hosts {
            targets.push(map! { "name" => name, "uri" => address });
            let role = if name.starts_with("cp") {
                "controller"
            } else {
                "worker"
            };
            let mut data = format!(
                "kubernetes::{role}: true\nkubernetes::node_label: \
                 {name}\nkubernetes::kubernetes_cluster_name: {cluster}"
            );
            for (_, version) in self.held.iter().filter(|(host, _)| host == name) {
                data += &format!("\nkubernetes::kubernetes_version: {version}");
            }
            self.write(&format!("{name}.yaml"), &data);
        }
        let keys = &CREDENTIALS.shared["sa"];
        let mut common = map! {
            "kubernetes::verify_founding" => false,
            "kubernetes::kubernetes_version" => self.version,
            "kubernetes::cni_network_provider" => "./network.yaml",
            "kubernetes::sa_pub" => &keys.certificate,
            "kubernetes::sa_key" => &keys.key,
        };
        common.extend(self.data.clone());
        self.write("bolt-project.yaml", "name: lab");
        self.write(
            "inventory.yaml",
            &Value::Map(map! { "targets" => targets }).to_json(),
        );
        self.write("hiera.yaml", HIERA);
        self.write("common.yaml", &Value::Map(common).to_json());
        self.write("network.yaml", NETWORK);
    }

    /// Runs a plan as one run of keelbolt does. `parameters` is YAML.
    pub fn try_run(&mut self, plan: &str, parameters: &str, fault: Option<Fault>) -> Result<Value> {
        self.write_project();
        self.world.calls.clear();
        self.world.fault = fault;
        let hosts = Arc::new(ScriptedHosts::new(self.world.clone()));
        let project = Arc::new(Project::load(Some(self.folder.path()), None)?);
        let inventory = Inventory::load(&project, None, Map::new(), Arc::new(NoPlugins))?;
        let executor = Arc::new(Executor::new(&project.root, 10, Arc::new(Silence)));
        let choices = Choices {
            yes: true,
            facts: Some(map_of(FACTS)),
            ..Choices::default()
        };
        let module = Box::new(Kubernetes::on(hosts.clone()));
        let session = Arc::new(Session::new(
            project,
            inventory,
            executor,
            choices,
            vec![module],
        ));

        let outcome =
            Context::new(session.clone(), false).run_plan(&session.plan(plan)?, map_of(parameters));
        let outcome = session.finish(outcome);
        self.world = hosts.world.locked().clone();
        outcome
    }

    /// Runs a plan that must succeed, and returns its calls.
    pub fn run(&mut self, plan: &str, parameters: &str) -> Vec<String> {
        if let Err(error) = self.try_run(plan, parameters, None) {
            panic!(
                "{plan} failed: {}\n{}\nafter {:#?}",
                error.msg,
                Value::Map(error.details.clone()),
                self.world.calls
            );
        }
        self.world.calls.clone()
    }
}
