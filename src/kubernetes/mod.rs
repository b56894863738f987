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
mod kubeadm;
mod kubeconfig;
pub mod kubetool;
mod lease;
mod lifecycle;
mod manifest;
mod probe;
mod release;
pub mod roster;
mod settings;
mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod version;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use cluster::{Cluster, Purpose};
use credentials::Credentials;
use host::{Host, Role};
use lease::Lease;
use steps::{Guard, Runner, STEPS, Step};
use survey::Roles;

use crate::error::{Error, Result};
use crate::inventory::{Target, list};
use crate::lock::Locked;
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

/// The lock is held through each step, so parallel blocks cannot found two clusters.
#[derive(Default)]
pub struct Kubernetes(Mutex<State>);

#[derive(Default)]
struct State {
    /// The clusters that a running plan has checked.
    checked: Vec<Cluster>,
    /// What this run has made for each cluster, so that every host gets the same.
    made: HashMap<String, Credentials>,
    /// Held from the first survey that leads to a change, until the run ends.
    lease: Option<Lease>,
}

impl State {
    /// Surveys for a change, and so under the cluster's lock.
    fn survey(&mut self, purpose: Purpose, context: &Context, targets: &[Target], roles: Roles) -> Result<Cluster> {
        if !context.noop && self.lease.is_none() {
            self.lease = Some(Lease::start(context)?);
        }
        let cluster =
            survey::survey_for(purpose, context, targets, roles, self.lease.as_ref().filter(|_| !context.noop))?;
        let busy: Vec<&Target> = cluster.hosts.iter().filter(|it| it.probe.has("busy")).map(|it| &it.target).collect();
        if !busy.is_empty() {
            let problem = format!("gave up waiting for a task that an earlier run left running on {}", list(busy));
            return Err(Error::new("kubernetes/locked", problem).hint("each task ends by itself; try again later"));
        }
        Ok(cluster)
    }

    /// The module's tasks use it, until `summary` ends the run.
    fn keep(&mut self, cluster: Cluster) {
        let name = &cluster.settings().kubernetes_cluster_name;
        self.checked.retain(|other| other.settings().kubernetes_cluster_name != *name);
        self.checked.push(cluster);
    }

    /// Runs every check, and settles the cluster's certificates.
    fn admit(&mut self, cluster: &mut Cluster) -> Result<()> {
        if cluster.is_foreign() {
            return Error::all(checks::all(cluster));
        }
        let name = cluster.settings().kubernetes_cluster_name.to_string();
        let (problems, credentials) = (checks::all(cluster), Credentials::gather(cluster, self.made.get(&name)));
        Error::all(problems.into_iter().chain(credentials.as_ref().err().cloned()))?;
        cluster.credentials = credentials.ok();
        self.made.extend(cluster.credentials.clone().map(|credentials| (name, credentials)));
        Ok(())
    }

    fn take(&mut self, targets: &[Target]) -> Option<Cluster> {
        let covers = |cluster: &Cluster| {
            let is_part = |target: &Target| {
                cluster.host(target).is_some_and(|host| host.chosen || cluster.purpose != Purpose::Install)
                    || cluster.leavers.iter().any(|leaver| leaver.target == *target)
            };
            targets.iter().all(is_part)
        };
        self.checked.iter().position(covers).map(|at| self.checked.remove(at))
    }

    /// For a task that is run by itself.
    fn survey_for(&mut self, call: &TaskCall, step: &Step) -> Result<Cluster> {
        let role = if step.for_controllers { Role::Controller } else { Role::Worker };
        let mut context = call.context.clone();
        context.noop |= call.noop;
        let mut cluster = self.survey(Purpose::Install, &context, call.targets, Roles::Default(role))?;
        Error::all(foreign::refusal(&cluster, "set up its nodes").filter(|_| cluster.chosen().any(Host::is_foreign)))?;
        match step.guard {
            Guard::Plan => {}
            Guard::Host => Error::all(checks::basics(&cluster))?,
            Guard::Versions => Error::all([checks::basics(&cluster), checks::versions(&cluster)].concat())?,
            Guard::Cluster => {
                // Without every controller's answer, nothing may be founded.
                let decisive = if cluster.api_host().is_none() && cluster.silent_controllers().next().is_some() {
                    cluster.failures()
                } else {
                    Vec::new()
                };
                Error::all(decisive.into_iter().chain(self.admit(&mut cluster).err()))?;
            }
        }
        Ok(cluster)
    }
}

impl Kubernetes {
    fn state(context: &Context) -> Result<MutexGuard<'_, State>> {
        context
            .session
            .extension::<Kubernetes>()
            .map(|module| module.0.locked())
            .ok_or_else(|| Error::call("the kubernetes module is not loaded"))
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
        let mut state = self.0.locked();
        let checked = state.take(call.targets);
        let is_in_plan = checked.is_some();
        if step.guard == Guard::Plan && checked.as_ref().is_none_or(|cluster| cluster.purpose == Purpose::Install) {
            state.checked.extend(checked);
            return Err(own_use());
        }
        let mut cluster = checked.map_or_else(|| state.survey_for(call, step), Ok)?;
        state.lease.iter().for_each(Lease::confirm);
        let targets = step.reach(&cluster, call.targets);
        let results = match targets.is_empty() {
            true => Ok(Vec::new()),
            false => {
                (step.run)(&mut Runner { call: &TaskCall { targets: &targets, ..call.clone() }, cluster: &mut cluster })
            }
        };
        let results = results.map(|results| complete(&Runner { call, cluster: &mut cluster }, results));
        state.checked.extend(is_in_plan.then_some(cluster));
        results
    }

    fn finish(&self) {
        self.0.locked().lease.take().into_iter().for_each(Lease::release);
    }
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

fn https(address: IpAddr, port: u16) -> String {
    format!("https://{}", SocketAddr::new(address, port))
}

/// As Kubernetes writes a time.
fn timestamp(time: time::OffsetDateTime) -> String {
    format!("{}T{:02}:{:02}:{:02}Z", time.date(), time.hour(), time.minute(), time.second())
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
