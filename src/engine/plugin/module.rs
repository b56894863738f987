//! A module with a `bolt_plugin.json`, whose hooks are its tasks.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::localhost::Localhost;
use super::{BUILT_IN, Hook, bind, unsupported};
use crate::base::error::{Error, Result, UNKNOWN_TASK};
use crate::base::files;
use crate::base::value::{Map, Value};
use crate::engine::project::Project;
use crate::engine::task::{Parameter, Task};

const FILE: &str = "bolt_plugin.json";
/// Runs before each reference is resolved, and may refuse it.
const VALIDATE: &str = "validate_resolve_reference";

pub struct Module<'a> {
    project: &'a Project,
    hooks: HashMap<String, Arc<Task>>,
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    hooks: HashMap<String, Named>,
    config: Option<Value>,
}

#[derive(Deserialize)]
struct Named {
    task: String,
}

pub fn manifest_of(project: &Project, module: &str) -> Option<std::path::PathBuf> {
    Some(project.module_dir(module)?.join(FILE)).filter(|file| file.is_file())
}

fn unknown_plugin(project: &Project, name: &str) -> Error {
    let mut known = Vec::from_iter(project.module_names());
    known.retain(|module| manifest_of(project, module).is_some());
    known.extend(BUILT_IN.map(String::from));
    let built_in = BUILT_IN.join(", ");
    Error::new(
        "bolt/unknown-plugin",
        format!("no plugin is named '{name}'"),
    )
    .hint(format!(
        "{built_in} are built in; any other is a module with a {FILE}"
    ))
    .suggest(name, known)
}

impl<'a> Module<'a> {
    pub fn load(project: &'a Project, name: &str) -> Result<Module<'a>> {
        let Some(file) = manifest_of(project, name) else {
            return Err(unknown_plugin(project, name));
        };
        let invalid = |error: Error| error.with_kind("bolt/invalid-plugin-data");
        let manifest = files::read_json(&file).map_err(invalid)?;
        let manifest: Manifest = manifest
            .decode()
            .map_err(|why| invalid(Error::file(&file, why)))?;
        if manifest.config.is_some() {
            return Err(invalid(Error::file(
                &file,
                "'config' is not read; the tasks' parameters are the settings",
            )));
        }
        let mut hooks = HashMap::new();
        for (hook, Named { task }) in manifest.hooks {
            let task = Task::load(project, &task, false);
            hooks.insert(
                hook,
                task.map_err(|error| invalid(error.within(file.display())))?,
            );
        }
        // A hook that the manifest does not name is the module's task of the same name.
        let hook_names = [
            Hook::Resolve,
            Hook::CreateKeys,
            Hook::Encrypt,
            Hook::Decrypt,
        ]
        .map(Hook::name);
        for hook in hook_names.into_iter().chain([VALIDATE, "puppet_library"]) {
            match Task::load(project, &format!("{name}::{hook}"), false) {
                Ok(task) => {
                    hooks.entry(hook.to_owned()).or_insert(task);
                }
                Err(error) if error.kind == UNKNOWN_TASK => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Module { project, hooks })
    }

    pub fn call(
        &self,
        localhost: &Localhost,
        hook: Hook,
        settings: &Map,
        options: Map,
    ) -> Result<Value> {
        self.check(settings)?;
        let task = self
            .hooks
            .get(hook.name())
            .ok_or_else(|| unsupported(hook))?;
        let input = self.input(task, settings, &options)?;
        if hook == Hook::Resolve
            && let Some(validator) = self.hooks.get(VALIDATE)
        {
            localhost.task(validator, &self.input(validator, settings, &options)?)?;
        }
        localhost.value(task, &input)
    }

    /// Checks that each setting suits a parameter of some hook's task.
    fn check(&self, settings: &Map) -> Result<()> {
        let declared: Vec<(&String, &Parameter)> = self
            .hooks
            .values()
            .filter_map(|task| task.parameters.as_ref())
            .flat_map(|parameters| &parameters.0)
            .collect();
        let mut problems = Vec::new();
        for (key, value) in settings {
            let same_name = declared.iter().filter(|(name, _)| *name == key);
            let kinds: Vec<_> = same_name.map(|(_, parameter)| &parameter.kind).collect();
            let Some(first) = kinds.first() else {
                let error =
                    Error::invalid(format!("none of its tasks declares the setting '{key}'"));
                problems.push(error.suggest(key, declared.iter().map(|(name, _)| name)));
                continue;
            };
            if !value.is_null() && !kinds.iter().any(|kind| kind.accepts(value)) {
                problems.push(Error::invalid(format!(
                    "the setting '{key}' should be {first}"
                )));
            }
        }
        Error::all(problems)
    }

    /// A hook's parameters: the settings that its task declares, and then the call's options.
    fn input(&self, task: &Task, settings: &Map, options: &Map) -> Result<Map> {
        let mut given = settings.clone();
        if let Some(declared) = &task.parameters {
            given.retain(|key, _| declared.0.contains_key(key));
        }
        given.extend(options.clone());
        let mut input = bind(task, given)?;
        input.insert("_boltdir".into(), self.project.root.as_path().into());
        Ok(input)
    }
}
