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

/// Calls a block for all items at once. Each call has threads of its own: with one shared pool,
/// nested calls would wait for each other.
pub fn parallelize(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?.0.detach()?;
    let items = args.list()?;
    let options = args.options()?;
    let options = args.known(options, &["_concurrency"])?;
    let width = match options.get("_concurrency") {
        Value::Null => context.session.executor.concurrency(),
        given => batch_size(&given.to_string())
            .map_err(|why| args.problem(format!("_concurrency: {why}")))?
            .of(items.len()),
    };
    let work = |item: &Value| {
        let copy = block.0.detach()?;
        copy.call(context, vec![item.clone()])
    };
    let reservation = Reservation::up_to(width.min(items.len()));
    collect_outcomes(
        parallel::map(&items, reservation.threads, thread, work),
        false,
    )
}

/// The blocks' values as an array. If some blocks failed it is an error, unless `catch` is set.
fn collect_outcomes(outcomes: Vec<Result<Value>>, catch: bool) -> Result<Value> {
    let mut values = Vec::new();
    let mut failed = Vec::new();
    for (at, outcome) in outcomes.into_iter().enumerate() {
        match outcome {
            Ok(value) => values.push(value),
            Err(error) => {
                failed.push((at, error.clone()));
                values.push(caught(error)?);
            }
        }
    }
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
    /// Cancelled once there is an outcome, which wakes the blocks that wait for it.
    ended: CancellationToken,
    /// Whether the plan has seen the outcome.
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

    /// Waits for the block, and returns its failure if the plan has not seen that.
    pub(in crate::engine::plan) fn finish(&self) -> Option<Error> {
        let error = self.0.outcome.wait().clone().err()?;
        if self.0.awaited.load(Ordering::Relaxed) {
            return None;
        }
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
    // The lock is held until the future is in the list, so that the block cannot read the list
    // before that.
    let mut futures = context.futures.locked();
    // A background block needs a thread even where none fits. Its reservation only holds back
    // `parallelize`.
    let reservation = Reservation::up_to(1);
    let work = move || {
        let _ = job.outcome.set(block.call(&inner, Vec::new()));
        drop(reservation);
        job.ended.cancel();
    };
    thread().spawn(work).map_err(no_thread)?;
    futures.push(future.clone());
    Ok(Value::object(future))
}

/// Sleeps until all futures have ended or the time is up. Fails if the waiting block is cancelled
/// first.
fn await_all(context: &Context, futures: &[Future], timeout: Option<Duration>) -> Result<()> {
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
    let limit = timeout.unwrap_or_default();
    context.session.executor.block_on(async {
        tokio::select! {
            biased;
            () = context.cancel.cancelled() => Err(Error::interrupted()),
            () = all_ended => Ok(()),
            () = tokio::time::sleep(limit), if timeout.is_some() => Ok(()),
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
    let timeout = args.seconds(&seconds)?;
    let options = args.options()?;
    let catch = args.flag(&args.known(options, &["_catch_errors"])?, "_catch_errors")?;
    await_all(context, &futures, timeout)?;
    let outcome = |Future(job): &Future| {
        job.awaited.store(true, Ordering::Relaxed);
        if let Some(outcome) = job.outcome.get()
            && !job.cancel.is_cancelled()
        {
            return outcome.clone();
        }
        // A block that is late starts no further step, and stays a failure whatever it goes on to
        // return.
        job.cancel.cancel();
        let late = Error::new(
            "bolt/future-timeout-error",
            format!("Future '{}' timed out after {seconds} s", job.name),
        );
        Err(late.detail("future", &job.name))
    };
    collect_outcomes(futures.iter().map(outcome).collect(), catch)
}
