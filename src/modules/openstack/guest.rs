//! What a server is told at its first boot, and the keys with which we log in to it.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, decode_secret_key};

use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random;
use crate::base::value::{Value, deep_merge, map};
use crate::base::yaml;

/// The key of a server's metadata that holds the public half of its host key.
pub const HOST_KEY: &str = "keelbolt-host-key";
/// Nova's limit, in base64.
const LARGEST_USER_DATA: usize = 65535;

/// `agent_key_private`, as the option `private-key` takes it. Unset, ssh's own keys and the agent are tried.
pub fn private_key(settings: &Settings, project: &Path) -> Value {
    match &settings.agent_key_private {
        Some(text) if text.contains("PRIVATE KEY") => map! { "key-data" => text }.into(),
        Some(path) => files::expand(path, project).as_path().into(),
        None => Value::Null,
    }
}

/// Its public half, unless a passphrase hides that.
fn public_half(settings: &Settings, project: &Path) -> Result<Option<String>> {
    let text = match private_key(settings, project) {
        Value::Null => return Ok(None),
        Value::String(path) => files::read_text(Path::new(&path))
            .map_err(|why| settings.origins.problem("agent_key_private", why))?,
        given => given.get("key-data").to_string(),
    };
    let text = crate::base::pki::tidy(&text);
    match PrivateKey::from_openssh(&text)
        .ok()
        .or_else(|| decode_secret_key(&text, None).ok())
    {
        Some(key) => Ok(key.public_key().to_openssh().ok()),
        None if text.contains("ENCRYPTED") => Ok(None),
        None => Err(settings.origins.problem(
            "agent_key_private",
            "it is not a private key that can be used",
        )),
    }
}

pub struct Guest {
    authorized: Vec<String>,
}

pub struct FirstBoot {
    pub user_data: String,
    pub host_key: String,
}

impl Guest {
    /// `will_log_in` says whether this run needs the private key.
    pub fn new(settings: &Settings, project: &Path, will_log_in: bool) -> Result<Guest> {
        let problem = |why: &str| settings.origins.problem("agent_key_public", why);
        let needs_private = will_log_in || settings.agent_key_public.is_none();
        let own = if needs_private {
            public_half(settings, project)?
        } else {
            None
        };
        let material = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [kind, data, ..]
                if ["ssh-", "ecdsa-", "sk-"]
                    .iter()
                    .any(|start| kind.starts_with(start)) =>
            {
                Some(data.to_owned())
            }
            _ => None,
        };
        let text = match settings.agent_key_public.clone().or(own.clone()) {
            Some(text)
                if text.contains("PRIVATE KEY")
                    || text.contains('\n')
                    || material(&text).is_some() =>
            {
                text
            }
            Some(path) => files::read_text(&files::expand(path, project)).map_err(|why| {
                problem(&format!(
                    "it is neither a public key nor a file that holds one: {why}"
                ))
            })?,
            None => {
                return Err(problem("it is not set")
                    .hint("give the key, or a file such as ~/.ssh/id_ed25519.pub"));
            }
        };
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let authorized: Vec<String> = lines.map(str::to_owned).collect();
        if text.contains("PRIVATE KEY") {
            return Err(problem("it is a private key").hint("give its public half, the .pub file"));
        } else if authorized.is_empty() || authorized.iter().any(|line| material(line).is_none()) {
            return Err(problem(
                "each line should be a public key, such as 'ssh-ed25519 AAAA...'",
            ));
        } else if own.is_some_and(|own| {
            authorized
                .iter()
                .all(|line| material(line) != material(&own))
        }) {
            return Err(problem(
                "it is not the public half of openstack::agent_key_private, so no login would work",
            ));
        }
        let guest = Guest { authorized };
        let longest = format!("{}-controller-9999", settings.cluster_name);
        guest.first_boot(settings, &longest).map(|_| guest)
    }

    /// Each server gets a new host key, which is how we know it before the first connection.
    pub fn first_boot(&self, settings: &Settings, name: &str) -> Result<FirstBoot> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&random::bytes()));
        let unwritable = |why| Error::call(format!("cannot write a host key: {why}"));
        let private = key.to_openssh(LineEnding::LF).map_err(unwritable)?;
        let host_key = key.public_key().to_openssh().map_err(unwritable)?;
        let user = map! {
            "name" => &settings.agent_user, "shell" => "/bin/bash", "sudo" => "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys" => self.authorized.clone(),
        };
        let mut config = settings.cloud_config.clone();
        let others = config.get("users").cloned().unwrap_or_default();
        let users: Value = [Value::from(user)].iter().chain(others.items()).collect();
        let keys = map! { "ed25519_private" => private.as_str(), "ed25519_public" => &host_key };
        deep_merge(
            &mut config,
            &map! { "hostname" => name, "users" => users, "ssh_keys" => keys },
        );
        let user_data = BASE64_STANDARD.encode(format!(
            "#cloud-config\n{}",
            yaml::writer::document(&config.into())
        ));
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
