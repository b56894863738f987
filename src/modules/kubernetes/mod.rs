//! The `kubernetes` module's logic: typed settings in, tasks' inputs out.
//!
//! A plan gives the order, and a shell task does the work on a host. Between them, a step in `steps`
//! prepares each task's input and applies its guards, whether a plan or the command line ran the task.

mod api;
mod ask;
mod checks;
mod cluster;
mod credentials;
mod downloads;
pub mod drain;
mod drift;
mod encryption;
mod firewall;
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
mod pod_range;
mod probe;
mod release;
pub mod role;
pub mod roster;
mod settings;
mod state;
mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod verify;
mod version;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, MutexGuard};

use cluster::{Cluster, Purpose};
use lease::Lease;
use newcomers::Newcomers;
use state::State;
use steps::{Guard, Runner, STEPS, Step};

use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::user::timestamp;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Extension, TaskCall};
use crate::engine::task::ResultSet;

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
    /// What the running job's drains may destroy, by the name of the cluster.
    consents: Mutex<HashMap<String, drain::Consent>>,
}

impl Kubernetes {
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
        let is_named =
            |step: &&Step| call.task.name.strip_prefix("kubernetes::") == Some(step.task);
        let step = STEPS
            .iter()
            .chain(lifecycle::STEPS)
            .find(is_named)
            .ok_or_else(|| call.not_for_users())?;
        if call.targets.is_empty() {
            return Ok(ResultSet::default());
        }
        if let Some(results) = self
            .newcomers
            .prepare(step.task, call.targets, |copy| perform(step, call, copy))
        {
            return results;
        }
        let mut state = self.state(Some(call.targets));
        if !call.context.noop {
            state.forget_previews();
        }
        let mut checked = state.take(call.targets);
        // In any other job, an install's task applies its own guards, as if it were run by itself.
        state.checked.extend(
            checked.take_if(|cluster| step.guard != Guard::Plan && !cluster.purpose.admits()),
        );
        let is_in_plan = checked.is_some();
        if step.guard == Guard::Plan
            && checked
                .as_ref()
                .is_none_or(|cluster| cluster.purpose == Purpose::Install)
        {
            state.checked.extend(checked);
            return Err(call.not_for_users());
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
        self.state
            .locked()
            .lease
            .take()
            .into_iter()
            .for_each(Lease::release);
    }
}

fn perform(step: &Step, call: &TaskCall, cluster: &mut Cluster) -> Result<ResultSet> {
    let targets = step.reach(cluster, call.targets);
    let results = match targets.is_empty() {
        true => Vec::new(),
        false => (step.run)(&mut Runner {
            call: &TaskCall {
                targets: &targets,
                ..call.clone()
            },
            cluster,
        })?,
    };
    Ok(steps::complete(&Runner { call, cluster }, results))
}

/// What a new cluster gets where the data names none.
pub fn default_version() -> String {
    version::KUBERNETES.to_string()
}

fn https(address: IpAddr, port: u16) -> String {
    format!("https://{}", SocketAddr::new(address, port))
}
