//! Reads a blueprint, with the local files that it imports and the values of its inputs.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::bad_blueprint;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, deep_merge};
use crate::base::yaml;

const MOST_FILES: usize = 200;
/// Sections that are read, or that only describe.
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
    /// Its file's name, as a word.
    pub stem: String,
    pub folder: PathBuf,
    pub inputs: IndexMap<String, Input>,
    pub nodes: IndexMap<String, Node>,
    /// Every section, with those of the imported files.
    pub whole: Value,
    /// The members of sections such as `outputs`, each with its section.
    pub other_sections: Vec<(String, String)>,
    /// Imports, each with the reason.
    pub unread: Vec<(String, &'static str)>,
}

pub struct Input {
    /// Null if it is required, and not given.
    pub value: Value,
    pub is_given: bool,
    pub description: String,
}

pub struct Node {
    pub name: String,
    /// Its own type, and then those that it derives from.
    pub types: Vec<String>,
    /// With the defaults of types that the blueprint defines.
    pub properties: Map,
    /// The lifecycle's under their bare names, and others after their interface's.
    pub operations: IndexMap<String, Operation>,
    /// The last word of each one's type, and its target.
    pub relationships: Vec<(String, String)>,
    /// What else the template holds.
    pub extras: Vec<String>,
}

#[derive(Default)]
pub struct Operation {
    pub inputs: Map,
    /// Whether the template replaces the code of its type.
    pub has_implementation: bool,
}

impl Node {
    /// Whether one of its types has this ending, such as `nodes.Topic`.
    pub fn is(&self, ending: &str) -> bool {
        self.types.iter().any(|name| {
            name.strip_suffix(ending)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        })
    }

    pub fn property(&self, name: &str) -> Value {
        self.properties.get(name).cloned().unwrap_or_default()
    }

    pub fn inputs(&self, operation: &str) -> Map {
        self.operations
            .get(operation)
            .map(|it| it.inputs.clone())
            .unwrap_or_default()
    }
}

impl Blueprint {
    pub fn read(file: &Path, inputs: Option<&Path>) -> Result<Blueprint> {
        let (mut whole, mut unread) = (Map::new(), Vec::new());
        let (mut queue, mut seen) = (vec![file.to_owned()], Vec::new());
        while let Some(path) = queue.pop() {
            let identity = path
                .canonicalize()
                .map_err(|error| Error::file(&path, error))?;
            if seen.contains(&identity) {
                continue;
            } else if seen.len() == MOST_FILES {
                return Err(bad_blueprint(format!(
                    "it imports more than {MOST_FILES} files"
                )));
            }
            seen.push(identity);
            let document = yaml::read(&path)?;
            for import in document.get("imports").texts() {
                let near = [&path, file]
                    .map(|beside| beside.with_file_name("").join(&import))
                    .into_iter()
                    .find(|it| it.is_file());
                match near {
                    _ if import.contains("://") || import.starts_with("plugin:") => unread.push((
                        crate::engine::inventory::uri::without_password(&import),
                        "nothing is fetched",
                    )),
                    Some(near) => queue.push(near),
                    None => unread.push((
                        import,
                        "there is no such file, so whatever it defines is missing",
                    )),
                }
            }
            // The importing file was read first, and wins.
            for (section, content) in document.entries() {
                match (
                    whole
                        .entry(section.clone())
                        .or_insert_with(|| content.clone()),
                    content,
                ) {
                    (Value::Map(known), Value::Map(more)) => more
                        .iter()
                        .for_each(|(name, it)| _ = known.entry(name.clone()).or_insert(it.clone())),
                    (known @ Value::Null, _) => *known = content.clone(),
                    _ => {}
                }
            }
        }
        let whole = Value::Map(whole);
        if whole.get("node_templates").entries().next().is_none() {
            return Err(Error::file(
                file,
                "it is not a blueprint: it has no node_templates",
            ));
        }
        let nodes: Vec<Result<Node>> = whole
            .get("node_templates")
            .entries()
            .map(|(name, it)| read_node(&whole, name, it))
            .collect();
        let inputs = read_inputs(whole.get("inputs"), inputs);
        Error::all(
            nodes
                .iter()
                .filter_map(|node| node.as_ref().err())
                .chain(inputs.as_ref().err())
                .cloned(),
        )?;
        let others = whole
            .entries()
            .filter(|(section, _)| !UNDERSTOOD.contains(&section.as_str()));
        let members = |(section, content): (&String, &Value)| match content {
            Value::Map(members) => members
                .keys()
                .map(|name| (section.clone(), name.clone()))
                .collect(),
            Value::Null => Vec::new(),
            _ => vec![(section.clone(), "all of it".to_owned())],
        };
        let stem = file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        Ok(Blueprint {
            stem: stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
            folder: file.with_file_name(""),
            inputs: inputs?,
            nodes: nodes
                .into_iter()
                .flatten()
                .map(|node| (node.name.clone(), node))
                .collect(),
            other_sections: others.flat_map(members).collect(),
            unread,
            whole,
        })
    }
}

