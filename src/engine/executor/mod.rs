//! Runs one action on many targets at once, within limits, and says what happens.

mod action;
mod capture;
pub mod event;
pub mod limits;
mod signals;

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use action::Action;
use capture::{Allowance, Capture};
use event::{Count, Event, Listener, StepInfo};
use futures::StreamExt;
use limits::Limits;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, Result, SKIPPED};
use crate::base::terminal;
use crate::base::value::{Map, Object, secret};
use crate::engine::inventory::Target;
use crate::engine::task::{Outcome, ResultSet, TargetResult};
use crate::engine::transport::{Stop, Transports};

pub struct Executor {
    /// Started by the first step, so that commands which need no host start at once.
    runtime: OnceLock<Runtime>,
    transports: Transports,
    concurrency: usize,
    slots: Semaphore,
    pub listener: Arc<dyn Listener>,
    /// After the first Ctrl-C: nothing new starts.
    pub stopping: CancellationToken,
    /// After the second: running steps are killed.
    aborting: CancellationToken,
    /// Why nothing new starts, where that was no interrupt.
    halted: OnceLock<Error>,
    changed: AtomicBool,
}

#[derive(Clone, Default)]
pub struct StepOptions {
    pub description: Option<String>,
    pub run_as: Option<String>,
    pub limits: Limits,
    /// Whether it is known to change nothing.
    pub read_only: bool,
    /// Whether it goes unreported.
    pub quiet: bool,
    /// Whether it runs even after an interrupt, because it cleans up.
    pub cleanup: bool,
    /// Whether it starts at once, however many steps are running.
    pub urgent: bool,
}

impl StepOptions {
    /// For a question that the program asks for itself: it goes unreported, and is asked in a no-op run too.
    pub fn for_query(self, limits: Limits) -> StepOptions {
        StepOptions {
            quiet: true,
            read_only: true,
            limits,
            ..self
        }
    }

    pub fn title(&self, action: &Action) -> String {
        self.title_of(action.label())
    }

    pub fn title_of(&self, (kind, object): (&str, &str)) -> String {
        let first_line = object.lines().next().unwrap_or_default();
        let more = if first_line.len() < object.trim_end().len() {
            " ..."
        } else {
            ""
        };
        secret::scrub(
            &self
                .description
                .clone()
                .unwrap_or_else(|| format!("{kind} {first_line}{more}")),
        )
    }
}

