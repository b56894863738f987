//! Data files and decryption keys, each read once however many nodes use it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::config::Backend;
use super::key::{ILLEGAL_MARK, INTEGER_MARK};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::pki::pkcs7::{NOT_TEXT, PrivateKey};
use crate::base::value::{Map, Value};
use crate::base::yaml::{Kind, Node};
use crate::engine::project::Location;

/// The issue code for an encrypted value that cannot be read here: the private key is missing, or it holds no text.
pub const SEALED: &str = "SEALED";

#[derive(Default)]
pub struct DataFile {
    pub values: Map,
    /// The line of each key, where the format tells.
    pub lines: HashMap<String, usize>,
    /// What the file holds but Hiera does not read: a repeated key's first value, and a second document.
    pub losses: Vec<Error>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum KeySource {
    File(PathBuf),
    Variable(String),
    /// The level's options lack this one.
    Unnamed(&'static str),
}

#[derive(Default)]
pub struct Store {
    files: Mutex<HashMap<Location, Option<Arc<DataFile>>>>,
    keys: Mutex<HashMap<KeySource, PrivateKey>>,
}

impl Store {
    /// Nothing if the file does not exist.
    pub fn file(&self, location: &Location, backend: &Backend) -> Result<Option<Arc<DataFile>>> {
        let mut files = self.files.locked();
        if let Some(known) = files.get(location) {
            return Ok(known.clone());
        }
        let file = location
            .exists()
            .then(|| read(location, backend))
            .transpose()?
            .map(Arc::new);
        if let (None, Location::Disk(path)) = (&file, location)
            && path.with_extension("yml").is_file()
        {
            log::warn!(
                "{} is not read; the hierarchy names {}",
                path.with_extension("yml").display(),
                location.file_name()
            );
        }
        files.insert(location.clone(), file.clone());
        Ok(file)
    }

    pub fn decrypt(&self, source: &KeySource, text: &str) -> Result<String> {
        let mut keys = self.keys.locked();
        if !keys.contains_key(source) {
            let (name, pem) = match source {
                KeySource::File(path) => (path.as_path(), files::read_text(path)),
                KeySource::Unnamed(option) => {
                    return Err(Error::call(format!(
                        "an encrypted value needs '{option}' in its level's options"
                    )));
                }
                KeySource::Variable(name) => (
                    Path::new(name),
                    std::env::var(name).map_err(|_| Error::file(name, "the variable is not set")),
                ),
            };
            let pem = pem.map_err(|error| {
                error
                    .within("an encrypted value needs the private key")
                    .code(SEALED)
            })?;
            keys.insert(
                source.clone(),
                PrivateKey::from_pem(&pem).map_err(|why| Error::file(name, why))?,
            );
        }
        keys[source].decrypt(text).map_err(|why| {
            if why == NOT_TEXT {
                Error::call(why).code(SEALED)
            } else {
                Error::call(why)
            }
        })
    }
}

fn read(location: &Location, backend: &Backend) -> Result<DataFile> {
    if *backend == Backend::Json {
        return match files::read_json(location.path())? {
            Value::Map(values) => Ok(DataFile {
                values,
                ..DataFile::default()
            }),
            other => Err(Error::file(
                location.path(),
                format!("should hold an object, not {}", other.type_name()),
            )),
        };
    }
    let (top, losses) = Node::parse_noting_losses(&location.text()?, location.path())?;
    if !matches!(top.kind, Kind::Map(_)) && !top.to_value().is_null() {
        let problem = Error::file(
            location.path(),
            format!(
                "should hold a map of keys, not {}",
                top.to_value().type_name()
            ),
        );
        return Err(problem.hint("each line reads `key: value`, with a space after the colon"));
    }
    Ok(DataFile {
        values: top
            .entries()
            .iter()
            .map(|(key, value)| (key.text().to_owned(), marked(value)))
            .collect(),
        lines: top
            .entries()
            .iter()
            .map(|(key, _)| (key.text().to_owned(), key.line))
            .collect(),
        losses,
    })
}

fn marked(node: &Node) -> Value {
    let name = |key: &Node| match key.to_value() {
        Value::Int(number) => format!("{INTEGER_MARK}{number}"),
        Value::Bool(_) | Value::Null => format!("{ILLEGAL_MARK}{}", key.text()),
        other => other.to_string(),
    };
    match &node.kind {
        Kind::Scalar(..) => node.to_value(),
        Kind::List(items) => items.iter().map(marked).collect(),
        Kind::Map(entries) => Value::Map(
            entries
                .iter()
                .map(|(key, value)| (name(key), marked(value)))
                .collect(),
        ),
    }
}
