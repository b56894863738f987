//! `secret createkeys`, `secret encrypt` and `secret decrypt`.

use std::path::Path;

use super::Ending;
use super::app::App;
use super::grammar::{Secret, SecretAction};
use crate::base::error::Result;
use crate::base::files;
use crate::base::terminal;
use crate::base::value::{map, secret};
use crate::engine::plugin::Hook;

impl App {
    pub fn secret(&self, command: &Secret) -> Result<Ending> {
        let (hook, options) = match &command.action {
            SecretAction::Createkeys { force } => (Hook::CreateKeys, map! { "force" => *force }),
            SecretAction::Encrypt { text } => (
                Hook::Encrypt,
                map! { "plaintext_value" => read_secret(text)? },
            ),
            SecretAction::Decrypt { text } => (
                Hook::Decrypt,
                map! { "encrypted_value" => read_secret(text)? },
            ),
        };
        let answer = self.plugins.call(&command.plugin, hook, options)?;
        self.print(answer, |answer| {
            answer
                .items()
                .iter()
                .map(|line| format!("{line}\n"))
                .collect()
        });
        Ok(Ending::Success)
    }
}

/// Returns the word itself, or for `-` what is typed or piped in, without its last line ending.
fn read_secret(word: &str) -> Result<String> {
    let text = match word {
        "-" if terminal::is_interactive() => terminal::ask("Text: ", true)?,
        "-" => {
            let piped = files::read_from(std::io::stdin(), Path::new("stdin"))?;
            piped
                .strip_suffix("\r\n")
                .or(piped.strip_suffix('\n'))
                .unwrap_or(&piped)
                .to_owned()
        }
        word => word.to_owned(),
    };
    secret::remember(&text);
    Ok(text)
}
