//! Sorts a host's or a group's variables into an address, options of a transport, and `vars`.

use super::source::PRIORITY;
use super::{Report, is_vault, options};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::secret::{holds_private_key, is_secret_name};
use crate::base::value::{Map, Value};

pub const PASSWORDS: [&str; 2] = ["password", "sudo-password"];

/// What a host or a group gets in our inventory.
#[derive(Default)]
pub struct Settings {
    pub transport: &'static str,
    pub address: Option<String>,
    pub options: Map,
    pub vars: Map,
}

/// The variables that have not been used yet. Their names here lack `ansible_`.
struct Reader<'a> {
    unused: Map,
    report: &'a mut Report,
}

/// Returns nothing for a connection that keelbolt does not have. With `needs_root`, the host becomes
/// root unless it says otherwise.
pub fn settings(vars: &Map, needs_root: bool, report: &mut Report) -> Result<Option<Settings>> {
    let mut settings = Settings::default();
    let mut unused = Map::new();
    for (name, value) in vars.iter().filter(|(name, _)| *name != PRIORITY) {
        if let Some(short) = name.strip_prefix("ansible_") {
            unused.insert(short.into(), value.clone());
        } else if name.to_lowercase().starts_with("ansible_") {
            report.leave_out(name, "Ansible knows such a name only in lower case");
        } else if name == "_plugin" || needs_ansible(value) {
            report.leave_out(name, NEEDS_ANSIBLE);
        } else if is_secret(name, value) {
            report.leave_out(name, "secret; encrypt such values in Hiera data");
        } else {
            settings.vars.insert(name.clone(), value.clone());
        }
    }
    let mut reader = Reader { unused, report };
    let connection = reader.text(&["connection"])?.unwrap_or("ssh".into());
    settings.transport = match connection.rsplit('.').next().unwrap_or_default() {
        "ssh" | "smart" | "paramiko" | "paramiko_ssh" => "ssh",
        "local" => "local",
        "docker" => "docker",
        "podman" => "podman",
        _ => return Ok(None),
    };
    settings.address = reader.text(&["host", "ssh_host"])?;
    if settings.transport == "ssh" {
        reader.add_login(&mut settings.options)?;
    }
    reader.add_become(&mut settings.options, needs_root)?;
    for name in reader.unused.keys() {
        reader
            .report
            .leave_out(format!("ansible_{name}"), "no counterpart");
    }
    Ok(Some(settings))
}

const NEEDS_ANSIBLE: &str = "only Ansible can evaluate or decrypt the value";

/// Whether a value has a template or a vault in it. A key `_plugin` would be run by keelbolt.
fn needs_ansible(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("{{") || text.contains("{%") || is_vault(text),
        Value::Array(items) => items.iter().any(needs_ansible),
        _ => value
            .entries()
            .any(|(key, it)| key == "_plugin" || key == "__ansible_vault" || needs_ansible(it)),
    }
}

fn is_secret(name: &str, value: &Value) -> bool {
    let holds_secret = match value {
        Value::String(text) => holds_private_key(text),
        Value::Array(items) => items.iter().any(|it| is_secret("", it)),
        _ => value.entries().any(|(key, it)| is_secret(key, it)),
    };
    holds_secret || is_secret_name(name) || name.ends_with("_pass")
}

