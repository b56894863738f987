//! What happens during a run, for whoever draws it.

use std::time::{Duration, Instant};

use crate::engine::inventory::Target;
use crate::engine::task::{Outcome, TargetResult};
use crate::engine::transport::Stream;

/// One action on a set of targets.
pub struct StepInfo<'a> {
    /// Such as "task service", or the description that the plan gave.
    pub title: &'a str,
    pub noop: bool,
}

/// The targets of a running step.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub all: usize,
    pub ended: usize,
    pub failed: usize,
}

pub enum Event<'a> {
    PlanStarted {
        name: &'a str,
        noop: bool,
    },
    StepStarted {
        step: &'a StepInfo<'a>,
        targets: &'a [Target],
    },
    /// Output, as it arrives.
    Line {
        target: &'a Target,
        stream: Stream,
        text: &'a str,
    },
    Finished {
        title: &'a str,
        result: &'a TargetResult,
        outcome: Outcome,
    },
    /// Once a second while a step runs.
    Waiting {
        step: &'a StepInfo<'a>,
        /// The one that started first is first.
        running: &'a [Target],
        count: Count,
        elapsed: Duration,
    },
    StepEnded {
        step: &'a StepInfo<'a>,
        results: &'a [TargetResult],
        elapsed: Duration,
    },
    /// After every step, unreported ones too.
    Timed {
        title: &'a str,
        started: Instant,
        /// The target that took longest, and how long.
        slowest: (&'a Target, Duration),
    },
    /// A step that a no-op run leaves out.
    Skipped {
        title: &'a str,
        targets: &'a [Target],
    },
    /// Failures that the plan goes on after, without those hosts.
    LeftOut {
        results: &'a [TargetResult],
    },
    Message {
        text: &'a str,
        verbose: bool,
    },
}

impl<'a> Event<'a> {
    /// For a result that says itself whether it changed anything.
    pub fn finished(title: &'a str, result: &'a TargetResult) -> Event<'a> {
        Event::Finished {
            title,
            result,
            outcome: result.outcome(),
        }
    }
}

pub trait Listener: Send + Sync {
    fn hear(&self, event: Event);
    /// Whether to send [`Event::Line`].
    fn wants_lines(&self) -> bool;
}
