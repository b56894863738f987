//! What a piece of plan code inherits from its caller.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::functions::Future;
use super::{Plan, Rehearsal, Session};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::terminal;
use crate::base::value::{Map, Object, Value};
use crate::engine::executor::StepOptions;
use crate::engine::executor::event::Event;

/// Plans and closures may call each other this deep.
const DEEPEST: usize = 48;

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
    pub(super) cancel: CancellationToken,
    /// The running plan's background blocks.
    pub(super) futures: Arc<Mutex<Vec<Future>>>,
    depth: usize,
}

impl Context {
    pub fn new(session: Arc<Session>, noop: bool) -> Context {
        let cancel = session.executor.stopping.child_token();
        let (variables, target_specs, futures) = Default::default();
        Context {
            session,
            noop,
            run_as: None,
            quiet: false,
            variables,
            target_specs,
            lenient: false,
            cancel,
            futures,
            depth: 0,
        }
    }

    /// Fails once this code should stop.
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

    /// A rehearsal has nothing to wait for.
    pub(super) fn sleep(&self, duration: Duration) -> Result<()> {
        if self.rehearsal().is_some() {
            Ok(())
        } else {
            self.session.executor.sleep(duration)
        }
    }

    pub(super) fn deeper(&self) -> Result<Context> {
        if self.depth >= DEEPEST {
            return Err(Error::new(
                MISTAKE,
                format!("plans and blocks are nested more than {DEEPEST} deep"),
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
        StepOptions {
            run_as: self.run_as.clone(),
            quiet: self.quiet,
            limits: self.session.choices.limits,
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
        let specs = plan
            .header
            .parameters
            .0
            .iter()
            .filter(|(_, parameter)| parameter.takes_targets());
        let target_specs = specs
            .filter_map(|(name, _)| parameters.get(name)?.as_str().map(str::to_owned))
            .collect();
        let inner = Context {
            variables,
            target_specs,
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
        // A block may start others, and looks for itself in the list.
        let futures = (0..).map_while(|at| inner.futures.locked().get(at).cloned());
        let unseen: Vec<Error> = futures.filter_map(|future| future.finish()).collect();
        if outcome.is_err() {
            unseen.iter().for_each(|error| log::warn!("{error}"));
        }
        outcome.and_then(|value| Error::all(unseen).map(|()| value))
    }
}

/// A closure of either plan language.
pub trait Block: Send + Sync {
    fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value>;
    /// A copy that shares nothing changeable with the original, for another thread.
    fn detach(&self) -> Result<Closure>;
    /// How many values it takes. An iteration gives a block that takes two each position or key as well.
    fn arity(&self) -> usize {
        1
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
