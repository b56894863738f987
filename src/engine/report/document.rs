//! Prints a large JSON document a piece at a time, so that no whole copy of it is ever in memory.

use std::io::Write;

use serde::{Serialize, Serializer};

use super::text;
use crate::base::terminal;
use crate::base::value::secret::{is_failure, scrub_failures};
use crate::base::value::{Object, Value};
use crate::engine::task::ResultSet;

const PIECE: usize = 256 << 10;

pub fn print(document: &Value) {
    let mut pieces = Pieces {
        held: Vec::new(),
        is_read: true,
    };
    // Neither a value nor this writer can fail.
    let _ = serde_json::to_writer_pretty(&mut pieces, &Scrubbed(document));
    pieces.held.push(b'\n');
    pieces.pass_on();
}

/// Serializes as [`scrub_failures`] of the value would.
struct Scrubbed<'a>(&'a Value);

impl Serialize for Scrubbed<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Some(results) = self.0.downcast::<ResultSet>() {
            return out.collect_seq(results.iter().map(|it| scrub_failures(&it.to_data())));
        }
        match self.0 {
            Value::Array(items) => out.collect_seq(items.iter().map(Scrubbed)),
            Value::Map(map) if !is_failure(map) => {
                out.collect_map(map.iter().map(|(key, member)| (key, Scrubbed(member))))
            }
            other => scrub_failures(other).serialize(out),
        }
    }
}

/// Passes on whole lines, as a name with a password must not be cut in two.
struct Pieces {
    held: Vec<u8>,
    /// False once the reader has stopped reading. The rest is then queued without a wait.
    is_read: bool,
}

impl Pieces {
    fn pass_on(&mut self) {
        let piece = String::from_utf8_lossy(&self.held).into_owned();
        self.held.clear();
        self.is_read = self.is_read && terminal::catch_up();
        text::out(&text::escape_controls_in_json(piece));
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.held.extend_from_slice(bytes);
        if self.held.len() > PIECE && bytes.ends_with(b"\n") {
            self.pass_on();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
