//! Tasks as Bolt defines them: executables with JSON metadata.

mod input;
mod load;
mod output;
mod parameters;
mod result;

use std::sync::OnceLock;

use indexmap::IndexMap;
pub use input::InputMethod;
pub use output::{Output, Turns};
pub use parameters::{Parameter, Parameters};
pub use result::{Outcome, ResultSet, TargetResult};
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::project::Location;
use crate::engine::transport::Bundle;

pub struct Task {
    pub name: String,
    /// The metadata as it was written.
    pub metadata: Value,
    /// Nothing if the task has no metadata.
    pub metadata_file: Option<Location>,
    pub module_dir: Location,
    /// Nothing if the task declares none, and so accepts any.
    pub parameters: Option<Parameters>,
    pub supports_noop: bool,
    pub extension: Extension,
    pub implementations: Vec<Implementation>,
}

pub struct Implementation {
    pub executable: Location,
    /// The extra files, by the path that each gets under `_installdir`.
    pub files: Vec<(String, Location)>,
    pub input: InputMethod,
    requirements: Vec<String>,
    remote: bool,
    bundle: OnceLock<Result<Bundle>>,
}

/// What a task says under `extensions.keelbolt`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extension {
    /// Parameters that are looked up in Hiera for each target unless they are given, and their
    /// keys.
    pub data: IndexMap<String, String>,
    /// Whether it never changes anything, and so runs in a no-op plan too.
    pub read_only: bool,
    /// Whether stdin holds shell assignments in place of JSON.
    shell_input: bool,
    /// The part of this program that prepares the task's input.
    pub driver: Option<String>,
}

impl Task {
    /// Adds defaults to the parameters, and checks them.
    pub fn bind(&self, given: Map) -> Result<Map> {
        match &self.parameters {
            Some(declared) => declared.bind(given, &format!("task {}", self.name)),
            None => Ok(given),
        }
    }

    /// The first implementation that a target with these features can run.
    pub fn implementation(&self, features: &[String], remote: bool) -> Result<&Implementation> {
        let mut possible = self.implementations.iter().filter(|it| it.remote == remote);
        let has = |feature: &String| feature == "shell" || features.contains(feature);
        if let Some(found) = possible.clone().find(|it| it.requirements.iter().all(has)) {
            return Ok(found);
        }
        let why = match possible.next() {
            Some(first) => format!(
                "the target lacks a feature that it requires, such as {}",
                first.requirements.join(" and ")
            ),
            None if remote => "the target is remote, and the task is not".into(),
            None => "the task is only for remote targets".into(),
        };
        let msg = format!("No suitable implementation of {}: {why}", self.name);
        Err(Error::new("bolt/no-implementation", msg))
    }
}

impl Implementation {
    /// The files to send, read at the first use.
    pub fn bundle(&self, task: &Task) -> Result<&Bundle> {
        let bundle = self.bundle.get_or_init(|| self.read_bundle(task));
        bundle.as_ref().map_err(Error::clone)
    }

    fn read_bundle(&self, task: &Task) -> Result<Bundle> {
        let mut path = self.executable.file_name();
        // With extra files, the executable gets its place in the module's layout too.
        if !self.files.is_empty() {
            let module = task.name.split("::").next().unwrap_or_default();
            path = format!("{module}/tasks/{path}");
        }
        let mut contents = vec![(path, self.executable.bytes()?)];
        for (path, file) in &self.files {
            contents.push((path.clone(), file.bytes()?));
        }
        Bundle::new(contents)
    }
}
