//! What ends a run on stderr: its timings, a table of its hosts, and the command that retries its
//! failures.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::atomic::Ordering;

use super::app::App;
use super::{CHANGED, SUCCESS};
use crate::base::mutex::Locked;
use crate::base::value::secret::{is_secret_name, scrub};
use crate::engine::inventory::uri::without_password;
use crate::engine::report::text::{self, escape_controls};
use crate::engine::transport::quote::quote;

/// The flags that choose targets.
const SELECTING: [&str; 4] = ["-t", "--targets", "--rerun", "--where"];
/// The flags whose values are free text, and so may be secrets that nothing has marked.
const FREE_TEXT: [&str; 3] = ["--env-var", "--set", "--params"];

impl App {
    pub fn close_report(&self, arguments: &[OsString], status: u8) {
        let reporter = &self.reporter;
        let at_terminal = std::io::stderr().is_terminal();
        if let Some(timings) = &reporter.timings {
            text::err(&timings.draw());
        }
        let tally = reporter.tally.locked();
        let wants_table = reporter.in_plan || (at_terminal && tally.host_count() > 1);
        if self.executor.was_interrupted() {
            text::err(&tally.ledger());
        } else if tally.host_count() > 0 && wants_table {
            text::err(&tally.table(self.flags.run.noop));
        }
        if self.can_retry_failures.load(Ordering::Relaxed) {
            let command = retry_command(arguments, true, at_terminal);
            text::err(&escape_controls(&format!(
                "To retry the failures: {command}\n"
            )));
        } else if tally.has_failures() && !matches!(status, SUCCESS | CHANGED) {
            let command = retry_command(arguments, false, at_terminal);
            text::err(&escape_controls(&format!("To retry: {command}\n")));
        }
    }
}

/// Writes the command line again, without its passwords. Outside a terminal the line is likely to
/// be logged, so free text is left out too.
fn retry_command(arguments: &[OsString], only_failures: bool, at_terminal: bool) -> String {
    let mut given = arguments
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned());
    let mut words = vec!["keelbolt".to_owned()];
    while let Some(word) = given.next() {
        let (flag, attached) = split_flag(&word);
        let mut take_value = || match attached {
            Some(value) => value.to_owned(),
            None => given.next().unwrap_or_default(),
        };
        match flag {
            "--" => {
                words.push(word.clone());
                words.extend(given.by_ref());
            }
            "-p" | "--password" => {
                take_value();
                words.push("--password-prompt".into());
            }
            "--sudo-password" => {
                take_value();
                words.push("--sudo-password-prompt".into());
            }
            _ if SELECTING.contains(&flag) => {
                let names: Vec<String> = take_value().split(',').map(without_password).collect();
                if !only_failures {
                    words.extend([flag.to_owned(), names.join(",")]);
                }
            }
            _ if FREE_TEXT.contains(&flag) && !at_terminal => {
                let shown = match take_value().split_once('=') {
                    Some((name, value)) if flag == "--set" && is_harmless(name, value) => {
                        format!("{name}={value}")
                    }
                    Some((name, _)) if flag != "--params" => format!("{name}=..."),
                    _ => "...".to_owned(),
                };
                words.extend([flag.to_owned(), shown]);
            }
            _ => words.push(word.clone()),
        }
    }
    if only_failures {
        let separator = words.iter().position(|word| word == "--");
        let end = separator.unwrap_or(words.len());
        words.splice(end..end, ["--rerun".to_owned(), "failure".to_owned()]);
    }
    let words: Vec<String> = words
        .iter()
        .map(|word| quote_if_needed(scrub(word)))
        .collect();
    words.join(" ")
}

/// Whether a setting's value is only a switch or a small number, such as a timeout or a port.
fn is_harmless(name: &str, value: &str) -> bool {
    let is_plain = value.parse::<bool>().is_ok() || value.parse::<u16>().is_ok();
    is_plain && !is_secret_name(name) && !name.ends_with("pin")
}

/// Splits `--flag=VALUE`, `-tVALUE` and `-pVALUE`. Any other word has no value attached.
fn split_flag(word: &str) -> (&str, Option<&str>) {
    if word.starts_with("--")
        && let Some((flag, value)) = word.split_once('=')
    {
        return (flag, Some(value));
    }
    if word.len() > 2 && (word.starts_with("-t") || word.starts_with("-p")) {
        return (&word[..2], Some(&word[2..]));
    }
    (word, None)
}

fn quote_if_needed(word: String) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+=@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word;
    }
    quote(&word)
}
