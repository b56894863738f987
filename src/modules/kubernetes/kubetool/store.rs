//! The data files that kubetool edits. Only the keys that change are rewritten; comments and other
//! keys stay.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::rewrite::rewrite;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::pki::pkcs7::{self, PrivateKey};
use crate::base::value::{Map, Value, secret};
use crate::base::yaml;
use crate::modules::kubernetes::settings::{PREFIX, is_secret};

/// The first line of a file that kubetool creates.
const HEADING: &str =
    "# Written by keelbolt kubetool. A rerun keeps the keys, and whatever you add.\n";

/// The project's keys for `ENC[...]` values.
#[derive(Default)]
pub struct Keys {
    pub public: Option<String>,
    pub private: Option<PrivateKey>,
    /// The private keys that the project had earlier.
    pub retired: Vec<PrivateKey>,
}

pub struct DataFile {
    pub path: PathBuf,
    /// Whether the level that reads the file decrypts values.
    pub encrypts: bool,
    /// The first line that the file gets, if it is new.
    pub heading: &'static str,
    /// The file's text, if the file exists.
    original: Option<String>,
    values: Map,
    /// The new value of each key that changes. A null removes the key.
    edits: Map,
}

impl DataFile {
    pub fn open(path: PathBuf, encrypts: bool) -> Result<DataFile> {
        let original = files::read_if_there(&path)?;
        let values = match yaml::parse(original.as_deref().unwrap_or_default(), &path)? {
            Value::Map(values) => values,
            Value::Null => Map::new(),
            other => {
                return Err(Error::file(
                    &path,
                    format!("should hold a map of keys, not {}", other.type_name()),
                ));
            }
        };
        Ok(DataFile {
            path,
            encrypts,
            heading: HEADING,
            original,
            values,
            edits: Map::new(),
        })
    }

    /// Returns a setting as the file has it, not decrypted. A null or an empty text is unset.
    pub fn raw(&self, name: &str) -> Option<&Value> {
        self.values
            .get(&format!("{PREFIX}{name}"))
            .filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    pub fn is_encrypted(&self, name: &str) -> bool {
        let text = self.raw(name).and_then(Value::as_str);
        text.is_some_and(pkcs7::has_token)
    }

    /// Returns a setting as text, decrypted if need be.
    pub fn text(&self, name: &str, keys: &Keys) -> Result<Option<String>> {
        let Some(text) = self.raw(name).map(Value::to_string) else {
            return Ok(None);
        };
        if !pkcs7::has_token(&text) {
            return Ok(Some(text));
        }
        let problem = |why: String| Error::file(&self.path, format!("{PREFIX}{name}: {why}"));
        let Some(key) = &keys.private else {
            return Err(problem(format!(
                "it is encrypted, and {} is not there to open it",
                pkcs7::PRIVATE_KEY
            )));
        };
        key.decrypt(&text).map(Some).map_err(problem)
    }

    /// Notes an edit, unless the file has this value already.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        let value = value.into();
        if self.raw(name).unwrap_or(&Value::Null) != &value {
            self.edits.insert(format!("{PREFIX}{name}"), value);
        }
    }

    /// Sets a text, and encrypts it if it is a secret and the file's level decrypts. An equal value
    /// is left as it is, unless it is a plain secret that can now be encrypted.
    pub fn set_text(&mut self, name: &str, text: &str, keys: &Keys) -> Result<()> {
        let mut encrypt_with = None;
        if is_secret(name) {
            secret::remember(text);
            if self.encrypts {
                encrypt_with = keys.public.as_ref();
            }
        }
        let is_equal = match self.text(name, keys) {
            Ok(Some(old)) => old.trim() == text.trim(),
            _ => false,
        };
        let needs_encrypting = encrypt_with.is_some() && !self.is_encrypted(name);
        if is_equal && !needs_encrypting {
            return Ok(());
        }
        let value = match encrypt_with {
            Some(key) => {
                pkcs7::encrypt(text, key).map_err(|why| Error::file(pkcs7::PUBLIC_KEY, why))?
            }
            None => text.to_owned(),
        };
        self.set(name, value);
        Ok(())
    }

    /// The names of the settings that change.
    pub fn changes(&self) -> Vec<&str> {
        self.edits
            .keys()
            .map(|key| key.trim_start_matches(PREFIX))
            .collect()
    }

    /// Returns the file's text with the edits made.
    pub fn edited(&self) -> Result<String> {
        let original = self.original.as_deref().unwrap_or(self.heading);
        rewrite(&self.path, original, &self.values, &self.edits)
    }

    /// Puts the file back as it was when it was opened.
    fn restore(&self) {
        // The error that led here is the one to report, so these are ignored.
        if let Some(text) = &self.original {
            let _ = files::write(&self.path, text.as_bytes(), 0o600);
        } else {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// Writes every changed file, or none of them. Then it gives all of the files mode 0600, because a
/// checkout from git gives them 0644.
pub fn commit(files: &[&DataFile]) -> Result<()> {
    let mut changed = Vec::new();
    let mut texts = Vec::new();
    for &file in files {
        if !file.edits.is_empty() {
            changed.push(file);
            texts.push(file.edited()?);
        }
    }

    let new_folders = missing_folders(&changed);
    if let Err(error) = replace_all(&changed, &texts) {
        for folder in new_folders {
            let _ = std::fs::remove_dir(folder);
        }
        return Err(error);
    }

    for file in files {
        std::fs::set_permissions(&file.path, PermissionsExt::from_mode(0o600))
            .map_err(|error| Error::file(&file.path, error))?;
    }
    Ok(())
}

/// Lists the folders that must be made for these files, the deepest first.
fn missing_folders<'a>(files: &[&'a DataFile]) -> Vec<&'a Path> {
    let mut missing = Vec::new();
    for file in files {
        for folder in file.path.ancestors().skip(1) {
            if folder.exists() {
                break;
            }
            missing.push(folder);
        }
    }
    missing.sort_by_key(|folder| std::cmp::Reverse(folder.components().count()));
    missing
}

/// Writes each text beside its file, and then renames them all into place. If a rename fails, the
/// files before it are restored.
fn replace_all(changed: &[&DataFile], texts: &[String]) -> Result<()> {
    let mut staged = Vec::new();
    for (file, text) in changed.iter().zip(texts) {
        let temporary = files::stage(&file.path, text.as_bytes())?;
        let synced = temporary.as_file().sync_all();
        synced.map_err(|error| files::unwritten(&file.path, error))?;
        staged.push(temporary);
    }
    for (at, temporary) in staged.into_iter().enumerate() {
        let path = &changed[at].path;
        if let Err(failure) = temporary.persist(path) {
            for file in &changed[..at] {
                file.restore();
            }
            return Err(Error::file(path, failure.error));
        }
    }
    Ok(())
}
