//! Draws a run's events. Results go to stdout; progress, warnings and errors go to stderr.

mod changes;
mod document;
pub mod errors;
pub mod journal;
pub mod logger;
mod preview;
mod progress;
pub mod results;
mod tally;
pub mod text;
pub mod timings;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use indexmap::IndexMap;
use journal::Journal;
use preview::Preview;
use tally::Tally;
use text::{BOLD, DIM, YELLOW, escape_controls, paint};
use timings::Timings;

use crate::base::mutex::Locked;
use crate::base::terminal::{self, Outlet};
use crate::base::text::{list, plural};
use crate::base::value::secret::scrub;
use crate::base::value::{Value, map};
use crate::engine::executor::event::{Count, Event, Listener, StepInfo};
use crate::engine::inventory::Target;
use crate::engine::task::{Outcome, TargetResult};
use crate::engine::transport::Stream;

/// How often a long step says what it is waiting for, in seconds.
const REMINDER_SECONDS: u64 = 30;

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
    /// Results wait here so that equal ones can be folded: for a second at a terminal, and longer
    /// for a log. They are kept by the title of their step.
    pending: Mutex<IndexMap<String, Vec<TargetResult>>>,
    /// The title of the step that the last line at the margin named.
    heading: Mutex<String>,
    /// Set while a whole plan is previewed.
    preview: Mutex<Option<Preview>>,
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
        if self.journal.streams {
            text::out(&journal::line("result", map! { "value" => document }));
        } else {
            document::print(document);
        }
    }

    /// Prints text that is the answer for a person. It goes to stderr if stdout is for JSON.
    fn answer(&self, text: &str) {
        if self.json {
            text::err(text)
        } else {
            text::out(&scrub(text))
        }
    }

    /// Holds back what steps would change, until `end_preview`.
    pub fn begin_preview(&self) {
        *self.preview.locked() = Some(Preview::default());
    }

    pub fn end_preview(&self) {
        if let Some(preview) = self.preview.locked().take() {
            self.answer(&preview.text());
        }
    }

    /// Says what one step would do.
    fn add_to_preview(&self, text: &str, results: &[TargetResult]) {
        match self.preview.locked().as_mut() {
            Some(preview) => preview.add(text, results),
            None => self.answer(text),
        }
    }

    /// Prints the results that are pending.
    pub fn flush(&self, noop: bool) {
        let pending = std::mem::take(&mut *self.pending.locked());
        for (title, results) in pending {
            let blocks = results::blocks(&results, !self.stream, noop);
            if self.in_plan {
                self.print_under(&title, &text::indent(&blocks, 2));
            } else {
                text::out(&blocks);
            }
        }
    }

    /// Prints indented lines of a step. They get its title, unless the line above them names it.
    fn print_under(&self, title: &str, lines: &str) {
        let mut heading = self.heading.locked();
        if *heading != title && !lines.is_empty() {
            text::err(&escape_controls(&format!("From {title}:\n")));
            *heading = title.to_owned();
        }
        text::err(lines);
    }

    /// Prints a line at the margin that names a step.
    fn print_heading(&self, title: &str, line: &str) {
        let mut heading = self.heading.locked();
        text::err(line);
        *heading = title.to_owned();
    }

    fn is_terse(&self, step: &StepInfo) -> bool {
        self.in_plan && step.is_terse && !self.verbose
    }

    fn step_started(&self, step: &StepInfo, targets: &[Target]) {
        if let Some(file) = self.outdated.locked().take() {
            let _ = std::fs::remove_file(file);
        }
        log::info!("Starting: {} on {}", step.title, list(targets));
        if self.in_plan && !self.is_terse(step) {
            self.flush(step.noop);
            let line = format!("Starting: {} on {}\n", step.title, list(targets));
            self.print_heading(step.title, &escape_controls(&line));
        }
    }

    fn line(&self, target: &Target, stream: Stream, text: &str) {
        // The journal has printed the line already.
        if self.journal.streams {
            return;
        }
        let stream = match stream {
            Stream::Out => "out",
            Stream::Err => "err",
        };
        self.answer(&escape_controls(&format!("[{target}] {stream}: {text}\n")));
    }

    fn finished(&self, title: &str, result: &TargetResult, outcome: Outcome) {
        self.tally.locked().add(title, &result.target, outcome);
        log::debug!(
            "{} on {}: {}",
            result.action,
            result.target,
            result.status()
        );
        let is_shown = if self.in_plan {
            self.verbose
        } else {
            !self.json && (self.verbose || !result.ok())
        };
        if is_shown {
            let mut pending = self.pending.locked();
            let results = pending.entry(title.to_owned()).or_default();
            results.push(result.clone());
        }
    }

    /// Shows the progress of a step: in the status line of a terminal, or else by a rare reminder.
    fn waiting(&self, step: &StepInfo, running: &[Target], count: Count, elapsed: Duration) {
        let is_due = elapsed.as_secs().is_multiple_of(REMINDER_SECONDS);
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
            announce(DIM, &reminder);
        }
    }

    fn step_ended(&self, step: &StepInfo, results: &[TargetResult], elapsed: Duration) {
        self.flush(step.noop);
        let has_failed = |it: &&TargetResult| !it.ok() && it.outcome() != Outcome::NotStarted;
        let failures = plural(results.iter().filter(has_failed).count(), "failure");
        let ending = format!(
            "Finished: {} with {failures} in {:.2} sec",
            step.title,
            elapsed.as_secs_f64()
        );
        log::info!("{ending}");
        if self.is_terse(step) {
            let hosts = list(results.iter().map(|result| &result.target));
            if results.iter().all(|it| it.outcome() == Outcome::Unchanged) {
                let line = paint(DIM, &format!("Unchanged: {} on {hosts}", step.title));
                return self.print_heading(step.title, &(line + "\n"));
            }
            if !step.noop {
                let line = format!("{} on {hosts}\n", step.title);
                self.print_heading(step.title, &escape_controls(&line));
            }
        }
        let changes = if self.in_plan {
            changes::of_step(results, step.noop)
        } else {
            String::new()
        };
        // What would change is the answer of a no-op run.
        if step.noop && !changes.is_empty() {
            self.add_to_preview(&format!("{}\n{changes}", paint(BOLD, step.title)), results);
        } else if !self.verbose {
            self.print_under(step.title, &changes);
        }
        if self.in_plan {
            self.print_heading(step.title, &(paint(DIM, &ending) + "\n"));
        }
    }

    fn skipped(&self, title: &str, targets: &[Target]) {
        let place = if targets.is_empty() {
            String::new()
        } else {
            format!(" on {}", list(targets))
        };
        let line = paint(YELLOW, &format!("Skipped (no-op): {title}{place}"));
        self.add_to_preview(&(line + "\n"), &[]);
    }

    fn left_out(&self, results: &[TargetResult]) {
        if !self.verbose {
            let blocks = results::blocks(results, !self.stream, false);
            text::err(&text::indent(&blocks, 2));
        }
        let names = list(results.iter().map(|result| &result.target));
        announce(YELLOW, &format!("  The plan goes on without {names}"));
    }
}

