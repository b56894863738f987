//! Decides whether a host's key is trusted. russh's own matcher accepts revoked keys and misses
//! wildcards.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::endpoint::{Checking, Endpoint};
use super::known_hosts_file::{File, Listed, Role};
use super::pattern::list_matches;
use super::revoked::is_revoked;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::engine::transport::{codes, connect_error};

/// Stands for the place of a key that the target's own `host-key` option gives.
const GIVEN: &str = "its host-key";

/// The known_hosts files of a run. Each is read once.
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
    keys: Vec<Listed>,
    /// Whether the target's `host-key` option gives the only key to trust.
    is_pinned: bool,
    checking: Checking,
    host: String,
    /// The host as known_hosts names it: `host`, or `[host]:port`.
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
            // As OpenSSH does, fall back to the name without its port. A revocation there always
            // counts.
            let unlisted = keys.iter().all(|listed| listed.role == Role::Revoked);
            for listed in self.listed(files, &host) {
                let counts = match listed.role {
                    Role::Host => unlisted && endpoint.checking != Checking::AcceptNew,
                    Role::Authority => unlisted,
                    Role::Revoked => true,
                };
                if counts {
                    keys.push(listed);
                }
            }
        }
        if let Some(text) = &endpoint.host_key {
            // Of the files, keep only the revocations. A private address is used over and over, so
            // the files may know another host by it.
            keys.retain(|listed| listed.role == Role::Revoked);
            keys.extend(given_keys(text, &name)?);
        }
        Ok(Trust {
            keys,
            is_pinned: endpoint.host_key.is_some(),
            checking: endpoint.checking,
            host,
            name,
            own_file: endpoint.own_known_hosts.clone(),
            revoked_keys: endpoint.revoked_keys.clone(),
            known_hosts: self.clone(),
        })
    }

    fn listed(&self, paths: &[PathBuf], name: &str) -> Vec<Listed> {
        let mut keys = Vec::new();
        for path in paths {
            let files = &mut self.0.locked().files;
            if !files.contains_key(path) {
                files.insert(path.clone(), File::read(path));
            }
            keys.extend(files[path].keys_of(name));
        }
        keys
    }
}

/// The keys of the option `host-key`, which has one on each line. `name` is the host's.
fn given_keys(text: &str, name: &str) -> Result<Vec<Listed>> {
    let not_a_key = || {
        let why = format!("the host-key of {name} is not a public key");
        connect_error(codes::HOST_KEY_ERROR, why).hint("it looks like 'ssh-ed25519 AAAA...'")
    };
    let mut keys = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let key = PublicKey::from_openssh(line.trim()).map_err(|_| not_a_key())?;
        keys.push(Listed {
            key: key.key_data().clone(),
            role: Role::Host,
            place: GIVEN.into(),
        });
    }
    if keys.is_empty() {
        return Err(not_a_key());
    }
    Ok(keys)
}

impl Trust {
    fn with_role(&self, role: Role) -> impl Iterator<Item = &Listed> {
        self.keys.iter().filter(move |listed| listed.role == role)
    }

    pub fn has_authority(&self) -> bool {
        self.with_role(Role::Authority).next().is_some()
    }

    /// Whether a key of this type is on file, so that the host is asked for that one first.
    pub fn knows(&self, algorithm: &Algorithm) -> bool {
        let is_rsa = matches!(algorithm, Algorithm::Rsa { .. });
        self.with_role(Role::Host)
            .any(|Listed { key, .. }| key.algorithm() == *algorithm || (is_rsa && key.is_rsa()))
    }

    /// Fails unless the key or certificate that the host presents is trusted.
    pub fn check(&self, presented: &PublicKeyOrCertificate) -> Result<()> {
        let (key, certificate) = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(certificate) => {
                (certificate.public_key(), Some(certificate))
            }
        };
        let signer = certificate.map(Certificate::signature_key);
        self.check_not_revoked(presented, key, signer)?;
        if self.checking == Checking::Off {
            return Ok(());
        }
        let flaw = certificate.and_then(|certificate| self.flaw(certificate));
        let is_certified = certificate.is_some() && flaw.is_none();
        let is_listed = self.with_role(Role::Host).any(|listed| listed.key == *key);
        if is_certified || is_listed {
            return Ok(());
        }

