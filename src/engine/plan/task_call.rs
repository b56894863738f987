//! Runs a task: binds each target's parameters, adds data from Hiera, or hands the call to the
//! task's driver.

use std::collections::HashMap;

use super::Context;
use crate::base::error::{Error, Result};
use crate::base::value::Map;
use crate::engine::executor::event::Event;
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::task::{ResultSet, TargetResult, Task};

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

impl TaskCall<'_> {
    /// Runs the task. Every target's parameters are checked before any target is touched.
    pub fn run(mut self) -> Result<ResultSet> {
        let task = self.task;
        if self.noop && !task.supports_noop && !task.extension.read_only {
            return Err(Error::call(format!(
                "task {} does not support noop",
                task.name
            )));
        }
        self.noop |= self.context.noop && task.supports_noop;
        self.options.read_only |= task.extension.read_only;
        if let Some(driver) = &task.extension.driver
            && self.context.rehearsal().is_none()
        {
            return self.run_with_driver(driver);
        }
        if let Parameters::Same(given) = self.parameters
            && task.extension.data.is_empty()
        {
            let bound = task.bind(given.clone())?;
            return Ok(self.perform(self.targets, &|_| bound.clone()));
        }
        let mut inputs = Vec::new();
        for (at, (target, data)) in self.targets.iter().zip(self.data()?).enumerate() {
            match data {
                Ok(mut parameters) => {
                    parameters.extend(self.given(at).clone());
                    let bound = task
                        .bind(parameters)
                        .map_err(|error| error.within(target))?;
                    inputs.push(Ok(bound));
                }
                Err(error) => inputs.push(Err(TargetResult::failed(target, "task", &error))),
            }
        }
        Ok(self.execute(inputs))
    }

    /// Checks the parameters, and hands the call to the extension that is named `driver`.
    fn run_with_driver(&self, driver: &str) -> Result<ResultSet> {
        self.task.bind(self.given(0).clone())?;
        let extensions = &self.context.session.extensions;
        let Some(extension) = extensions.iter().find(|it| it.name() == driver) else {
            let name = &self.task.name;
            return Err(Error::call(format!(
                "task {name} names an unknown driver, '{driver}'"
            )));
        };
        extension.drive(self)
    }

    pub fn not_for_users(&self) -> Error {
        Error::call(format!(
            "task {} is for the module's own use",
            self.task.name
        ))
    }

    /// The title of the call's step in reports.
    pub fn title(&self) -> String {
        self.options.title_of(("task", &self.task.name))
    }

    /// The parameters that the caller gave for the target at this index.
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
            let mut data = Map::new();
            for (name, key) in &self.task.extension.data {
                if let Some(value) = view.lookup(key, None)?.value {
                    data.insert(name.clone(), value);
                }
            }
            Ok(data)
        })
    }

    /// Runs the task with one input for each target, unchecked. A target whose input is already a
    /// result is not touched, and gets that result.
    pub fn execute(&self, inputs: Vec<Result<Map, TargetResult>>) -> ResultSet {
        let mut targets = Vec::new();
        let mut by_name: HashMap<&str, &Map> = HashMap::new();
        for (target, input) in self.targets.iter().zip(&inputs) {
            if let Ok(input) = input {
                targets.push(target.clone());
                by_name.insert(&target.name, input);
            }
        }
        let input_of = |target: &Target| match by_name.get(target.name.as_str()) {
            Some(&input) => input.clone(),
            None => Map::new(),
        };
        let performed = self.perform(&targets, &input_of);

        let listener = &self.context.session.executor.listener;
        let mut performed = performed.iter().cloned();
        let mut results = Vec::new();
        for input in inputs {
            match input {
                Ok(_) => results.extend(performed.next()),
                Err(result) => {
                    listener.hear(Event::finished(&self.title(), &result));
                    results.push(result);
                }
            }
        }
        ResultSet::from_iter(results)
    }

    fn perform(&self, targets: &[Target], input: &dyn Fn(&Target) -> Map) -> ResultSet {
        let action = Action::Task {
            task: self.task,
            input,
            proxy: &|target| self.proxy_of(target),
            noop: self.noop,
        };
        self.context.perform(&action, targets, &self.options)
    }

    /// The host on which a remote target's tasks run.
    fn proxy_of(&self, target: &Target) -> Result<Target> {
        let inventory = &self.context.session.inventory;
        match &inventory.select(&target.option("run-on"))?[..] {
            [only] if only.profile().transport != "remote" => Ok(only.clone()),
            _ => Err(Error::new(
                "bolt/invalid-remote-target",
                "its 'run-on' must name one target, which is not remote",
            )),
        }
    }
}
