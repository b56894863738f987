//! Blocks that run side by side: for all items at once, or in the background.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Args;
use super::control::caught;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::parallel;
use crate::base::value::{Object, Value};
use crate::engine::executor::limits::batch_size;
use crate::engine::plan::Context;
use crate::engine::plan::context::MISTAKE;
use crate::engine::plan::stacks::{Reservation, thread};

fn no_thread(error: std::io::Error) -> Error {
    Error::new(MISTAKE, format!("cannot start a thread: {error}"))
        .hint("run fewer background blocks at once")
}

/// Each call has threads of its own: with one shared pool, nested calls would wait for each other.
pub fn parallelize(context: &Context, mut args: Args) -> Result<Value> {
    let (block, items, options) = (args.block()?.0.detach()?, args.list()?, args.options()?);
    let options = args.known(options, &["_concurrency"])?;
    let width = match options.get("_concurrency") {
        Value::Null => context.session.executor.concurrency(),
        given => batch_size(&given.to_string())
            .map_err(|why| args.problem(format!("_concurrency: {why}")))?
            .of(items.len()),
    };
    let work = |item: &Value| {
        block
            .0
            .detach()
            .and_then(|own| own.call(context, vec![item.clone()]))
    };
    let room = Reservation::up_to(width.min(items.len()));
    gather(parallel::map(&items, room.threads, thread, work), false)
}

fn gather(outcomes: Vec<Result<Value>>, catch: bool) -> Result<Value> {
    let failed: Vec<(usize, Error)> = outcomes
        .iter()
        .enumerate()
        .filter_map(|(at, it)| Some((at, it.clone().err()?)))
        .collect();
    let values = outcomes
        .into_iter()
        .map(|outcome| outcome.or_else(caught))
        .collect::<Result<Vec<_>>>()?;
    if failed.is_empty() || catch {
        return Ok(values.into());
    }
    let mut error = Error::new(
        "bolt/parallel-failure",
        format!(
            "{} of {} parallel blocks failed",
            failed.len(),
            values.len()
        ),
    );
    error.others = failed.iter().map(|(_, error)| error.clone()).collect();
    let indices: Value = failed.iter().map(|(at, _)| *at).collect();
    Err(error
        .detail("action", "parallelize")
        .detail("failed_indices", indices)
        .detail("results", values))
}

#[derive(Clone)]
pub struct Future(Arc<Job>);

struct Job {
    name: String,
    outcome: OnceLock<Result<Value>>,
    cancel: CancellationToken,
    /// Set off once there is an outcome, to wake those that wait for it.
    ended: CancellationToken,
    /// Whether the plan has seen how it ended.
    awaited: AtomicBool,
}

impl Future {
    pub(in crate::engine::plan) fn state(&self) -> &'static str {
        match self.0.outcome.get() {
            None if !self.0.cancel.is_cancelled() => "running",
            Some(Ok(_)) if !self.0.cancel.is_cancelled() => "done",
            _ => "error",
        }
    }

    /// Waits for the block, and gives its failure if the plan has not looked at that.
    pub(in crate::engine::plan) fn finish(&self) -> Option<Error> {
        let error = self
            .0
            .outcome
            .wait()
            .clone()
            .err()
            .filter(|_| !self.0.awaited.load(Ordering::Relaxed))?;
        Some(error.within(format!(
            "Future '{}', which the plan never waited for",
            self.0.name
        )))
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

pub fn background(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?.0.detach()?;
    let name = args
        .maybe_text()
        .unwrap_or_else(|| (context.futures.locked().len() + 1).to_string());
    let mut inner = context.clone();
    inner.cancel = context.cancel.child_token();
    let job = Arc::new(Job {
        name,
        outcome: OnceLock::new(),
        cancel: inner.cancel.clone(),
        ended: CancellationToken::new(),
        awaited: AtomicBool::new(false),
    });
    let future = Future(job.clone());
    // Held, so that the block cannot look at the list before it is in it.
    let mut futures = context.futures.locked();
    // A background block needs a thread even where none fits. Its reservation only holds back `parallelize`.
    let room = Reservation::up_to(1);
    let work = move || {
        drop(job.outcome.set(block.call(&inner, Vec::new())));
        drop(room);
        job.ended.cancel();
    };
    thread().spawn(work).map_err(no_thread)?;
    futures.push(future.clone());
    Ok(Value::object(future))
}

/// Sleeps until all have ended or the time is up. It fails if the waiting block is cancelled first.
fn await_all(context: &Context, futures: &[Future], patience: Option<Duration>) -> Result<()> {
    if futures
        .iter()
        .all(|future| future.0.outcome.get().is_some())
    {
        return Ok(());
    }
    let all_ended = async {
        for future in futures {
            future.0.ended.cancelled().await;
        }
    };
    context.session.executor.block_on(async {
        tokio::select! {
            biased;
            () = context.cancel.cancelled() => Err(Error::interrupted()),
            () = all_ended => Ok(()),
            () = tokio::time::sleep(patience.unwrap_or_default()), if patience.is_some() => Ok(()),
        }
    })
}

pub fn wait(context: &Context, mut args: Args) -> Result<Value> {
    let named = args.maybe(|value| {
        value
            .flatten()
            .iter()
            .map(|item| item.downcast::<Future>().cloned())
            .collect::<Option<Vec<_>>>()
    });
    let futures = named.unwrap_or_else(|| context.futures.locked().clone());
    if futures
        .iter()
        .any(|future| future.0.cancel == context.cancel)
    {
        let error = Error::new(
            "bolt/infinite-wait",
            "a background block cannot wait for all blocks, itself among them",
        );
        return Err(error.hint("name the futures to wait for"));
    }
    let seconds = args
        .maybe(|value| value.as_number().map(|_| value.clone()))
        .unwrap_or_default();
    let (patience, options) = (args.seconds(&seconds)?, args.options()?);
    let catch = args
        .known(options, &["_catch_errors"])?
        .get("_catch_errors")
        .is_true();
    await_all(context, &futures, patience)?;
    let outcome = |Future(job): &Future| {
        job.awaited.store(true, Ordering::Relaxed);
        // A block that is late starts no further step, and stays a failure whatever it goes on to return.
        let late = Error::new(
            "bolt/future-timeout-error",
            format!("Future '{}' timed out after {seconds} s", job.name),
        );
        job.outcome
            .get()
            .filter(|_| !job.cancel.is_cancelled())
            .cloned()
            .unwrap_or_else(|| {
                job.cancel.cancel();
                Err(late.detail("future", &job.name))
            })
    };
    gather(futures.iter().map(outcome).collect(), catch)
}
