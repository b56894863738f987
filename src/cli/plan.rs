//! `run plan`.

use std::sync::Arc;

use super::Ending;
use super::app::App;
use super::grammar::Call;
use crate::base::error::{Error, Result, SKIPPED};
use crate::base::mutex::Locked;
use crate::base::value::secret::{scrub, scrub_failures};
use crate::base::value::{Map, Value, With, map};
use crate::engine::executor::limits::Amount;
use crate::engine::plan::{Context, LEFT_OUT, Plan, Session, on_own_thread};
use crate::engine::report::{results, text};
use crate::engine::task::{ResultSet, TargetResult};

impl App {
    pub fn run_plan(&self, call: &Call) -> Result<Ending> {
        self.refuse_environment()?;
        if self.flags.run.noop {
            self.reporter.begin_preview();
        }
        let outcome = on_own_thread(|| self.plan_value(call));
        self.reporter.flush(self.flags.run.noop);
        self.reporter.end_preview();
        if let Err(error) = &outcome
            && !self.reporter.json
            && let Some(result) = result_in(error)
        {
            text::out(&scrub(&self.describe(result)));
        }
        self.print(outcome?, |value| self.describe(value));
        Ok(Ending::Success)
    }

    /// A plan's value as text for people.
    fn describe(&self, value: &Value) -> String {
        if value.is_null() {
            return "Plan completed successfully with no result\n".into();
        }
        if let Some(results) = value.downcast::<ResultSet>() {
            return results::blocks(results, true, self.flags.run.noop);
        }
        let has_output = |item: &Value| item.get("_output").as_str().is_some();
        if let (Some(_), Value::Array(batches)) = (self.flags.run.serial, value)
            && batches.iter().all(has_output)
        {
            return batches.iter().map(|batch| self.describe(batch)).collect();
        }
        // As in a task's result, `_output` is the part meant for people.
        let text = match value.as_str().or(value.get("_output").as_str()) {
            Some(text) => text.to_owned(),
            None => scrub_failures(value).to_pretty_json(),
        };
        text::indent(&text::escape_controls(&text), 0)
    }

    /// Checks and runs a plan.
    fn plan_value(&self, call: &Call) -> Result<Value> {
        let session = self.session(None)?;
        let plan = session.plan(&call.name)?;
        plan.check(&session)?;
        let mut parameters = self.parameters(call, &plan.header.parameters)?;
        self.add_targets(&session, &plan, &mut parameters)?;
        self.outdate_rerun();
        let context = Context::new(session.clone(), self.flags.run.noop);
        let outcome = match self.flags.run.serial {
            Some(size) => self.run_serially(&context, &plan, &parameters, size),
            None => self.run_whole(&context, &plan, parameters),
        };
        self.count_failures(outcome.as_ref().err(), &session.left_out.failures());
        let value = outcome?;
        match session.left_out.error() {
            Some(error) => Err(error.detail("value", value)),
            None => Ok(value),
        }
    }

    /// Runs the plan once, and records its targets for `--rerun`.
    fn run_whole(&self, context: &Context, plan: &Arc<Plan>, parameters: Map) -> Result<Value> {
        let session = &context.session;
        let outcome = session.finish(context.run_plan(plan, parameters));
        let results = match &outcome {
            Ok(value) => Some(value),
            Err(error) => error.details.get("result_set"),
        };
        let results = session.left_out.among(results.and_then(Value::downcast));
        // A plan that stopped has left work undone on its other hosts too.
        self.save_rerun(results.as_ref(), outcome.is_ok());
        outcome
    }

