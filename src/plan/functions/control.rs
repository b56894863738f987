//! Functions for failing, catching, running side by side, and waiting.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Args, Function};
use crate::error::{Error, INTERRUPTED, Result};
use crate::executor::limits::batch_size;
use crate::lock::Locked;
use crate::plan::context::MISTAKE;
use crate::plan::{Context, UNSUPPORTED, thread};
use crate::value::{Map, Object, Value};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "fail_plan(message, [kind], [details], [issue_code])",
        doc: "Ends the plan with an error. In place of the message it takes an Error that was caught.",
        body: |_, mut args| {
            if let Some(error) = args.maybe(|value| value.downcast::<Error>().cloned()) {
                return Err(error);
            }
            let message = args.text()?;
            let kind = args.take("a string", |it| {
                it.as_str().or(it.is_null().then_some("bolt/plan-failure")).map(str::to_owned)
            })?;
            let mut error = Error::new(&kind, message);
            error.details = args.take("a map", |it| it.as_map().cloned().or(it.is_null().then(Map::new)))?;
            error.issue_code = args.maybe_text();
            Err(error)
        },
    },
    Function {
        signature: "catch_errors([kinds], block)",
        doc: "The block's value, or the Error that it raised if its kind is listed or there is no list. Mistakes in the code, wrong parameters and missing Hiera keys pass through.",
        body: |context, mut args| {
            let (block, kinds) = (args.block()?, args.value());
            let is_listed = |error: &Error| kinds.is_null() || kinds.items().contains(&error.kind.as_str().into());
            block.call(context, Vec::new()).or_else(|error| if is_listed(&error) { caught(error) } else { Err(error) })
        },
    },
    Function {
        signature: "is_error(value)",
        doc: "Whether a value is an Error.",
        body: |_, mut args| Ok(args.value().downcast::<Error>().is_some().into()),
    },
    Function {
        signature: "ensure(block, cleanup)",
        doc: "Runs the block, and then the clean-up block whether or not the first one failed.",
        body: |context, mut args| {
            let (cleanup, block) = (args.block()?, args.block()?);
            let (outcome, cleaned) = (block.call(context, Vec::new()), cleanup.call(context, Vec::new()));
            Error::all(outcome.clone().err().into_iter().chain(cleaned.err())).and(outcome)
        },
    },
    Function {
        signature: "parallelize(items, [options], block)",
        doc: "Calls the block for all items at once, at most `_concurrency` at a time, and returns their values in order. \
              All finish before a failure is raised. A block cannot change what it captures.",
        body: parallelize,
    },
    Function {
        signature: "batches(items, size)",
        doc: "Cuts an array into arrays of `size` items: a number, or a share such as \"25%\".",
        body: |_, mut args| {
            let items = args.list()?;
            let size = batch_size(&args.value().to_string()).map_err(|why| args.problem(why))?;
            Ok(items.chunks(size.of(items.len()).max(1)).map(<[Value]>::to_vec).collect())
        },
    },
    Function {
        signature: "background([name], block)",
        doc: "Starts the block, and returns a Future at once. The plan does not end before it does.",
        body: background,
    },
    Function {
        signature: "wait([futures], [seconds], [options])",
        doc: "The values of these futures, or of all that the plan has started, in order. Takes `_catch_errors`.",
        body: wait,
    },
    Function {
        signature: "ctrl::sleep(seconds)",
        doc: "Pauses. In Rhai, `sleep` is the same.",
        body: |context, mut args| {
            let seconds = args.value();
            context.sleep(args.seconds(&seconds)?.unwrap_or_default()).map(Value::from)
        },
    },
    Function {
        signature: "ctrl::do_until([options], block)",
        doc: "Repeats the block until it is true, at most `limit` times and `interval` seconds apart. Returns its last value.",
        body: do_until,
    },
    Function {
        signature: "without_default_logging(block)",
        doc: "Runs the block without reporting its steps.",
        body: |context, mut args| {
            let mut quiet = context.clone();
            quiet.quiet = true;
            args.block()?.call(&quiet, Vec::new())
        },
    },
];

/// The error as a value, unless it is an interrupt, a mistake in the code or a call with wrong arguments.
pub fn caught(error: Error) -> Result<Value> {
    if [MISTAKE, INTERRUPTED, UNSUPPORTED, "bolt/pal-error"].contains(&error.kind.as_str()) {
        Err(error)
    } else {
        Ok(Value::object(error))
    }
}

fn no_thread(error: std::io::Error) -> Error {
    Error::new(MISTAKE, format!("cannot start a thread: {error}")).hint("lower --concurrency")
}

/// Each call has threads of its own: with one shared pool, nested calls would wait for each other.
fn parallelize(context: &Context, mut args: Args) -> Result<Value> {
    let (block, items, options) = (args.block()?.0.detach()?, args.list()?, args.options()?);
    let options = args.known(options, &["_concurrency"])?;
    let width = match options.get("_concurrency") {
        Value::Null => context.session.executor.concurrency(),
        given => {
            batch_size(&given.to_string()).map_err(|why| args.problem(format!("_concurrency: {why}")))?.of(items.len())
        }
    };
    let width = width.clamp(1, 1024).min(items.len());
    let (next, outcomes) = (AtomicUsize::new(0), vec![OnceLock::new(); items.len()]);
    let work = || {
        for at in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < items.len()) {
            let _ = outcomes[at].set(block.0.detach().and_then(|own| own.call(context, vec![items[at].clone()])));
        }
    };
    std::thread::scope(|scope| (0..width).try_for_each(|_| thread().spawn_scoped(scope, work).map(drop)))
        .map_err(no_thread)?;
    gather(outcomes.into_iter().filter_map(OnceLock::into_inner).collect(), false)
}

