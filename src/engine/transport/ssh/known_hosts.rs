//! Decides whether a host's key is trusted. russh's own matcher accepts revoked keys and misses wildcards.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::config::read_as_ssh_does;
use super::endpoint::{Checking, Endpoint};
use super::pattern::list_matches;
use super::revoked::is_revoked;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::engine::transport::connect_error;

/// Where a key is listed if the target itself names it.
const GIVEN: &str = "its host-key";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Host,
    Authority,
    Revoked,
}

struct Entry {
    role: Role,
    names: String,
    key: String,
    line: usize,
}

#[derive(Default)]
struct File {
    entries: Vec<Entry>,
    /// The entries of each plain name, so that a long file costs each host little.
    plain: HashMap<String, Vec<usize>>,
    /// The entries with hashes or patterns.
    others: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct KnownHosts(Arc<Mutex<Memory>>);

#[derive(Default)]
struct Memory {
    files: HashMap<PathBuf, File>,
    /// The keys that this run took on trust, by name.
    accepted: HashMap<String, KeyData>,
}

/// What the files say of one host.
#[derive(Clone)]
pub struct Trust {
    /// Each key, its role, and the `file:line` that lists it.
    keys: Vec<(KeyData, Role, String)>,
    checking: Checking,
    host: String,
    name: String,
    own_file: Option<PathBuf>,
    revoked_keys: Option<PathBuf>,
    known_hosts: KnownHosts,
}

impl KnownHosts {
    pub fn trust(&self, endpoint: &Endpoint) -> Result<Trust> {
        let host = endpoint.key_name.clone();
        let name = if endpoint.key_port == 22 {
            host.clone()
        } else {
            format!("[{host}]:{}", endpoint.key_port)
        };
        let files = if endpoint.checking == Checking::Off {
            &[][..]
        } else {
            &endpoint.known_hosts
        };
        let mut keys = self.listed(files, &name);
        if name != host {
            // As OpenSSH does, fall back to the name without its port. A revocation there always counts.
            let unlisted = keys.iter().all(|(_, role, _)| *role == Role::Revoked);
            keys.extend(
                self.listed(files, &host)
                    .into_iter()
                    .filter(|(_, role, _)| match role {
                        Role::Host => unlisted && endpoint.checking != Checking::AcceptNew,
                        Role::Authority => unlisted,
                        Role::Revoked => true,
                    }),
            );
        }
        if let Some(text) = &endpoint.host_key {
            let key = PublicKey::from_openssh(text.trim()).map_err(|_| {
                connect_error(
                    "HOST_KEY_ERROR",
                    format!("the host-key of {name} is not a public key"),
                )
                .hint("it looks like 'ssh-ed25519 AAAA...'")
            })?;
            // A private address is used over and over, so the files may know another host by it.
            keys.retain(|(_, role, _)| *role == Role::Revoked);
            keys.push((key.key_data().clone(), Role::Host, GIVEN.into()));
        }
        let (own_file, known_hosts) = (endpoint.own_known_hosts.clone(), self.clone());
        Ok(Trust {
            keys,
            checking: endpoint.checking,
            host,
            name,
            own_file,
            revoked_keys: endpoint.revoked_keys.clone(),
            known_hosts,
        })
    }

    fn listed(&self, paths: &[PathBuf], name: &str) -> Vec<(KeyData, Role, String)> {
        let mut keys = Vec::new();
        for path in paths {
            let files = &mut self.0.locked().files;
            if !files.contains_key(path) {
                files.insert(path.clone(), read(path));
            }
            let file = &files[path];
            let patterned = file
                .others
                .iter()
                .filter(|at| names_match(&file.entries[**at].names, name));
            for entry in file
                .plain
                .get(name)
                .into_iter()
                .flatten()
                .chain(patterned)
                .map(|at| &file.entries[*at])
            {
                let key = russh::keys::parse_public_key_base64(&entry.key).ok();
                keys.extend(key.map(|key| {
                    (
                        key.key_data().clone(),
                        entry.role,
                        format!("{}:{}", path.display(), entry.line),
                    )
                }));
            }
        }
        keys
    }
}

fn read(path: &Path) -> File {
    let mut file = File::default();
    let text = if path.is_file() {
        read_as_ssh_does(path)
    } else {
        String::new()
    };
    for (line, text) in (1..).zip(text.lines()) {
        let (role, names, key) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["@cert-authority", names, _, key, ..] => (Role::Authority, names, key),
            ["@revoked", names, _, key, ..] => (Role::Revoked, names, key),
            [names, _, key, ..] if !names.starts_with(['#', '@']) => (Role::Host, names, key),
            _ => continue,
        };
        if names.contains(['|', '*', '?', '!']) {
            file.others.push(file.entries.len());
        } else {
            names.split(',').for_each(|name| {
                file.plain
                    .entry(name.to_lowercase())
                    .or_default()
                    .push(file.entries.len())
            });
        }
        file.entries.push(Entry {
            role,
            names: names.to_owned(),
            key: key.to_owned(),
            line,
        });
    }
    file
}

