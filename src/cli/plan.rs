//! `run plan`.

use super::Ending;
use super::app::App;
use super::grammar::Call;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::secret::{scrub, scrub_failures};
use crate::base::value::{Map, Value};
use crate::engine::plan::{Context, LEFT_OUT, Plan, Session, on_own_thread};
use crate::engine::report::{results, text};
use crate::engine::task::ResultSet;

impl App {
    pub fn run_plan(&self, call: &Call) -> Result<Ending> {
        self.refuse_environment()?;
        if self.flags.run.noop {
            self.reporter.begin_preview();
        }
        let outcome = on_own_thread(|| self.plan_value(call));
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
        // As in a task's result, `_output` is the part meant for people.
        let text = match value.as_str().or(value.get("_output").as_str()) {
            Some(text) => text.to_owned(),
            None => scrub_failures(value).to_pretty_json(),
        };
        text::indent(&text::escape_controls(&text), 0)
    }

    /// Checks and runs a plan, and records its targets for `--rerun`.
    fn plan_value(&self, call: &Call) -> Result<Value> {
        let session = self.session(None)?;
        let plan = session.plan(&call.name)?;
        plan.check(&session)?;
        let mut parameters = self.parameters(call, &plan.header.parameters)?;
        self.add_targets(&session, &plan, &mut parameters)?;
        self.outdate_rerun();
        let context = Context::new(session.clone(), self.flags.run.noop);
        let outcome = session.finish(context.run_plan(&plan, parameters));

        let results = match &outcome {
            Ok(value) => Some(value),
            Err(error) => error.details.get("result_set"),
        };
        let results = session.left_out.among(results.and_then(Value::downcast));
        // A plan that stopped has left work undone on its other hosts too.
        self.save_rerun(results.as_ref(), outcome.is_ok());
        self.count_failures(outcome.as_ref().err(), &session.left_out.failures());
        let value = outcome?;
        match session.left_out.error() {
            Some(error) => Err(error.detail("value", value)),
            None => Ok(value),
        }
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
