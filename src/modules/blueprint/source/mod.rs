//! Reads a blueprint, with the local files that it imports and the values of its inputs.

mod node;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::base::yaml;
use crate::engine::inventory::uri::without_password;

pub use node::Node;

const MAX_FILES: usize = 200;
/// The sections that are imported, or that only describe.
const UNDERSTOOD: [&str; 10] = [
    "tosca_definitions_version",
    "description",
    "imports",
    "inputs",
    "dsl_definitions",
    "node_templates",
    "node_types",
    "data_types",
    "relationships",
    "plugins",
];

pub struct Blueprint {
    /// The name of the blueprint's file, as one word.
    pub stem: String,
    pub folder: PathBuf,
    pub inputs: IndexMap<String, Input>,
    pub nodes: IndexMap<String, Node>,
    /// Every section, with those of the imported files.
    pub whole: Value,
    /// The members of sections such as `outputs`, each after its section.
    pub other_sections: Vec<(String, String)>,
    /// The imports that were not read, each with the reason.
    pub unread: Vec<(String, &'static str)>,
}

pub struct Input {
    /// Null for a required input that is not given.
    pub value: Value,
    pub is_given: bool,
    pub description: String,
}

pub fn bad_blueprint(msg: impl Into<String>) -> Error {
    Error::new("keelbolt/bad-blueprint", msg)
}

impl Blueprint {
    pub fn read(file: &Path, inputs_file: Option<&Path>) -> Result<Blueprint> {
        let Files { sections, unread } = read_files(file)?;
        let whole = Value::Map(sections);
        let templates = whole.get("node_templates");
        if templates.entries().next().is_none() {
            return Err(Error::file(
                file,
                "it is not a blueprint: it has no node_templates",
            ));
        }

        let mut nodes = IndexMap::new();
        let mut problems = Vec::new();
        for (name, template) in templates.entries() {
            match Node::read(&whole, name, template) {
                Ok(node) => {
                    nodes.insert(name.clone(), node);
                }
                Err(problem) => problems.push(problem),
            }
        }
        let inputs = read_inputs(whole.get("inputs"), inputs_file);
        if let Err(problem) = &inputs {
            problems.push(problem.clone());
        }
        Error::all(problems)?;

        let stem = file.file_stem().unwrap_or_default();
        let stem = stem.to_string_lossy().to_lowercase();
        Ok(Blueprint {
            stem: stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
            folder: file.with_file_name(""),
            inputs: inputs?,
            nodes,
            other_sections: other_sections(&whole),
            unread,
            whole,
        })
    }
}

/// A blueprint's file, together with all the files that it imports.
#[derive(Default)]
struct Files {
    sections: Map,
    unread: Vec<(String, &'static str)>,
}

fn read_files(main_file: &Path) -> Result<Files> {
    let mut files = Files::default();
    let mut queue = vec![main_file.to_owned()];
    let mut seen = Vec::new();
    while let Some(path) = queue.pop() {
        let real_path = path
            .canonicalize()
            .map_err(|error| Error::file(&path, error))?;
        if seen.contains(&real_path) {
            continue;
        }
        if seen.len() == MAX_FILES {
            let why = format!("it imports more than {MAX_FILES} files");
            return Err(bad_blueprint(why));
        }
        seen.push(real_path);
        let document = yaml::read(&path)?;
        for import in document.get("imports").texts() {
            if import.contains("://") || import.starts_with("plugin:") {
                let why = "nothing is fetched";
                files.unread.push((without_password(&import), why));
                continue;
            }
            // An import lies beside the file that names it, or else beside the main file.
            let candidates = [&path, main_file].map(|file| file.with_file_name("").join(&import));
            if let Some(found) = candidates.into_iter().find(|it| it.is_file()) {
                queue.push(found);
            } else {
                let why = "there is no such file, so whatever it defines is missing";
                files.unread.push((import, why));
            }
        }
        add_sections(&mut files.sections, &document);
    }
    Ok(files)
}

/// Adds what `sections` lacks of a document. The importing file was read first, and so wins.
fn add_sections(sections: &mut Map, document: &Value) {
    for (name, content) in document.entries() {
        let known = sections.entry(name.clone()).or_default();
        if known.is_null() {
            *known = content.clone();
        } else if let Value::Map(members) = known {
            for (key, member) in content.entries() {
                members.entry(key.clone()).or_insert(member.clone());
            }
        }
    }
}

fn other_sections(whole: &Value) -> Vec<(String, String)> {
    let mut others = Vec::new();
    for (section, content) in whole.entries() {
        if UNDERSTOOD.contains(&section.as_str()) {
            continue;
        }
        match content {
            Value::Map(members) => {
                for name in members.keys() {
                    others.push((section.clone(), name.clone()));
                }
            }
            Value::Null => {}
            _ => others.push((section.clone(), "all of it".to_owned())),
        }
    }
    others
}

/// The declared inputs, each with its value from the inputs file, or else its default.
fn read_inputs(declared: &Value, file: Option<&Path>) -> Result<IndexMap<String, Input>> {
    let given = match file {
        Some(file) => read_inputs_file(declared, file)?,
        None => Value::Null,
    };
    let mut inputs = IndexMap::new();
    for (name, about) in declared.entries() {
        let is_given = !given.get(name).is_null();
        let value = if is_given {
            given.get(name)
        } else {
            about.get("default")
        };
        let description = about.get("description").as_str().unwrap_or_default();
        let input = Input {
            value: value.clone(),
            is_given,
            description: description.to_owned(),
        };
        inputs.insert(name.clone(), input);
    }
    Ok(inputs)
}

/// Reads an inputs file, and refuses the inputs that are not declared.
fn read_inputs_file(declared: &Value, file: &Path) -> Result<Value> {
    let given = yaml::read(file)?;
    if !matches!(given, Value::Map(_) | Value::Null) {
        let why = "it should hold a map of inputs; each line reads `name: value`";
        return Err(Error::file(file, why));
    }
    let names: Vec<&String> = declared.entries().map(|(name, _)| name).collect();
    let mut problems = Vec::new();
    for (name, _) in given.entries() {
        if !names.contains(&name) {
            let problem = Error::file(file, format!("the blueprint has no input '{name}'"));
            problems.push(problem.suggest(name, &names));
        }
    }
    Error::all(problems)?;
    Ok(given)
}
