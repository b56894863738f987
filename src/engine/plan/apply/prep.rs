//! `apply_prep`: facts for the compiler, and an agent where the project has a hook for one.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::executor::StepOptions;
use crate::engine::inventory::{Data, Target};
use crate::engine::plan::{Context, TaskCall, TaskParameters};
use crate::engine::task::ResultSet;

const FEATURE: &str = "puppet-agent";

impl Context {
    /// Returns each target's facts, or the failure that kept it from giving them.
    pub fn prepare_for_apply(
        &self,
        targets: &[Target],
        options: &StepOptions,
    ) -> Result<ResultSet> {
        let mut results: IndexMap<String, _> = IndexMap::new();
        for (hook, group) in self.by_hook(targets) {
            let installed = self.run_hook(&hook, &group, options)?;
            for result in installed.iter() {
                if !result.ok() {
                    results.insert(result.target.name.clone(), result.clone());
                } else if !self.noop {
                    result.target.change(&Data {
                        features: vec![FEATURE.into()],
                        ..Data::default()
                    })?;
                }
            }
        }
        let ready: Vec<Target> = targets
            .iter()
            .filter(|it| !results.contains_key(&it.name))
            .cloned()
            .collect();
        let call = TaskCall {
            context: self,
            task: &*self.session.bundled_task("facts")?,
            targets: &ready,
            parameters: TaskParameters::Same(&Map::new()),
            options: options.clone().for_query(options.limits),
            noop: false,
        };
        for result in call.run()?.iter() {
            if result.ok() {
                result.target.change(&Data {
                    facts: result.value.to_map(),
                    ..Data::default()
                })?;
            }
            results.insert(result.target.name.clone(), result.clone());
        }
        Ok(targets
            .iter()
            .filter_map(|target| results.swap_remove(&target.name))
            .collect())
    }

    /// The targets that have a `puppet_library` hook and are not known to have an agent.
    fn by_hook(&self, targets: &[Target]) -> Vec<(Value, Vec<Target>)> {
        let of_project = self
            .session
            .project
            .setting("plugin-hooks")
            .get("puppet_library");
        let mut groups: IndexMap<String, (Value, Vec<Target>)> = IndexMap::new();
        for target in targets {
            let profile = target.profile();
            let hook = profile
                .data
                .plugin_hooks
                .get("puppet_library")
                .unwrap_or(of_project);
            let has_agent = profile.transport == "local"
                || profile.data.features.iter().any(|it| it == FEATURE);
            if !hook.is_null() && !has_agent {
                let (_, group) = groups
                    .entry(hook.reveal().to_json())
                    .or_insert((hook.clone(), Vec::new()));
                group.push(target.clone());
            }
        }
        groups.into_values().collect()
    }

    /// The plugin `task` runs the task that it names. Any other is a module, whose task `install` runs.
    fn run_hook(
        &self,
        hook: &Value,
        targets: &[Target],
        options: &StepOptions,
    ) -> Result<ResultSet> {
        let (name, mut parameters) = match hook.get("plugin").as_str() {
            Some("task") => (
                hook.get("task").to_string(),
                hook.get("parameters").to_map(),
            ),
            Some(module) => (format!("{module}::install"), hook.to_map()),
            None => return Err(Error::invalid("the hook puppet_library names no plugin")),
        };
        parameters.retain(|key, _| key != "plugin" && !key.starts_with('_'));
        let run_as = hook.get("_run_as").as_str().map(str::to_owned);
        let call = TaskCall {
            context: self,
            task: &*self
                .session
                .task(&name)
                .map_err(|error| error.within("the hook puppet_library"))?,
            targets,
            parameters: TaskParameters::Same(&parameters),
            options: StepOptions {
                run_as: run_as.or(options.run_as.clone()),
                ..options.clone()
            },
            noop: false,
        };
        call.run()
    }
}
