//! The data files that kubetool edits. Only the keys that change are rewritten; comments and other keys stay.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::pki::pkcs7::{self, PrivateKey};
use crate::base::value::{Map, Value, map, secret};
use crate::base::yaml::{self, Kind, Node};
use crate::modules::kubernetes::settings::{PREFIX, is_secret};

/// The project's keys for `ENC[...]` values.
#[derive(Default)]
pub struct Keys {
    pub public: Option<String>,
    pub private: Option<PrivateKey>,
}

pub struct DataFile {
    pub path: PathBuf,
    /// Whether the level that reads it decrypts values.
    pub encrypts: bool,
    original: Option<String>,
    values: Map,
    /// A null removes the key.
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
            original,
            values,
            edits: Map::new(),
        })
    }

    /// As it is written in the file.
    pub fn raw(&self, name: &str) -> Option<&Value> {
        self.values
            .get(&format!("{PREFIX}{name}"))
            .filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    pub fn text(&self, name: &str, keys: &Keys) -> Result<Option<String>> {
        let Some(text) = self.raw(name).map(Value::to_string) else {
            return Ok(None);
        };
        let problem = |why: String| Error::file(&self.path, format!("{PREFIX}{name}: {why}"));
        match (&keys.private, pkcs7::has_token(&text)) {
            (_, false) => Ok(Some(text)),
            (Some(key), true) => key.decrypt(&text).map(Some).map_err(problem),
            (None, true) => Err(problem(format!(
                "it is encrypted, and {} is not there to open it",
                pkcs7::PRIVATE_KEY
            ))),
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        let value = value.into();
        if self.raw(name).unwrap_or(&Value::Null) != &value {
            self.edits.insert(format!("{PREFIX}{name}"), value);
        }
    }

    /// Leaves an equal value as it is, unless it is a secret that can now be encrypted.
    pub fn set_text(&mut self, name: &str, text: &str, keys: &Keys) -> Result<()> {
        let public = keys
            .public
            .as_ref()
            .filter(|_| self.encrypts && is_secret(name));
        let is_sealed = self
            .raw(name)
            .and_then(Value::as_str)
            .is_some_and(pkcs7::has_token);
        if is_secret(name) {
            secret::remember(text);
        }
        if self
            .text(name, keys)
            .ok()
            .flatten()
            .is_none_or(|old| old.trim() != text.trim())
            || (public.is_some() && !is_sealed)
        {
            let sealed = public
                .map(|public| pkcs7::encrypt(text, public))
                .transpose()
                .map_err(|why| Error::file(pkcs7::PUBLIC_KEY, why))?;
            self.set(name, sealed.unwrap_or_else(|| text.to_owned()));
        }
        Ok(())
    }

    /// The names of the settings that change.
    pub fn changes(&self) -> Vec<&str> {
        self.edits
            .keys()
            .map(|key| key.trim_start_matches(PREFIX))
            .collect()
    }

    pub fn edited(&self) -> Result<String> {
        let original = self.original.as_deref().unwrap_or(
            "# Written by keelbolt kubetool. A rerun keeps the keys, and whatever you add.\n",
        );
        let top = Node::parse(original, &self.path)?;
        let lines: Vec<&str> = original.lines().collect();
        let entry = |key: &str, value: &Value| {
            if value.is_null() {
                String::new()
            } else {
                yaml::writer::document(&map! { key => value }.into())
            }
        };
        let (mut text, mut at) = (String::new(), 0);
        let mut starts: Vec<(usize, &str)> = top
            .entries()
            .iter()
            .map(|(key, _)| (key.line - 1, key.text()))
            .collect();
        starts.sort();
        for (start, key) in starts {
            let Some(value) = self.edits.get(key).filter(|_| start >= at) else {
                continue;
            };
            // A value goes on through indented lines, and through list items that are not indented.
            let goes_on = |line: &&&str| {
                line.trim().is_empty() || line.starts_with([' ', '\t']) || line.starts_with("- ")
            };
            text.extend(lines[at..start].iter().map(|line| format!("{line}\n")));
            text += &entry(key, value);
            at = start + 1 + lines[start + 1..].iter().take_while(goes_on).count();
        }
        text.extend(
            lines[at..]
                .iter()
                .filter(|line| !matches!(top.kind, Kind::Map(_)) || line.trim() != "{}")
                .map(|line| format!("{line}\n")),
        );
        text.extend(
            self.edits
                .iter()
                .filter(|(key, _)| !self.values.contains_key(*key))
                .map(|(key, value)| entry(key, value)),
        );

        let mut expected = self.values.clone();
        expected.extend(self.edits.clone());
        expected.retain(|key, value| !value.is_null() || !self.edits.contains_key(key));
        if yaml::parse(&text, &self.path).ok() != Some(expected.into()) {
            return Err(Error::file(&self.path, "it cannot be edited safely")
                .hint("write it with one `key: value` to a line, unindented"));
        }
        Ok(if original.contains("\r\n") {
            text.replace('\n', "\r\n")
        } else {
            text
        })
    }
}

/// Writes every changed file with mode 0600, or none of them.
pub fn commit(files: &[&DataFile]) -> Result<()> {
    let changed: Vec<&&DataFile> = files.iter().filter(|file| !file.edits.is_empty()).collect();
    let texts = changed
        .iter()
        .map(|file| file.edited())
        .collect::<Result<Vec<_>>>()?;
    let mut made: Vec<&Path> = changed
        .iter()
        .flat_map(|file| {
            file.path
                .ancestors()
                .skip(1)
                .take_while(|folder| !folder.exists())
        })
        .collect();
    made.sort_by_key(|folder| std::cmp::Reverse(folder.components().count()));
    let stage = |(file, text): (&&&DataFile, &String)| {
        let staged = files::stage(&file.path, text.as_bytes())?;
        staged
            .as_file()
            .sync_all()
            .map(|()| staged)
            .map_err(|error| files::unwritten(&file.path, error))
    };
    let mut placed = 0;
    let outcome = changed
        .iter()
        .zip(&texts)
        .map(stage)
        .collect::<Result<Vec<_>>>()
        .and_then(|staged| {
            changed.iter().zip(staged).try_for_each(|(file, staged)| {
                staged
                    .persist(&file.path)
                    .map(|_| placed += 1)
                    .map_err(|it| Error::file(&file.path, it.error))
            })
        });
    if outcome.is_err() {
        for file in &changed[..placed] {
            match &file.original {
                Some(text) => drop(files::write(&file.path, text.as_bytes(), 0o600)),
                None => drop(std::fs::remove_file(&file.path)),
            }
        }
        made.into_iter()
            .for_each(|folder| drop(std::fs::remove_dir(folder)));
        return outcome;
    }
    // A checkout from git gives every file mode 0644.
    files.iter().try_for_each(|file| {
        std::fs::set_permissions(&file.path, PermissionsExt::from_mode(0o600))
            .map_err(|error| Error::file(&file.path, error))
    })
}
