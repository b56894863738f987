//! Functions for failing, catching, running side by side, and waiting.

use std::sync::atomic::Ordering;

use super::{Args, Function, threads};
use crate::base::error::{Error, INTERRUPTED, Result, UNSUPPORTED};
use crate::base::value::secret::scrub;
use crate::base::value::{Map, Value};
use crate::engine::executor::limits::batch_size;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::plan::context::MISTAKE;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "fail_plan(message, [kind], [details], [issue_code])",
        doc: "Ends the plan with an error. In place of the message it takes an Error that was \
              caught.",
        body: fail_plan,
    },
    Function {
        signature: "catch_errors([kinds], block)",
        doc: "The block's value, or the Error that it raised if its kind is listed or there is no \
              list. Mistakes in the code, wrong parameters and missing Hiera keys pass through.",
        body: catch_errors,
    },
    Function {
        signature: "noop()",
        doc: "Whether this is a no-op run, in which what a step would have made is not there to be \
              checked.",
        body: |context, _| Ok(context.noop.into()),
    },
    Function {
        signature: "is_error(value)",
        doc: "Whether a value is an Error.",
        body: |_, mut args| Ok(args.value().downcast::<Error>().is_some().into()),
    },
    Function {
        signature: "ensure(block, cleanup)",
        doc: "Runs the block, and then the clean-up block whether or not the first one failed.",
        body: ensure,
    },
    Function {
        signature: "parallelize(items, [options], block)",
        doc: "Calls the block for all items at once, at most `_concurrency` at a time, and returns \
              their values in order. All finish before a failure is raised. A block cannot change \
              what it captures.",
        body: threads::parallelize,
    },
    Function {
        signature: "batches(items, size)",
        doc: "Cuts an array into arrays of `size` items: a number, or a share such as \"25%\".",
        body: |_, mut args| {
            let items = args.list()?;
            let size = batch_size(&args.value().to_string()).map_err(|why| args.problem(why))?;
            Ok(items
                .chunks(size.of(items.len()).max(1))
                .map(<[Value]>::to_vec)
                .collect())
        },
    },
    Function {
        signature: "rolling(targets, size, block)",
        doc: "Calls the block for one batch of the targets after another, and returns its values. \
              `size` is as for `batches`. It stops at the first batch that fails.",
        body: |context, mut args| {
            let block = args.block()?;
            let targets = args.targets(context)?;
            let size = batch_size(&args.value().to_string()).map_err(|why| args.problem(why))?;
            let work = |batch: &[Target]| {
                block.call(context, vec![batch.iter().map(Value::from).collect()])
            };
            context.roll(&targets, size, work).map(Value::from)
        },
    },
    Function {
        signature: "health_check(seconds, [description], block)",
        doc: "Repeats the block each second until it neither fails nor gives false, and fails once \
              the seconds are up. Its steps must change nothing. A no-op run skips it.",
        body: |context, mut args| {
            let block = args.block()?;
            let seconds = args.value();
            let patience = args.seconds(&seconds)?.unwrap_or_default();
            let description = args.maybe_text().map(|text| scrub(&text));
            context.await_health(
                description.as_deref().unwrap_or("health check"),
                patience,
                &block,
            )
        },
    },
    Function {
        signature: "background([name], block)",
        doc: "Starts the block, and returns a Future at once. The plan does not end before it \
              does, and fails with it unless it has waited for it.",
        body: threads::background,
    },
    Function {
        signature: "wait([futures], [seconds], [options])",
        doc: "The values of these futures, or of all that the plan has started, in order. Takes \
              `_catch_errors`.",
        body: threads::wait,
    },
    Function {
        signature: "ctrl::sleep(seconds)",
        doc: "Pauses. In Rhai, `sleep` is the same.",
        body: |context, mut args| {
            let seconds = args.value();
            context
                .sleep(args.seconds(&seconds)?.unwrap_or_default())
                .map(Value::from)
        },
    },
    Function {
        signature: "ctrl::do_until([options], block)",
        doc: "Repeats the block until it is true, at most `limit` times and `interval` seconds \
              apart. Returns its last value.",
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

fn fail_plan(_: &Context, mut args: Args) -> Result<Value> {
    if let Some(error) = args.maybe(|value| value.downcast::<Error>().cloned()) {
        return Err(error);
    }
    let message = args.text()?;
    let kind = args.take("a string", |value| match value {
        Value::Null => Some("bolt/plan-failure".to_owned()),
        _ => value.as_str().map(str::to_owned),
    })?;
    let mut error = Error::new(&kind, message);
    error.details = args.take("a map", |value| match value {
        Value::Null => Some(Map::new()),
        _ => value.as_map().cloned(),
    })?;
    error.issue_code = args.maybe_text();
    Err(error)
}

fn catch_errors(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?;
    let kinds = args.value();
    let is_listed =
        |error: &Error| kinds.is_null() || kinds.items().contains(&error.kind.as_str().into());
    match block.call(context, Vec::new()) {
        Err(error) if is_listed(&error) => caught(error),
        outcome => outcome,
    }
}

fn ensure(context: &Context, mut args: Args) -> Result<Value> {
    let cleanup = args.block()?;
    let block = args.block()?;
    let outcome = block.call(context, Vec::new());
    let cleaned = cleanup.call(context, Vec::new());
    let failures = [outcome.as_ref().err().cloned(), cleaned.err()];
    Error::all(failures.into_iter().flatten())?;
    outcome
}

/// Turns the error into a value, unless it is an interrupt, a mistake in the code or a call with
/// wrong arguments.
pub fn caught(error: Error) -> Result<Value> {
    if [MISTAKE, INTERRUPTED, UNSUPPORTED, "bolt/pal-error"].contains(&error.kind.as_str()) {
        Err(error)
    } else {
        Ok(Value::object(error))
    }
}

fn do_until(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?;
    let options = args.options()?;
    let options = args.known(options, &["limit", "interval"])?;
    if !matches!(options.get("limit"), Value::Null | Value::Int(_)) {
        return Err(args.problem(format!(
            "limit should be an integer, not {}",
            options.get("limit").type_name()
        )));
    }
    let limit = options.get("limit").as_int().filter(|limit| *limit > 0);
    let interval = args.seconds(options.get("interval"))?;
    let skipped = || context.session.skipped.load(Ordering::Relaxed);
    let mut round = 1;
    let skipped_before = skipped();
    loop {
        let value = block.call(context, Vec::new())?;
        // Stop after a round that skipped a step: in a no-op run its effect will never come.
        if value.is_truthy() || Some(round) == limit || skipped() > skipped_before {
            return Ok(value);
        }
        round += 1;
        context.proceed()?;
        if let Some(interval) = interval {
            context.sleep(interval)?;
        }
    }
}
