//! The file that `RevokedHostKeys` names: a list of public keys, or a KRL.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use russh::keys::{PublicKey, PublicKeyOrCertificate};

/// As in OpenSSH, a file that cannot be read lets no host through.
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
    for (number, line) in (1..).zip(
        content
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim),
    ) {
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
    child
        .stdin
        .take()
        .map_or(Ok(()), |mut input| writeln!(input, "{key}"))?;
    let answer = child.wait_with_output()?;
    match (
        answer.status.success(),
        answer.stdout.trim_ascii_end().ends_with(b"REVOKED"),
    ) {
        (false, false) => Err(std::io::Error::other(String::from_utf8_lossy(
            answer.stderr.trim_ascii(),
        ))),
        (_, is_revoked) => Ok(is_revoked),
    }
}
