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

const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Localhost {
    /// An executor apart from the run's. The step that waits for a plugin may hold the run's last
    /// slot.
    executor: Executor,
}

impl Localhost {
    pub fn new(project: &Project, run: &Executor) -> Localhost {
        let mut executor = Executor::new(&project.root, 1, run.listener.clone());
        executor.stopping = run.stopping.clone();
        Localhost { executor }
    }

    /// Removes the folder in which the tasks were staged.
    pub fn close(&self) {
        self.executor.close();
    }

    /// Runs a task, and returns its whole output. `parameters` are already checked.
    pub fn task(&self, task: &Task, parameters: &Map) -> Result<Value> {
        if task.extension.driver.is_some() {
            return Err(failed(format!(
                "task {} works on hosts, and cannot serve as a plugin",
                task.name
            )));
        }
        let input = |_: &Target| parameters.clone();
        let run = || self.run(&Action::task(task, &input));
        on_new_thread(run).map_err(|error| error.within(format!("task {}", task.name)))
    }

    /// Runs a task, and returns the `value` in its output.
    pub fn value(&self, task: &Task, parameters: &Map) -> Result<Value> {
        if let Value::Map(output) = self.task(task, parameters)?
            && let Some(value) = output.get("value")
        {
            return Ok(value.clone());
        }
        let error = failed(format!("task {} gave no 'value'", task.name));
        Err(error.hint("it must print one JSON object: {\"value\": ...}"))
    }

    /// Runs a command, and returns what it printed.
    pub fn stdout(&self, text: &str) -> Result<String> {
        let output = on_new_thread(|| self.run(&Action::Command { text, env: &[] }))?;
        Ok(output.get("stdout").to_string())
    }

    fn run(&self, action: &Action) -> Result<Value> {
        let limits = Limits::within(TIMEOUT);
        let options = StepOptions::default().for_query(limits);
        let results = self.executor.run(action, &[Target::localhost()?], &options);
        let result = &results[0];
        let Some(mut error) = result.error() else {
            return Ok((*result.value).clone());
        };
        if let Some(stderr) = result.value.get("stderr").as_str() {
            error.msg += &format!(":\n{}", stderr.trim_end());
        }
        Err(failure(error))
    }
}

/// Does the work on another thread, and waits for it. A remote target's `run-on` is resolved inside
/// a step, and one thread cannot wait on two runtimes.
fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
