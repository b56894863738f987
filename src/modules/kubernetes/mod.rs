//! The `kubernetes` module. A plan gives the order of the work, and a shell task does it on a host.
//! Between them, a run flows one way:
//!
//! - `settings` reads the data, and `observe` parses what the hosts have;
//! - `render` turns both into files and into the inputs of tasks;
//! - `checks` turns them into problems;
//! - `jobs` decides which host runs what next;
//! - `hosts` is the only way to a host.

mod api;
mod bundle;
mod checks;
pub mod drain;
mod errors;
mod functions;
mod hosts;
mod jobs;
pub mod kubetool;
mod lease;
mod manifest;
mod networks;
mod observe;
mod render;
pub mod role;
mod settings;
#[cfg(test)]
mod tests;
mod version;

use crate::engine::inventory::Target;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Context, Extension, TaskCall};
use crate::engine::task::ResultSet;
use hosts::{Hosts, RealHosts};
use jobs::Runs;

pub use observe::roster;

const API_TASK: &str = "kubernetes::api";

pub struct Kubernetes {
    runs: Runs,
}

impl Default for Kubernetes {
    fn default() -> Kubernetes {
        Kubernetes::on(Arc::new(RealHosts))
    }
}

impl Kubernetes {
    fn on(hosts: Arc<dyn Hosts>) -> Kubernetes {
        Kubernetes {
            runs: Runs::new(hosts),
        }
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
            return api::run(&self.runs.remote(call.context), call);
        }
        self.runs.drive(call)
    }

    fn settings(&self) -> Vec<(String, String)> {
        settings::described()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        settings::check(key, value)
    }

    fn check_data(&self, context: &Context, target: &Target) -> Result<()> {
        jobs::hooks::check_data(context, target)
    }

    fn finish(&self) {
        self.runs.release_lease();
    }
}

/// The release that a new cluster gets where the data names none.
pub fn default_version() -> String {
    version::KUBERNETES.to_string()
}
