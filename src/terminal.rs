//! The person at the terminal: questions, and a status line that the next output replaces.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::lock::Locked;

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal()
}

static ASKING: Mutex<()> = Mutex::new(());
/// Whether the cursor's line holds a status.
static STATUS: Mutex<bool> = Mutex::new(false);

/// The columns of stderr, if it is a terminal on which a line can be redrawn.
pub fn width() -> Option<usize> {
    let stderr = std::io::stderr();
    let is_able = stderr.is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    is_able.then(|| terminal_size::terminal_size_of(stderr).map_or(80, |(columns, _)| columns.0.into()))
}

/// It must fit the width, and hold no control character.
pub fn show_status(line: &str) {
    if let Ok(_no_question) = ASKING.try_lock() {
        let mut shown = STATUS.locked();
        *shown = std::io::stderr().write_all(format!("\r{line}\x1b[K").as_bytes()).is_ok();
    }
}

/// Takes the status away, and prints in its place.
pub fn above_status(print: impl FnOnce()) {
    let mut shown = STATUS.locked();
    if std::mem::take(&mut *shown) {
        let _ = std::io::stderr().write_all(b"\r\x1b[K");
    }
    print();
}

/// The question goes to stderr. A secret answer is not echoed, and is kept out of logs.
pub fn ask(question: &str, secret: bool) -> Result<String> {
    let failed = |why: String| {
        Error::new("bolt/no-tty-error", format!("cannot ask '{}': {why}", question.trim_end_matches([':', ' '])))
    };
    if !is_interactive() {
        return Err(failed("there is no terminal".into()));
    }
    let _turn = ASKING.locked();
    above_status(|| drop(write!(std::io::stderr(), "{question}")));
    let answer = match secret {
        true => rpassword::read_password().inspect(|answer| crate::value::secret::remember(answer)),
        false => std::io::stdin().lines().next().unwrap_or_else(|| Err(std::io::ErrorKind::UnexpectedEof.into())),
    };
    answer.map_err(|error| failed(error.to_string()))
}