impl Executor {
    pub fn new(project: &Path, concurrency: usize, listener: Arc<dyn Listener>) -> Executor {
        let transports = Transports::new(project);
        let concurrency = concurrency.clamp(1, transports.room());
        Executor {
            runtime: OnceLock::new(),
            transports,
            concurrency,
            slots: Semaphore::new(concurrency),
            listener,
            stopping: CancellationToken::new(),
            aborting: CancellationToken::new(),
            halted: OnceLock::new(),
            changed: AtomicBool::new(false),
        }
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    /// Says that no host has more than one step ahead, so those that are done need not stay connected.
    pub fn expect_last_step(&self) {
        self.transports.expect_last_step(self.concurrency);
    }

    /// Whether any step changed something, or would have.
    pub fn changed(&self) -> bool {
        self.changed.load(Ordering::Relaxed)
    }

    pub fn note_change(&self) {
        self.changed.store(true, Ordering::Relaxed);
    }

    /// Lets running steps finish and starts nothing new, as a first Ctrl-C does.
    pub fn halt(&self, reason: Error) {
        self.halted.get_or_init(|| reason);
        self.stopping.cancel();
    }

    pub fn halted(&self) -> Option<&Error> {
        self.halted.get()
    }

    pub fn was_interrupted(&self) -> bool {
        self.stopping.is_cancelled() && self.halted().is_none()
    }

    /// For a plan's thread, which is outside the runtime.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let start = || {
            let threads =
                std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(threads)
                .enable_all()
                .build();
            let runtime = runtime.expect("threads and an event queue can be made");
            runtime.spawn(signals::watch(self.stopping.clone(), self.aborting.clone()));
            runtime
        };
        self.runtime.get_or_init(start).block_on(work)
    }

    /// For a plan's thread. It waits for a slow reader, as the messages of a loop would otherwise fill the memory.
    pub fn say(&self, text: &str, verbose: bool) {
        while terminal::is_behind() && !self.stopping.is_cancelled() {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.listener.hear(Event::Message { text, verbose });
    }

    /// Ends early if the run is interrupted.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let interrupted = self.block_on(async {
            tokio::time::timeout(duration, self.stopping.cancelled())
                .await
                .is_ok()
        });
        if interrupted {
            Err(Error::interrupted())
        } else {
            Ok(())
        }
    }

    /// One target's failure does not stop the others, unless `options` sets a threshold.
    pub fn run(&self, action: &Action, targets: &[Target], options: &StepOptions) -> ResultSet {
        let title = options.title(action);
        let step = StepInfo {
            title: &title,
            noop: matches!(action, Action::Task { noop: true, .. }),
        };
        let tell = |event: Event| {
            (!options.quiet && !targets.is_empty()).then(|| self.listener.hear(event))
        };
        let started = Instant::now();
        tell(Event::StepStarted {
            step: &step,
            targets,
        });

        let Limits {
            batch,
            max_failures,
            concurrency,
            ..
        } = options.limits;
        let tolerated = max_failures
            .map(|amount| amount.of(targets.len()))
            .or(batch.map(|_| 0));
        let (failures, ended) = (Cell::new(0), Cell::new(0));
        let (running, slowest, allowance) = (
            RefCell::new(Vec::new()),
            Cell::new(None),
            Allowance::default(),
        );
        // A command or a script cannot say whether it changed anything, so assume that it did.
        let is_opaque = matches!(action, Action::Command { .. } | Action::Script { .. });
        // A batch that has begun is finished, so that which targets were touched does not depend on timing.
        let one = async |(at, target, failed_before): (usize, &Target, usize)| {
            let _slot = if options.urgent {
                None
            } else {
                Some(self.slots.acquire().await)
            };
            let failed = if batch.is_some() {
                failed_before
            } else {
                failures.get()
            };
            let result = if self.stopping.is_cancelled() && !options.cleanup {
                TargetResult::failed(target, action.label().0, &not_started())
            } else if tolerated.is_some_and(|most| failed > most) {
                TargetResult::failed(
                    target,
                    action.label().0,
                    &Error::new(SKIPPED, "not started: too many targets failed"),
                )
            } else {
                running.borrow_mut().push(target.clone());
                let began = Instant::now();
                let result = Box::pin(self.on_target(action, target, options, &allowance)).await;
                slowest.set(slowest.get().max(Some((began.elapsed(), at))));
                running.borrow_mut().retain(|other| other != target);
                failures.set(failures.get() + usize::from(!result.ok()));
                result
            };
            let outcome = if is_opaque && !options.read_only && result.ok() {
                Outcome::Changed
            } else {
                result.outcome()
            };
            ended.set(ended.get() + 1);
            tell(Event::Finished {
                title: &title,
                result: &result,
                outcome,
            });
            (at, result)
        };
        let work = async {
            let (numbered, mut results): (Vec<_>, Vec<_>) =
                (targets.iter().enumerate().collect(), Vec::new());
            for wave in numbered.chunks(
                batch
                    .map_or(targets.len(), |amount| amount.of(targets.len()))
                    .max(1),
            ) {
                let failed_before = failures.get();
                let jobs = futures::stream::iter(wave)
                    .map(|(at, target)| one((*at, target, failed_before)));
                results.extend(
                    jobs.buffer_unordered(concurrency.unwrap_or(self.concurrency).max(1))
                        .collect::<Vec<_>>()
                        .await,
                );
            }
            results.sort_by_key(|(at, _)| *at);
            results
                .into_iter()
                .map(|(_, result)| result)
                .collect::<ResultSet>()
        };
        let ticks = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let count = Count {
                    all: targets.len(),
                    ended: ended.get(),
                    failed: failures.get(),
                };
                tell(Event::Waiting {
                    step: &step,
                    running: &running.borrow(),
                    count,
                    elapsed: started.elapsed(),
                });
            }
        };
        let results = self.block_on(async {
            tokio::select! { results = work => results, never = ticks => never }
        });

        if !options.read_only && results.iter().any(|result| is_opaque || result.changed()) {
            self.note_change();
        }
        // An urgent step keeps something alive beside the others, and nothing waits for it.
        if let Some((took, at)) = slowest.get().filter(|_| !options.urgent) {
            self.listener.hear(Event::Timed {
                title: &title,
                started,
                slowest: (&targets[at], took),
            });
        }
        tell(Event::StepEnded {
            step: &step,
            results: &results,
            elapsed: started.elapsed(),
        });
        results
    }

    async fn on_target(
        &self,
        action: &Action<'_>,
        target: &Target,
        options: &StepOptions,
        allowance: &Allowance,
    ) -> TargetResult {
        let (kind, object) = action.label();
        let attempt = async {
            let host = action.host(target)?;
            let cancelling = if options.cleanup {
                &self.aborting
            } else {
                &self.stopping
            };
            let connecting = cancelling
                .run_until_cancelled(self.transports.shell(&host, options.run_as.as_deref()));
            let mut shell = connecting.await.ok_or_else(not_started)??;
            // A secret would be streamed before the result could be marked as holding one.
            let streams =
                self.listener.wants_lines() && !options.quiet && !action.may_print_secrets();
            let mut capture = Capture::new(
                target,
                allowance,
                streams.then_some(&*self.listener),
                kind == "task",
            );
            shell.paced = streams;
            let timeout = options.limits.timeout;
            let mut error = tokio::select! {
                biased;
                value = action.perform(&mut shell, target, &host, &mut capture) => {
                    shell.release().await;
                    return value;
                }
                () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
                    Error::new("keelbolt/timeout", format!("timed out after {} s", timeout.unwrap_or_default().as_secs_f64())).code("TIMEOUT")
                }
                () = self.aborting.cancelled() => Error::interrupted(),
            };
            let (outcome, words) = match shell.stop(&self.transports).await {
                Stop::Stopped => (Outcome::Stopped, ", and was stopped"),
                Stop::TooLate => (Outcome::Unknown, ", and may have run to its end"),
                Stop::Unsure => (Outcome::Unknown, ", and may still be running"),
            };
            error.msg += words;
            let (output, error) = (
                capture.finish(0),
                error.detail("outcome", outcome.name()).to_data(),
            );
            let mut value = if kind == "task" {
                Map::new()
            } else {
                output.command_value()
            };
            value.shift_remove("exit_code");
            value.insert(
                "_error".into(),
                if kind == "task" {
                    output.with_stderr(error)
                } else {
                    error
                },
            );
            Ok(value)
        };
        match attempt.await {
            Ok(value) => TargetResult::new(target, kind, object, value),
            Err(error) => TargetResult::failed(target, kind, &error),
        }
    }

    /// Cleans up on every host, and disconnects.
    pub fn close(&self) {
        if self.runtime.get().is_some() {
            self.block_on(self.transports.close());
        }
    }
}

impl Drop for Executor {
    /// A name lookup or a prompt may still block a thread, and nobody needs its answer.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn not_started() -> Error {
    Error::interrupted()
        .within("not started")
        .detail("outcome", Outcome::NotStarted.name())
}
