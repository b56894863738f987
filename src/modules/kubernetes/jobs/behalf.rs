//! Work that a controller does on other nodes' behalf. It is reported as a step on those nodes, and
//! each change is filed under the node that it concerns.

use std::time::Instant;

use indexmap::IndexMap;

use super::step::{Results, Step};
use crate::base::error::Result;
use crate::base::value::{Value, map};
use crate::engine::executor::event::{Event, StepInfo};
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::support::input::TaskInput;

impl Step<'_> {
    /// Runs the task on a controller, for the step's targets.
    pub fn for_nodes<T: TaskInput>(&self, input: impl Fn(&Host) -> T) -> Result<Results> {
        let cluster = self.cluster();
        let controller = self.api_host(&cluster)?;
        let mut options = self.call.options.clone();
        options.quiet = true;
        Ok(self.on_behalf(|| {
            let input = |host: &Host| Ok(input(host));
            self.execute(&[controller], input, self.noop(), options)
                .remove(0)
        }))
    }

    /// `work` returns the controller's result. A change in it names its node as `subject`.
    pub fn on_behalf(&self, work: impl FnOnce() -> TargetResult) -> Results {
        let executor = &self.context().session.executor;
        let title = self.call.title();
        let step = &StepInfo {
            title: &title,
            noop: self.noop(),
            is_terse: false,
        };
        let is_shown = !self.call.options.quiet;
        let started = Instant::now();
        if is_shown {
            let targets = &self.targets;
            executor.listener.hear(Event::StepStarted { step, targets });
        }

        let results = self.by_node(work());
        if results.iter().any(TargetResult::changed) {
            executor.note_change();
        }
        if is_shown {
            self.report(&results);
            executor.listener.hear(Event::StepEnded {
                step,
                results: &results,
                elapsed: started.elapsed(),
            });
        }
        results
    }

    /// A result for each target. A failure is that of every target, because one call did the work
    /// for all of them.
    fn by_node(&self, of_controller: TargetResult) -> Results {
        let cluster = self.cluster();
        let mut changes: IndexMap<&str, (&Target, Vec<Value>)> = IndexMap::new();
        for target in &self.targets {
            changes.insert(&target.name, (target, Vec::new()));
        }
        for change in of_controller.value.get("changes").items() {
            let subject = change.get("subject").as_str();
            let host = cluster
                .hosts
                .iter()
                .find(|host| Some(&*host.name) == subject);
            // A dead node that is being removed is among no hosts, but is its step's only target.
            let target = host.map_or(&self.targets[0], |host| &host.target);
            let (_, of_target) = changes.entry(&target.name).or_insert((target, Vec::new()));
            of_target.push(change.clone());
        }
        let mut results = Vec::new();
        for (target, changes) in changes.into_values() {
            let mut value = of_controller.value.to_map();
            value.extend(map! { "changed" => !changes.is_empty(), "changes" => changes });
            results.push(TargetResult::new(
                target,
                "task",
                &self.call.task.name,
                value,
            ));
        }
        results
    }
}
