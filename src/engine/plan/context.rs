//! What a piece of plan code inherits from its caller.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::functions::Future;
use super::{Plan, Rehearsal, Session};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::terminal;
use crate::base::value::{Map, Object, Value};
use crate::engine::executor::StepOptions;
use crate::engine::executor::event::Event;
use crate::engine::executor::limits::Limits;

/// How deep plans and closures may call each other.
const MAX_DEPTH: usize = 48;

/// How long a step of a health check may take, however near the deadline it begins.
const LAST_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// The kind of a mistake in a plan's code. `catch_errors` lets it through.
pub const MISTAKE: &str = "keelbolt/plan-error";

#[derive(Clone)]
pub struct Context {
    pub session: Arc<Session>,
    pub noop: bool,
    pub run_as: Option<String>,
    /// Whether steps go unreported.
    pub quiet: bool,
    /// What `%{...}` sees in a lookup that names no target.
    pub variables: Arc<Map>,
    /// The texts that the running plan got for its parameters of type TargetSpec.
    pub(super) target_specs: Arc<[String]>,
    /// Whether an unknown option only warns, as YAML plans written for Bolt expect.
    pub(super) lenient: bool,
    /// Set inside a health check, whose steps change nothing and must end about then.
    pub(super) check_deadline: Option<Instant>,
    pub(super) cancel: CancellationToken,
    /// The running plan's background blocks.
    pub(super) futures: Arc<Mutex<Vec<Future>>>,
    depth: usize,
}

impl Context {
    pub fn new(session: Arc<Session>, noop: bool) -> Context {
        let cancel = session.executor.stopping.child_token();
        Context {
            session,
            noop,
            run_as: None,
            quiet: false,
            variables: Arc::default(),
            target_specs: Arc::default(),
            lenient: false,
            check_deadline: None,
            cancel,
            futures: Arc::default(),
            depth: 0,
        }
    }

    /// Fails if the run was interrupted, or this block was cancelled.
    pub fn proceed(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            Err(Error::interrupted())
        } else {
            Ok(())
        }
    }

    pub(super) fn rehearsal(&self) -> Option<&Rehearsal> {
        self.session.choices.rehearsal.as_deref()
    }

    /// Sleeps, except in a rehearsal, which has nothing to wait for.
    pub(super) fn sleep(&self, duration: Duration) -> Result<()> {
        if self.rehearsal().is_some() {
            Ok(())
        } else {
            self.session.executor.sleep(duration)
        }
    }

    pub(super) fn deeper(&self) -> Result<Context> {
        if self.depth >= MAX_DEPTH {
            return Err(Error::new(
                MISTAKE,
                format!("plans and blocks are nested more than {MAX_DEPTH} deep"),
            ));
        }
        Ok(Context {
            depth: self.depth + 1,
            ..self.clone()
        })
    }

    pub(super) fn strict(&self) -> Context {
        Context {
            lenient: false,
            ..self.clone()
        }
    }

    pub fn step_options(&self) -> StepOptions {
        let mut limits = self.session.choices.limits;
        if let Some(deadline) = self.check_deadline {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let timeout = time_left.max(LAST_CHECK_TIMEOUT);
            limits = Limits::within(limits.timeout.map_or(timeout, |given| given.min(timeout)));
        }
        StepOptions {
            run_as: self.run_as.clone(),
            quiet: self.quiet,
            read_only: self.check_deadline.is_some(),
            limits,
            ..StepOptions::default()
        }
    }

    pub fn say(&self, text: &str) {
        self.session.executor.say(text, false);
    }

    /// Fails unless the user agrees, or need not be asked.
    pub fn confirm(&self, question: &str) -> Result<()> {
        self.proceed()?;
        if self.noop || self.session.choices.yes {
            return Ok(());
        }
        let answer = terminal::ask(&format!("{question} [y/N] "), false)
            .map_err(|error| error.hint("give --yes to go ahead"))?;
        let agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        if agreed {
            Ok(())
        } else {
            Err(Error::new("keelbolt/declined", "not confirmed"))
        }
    }

    /// Checks the parameters, runs the plan, and waits for whatever it left in the background.
    pub fn run_plan(&self, plan: &Arc<Plan>, parameters: Map) -> Result<Value> {
        let parameters = plan.bind(parameters)?;
        let variables = Arc::new(parameters.clone());
        let mut target_specs = Vec::new();
        for (name, declared) in &plan.header.parameters.0 {
            if declared.takes_targets()
                && let Some(Value::String(spec)) = parameters.get(name)
            {
                target_specs.push(spec.clone());
            }
        }
        let inner = Context {
            variables,
            target_specs: target_specs.into(),
            futures: Arc::default(),
            ..self.deeper()?
        };
        if !self.quiet {
            self.session.executor.listener.hear(Event::PlanStarted {
                name: &plan.name,
                noop: self.noop,
            });
        }
        let outcome = plan.run(&inner, parameters);
        let unseen = inner.finish_background_blocks();
        if outcome.is_ok() {
            Error::all(unseen)?;
        } else {
            for error in unseen {
                log::warn!("{error}");
            }
        }
        outcome
    }

    /// Waits for every background block, and returns the failures that the plan has not seen.
    fn finish_background_blocks(&self) -> Vec<Error> {
        let mut unseen = Vec::new();
        // The list is not locked during the wait, because a block may read it or add to it.
        for index in 0.. {
            let Some(future) = self.futures.locked().get(index).cloned() else {
                break;
            };
            unseen.extend(future.finish());
        }
        unseen
    }
}

/// A closure of either plan language.
pub trait Block: Send + Sync {
    fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value>;
    /// A copy that shares nothing changeable with the original, for another thread.
    fn detach(&self) -> Result<Closure>;
    /// How many values the block takes. If it takes two, an iteration also gives it each position
    /// or key.
    fn arity(&self) -> usize {
        1
    }
    /// Whether the block returns its first value with more at its end, and uses it for nothing else.
    fn only_appends(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct Closure(pub Arc<dyn Block>);

impl Closure {
    pub fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        self.0.call(&context.deeper()?, arguments)
    }
}

impl Object for Closure {
    fn type_name(&self) -> &'static str {
        "Callable"
    }

    fn to_data(&self) -> Value {
        "<block>".into()
    }
}
