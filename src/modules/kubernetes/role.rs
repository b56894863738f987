//! Whether a host is a controller or a worker.

use crate::base::error::Result;
use crate::engine::inventory::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "controllers", alias = "master", alias = "masters")]
    Controller,
    #[serde(alias = "workers")]
    Worker,
}

impl Role {
    pub fn word(self) -> &'static str {
        if self == Role::Controller {
            "controller"
        } else {
            "worker"
        }
    }

    /// The inventory's groups that give a host this role, the usual one first.
    pub fn groups(self) -> &'static [&'static str] {
        if self == Role::Controller {
            &["masters", "controllers"]
        } else {
            &["workers"]
        }
    }

    pub fn is_by_group(self, target: &Target) -> bool {
        target
            .profile()
            .groups
            .iter()
            .any(|group| self.groups().contains(&group.as_str()))
    }

    /// The settings decide, and the groups where the settings do not.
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
            (true, true) => Err(super::settings::bad_setting(
                "it is both a controller and a worker",
            )
            .hint(
                "keep one role; for pods on a controller, set kubernetes::schedule_on_controller",
            )),
            (true, false) => Ok(Some(Role::Controller)),
            (false, true) => Ok(Some(Role::Worker)),
            (false, false) => Ok(None),
        }
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.word())
    }
}
