//! kubetool's inputs: flags, then variables, then an env file.

use std::collections::HashMap;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::modules::kubernetes::settings::kinds::Kind;
use crate::modules::support::settings::accept;
use crate::modules::support::settings::text::unquoted;

pub const VARIABLES: [&str; 13] = [
    "OS",
    "VERSION",
    "CONTAINER_RUNTIME",
    "CNI_PROVIDER",
    "CNI_PROVIDER_VERSION",
    "ETCD_INITIAL_CLUSTER",
    "ETCD_IP",
    "KUBE_API_ADVERTISE_ADDRESS",
    "INSTALL_DASHBOARD",
    "KEY_SIZE",
    "CA_ALGO",
    "SA_SIZE",
    "CONTROLLER_ADDRESS",
];

/// The value of each variable that is given.
#[derive(Default)]
pub struct Inputs(HashMap<&'static str, Given>);

struct Given {
    value: String,
    /// Where the value was given, as an error names the place.
    origin: String,
}

impl Inputs {
    /// Reads the env file, the environment and the flags. Each overrides those before it.
    pub fn read(
        env_file: Option<&Path>,
        flags: &[(&'static str, Option<String>)],
    ) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        if let Some(path) = env_file {
            inputs.read_file(path)?;
        }
        for name in VARIABLES {
            if let Ok(value) = std::env::var(name) {
                inputs.set(name, &value, format!("the variable {name}"));
            }
        }
        for (name, value) in flags {
            if let Some(value) = value {
                inputs.set(name, value, format!("the flag for {name}"));
            }
        }
        Ok(inputs)
    }

    /// Sets a variable, unless the value is empty. The old env file came with every value empty.
    fn set(&mut self, name: &'static str, value: &str, origin: String) {
        let value = unquoted(value).trim().to_owned();
        if !value.is_empty() {
            self.0.insert(name, Given { value, origin });
        }
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let text = files::read_text(path)?.replace("\r\n", "\n");
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            let line = line.split(" #").next().unwrap_or_default().trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let assignment = line.strip_prefix("export ").unwrap_or(line);
            let (key, value) = assignment.split_once('=').unwrap_or((line, ""));
            let key = key.trim();
            let known = VARIABLES
                .into_iter()
                .find(|it| it.eq_ignore_ascii_case(key));
            let Some(name) = known else {
                let problem =
                    format!("line {number}: '{key:.40}' is not one of kubetool's variables");
                return Err(Error::file(path, problem)
                    .hint("each line reads NAME=value")
                    .suggest(key, VARIABLES));
            };
            let origin = format!("{name} ({}, line {number})", path.display());
            self.set(name, value, origin);
        }
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|given| given.value.as_str())
    }

    /// Makes an error about a variable, which names the place where it was given.
    pub fn problem(&self, name: &str, why: impl std::fmt::Display) -> Error {
        let origin = match self.0.get(name) {
            Some(given) => &given.origin,
            None => name,
        };
        Error::usage(format!("{origin}: {why}"))
    }

    /// Reads a variable as the kind of value that its setting takes.
    pub fn get<T: Kind>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        let accepted = accept(&text.into(), &[], |value| value.decode::<T>().map(drop));
        match accepted.and_then(|value| value.decode::<T>()) {
            Ok(value) => Ok(Some(value)),
            Err(why) => Err(self.problem(name, format!("it takes {}: {why}", T::describe()))),
        }
    }
}