fn names_match(names: &str, name: &str) -> bool {
    let Some((salt, hash)) = names
        .strip_prefix("|1|")
        .and_then(|rest| rest.split_once('|'))
    else {
        return list_matches(names.split(','), name);
    };
    let (Ok(salt), Ok(hash)) = (BASE64_STANDARD.decode(salt), BASE64_STANDARD.decode(hash)) else {
        return false;
    };
    hmac::verify(
        &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt),
        name.as_bytes(),
        &hash,
    )
    .is_ok()
}

impl Trust {
    fn with_role(&self, wanted: Role) -> impl Iterator<Item = (&KeyData, &String)> {
        self.keys
            .iter()
            .filter(move |(_, role, _)| *role == wanted)
            .map(|(key, _, place)| (key, place))
    }

    pub fn has_authority(&self) -> bool {
        self.with_role(Role::Authority).next().is_some()
    }

    /// Whether a key of this type is on file, so that the host is asked for that one first.
    pub fn knows(&self, algorithm: &Algorithm) -> bool {
        let is_rsa = matches!(algorithm, Algorithm::Rsa { .. });
        self.with_role(Role::Host)
            .any(|(key, _)| key.algorithm() == *algorithm || (is_rsa && key.is_rsa()))
    }

    pub fn check(&self, presented: &PublicKeyOrCertificate) -> Result<()> {
        let (key, certificate) = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(certificate) => {
                (certificate.public_key(), Some(certificate))
            }
        };
        let refuse = |why: String| -> Error {
            let described = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
            connect_error(
                "HOST_KEY_ERROR",
                format!("the host key of {} ({described}) {why}", self.name),
            )
        };
        let signer = certificate.map(Certificate::signature_key);
        if let Some((_, place)) = self
            .with_role(Role::Revoked)
            .find(|(revoked, _)| *revoked == key || Some(*revoked) == signer)
        {
            return Err(refuse(format!("is revoked by {place}")));
        }
        if let Some(file) = &self.revoked_keys {
            match is_revoked(file, presented) {
                Ok(false) => {}
                Ok(true) => return Err(refuse(format!("is revoked by {}", file.display()))),
                Err(why) => {
                    return Err(refuse(format!(
                        "cannot be checked against {}: {why}",
                        file.display()
                    )));
                }
            }
        }
        let flaw = certificate.map(|certificate| self.flaw(certificate));
        if self.checking == Checking::Off
            || flaw == Some(None)
            || self.with_role(Role::Host).any(|(known, _)| known == key)
        {
            return Ok(());
        }
        match (self.with_role(Role::Host).next(), flaw.flatten()) {
            (Some((_, place)), _) if place == GIVEN => Err(refuse(format!("does not match {place}"))
                .hint("someone may be intercepting the connection, or the host has been given another key")),
            (_, Some(flaw)) => Err(refuse(format!("comes with a certificate that {flaw}"))),
            (Some((_, place)), _) => Err(refuse(format!("does not match {place}")).hint(format!(
                "someone may be intercepting the connection; if the host was rebuilt, run `ssh-keygen -R '{}'` and add its new key",
                self.name
            ))),
            (None, _) if self.checking == Checking::AcceptNew => {
                let accepted = &mut self.known_hosts.0.locked().accepted;
                let first = accepted.entry(self.name.clone()).or_insert_with(|| {
                    self.record(key);
                    key.clone()
                });
                if first == key { Ok(()) } else { Err(refuse("is not the one that it showed earlier in this run".into())) }
            }
            (None, _) => Err(refuse("is not in known_hosts".into())
                .hint("compare that fingerprint with the host's own, then connect once with ssh to record it")),
        }
    }

    fn flaw(&self, certificate: &Certificate) -> Option<&'static str> {
        let authorities: Vec<_> = self
            .with_role(Role::Authority)
            .map(|(key, _)| key.fingerprint(HashAlg::Sha256))
            .collect();
        let principals = certificate.valid_principals();
        if certificate.validate(&authorities).is_err() {
            Some("has expired, or is not signed by a trusted authority")
        } else if certificate.cert_type() != CertType::Host
            || !certificate.critical_options().is_empty()
        {
            Some("is not a plain host certificate")
        } else if principals.is_empty() {
            Some("names no host")
        } else {
            (!list_matches(principals.iter().map(String::as_str), &self.host))
                .then_some("names other hosts")
        }
    }

    fn record(&self, key: &KeyData) {
        let (Some(path), Ok(text)) = (&self.own_file, PublicKey::from(key.clone()).to_openssh())
        else {
            return;
        };
        let append = || {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            let unfinished = std::fs::read(path)
                .is_ok_and(|bytes| bytes.last().is_some_and(|byte| *byte != b'\n'));
            let line = format!(
                "{}{} {text}\n",
                if unfinished { "\n" } else { "" },
                self.name
            );
            std::fs::File::options()
                .append(true)
                .create(true)
                .open(path)?
                .write_all(line.as_bytes())
        };
        if let Err(error) = append() {
            log::warn!(
                "cannot add the key of {} to {}: {error}",
                self.name,
                path.display()
            );
        }
    }
}
