//! The file that `RevokedHostKeys` names: a list of public keys, or a KRL.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use russh::keys::{PublicKey, PublicKeyOrCertificate};

/// Whether `file` revokes what the host presents. As in OpenSSH, a file that cannot be read is an
/// error, and so lets no host through.
pub fn is_revoked(file: &Path, presented: &PublicKeyOrCertificate) -> Result<bool, String> {
    let content = std::fs::read(file).map_err(|error| error.to_string())?;
    let (text, keys) = match presented {
        PublicKeyOrCertificate::PublicKey { key, .. } => (key.to_openssh(), vec![key.key_data()]),
        PublicKeyOrCertificate::Certificate(it) => {
            (it.to_openssh(), vec![it.public_key(), it.signature_key()])
        }
    };
    if content.starts_with(b"SSHKRL\n") {
        let text = text.map_err(|error| error.to_string())?;
        return ask_keygen(file, &text).map_err(|error| format!("a KRL needs ssh-keygen: {error}"));
    }
    let content = String::from_utf8_lossy(&content);
    let lines = content.trim_start_matches('\u{feff}').lines();
    for (number, line) in (1..).zip(lines.map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let listed = PublicKey::from_openssh(line)
            .map_err(|_| format!("line {number} is not a public key"))?;
        if keys.contains(&listed.key_data()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Asks ssh-keygen whether the KRL in `file` revokes `key`.
fn ask_keygen(file: &Path, key: &str) -> std::io::Result<bool> {
    let mut command = Command::new("ssh-keygen");
    command
        .arg("-Qf")
        .arg(file)
        .arg("/dev/stdin")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    if let Some(mut input) = child.stdin.take() {
        writeln!(input, "{key}")?;
    }
    let answer = child.wait_with_output()?;
    let is_revoked = answer.stdout.trim_ascii_end().ends_with(b"REVOKED");
    if !is_revoked && !answer.status.success() {
        let why = String::from_utf8_lossy(answer.stderr.trim_ascii());
        return Err(std::io::Error::other(why));
    }
    Ok(is_revoked)
}
