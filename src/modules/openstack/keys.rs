//! The SSH keys with which we log in to the servers.

use std::path::Path;

use russh::keys::{PrivateKey, decode_secret_key};

use super::settings::{PRIVATE_KEY_LABEL, Settings};
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::base::{files, pki};

/// `agent_key_private`, as the SSH option `private-key` takes it. If it is unset, SSH's own keys
/// and the agent are tried.
pub fn private_key(settings: &Settings, project: &Path) -> Value {
    match &settings.agent_key_private {
        Some(text) if text.contains(PRIVATE_KEY_LABEL) => map! { "key-data" => text }.into(),
        Some(path) => files::expand(path, project).as_path().into(),
        None => Value::Null,
    }
}

/// The lines of a new server's `authorized_keys`: `agent_key_public`, or else the public half of
/// `agent_key_private`. `will_log_in` says whether this run needs the two to match.
pub fn authorized_keys(
    settings: &Settings,
    project: &Path,
    will_log_in: bool,
) -> Result<Vec<String>> {
    let mut public_half = None;
    if will_log_in || settings.agent_key_public.is_none() {
        public_half = read_public_half(settings, project)?;
    }
    let Some(given) = settings.agent_key_public.as_ref().or(public_half.as_ref()) else {
        return Err(bad_public_key(settings, "it is not set")
            .hint("give the key, or a file such as ~/.ssh/id_ed25519.pub"));
    };
    let text = text_or_file(settings, project, given)?;
    if text.contains(PRIVATE_KEY_LABEL) {
        return Err(bad_public_key(settings, "it is a private key")
            .hint("give its public half, the .pub file"));
    }

    let mut lines: Vec<String> = text.lines().map(|line| line.trim().to_owned()).collect();
    lines.retain(|line| !line.is_empty() && !line.starts_with('#'));
    if lines.is_empty() || lines.iter().any(|line| key_data(line).is_none()) {
        let why = "each line should be a public key, such as 'ssh-ed25519 AAAA...'";
        return Err(bad_public_key(settings, why));
    }
    if let Some(own) = &public_half
        && !lines.iter().any(|line| key_data(line) == key_data(own))
    {
        let why =
            "it is not the public half of openstack::agent_key_private, so no login would work";
        return Err(bad_public_key(settings, why));
    }
    Ok(lines)
}

fn bad_public_key(settings: &Settings, why: &str) -> Error {
    settings.origins.problem("agent_key_public", why)
}

/// The text itself if it looks like keys, and otherwise the content of the file that it names.
fn text_or_file(settings: &Settings, project: &Path, given: &str) -> Result<String> {
    if given.contains(PRIVATE_KEY_LABEL) || given.contains('\n') || key_data(given).is_some() {
        return Ok(given.to_owned());
    }
    files::read_text(&files::expand(given, project)).map_err(|why| {
        let why = format!("it is neither a public key nor a file that holds one: {why}");
        bad_public_key(settings, &why)
    })
}

/// The base64 in a public key's line. `None` if the line is not a public key.
fn key_data(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    let algorithm = words.next()?;
    let prefixes = ["ssh-", "ecdsa-", "sk-"];
    if !prefixes.iter().any(|prefix| algorithm.starts_with(prefix)) {
        return None;
    }
    words.next()
}

/// The public half of `agent_key_private`. `None` if that is unset, or a passphrase hides the half.
fn read_public_half(settings: &Settings, project: &Path) -> Result<Option<String>> {
    let problem = |why: String| settings.origins.problem("agent_key_private", why);
    let text = match private_key(settings, project) {
        Value::Null => return Ok(None),
        Value::String(path) => {
            files::read_text(Path::new(&path)).map_err(|why| problem(why.to_string()))?
        }
        inline => inline.get("key-data").to_string(),
    };
    let text = pki::tidy(&text);
    // OpenSSH's own format shows the public half even when the key has a passphrase.
    let key = PrivateKey::from_openssh(&text).or_else(|_| decode_secret_key(&text, None));
    match key {
        Ok(key) => Ok(key.public_key().to_openssh().ok()),
        Err(_) if text.contains("ENCRYPTED") => Ok(None),
        Err(_) => Err(problem("it is not a private key that can be used".into())),
    }
}
