//! The `openstack` module: servers to build a cluster on.
//!
//! `resources` lists what a cluster owns, `site` finds what it is built on, and `layout` decides
//! which hosts it should have. `build` walks through the difference, and `provisioning` runs that
//! walk: once to list the changes, and again to make them.

mod api;
mod autoscale;
mod build;
mod change;
mod delete;
mod errors;
mod functions;
mod guest;
mod host_keys;
mod keys;
mod layout;
mod logins;
mod lookups;
mod machines;
mod obstacles;
mod owner;
mod parallel;
mod pass;
mod provisioning;
mod quota;
mod references;
mod report;
mod resources;
mod rules;
mod settings;
mod site;
mod slot;
mod tags;
mod targets;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use logins::OpenStack;
use resources::Resources;
use settings::Settings;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::hiera::Hiera;
use crate::engine::plan::Extension;
use crate::engine::plan::functions::Function;
use crate::modules::kubernetes::role::Role;
use crate::modules::support::settings::reader;

impl OpenStack {
    /// Answers `_plugin: openstack` in an inventory. Beside `role`, the options may hold any
    /// setting.
    pub fn targets(&self, hiera: &Hiera, project: &Path, mut options: Map) -> Result<Value> {
        let role = options.shift_remove("role").unwrap_or_default();
        let role: Option<Role> = role.decode().map_err(|_| {
            Error::invalid(format!("'role' should be controller or worker, not {role}"))
        })?;
        let (settings, cloud) = self.connect(hiera, project, &options)?;
        let resources = Resources::list_for_hosts(&cloud, &settings)?;
        let mut entries = Vec::new();
        for host in resources.hosts() {
            if role.is_none_or(|role| role == host.slot.role) {
                entries.push(targets::entry(&resources, &host, &settings, project));
            }
        }
        Ok(entries.into())
    }
}

impl Extension for OpenStack {
    fn name(&self) -> &'static str {
        "openstack"
    }

    fn functions(&self) -> &'static [Function] {
        functions::FUNCTIONS
    }

    fn settings(&self) -> Vec<(String, String)> {
        reader::described::<Settings>()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        reader::check::<Settings>(key, value)
    }
}