/// Prints one coloured line on stderr.
fn announce(color: &str, line: &str) {
    text::err(&(paint(color, line) + "\n"));
}

impl Listener for Reporter {
    fn wants_lines(&self) -> bool {
        self.stream
    }

    fn hear(&self, event: Event) {
        self.journal.handle(&event);
        match event {
            Event::PlanStarted { name, noop } => {
                let mode = if noop { " (no-op)" } else { "" };
                announce(BOLD, &format!("Plan {name}{mode}"));
            }
            Event::StepStarted { step, targets } => self.step_started(step, targets),
            Event::Line {
                target,
                stream,
                text,
            } => self.line(target, stream, text),
            Event::Finished {
                title,
                result,
                outcome,
            } => self.finished(title, result, outcome),
            Event::Waiting {
                step,
                running,
                count,
                elapsed,
            } => self.waiting(step, running, count, elapsed),
            Event::StepEnded {
                step,
                results,
                elapsed,
            } => self.step_ended(step, results, elapsed),
            Event::Timed {
                title,
                started,
                slowest,
            } => {
                if let Some(timings) = &self.timings {
                    timings.add(title, started, slowest);
                }
            }
            Event::Skipped { title, targets } => self.skipped(title, targets),
            Event::LeftOut { results } => self.left_out(results),
            Event::Message { text, verbose } => {
                if self.verbose || !verbose {
                    text::err(&(escape_controls(text) + "\n"));
                }
            }
        }
    }
}
