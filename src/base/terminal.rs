//! The person at the terminal: output, questions, and a status line that the next output replaces.
//!
//! One thread does all the writing, in order. So a reader that stops reading holds up no timeout
//! and no interrupt.

use std::collections::VecDeque;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::{Condvar, Mutex, Once};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::secret;

/// With this many bytes unwritten, steps that stream their output wait.
const BACKLOG: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Outlet {
    Stdout,
    Stderr,
    /// A line on stderr that the next output replaces. It must fit the width, and hold no control
    /// character.
    Status,
}

struct Queue {
    texts: VecDeque<(Outlet, String)>,
    /// The bytes of those texts, and of the one that is being written.
    size: usize,
    failure: Option<std::io::Error>,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    texts: VecDeque::new(),
    size: 0,
    failure: None,
});
static CHANGED: Condvar = Condvar::new();
static ASKING: Mutex<()> = Mutex::new(());

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal()
}

/// The columns of stderr, if it is a terminal on which a line can be redrawn.
pub fn width() -> Option<usize> {
    let stderr = std::io::stderr();
    let has_capable_term = std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    if !stderr.is_terminal() || !has_capable_term {
        return None;
    }
    match terminal_size::terminal_size_of(stderr) {
        Some((columns, _)) => Some(columns.0.into()),
        None => Some(80),
    }
}

/// Queues a text for the writing thread, and returns at once.
pub fn print(outlet: Outlet, text: String) {
    static WRITER: Once = Once::new();
    if text.is_empty() {
        return;
    }
    // A status line would overwrite a question that waits for its answer.
    if outlet == Outlet::Status && ASKING.try_lock().is_err() {
        return;
    }
    WRITER.call_once(|| {
        std::thread::spawn(write_for_ever);
    });
    let mut queue = QUEUE.locked();
    queue.size += text.len();
    queue.texts.push_back((outlet, text));
    CHANGED.notify_all();
}

/// Waits for the next text in the queue.
fn next_text() -> Option<(Outlet, String)> {
    let waited = CHANGED.wait_while(QUEUE.locked(), |queue| queue.texts.is_empty());
    waited.ok()?.texts.pop_front()
}

fn write_for_ever() {
    let mut shows_status = false;
    while let Some((outlet, text)) = next_text() {
        if shows_status && outlet != Outlet::Status {
            let _ = std::io::stderr().write_all(b"\r\x1b[K");
        }
        shows_status = outlet == Outlet::Status;
        let written = match outlet {
            Outlet::Stdout => anstream::stdout()
                .write_all(text.as_bytes())
                .and_then(|()| std::io::stdout().flush()),
            Outlet::Stderr => anstream::stderr().write_all(text.as_bytes()),
            Outlet::Status => std::io::stderr().write_all(format!("\r{text}\x1b[K").as_bytes()),
        };
        let mut queue = QUEUE.locked();
        // A closed pipe is no error: the reader has seen enough.
        if let Err(error) = written
            && outlet == Outlet::Stdout
            && error.kind() != ErrorKind::BrokenPipe
        {
            queue.failure.get_or_insert(error);
        }
        queue.size -= text.len();
        CHANGED.notify_all();
    }
}

pub fn is_behind() -> bool {
    QUEUE.locked().size > BACKLOG
}

/// Waits until the writer is no longer behind. Returns false if the reader takes nothing for some
/// seconds.
pub fn catch_up() -> bool {
    let mut queue = QUEUE.locked();
    while queue.size > BACKLOG {
        match CHANGED.wait_timeout(queue, Duration::from_secs(2)) {
            Ok((next, wait)) if !wait.timed_out() => queue = next,
            _ => return false,
        }
    }
    true
}

/// Waits until all is written. Once `is_interrupted` holds, it gives up on a reader that takes
/// nothing for a second.
pub fn flush(is_interrupted: impl Fn() -> bool) -> Result<()> {
    let mut queue = QUEUE.locked();
    while queue.size > 0 {
        let Ok((next, wait)) = CHANGED.wait_timeout(queue, Duration::from_secs(1)) else {
            return Ok(());
        };
        queue = next;
        if wait.timed_out() && is_interrupted() {
            break;
        }
    }
    match &queue.failure {
        Some(error) => Err(output_error(error)),
        None => Ok(()),
    }
}

/// Writes bytes to stdout exactly as they are, after all that is queued. `print` strips escape
/// sequences from what goes to a file or a pipe.
pub fn write_bytes(bytes: &[u8]) -> Result<()> {
    flush(|| false)?;
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(output_error(&error)),
        _ => Ok(()),
    }
}

fn output_error(error: &std::io::Error) -> Error {
    Error::new(
        "keelbolt/output-error",
        format!("cannot write to stdout: {error}"),
    )
}

/// Asks a question on stderr, and reads a line. A secret answer is not echoed, and is kept out of
/// logs.
pub fn ask(question: &str, is_secret: bool) -> Result<String> {
    let failed = |why: String| {
        let subject = question.trim_end_matches([':', ' ']);
        Error::new(
            "bolt/no-tty-error",
            format!("cannot ask '{subject}': {why}"),
        )
    };
    if !is_interactive() {
        return Err(failed("there is no terminal".into()));
    }
    let _turn = ASKING.locked();
    print(Outlet::Stderr, secret::scrub(question));
    flush(|| false)?;
    let answer = if is_secret {
        rpassword::read_password().inspect(|answer| secret::remember(answer))
    } else {
        let line = std::io::stdin().lines().next();
        line.unwrap_or_else(|| Err(ErrorKind::UnexpectedEof.into()))
    };
    answer.map_err(|error| failed(error.to_string()))
}
