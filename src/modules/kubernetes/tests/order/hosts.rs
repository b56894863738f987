//! Stands in for the inventory's hosts, and writes down the calls that they get.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::cluster::ScriptedCluster;
use crate::base::error::Error;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::{ResultSet, TargetResult};
use crate::modules::kubernetes::hosts::Hosts;
use crate::modules::kubernetes::tests::archive::snapshot;

/// Only a test that fails waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct World {
    pub clusters: Vec<ScriptedCluster>,
    /// Each step that may change something, as `task stage: hosts`.
    pub calls: Vec<String>,
    pub fault: Option<Fault>,
    /// The first call does not end until the second has begun.
    pub overlap: Option<(&'static str, &'static str)>,
}

/// The connections are lost at the call of this number, and stay lost for the rest of the run.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub call: usize,
    /// On how many of the call's hosts the task has done its work by then.
    pub hosts_done: usize,
}

pub struct ScriptedHosts {
    pub world: Mutex<World>,
    new_call: Condvar,
}

impl ScriptedHosts {
    pub fn new(world: World) -> ScriptedHosts {
        ScriptedHosts {
            world: Mutex::new(world),
            new_call: Condvar::new(),
        }
    }

    /// Writes the call down, and waits for any call that it must overlap with.
    fn begin(&self, call: String) -> MutexGuard<'_, World> {
        let mut world = self.world.locked();
        world.calls.push(call.clone());
        self.new_call.notify_all();
        if let Some((first, second)) = world.overlap
            && first == call
        {
            let is_early = |world: &mut World| !world.calls.iter().any(|call| call == second);
            let (world, waited) = self
                .new_call
                .wait_timeout_while(world, DEADLINE, is_early)
                .unwrap();
            assert!(
                !waited.timed_out(),
                "'{second}' did not begin during '{first}'"
            );
            return world;
        }
        world
    }

    fn run_task(&self, name: &str, inputs: &[(&Target, Value)], noop: bool) -> ResultSet {
        let task = name.trim_start_matches("kubernetes::");
        let title = title(task, &inputs[0].1).filter(|_| !noop);
        let mut world = match &title {
            Some(title) => {
                let hosts: Vec<&str> = inputs
                    .iter()
                    .map(|(target, _)| target.name.as_str())
                    .collect();
                self.begin(format!("{title}: {}", hosts.join(" ")))
            }
            None => self.world.locked(),
        };

        let mut results = Vec::new();
        for (position, (target, input)) in inputs.iter().enumerate() {
            let fault = world.fault.filter(|fault| fault.call < world.calls.len());
            let is_at_fault = |fault: Fault| title.is_some() && fault.call + 1 == world.calls.len();
            let does_its_work =
                fault.is_none_or(|fault| is_at_fault(fault) && position < fault.hosts_done);
            let cluster = world.cluster_of(&target.name);
            let mut outcome = Err(lost());
            if does_its_work && !cluster.machines[&target.name].is_down {
                let mut copy = noop.then(|| cluster.clone());
                let cluster = copy.as_mut().unwrap_or(cluster);
                outcome = answer(cluster, task, &target.name, input)
                    .map_err(|why| Error::new("kubernetes/failed", why));
            }
            results.push(match outcome {
                Ok(value) if fault.is_none() => TargetResult::new(target, "task", name, value),
                Ok(_) => TargetResult::failed(target, "task", &lost()),
                Err(error) => TargetResult::failed(target, "task", &error),
            });
        }
        results.into_iter().collect()
    }
}

impl World {
    pub fn cluster_of(&mut self, host: &str) -> &mut ScriptedCluster {
        self.clusters
            .iter_mut()
            .find(|cluster| cluster.machines.contains_key(host))
            .unwrap()
    }
}

fn lost() -> Error {
    Error::new("puppetlabs.tasks/connect-error", "no answer")
        .code(crate::engine::transport::codes::CONNECT_ERROR)
}

/// The words of each kubectl call in the input of the task `drain`.
fn kubectl_calls(input: &Value) -> Vec<Vec<String>> {
    let words = |call: &Value| {
        call.get("arguments")
            .to_string()
            .split(' ')
            .map(|word| word.replace('\'', ""))
            .collect()
    };
    input.get("calls").items().iter().map(words).collect()
}

