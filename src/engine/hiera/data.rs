//! Data files and decryption keys, each read once however many nodes use it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::config::Backend;
use super::key::{ILLEGAL_MARK, INTEGER_MARK};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::pki::pkcs7::PrivateKey;
use crate::base::value::{Map, Value};
use crate::base::yaml::{Kind, Node};
use crate::engine::project::Location;

/// The issue code for an encrypted value that cannot be read, because the private key is missing.
pub const SEALED: &str = "SEALED";

#[derive(Default)]
pub struct DataFile {
    pub values: Map,
    /// The line of each key, where the format tells.
    pub lines: HashMap<String, usize>,
    /// What the file holds but Hiera does not read: a repeated key's first value, and a second
    /// document.
    pub losses: Vec<Error>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum KeySource {
    File(PathBuf),
    Variable(String),
    /// The level lacks the option of this name.
    Unnamed(&'static str),
}

#[derive(Default)]
pub struct Store {
    files: Mutex<HashMap<Location, Option<Arc<DataFile>>>>,
    keys: Mutex<HashMap<KeySource, PrivateKey>>,
}

impl Store {
    /// Reads a data file, or returns nothing if it does not exist.
    pub fn file(&self, location: &Location, backend: &Backend) -> Result<Option<Arc<DataFile>>> {
        let mut files = self.files.locked();
        if let Some(known) = files.get(location) {
            return Ok(known.clone());
        }
        let file = if location.exists() {
            Some(Arc::new(read(location, backend)?))
        } else {
            warn_of_yml_file(location);
            None
        };
        files.insert(location.clone(), file.clone());
        Ok(file)
    }

    pub fn forget_files(&self) {
        self.files.locked().clear();
    }

    pub fn decrypt(&self, source: &KeySource, text: &str) -> Result<Value> {
        let mut keys = self.keys.locked();
        if !keys.contains_key(source) {
            keys.insert(source.clone(), read_key(source)?);
        }
        keys[source].decrypt_value(text).map_err(Error::call)
    }
}

/// Warns if a missing file exists with the extension `.yml`.
fn warn_of_yml_file(missing: &Location) {
    let Location::Disk(path) = missing else {
        return;
    };
    let yml = path.with_extension("yml");
    if yml.is_file() {
        log::warn!(
            "{} is not read; the hierarchy names {}",
            yml.display(),
            missing.file_name()
        );
    }
}

fn read_key(source: &KeySource) -> Result<PrivateKey> {
    let (name, pem) = match source {
        KeySource::File(path) => (path.as_path(), files::read_text(path)),
        KeySource::Variable(name) => (
            Path::new(name),
            std::env::var(name).map_err(|_| Error::file(name, "the variable is not set")),
        ),
        KeySource::Unnamed(option) => {
            return Err(Error::call(format!(
                "an encrypted value needs '{option}' in its level's options"
            )));
        }
    };
    let pem = pem.map_err(|error| {
        error
            .within("an encrypted value needs the private key")
            .code(SEALED)
    })?;
    PrivateKey::from_pem(&pem).map_err(|why| Error::file(name, why))
}

fn read(location: &Location, backend: &Backend) -> Result<DataFile> {
    let path = location.path();
    if *backend == Backend::Json {
        return match files::read_json(path)? {
            Value::Map(values) => Ok(DataFile {
                values,
                ..DataFile::default()
            }),
            other => Err(Error::file(
                path,
                format!("should hold an object, not {}", other.type_name()),
            )),
        };
    }
    let (top, losses) = Node::parse_noting_losses(&location.text()?, path)?;
    if !matches!(top.kind, Kind::Map(_)) && !top.to_value().is_null() {
        let found = top.to_value().type_name();
        let error = Error::file(path, format!("should hold a map of keys, not {found}"));
        return Err(error.hint("each line reads `key: value`, with a space after the colon"));
    }
    let mut lines = HashMap::new();
    for (key, _) in top.entries() {
        lines.insert(key.text().to_owned(), key.line);
    }
    Ok(DataFile {
        values: top.to_map_with(with_marked_keys),
        lines,
        losses,
    })
}

/// A node's value, with a mark on each key that is not a string. See [`INTEGER_MARK`].
fn with_marked_keys(node: &Node) -> Value {
    match &node.kind {
        Kind::Scalar(..) => node.to_value(),
        Kind::List(items) => items.iter().map(with_marked_keys).collect(),
        Kind::Map(entries) => {
            let mut map = Map::new();
            for (key, value) in entries {
                let name = match key.to_value() {
                    Value::Int(number) => format!("{INTEGER_MARK}{number}"),
                    Value::Bool(_) | Value::Null => format!("{ILLEGAL_MARK}{}", key.text()),
                    other => other.to_string(),
                };
                map.insert(name, with_marked_keys(value));
            }
            Value::Map(map)
        }
    }
}
