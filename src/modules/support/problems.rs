//! Reports the problems of many hosts, with each shared problem told once.

use indexmap::IndexMap;

use crate::base::error::{Error, INTERRUPTED, Result, SKIPPED, UNSUPPORTED};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::inventory::Target;

/// The kinds of error with which the engine says that it got no answer from a host.
const UNREACHABLE: [&str; 10] = [
    "puppetlabs.tasks/connect-error",
    "puppetlabs.tasks/escalate-error",
    "puppetlabs.tasks/exception-error",
    "puppetlabs.tasks/task_file_error",
    "puppetlabs.tasks/task-error",
    "puppetlabs.tasks/command-error",
    "keelbolt/timeout",
    INTERRUPTED,
    SKIPPED,
    UNSUPPORTED,
];

/// Whether the host could not be asked for its facts, as opposed to its data being wrong.
pub fn is_unreachable(error: &Error) -> bool {
    UNREACHABLE.contains(&error.kind.as_str())
}

/// One error for each distinct message, which names all the hosts that have that problem.
pub fn together(problems: Vec<(Target, Error)>) -> Vec<Error> {
    let mut by_message: IndexMap<String, (Error, Vec<Target>)> = IndexMap::new();
    for (target, errors) in problems {
        for error in errors.into_each() {
            let entry = by_message.entry(error.msg.clone());
            let (_, targets) = entry.or_insert((error, Vec::new()));
            targets.push(target.clone());
        }
    }
    let mut errors = Vec::new();
    for (error, targets) in by_message.into_values() {
        let error = error.within(list(&targets));
        errors.push(error.detail("targets", targets.iter().collect::<Value>()));
    }
    errors
}

/// Every target's answer, or else the problems of all the targets that have none.
pub fn all<T>(targets: &[Target], answers: Vec<Result<T>>) -> Result<Vec<T>> {
    let mut problems = Vec::new();
    for (target, answer) in targets.iter().zip(&answers) {
        if let Err(error) = answer {
            problems.push((target.clone(), error.clone()));
        }
    }
    Error::all(together(problems))?;
    answers.into_iter().collect()
}
