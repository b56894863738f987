//! One step while it runs: its batches, its count of failures, and the work on each target.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures::StreamExt;

use super::capture::{Allowance, Capture};
use super::event::{Count, Event, StepInfo};
use super::{Action, Executor, StepOptions};
use crate::base::error::{Error, Result, SKIPPED};
use crate::base::value::{Map, Object};
use crate::engine::inventory::Target;
use crate::engine::task::{Outcome, Output, ResultSet, TargetResult};
use crate::engine::transport::Stop;

/// All targets of a step are driven by one thread, so its counters need no locks.
pub struct Step<'a> {
    executor: &'a Executor,
    action: &'a Action<'a>,
    targets: &'a [Target],
    options: &'a StepOptions,
    title: String,
    started: Instant,
    /// No further target starts once more than this many have failed.
    max_failures: Option<usize>,
    failed: Cell<usize>,
    ended: Cell<usize>,
    running: RefCell<Vec<Target>>,
    /// The longest time that a target took, and that target's index.
    slowest: Cell<Option<(Duration, usize)>>,
    allowance: Allowance,
}

impl<'a> Step<'a> {
    pub fn new(
        executor: &'a Executor,
        action: &'a Action<'a>,
        targets: &'a [Target],
        options: &'a StepOptions,
    ) -> Step<'a> {
        let max_failures = match options.limits.max_failures {
            Some(amount) => Some(amount.of(targets.len())),
            None if options.limits.batch.is_some() => Some(0),
            None => None,
        };
        Step {
            executor,
            action,
            targets,
            options,
            title: options.title(action),
            started: Instant::now(),
            max_failures,
            failed: Cell::new(0),
            ended: Cell::new(0),
            running: RefCell::default(),
            slowest: Cell::new(None),
            allowance: Allowance::default(),
        }
    }

    pub fn run(&self) -> ResultSet {
        self.emit(Event::StepStarted {
            step: &self.info(),
            targets: self.targets,
        });
        let results = self.executor.block_on(async {
            tokio::select! {
                results = self.run_batches() => results,
                never = self.emit_progress_forever() => match never {},
            }
        });
        if self.may_have_changed(&results) {
            self.executor.note_change();
        }
        self.emit_timing();
        self.emit(Event::StepEnded {
            step: &self.info(),
            results: &results,
            elapsed: self.started.elapsed(),
        });
        results
    }

    /// Runs one batch after another, and returns the results in the order of the targets.
    async fn run_batches(&self) -> ResultSet {
        let limits = self.options.limits;
        let total = self.targets.len();
        let batch_size = limits.batch.map_or(total, |batch| batch.of(total)).max(1);
        let concurrency = limits
            .concurrency
            .unwrap_or(self.executor.concurrency)
            .max(1);
        let indexes: Vec<usize> = (0..total).collect();
        let mut results = Vec::new();
        for batch in indexes.chunks(batch_size) {
            let failed_before_batch = self.failed.get();
            let mut finishing = futures::stream::iter(batch)
                .map(async |&index| (index, self.run_or_skip(index, failed_before_batch).await))
                .buffer_unordered(concurrency);
            while let Some(result) = finishing.next().await {
                results.push(result);
            }
        }
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Waits for a free slot, runs the target unless the step has given up, and emits the result.
    async fn run_or_skip(&self, index: usize, failed_before_batch: usize) -> TargetResult {
        let _slot = if self.options.urgent {
            None
        } else {
            Some(self.executor.slots.acquire().await)
        };
        let result = match self.reason_to_skip(failed_before_batch) {
            Some(reason) => {
                let (kind, _) = self.action.label();
                TargetResult::failed(&self.targets[index], kind, &reason)
            }
            None => self.run_target(index).await,
        };
        self.ended.set(self.ended.get() + 1);
        self.emit(Event::Finished {
            title: &self.title,
            result: &result,
            outcome: self.outcome(&result),
        });
        result
    }

    fn reason_to_skip(&self, failed_before_batch: usize) -> Option<Error> {
        if self.executor.stopping.is_cancelled() && !self.options.cleanup {
            return Some(not_started());
        }
        // Failures within the running batch do not count. A batch that has begun is finished, so
        // that which targets were touched does not depend on timing.
        let failed = if self.options.limits.batch.is_some() {
            failed_before_batch
        } else {
            self.failed.get()
        };
        if self.max_failures.is_some_and(|max| failed > max) {
            return Some(Error::new(SKIPPED, "not started: too many targets failed"));
        }
        None
    }

    /// Runs the action on one target, and keeps the step's counters up to date.
    async fn run_target(&self, index: usize) -> TargetResult {
        let target = &self.targets[index];
        let (kind, object) = self.action.label_on(target);
        self.running.borrow_mut().push(target.clone());
        let began = Instant::now();
        // The future is large. In a box, it takes no memory while the target waits for a slot.
        let result = match Box::pin(self.connect_and_perform(target)).await {
            Ok(value) => TargetResult::new(target, kind, object, value),
            Err(error) => TargetResult::failed(target, kind, &error),
        };
        let timing = Some((began.elapsed(), index));
        self.slowest.set(self.slowest.get().max(timing));
        self.running.borrow_mut().retain(|other| other != target);
        if !result.ok() {
            self.failed.set(self.failed.get() + 1);
        }
        result
    }

    /// Performs the action in a shell on the target. A timeout or a second Ctrl-C stops it.
    async fn connect_and_perform(&self, target: &Target) -> Result<Map> {
        let Step {
            executor,
            action,
            options,
            ..
        } = *self;
        let host = action.host(target)?;
        let cancel = if options.cleanup {
            &executor.aborting
        } else {
            &executor.stopping
        };
        let connecting = executor.transports.shell(&host, options.run_as.as_deref());
        let Some(connected) = cancel.run_until_cancelled(connecting).await else {
            return Err(not_started());
        };
        let mut shell = connected?;

        // A secret would be streamed before the result could be marked as holding one.
        let streams =
            executor.listener.wants_lines() && !options.quiet && !action.may_print_secrets();
        let listener = streams.then_some(&*executor.listener);
        let mut capture = Capture::new(target, &self.allowance, listener, action.is_task());
        shell.paced = streams;

        let has_timeout = options.limits.timeout.is_some();
        let timeout = options.limits.timeout.unwrap_or_default();
        let cause = tokio::select! {
            biased;
            value = action.perform(&mut shell, target, &host, &mut capture) => {
                shell.release().await;
                return value;
            }
            () = tokio::time::sleep(timeout), if has_timeout => timed_out(timeout),
            () = executor.aborting.cancelled() => Error::interrupted(),
        };
        let stop = shell.stop(&executor.transports).await;
        Ok(stopped_value(action, cause, stop, capture.finish(0)))
    }

    /// A command or a script cannot say whether it changed anything, so assume that it did.
    fn outcome(&self, result: &TargetResult) -> Outcome {
        if self.action.is_command_or_script() && !self.options.read_only && result.ok() {
            Outcome::Changed
        } else {
            result.outcome()
        }
    }

    fn may_have_changed(&self, results: &ResultSet) -> bool {
        if self.options.read_only || results.is_empty() {
            return false;
        }
        self.action.is_command_or_script() || results.iter().any(TargetResult::changed)
    }

    fn info(&self) -> StepInfo<'_> {
        StepInfo {
            title: &self.title,
            noop: self.action.is_noop(),
            is_terse: matches!(self.action, Action::Upload(_) | Action::Resources { .. }),
        }
    }

    /// Sends an event to the listener, unless the step is quiet or has no targets.
    fn emit(&self, event: Event) {
        if !self.options.quiet && !self.targets.is_empty() {
            self.executor.listener.hear(event);
        }
    }

    async fn emit_progress_forever(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.emit(Event::Waiting {
                step: &self.info(),
                running: &self.running.borrow(),
                count: Count {
                    all: self.targets.len(),
                    ended: self.ended.get(),
                    failed: self.failed.get(),
                },
                elapsed: self.started.elapsed(),
            });
        }
    }

    /// Emits the step's time, even if the step is quiet. An urgent step is left out: it keeps
    /// something alive beside the other steps, and nothing waits for it.
    fn emit_timing(&self) {
        if self.options.urgent {
            return;
        }
        if let Some((took, index)) = self.slowest.get() {
            self.executor.listener.hear(Event::Timed {
                title: &self.title,
                started: self.started,
                slowest: (&self.targets[index], took),
            });
        }
    }
}

/// The value of the result of an action that was cut short by `cause`.
fn stopped_value(action: &Action, mut cause: Error, stop: Stop, output: Output) -> Map {
    let (outcome, ending) = match stop {
        Stop::Stopped => (Outcome::Stopped, ", and was stopped"),
        Stop::TooLate => (Outcome::Unknown, ", and may have run to its end"),
        Stop::Unsure => (Outcome::Unknown, ", and may still be running"),
    };
    cause.msg += ending;
    let error = cause.detail("outcome", outcome.name()).to_data();
    if action.is_task() {
        return Map::from([("_error".into(), output.with_stderr(error))]);
    }
    let mut value = output.command_value();
    value.shift_remove("exit_code");
    value.insert("_error".into(), error);
    value
}

fn timed_out(timeout: Duration) -> Error {
    let message = format!("timed out after {} s", timeout.as_secs_f64());
    Error::new("keelbolt/timeout", message).code("TIMEOUT")
}

fn not_started() -> Error {
    Error::interrupted()
        .within("not started")
        .detail("outcome", Outcome::NotStarted.name())
}