        if self.is_pinned {
            let hint = "someone may be intercepting the connection, \
                        or the host has been given another key";
            return Err(self
                .refusal(key, &format!("does not match {GIVEN}"))
                .hint(hint));
        }
        if let Some(flaw) = flaw {
            return Err(self.refusal(key, &format!("comes with a certificate that {flaw}")));
        }
        if let Some(Listed { place, .. }) = self.with_role(Role::Host).next() {
            let hint = format!(
                "someone may be intercepting the connection; if the host was rebuilt, \
                 run `ssh-keygen -R '{}'` and add its new key",
                self.name
            );
            return Err(self
                .refusal(key, &format!("does not match {place}"))
                .hint(hint));
        }
        if self.checking == Checking::AcceptNew {
            return self.accept_new(key);
        }
        let hint = "compare that fingerprint with the host's own, \
                    then connect once with ssh to record it";
        Err(self.refusal(key, "is not in known_hosts").hint(hint))
    }

    /// Fails if known_hosts or `RevokedHostKeys` revokes the key, or the authority that signed it.
    fn check_not_revoked(
        &self,
        presented: &PublicKeyOrCertificate,
        key: &KeyData,
        signer: Option<&KeyData>,
    ) -> Result<()> {
        for Listed {
            key: revoked,
            place,
            ..
        } in self.with_role(Role::Revoked)
        {
            if revoked == key || Some(revoked) == signer {
                return Err(self.refusal(key, &format!("is revoked by {place}")));
            }
        }
        let Some(file) = &self.revoked_keys else {
            return Ok(());
        };
        let why = match is_revoked(file, presented) {
            Ok(false) => return Ok(()),
            Ok(true) => format!("is revoked by {}", file.display()),
            Err(why) => format!("cannot be checked against {}: {why}", file.display()),
        };
        Err(self.refusal(key, &why))
    }

    /// Trusts and records the first key that an unknown host shows in this run, and no other.
    fn accept_new(&self, key: &KeyData) -> Result<()> {
        let accepted = &mut self.known_hosts.0.locked().accepted;
        match accepted.get(&self.name) {
            Some(first) if first == key => Ok(()),
            Some(_) => Err(self.refusal(key, "is not the one that it showed earlier in this run")),
            None => {
                self.record(key);
                accepted.insert(self.name.clone(), key.clone());
                Ok(())
            }
        }
    }

    fn refusal(&self, key: &KeyData, why: &str) -> Error {
        let described = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
        connect_error(
            codes::HOST_KEY_ERROR,
            format!("the host key of {} ({described}) {why}", self.name),
        )
    }

    /// What is wrong with a host certificate, if anything is.
    fn flaw(&self, certificate: &Certificate) -> Option<&'static str> {
        let authorities: Vec<_> = self
            .with_role(Role::Authority)
            .map(|listed| listed.key.fingerprint(HashAlg::Sha256))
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
        } else if !list_matches(principals.iter().map(String::as_str), &self.host) {
            Some("names other hosts")
        } else {
            None
        }
    }

    /// Appends the key to the user's own known_hosts. A failure only warns.
    fn record(&self, key: &KeyData) {
        let Some(path) = &self.own_file else {
            return;
        };
        let Ok(text) = PublicKey::from(key.clone()).to_openssh() else {
            return;
        };
        let append = || {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            let unfinished = std::fs::read(path)
                .is_ok_and(|bytes| bytes.last().is_some_and(|byte| *byte != b'\n'));
            let line_break = if unfinished { "\n" } else { "" };
            let line = format!("{line_break}{} {text}\n", self.name);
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
