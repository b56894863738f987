//! Steps as both plans and the command line take them: run, skipped in a no-op run, or answered by
//! a plan test's stubs.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::Context;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::executor::event::{Event, StepInfo};
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, StepOptions, Upload};
use crate::engine::inventory::Target;
use crate::engine::report::results::fold;
use crate::engine::task::{Output, ResultSet, TargetResult};
use crate::engine::transport::quote::is_variable_name;
use crate::engine::transport::{Bundle, Invocation};

impl Context {
    /// Runs an action. A no-op run only lists it as skipped, unless it is known to change nothing.
    pub fn perform(&self, action: &Action, targets: &[Target], options: &StepOptions) -> ResultSet {
        let changes_nothing =
            options.read_only || action.is_noop() || matches!(action, Action::Reach);
        if !self.noop || changes_nothing {
            return match self.rehearsal() {
                Some(rehearsal) => rehearsal.step(action, targets),
                None => self.session.executor.run(action, targets, options),
            };
        }
        if !targets.is_empty() {
            self.skip(&options.title(action), targets);
        }
        let (kind, object) = action.label();
        let mut value = if action.is_command_or_script() {
            Output::default().command_value()
        } else {
            Map::new()
        };
        value.insert("_skipped".into(), true.into());
        targets
            .iter()
            .map(|target| TargetResult::new(target, kind, object, value.clone()))
            .collect()
    }

    /// Runs each target's own command, which `texts` has by the target's name.
    pub(super) fn run_commands(
        &self,
        texts: &HashMap<&str, String>,
        env: &[(String, String)],
        targets: &[Target],
        options: &StepOptions,
    ) -> ResultSet {
        if self.rehearsal().is_none() && (!self.noop || options.read_only) {
            return self.perform(&Action::Commands { texts, env }, targets, options);
        }
        // No host is reached. A preview lists each command, and a stub answers it by its text.
        let mut by_name = HashMap::new();
        for (group, text) in fold(targets.iter().map(|it| (it, &texts[it.name.as_str()]))) {
            let group: Vec<Target> = group.into_iter().cloned().collect();
            for result in self
                .perform(&Action::Command { text, env }, &group, options)
                .iter()
            {
                by_name.insert(result.target.name.clone(), result.clone());
            }
        }
        targets
            .iter()
            .filter_map(|target| by_name.remove(&target.name))
            .collect()
    }

    /// Uploads, or in a no-op run shows what that would change.
    pub(super) fn upload(
        &self,
        upload: Upload,
        targets: &[Target],
        options: &StepOptions,
    ) -> ResultSet {
        if self.noop && !options.read_only && self.rehearsal().is_none() {
            self.preview(&Action::Preview(upload), targets, options)
        } else {
            self.perform(&Action::Upload(upload), targets, options)
        }
    }

    /// Shows what an upload would change. A host that cannot be asked yet, as its user is still to be
    /// made, is listed as skipped.
    fn preview(&self, preview: &Action, targets: &[Target], options: &StepOptions) -> ResultSet {
        let title = options.title(preview);
        let executor = &self.session.executor;
        let limits = Limits {
            batch: None,
            max_failures: None,
            ..options.limits
        };
        let started = Instant::now();
        let answers = executor.run(preview, targets, &options.clone().for_query(limits));
        let seen = answers.filter(TargetResult::ok);
        let unseen = answers.filter(|result| !result.ok());
        let targets_of = |set: &ResultSet| {
            set.iter()
                .map(|result| result.target.clone())
                .collect::<Vec<_>>()
        };
        if !seen.is_empty() && !options.quiet {
            let step = &StepInfo {
                title: &title,
                noop: true,
                is_terse: true,
            };
            executor.listener.hear(Event::StepStarted {
                step,
                targets: &targets_of(&seen),
            });
            for result in seen.iter() {
                executor.listener.hear(Event::finished(&title, result));
            }
            executor.listener.hear(Event::StepEnded {
                step,
                results: &seen,
                elapsed: started.elapsed(),
            });
        }
        if seen.iter().any(TargetResult::changed) {
            self.session.skipped.fetch_add(1, Ordering::Relaxed);
            executor.note_change();
        }
        let options = StepOptions {
            read_only: false,
            ..options.clone()
        };
        let skipped = self.perform(preview, &targets_of(&unseen), &options);
        // Put each skipped result in the place of the failure that it replaces.
        let mut skipped = skipped.iter();
        answers
            .iter()
            .filter_map(|answer| {
                if answer.ok() {
                    Some(answer)
                } else {
                    skipped.next()
                }
            })
            .cloned()
            .collect()
    }

    /// Reports a step that a no-op run leaves out, and counts it as a change.
    pub fn skip(&self, title: &str, targets: &[Target]) {
        let executor = &self.session.executor;
        self.session.skipped.fetch_add(1, Ordering::Relaxed);
        executor.note_change();
        executor.listener.hear(Event::Skipped { title, targets });
    }

    /// Runs a script. `reference` is a path from `base`, or a module's file.
    pub fn run_script(
        &self,
        reference: &str,
        base: &Path,
        invocation: Invocation,
        targets: &[Target],
        options: &StepOptions,
    ) -> Result<ResultSet> {
        let project = &self.session.project;
        let script = project.find_file(reference, base)?;
        let bundle = Bundle::new(vec![(script.file_name(), script.bytes()?)])?;
        let invocation = Invocation {
            interpreters: project
                .setting("future")
                .get("script_interpreter")
                .is_true(),
            ..invocation
        };
        let name = if base.join(reference).exists() {
            reference.to_owned()
        } else {
            script.to_string()
        };
        let action = Action::Script {
            name: &name,
            bundle: &bundle,
            invocation,
        };
        Ok(self.perform(&action, targets, options))
    }
}

/// Environment variables for a command or script. Lists and maps are sent as JSON.
pub fn environment(variables: &Value) -> Result<Vec<(String, String)>> {
    if !matches!(variables, Value::Map(_) | Value::Null) {
        return Err(Error::call(format!(
            "environment variables are given as a map, not as {}",
            variables.type_name()
        )));
    }
    let mut pairs = Vec::new();
    for (name, value) in variables.entries() {
        if !is_variable_name(name) {
            return Err(Error::call(format!(
                "'{name}' cannot name an environment variable: use letters, digits and _"
            )));
        }
        let text = if value.is_null() {
            String::new()
        } else {
            value.reveal().to_string()
        };
        pairs.push((name.clone(), text));
    }
    Ok(pairs)
}
