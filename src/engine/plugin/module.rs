//! A module with a `bolt_plugin.json`, whose hooks are its tasks.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::localhost::Localhost;
use super::{BUILT_IN, Hook, bind, unsupported};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value};
use crate::engine::project::Project;
use crate::engine::task::Task;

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

impl<'a> Module<'a> {
    pub fn load(project: &'a Project, name: &str) -> Result<Module<'a>> {
        let Some(file) = manifest_of(project, name) else {
            let modules = project
                .module_names()
                .into_iter()
                .filter(|module| manifest_of(project, module).is_some());
            let hint = format!(
                "{} are built in; any other is a module with a {FILE}",
                BUILT_IN.join(", ")
            );
            let unknown = Error::new(
                "bolt/unknown-plugin",
                format!("no plugin is named '{name}'"),
            )
            .hint(hint);
            return Err(unknown.suggest(name, modules.chain(BUILT_IN.map(String::from))));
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
            hooks.insert(
                hook,
                Task::load(project, &task, false)
                    .map_err(|it| invalid(it.within(file.display())))?,
            );
        }
        let usual = [
            Hook::Resolve,
            Hook::CreateKeys,
            Hook::Encrypt,
            Hook::Decrypt,
        ]
        .map(Hook::name);
        for hook in usual.into_iter().chain([VALIDATE, "puppet_library"]) {
            match Task::load(project, &format!("{name}::{hook}"), false) {
                Ok(task) => drop(hooks.entry(hook.to_owned()).or_insert(task)),
                Err(error) if error.kind == "bolt/unknown-task" => {}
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
        if let Some(validator) = self.hooks.get(VALIDATE).filter(|_| hook == Hook::Resolve) {
            localhost.task(validator, &self.input(validator, settings, &options)?)?;
        }
        localhost.value(task, &input)
    }

    /// Each setting must suit a parameter of some hook's task.
    fn check(&self, settings: &Map) -> Result<()> {
        let declared = || {
            self.hooks
                .values()
                .filter_map(|task| task.parameters.as_ref())
                .flat_map(|it| &it.0)
        };
        let problem = |(key, value): (&String, &Value)| {
            let mut kinds = declared()
                .filter(|(name, _)| *name == key)
                .map(|(_, it)| &it.kind)
                .peekable();
            let Some(first) = kinds.peek().copied() else {
                let stranger =
                    Error::invalid(format!("none of its tasks declares the setting '{key}'"));
                return Some(stranger.suggest(key, declared().map(|(name, _)| name)));
            };
            let fits = value.is_null() || kinds.any(|kind| kind.accepts(value));
            (!fits).then(|| Error::invalid(format!("the setting '{key}' should be {first}")))
        };
        Error::all(settings.iter().filter_map(problem))
    }

    fn input(&self, task: &Task, settings: &Map, options: &Map) -> Result<Map> {
        let is_wanted = |key: &String| {
            task.parameters
                .as_ref()
                .is_none_or(|declared| declared.0.contains_key(key))
        };
        let given = settings
            .iter()
            .filter(|(key, _)| is_wanted(key))
            .chain(options);
        let mut input = bind(
            task,
            given
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )?;
        input.insert("_boltdir".into(), self.project.root.as_path().into());
        Ok(input)
    }
}
