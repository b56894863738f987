//! Runs one action on many targets at once, within limits, and says what happens.

mod action;
mod capture;
pub mod event;
pub mod limits;
mod signals;
mod step;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use action::{Action, EACH_COMMAND, Job, Upload};
use event::{Event, Listener};
use limits::Limits;
use step::Step;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, Result};
use crate::base::terminal;
use crate::base::value::secret;
use crate::engine::inventory::Target;
use crate::engine::task::ResultSet;
use crate::engine::transport::Transports;

pub struct Executor {
    /// Started by the first step, so that commands which need no host start at once.
    runtime: OnceLock<Runtime>,
    transports: Transports,
    concurrency: usize,
    slots: Semaphore,
    pub listener: Arc<dyn Listener>,
    /// Cancelled by the first Ctrl-C, or by `halt`. Nothing new starts after that.
    pub stopping: CancellationToken,
    /// Cancelled by the second Ctrl-C, which kills the running steps.
    aborting: CancellationToken,
    /// The reason that was given to `halt`.
    halted: OnceLock<Error>,
    changed: AtomicBool,
}

#[derive(Clone, Default)]
pub struct StepOptions {
    pub description: Option<String>,
    pub run_as: Option<String>,
    pub limits: Limits,
    /// Whether the step is known to change nothing.
    pub read_only: bool,
    /// Whether the step goes unreported.
    pub quiet: bool,
    /// Whether the step runs even after an interrupt, because it cleans up.
    pub cleanup: bool,
    /// Whether the step starts at once, however many steps are running.
    pub urgent: bool,
}

impl StepOptions {
    /// Options for a query of keelbolt's own. It goes unreported, and runs in a no-op run too.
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
        if let Some(description) = &self.description {
            return secret::scrub(description);
        }
        let first_line = object.lines().next().unwrap_or_default();
        let more = if first_line.len() < object.trim_end().len() {
            " ..."
        } else {
            ""
        };
        secret::scrub(&format!("{kind} {first_line}{more}"))
    }
}

impl Executor {
    pub fn new(project: &Path, concurrency: usize, listener: Arc<dyn Listener>) -> Executor {
        let transports = Transports::new(project);
        let concurrency = concurrency.clamp(1, transports.max_hosts());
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

    /// Declares that no host has more than one step left, so finished hosts can be disconnected.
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

    /// Runs `work` to its end. Call it from a plan's thread, which is outside the runtime.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let runtime = self.runtime.get_or_init(|| self.start_runtime());
        runtime.block_on(work)
    }

    fn start_runtime(&self) -> Runtime {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()
            .expect("threads and an event queue can be made");
        runtime.spawn(signals::watch(self.stopping.clone(), self.aborting.clone()));
        runtime
    }

    /// Emits a plan's message. Blocks while the output's reader is behind, because the messages of
    /// a loop would otherwise fill the memory.
    pub fn say(&self, text: &str, verbose: bool) {
        while terminal::is_behind() && !self.stopping.is_cancelled() {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.listener.hear(Event::Message { text, verbose });
    }

    /// Sleeps for `duration`. Fails at once if the run is interrupted.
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

    /// Runs `action` on every target, and returns the results in the order of the targets.
    /// One target's failure does not stop the others, unless `options` sets a threshold.
    pub fn run(&self, action: &Action, targets: &[Target], options: &StepOptions) -> ResultSet {
        Step::new(self, action, targets, options).run()
    }

    /// Cleans up on every host, and disconnects.
    pub fn close(&self) {
        if self.runtime.get().is_some() {
            self.block_on(self.transports.close());
        }
    }
}

impl Drop for Executor {
    /// Does not wait for the runtime's threads, as a name lookup or a prompt may still block one.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
