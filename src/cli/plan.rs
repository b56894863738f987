//! `run plan`.

use super::Ending;
use super::app::App;
use super::grammar::Call;
use crate::error::{Error, Result};
use crate::plan::{Context, on_own_thread};
use crate::report::{results, text};
use crate::task::ResultSet;
use crate::value::Value;

impl App {
    pub fn run_plan(&self, call: &Call) -> Result<Ending> {
        self.refuse_environment()?;
        let outcome = on_own_thread(|| self.plan_value(call));
        // A report that ends in a failure is still the plan's result.
        if let (Err(error), false) = (&outcome, self.reporter.json) {
            let report = error.details.get("_output").and_then(Value::as_str);
            report.into_iter().for_each(|report| text::out(&text::indent(&text::harmless(report), 0)));
        }
        self.print(outcome?, |value| match (value, value.downcast::<ResultSet>()) {
            (Value::Null, _) => "Plan completed successfully with no result\n".into(),
            (_, Some(results)) => results::blocks(results, true, self.flags.run.noop),
            // As in a task's result, `_output` is the part meant for people.
            (Value::String(text), _) => text::indent(&text::harmless(text), 0),
            _ => text::indent(
                &text::harmless(&value.get("_output").as_str().map_or_else(|| value.to_pretty_json(), str::to_owned)),
                0,
            ),
        });
        Ok(Ending::Success)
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
                let spec = if has_conditions { names.collect::<Vec<_>>() } else { words }.join(",");
                parameters.insert(name.into(), if spec.is_empty() { Value::Array(Vec::new()) } else { spec.into() });
            }
            (_, _) if has_conditions => {
                return Err(Error::usage("--where needs --targets, and a plan that takes targets"));
            }
            (Some(_), None) => {
                log::warn!("plan {} has no 'targets' parameter of type TargetSpec, so --targets is ignored", plan.name)
            }
            (None, _) => {}
        }
        let outcome = session.finish(Context::new(session.clone(), self.flags.run.noop).run_plan(&plan, parameters));
        let results = outcome.as_ref().map_or_else(|error| error.details.get("result_set"), Some);
        self.remember(results.and_then(Value::downcast));
        outcome
    }
}
