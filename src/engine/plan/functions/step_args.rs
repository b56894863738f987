//! The arguments that all step functions share, and what a step's failures mean for the plan.

use std::collections::HashMap;

use super::Args;
use crate::base::error::Result;
use crate::base::value::{Map, Value, secret};
use crate::engine::executor::event::Event;
use crate::engine::executor::limits::{Amount, Limits, batch_size};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::left_out::LeftOut;
use crate::engine::plan::{Context, TaskCall, TaskParameters};
use crate::engine::task::{ResultSet, TargetResult};
use crate::engine::transport::Attributes;

const OPTIONS: [&str; 7] = [
    "_catch_errors",
    "_run_as",
    "_read_only",
    "_timeout",
    "_concurrency",
    "_batch",
    "_max_failures",
];
/// Stands among a step's extra options for every key without a leading `_`.
pub const PARAMETERS: &str = "its parameters";

/// A step function's arguments from the targets onward.
pub struct StepArgs<'a> {
    context: &'a Context,
    /// The name by which Bolt calls the action in a failure.
    function: &'static str,
    /// All targets that the plan named.
    named: Vec<Target>,
    /// The named targets, less those that are left out after an earlier failure.
    pub targets: Vec<Target>,
    pub options: StepOptions,
    /// The map of options as the plan gave it, less a task's parameters.
    pub given: Value,
    pub parameters: Map,
}

impl<'a> StepArgs<'a> {
    /// Takes the targets, the description and the options. `extra` lists the options that this
    /// function has besides the common ones.
    pub fn read(context: &'a Context, args: &mut Args, extra: &[&str]) -> Result<StepArgs<'a>> {
        let named = args.targets(context)?;
        let description = args.maybe_text();
        let targets: Vec<Target> = named
            .iter()
            .filter(|it| !context.session.left_out.has(it))
            .cloned()
            .collect();
        let is_parameter =
            |(key, _): &(String, Value)| extra.contains(&PARAMETERS) && !key.starts_with('_');
        let (parameters, given): (Map, Map) = args.options()?.into_iter().partition(is_parameter);
        let given = args.known(given, &[&OPTIONS, extra].concat())?;
        // These two are read later, but must be refused before the step runs.
        args.flag(&given, "_noop")?;
        args.flag(&given, "_catch_errors")?;
        let limits = read_limits(args, &given, targets.len())?;
        let inherited = context.step_options();
        if let (None, Some(batch)) = (limits.batch, inherited.limits.batch)
            && batch.of(targets.len()).max(1) < targets.len()
        {
            context.session.note_batched_step();
        }
        let text = |key: &str| given.get(key).as_str().map(str::to_owned);
        let options = StepOptions {
            description: description.or(text("description")),
            run_as: args.run_as(&given)?.or(inherited.run_as),
            read_only: args.flag(&given, "_read_only")? || inherited.read_only,
            limits: limits.or(inherited.limits),
            ..inherited
        };
        let function = match args.name() {
            "run_task_with" => "run_task",
            "run_command_with" => "run_command",
            "write_file" => "upload_file",
            name => name,
        };
        Ok(StepArgs {
            context,
            function,
            named,
            targets,
            options,
            given,
            parameters,
        })
    }

    /// Reads `_mode` and `_owner`.
    pub fn attributes(&self, args: &Args) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        if let Some(given) = self.given.get("_mode").present() {
            let mode = given.as_str().map(|digits| u32::from_str_radix(digits, 8));
            let Some(Ok(mode @ 0..=0o7777)) = mode else {
                return Err(args.problem("_mode should be a string such as \"0644\""));
            };
            attributes.mode = Some(mode);
        }
        if let Some(given) = self.given.get("_owner").present() {
            let owner = given.to_string();
            if owner.is_empty() || owner.starts_with('-') {
                let why = "_owner should be a string such as \"app\" or \"app:www\"";
                return Err(args.problem(why));
            }
            attributes.owner = Some(owner);
        }
        Ok(attributes)
    }

    /// The context, as a no-op one if the option `_noop` asks for that.
    pub fn context_for_noop(&self) -> Context {
        let mut context = self.context.clone();
        context.noop |= self.given.get("_noop").is_true();
        context
    }

    /// Concludes a step that is named by its description, or else by its first resources.
    pub fn conclude_resources(&self, results: ResultSet) -> Result<Value> {
        let summary = results.iter().find_map(|result| result.object.clone());
        let object = self.options.description.clone().or(summary);
        self.conclude(results, object.as_deref().unwrap_or("of each target"))
    }

    pub fn perform(&self, action: &Action) -> ResultSet {
        self.context.perform(action, &self.targets, &self.options)
    }

    /// Runs a task as this step, and concludes the step.
    pub fn task(&self, name: &str, parameters: TaskParameters) -> Result<Value> {
        let context = self.context;
        let task = &context.session.task(name)?;
        let noop = self.given.get("_noop").is_true();
        let call = TaskCall {
            context,
            task,
            targets: &self.targets,
            parameters,
            options: self.options.clone(),
            noop,
        };
        let has_nobody_left = self.targets.is_empty() && !self.named.is_empty();
        let results = if has_nobody_left {
            ResultSet::default()
        } else {
            call.run()?
        };
        self.conclude(results, name)
    }

    /// Turns the results into the function's value. Failures end the plan, unless they are caught
    /// or are within `_max_failures`. In that last case their hosts are left out from now on.
    pub fn conclude(&self, results: ResultSet, object: &str) -> Result<Value> {
        let max_failures = self.options.limits.max_failures;
        let tolerated = max_failures.map_or(0, |amount| amount.of(results.len()));
        let failures = results.filter(|result| !result.ok());
        if !failures.is_empty() && !self.given.get("_catch_errors").is_true() {
            if failures.len() > tolerated || self.context.proceed().is_err() {
                return results
                    .or_fail(self.function, &secret::scrub(object))
                    .map(Value::object);
            }
            let session = &self.context.session;
            session.left_out.add(&results);
            session
                .executor
                .listener
                .hear(Event::LeftOut { results: &failures });
        }
        Ok(Value::object(self.with_left_out(results)))
    }

    /// Adds a skipped result for each named target that was left out.
    fn with_left_out(&self, results: ResultSet) -> ResultSet {
        if self.named.len() == self.targets.len() {
            return results;
        }
        let by_name: HashMap<&str, &TargetResult> = results
            .iter()
            .map(|it| (it.target.name.as_str(), it))
            .collect();
        let action = self
            .function
            .trim_start_matches("run_")
            .trim_end_matches("_file");
        let result = |target: &Target| match by_name.get(target.name.as_str()) {
            Some(result) => (*result).clone(),
            None => LeftOut::skipped(target, action),
        };
        self.named.iter().map(result).collect()
    }
}

fn read_limits(args: &Args, given: &Value, target_count: usize) -> Result<Limits> {
    let amount = |key: &str, parse: fn(&str) -> Result<Amount, String>| {
        let Some(value) = given.get(key).present() else {
            return Ok(None);
        };
        match parse(&value.to_string()) {
            Ok(amount) => Ok(Some(amount)),
            Err(why) => Err(args.problem(format!("{key}: {why}"))),
        }
    };
    Ok(Limits {
        timeout: args.seconds(given.get("_timeout"))?,
        concurrency: amount("_concurrency", batch_size)?.map(|amount| amount.of(target_count)),
        batch: amount("_batch", batch_size)?,
        max_failures: amount("_max_failures", str::parse)?,
    })
}