    /// Runs the plan on one batch of its targets after another. For `--rerun`, each target fails
    /// whose batch did not finish.
    fn run_serially(
        &self,
        context: &Context,
        plan: &Arc<Plan>,
        parameters: &Map,
        size: Amount,
    ) -> Result<Value> {
        let session = &context.session;
        let name = plan
            .targets_parameter()
            .filter(|name| parameters.contains_key(*name));
        let Some(name) = name else {
            return Err(Error::usage(
                "--serial needs --targets, and a plan that takes targets",
            ));
        };
        let targets = session.inventory.select(&parameters[name])?;
        let mut finished = 0;
        let outcome = session.finish(context.roll(&targets, size, |batch| {
            let spec: Value = batch.iter().map(|target| target.name.as_str()).collect();
            let value = context.run_plan(plan, parameters.clone().with(map! { name => spec }))?;
            let is_new_failure = |it: &TargetResult| !it.ok() && !session.left_out.has(&it.target);
            if value
                .downcast::<ResultSet>()
                .is_some_and(|results| results.iter().any(is_new_failure))
            {
                let error = Error::new(
                    "bolt/run-failure",
                    format!("plan {} returned failures", plan.name),
                );
                return Err(error.detail("result_set", value));
            }
            finished += batch.len();
            Ok(value)
        }));

        let unfinished = Error::new(SKIPPED, "its batch did not finish");
        let (done, rest) = targets.split_at(finished);
        let done = done
            .iter()
            .map(|it| TargetResult::new(it, "plan", &plan.name, Map::new()));
        let results = done.chain(
            rest.iter()
                .map(|it| TargetResult::failed(it, "plan", &unfinished)),
        );
        self.save_rerun(
            session.left_out.among(Some(&results.collect())).as_ref(),
            true,
        );
        outcome.map(joined)
    }

    /// Puts the targets that the flags choose into the plan's parameter for them.
    fn add_targets(&self, session: &Session, plan: &Plan, parameters: &mut Map) -> Result<()> {
        let has_conditions = !self.flags.selection.conditions.is_empty();
        let (mut words, name) = match (self.target_words()?, plan.targets_parameter()) {
            (Some(words), Some(name)) => (words, name),
            _ if has_conditions => {
                return Err(Error::usage(
                    "--where needs --targets, and a plan that takes targets",
                ));
            }
            (Some(_), None) => {
                let declared = &plan.header.parameters.0;
                let reason = if declared.contains_key("nodes") {
                    "has both 'targets' and 'nodes'"
                } else {
                    "has no 'targets' parameter of type TargetSpec"
                };
                log::warn!("plan {} {reason}, so --targets is ignored", plan.name);
                return Ok(());
            }
            (None, _) => return Ok(()),
        };
        if parameters.contains_key(name) {
            return Err(Error::usage(format!(
                "the targets are given both by a flag and as {name}=...; use one way"
            )));
        }
        let chosen = self.choose(session, words.clone())?.all()?;
        // The words are passed on as they were typed, unless they name more than was chosen.
        if has_conditions {
            words = chosen.iter().map(|target| target.name.clone()).collect();
        }
        let spec = words.join(",");
        let value = if spec.is_empty() {
            Value::Array(Vec::new())
        } else {
            spec.into()
        };
        parameters.insert(name.into(), value);
        Ok(())
    }

    /// Tells the tally which hosts' failures were not caught.
    fn count_failures(&self, error: Option<&Error>, left_out: &ResultSet) {
        let errors = error.into_iter().flat_map(Error::each);
        let named_sets: Vec<&ResultSet> = errors
            .filter_map(|error| error.details.get("result_set")?.downcast())
            .collect();
        let mut uncaught = Vec::new();
        for set in named_sets.iter().chain([&left_out]) {
            for result in set.iter().filter(|result| !result.ok()) {
                uncaught.push(result.target.safe_name.clone());
            }
        }
        let mut tally = self.reporter.tally.locked();
        // An error that names no results was raised by the plan itself. Then each host whose last
        // step failed counts.
        if error.is_some() && named_sets.is_empty() {
            uncaught.extend(tally.failing());
        }
        tally.settle(uncaught.iter().map(String::as_str));
    }
}

/// The result that a failed plan still has: its value if it only left hosts out, or the text of a
/// report that ends in a failure.
fn result_in(error: &Error) -> Option<&Value> {
    if error.has_code(LEFT_OUT)
        && let Some(value) = error.details.get("value")
    {
        return value.present();
    }
    error.details.get("_output")?.present()
}

/// The values of a plan's batches as one: a ResultSet if each is one, null if each is, and else a list.
fn joined(values: Vec<Value>) -> Value {
    if values.iter().all(Value::is_null) {
        return Value::Null;
    }
    let sets: Option<Vec<&ResultSet>> = values.iter().map(Value::downcast).collect();
    match sets {
        Some(sets) => Value::object(ResultSet::from_iter(
            sets.iter().flat_map(|set| set.to_vec()),
        )),
        None => values.into(),
    }
}
