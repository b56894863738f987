//! Collects a process's output up to a limit, and passes on its lines as they arrive.

use std::cell::Cell;

use super::event::{Event, Listener};
use crate::base::value::secret::scrub;
use crate::engine::inventory::Target;
use crate::engine::task::Output;
use crate::engine::transport::{MAX_OUTPUT, Stream};

const MAX_LINE_LENGTH: usize = 64 << 10;
/// Each stream may keep this many bytes, whatever other hosts print.
const OWN_SHARE: usize = 1 << 20;
/// All hosts of a step share this many bytes for output beyond their own shares.
const SHARED: usize = 256 << 20;

/// Limits the output that one step keeps in memory, over all its hosts.
#[derive(Default)]
pub struct Allowance {
    shared_used: Cell<usize>,
}

impl Allowance {
    /// Returns how many of `offered` bytes a stream may add to the `kept` bytes that it has.
    fn grant(&self, kept: usize, offered: usize) -> usize {
        let shared_used = self.shared_used.get();
        let own_left = OWN_SHARE.saturating_sub(kept);
        let available = own_left + SHARED - shared_used;
        let granted = offered.min(MAX_OUTPUT - kept).min(available);
        let from_shared = granted.saturating_sub(own_left);
        self.shared_used.set(shared_used + from_shared);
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
    /// Whether a task's stdout has reached its `_sensitive` key. Later lines are not emitted.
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

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let kept = if stream == Stream::Out {
            &mut self.output.stdout
        } else {
            &mut self.output.stderr
        };
        let fitting = &bytes[..self.allowance.grant(kept.len(), bytes.len())];
        kept.extend(fitting);
        self.output.turns.add(stream, fitting.len());
        self.output.cut |= fitting.len() < bytes.len();
        if self.listener.is_none() {
            return;
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.partial[stream as usize];
            line.extend(piece);
            if piece.ends_with(b"\n") || line.len() > MAX_LINE_LENGTH {
                self.emit_line(stream);
            }
        }
    }

    /// Sends the stream's unfinished line to the listener, unless the line may hold a secret.
    fn emit_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.partial[stream as usize]);
        let Some(listener) = self.listener else {
            return;
        };
        if line.is_empty() {
            return;
        }
        let text = String::from_utf8_lossy(&line);
        if stream == Stream::Out {
            if self.is_task && text.contains("\"_sensitive\"") {
                self.withholding = true;
            }
            if self.withholding {
                return;
            }
        }
        listener.hear(Event::Line {
            target: self.target,
            stream,
            text: &scrub(text.trim_end_matches(['\r', '\n'])),
        });
    }

    /// Takes what has been collected so far.
    pub fn finish(&mut self, exit_code: i32) -> Output {
        self.emit_line(Stream::Out);
        self.emit_line(Stream::Err);
        Output {
            exit_code,
            ..std::mem::take(&mut self.output)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Allowance, MAX_OUTPUT, OWN_SHARE, SHARED};

    #[test]
    fn loud_hosts_share_one_bound_and_cannot_silence_a_quiet_one() {
        let allowance = Allowance::default();
        let flood = || (0..100).fold(0, |kept, _| kept + allowance.grant(kept, 3 << 20));
        let kept: Vec<usize> = (0..1000).map(|_| flood()).collect();
        assert_eq!(
            (kept[0], kept[999], kept.iter().sum()),
            (MAX_OUTPUT, OWN_SHARE, SHARED + 1000 * OWN_SHARE)
        );
    }
}
