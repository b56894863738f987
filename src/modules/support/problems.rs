//! What went wrong on many hosts, told once.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::inventory::Target;

/// Whether the host could not be asked, as opposed to its data being wrong.
pub fn is_unreachable(error: &Error) -> bool {
    error.kind.starts_with("puppetlabs.tasks/") || error.kind.starts_with("keelbolt/")
}

/// Problems that several hosts share are reported once.
pub fn together(problems: Vec<(Target, Error)>) -> Vec<Error> {
    let mut folded: IndexMap<String, (Vec<Target>, Error)> = IndexMap::new();
    for (target, error) in problems {
        for error in error.into_each() {
            folded
                .entry(error.msg.clone())
                .or_insert((Vec::new(), error))
                .0
                .push(target.clone());
        }
    }
    folded
        .into_values()
        .map(|(targets, error)| {
            error
                .within(list(&targets))
                .detail("targets", targets.iter().collect::<Value>())
        })
        .collect()
}

/// Every target's answer, or else all of their problems.
pub fn all<T>(targets: &[Target], answers: Vec<Result<T>>) -> Result<Vec<T>> {
    let failed = targets
        .iter()
        .zip(&answers)
        .filter_map(|(it, answer)| Some((it.clone(), answer.as_ref().err()?.clone())));
    Error::all(together(failed.collect()))?;
    answers.into_iter().collect()
}
