//! The `openstack` module: servers to build a cluster on.
//!
//! `estate` finds what a cluster owns, `site` what it is built on, and `layout` which hosts it should have.
//! `build` walks through the difference, once to list it and once to mend it, as `work` directs.

mod api;
mod autoscale;
mod build;
mod estate;
mod functions;
mod guest;
mod hosts;
mod layout;
mod pass;
mod quota;
mod rules;
mod settings;
mod site;
#[cfg(test)]
mod tests;
mod work;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use api::{Access, Cloud};
use estate::Estate;
use settings::{MODULE, Settings};
use tokio_util::sync::CancellationToken;
use work::Work;

use crate::base::error::{Error, INTERRUPTED, Result};
use crate::base::mutex::Locked;
use crate::base::parallel;
use crate::base::value::{Map, Value};
use crate::engine::hiera::Hiera;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Context, Extension};
use crate::modules::kubernetes::role::Role;

/// How many requests are sent at once.
const WIDTH: usize = 8;

/// A handle: the inventory's plugin and the plans share their logins.
#[derive(Clone)]
pub struct OpenStack {
    logins: Arc<Mutex<Vec<Arc<Cloud>>>>,
    /// What plans have checked. Each knows its own by its position.
    checked: Arc<Mutex<Vec<Arc<Work>>>>,
    stopping: CancellationToken,
}

impl OpenStack {
    pub fn new(stopping: CancellationToken) -> OpenStack {
        OpenStack {
            logins: Arc::default(),
            checked: Arc::default(),
            stopping,
        }
    }

    /// Answers `_plugin: openstack`. Beside `role`, a reference may hold any setting.
    pub fn targets(&self, hiera: &Hiera, project: &Path, mut options: Map) -> Result<Value> {
        let role = options.shift_remove("role").unwrap_or_default();
        let role: Option<Role> = role.decode().map_err(|_| {
            Error::invalid(format!("'role' should be controller or worker, not {role}"))
        })?;
        let (settings, cloud) = self.connect(hiera, project, &options)?;
        let estate = Estate::glance(&cloud, &settings.cluster_name)?;
        let hosts = estate
            .hosts()
            .into_iter()
            .filter(|host| role.is_none_or(|role| role == host.slot.role));
        Ok(hosts
            .map(|host| estate.entry(&host, &settings, project))
            .collect())
    }

    fn open(context: &Context) -> Result<(Settings, Arc<Cloud>)> {
        let session = &context.session;
        // The executor listens for Ctrl-C once it has been used.
        session.executor.sleep(Duration::ZERO)?;
        context.session.extension::<OpenStack>()?.connect(
            session.hiera()?,
            &session.project.root,
            &Map::new(),
        )
    }

    fn connect(
        &self,
        hiera: &Hiera,
        project: &Path,
        overrides: &Map,
    ) -> Result<(Settings, Arc<Cloud>)> {
        let settings = Settings::read(&mut hiera.plan(Map::new()), overrides)?;
        let (access, mut logins) = (Access::find(&settings, project)?, self.logins.locked());
        let cloud = match logins.iter().find(|cloud| cloud.access == access) {
            Some(known) => return Ok((settings, known.clone())),
            None => Arc::new(Cloud::log_in(access, self.stopping.clone())?),
        };
        logins.push(cloud.clone());
        Ok((settings, cloud))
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
        crate::modules::support::settings::described(
            MODULE,
            &crate::modules::support::settings::names::<Settings>(),
        )
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        let name = key.split_once("::").map_or(key, |(_, name)| name);
        if settings::is_unset(value) {
            Ok(())
        } else {
            settings::accept(name, value).map(drop)
        }
    }
}

/// The values, in the order of the items. Every item is tried, and each distinct failure reported.
fn in_parallel<T: Sync, U: Send + Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let outcomes = parallel::map(items, WIDTH, std::thread::Builder::new, work);
    let problems = outcomes.iter().map(|outcome| outcome.as_ref().err());
    if problems
        .clone()
        .flatten()
        .any(|problem| problem.kind == INTERRUPTED)
    {
        return Err(Error::interrupted());
    }
    Error::among(problems)?;
    outcomes.into_iter().collect()
}
