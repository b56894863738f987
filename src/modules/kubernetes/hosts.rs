//! The one way from this module to a host. Tests put a scripted cluster in its place.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::value::Map;
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::{ResultSet, Task};
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

pub trait Hosts: Send + Sync {
    /// Runs the action on the targets, and returns one result for each, in their order.
    fn run(
        &self,
        context: &Context,
        action: &Action,
        targets: &[Target],
        options: &StepOptions,
    ) -> ResultSet;
}

/// The inventory's hosts, over their transports.
pub struct RealHosts;

impl Hosts for RealHosts {
    fn run(
        &self,
        context: &Context,
        action: &Action,
        targets: &[Target],
        options: &StepOptions,
    ) -> ResultSet {
        context.perform(action, targets, options)
    }
}

/// The hosts, as one piece of a plan reaches them: with its user, and its no-op mode.
#[derive(Clone)]
pub struct Remote {
    pub context: Context,
    hosts: Arc<dyn Hosts>,
}

impl Remote {
    pub fn new(context: &Context, hosts: &Arc<dyn Hosts>) -> Remote {
        Remote {
            context: context.clone(),
            hosts: hosts.clone(),
        }
    }

    pub fn run(&self, action: &Action, targets: &[Target], options: &StepOptions) -> ResultSet {
        self.hosts.run(&self.context, action, targets, options)
    }

    /// Runs a task on each of these targets, with that target's own input.
    pub fn run_task(
        &self,
        task: &Task,
        inputs: Vec<(Target, Map)>,
        noop: bool,
        options: &StepOptions,
    ) -> ResultSet {
        let mut targets = Vec::new();
        let mut by_name = HashMap::new();
        for (target, input) in inputs {
            by_name.insert(target.name.clone(), input);
            targets.push(target);
        }
        let action = Action::Task {
            task,
            input: &|target| by_name[&target.name].clone(),
            proxy: &|target| Ok(target.clone()),
            noop,
        };
        self.run(&action, &targets, options)
    }

    /// Runs one of the module's own tasks, which no project can replace.
    pub fn query<T: TaskInput>(
        &self,
        inputs: &[(&Target, T)],
        options: &StepOptions,
    ) -> Result<ResultSet> {
        let task = self.context.session.bundled_task(T::TASK)?;
        let inputs = inputs
            .iter()
            .map(|(target, input)| ((*target).clone(), input.to_map()));
        Ok(self.run_task(&task, inputs.collect(), false, options))
    }

    /// Runs one of those tasks that answers with a text, and returns each target's.
    pub fn texts<T: TaskInput>(
        &self,
        inputs: &[(&Target, T)],
        wait_timeout: u32,
    ) -> Result<Vec<String>> {
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let results = self.query(inputs, &self.query_options(deadline(wait_timeout)))?;
        require_success(&results)?;
        Ok(results
            .iter()
            .map(|it| it.value.get("text").as_str().unwrap_or_default().to_owned())
            .collect())
    }

    /// The options of a query: it goes unreported, and it runs in a no-op run too.
    pub fn query_options(&self, timeout: Duration) -> StepOptions {
        self.context
            .step_options()
            .for_query(Limits::within(timeout))
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        self.context.session.executor.sleep(duration)
    }
}

pub fn require_success(results: &ResultSet) -> Result<()> {
    Error::all(
        results
            .iter()
            .filter_map(|it| Some(it.error()?.within(&it.target))),
    )
}
