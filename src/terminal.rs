//! Questions for the person at the terminal.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::lock::Locked;

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal()
}

/// The question goes to stderr. A secret answer is not echoed, and is kept out of logs.
pub fn ask(question: &str, secret: bool) -> Result<String> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let failed = |why: String| {
        Error::new("bolt/no-tty-error", format!("cannot ask '{}': {why}", question.trim_end_matches([':', ' '])))
    };
    if !is_interactive() {
        return Err(failed("there is no terminal".into()));
    }
    let _turn = ONE_AT_A_TIME.locked();
    let _ = write!(std::io::stderr(), "{question}");
    let answer = match secret {
        true => rpassword::read_password().inspect(|answer| crate::value::secret::remember(answer)),
        false => std::io::stdin().lines().next().unwrap_or_else(|| Err(std::io::ErrorKind::UnexpectedEof.into())),
    };
    answer.map_err(|error| failed(error.to_string()))
}