fn read_inputs(declared: &Value, file: Option<&Path>) -> Result<IndexMap<String, Input>> {
    let given = file.map(yaml::read).transpose()?.unwrap_or_default();
    if let Some(file) = file {
        if !matches!(given, Value::Map(_) | Value::Null) {
            return Err(Error::file(
                file,
                "it should hold a map of inputs; each line reads `name: value`",
            ));
        }
        let names: Vec<&String> = declared.entries().map(|(name, _)| name).collect();
        let unknown = given.entries().filter(|(name, _)| !names.contains(name));
        Error::all(unknown.map(|(name, _)| {
            Error::file(file, format!("the blueprint has no input '{name}'")).suggest(name, &names)
        }))?;
    }
    let input = |(name, about): (&String, &Value)| {
        let is_given = !given.get(name).is_null();
        let value = if is_given {
            given.get(name)
        } else {
            about.get("default")
        }
        .clone();
        (
            name.clone(),
            Input {
                value,
                is_given,
                description: about
                    .get("description")
                    .as_str()
                    .unwrap_or_default()
                    .to_owned(),
            },
        )
    };
    Ok(declared.entries().map(input).collect())
}

/// A type, and those of this section that it derives from.
fn lineage(section: &Value, name: &str) -> Vec<String> {
    let mut types = vec![name.to_owned()];
    while let Some(parent) = types
        .last()
        .and_then(|last| section.get(last).get("derived_from").as_str())
    {
        if types.iter().any(|known| known == parent) {
            break;
        }
        types.push(parent.to_owned());
    }
    types
}

fn read_node(whole: &Value, name: &str, template: &Value) -> Result<Node> {
    let problem = |why: String| bad_blueprint(format!("the node {name} {why}"));
    let own_type = template
        .get("type")
        .as_str()
        .ok_or_else(|| problem("has no type".into()))?;
    let types = lineage(whole.get("node_types"), own_type);
    let (mut properties, mut operations) = (Map::new(), IndexMap::<String, Operation>::new());
    let defaults = |schemas: &Value| -> Map {
        schemas
            .entries()
            .map(|(key, it)| (key.clone(), named_self(it.get("default"), name)))
            .filter(|(_, it)| !it.is_null())
            .collect()
    };
    let definitions = types
        .iter()
        .rev()
        .map(|it| (whole.get("node_types").get(it), true));
    for (definition, is_type) in definitions.chain([(template, false)]) {
        let values = |given: &Value| match given {
            _ if is_type => Ok(defaults(given)),
            Value::Map(_) | Value::Null => Ok(named_self(given, name).to_map()),
            other => Err(problem(format!(
                "has properties or inputs that are {}, not a map",
                other.type_name()
            ))),
        };
        properties.extend(values(definition.get("properties"))?);
        for (interface, members) in definition.get("interfaces").entries() {
            for (operation, about) in members.entries() {
                let is_lifecycle = interface == "cloudify.interfaces.lifecycle";
                let (inputs, has_code) = (
                    values(about.get("inputs"))?,
                    about
                        .as_str()
                        .or(about.get("implementation").as_str())
                        .is_some(),
                );
                // The code of a type that keelbolt stands in for is no loss. That of a type derived from it is.
                let is_base = is_type
                    && !definition
                        .get("derived_from")
                        .as_str()
                        .is_some_and(is_workload_type);
                if is_base && inputs.is_empty() {
                    continue;
                }
                let known = operations
                    .entry(if is_lifecycle {
                        operation.clone()
                    } else {
                        format!("{interface}.{operation}")
                    })
                    .or_default();
                deep_merge(&mut known.inputs, &inputs);
                known.has_implementation |= has_code && !is_base;
            }
        }
    }
    let mut extras: Vec<String> = template.entries().map(|(key, _)| key.clone()).collect();
    extras.retain(|key| {
        ![
            "type",
            "properties",
            "interfaces",
            "relationships",
            "description",
        ]
        .contains(&key.as_str())
    });
    let mut relationships = Vec::new();
    for relationship in template.get("relationships").items() {
        let (target, nodes) = (
            relationship.get("target").to_string(),
            whole.get("node_templates"),
        );
        if nodes.get(&target).is_null() {
            let unknown = problem(format!(
                "has a relationship to '{target}', which is no node"
            ));
            return Err(unknown.suggest(&target, nodes.entries().map(|(name, _)| name)));
        }
        let kinds = lineage(
            whole.get("relationships"),
            &relationship.get("type").to_string(),
        );
        let words = kinds.iter().filter_map(|kind| kind.rsplit('.').next());
        let word = words
            .clone()
            .find(|word| word.ends_with("_events") || word.ends_with("_files"))
            .or(words.clone().next());
        let more = relationship
            .entries()
            .filter(|(key, _)| !["type", "target"].contains(&key.as_str()));
        extras.extend(more.map(|(key, _)| format!("the {key} of its relationship to {target}")));
        relationships.push((word.unwrap_or_default().to_owned(), target));
    }
    Ok(Node {
        name: name.to_owned(),
        types,
        properties,
        operations,
        relationships,
        extras,
    })
}

fn is_workload_type(name: &str) -> bool {
    name.ends_with(".Microservice")
        || (name.contains(".Containerized") && !name.ends_with(".ContainerizedComponent"))
}

/// Puts the node's name in place of `SELF`, so that a value means the same wherever it is copied to.
fn named_self(value: &Value, node: &str) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| named_self(item, node)).collect(),
        Value::Map(members) => {
            let member =
                |(key, member): (&String, &Value)| match (key.as_str(), named_self(member, node)) {
                    ("get_property" | "get_attribute", Value::Array(mut path))
                        if path.first() == Some(&"SELF".into()) =>
                    {
                        path[0] = node.into();
                        (key.clone(), path.into())
                    }
                    (_, member) => (key.clone(), member),
                };
            Value::Map(members.iter().map(member).collect())
        }
        scalar => scalar.clone(),
    }
}
