//! Where each setting got its value, so that an error can name the file and the line.

use std::fmt::Display;

use indexmap::IndexMap;

use crate::base::error::Error;

/// The origins of one module's settings. A setting that has its default has no origin.
#[derive(Clone)]
pub struct Origins {
    module: &'static str,
    by_name: IndexMap<String, Origin>,
}

#[derive(Clone)]
struct Origin {
    /// The key that held the value.
    key: String,
    /// Such as `data/common.yaml:3`.
    place: String,
}

impl Origins {
    pub fn of(module: &'static str) -> Origins {
        Origins {
            module,
            by_name: IndexMap::new(),
        }
    }

    /// The setting's own key, such as `nfs::paths` for `paths`.
    pub fn key(&self, name: &str) -> String {
        format!("{}::{name}", self.module)
    }

    /// Records an origin. `key` is the setting's own key, or the one that it fell back to.
    pub fn note(&mut self, name: &str, key: String, place: String) {
        self.by_name.insert(name.to_owned(), Origin { key, place });
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }

    pub fn place(&self, name: &str) -> Option<String> {
        self.by_name.get(name).map(|origin| origin.place.clone())
    }

    /// The setting's key, and where it was set, for a message.
    pub fn cite(&self, name: &str) -> String {
        match self.by_name.get(name) {
            Some(Origin { key, place }) => format!("{key} ({place})"),
            None => self.key(name),
        }
    }

    /// The error for a setting that has a wrong value.
    pub fn problem(&self, name: &str, why: impl Display) -> Error {
        bad_setting(self.module, format!("{}: {why}", self.cite(name)))
            .detail("setting", self.key(name))
    }
}

pub fn bad_setting(module: &str, msg: impl Into<String>) -> Error {
    Error::new(&format!("{module}/bad-setting"), msg)
}
