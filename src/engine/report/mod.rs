//! Draws a run's events. Results go to stdout; progress, warnings and errors go to stderr.

pub mod errors;
pub mod journal;
pub mod logger;
mod progress;
pub mod results;
mod tally;
pub mod text;
pub mod timings;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Mutex;

use journal::Journal;
use tally::Tally;
use text::{BOLD, DIM, YELLOW, escape_controls, paint};
use timings::Timings;

use crate::base::mutex::Locked;
use crate::base::terminal::{self, Outlet};
use crate::base::text::{list, plural};
use crate::base::value::secret::{scrub, scrub_failures};
use crate::base::value::{Value, map};
use crate::engine::executor::event::{Event, Listener};
use crate::engine::task::TargetResult;
use crate::engine::transport::Stream;

/// How often a long step says what it is waiting for, in seconds.
const REMINDER: u64 = 30;

#[derive(Default)]
pub struct Reporter {
    pub json: bool,
    /// Whether each result is printed whole.
    pub verbose: bool,
    pub stream: bool,
    /// Whether steps are announced as they begin and end.
    pub in_plan: bool,
    pub timings: Option<Timings>,
    pub journal: Journal,
    pub tally: Mutex<Tally>,
    /// A file about the last run, which is removed when this one's first step starts.
    pub outdated: Mutex<Option<PathBuf>>,
    /// Results wait here so that equal ones can be folded: for a second at a terminal, and longer for a log.
    pending: Mutex<Vec<TargetResult>>,
}

impl Reporter {
    pub fn new(json: bool, verbose: bool, stream: bool, in_plan: bool) -> Reporter {
        Reporter {
            json,
            verbose,
            stream,
            in_plan,
            ..Reporter::default()
        }
    }

    /// Prints a command's answer for a program.
    pub fn document(&self, document: &Value) {
        text::out(&match self.journal.streams {
            true => journal::line("result", map! { "value" => document }),
            false => {
                text::escape_controls_in_json(scrub_failures(document).to_pretty_json()) + "\n"
            }
        });
    }

    /// Text that is the answer for a person, but must keep out of a JSON document.
    fn answer(&self, text: &str) {
        if self.json {
            text::err(text)
        } else {
            text::out(&scrub(text))
        }
    }

    pub fn flush(&self, noop: bool) {
        let blocks = results::blocks(
            &std::mem::take(&mut *self.pending.locked()),
            !self.stream,
            noop,
        );
        if self.in_plan {
            text::err(&text::indent(&blocks, 2))
        } else {
            text::out(&blocks)
        }
    }
}

impl Listener for Reporter {
    fn wants_lines(&self) -> bool {
        self.stream
    }

    fn hear(&self, event: Event) {
        self.journal.hear(&event);
        match event {
            Event::PlanStarted { name, noop } => {
                text::err(
                    &(paint(
                        BOLD,
                        &format!("Plan {name}{}", if noop { " (no-op)" } else { "" }),
                    ) + "\n"),
                );
            }
            Event::StepStarted { step, targets } => {
                self.outdated
                    .locked()
                    .take()
                    .into_iter()
                    .for_each(|file| drop(std::fs::remove_file(file)));
                log::info!("Starting: {} on {}", step.title, list(targets));
                if self.in_plan {
                    text::err(&format!(
                        "Starting: {} on {}\n",
                        escape_controls(step.title),
                        escape_controls(&list(targets))
                    ));
                }
            }
            Event::Line { .. } if self.journal.streams => {}
            Event::Line {
                target,
                stream,
                text,
            } => {
                self.answer(&escape_controls(&format!(
                    "[{target}] {}: {text}\n",
                    if stream == Stream::Out { "out" } else { "err" }
                )));
            }
            Event::Finished {
                title,
                result,
                outcome,
            } => {
                self.tally.locked().add(title, &result.target, outcome);
                log::debug!(
                    "{} on {}: {}",
                    result.action,
                    result.target,
                    result.status()
                );
                if (self.in_plan && self.verbose)
                    || (!self.in_plan && !self.json && (self.verbose || !result.ok()))
                {
                    self.pending.locked().push(result.clone());
                }
            }
            Event::Waiting {
                step,
                running,
                count,
                elapsed,
            } => {
                let is_due = elapsed.as_secs() % REMINDER == 0;
                if is_due || std::io::stdout().is_terminal() {
                    self.flush(step.noop);
                }
                if let Some(width) = terminal::width() {
                    terminal::print(
                        Outlet::Status,
                        progress::line(step.title, running, count, elapsed, width),
                    );
                } else if is_due && !running.is_empty() && !self.stream {
                    let reminder = format!(
                        "  {} is still running on {} ({} s)",
                        step.title,
                        list(running),
                        elapsed.as_secs()
                    );
                    text::err(&(paint(DIM, &reminder) + "\n"));
                }
            }
            Event::StepEnded {
                step,
                results,
                elapsed,
            } => {
                self.flush(step.noop);
                let failures = plural(
                    results.iter().filter(|result| !result.ok()).count(),
                    "failure",
                );
                let ending = format!(
                    "Finished: {} with {failures} in {:.2} sec",
                    step.title,
                    elapsed.as_secs_f64()
                );
                log::info!("{ending}");
                let changes = if self.in_plan {
                    results::change_blocks(results, step.noop)
                } else {
                    String::new()
                };
                // What would change is the answer of a no-op run.
                if step.noop && !changes.is_empty() {
                    self.answer(&format!("{}\n{changes}", paint(BOLD, step.title)));
                } else if !self.verbose {
                    text::err(&changes);
                }
                if self.in_plan {
                    text::err(&(paint(DIM, &ending) + "\n"));
                }
            }
            Event::Timed {
                title,
                started,
                slowest,
            } => {
                self.timings
                    .iter()
                    .for_each(|timings| timings.add(title, started, slowest));
            }
            Event::Skipped { title, targets } => {
                let place = if targets.is_empty() {
                    String::new()
                } else {
                    format!(" on {}", list(targets))
                };
                self.answer(&(paint(YELLOW, &format!("Skipped (no-op): {title}{place}")) + "\n"));
            }
            Event::LeftOut { results } => {
                if !self.verbose {
                    text::err(&text::indent(
                        &results::blocks(results, !self.stream, false),
                        2,
                    ));
                }
                let names = list(results.iter().map(|result| &result.target));
                text::err(&(paint(YELLOW, &format!("  The plan goes on without {names}")) + "\n"));
            }
            Event::Message { text, verbose } if self.verbose || !verbose => {
                text::err(&(escape_controls(text) + "\n"))
            }
            Event::Message { .. } => {}
        }
    }
}
