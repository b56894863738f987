//! A run's events as lines of JSON: kept in its record, and streamed with `--format jsonl`.
//!
//! The record holds no output, no parameter's value and no message of a plan: any of them may be a secret that
//! nothing has marked.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Mutex;

use super::text;
use crate::base::mutex::Locked;
use crate::base::value::secret::{scrub, scrub_all, scrub_failures};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::event::Event;
use crate::engine::inventory::Target;
use crate::engine::transport::Stream;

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
    /// `unrecorded` is only streamed.
    pub fn note(&self, event: &str, recorded: Map, unrecorded: Map) {
        let recorded = scrub_all(&recorded.into()).to_map();
        if let Some(record) = self
            .record
            .locked()
            .as_mut()
            .filter(|_| !recorded.is_empty())
        {
            // A full disk is no reason to stop halfway through a change.
            let _ = record.write_all(line(event, recorded.clone()).as_bytes());
            if event != "target_finished" {
                let _ = record.flush();
            }
        }
        if self.streams {
            text::out(&line(event, recorded.into_iter().chain(unrecorded)));
        }
    }

    pub fn hear(&self, event: &Event) {
        let names = |targets: &[Target]| targets.iter().map(ToString::to_string).collect::<Value>();
        let (name, recorded, unrecorded) = match event {
            Event::PlanStarted { name, noop } => (
                "plan_started",
                map! { "name" => *name, "noop" => *noop },
                map! {},
            ),
            Event::StepStarted { step, targets } => (
                "step_started",
                map! { "step" => step.title, "targets" => names(targets), "noop" => step.noop },
                map! {},
            ),
            Event::Finished {
                title,
                result,
                outcome,
            } => {
                let mut recorded = map! { "step" => *title, "target" => result.target.to_string(), "outcome" => outcome.name() };
                // Past its first line, a message quotes what the host printed.
                recorded.extend(result.error().map(|error| {
                    let msg = scrub(error.msg.lines().next().unwrap_or_default());
                    (
                        "error".into(),
                        map! { "kind" => &error.kind, "msg" => format!("{msg:.300}") }.into(),
                    )
                }));
                (
                    "target_finished",
                    recorded,
                    if self.streams {
                        map! { "value" => &*result.value }
                    } else {
                        map! {}
                    },
                )
            }
            Event::StepEnded { step, elapsed, .. } => (
                "step_ended",
                map! { "step" => step.title, "seconds" => elapsed.as_secs_f64() },
                map! {},
            ),
            Event::Skipped { title, targets } => (
                "step_skipped",
                map! { "step" => *title, "targets" => names(targets) },
                map! {},
            ),
            Event::Line {
                target,
                stream,
                text,
            } => {
                let stream = if *stream == Stream::Out {
                    "stdout"
                } else {
                    "stderr"
                };
                (
                    "line",
                    map! {},
                    map! { "target" => target.to_string(), "stream" => stream, "text" => *text },
                )
            }
            Event::Message { text, verbose } => (
                "message",
                map! {},
                map! { "text" => scrub(text), "verbose" => *verbose },
            ),
            Event::Waiting { .. } | Event::Timed { .. } | Event::LeftOut { .. } => return,
        };
        self.note(name, recorded, unrecorded);
    }
}
