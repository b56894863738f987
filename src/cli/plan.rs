//! `run plan`.

use super::Ending;
use super::app::App;
use super::grammar::Call;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::Value;
use crate::base::value::secret::{scrub, scrub_failures};
use crate::engine::plan::{Context, LEFT_OUT, on_own_thread};
use crate::engine::report::{results, text};
use crate::engine::task::ResultSet;

impl App {
    pub fn run_plan(&self, call: &Call) -> Result<Ending> {
        self.refuse_environment()?;
        let outcome = on_own_thread(|| self.plan_value(call));
        // A report that ends in a failure, and the value of a plan that left hosts out, are still its result.
        if let (Err(error), false) = (&outcome, self.reporter.json) {
            let value = error
                .details
                .get("value")
                .filter(|_| error.has_code(LEFT_OUT));
            if let Some(result) = value
                .or(error.details.get("_output"))
                .and_then(Value::present)
            {
                text::out(&scrub(&self.describe(result)));
            }
        }
        self.print(outcome?, |value| self.describe(value));
        Ok(Ending::Success)
    }

    fn describe(&self, value: &Value) -> String {
        // As in a task's result, `_output` is the part meant for people.
        let text = match (
            value,
            value.downcast::<ResultSet>(),
            value.get("_output").as_str(),
        ) {
            (Value::Null, ..) => return "Plan completed successfully with no result\n".into(),
            (_, Some(results), _) => return results::blocks(results, true, self.flags.run.noop),
            (Value::String(text), ..) => text.clone(),
            (.., Some(text)) => text.to_owned(),
            _ => scrub_failures(value).to_pretty_json(),
        };
        text::indent(&text::escape_controls(&text), 0)
    }

    fn plan_value(&self, call: &Call) -> Result<Value> {
        let session = self.session(None)?;
        let plan = session.plan(&call.name)?;
        plan.check(&session)?;
        let mut parameters = self.parameters(call, &plan.header.parameters)?;
        let has_conditions = !self.flags.selection.conditions.is_empty();
        match (self.target_words()?, plan.targets_parameter()) {
            (Some(_), Some(name)) if parameters.contains_key(name) => {
                return Err(Error::usage(format!(
                    "the targets are given both by a flag and as {name}=...; use one way"
                )));
            }
            (Some(words), Some(name)) => {
                let chosen = self.choose(&session, words.clone())?.all()?;
                // The words are passed on as they were typed, unless they name more than was chosen.
                let names = chosen.iter().map(|target| target.name.clone());
                let spec = if has_conditions {
                    names.collect::<Vec<_>>()
                } else {
                    words
                }
                .join(",");
                parameters.insert(
                    name.into(),
                    if spec.is_empty() {
                        Value::Array(Vec::new())
                    } else {
                        spec.into()
                    },
                );
            }
            (_, _) if has_conditions => {
                return Err(Error::usage(
                    "--where needs --targets, and a plan that takes targets",
                ));
            }
            (Some(_), None) => {
                log::warn!(
                    "plan {} has no 'targets' parameter of type TargetSpec, so --targets is ignored",
                    plan.name
                )
            }
            (None, _) => {}
        }
        self.outdate_rerun();
        let outcome = session
            .finish(Context::new(session.clone(), self.flags.run.noop).run_plan(&plan, parameters));
        let results = outcome
            .as_ref()
            .map_or_else(|error| error.details.get("result_set"), Some);
        // A plan that stopped has left work undone on its other hosts too.
        self.remember(
            session
                .left_out
                .among(results.and_then(Value::downcast))
                .as_ref(),
            outcome.is_ok(),
        );
        self.count_failures(outcome.as_ref().err(), &session.left_out.failures());
        match (outcome, session.left_out.error()) {
            (Ok(value), Some(error)) => Err(error.detail("value", value)),
            (outcome, _) => outcome,
        }
    }

    /// Tells the tally which failures were not caught. An error that names no results was raised by the plan itself,
    /// and then each host whose last step failed counts.
    fn count_failures(&self, error: Option<&Error>, left_out: &ResultSet) {
        let errors = error.into_iter().flat_map(Error::each);
        let sets: Vec<&ResultSet> = errors
            .filter_map(|error| error.details.get("result_set")?.downcast())
            .collect();
        let mut tally = self.reporter.tally.locked();
        let unnamed = if error.is_some() && sets.is_empty() {
            tally.failing()
        } else {
            Vec::new()
        };
        let failed = sets
            .into_iter()
            .chain([left_out])
            .flat_map(|set| set.iter())
            .filter(|result| !result.ok());
        tally.settle(
            failed
                .map(|result| result.target.safe_name.as_str())
                .chain(unnamed.iter().map(String::as_str)),
        );
    }
}
