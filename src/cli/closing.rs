//! What ends a run on stderr: its timings, a table of its hosts, and the command that retries its failures.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::atomic::Ordering;

use super::app::App;
use crate::base::mutex::Locked;
use crate::base::value::secret::scrub;
use crate::engine::inventory::uri::without_password;
use crate::engine::report::text::{self, escape_controls};

const SELECTING: [&str; 4] = ["-t", "--targets", "--rerun", "--where"];
/// Their values are free text, and may be secrets that nothing has marked.
const FREE_TEXT: [&str; 3] = ["--env-var", "--set", "--params"];

impl App {
    pub fn close_report(&self, arguments: &[OsString], status: u8) {
        let (reporter, at_terminal) = (&self.reporter, std::io::stderr().is_terminal());
        reporter
            .timings
            .iter()
            .for_each(|timings| text::err(&timings.draw()));
        let tally = reporter.tally.locked();
        if self.executor.was_interrupted() {
            text::err(&tally.ledger());
        } else if tally.host_count() > 0
            && (reporter.in_plan || (at_terminal && tally.host_count() > 1))
        {
            text::err(&tally.table(self.flags.run.noop));
        }
        let only_failures = self.can_retry_failures.load(Ordering::Relaxed);
        if only_failures || (tally.has_failures() && ![0, 2].contains(&status)) {
            let lead = if only_failures {
                "To retry the failures"
            } else {
                "To retry"
            };
            text::err(&escape_controls(&format!(
                "{lead}: {}\n",
                retry(arguments, only_failures, at_terminal)
            )));
        }
    }
}

/// It never holds a password. Outside a terminal it is likely to be logged, so free text is left out too.
fn retry(arguments: &[OsString], only_failures: bool, at_terminal: bool) -> String {
    let mut given = arguments
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned());
    let mut words = vec!["keelbolt".to_owned()];
    while let Some(word) = given.next() {
        let (flag, joined) = match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => (flag, Some(value)),
            _ if word.len() > 2 && (word.starts_with("-t") || word.starts_with("-p")) => {
                (&word[..2], Some(&word[2..]))
            }
            _ => (word.as_str(), None),
        };
        let mut value = || {
            joined
                .map(str::to_owned)
                .or_else(|| given.next())
                .unwrap_or_default()
        };
        match flag {
            "--" => words.extend([word.clone()].into_iter().chain(given.by_ref())),
            "-p" | "--password" | "--sudo-password" => {
                value();
                words.push(
                    if flag == "--sudo-password" {
                        "--sudo-password-prompt"
                    } else {
                        "--password-prompt"
                    }
                    .into(),
                );
            }
            _ if SELECTING.contains(&flag) => {
                let shown: Vec<String> = value().split(',').map(without_password).collect();
                words.extend(
                    [flag.to_owned(), shown.join(",")]
                        .into_iter()
                        .filter(|_| !only_failures),
                );
            }
            _ if FREE_TEXT.contains(&flag) && !at_terminal => {
                let name = value()
                    .split_once('=')
                    .filter(|_| flag != "--params")
                    .map(|(name, _)| format!("{name}="));
                words.extend([flag.to_owned(), name.unwrap_or_default() + "..."]);
            }
            _ => words.push(word.clone()),
        }
    }
    let end = words
        .iter()
        .position(|word| word == "--")
        .unwrap_or(words.len());
    words.splice(
        end..end,
        ["--rerun".to_owned(), "failure".to_owned()]
            .into_iter()
            .filter(|_| only_failures),
    );
    let quoted = |word: &String| {
        let word = scrub(word);
        let is_plain = !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-./:,+=@%".contains(c));
        if is_plain {
            word
        } else {
            crate::engine::transport::quote::quote(&word)
        }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
