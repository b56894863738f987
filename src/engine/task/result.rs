//! What an action did on one target, and on a set of them.

use std::sync::Arc;

use super::output::Turns;
use crate::base::error::{Error, SKIPPED};
use crate::base::text::list;
use crate::base::value::{Map, Object, Value, map, secret};
use crate::engine::inventory::Target;

#[derive(Clone)]
pub struct TargetResult {
    pub target: Target,
    /// Such as `command` or `task`.
    pub action: &'static str,
    /// Nothing if the action could not start.
    pub object: Option<String>,
    /// A map. The result is a failure exactly when it has `_error`. A command's `merged_output` is
    /// text only in [`TargetResult::member`] and [`TargetResult::whole_value`].
    pub value: Arc<Value>,
}

/// What became of a target in one step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Changed,
    Unchanged,
    Failed,
    /// Killed by a timeout or a second interrupt.
    Stopped,
    /// It may have run, or may still be running.
    Unknown,
    NotStarted,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Changed => "changed",
            Outcome::Unchanged => "unchanged",
            Outcome::Failed => "failed",
            Outcome::Stopped => "stopped",
            Outcome::Unknown => "unknown",
            Outcome::NotStarted => "not started",
        }
    }

    pub fn is_success(self) -> bool {
        matches!(self, Outcome::Changed | Outcome::Unchanged)
    }
}

impl TargetResult {
    pub fn new(target: &Target, action: &'static str, object: &str, value: Map) -> TargetResult {
        TargetResult {
            target: target.clone(),
            action,
            object: Some(object.to_owned()),
            value: Arc::new(value.into()),
        }
    }

    pub fn failed(target: &Target, action: &'static str, error: &Error) -> TargetResult {
        TargetResult {
            target: target.clone(),
            action,
            object: None,
            value: Arc::new(map! { "_error" => error.to_data() }.into()),
        }
    }

    pub fn member(&self, key: &str) -> Value {
        let member = self.value.get(key);
        let Some(turns) = member.downcast::<Turns>() else {
            return member.clone();
        };
        let printed = |stream| {
            self.value
                .get(stream)
                .as_str()
                .unwrap_or_default()
                .as_bytes()
        };
        turns.merge(printed("stdout"), printed("stderr")).into()
    }

    pub fn whole_value(&self) -> Value {
        let Some(members) = self.value.as_map() else {
            return Value::clone(&self.value);
        };
        Value::Map(
            members
                .keys()
                .map(|key| (key.clone(), self.member(key)))
                .collect(),
        )
    }

    pub fn ok(&self) -> bool {
        self.value.get("_error").is_null()
    }

    pub fn status(&self) -> &'static str {
        if self.ok() { "success" } else { "failure" }
    }

    pub fn error(&self) -> Option<Error> {
        Error::from_data(self.value.get("_error"))
    }

    pub fn changed(&self) -> bool {
        self.value.get("changed").is_true()
            || self
                .report()
                .is_some_and(|it| !it.get("changes").items().is_empty())
    }

    /// The report of an `apply`.
    pub fn report(&self) -> Option<&Value> {
        self.value
            .get("report")
            .present()
            .filter(|_| matches!(self.action, "apply" | "resources"))
    }

    /// What it says that it has changed.
    pub fn changes(&self) -> &[Value] {
        self.report().unwrap_or(&self.value).get("changes").items()
    }

    pub fn outcome(&self) -> Outcome {
        if self.ok() {
            return if self.changed() {
                Outcome::Changed
            } else {
                Outcome::Unchanged
            };
        }
        let error = self.value.get("_error");
        if error.get("kind").as_str() == Some(SKIPPED) {
            return Outcome::NotStarted;
        }
        let noted = error.dig(&["details", "outcome"]).as_str();
        [Outcome::Stopped, Outcome::Unknown, Outcome::NotStarted]
            .into_iter()
            .find(|outcome| noted == Some(outcome.name()))
            .unwrap_or(Outcome::Failed)
    }
}

impl Object for TargetResult {
    fn type_name(&self) -> &'static str {
        if self.action == "apply" {
            "ApplyResult"
        } else {
            "Result"
        }
    }

    fn to_data(&self) -> Value {
        Value::Map(map! {
            "target" => &self.target.safe_name,
            "action" => self.action,
            "object" => self.object.as_deref().map(secret::scrub),
            "status" => self.status(),
            "value" => self.whole_value(),
        })
    }
}

/// The results of one step, in the order of the targets.
#[derive(Clone, Default)]
pub struct ResultSet(pub Arc<Vec<TargetResult>>);

impl ResultSet {
    pub fn ok(&self) -> bool {
        self.iter().all(TargetResult::ok)
    }

    pub fn filter(&self, keep: impl Fn(&TargetResult) -> bool) -> ResultSet {
        self.iter().filter(|result| keep(result)).cloned().collect()
    }

    /// The set itself, or the error that stops a plan. `function` is such as `run_task`.
    pub fn or_fail(self, function: &str, object: &str) -> Result<ResultSet, Error> {
        if self.ok() {
            return Ok(self);
        }
        let (waiting, failed): (Vec<&TargetResult>, Vec<&TargetResult>) = self
            .iter()
            .filter(|result| !result.ok())
            .partition(|result| result.outcome() == Outcome::NotStarted);
        let mut parts = Vec::new();
        for (verb, results) in [("failed", failed), ("was not started", waiting)] {
            if !results.is_empty() {
                let names = list(results.iter().map(|result| &result.target));
                parts.push(format!("{verb} on {names}"));
            }
        }
        let message = format!("{function} '{object}' {}", parts.join(", and "));
        let kind = if function == "apply" {
            "bolt/apply-failure"
        } else {
            "bolt/run-failure"
        };
        let error = Error::new(kind, message);
        Err(error
            .detail("action", function)
            .detail("object", object)
            .detail("result_set", Value::object(self)))
    }
}

impl std::ops::Deref for ResultSet {
    type Target = [TargetResult];

    fn deref(&self) -> &[TargetResult] {
        &self.0
    }
}

impl FromIterator<TargetResult> for ResultSet {
    fn from_iter<I: IntoIterator<Item = TargetResult>>(results: I) -> ResultSet {
        ResultSet(Arc::new(results.into_iter().collect()))
    }
}

impl Object for ResultSet {
    fn type_name(&self) -> &'static str {
        "ResultSet"
    }

    fn to_data(&self) -> Value {
        self.iter().map(TargetResult::to_data).collect()
    }
}