impl Reader<'_> {
    /// Takes a variable that has several names. As in Ansible, the last name wins.
    fn take<'n>(&mut self, names: &[&'n str]) -> Option<(&'n str, Value)> {
        let found = names
            .iter()
            .filter_map(|name| Some((*name, self.unused.shift_remove(*name)?)));
        found.filter(|(_, value)| !value.is_null()).last()
    }

    /// A guess at an address, a route or a user could lead to the wrong machine, so there is none.
    fn text(&mut self, names: &[&str]) -> Result<Option<String>> {
        match self.take(names) {
            Some((name, value)) if needs_ansible(&value) => {
                let problem = Error::invalid(format!("ansible_{name}: {NEEDS_ANSIBLE}"));
                Err(problem.hint("write the value itself there, in a copy of the inventory"))
            }
            found => Ok(found
                .map(|(_, value)| value.to_string())
                .filter(|it| !it.is_empty())),
        }
    }

    fn number(&mut self, names: &[&str]) -> Result<Option<Value>> {
        let Some(text) = self.text(names)? else {
            return Ok(None);
        };
        let bad = |_| Error::invalid(format!("ansible_{} is not a number up to 65535", names[0]));
        Ok(Some(i64::from(text.parse::<u16>().map_err(bad)?).into()))
    }

    fn flag(&mut self, names: &[&str]) -> Result<Option<bool>> {
        match self.text(names)?.map(|it| it.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "t" | "yes" | "y" | "on" | "1") => Ok(Some(true)),
            Some("false" | "f" | "no" | "n" | "off" | "0") => Ok(Some(false)),
            Some(_) => Err(Error::invalid(format!(
                "ansible_{} is not true or false",
                names[0]
            ))),
        }
    }

    fn password(&mut self, names: &[&str]) -> Option<Value> {
        self.take(names).map(|(_, value)| value)
    }

    fn add_login(&mut self, options: &mut Map) -> Result<()> {
        let key = self.text(&["private_key_file", "ssh_private_key_file"])?;
        let key = key.map(|path| {
            if path.starts_with('~') {
                path
            } else {
                files::typed(path).display().to_string()
            }
        });
        let checks_keys = self.flag(&["host_key_checking", "ssh_host_key_checking"])?;
        let found = [
            ("user", self.text(&["user", "ssh_user"])?.map(Value::from)),
            ("port", self.number(&["port", "ssh_port"])?),
            ("private-key", key.map(Value::from)),
            (
                "password",
                self.password(&["password", "ssh_pass", "ssh_password"]),
            ),
            ("connect-timeout", self.number(&["ssh_timeout"])?),
            ("host-key-check", checks_keys.map(Value::from)),
        ];
        add(options, found);

        let mut arguments = Vec::new();
        for name in ["ssh_args", "ssh_common_args", "ssh_extra_args"] {
            let words = shlex::split(&self.text(&[name])?.unwrap_or_default());
            let unclosed =
                || Error::invalid(format!("ansible_{name} has a quote that is not closed"));
            arguments.extend(words.ok_or_else(unclosed)?);
        }
        let program = self.text(&["ssh_executable"])?;
        match options::translate(&arguments).filter(|_| program.is_none()) {
            Some(translated) => options.extend(translated),
            None => {
                arguments.insert(0, program.unwrap_or("ssh".into()));
                options.insert("native-ssh".into(), true.into());
                options.insert("ssh-command".into(), arguments.into());
                self.report.note("arguments for ssh that no option stands for go to the system's ssh, by native-ssh");
            }
        }
        Ok(())
    }

    fn add_become(&mut self, options: &mut Map, needs_root: bool) -> Result<()> {
        let becomes = self.flag(&["become"])?.unwrap_or(needs_root);
        let user = self.text(&["become_user", "sudo_user"])?;
        if user.is_some() && !becomes {
            self.report.leave_out(
                "ansible_become_user",
                "where ansible_become is not set, give --run-as",
            );
        }
        let user = becomes.then(|| user.unwrap_or("root".into()));
        let method = self.text(&["become_method"])?.unwrap_or("sudo".into());
        let command = match method.rsplit('.').next().unwrap_or_default() {
            "sudo" => None,
            "doas" => Some(vec!["doas", "-u"]),
            _ => {
                self.report.leave_out(
                    "ansible_become_method",
                    "set run-as-command, or sudo is used",
                );
                None
            }
        };
        let found = [
            ("run-as", user.map(Value::from)),
            ("run-as-command", command.map(Value::from)),
            (
                "sudo-executable",
                self.text(&["become_exe", "sudo_exe"])?.map(Value::from),
            ),
            (
                "sudo-password",
                self.password(&["become_password", "become_pass", "sudo_pass"]),
            ),
        ];
        add(options, found);
        Ok(())
    }
}

fn add<const N: usize>(options: &mut Map, found: [(&str, Option<Value>); N]) {
    for (name, value) in found {
        options.extend(value.map(|value| (name.to_owned(), value)));
    }
}
