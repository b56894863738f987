//! Turns a Cloudify blueprint into Hiera data, once. Whatever has no place in the data is reported by name.

mod datafile;
mod dcae;
mod functions;
mod hosts;
mod kube;
mod openstack;
mod source;
mod unread;

use std::path::{Path, PathBuf};

use datafile::DataFile;
use indexmap::{IndexMap, IndexSet};
use source::{Blueprint, Node};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value, map};

/// The keys whose members are workloads. An import adds to them.
const COLLECTIONS: [&str; 5] = [
    "kube::microservices",
    "kube::attributes",
    "dcae::components",
    "dcae::topics",
    "dcae::feeds",
];

pub struct Request<'a> {
    pub file: &'a Path,
    pub inputs: Option<&'a Path>,
    /// The project's folder.
    pub root: &'a Path,
    pub data_file: &'a Path,
    pub noop: bool,
}

/// One blueprint on its way to data.
struct Import<'a> {
    blueprint: &'a Blueprint,
    request: &'a Request<'a>,
    /// Goes before the inputs' names, where another blueprint has taken those.
    prefix: String,
    is_openstack: bool,
    /// Keys, as Hiera is to read them.
    data: Map,
    /// What stands above a key in the file.
    comments: IndexMap<String, String>,
    /// The keys that the user has to give a value, and what each is.
    to_fill_in: IndexMap<String, String>,
    not_imported: IndexSet<String>,
    notes: IndexSet<String>,
    /// Manifests to copy into the project.
    copies: IndexMap<PathBuf, String>,
    problems: Vec<Error>,
    /// How many values the functions have built.
    built: usize,
}

fn bad_blueprint(msg: impl Into<String>) -> Error {
    Error::new("keelbolt/bad-blueprint", msg)
}

impl Import<'_> {
    fn leave_out(&mut self, what: impl std::fmt::Display, why: &str) {
        self.not_imported.insert(format!("{what}: {why}"));
    }

    /// Reports each of a node's properties but the `known`.
    fn leave_out_properties(&mut self, node: &Node, known: &[&str], why: &str) {
        for name in node
            .properties
            .keys()
            .filter(|name| !known.contains(&name.as_str()))
        {
            self.leave_out(format!("{}: the property {name}", node.name), why);
        }
    }

    /// Reports each of a node's operations but the lifecycle's `known`.
    fn leave_out_operations(&mut self, node: &Node, known: &[&str]) {
        for (name, operation) in &node.operations {
            if !known.contains(&name.as_str()) {
                self.leave_out(
                    format!("{}: the operation {name}", node.name),
                    "keelbolt runs no operations",
                );
            } else if operation.has_implementation {
                self.leave_out(
                    format!("{}: the implementation of {name}", node.name),
                    "keelbolt runs no operations",
                );
            }
        }
    }

    fn add(&mut self, collection: &str, name: &str, entry: Map) {
        let entry = self.convert(&map! { name => entry }.into());
        if let Value::Map(members) = self
            .data
            .entry(collection.to_owned())
            .or_insert(Map::new().into())
        {
            members.extend(
                entry
                    .entries()
                    .map(|(name, member)| (name.clone(), member.clone())),
            );
        }
    }

    fn nodes(&mut self) {
        for node in self.blueprint.nodes.values() {
            if dcae::import(self, node) || kube::import(self, node) || openstack::is_part(node) {
                node.extras.iter().for_each(|key| {
                    self.leave_out(format!("{}: {key}", node.name), "it has no counterpart")
                });
            } else {
                self.leave_out(
                    format!("{} ({})", node.name, node.types[0]),
                    "keelbolt has no counterpart of this type",
                );
            }
        }
    }

    fn sections(&mut self) {
        for (section, name) in &self.blueprint.other_sections {
            let why = match section.as_str() {
                "groups" | "policies"
                    if self.is_openstack && openstack::is_scaling(self.blueprint, name) =>
                {
                    continue;
                }
                "outputs" if self.is_openstack => "openstack::up returns outputs of its own",
                "outputs" => "a plan returns its changes",
                _ => "it has no counterpart",
            };
            self.leave_out(format!("{section}: {name}"), why);
        }
        for (import, why) in &self.blueprint.unread {
            self.notes.insert(format!("{import} was not read: {why}"));
        }
    }
}

