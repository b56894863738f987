//! What the user sees of a plan: its steps, its question and its summary.

use std::time::Instant;

use super::Site;
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::text::plural;
use crate::base::value::{Map, Object, Value, map, secret};
use crate::engine::executor::event::{Event, StepInfo};
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;

/// The changes of one reported step.
#[derive(Default)]
pub struct ChangeLog(Vec<Value>);

impl ChangeLog {
    pub fn add(&mut self, action: &str, resource: impl ToString, diff: &str) {
        let resource = secret::scrub(&resource.to_string());
        let mut change = map! { "resource" => resource, "action" => action };
        if !diff.is_empty() {
            change.insert("diff".into(), diff.into());
        }
        self.0.push(change.into());
    }
}

impl Site {
    /// Adds a line to the plan's summary.
    pub fn note(&self, note: String) {
        let mut notes = self.notes.locked();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Reports `work` as one step, with the changes that it made before it ended or failed.
    pub fn step<T>(
        &self,
        context: &Context,
        title: &str,
        work: impl FnOnce(&mut ChangeLog) -> Result<T>,
    ) -> Result<T> {
        let executor = &context.session.executor;
        let started = Instant::now();
        let emit = |event: Event| {
            if !context.quiet {
                executor.listener.hear(event);
            }
        };
        let step = StepInfo {
            title,
            noop: context.noop,
            is_terse: false,
        };
        emit(Event::StepStarted {
            step: &step,
            targets: std::slice::from_ref(&self.target),
        });

        let mut log = ChangeLog::default();
        let outcome = work(&mut log);
        let mut value = map! { "changed" => !log.0.is_empty(), "changes" => log.0.clone() };
        if let Err(error) = &outcome {
            value.insert("_error".into(), error.to_data());
        }
        let result = TargetResult::new(&self.target, "task", title, value);
        if result.changed() {
            executor.note_change();
        }

        // The lock is held while the step is drawn, so that the diffs of parallel steps do not run
        // into each other.
        let mut all_changes = self.changes.locked();
        emit(Event::finished(title, &result));
        emit(Event::StepEnded {
            step: &step,
            results: &[result],
            elapsed: started.elapsed(),
        });
        all_changes.extend(log.0);
        outcome
    }

    /// The plan's value: every change so far, the site's notes, and then these `notes`.
    pub fn summary(&self, context: &Context, notes: &[String]) -> Map {
        let changes = self.changes.locked().clone();
        let notes = [self.notes.locked().as_slice(), notes].concat();
        let headline = if changes.is_empty() {
            "Nothing to change.".to_owned()
        } else if context.noop {
            format!("{} would be made.", plural(changes.len(), "change"))
        } else {
            format!("{} made.", plural(changes.len(), "change"))
        };
        let mut lines = vec![headline];
        lines.extend(notes.clone());
        map! {
            "changed" => !changes.is_empty(),
            "changes" => changes,
            "notes" => notes,
            "_output" => lines.join("\n"),
        }
    }

    /// Lists what would be deleted, and asks the user, unless the parameter `confirm` is false.
    pub fn confirm_deletions(&self, context: &Context, deletions: &[String]) -> Result<()> {
        let question = announce_deletions(context, deletions);
        if self.options["confirm"] == false {
            return Ok(());
        }
        context.confirm(&question)
    }
}

/// Prints what would be deleted, even for a user who will not be asked. Returns the question.
pub fn announce_deletions(context: &Context, deletions: &[String]) -> String {
    let heading = if context.noop {
        "This would delete"
    } else {
        "This deletes"
    };
    context.say(&format!("{heading}:\n  {}", deletions.join("\n  ")));
    "Delete all that?".to_owned()
}
