//! The events of a run. The executor and plans emit them, and a [`Listener`] draws them.

use std::time::{Duration, Instant};

use crate::engine::inventory::Target;
use crate::engine::task::{Outcome, TargetResult};
use crate::engine::transport::Stream;

/// One action on a set of targets.
pub struct StepInfo<'a> {
    /// Such as "task service", or the description that the plan gave.
    pub title: &'a str,
    pub noop: bool,
    /// Whether it is reported only at its end, and in one line if it has changed nothing.
    pub is_terse: bool,
}

/// How many targets a running step has, and how many of them have ended or failed.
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
        /// The targets that are running, in the order in which they started.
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
    /// Hosts that failed and are left out of the rest of the plan, which goes on.
    LeftOut {
        results: &'a [TargetResult],
    },
    Message {
        text: &'a str,
        verbose: bool,
    },
}

impl<'a> Event<'a> {
    /// A `Finished` event that takes its outcome from the result.
    pub fn finished(title: &'a str, result: &'a TargetResult) -> Event<'a> {
        Event::Finished {
            title,
            result,
            outcome: result.outcome(),
        }
    }
}

pub trait Listener: Send + Sync {
    /// Handles one event. Several threads may call this at once.
    fn hear(&self, event: Event);
    /// Whether to send [`Event::Line`].
    fn wants_lines(&self) -> bool;
}