/// What a call is written down as. Nothing for one that only asks.
fn title(task: &str, input: &Value) -> Option<String> {
    let names = |list: &str| -> Vec<String> {
        input
            .get(list)
            .items()
            .iter()
            .map(|item| item.get("name").present().unwrap_or(item).to_string())
            .collect()
    };
    let detail = match task {
        "probe" | "lease" | "connect" | "collect" => return None,
        "helper" => match input.get("job").as_str()? {
            job @ ("apply" | "delete") => return Some(format!("{job} {}", input.get("what"))),
            job @ ("snapshot" | "reach") => return Some(job.to_owned()),
            _ => return None,
        },
        "drain" => {
            let calls = kubectl_calls(input);
            let evictions = calls.iter().filter(|words| words[0] == "drain");
            let nodes: Vec<&str> = evictions.map(|words| words[1].as_str()).collect();
            if nodes.is_empty() {
                return None;
            }
            nodes.join(" ")
        }
        "etcd" if input.get("promote").is_true() => "promote".to_owned(),
        "expel" if !names("members").is_empty() => format!("member {}", names("members").join(" ")),
        "expel" => format!("node {}", names("nodes").join(" ")),
        "uncordon" => names("nodes").join(" "),
        "upgrade_node"
            if input.get("stage").as_str() == Some("kubeadm") && !input.get("apply").is_null() =>
        {
            "kubeadm apply".to_owned()
        }
        _ => input.get("stage").as_str().unwrap_or_default().to_owned(),
    };
    Some(format!("{task} {detail}").trim_end().to_owned())
}

fn answer(
    cluster: &mut ScriptedCluster,
    task: &str,
    host: &str,
    input: &Value,
) -> std::result::Result<Map, String> {
    match task {
        "lease" => Ok(map! { "_output" => "taken" }),
        "collect" => Ok(map! { "text" => "1.33.1-1.1\n1.33.4-1.1\n" }),
        "probe" => Ok(map! { "_output" => cluster.probe(host, input) }),
        "connect" => Ok(map! { "_output" => cluster.connect(input) }),
        "helper" => Ok(map! { "text" => cluster.help(host, input)? }),
        "drain" => {
            let mut replies = Vec::new();
            for words in kubectl_calls(input) {
                let is_answered = cluster.serves_api(host);
                if is_answered && words[0] == "patch" {
                    let node = cluster
                        .nodes
                        .iter_mut()
                        .find(|(name, _)| words.contains(&format!("node/{name}")))
                        .unwrap()
                        .1;
                    node.is_cordoned = words.concat().contains(r#""unschedulable":true"#);
                }
                replies.push(map! { "ok" => is_answered, "text" => r#"{"items": []}"# });
            }
            Ok(map! { "replies" => replies })
        }
        _ => {
            let changed = cluster.perform(task, host, input)?;
            let changes =
                Vec::from_iter(changed.then(|| map! { "resource" => task, "action" => "run" }));
            Ok(map! { "changed" => changed, "changes" => changes })
        }
    }
}

impl Hosts for ScriptedHosts {
    fn run(&self, _: &Context, action: &Action, targets: &[Target], _: &StepOptions) -> ResultSet {
        let succeed = |value: Map| {
            targets
                .iter()
                .map(|target| TargetResult::new(target, "file", "", value.clone()))
                .collect()
        };
        match action {
            _ if targets.is_empty() => succeed(Map::new()),
            Action::Task {
                task, input, noop, ..
            } => {
                let inputs: Vec<_> = targets
                    .iter()
                    .map(|target| (target, input(target).into()))
                    .collect();
                self.run_task(&task.name, &inputs, *noop)
            }
            Action::Upload(_) | Action::Feed { .. } => succeed(Map::new()),
            Action::Download { folder, .. } => {
                let path = folder.join("snapshot.txt");
                std::fs::write(&path, BASE64_STANDARD.encode(snapshot())).unwrap();
                succeed(map! { "path" => path.as_path() })
            }
            _ => panic!("the module runs only tasks and transfers"),
        }
    }
}
