//! The `kubernetes` module's logic: typed settings in, tasks' inputs out.
//!
//! A plan gives the order, and a shell task does the work on a host. Between them, a step in `steps`
//! prepares each task's input and applies its guards, whether a plan or the command line ran the task.

mod api;
mod checks;
mod cluster;
mod credentials;
mod downloads;
mod drift;
mod encryption;
mod foreign;
mod functions;
mod host;
mod join_command;
mod kubeadm;
mod kubeconfig;
pub mod kubetool;
mod lease;
mod lifecycle;
mod manifest;
mod newcomers;
mod probe;
mod release;
pub mod roster;
mod settings;
mod state;
mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod verify;
mod version;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use cluster::{Cluster, Purpose};
use lease::Lease;
use newcomers::Newcomers;
use state::State;
use steps::{Guard, Runner, STEPS, Step};

use crate::error::{Error, Result};
use crate::inventory::Target;
use crate::lock::Locked;
use crate::operator::timestamp;
use crate::plan::functions::Function;
use crate::plan::{Context, Extension, TaskCall};
use crate::task::{ResultSet, TargetResult};
use crate::value::{Value, secret};

const API_TASK: &str = "kubernetes::api";
/// The label of a controller's node, and the key of its taint.
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// Error kinds: a host cannot be a node; the data disagrees with what is running.
const UNFIT: &str = "kubernetes/unfit-host";
const CONTRADICTION: &str = "kubernetes/contradiction";

#[derive(Default)]
pub struct Kubernetes {
    /// Held through each step, so parallel blocks cannot found two clusters.
    state: Mutex<State>,
    newcomers: Newcomers,
}

impl Kubernetes {
    fn of(context: &Context) -> Result<&Kubernetes> {
        context.session.extension().ok_or_else(|| Error::call("the kubernetes module is not loaded"))
    }

    /// With all that is known of `targets`, or of every host.
    fn state(&self, targets: Option<&[Target]>) -> MutexGuard<'_, State> {
        let mut state = self.state.locked();
        self.newcomers.recall(targets, &mut state.checked);
        state
    }
}

impl Extension for Kubernetes {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    fn functions(&self) -> &'static [Function] {
        functions::FUNCTIONS
    }

    fn stand_in(&self, task: &str) -> Option<&'static str> {
        api::legacy::operation(task).map(|_| API_TASK)
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        if call.task.name == API_TASK || self.stand_in(&call.task.name).is_some() {
            return api::run(call);
        }
        let own_use = || Error::call(format!("task {} is for the module's own use", call.task.name));
        let is_named = |step: &&Step| call.task.name.strip_prefix("kubernetes::") == Some(step.task);
        let step = STEPS.iter().chain(lifecycle::STEPS).find(is_named).ok_or_else(own_use)?;
        if call.targets.is_empty() {
            return Ok(ResultSet::default());
        }
        if let Some(results) = self.newcomers.prepare(step.task, call.targets, |copy| perform(step, call, copy)) {
            return results;
        }
        let mut state = self.state(Some(call.targets));
        let mut checked = state.take(call.targets);
        // In any other job, an install's task applies its own guards, as if it were run by itself.
        state.checked.extend(checked.take_if(|cluster| step.guard != Guard::Plan && !cluster.purpose.admits()));
        let is_in_plan = checked.is_some();
        if step.guard == Guard::Plan && checked.as_ref().is_none_or(|cluster| cluster.purpose == Purpose::Install) {
            state.checked.extend(checked);
            return Err(own_use());
        }
        let mut cluster = checked.map_or_else(|| state.survey_for(call, step), Ok)?;
        state.lease.iter().for_each(|lease| lease.claim().confirm());
        let results = perform(step, call, &mut cluster);
        state.checked.extend(is_in_plan.then_some(cluster));
        results
    }

    fn settings(&self) -> Vec<(String, String)> {
        settings::described()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        settings::check(key, value)
    }

    fn finish(&self) {
        self.state.locked().lease.take().into_iter().for_each(Lease::release);
    }
}

fn perform(step: &Step, call: &TaskCall, cluster: &mut Cluster) -> Result<ResultSet> {
    let targets = step.reach(cluster, call.targets);
    let results = match targets.is_empty() {
        true => Vec::new(),
        false => (step.run)(&mut Runner { call: &TaskCall { targets: &targets, ..call.clone() }, cluster })?,
    };
    Ok(complete(&Runner { call, cluster }, results))
}

/// One result a host: every target's, in order, and then that of a controller which worked on their behalf.
fn complete(runner: &Runner, results: Vec<TargetResult>) -> ResultSet {
    let mut by_host: indexmap::IndexMap<String, Option<TargetResult>> =
        runner.call.targets.iter().map(|it| (it.name.clone(), None)).collect();
    for result in results {
        let slot = by_host.entry(result.target.name.clone()).or_default();
        let earlier = slot.take().map(|earlier| earlier.value.get("changes").items().to_vec()).unwrap_or_default();
        let changes: Vec<Value> = earlier.iter().chain(result.value.get("changes").items()).map(scrubbed).collect();
        let mut value = scrubbed(&result.value).as_map().cloned().unwrap_or_default();
        if result.object.is_some() {
            value
                .extend([("changed".to_owned(), (!changes.is_empty()).into()), ("changes".to_owned(), changes.into())]);
        }
        *slot = Some(TargetResult { value: Arc::new(value.into()), ..result });
    }
    for target in runner.call.targets.iter().filter(|target| by_host[&target.name].is_none()).collect::<Vec<_>>() {
        let silent = runner.cluster.unreachable.iter().find(|silent| silent.target == *target);
        // A host that is being removed may well be dead.
        let silent = silent.filter(|_| runner.cluster.purpose != Purpose::Remove);
        let result = silent
            .map_or_else(|| runner.unchanged(target), |silent| TargetResult::failed(target, "task", &silent.error));
        runner.report(std::slice::from_ref(&result));
        by_host.insert(target.name.clone(), Some(result));
    }
    by_host.into_values().flatten().collect()
}

/// A diff or a log's end may quote a value that the data marks as secret.
fn scrubbed(value: &Value) -> Value {
    match value {
        Value::String(text) => secret::scrub(text).into(),
        Value::Array(items) => items.iter().map(scrubbed).collect(),
        Value::Map(map) => Value::Map(map.iter().map(|(key, member)| (key.clone(), scrubbed(member))).collect()),
        other => other.clone(),
    }
}

/// What a new cluster gets where the data names none.
pub fn usual_version() -> String {
    version::KUBERNETES.to_string()
}

fn https(address: IpAddr, port: u16) -> String {
    format!("https://{}", SocketAddr::new(address, port))
}

/// Reads a duration such as `1h30m`, or `0`.
fn seconds_in(text: &str) -> Option<u32> {
    let part = |part: &str| {
        let unit =
            [('s', 1), ('m', 60), ('h', 3600), ('d', 86400)].into_iter().find(|(letter, _)| part.ends_with(*letter))?.1;
        part[..part.len() - 1].parse::<u32>().ok()?.checked_mul(unit)
    };
    let total = || text.split_inclusive(char::is_alphabetic).try_fold(0u32, |sum, text| sum.checked_add(part(text)?));
    if text == "0" { Some(0) } else { total().filter(|_| !text.is_empty()) }
}