pub fn import(request: &Request) -> Result<Value> {
    let blueprint = Blueprint::read(request.file, request.inputs)?;
    let mut file = DataFile::open(request.data_file)?;
    let is_module = [
        "kube",
        "dcae",
        "kubernetes",
        "openstack",
        "nfs",
        "monitoring",
    ]
    .contains(&blueprint.stem.as_str());
    let prefix = format!(
        "{}{}::",
        blueprint.stem,
        if is_module { "_inputs" } else { "" }
    );
    let deployed = || {
        COLLECTIONS
            .iter()
            .flat_map(|key| file.values.get(key).entries())
            .map(|(name, _)| name)
    };
    // Blueprints share topics, feeds and masters, so one of those does not show that this one was imported before.
    let has_node = |key: &str| {
        file.values
            .get(key)
            .entries()
            .any(|(name, _)| blueprint.nodes.contains_key(name))
    };
    let is_again = has_node("kube::microservices")
        || has_node("dcae::components")
        || blueprint
            .nodes
            .keys()
            .all(|node| deployed().any(|name| name == node));
    let follows_another = deployed().next().is_some() && !is_again;
    let is_taken = |(key, _): (&String, &Value)| {
        key.starts_with(&prefix) || (follows_another && blueprint.inputs.contains_key(key))
    };
    let mut import = Import {
        blueprint: &blueprint,
        request,
        prefix: if file.values.entries().any(is_taken) {
            prefix.clone()
        } else {
            String::new()
        },
        is_openstack: blueprint.nodes.values().any(openstack::is_part),
        data: Map::new(),
        comments: IndexMap::new(),
        to_fill_in: IndexMap::new(),
        not_imported: IndexSet::new(),
        notes: IndexSet::new(),
        copies: IndexMap::new(),
        problems: Vec::new(),
        built: 0,
    };
    if !import.prefix.is_empty() {
        import.notes.insert(format!(
            "its inputs' keys start with {prefix}, because another blueprint has those names"
        ));
    }
    import.inputs();
    import.nodes();
    openstack::import(&mut import);
    import.sections();
    unread::drop_inputs(&mut import);
    Error::all(std::mem::take(&mut import.problems))?;

    // A key that the user has given a value needs none.
    import.to_fill_in.retain(|key, _| {
        file.values
            .as_map()
            .and_then(|it| it.get(key))
            .is_none_or(|it| Some(it) == import.data.get(key))
    });
    let kept = file.add(
        &import.data,
        &import.comments,
        &request
            .file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
    )?;
    if let Some(key) = kept
        .iter()
        .find(|key| follows_another && !import.is_openstack && key.starts_with(&prefix))
    {
        let problem = Error::file(request.data_file, format!("{key} is another blueprint's"));
        return Err(problem.hint("give this blueprint's file another name, or give --out DIR"));
    }
    import.notes.extend(
        kept.iter()
            .map(|key| format!("{key} keeps the value that the data has already")),
    );
    let mut writes = Vec::new();
    for (path, text) in &import.copies {
        match files::read_if_there(path)? {
            None => writes.push((path.as_path(), text.as_str())),
            Some(old) if old == *text => {}
            Some(_) => {
                return Err(
                    Error::file(path, "it exists, with other content").hint("nothing was written")
                );
            }
        }
    }
    writes.extend(file.changed_text().map(|text| (request.data_file, text)));
    for (path, text) in writes.iter().filter(|_| !request.noop) {
        // An inputs file is where passwords are.
        let usual = if request.inputs.is_some() {
            0o600
        } else {
            0o644
        };
        let mode = files::mode(path).unwrap_or(usual);
        files::write(
            &path.canonicalize().unwrap_or_else(|_| path.to_path_buf()),
            text.as_bytes(),
            mode,
        )?;
    }
    Ok(report(
        &import,
        &writes
            .iter()
            .map(|(path, _)| path.display().to_string())
            .collect::<Vec<_>>(),
    ))
}

fn report(import: &Import, written: &[String]) -> Value {
    let members = |key: &&str| {
        import
            .data
            .get(*key)
            .into_iter()
            .flat_map(Value::entries)
            .map(|(name, _)| format!("{key}: {name}"))
            .collect::<Vec<_>>()
    };
    let settings = import
        .data
        .keys()
        .filter(|key| key.starts_with("openstack::") || key.starts_with("kubernetes::"));
    let settings = settings
        .filter(|key| !import.to_fill_in.contains_key(*key))
        .cloned();
    let imported: Vec<String> = COLLECTIONS
        .iter()
        .flat_map(members)
        .chain(settings)
        .collect();
    let to_fill_in: Vec<String> = import
        .to_fill_in
        .iter()
        .map(|(key, what)| format!("{key}: {what}"))
        .collect();
    let (not_imported, notes) = (
        Vec::from_iter(import.not_imported.clone()),
        Vec::from_iter(import.notes.clone()),
    );
    let sections = [
        (
            if import.request.noop {
                "Would write"
            } else {
                "Wrote"
            },
            written,
        ),
        ("Imported", &imported),
        ("To fill in before use", &to_fill_in),
        ("Not imported", &not_imported),
        ("Notes", &notes),
    ];
    let section =
        |(title, lines): &(&str, &[String])| format!("{title}:\n  {}\n", lines.join("\n  "));
    let text: String = sections
        .iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(section)
        .collect();
    map! {
        "changed" => !written.is_empty(), "files" => written.to_vec(), "imported" => imported,
        "to_fill_in" => import.to_fill_in.keys().collect::<Value>(), "not_imported" => not_imported, "notes" => notes,
        "_output" => if written.is_empty() { format!("Nothing to write.\n{text}") } else { text },
    }
    .into()
}
