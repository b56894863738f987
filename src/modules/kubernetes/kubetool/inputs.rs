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

/// Each variable's value, and where it was given.
#[derive(Default)]
pub struct Inputs(HashMap<&'static str, (String, String)>);

impl Inputs {
    pub fn read(
        env_file: Option<&Path>,
        flags: &[(&'static str, Option<String>)],
    ) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        if let Some(path) = env_file {
            inputs.read_file(path)?;
        }
        for name in VARIABLES {
            inputs.set(
                name,
                &std::env::var(name).unwrap_or_default(),
                format!("the variable {name}"),
            );
        }
        for (name, value) in flags {
            inputs.set(
                name,
                value.as_deref().unwrap_or_default(),
                format!("the flag for {name}"),
            );
        }
        Ok(inputs)
    }

    /// An empty value is no value: the old env file came with every key empty.
    fn set(&mut self, name: &'static str, value: &str, origin: String) {
        let value = unquoted(value).trim();
        self.0
            .extend((!value.is_empty()).then(|| (name, (value.to_owned(), origin))));
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        for (number, line) in (1..).zip(
            files::read_text(path)?
                .replace("\r\n", "\n")
                .split(['\n', '\r']),
        ) {
            let line = line.split(" #").next().unwrap_or_default().trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (key, value) = line
                .strip_prefix("export ")
                .unwrap_or(line)
                .split_once('=')
                .unwrap_or((line, ""));
            let unknown = || {
                Error::file(
                    path,
                    format!(
                        "line {number}: '{:.40}' is not one of kubetool's variables",
                        key.trim()
                    ),
                )
            };
            let name = VARIABLES
                .into_iter()
                .find(|name| name.eq_ignore_ascii_case(key.trim()));
            let name = name.ok_or_else(|| {
                unknown()
                    .hint("each line reads NAME=value")
                    .suggest(key.trim(), VARIABLES)
            })?;
            self.set(
                name,
                value,
                format!("{name} ({}, line {number})", path.display()),
            );
        }
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(value, _)| value.as_str())
    }

    pub fn problem(&self, name: &str, why: impl std::fmt::Display) -> Error {
        Error::usage(format!(
            "{}: {why}",
            self.0.get(name).map_or(name, |(_, origin)| origin)
        ))
    }

    /// The value as the kind that its setting takes.
    pub fn get<T: Kind>(&self, name: &str) -> Result<Option<T>> {
        let read = |text: &str| {
            let taken = accept(&text.into(), &[], |value| value.decode::<T>().map(drop))
                .and_then(|it| it.decode());
            taken.map_err(|why| self.problem(name, format!("it takes {}: {why}", T::describe())))
        };
        self.text(name).map(read).transpose()
    }
}
