//! Work on one batch of targets after another, and the wait for a batch to be healthy.

use std::time::{Duration, Instant};

use super::Context;
use super::context::Closure;
use super::functions::caught;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::executor::event::Event;
use crate::engine::executor::limits::Amount;
use crate::engine::inventory::Target;
use crate::engine::task::ResultSet;

const PAUSE: Duration = Duration::from_secs(1);

impl Context {
    /// Does the work for each batch in turn, and returns its values. It stops at a batch that fails.
    pub fn roll(
        &self,
        targets: &[Target],
        size: Amount,
        mut work: impl FnMut(&[Target]) -> Result<Value>,
    ) -> Result<Vec<Value>> {
        let size = size.of(targets.len()).max(1);
        let count = targets.len().div_ceil(size);
        let mut values = Vec::new();
        for (index, batch) in targets.chunks(size).enumerate() {
            let title = format!("Batch {} of {count}", index + 1);
            if !self.quiet {
                self.say(&format!("{title}: {}", list(batch)));
            }
            let waiting = &targets[index * size + batch.len()..];
            let outcome = self.proceed().and_then(|()| work(batch));
            match outcome.and_then(|value| self.within_tolerance(targets, waiting).map(|()| value))
            {
                Ok(value) => values.push(value),
                Err(error) => {
                    if !self.quiet && !waiting.is_empty() {
                        self.say(&format!(
                            "{title} did not finish. Not started: {}",
                            list(waiting)
                        ));
                    }
                    return Err(error);
                }
            }
        }
        Ok(values)
    }

    /// Fails if targets are waiting, and more have been left out than `--max-failures` allows.
    fn within_tolerance(&self, all: &[Target], waiting: &[Target]) -> Result<()> {
        let Some(tolerated) = self.session.choices.limits.max_failures else {
            return Ok(());
        };
        let failures = self.session.left_out.failures();
        if waiting.is_empty() || failures.len() <= tolerated.of(all.len()) {
            return Ok(());
        }
        let names = list(failures.iter().map(|result| &result.target));
        let error = Error::new(
            "bolt/run-failure",
            format!("too many targets have failed: {names}"),
        );
        Err(error.detail("result_set", Value::object(failures)))
    }

    /// Repeats the block until it neither fails nor gives false, and returns its value. Its steps are
    /// taken to change nothing, and go unreported.
    pub(super) fn await_health(
        &self,
        title: &str,
        patience: Duration,
        block: &Closure,
    ) -> Result<Value> {
        let listener = &self.session.executor.listener;
        if self.noop {
            listener.hear(Event::Skipped {
                title,
                targets: &[],
            });
            return Ok(Value::Null);
        }
        let began = Instant::now();
        let mut checking = self.clone();
        checking.quiet = true;
        checking.check_deadline = Some(began + patience);
        // A rehearsal does not sleep, so it counts its pauses.
        let mut paused = Duration::ZERO;
        let cause = loop {
            let cause = match block.call(&checking, Vec::new()) {
                Ok(Value::Bool(false)) => Error::new(UNHEALTHY, "its block gave false"),
                Ok(value) => match value.downcast::<ResultSet>().cloned().map(unless_failed) {
                    Some(Err(error)) => error,
                    _ => {
                        if !self.quiet {
                            self.say(&format!("Passed: {title}"));
                        }
                        return Ok(value);
                    }
                },
                Err(error) => caught(error.clone()).map(|_| error)?,
            };
            if began.elapsed().max(paused) + PAUSE > patience {
                break cause;
            }
            self.sleep(PAUSE)?;
            paused += PAUSE;
        };

        let results = cause
            .details
            .get("result_set")
            .and_then(Value::downcast::<ResultSet>);
        for result in results.iter().flat_map(|set| set.iter()) {
            if !result.ok() && !self.quiet {
                listener.hear(Event::finished(title, result));
            }
        }
        let seconds = patience.as_secs_f64();
        Err(cause
            .within(format!("{title} did not pass within {seconds} s"))
            .with_kind(UNHEALTHY))
    }
}

const UNHEALTHY: &str = "keelbolt/unhealthy";

/// A step with `_catch_errors` raises nothing, but its failures are no sign of health.
fn unless_failed(results: ResultSet) -> Result<ResultSet> {
    let failed = results.iter().find(|result| !result.ok());
    let action = failed.map_or("", |result| result.action);
    let object = failed
        .and_then(|result| result.object.as_deref())
        .map(crate::base::value::secret::scrub);
    results.or_fail(action, &object.unwrap_or_default())
}
