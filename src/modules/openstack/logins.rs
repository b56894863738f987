//! The module's state: its logins to clouds.

use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::api::{Access, Cloud};
use super::owner;
use super::settings::Settings;
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::Map;
use crate::engine::hiera::Hiera;

/// Clones share their logins, so the inventory's plugin and the plans log in only once.
#[derive(Clone)]
pub struct OpenStack {
    logins: Arc<Mutex<Vec<Arc<Cloud>>>>,
    stopping: CancellationToken,
}

impl OpenStack {
    pub fn new(stopping: CancellationToken) -> OpenStack {
        OpenStack {
            logins: Arc::default(),
            stopping,
        }
    }

    /// Reads the settings, and logs in to the cloud that they name, unless that has been done.
    pub(super) fn connect(
        &self,
        hiera: &Hiera,
        project: &Path,
        overrides: &Map,
    ) -> Result<(Settings, Arc<Cloud>)> {
        let mut settings = Settings::read(&mut hiera.plan(Map::new()), overrides)?;
        if settings.owner.is_none() {
            settings.owner = owner::read(project)?;
        }
        let access = Access::find(&settings, project, &self.stopping)?;
        let mut logins = self.logins.locked();
        if let Some(cloud) = logins.iter().find(|cloud| cloud.access == access) {
            return Ok((settings, cloud.clone()));
        }
        let cloud = Arc::new(Cloud::log_in(access, self.stopping.clone())?);
        logins.push(cloud.clone());
        Ok((settings, cloud))
    }
}
