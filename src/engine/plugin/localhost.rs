//! Runs the tasks and commands of plugins on this machine.

use std::time::Duration;

use super::{failed, failure};
use crate::base::error::Result;
use crate::base::value::{Map, Value};
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, Executor, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::project::Project;
use crate::engine::task::Task;

const LONGEST: Duration = Duration::from_secs(600);

pub struct Localhost {
    /// Not the run's own: a step that holds the last slot of that one may be what is waiting for a plugin.
    executor: Executor,
}

impl Localhost {
    pub fn new(project: &Project, run: &Executor) -> Localhost {
        let mut executor = Executor::new(&project.root, 1, run.listener.clone());
        executor.stopping = run.stopping.clone();
        Localhost { executor }
    }

    /// Removes what the tasks were staged in.
    pub fn close(&self) {
        self.executor.close();
    }

    /// The task's whole output. `parameters` are already checked.
    pub fn task(&self, task: &Task, parameters: &Map) -> Result<Value> {
        if task.extension.driver.is_some() {
            return Err(failed(format!(
                "task {} works on hosts, and cannot serve as a plugin",
                task.name
            )));
        }
        let input = |_: &Target| parameters.clone();
        let run = || self.run(&Action::task(task, &input));
        apart(run).map_err(|error| error.within(format!("task {}", task.name)))
    }

    /// The `value` in a task's output.
    pub fn value(&self, task: &Task, parameters: &Map) -> Result<Value> {
        let value = self
            .task(task, parameters)?
            .as_map()
            .and_then(|output| output.get("value").cloned());
        value.ok_or_else(|| {
            failed(format!("task {} gave no 'value'", task.name))
                .hint("it must print one JSON object: {\"value\": ...}")
        })
    }

    /// What a command printed.
    pub fn stdout(&self, text: &str) -> Result<String> {
        apart(|| self.run(&Action::Command { text, env: &[] }))
            .map(|output| output.get("stdout").to_string())
    }

    fn run(&self, action: &Action) -> Result<Value> {
        let limits = Limits::within(LONGEST);
        let options = StepOptions::default().for_query(limits);
        let results = self.executor.run(action, &[Target::localhost()?], &options);
        let result = &results[0];
        match result.error() {
            None => Ok((*result.value).clone()),
            Some(mut error) => {
                error.msg.extend(
                    result
                        .value
                        .get("stderr")
                        .as_str()
                        .map(|text| format!(":\n{}", text.trim_end())),
                );
                Err(failure(error))
            }
        }
    }
}

/// A remote target's `run-on` is resolved inside a step, and a thread cannot wait on two runtimes.
fn apart<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
