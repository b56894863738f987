//! Collects a process's output up to a limit, and passes on its lines as they arrive.

use super::event::{Event, Listener};
use crate::inventory::Target;
use crate::task::Output;
use crate::transport::{MOST_OUTPUT, Stream};
use crate::value::secret::scrub;

const LONGEST_LINE: usize = 64 << 10;

pub struct Capture<'a> {
    output: Output,
    target: &'a Target,
    listener: Option<&'a dyn Listener>,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
    is_task: bool,
    /// Whether a task's answer has come to its `_sensitive` key, so that the rest of it is not passed on.
    withholding: bool,
}

impl<'a> Capture<'a> {
    pub fn new(target: &'a Target, listener: Option<&'a dyn Listener>, is_task: bool) -> Capture<'a> {
        Capture {
            output: Output::default(),
            target,
            listener,
            partial: Default::default(),
            is_task,
            withholding: false,
        }
    }

    pub fn take(&mut self, stream: Stream, bytes: &[u8]) {
        let kept = if stream == Stream::Out { &mut self.output.stdout } else { &mut self.output.stderr };
        let fitting = &bytes[..bytes.len().min(MOST_OUTPUT - kept.len())];
        kept.extend(fitting);
        self.output.merged.extend(fitting);
        self.output.cut |= fitting.len() < bytes.len();
        for piece in
            bytes.split_inclusive(|byte| *byte == b'\n').take(if self.listener.is_some() { usize::MAX } else { 0 })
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
            self.withholding |= self.is_task && stream == Stream::Out && text.contains("\"_sensitive\"");
            if !self.withholding || stream == Stream::Err {
                let text = &scrub(text.trim_end_matches(['\r', '\n']));
                listener.hear(Event::Line { target: self.target, stream, text });
            }
        }
    }

    /// Takes what has been collected so far.
    pub fn finish(&mut self, exit_code: i32) -> Output {
        self.pass_line(Stream::Out);
        self.pass_line(Stream::Err);
        Output { exit_code, ..std::mem::take(&mut self.output) }
    }
}
