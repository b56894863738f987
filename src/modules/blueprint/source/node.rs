//! Reads a node's template, with what the node inherits from its types.

use indexmap::IndexMap;

use super::bad_blueprint;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, deep_merge};

/// The keys of a template that are imported, or that only describe.
const UNDERSTOOD: [&str; 5] = [
    "type",
    "properties",
    "interfaces",
    "relationships",
    "description",
];

pub struct Node {
    pub name: String,
    /// The node's own type, and then the types that it derives from.
    pub types: Vec<String>,
    /// The properties, with the defaults of the types that the blueprint defines.
    pub properties: Map,
    /// The lifecycle's operations under their bare names, and others as `interface.name`.
    pub operations: IndexMap<String, Operation>,
    /// For each relationship, the last word of its type, and its target.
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

/// What gives a node properties and operations.
#[derive(Clone, Copy, PartialEq)]
enum Layer {
    /// A type declares each value, with a `default`.
    Type,
    Template,
}

impl Node {
    /// Whether one of the node's types has this ending, such as `nodes.Topic`.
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

    /// `whole` is the blueprint with all its imports.
    pub(super) fn read(whole: &Value, name: &str, template: &Value) -> Result<Node> {
        let Some(own_type) = template.get("type").as_str() else {
            return Err(bad_blueprint(format!("the node {name} has no type")));
        };
        let node_types = whole.get("node_types");
        let types = lineage(node_types, own_type);
        let mut node = Node {
            name: name.to_owned(),
            types: types.clone(),
            properties: Map::new(),
            operations: IndexMap::new(),
            relationships: Vec::new(),
            extras: Vec::new(),
        };
        for type_name in types.iter().rev() {
            node.add_layer(node_types.get(type_name), Layer::Type)?;
        }
        node.add_layer(template, Layer::Template)?;
        for (key, _) in template.entries() {
            if !UNDERSTOOD.contains(&key.as_str()) {
                node.extras.push(key.clone());
            }
        }
        for relationship in template.get("relationships").items() {
            node.add_relationship(whole, relationship)?;
        }
        Ok(node)
    }

    fn problem(&self, why: String) -> Error {
        bad_blueprint(format!("the node {} {why}", self.name))
    }

    /// Puts a definition's properties and operations over those that the node has so far.
    fn add_layer(&mut self, definition: &Value, layer: Layer) -> Result<()> {
        let properties = self.values(definition.get("properties"), layer)?;
        self.properties.extend(properties);

        // The code of a base type is no loss, since keelbolt stands in for it. The code of a type
        // that derives from a workload's type is.
        let parent = definition.get("derived_from").as_str();
        let is_base_type = layer == Layer::Type && !parent.is_some_and(is_workload_type);
        for (interface, operations) in definition.get("interfaces").entries() {
            for (name, about) in operations.entries() {
                let inputs = self.values(about.get("inputs"), layer)?;
                if is_base_type && inputs.is_empty() {
                    continue;
                }
                let name = if interface == "cloudify.interfaces.lifecycle" {
                    name.clone()
                } else {
                    format!("{interface}.{name}")
                };
                let operation = self.operations.entry(name).or_default();
                deep_merge(&mut operation.inputs, &inputs);
                let code = about.as_str().or(about.get("implementation").as_str());
                if code.is_some() && !is_base_type {
                    operation.has_implementation = true;
                }
            }
        }
        Ok(())
    }

    /// The values that a layer's `properties`, or an operation's `inputs`, give this node.
    fn values(&self, given: &Value, layer: Layer) -> Result<Map> {
        if layer == Layer::Type {
            let mut defaults = Map::new();
            for (key, schema) in given.entries() {
                let default = schema.get("default");
                if !default.is_null() {
                    defaults.insert(key.clone(), replace_self(default, &self.name));
                }
            }
            return Ok(defaults);
        }
        if !matches!(given, Value::Map(_) | Value::Null) {
            let found = given.type_name();
            let why = format!("has properties or inputs that are {found}, not a map");
            return Err(self.problem(why));
        }
        Ok(replace_self(given, &self.name).to_map())
    }

    fn add_relationship(&mut self, whole: &Value, relationship: &Value) -> Result<()> {
        let target = relationship.get("target").to_string();
        let nodes = whole.get("node_templates");
        if nodes.get(&target).is_null() {
            let why = format!("has a relationship to '{target}', which is no node");
            let names = nodes.entries().map(|(name, _)| name);
            return Err(self.problem(why).suggest(&target, names));
        }
        for (key, _) in relationship.entries() {
            if key != "type" && key != "target" {
                let extra = format!("the {key} of its relationship to {target}");
                self.extras.push(extra);
            }
        }
        let own_type = relationship.get("type").to_string();
        let types = lineage(whole.get("relationships"), &own_type);
        self.relationships.push((relationship_word(&types), target));
        Ok(())
    }
}

/// The last word of a relationship's type. If the type derives from one of DMaaP's, such as
/// `publish_events`, that word counts.
fn relationship_word(types: &[String]) -> String {
    let words: Vec<&str> = types
        .iter()
        .filter_map(|name| name.rsplit('.').next())
        .collect();
    for word in &words {
        if word.ends_with("_events") || word.ends_with("_files") {
            return word.to_string();
        }
    }
    words.first().copied().unwrap_or_default().to_owned()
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

fn is_workload_type(name: &str) -> bool {
    name.ends_with(".Microservice")
        || (name.contains(".Containerized") && !name.ends_with(".ContainerizedComponent"))
}

/// Puts the node's name in place of `SELF`, so that a value means the same wherever it is copied
/// to.
fn replace_self(value: &Value, node: &str) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| replace_self(item, node)).collect(),
        Value::Map(members) => {
            let mut replaced = Map::new();
            for (key, member) in members {
                let mut member = replace_self(member, node);
                let names_node = key == "get_property" || key == "get_attribute";
                if names_node
                    && let Value::Array(path) = &mut member
                    && path.first() == Some(&"SELF".into())
                {
                    path[0] = node.into();
                }
                replaced.insert(key.clone(), member);
            }
            Value::Map(replaced)
        }
        scalar => scalar.clone(),
    }
}
