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
    /// Why it cannot be used.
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
        self.0
            .lock()
            .await
            .entry(source.clone())
            .or_insert_with(|| read(source))
            .clone()
    }

    /// Asks for the passphrase, if that has not been done yet.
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
    let text = text.map(|text| pki::tidy(&text));
    match text.map(|text| (decode_secret_key(&text, None), text)) {
        Ok((Ok(key), _)) => Key::Ready(Arc::new(key)),
        Ok((Err(russh::keys::Error::KeyIsEncrypted), text)) => Key::Encrypted(text),
        Ok((Err(_), text)) if text.contains("ENCRYPTED") => Key::Encrypted(text),
        Ok((Err(error), _)) => Key::Unusable(format!(
            "{source} is not a private key that can be used ({error})"
        )),
        Err(error) => Key::Unusable(error.to_string()),
    }
}

/// Asks as ssh does: at the terminal, or through `SSH_ASKPASS` where there is none or that is required.
fn decrypt(name: &str, text: &str) -> Key {
    let question = format!("Passphrase for {name}: ");
    let required =
        std::env::var("SSH_ASKPASS_REQUIRE").is_ok_and(|how| how == "force" || how == "prefer");
    let passphrase =
        match std::env::var_os("SSH_ASKPASS").filter(|_| required || !terminal::is_interactive()) {
            Some(program) => {
                let answer = std::process::Command::new(program)
                    .arg(&question)
                    .output()
                    .ok();
                answer.map(|answer| {
                    String::from_utf8_lossy(&answer.stdout)
                        .trim_end_matches(['\r', '\n'])
                        .to_owned()
                })
            }
            None => terminal::ask(&question, true).ok(),
        };
    match passphrase.map(|passphrase| decode_secret_key(text, Some(&passphrase))) {
        Some(Ok(key)) => Key::Ready(Arc::new(key)),
        Some(Err(_)) => Key::Unusable(format!("the passphrase for {name} is wrong")),
        None => Key::Unusable(format!(
            "{name} is encrypted, and there is no terminal to ask at; add it to ssh-agent"
        )),
    }
}