fn gather(outcomes: Vec<Result<Value>>, catch: bool) -> Result<Value> {
    let failed: Vec<(usize, Error)> =
        outcomes.iter().enumerate().filter_map(|(at, it)| Some((at, it.clone().err()?))).collect();
    let values = outcomes.into_iter().map(|outcome| outcome.or_else(caught)).collect::<Result<Vec<_>>>()?;
    if failed.is_empty() || catch {
        return Ok(values.into());
    }
    let mut error =
        Error::new("bolt/parallel-failure", format!("{} of {} parallel blocks failed", failed.len(), values.len()));
    error.others = failed.iter().map(|(_, error)| error.clone()).collect();
    let indices: Value = failed.iter().map(|(at, _)| *at).collect();
    Err(error.detail("action", "parallelize").detail("failed_indices", indices).detail("results", values))
}

#[derive(Clone)]
pub struct Future(Arc<Job>);

struct Job {
    name: String,
    outcome: OnceLock<Result<Value>>,
    cancel: CancellationToken,
    /// Whether the plan has seen how it ended.
    awaited: AtomicBool,
}

impl Future {
    pub(in crate::plan) fn state(&self) -> &'static str {
        match self.0.outcome.get() {
            None if !self.0.cancel.is_cancelled() => "running",
            Some(Ok(_)) if !self.0.cancel.is_cancelled() => "done",
            _ => "error",
        }
    }

    /// Waits for the block, and warns of a failure that nobody looked at.
    pub(in crate::plan) fn finish(&self) {
        if let (Err(error), false) = (self.0.outcome.wait(), self.0.awaited.load(Ordering::Relaxed)) {
            log::warn!("Future '{}' failed, and the plan never waited for it: {error}", self.0.name);
        }
    }
}

impl Object for Future {
    fn type_name(&self) -> &'static str {
        "Future"
    }

    fn to_data(&self) -> Value {
        format!("Future '{}'", self.0.name).into()
    }
}

fn background(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?.0.detach()?;
    let name = args.maybe_text().unwrap_or_else(|| (context.futures.locked().len() + 1).to_string());
    let mut inner = context.clone();
    inner.cancel = context.cancel.child_token();
    let job =
        Arc::new(Job { name, outcome: OnceLock::new(), cancel: inner.cancel.clone(), awaited: AtomicBool::new(false) });
    let future = Future(job.clone());
    // Held, so that the block cannot look at the list before it is in it.
    let mut futures = context.futures.locked();
    thread().spawn(move || drop(job.outcome.set(block.call(&inner, Vec::new())))).map_err(no_thread)?;
    futures.push(future.clone());
    Ok(Value::object(future))
}

fn wait(context: &Context, mut args: Args) -> Result<Value> {
    let named = args.maybe(|value| {
        value.flatten().iter().map(|item| item.downcast::<Future>().cloned()).collect::<Option<Vec<_>>>()
    });
    let futures = named.unwrap_or_else(|| context.futures.locked().clone());
    if futures.iter().any(|future| future.0.cancel == context.cancel) {
        let error =
            Error::new("bolt/infinite-wait", "a background block cannot wait for all blocks, itself among them");
        return Err(error.hint("name the futures to wait for"));
    }
    let seconds = args.maybe(|value| value.as_number().map(|_| value.clone())).unwrap_or_default();
    let (patience, options, started) = (args.seconds(&seconds)?, args.options()?, Instant::now());
    let catch = args.known(options, &["_catch_errors"])?.get("_catch_errors").is_true();
    while futures.iter().any(|future| future.0.outcome.get().is_none())
        && patience.is_none_or(|most| started.elapsed() < most)
    {
        context.proceed()?;
        std::thread::sleep(Duration::from_millis(2));
    }
    let outcome = |Future(job): &Future| {
        job.awaited.store(true, Ordering::Relaxed);
        // A block that is late starts no further step, and stays a failure whatever it goes on to return.
        let late =
            Error::new("bolt/future-timeout-error", format!("Future '{}' timed out after {seconds} s", job.name));
        job.outcome.get().filter(|_| !job.cancel.is_cancelled()).cloned().unwrap_or_else(|| {
            job.cancel.cancel();
            Err(late.detail("future", &job.name))
        })
    };
    gather(futures.iter().map(outcome).collect(), catch)
}

fn do_until(context: &Context, mut args: Args) -> Result<Value> {
    let (block, options) = (args.block()?, args.options()?);
    let options = args.known(options, &["limit", "interval"])?;
    if !matches!(options.get("limit"), Value::Null | Value::Int(_)) {
        return Err(args.problem(format!("limit should be an integer, not {}", options.get("limit").type_name())));
    }
    let (limit, interval) =
        (options.get("limit").as_int().filter(|limit| *limit > 0), args.seconds(options.get("interval"))?);
    let skipped = || context.session.skipped.load(Ordering::Relaxed);
    let (mut round, skipped_before) = (1, skipped());
    loop {
        let value = block.call(context, Vec::new())?;
        // What a no-op run skips will never come true.
        if !matches!(value, Value::Null | Value::Bool(false)) || Some(round) == limit || skipped() > skipped_before {
            return Ok(value);
        }
        round += 1;
        context.proceed()?;
        interval.map_or(Ok(()), |interval| context.sleep(interval))?;
    }
}
