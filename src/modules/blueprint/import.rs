//! The state of one import: the data so far, and what is to be reported.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::keys::{OPENSTACK_SETTINGS, key_word};
use super::source::{Blueprint, Node};
use crate::base::error::Error;
use crate::base::value::{Map, Value};
use crate::modules::workloads::FILL_IN;

/// The most common reason for which something is not imported.
pub const NO_COUNTERPART: &str = "it has no counterpart";

pub struct Request<'a> {
    pub file: &'a Path,
    pub inputs: Option<&'a Path>,
    /// The project's folder.
    pub root: &'a Path,
    pub data_file: &'a Path,
    pub noop: bool,
}

/// One blueprint on its way to data.
pub struct Import<'a> {
    pub blueprint: &'a Blueprint,
    pub request: &'a Request<'a>,
    /// Goes before the inputs' names, if another blueprint has taken those.
    pub prefix: String,
    pub is_openstack: bool,
    /// The keys, as Hiera is to read them.
    pub data: Map,
    /// The comment that stands above a key in the file.
    pub comments: IndexMap<String, String>,
    /// The keys that the user has to give a value, and what each is.
    pub to_fill_in: IndexMap<String, String>,
    pub not_imported: IndexSet<String>,
    pub notes: IndexSet<String>,
    /// The manifests to copy into the project: each one's new path, and its text.
    pub copies: IndexMap<PathBuf, String>,
    pub problems: Vec<Error>,
    /// How many values the blueprint's functions have built.
    pub built: usize,
}

impl<'a> Import<'a> {
    pub fn new(blueprint: &'a Blueprint, request: &'a Request<'a>) -> Import<'a> {
        Import {
            blueprint,
            request,
            prefix: String::new(),
            is_openstack: false,
            data: Map::new(),
            comments: IndexMap::new(),
            to_fill_in: IndexMap::new(),
            not_imported: IndexSet::new(),
            notes: IndexSet::new(),
            copies: IndexMap::new(),
            problems: Vec::new(),
            built: 0,
        }
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    /// Reports something that is not imported.
    pub fn leave_out(&mut self, what: impl Display, why: &str) {
        self.not_imported.insert(format!("{what}: {why}"));
    }

    /// Reports a part of a node that is not imported.
    pub fn leave_out_of(&mut self, node: &Node, part: impl Display, why: &str) {
        self.leave_out(format!("{}: {part}", node.name), why);
    }

    /// Reports each of a node's properties but the `known` ones.
    pub fn leave_out_properties(&mut self, node: &Node, known: &[&str], why: &str) {
        for name in node.properties.keys() {
            if !known.contains(&name.as_str()) {
                self.leave_out_of(node, format!("the property {name}"), why);
            }
        }
    }

    /// Reports each of a node's operations. Of the `known` ones, whose inputs are imported, only
    /// their own code is reported.
    pub fn leave_out_operations(&mut self, node: &Node, known: &[&str]) {
        let why = "keelbolt runs no operations";
        for (name, operation) in &node.operations {
            if !known.contains(&name.as_str()) {
                self.leave_out_of(node, format!("the operation {name}"), why);
            } else if operation.has_implementation {
                self.leave_out_of(node, format!("the implementation of {name}"), why);
            }
        }
    }

    /// Whether an input or a secret of this name is a setting of the `openstack` module.
    pub fn is_openstack_setting(&self, name: &str) -> bool {
        self.is_openstack && OPENSTACK_SETTINGS.contains(&name)
    }

    /// The key that holds an input's value.
    pub fn input_key(&self, name: &str) -> String {
        if self.is_openstack_setting(name) {
            format!("openstack::{name}")
        } else {
            format!("{}{}", self.prefix, key_word(name))
        }
    }

    /// Adds a key that only the user can give a value, unless the key has one.
    pub fn ask_for(&mut self, key: &str, what: &str) {
        if self.data.get(key).is_some_and(|value| !value.is_null()) {
            return;
        }
        // The openstack module takes an unset key from clouds.yaml, or asks for it.
        let marker = if key.starts_with("openstack::") {
            Value::Null
        } else {
            format!("{FILL_IN}{key})").into()
        };
        self.data.insert(key.to_owned(), marker);
        self.to_fill_in.insert(key.to_owned(), what.to_owned());
        let comment = format!("Fill this in: {what}.");
        self.comments.entry(key.to_owned()).or_insert(comment);
    }
}
