//! Reads one known_hosts file, and finds the keys that it lists for a name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::ssh_key::public::KeyData;

use super::config::read_as_ssh_does;
use super::pattern::list_matches;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Host,
    Authority,
    Revoked,
}

/// A key that is listed for a host.
#[derive(Clone)]
pub struct Listed {
    pub key: KeyData,
    pub role: Role,
    /// Where the key is listed, such as `file:line`.
    pub place: String,
}

struct Entry {
    role: Role,
    names: String,
    key: String,
    line: usize,
}

#[derive(Default)]
pub struct File {
    path: PathBuf,
    entries: Vec<Entry>,
    /// The entries of each plain name, so that a long file costs each host little.
    plain: HashMap<String, Vec<usize>>,
    /// The entries with hashes or patterns.
    others: Vec<usize>,
}

impl File {
    pub fn read(path: &Path) -> File {
        let mut file = File {
            path: path.into(),
            ..File::default()
        };
        if !path.is_file() {
            return file;
        }
        for (line, text) in (1..).zip(read_as_ssh_does(path).lines()) {
            let (role, names, key) = match text.split_whitespace().collect::<Vec<_>>()[..] {
                ["@cert-authority", names, _, key, ..] => (Role::Authority, names, key),
                ["@revoked", names, _, key, ..] => (Role::Revoked, names, key),
                [names, _, key, ..] if !names.starts_with(['#', '@']) => (Role::Host, names, key),
                _ => continue,
            };
            let index = file.entries.len();
            if names.contains(['|', '*', '?', '!']) {
                file.others.push(index);
            } else {
                for name in names.split(',') {
                    file.plain
                        .entry(name.to_lowercase())
                        .or_default()
                        .push(index);
                }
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

    /// The keys that are listed for `name`. A key that cannot be parsed is passed over.
    pub fn keys_of(&self, name: &str) -> Vec<Listed> {
        let mut indexes = self.plain.get(name).cloned().unwrap_or_default();
        for &index in &self.others {
            if names_match(&self.entries[index].names, name) {
                indexes.push(index);
            }
        }
        let mut keys = Vec::new();
        for index in indexes {
            let entry = &self.entries[index];
            if let Ok(key) = russh::keys::parse_public_key_base64(&entry.key) {
                keys.push(Listed {
                    key: key.key_data().clone(),
                    role: entry.role,
                    place: format!("{}:{}", self.path.display(), entry.line),
                });
            }
        }
        keys
    }
}

/// Whether the first field of an entry, a hashed name or a list of patterns, matches `name`.
fn names_match(names: &str, name: &str) -> bool {
    let Some((salt, hash)) = names
        .strip_prefix("|1|")
        .and_then(|rest| rest.split_once('|'))
    else {
        return list_matches(names.split(','), name);
    };
    let Ok(salt) = BASE64_STANDARD.decode(salt) else {
        return false;
    };
    let Ok(hash) = BASE64_STANDARD.decode(hash) else {
        return false;
    };
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
    hmac::verify(&key, name.as_bytes(), &hash).is_ok()
}
