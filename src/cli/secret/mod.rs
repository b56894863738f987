//! `secret createkeys`, `secret encrypt` and `secret decrypt`.

mod edit;
mod keys;
mod rekey;

use std::io::{IsTerminal, Write};
use std::path::Path;

use super::Ending;
use super::app::App;
use super::grammar::{Secret, SecretAction};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::terminal;
use crate::base::value::binary::Binary;
use crate::base::value::{Value, map, secret};
use crate::engine::plugin::Hook;
use crate::engine::report::text;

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
            SecretAction::Edit { .. } | SecretAction::Rekey if command.plugin != "pkcs7" => {
                return Err(Error::usage("only the pkcs7 plugin edits and rekeys files"));
            }
            SecretAction::Edit { file } => return self.edit_secrets(file),
            SecretAction::Rekey => return self.rekey(),
        };
        let is_binary = options.values().any(|it| Binary::bytes_of(it).is_some());
        if is_binary && (hook != Hook::Encrypt || command.plugin != "pkcs7") {
            return Err(Error::usage(
                "the input must be text; only the pkcs7 plugin encrypts binary data",
            ));
        }
        let answer = self.plugins.call(&command.plugin, hook, options)?;
        if let Some(bytes) = Binary::bytes_of(&answer)
            && !self.reporter.json
        {
            write_binary(bytes)?;
            return Ok(Ending::Success);
        }
        self.print(answer.reveal(), |answer| {
            answer
                .items()
                .iter()
                .map(|line| format!("{line}\n"))
                .collect()
        });
        Ok(Ending::Success)
    }
}

/// Returns the word itself, or for `-` what is typed or piped in.
fn read_secret(word: &str) -> Result<Value> {
    let secret = match word {
        "-" if terminal::is_interactive() => terminal::ask("Text: ", true)?.into(),
        "-" => read_piped()?,
        word => word.into(),
    };
    secret::remember_all(&secret);
    Ok(secret)
}

/// Returns piped text without its last line ending, and binary data as it is.
fn read_piped() -> Result<Value> {
    let name = Path::new("stdin");
    let bytes = files::read_bytes_from(std::io::stdin(), name)?;
    // PowerShell pipes text as UTF-16, which is refused below.
    if str::from_utf8(&bytes).is_err() && !files::is_utf16(&bytes) {
        text::err("note: the input is not UTF-8, so it is taken as binary data, byte for byte\n");
        return Ok(Value::object(Binary(bytes)));
    }
    let piped = files::to_text(bytes, name)?;
    let line = piped.strip_suffix("\r\n").or(piped.strip_suffix('\n'));
    Ok(line.unwrap_or(&piped).into())
}

fn write_binary(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();
    if stdout.is_terminal() {
        let refusal = Error::usage("the secret is binary data, which a terminal cannot show");
        return Err(refusal.hint("send it to a file, with > FILE"));
    }
    let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
    written.map_err(|error| Error::file("stdout", error))
}
