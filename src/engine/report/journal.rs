//! A run's events as lines of JSON: kept in its record, and streamed with `--format jsonl`.
//!
//! The record holds no output, no parameter's value and no message of a plan: any of them may be a
//! secret that nothing has marked.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Mutex;

use super::text;
use crate::base::mutex::Locked;
use crate::base::value::secret::{scrub, scrub_all, scrub_failures};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::event::Event;
use crate::engine::inventory::Target;
use crate::engine::task::{Outcome, TargetResult};
use crate::engine::transport::Stream;

/// The one event after which the record is not flushed, as a step has one for each target.
const TARGET_FINISHED: &str = "target_finished";

#[derive(Default)]
pub struct Journal {
    /// Whether the events go to stdout too.
    pub streams: bool,
    pub record: Mutex<Option<BufWriter<File>>>,
}

pub fn line(event: &str, fields: impl IntoIterator<Item = (String, Value)>) -> String {
    let mut all = map! { "event" => event };
    all.extend(fields);
    text::escape_controls_in_json(scrub_failures(&all.into()).to_json()) + "\n"
}

impl Journal {
    /// Writes an event to the record and to the stream. The fields in `unrecorded` go only to the
    /// stream.
    pub fn note(&self, event: &str, recorded: Map, unrecorded: Map) {
        let recorded = scrub_all(&recorded.into()).to_map();
        if !recorded.is_empty()
            && let Some(record) = self.record.locked().as_mut()
        {
            // A full disk is no reason to stop halfway through a change.
            let _ = record.write_all(line(event, recorded.clone()).as_bytes());
            if event != TARGET_FINISHED {
                let _ = record.flush();
            }
        }
        if self.streams {
            text::out(&line(event, recorded.into_iter().chain(unrecorded)));
        }
    }

    pub fn handle(&self, event: &Event) {
        let names = |targets: &[Target]| targets.iter().map(ToString::to_string).collect::<Value>();
        match event {
            Event::PlanStarted { name, noop } => {
                let fields = map! { "name" => *name, "noop" => *noop };
                self.note("plan_started", fields, map! {});
            }
            Event::StepStarted { step, targets } => {
                let fields = map! {
                    "step" => step.title,
                    "targets" => names(targets),
                    "noop" => step.noop,
                };
                self.note("step_started", fields, map! {});
            }
            Event::Finished {
                title,
                result,
                outcome,
            } => self.note_result(title, result, *outcome),
            Event::StepEnded { step, elapsed, .. } => {
                let fields = map! { "step" => step.title, "seconds" => elapsed.as_secs_f64() };
                self.note("step_ended", fields, map! {});
            }
            Event::Skipped { title, targets } => {
                let fields = map! { "step" => *title, "targets" => names(targets) };
                self.note("step_skipped", fields, map! {});
            }
            Event::Line {
                target,
                stream,
                text,
            } => {
                let stream = match stream {
                    Stream::Out => "stdout",
                    Stream::Err => "stderr",
                };
                let fields =
                    map! { "target" => target.to_string(), "stream" => stream, "text" => *text };
                self.note("line", map! {}, fields);
            }
            Event::Message { text, verbose } => {
                let fields = map! { "text" => scrub(text), "verbose" => *verbose };
                self.note("message", map! {}, fields);
            }
            Event::Waiting { .. } | Event::Timed { .. } | Event::LeftOut { .. } => {}
        }
    }

    fn note_result(&self, title: &str, result: &TargetResult, outcome: Outcome) {
        let mut recorded = map! {
            "step" => title,
            "target" => result.target.to_string(),
            "outcome" => outcome.name(),
        };
        if let Some(error) = result.error() {
            // Only the first line is recorded, as the rest of a message quotes what the host
            // printed.
            let msg = scrub(error.msg.lines().next().unwrap_or_default());
            let error = map! { "kind" => &error.kind, "msg" => format!("{msg:.300}") };
            recorded.insert("error".into(), error.into());
        }
        let mut unrecorded = Map::new();
        if self.streams {
            unrecorded = map! { "value" => result.whole_value() };
        }
        self.note(TARGET_FINISHED, recorded, unrecorded);
    }
}
