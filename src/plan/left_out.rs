//! The hosts that failed a step within `--max-failures`. The plan goes on without them, and fails at its end.

use std::sync::Mutex;

use indexmap::IndexMap;

use crate::error::{Error, SKIPPED};
use crate::inventory::Target;
use crate::lock::Locked;
use crate::phrase::list;
use crate::task::{ResultSet, TargetResult};
use crate::value::Value;

/// The issue code of such a plan's error.
pub const LEFT_OUT: &str = "LEFT_OUT";

/// By target, the results of the steps whose failures were tolerated. A failure is never replaced.
#[derive(Default)]
pub struct LeftOut(Mutex<IndexMap<String, TargetResult>>);

impl LeftOut {
    pub fn add(&self, results: &ResultSet) {
        let mut known = self.0.locked();
        for result in results.iter() {
            if known.get(&result.target.name).is_none_or(TargetResult::ok) {
                known.insert(result.target.name.clone(), result.clone());
            }
        }
    }

    pub fn has(&self, target: &Target) -> bool {
        self.0.locked().get(&target.name).is_some_and(|result| !result.ok())
    }

    /// What a later step answers for such a host.
    pub fn skipped(target: &Target, action: &'static str) -> TargetResult {
        TargetResult::failed(target, action, &Error::new(SKIPPED, "not started: it failed an earlier step"))
    }

    /// These results, with each such host's own failure in place of its later ones.
    pub fn among(&self, results: Option<&ResultSet>) -> Option<ResultSet> {
        let mut all = self.0.locked().clone();
        for result in results.into_iter().flat_map(|results| results.iter()) {
            if all.get(&result.target.name).is_none_or(TargetResult::ok) {
                all.insert(result.target.name.clone(), result.clone());
            }
        }
        (results.is_some() || !all.is_empty()).then(|| all.into_values().collect())
    }

    pub fn failures(&self) -> ResultSet {
        self.0.locked().values().filter(|result| !result.ok()).cloned().collect()
    }

    pub fn error(&self) -> Option<Error> {
        let failures = self.failures();
        let names = list(failures.iter().map(|result| &result.target));
        let error =
            Error::new("bolt/run-failure", format!("the plan failed on {names}, and went on with the other targets"));
        (!failures.is_empty()).then(|| error.code(LEFT_OUT).detail("result_set", Value::object(failures)))
    }
}
