//! The hosts that failed a step within `--max-failures`. The plan goes on without them, and fails
//! at its end.

use std::sync::Mutex;

use indexmap::IndexMap;

use crate::base::error::{Error, SKIPPED};
use crate::base::mutex::Locked;
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::task::{ResultSet, TargetResult};

/// The issue code of the error with which a plan ends after it has left hosts out.
pub const LEFT_OUT: &str = "LEFT_OUT";

/// By target, the results of the steps whose failures were tolerated.
#[derive(Default)]
pub struct LeftOut(Mutex<IndexMap<String, TargetResult>>);

impl LeftOut {
    pub fn add(&self, results: &ResultSet) {
        merge(&mut self.0.locked(), results);
    }

    pub fn has(&self, target: &Target) -> bool {
        self.0
            .locked()
            .get(&target.name)
            .is_some_and(|result| !result.ok())
    }

    /// The result that a later step gives for a host that is left out.
    pub fn skipped(target: &Target, action: &'static str) -> TargetResult {
        TargetResult::failed(
            target,
            action,
            &Error::new(SKIPPED, "not started: it failed an earlier step"),
        )
    }

    /// Merges a plan's last results with the tolerated ones, for `--rerun`. Each host that was left
    /// out keeps the failure that caused that.
    pub fn among(&self, results: Option<&ResultSet>) -> Option<ResultSet> {
        let mut all = self.0.locked().clone();
        if let Some(results) = results {
            merge(&mut all, results);
        }
        if results.is_none() && all.is_empty() {
            return None;
        }
        Some(all.into_values().collect())
    }

    pub fn failures(&self) -> ResultSet {
        self.0
            .locked()
            .values()
            .filter(|result| !result.ok())
            .cloned()
            .collect()
    }

    /// The error with which the plan ends, if it has left any host out.
    pub fn error(&self) -> Option<Error> {
        let failures = self.failures();
        if failures.is_empty() {
            return None;
        }
        let names = list(failures.iter().map(|result| &result.target));
        let error = Error::new(
            "bolt/run-failure",
            format!("the plan failed on {names}, and went on with the other targets"),
        );
        Some(
            error
                .code(LEFT_OUT)
                .detail("result_set", Value::object(failures)),
        )
    }
}

/// A host's newer result replaces its success, but never its failure.
fn merge(known: &mut IndexMap<String, TargetResult>, results: &ResultSet) {
    for result in results.iter() {
        if known.get(&result.target.name).is_none_or(TargetResult::ok) {
            known.insert(result.target.name.clone(), result.clone());
        }
    }
}
