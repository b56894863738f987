//! Private keys, each read and decrypted once however many hosts use it.

use std::collections::HashMap;
use std::sync::Arc;

use russh::keys::{PrivateKey, decode_secret_key};
use tokio::sync::Mutex;

use super::endpoint::KeySource;
use crate::base::files;
use crate::base::pki;
use crate::base::terminal;

#[derive(Clone)]
pub enum Key {
    Ready(Arc<PrivateKey>),
    /// The file's text.
    Encrypted(String),
    /// Why the key cannot be used.
    Unusable(String),
}

#[derive(Default)]
pub struct Keyring(Mutex<HashMap<KeySource, Key>>);

impl std::fmt::Display for KeySource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            KeySource::File(path) => path.display().fmt(f),
            KeySource::Text(_) => f.write_str("key-data"),
        }
    }
}

impl Keyring {
    pub async fn get(&self, source: &KeySource) -> Key {
        let mut keys = self.0.lock().await;
        keys.entry(source.clone())
            .or_insert_with(|| read(source))
            .clone()
    }

    /// Returns the key, and first asks for its passphrase if it is still encrypted.
    pub async fn unlock(&self, source: &KeySource) -> Key {
        let mut keys = self.0.lock().await;
        let key = keys.entry(source.clone()).or_insert_with(|| read(source));
        if let Key::Encrypted(text) = key.clone() {
            let name = source.to_string();
            let asked = tokio::task::spawn_blocking(move || decrypt(&name, &text)).await;
            *key = asked.unwrap_or_else(|error| Key::Unusable(error.to_string()));
        }
        key.clone()
    }
}

fn read(source: &KeySource) -> Key {
    let text = match source {
        KeySource::File(path) => files::read_text(path),
        KeySource::Text(text) => Ok(text.clone()),
    };
    let text = match text {
        Ok(text) => pki::tidy(&text),
        Err(error) => return Key::Unusable(error.to_string()),
    };
    match decode_secret_key(&text, None) {
        Ok(key) => Key::Ready(Arc::new(key)),
        Err(russh::keys::Error::KeyIsEncrypted) => Key::Encrypted(text),
        Err(_) if text.contains("ENCRYPTED") => Key::Encrypted(text),
        Err(error) => Key::Unusable(format!(
            "{source} is not a private key that can be used ({error})"
        )),
    }
}

fn decrypt(name: &str, text: &str) -> Key {
    let Some(passphrase) = ask_passphrase(name) else {
        return Key::Unusable(format!(
            "{name} is encrypted, and there is no terminal to ask at; add it to ssh-agent"
        ));
    };
    match decode_secret_key(text, Some(&passphrase)) {
        Ok(key) => Key::Ready(Arc::new(key)),
        Err(_) => Key::Unusable(format!("the passphrase for {name} is wrong")),
    }
}

/// Asks as ssh does: at the terminal, or through `SSH_ASKPASS` if that is required or there is no
/// terminal.
fn ask_passphrase(name: &str) -> Option<String> {
    let question = format!("Passphrase for {name}: ");
    let required =
        std::env::var("SSH_ASKPASS_REQUIRE").is_ok_and(|how| how == "force" || how == "prefer");
    if let Some(program) = std::env::var_os("SSH_ASKPASS")
        && (required || !terminal::is_interactive())
    {
        let output = std::process::Command::new(program)
            .arg(&question)
            .output()
            .ok()?;
        let answer = String::from_utf8_lossy(&output.stdout);
        return Some(answer.trim_end_matches(['\r', '\n']).to_owned());
    }
    terminal::ask(&question, true).ok()
}
