//! Collects a process's output up to a limit, and passes on its lines as they arrive.

use std::cell::Cell;

use super::event::{Event, Listener};
use crate::base::value::secret::scrub;
use crate::engine::inventory::Target;
use crate::engine::task::Output;
use crate::engine::transport::{MOST_OUTPUT, Stream};

const LONGEST_LINE: usize = 64 << 10;
/// Each stream keeps this much, whatever other hosts print.
const OWN_SHARE: usize = 1 << 20;
/// Beyond that, all hosts of a step share this much.
const SHARED: usize = 256 << 20;

/// How much of what a step's hosts share is used.
#[derive(Default)]
pub struct Allowance(Cell<usize>);

impl Allowance {
    /// How many of `offered` bytes a stream may add to the `kept` that it has.
    fn grant(&self, kept: usize, offered: usize) -> usize {
        let own = OWN_SHARE.saturating_sub(kept);
        let granted = offered
            .min(MOST_OUTPUT - kept)
            .min(own + SHARED - self.0.get());
        self.0.set(self.0.get() + granted.saturating_sub(own));
        granted
    }
}

pub struct Capture<'a> {
    output: Output,
    allowance: &'a Allowance,
    target: &'a Target,
    listener: Option<&'a dyn Listener>,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
    is_task: bool,
    /// Whether a task's answer has come to its `_sensitive` key, so that the rest of it is not passed on.
    withholding: bool,
}

impl<'a> Capture<'a> {
    pub fn new(
        target: &'a Target,
        allowance: &'a Allowance,
        listener: Option<&'a dyn Listener>,
        is_task: bool,
    ) -> Capture<'a> {
        Capture {
            output: Output::default(),
            allowance,
            target,
            listener,
            partial: Default::default(),
            is_task,
            withholding: false,
        }
    }

    pub fn take(&mut self, stream: Stream, bytes: &[u8]) {
        let kept = if stream == Stream::Out {
            &mut self.output.stdout
        } else {
            &mut self.output.stderr
        };
        let fitting = &bytes[..self.allowance.grant(kept.len(), bytes.len())];
        kept.extend(fitting);
        self.output.merged.extend(fitting);
        self.output.cut |= fitting.len() < bytes.len();
        for piece in bytes
            .split_inclusive(|byte| *byte == b'\n')
            .take(if self.listener.is_some() {
                usize::MAX
            } else {
                0
            })
        {
            self.partial[stream as usize].extend(piece);
            if piece.ends_with(b"\n") || self.partial[stream as usize].len() > LONGEST_LINE {
                self.pass_line(stream);
            }
        }
    }

    fn pass_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.partial[stream as usize]);
        if let Some(listener) = self.listener.filter(|_| !line.is_empty()) {
            let text = String::from_utf8_lossy(&line);
            self.withholding |=
                self.is_task && stream == Stream::Out && text.contains("\"_sensitive\"");
            if !self.withholding || stream == Stream::Err {
                let text = &scrub(text.trim_end_matches(['\r', '\n']));
                listener.hear(Event::Line {
                    target: self.target,
                    stream,
                    text,
                });
            }
        }
    }

    /// Takes what has been collected so far.
    pub fn finish(&mut self, exit_code: i32) -> Output {
        self.pass_line(Stream::Out);
        self.pass_line(Stream::Err);
        Output {
            exit_code,
            ..std::mem::take(&mut self.output)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Allowance, MOST_OUTPUT, OWN_SHARE, SHARED};

    #[test]
    fn loud_hosts_share_one_bound_and_cannot_silence_a_quiet_one() {
        let allowance = Allowance::default();
        let flood = || (0..100).fold(0, |kept, _| kept + allowance.grant(kept, 3 << 20));
        let kept: Vec<usize> = (0..1000).map(|_| flood()).collect();
        assert_eq!(
            (kept[0], kept[999], kept.iter().sum()),
            (MOST_OUTPUT, OWN_SHARE, SHARED + 1000 * OWN_SHARE)
        );
    }
}
