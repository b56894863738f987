//! Turns the connection flags into transport options.

use super::flags::{Connection, switch};
use crate::base::error::Result;
use crate::base::files;
use crate::base::terminal;
use crate::base::value::{Map, map};
use crate::engine::inventory::config::TRANSPORTS;

impl Connection {
    /// The flags in the shape of an inventory's `config`. It asks for the passwords that the
    /// `-prompt` flags name.
    pub fn to_config(&self) -> Result<Map> {
        let sudo_password = password(
            &self.sudo_password,
            self.sudo_password_prompt,
            "Password for sudo: ",
        )?;
        let login_password = password(&self.password, self.password_prompt, "Password: ")?;
        let tty = switch(self.tty, self.no_tty);
        let shared = map! {
            "run-as" => self.run_as.clone(),
            "sudo-executable" => self.sudo_executable.clone(),
            "tmpdir" => self.tmpdir.clone(),
            "cleanup" => switch(self.cleanup, self.no_cleanup),
            "sudo-password" => sudo_password,
        };
        let ssh = map! {
            "user" => self.user.clone(),
            "password" => login_password,
            "private-key" => self.private_key.as_ref().map(files::typed).as_deref(),
            "host-key-check" => switch(self.host_key_check, self.no_host_key_check),
            "connect-timeout" => self.connect_timeout,
            "tty" => tty,
            "native-ssh" => switch(self.native_ssh, self.no_native_ssh),
            "ssh-command" => self.ssh_command.clone(),
            "copy-command" => self.copy_command.clone(),
        };

        let mut config = Map::new();
        if let Some(transport) = &self.transport {
            config.insert("transport".into(), transport.into());
        }
        for transport in TRANSPORTS {
            let mut options = shared.clone();
            match transport {
                "remote" => continue,
                "local" => {}
                "ssh" => options.extend(ssh.clone()),
                _container => options.extend(map! { "tty" => tty }),
            }
            options.retain(|_, value| !value.is_null());
            if !options.is_empty() {
                config.insert(transport.into(), options.into());
            }
        }
        Ok(config)
    }
}

fn password(given: &Option<String>, prompt: bool, question: &str) -> Result<Option<String>> {
    if prompt {
        return terminal::ask(question, true).map(Some);
    }
    Ok(given.clone())
}
