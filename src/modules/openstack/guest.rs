//! What cloud-init is told at a server's first boot.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde::Serialize;

use super::keys::authorized_keys;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::value::{Value, deep_merge, map};
use crate::base::{random, yaml};
use crate::modules::support::input::TaskInput;

/// Nova's limit on user data, in bytes of base64.
const LARGEST_USER_DATA: usize = 65535;

/// What the first boots of all the cluster's servers share.
pub struct Guest {
    authorized_keys: Vec<String>,
}

pub struct FirstBoot {
    pub user_data: String,
    /// The public half of the server's host key.
    pub host_key: String,
}

/// The input of the task that waits for the end of a first boot.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CloudInitInput {
    pub wait_timeout: u32,
}

impl TaskInput for CloudInitInput {
    const TASK: &str = "openstack::cloud_init";
}

impl Guest {
    /// Checks the keys, and that the user data fits even with the longest name of a server.
    /// `will_log_in` says whether this run needs the private key.
    pub fn new(settings: &Settings, project: &Path, will_log_in: bool) -> Result<Guest> {
        let guest = Guest {
            authorized_keys: authorized_keys(settings, project, will_log_in)?,
        };
        let longest_name = format!("{}-controller-9999", settings.cluster_name);
        guest.first_boot(settings, &longest_name)?;
        Ok(guest)
    }

    /// The user data for one server. It holds a new host key, so that we know the server before the
    /// first connection. `host_keys` then replaces that key.
    pub fn first_boot(&self, settings: &Settings, name: &str) -> Result<FirstBoot> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&random::bytes()));
        let unwritable = |why| Error::call(format!("cannot write a host key: {why}"));
        let private_key = key.to_openssh(LineEnding::LF).map_err(unwritable)?;
        let host_key = key.public_key().to_openssh().map_err(unwritable)?;

        let mut config = settings.cloud_config.clone();
        let mut users = vec![Value::from(map! {
            "name" => &settings.agent_user,
            "shell" => "/bin/bash",
            "sudo" => "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys" => self.authorized_keys.clone(),
        })];
        if let Some(others) = config.get("users") {
            users.extend_from_slice(others.items());
        }
        let ssh_keys = map! {
            "ed25519_private" => private_key.as_str(),
            "ed25519_public" => &host_key,
        };
        let ours = map! { "hostname" => name, "users" => users, "ssh_keys" => ssh_keys };
        deep_merge(&mut config, &ours);

        let document = yaml::writer::document(&config.into());
        let user_data = BASE64_STANDARD.encode(format!("#cloud-config\n{document}"));
        if user_data.len() > LARGEST_USER_DATA {
            let why = format!(
                "with it the user data is {} bytes, and Nova takes {LARGEST_USER_DATA}",
                user_data.len()
            );
            return Err(settings.origins.problem("cloud_config", why));
        }
        Ok(FirstBoot {
            user_data,
            host_key,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_script_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<super::CloudInitInput>();
    }
}
