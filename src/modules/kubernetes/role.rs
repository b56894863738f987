//! Whether a host is a controller or a worker.

use std::fmt;

use serde::Deserialize;

use super::settings::bad_setting;
use crate::base::error::Result;
use crate::engine::inventory::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "controllers", alias = "master", alias = "masters")]
    Controller,
    #[serde(alias = "workers")]
    Worker,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Role::Controller => "controller",
            Role::Worker => "worker",
        }
    }

    /// The inventory's groups that give a host this role. The first is the one that keelbolt
    /// writes.
    pub fn groups(self) -> &'static [&'static str] {
        match self {
            Role::Controller => &["masters", "controllers"],
            Role::Worker => &["workers"],
        }
    }

    pub fn is_by_group(self, target: &Target) -> bool {
        target
            .profile()
            .groups
            .iter()
            .any(|group| self.groups().contains(&group.as_str()))
    }

    /// The settings `controller` and `worker` decide. The groups decide where those are unset.
    pub fn of(
        target: &Target,
        controller: Option<bool>,
        worker: Option<bool>,
    ) -> Result<Option<Role>> {
        let is_controller =
            controller.unwrap_or(worker != Some(true) && Role::Controller.is_by_group(target));
        let is_worker =
            worker.unwrap_or(controller != Some(true) && Role::Worker.is_by_group(target));
        match (is_controller, is_worker) {
            (true, true) => Err(bad_setting("it is both a controller and a worker").hint(
                "keep one role; for pods on a controller, set kubernetes::schedule_on_controller",
            )),
            (true, false) => Ok(Some(Role::Controller)),
            (false, true) => Ok(Some(Role::Worker)),
            (false, false) => Ok(None),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.word())
    }
}
