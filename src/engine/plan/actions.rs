//! Steps as plans and the command line both take them: with no-op, data from Hiera, and drivers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::Context;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::executor::event::{Event, StepInfo};
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::task::{Output, ResultSet, TargetResult, Task};
use crate::engine::transport::quote::is_variable_name;
use crate::engine::transport::{Bundle, Invocation};

/// A request to run a task.
#[derive(Clone)]
pub struct TaskCall<'a> {
    pub context: &'a Context,
    pub task: &'a Task,
    pub targets: &'a [Target],
    pub parameters: Parameters<'a>,
    pub options: StepOptions,
    pub noop: bool,
}

#[derive(Clone, Copy)]
pub enum Parameters<'a> {
    Same(&'a Map),
    /// In the order of the targets.
    Each(&'a [Map]),
}

impl Context {
    /// Runs an action; in a no-op run, lists it in its place unless it is known to be harmless.
    pub fn perform(&self, action: &Action, targets: &[Target], options: &StepOptions) -> ResultSet {
        if !self.noop
            || options.read_only
            || matches!(action, Action::Task { noop: true, .. } | Action::Reach)
        {
            return match self.rehearsal() {
                Some(rehearsal) => rehearsal.step(action, targets),
                None => self.session.executor.run(action, targets, options),
            };
        }
        if !targets.is_empty() {
            self.skip(&options.title(action), targets);
        }
        let (kind, object) = action.label();
        let mut value = if matches!(kind, "command" | "script") {
            Output::default().command_value()
        } else {
            Map::new()
        };
        value.insert("_skipped".into(), true.into());
        targets
            .iter()
            .map(|target| TargetResult::new(target, kind, object, value.clone()))
            .collect()
    }

    /// Shows what a write would change. A host that cannot be asked yet, as its user is still to be made, is listed
    /// as skipped.
    pub fn preview(
        &self,
        preview: &Action,
        targets: &[Target],
        options: &StepOptions,
    ) -> ResultSet {
        let (title, executor) = (options.title(preview), &self.session.executor);
        let limits = Limits {
            batch: None,
            max_failures: None,
            ..options.limits
        };
        let started = Instant::now();
        let answers = executor.run(preview, targets, &options.clone().for_query(limits));
        let (seen, unseen) = (
            answers.filter(TargetResult::ok),
            answers.filter(|result| !result.ok()),
        );
        let targets_of = |set: &ResultSet| {
            set.iter()
                .map(|result| result.target.clone())
                .collect::<Vec<_>>()
        };
        if !seen.is_empty() && !options.quiet {
            let step = &StepInfo {
                title: &title,
                noop: true,
            };
            executor.listener.hear(Event::StepStarted {
                step,
                targets: &targets_of(&seen),
            });
            seen.iter()
                .for_each(|result| executor.listener.hear(Event::finished(&title, result)));
            executor.listener.hear(Event::StepEnded {
                step,
                results: &seen,
                elapsed: started.elapsed(),
            });
        }
        if seen.iter().any(TargetResult::changed) {
            self.session.skipped.fetch_add(1, Ordering::Relaxed);
            executor.note_change();
        }
        let options = StepOptions {
            read_only: false,
            ..options.clone()
        };
        let skipped = self.perform(preview, &targets_of(&unseen), &options);
        let mut skipped = skipped.iter();
        answers
            .iter()
            .filter_map(|answer| {
                if answer.ok() {
                    Some(answer)
                } else {
                    skipped.next()
                }
            })
            .cloned()
            .collect()
    }

    pub fn skip(&self, title: &str, targets: &[Target]) {
        self.session.skipped.fetch_add(1, Ordering::Relaxed);
        self.session.executor.note_change();
        self.session
            .executor
            .listener
            .hear(Event::Skipped { title, targets });
    }

    /// `reference` is a path from `base`, or a module's file.
    pub fn run_script(
        &self,
        reference: &str,
        base: &Path,
        invocation: Invocation,
        targets: &[Target],
        options: &StepOptions,
    ) -> Result<ResultSet> {
        let project = &self.session.project;
        let script = project.find_file(reference, base)?;
        let bundle = Bundle::new(vec![(script.file_name(), script.bytes()?)])?;
        let invocation = Invocation {
            interpreters: project
                .setting("future")
                .get("script_interpreter")
                .is_true(),
            ..invocation
        };
        let name = if base.join(reference).exists() {
            reference.to_owned()
        } else {
            script.to_string()
        };
        Ok(self.perform(
            &Action::Script {
                name: &name,
                bundle: &bundle,
                invocation,
            },
            targets,
            options,
        ))
    }
}

/// Environment variables for a command or script. Lists and maps are sent as JSON.
pub fn environment(variables: &Value) -> Result<Vec<(String, String)>> {
    if !matches!(variables, Value::Map(_) | Value::Null) {
        return Err(Error::call(format!(
            "environment variables are given as a map, not as {}",
            variables.type_name()
        )));
    }
    let pair = |(name, value): (&String, &Value)| match is_variable_name(name) {
        true => Ok((
            name.clone(),
            if value.is_null() {
                String::new()
            } else {
                value.reveal().to_string()
            },
        )),
        false => Err(Error::call(format!(
            "'{name}' cannot name an environment variable: use letters, digits and _"
        ))),
    };
    variables.entries().map(pair).collect()
}

impl TaskCall<'_> {
    /// Checks every target's parameters before any target is touched.
    pub fn run(mut self) -> Result<ResultSet> {
        let (task, session) = (self.task, &self.context.session);
        if self.noop && !task.supports_noop && !task.extension.read_only {
            return Err(Error::call(format!(
                "task {} does not support noop",
                task.name
            )));
        }
        self.noop |= self.context.noop && task.supports_noop;
        self.options.read_only |= task.extension.read_only;
        if let Some(driver) = task
            .extension
            .driver
            .as_ref()
            .filter(|_| self.context.rehearsal().is_none())
        {
            task.bind(self.given(0).clone())?;
            let extension = session
                .extensions
                .iter()
                .find(|extension| extension.name() == driver);
            return extension
                .ok_or_else(|| {
                    Error::call(format!(
                        "task {} names an unknown driver, '{driver}'",
                        task.name
                    ))
                })?
                .drive(&self);
        }
        if let (Parameters::Same(given), true) = (self.parameters, task.extension.data.is_empty()) {
            let bound = task.bind(given.clone())?;
            return Ok(self.perform(self.targets, &|_| bound.clone()));
        }
        let mut inputs = Vec::new();
        for (at, (target, data)) in self.targets.iter().zip(self.data()?).enumerate() {
            let bound = data
                .map(|data| task.bind(data.into_iter().chain(self.given(at).clone()).collect()));
            inputs.push(match bound {
                Ok(bound) => Ok(bound.map_err(|error| error.within(target))?),
                Err(error) => Err(TargetResult::failed(target, "task", &error)),
            });
        }
        Ok(self.execute(inputs))
    }

    pub fn not_for_users(&self) -> Error {
        Error::call(format!(
            "task {} is for the module's own use",
            self.task.name
        ))
    }

    /// What its step is called in reports.
    pub fn title(&self) -> String {
        self.options.title_of(("task", &self.task.name))
    }

    pub fn given(&self, at: usize) -> &Map {
        static NONE: std::sync::LazyLock<Map> = std::sync::LazyLock::new(Map::new);
        match self.parameters {
            Parameters::Same(all) => all,
            Parameters::Each(each) => each.get(at).unwrap_or(&NONE),
        }
    }

    /// Each target's values for the Hiera keys that the task declares.
    fn data(&self) -> Result<Vec<Result<Map>>> {
        if self.task.extension.data.is_empty() {
            return Ok(vec![Ok(Map::new()); self.targets.len()]);
        }
        self.context.session.with_data(self.targets, |_, view| {
            let found =
                self.task.extension.data.iter().map(|(name, key)| {
                    Ok(view.lookup(key, None)?.value.map(|it| (name.clone(), it)))
                });
            found.filter_map(Result::transpose).collect()
        })
    }

    /// Runs the task with these inputs as they are. A target that already has a result is left alone.
    pub fn execute(&self, inputs: Vec<Result<Map, TargetResult>>) -> ResultSet {
        let ready = || {
            self.targets
                .iter()
                .zip(&inputs)
                .filter_map(|(target, input)| Some((target, input.as_ref().ok()?)))
        };
        let by_name: HashMap<&str, &Map> = ready()
            .map(|(target, input)| (target.name.as_str(), input))
            .collect();
        let targets: Vec<Target> = ready().map(|(target, _)| target.clone()).collect();
        let results = self.perform(&targets, &|target| {
            by_name
                .get(target.name.as_str())
                .copied()
                .cloned()
                .unwrap_or_default()
        });
        let mut results = results.iter().cloned();
        let settle = |input: &Result<Map, TargetResult>| match input {
            Ok(_) => results.next(),
            Err(result) => {
                self.context
                    .session
                    .executor
                    .listener
                    .hear(Event::finished(&self.title(), result));
                Some(result.clone())
            }
        };
        inputs.iter().filter_map(settle).collect()
    }

    fn perform(&self, targets: &[Target], input: &dyn Fn(&Target) -> Map) -> ResultSet {
        let proxy = |target: &Target| match &self
            .context
            .session
            .inventory
            .select(&target.option("run-on"))?[..]
        {
            [only] if only.profile().transport != "remote" => Ok(only.clone()),
            _ => Err(Error::new(
                "bolt/invalid-remote-target",
                "its 'run-on' must name one target, which is not remote",
            )),
        };
        self.context.perform(
            &Action::Task {
                task: self.task,
                input,
                proxy: &proxy,
                noop: self.noop,
            },
            targets,
            &self.options,
        )
    }
}
