//! The forms in which resources are written.
//!
//! A list has maps such as `{file: TITLE, mode: ...}`, or as Bolt has them, `{file: TITLE,
//! parameters: {...}}` and `{type: file, title: TITLE, parameters: {...}}`. A map goes from types to
//! titles to attributes, and so can be merged across the levels of Hiera.

use super::MAX_RESOURCES;
use super::resource::{Resource, mistake};
use super::shape::Shape;
use super::types::{TYPES, Type};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::base::yaml::{Kind, Node};

#[derive(Default)]
struct Reader {
    resources: Vec<Resource>,
    problems: Vec<Error>,
    /// Whether null stands for a value that is not known yet.
    allows_unknown: bool,
    /// Whether it has met such a value where a resource, or what identifies one, should be.
    is_incomplete: bool,
}

pub fn read(list: &Value) -> Result<Vec<Resource>> {
    let mut reader = Reader::default();
    reader.read(list);
    Error::all(reader.problems)?;
    Ok(reader.resources)
}

/// Reads a list whose unknown values are null. Returns `None` if that leaves open which resources
/// it has.
pub fn read_known_parts(list: &Value) -> Result<Option<Vec<Resource>>> {
    let mut reader = Reader {
        allows_unknown: true,
        ..Reader::default()
    };
    reader.read(list);
    Error::all(reader.problems)?;
    Ok(Some(reader.resources).filter(|_| !reader.is_incomplete))
}

impl Reader {
    fn read(&mut self, list: &Value) {
        match list {
            Value::Map(types) => {
                for (name, titles) in types {
                    self.read_titles(name, titles);
                }
            }
            Value::Array(_) | Value::Null => {
                for item in list.flatten() {
                    self.read_item(&item);
                }
            }
            other => {
                let found = other.type_name();
                self.refuse(format!("resources are a list or a map, not {found}"), &[]);
            }
        }
    }

    fn refuse(&mut self, message: String, subject: &[&str]) {
        self.problems.push(mistake(message, subject));
    }

    fn read_titles(&mut self, type_name: &str, titles: &Value) {
        let Some(kind) = Type::named(type_name) else {
            return self.problems.push(unknown_type(&[type_name]));
        };
        self.is_incomplete |= titles.is_null();
        if !matches!(titles, Value::Map(_) | Value::Null) {
            let message = format!("under '{type_name}' should be a map of titles");
            let hint = "one resource by itself goes into a list";
            return self
                .problems
                .push(mistake(message, &[type_name]).hint(hint));
        }
        for (title, attributes) in titles.entries() {
            self.is_incomplete |= attributes.is_null();
            match attributes {
                Value::Map(_) | Value::Null => self.add(kind, &title.into(), &attributes.to_map()),
                _ => {
                    let message =
                        format!("{} should be a map of attributes", kind.reference(title));
                    self.refuse(message, &[type_name, title]);
                }
            }
        }
    }

    /// An item that is null is left out, so that a plan may write `if ... { #{...} }` in a list.
    fn read_item(&mut self, item: &Value) {
        let Value::Map(members) = item else {
            self.is_incomplete = true;
            if !item.is_null() {
                let found = item.type_name();
                self.refuse(format!("each resource should be a map, not {found}"), &[]);
            }
            return;
        };
        let mut attributes = members.clone();
        let parameters = attributes.shift_remove("parameters");
        let Some((kind, title)) = self.take_type_and_title(&mut attributes) else {
            return;
        };
        match parameters {
            Some(Value::Map(parameters)) => attributes.extend(parameters),
            Some(Value::Null) if self.allows_unknown => {
                attributes.insert(kind.attributes[0].name.into(), Value::Null);
            }
            None | Some(Value::Null) => {}
            Some(_) => return self.refuse("'parameters' should be a map".into(), &["parameters"]),
        }
        for title in title.flatten() {
            self.add(kind, &title, &attributes);
        }
    }

    fn take_type_and_title(&mut self, members: &mut Map) -> Option<(&'static Type, Value)> {
        if let Some(title) = members.shift_remove("title") {
            let name = members.shift_remove("type");
            if self.allows_unknown && name == Some(Value::Null) {
                self.is_incomplete = true;
                return None;
            }
            let name = name.map(|name| name.to_string());
            let kind = name.as_deref().and_then(Type::named);
            if kind.is_none() {
                self.problems.push(unknown_type(name.as_deref().as_slice()));
            }
            return Some((kind?, title));
        }
        for kind in TYPES {
            if let Some(at) = members
                .keys()
                .position(|key| key.eq_ignore_ascii_case(kind.name))
            {
                return Some((kind, members.shift_remove_index(at)?.1));
            }
        }
        let keys: Vec<&str> = members.keys().map(String::as_str).collect();
        self.problems.push(unknown_type(&keys));
        None
    }

    fn add(&mut self, kind: &'static Type, title: &Value, attributes: &Map) {
        if self.resources.len() == MAX_RESOURCES {
            self.resources.clear();
            return self.problems.push(too_many());
        }
        let mut attributes = attributes.clone();
        let mut title = title.clone();
        if self.allows_unknown {
            for value in attributes.values_mut() {
                if value.flatten().contains(&Value::Null) {
                    *value = Value::Null;
                }
            }
            let title_attribute = kind.attributes[0].name;
            let is_unknown = |name: &&str| attributes.get(*name) == Some(&Value::Null);
            let is_unnamed = title.is_null() || is_unknown(&title_attribute);
            self.is_incomplete |= is_unnamed || kind.identity.iter().any(is_unknown);
            if is_unnamed {
                // Any value will do that the attribute takes.
                let is_path = matches!(kind.attributes[0].shape, Shape::Path);
                attributes.insert(
                    title_attribute.into(),
                    if is_path { "/a" } else { "a" }.into(),
                );
                title = title.present().cloned().unwrap_or("...".into());
            }
        }
        let resource = match Shape::Text.read(&title) {
            Ok(title) if title != "".into() => Resource::new(kind, &title.to_string(), &attributes),
            Ok(_) => Err(mistake(
                format!("a {} has an empty title", kind.name),
                &[kind.name],
            )),
            Err(why) => Err(mistake(
                format!("the title of a {} {why}", kind.name),
                &[kind.name],
            )),
        };
        match resource {
            Ok(resource) => self.resources.push(resource),
            Err(error) => self.problems.push(error),
        }
    }
}

/// Whether the value is meant as resources, however many mistakes it has.
pub fn names_a_type(list: &Value) -> bool {
    let mut keys = list.items().iter().flat_map(Value::entries);
    keys.any(|(key, value)| {
        Type::named(key).is_some() && (list.as_map().is_none() || value.as_map().is_some())
    })
}

pub fn too_many() -> Error {
    mistake(
        format!("a host may have at most {MAX_RESOURCES} resources"),
        &[],
    )
    .hint("each file of a copied folder counts; upload_file has no such limit")
}

/// The mistake of a resource whose type should be among these words.
fn unknown_type(words: &[&str]) -> Error {
    let names: Vec<&str> = TYPES.iter().map(|kind| kind.name).collect();
    let is_attribute = |word: &&str| {
        let mut attributes = TYPES.iter().flat_map(Type::all_attributes);
        attributes.any(|attribute| attribute.name == *word)
    };
    let error = match words.iter().copied().find(|word| !is_attribute(word)) {
        Some(word) => mistake(format!("no type of resource is named '{word}'"), &[word]),
        None => mistake("a resource names no type", &words[..words.len().min(1)]),
    };
    let mut error = error.hint(format!("the types are {}", names.join(", ")));
    if let Some(word) = subject_of(&error).first() {
        error = error.suggest(word, names);
    }
    error
}

/// The words by which the line of a mistake is found: as many as are known of the resource's type,
/// its title and the attribute. There are none for any other error.
pub fn subject_of(error: &Error) -> Vec<String> {
    let subject = error.details.get("resource");
    let subject = subject.filter(|_| error.kind == super::INVALID);
    subject.map(Value::texts).unwrap_or_default()
}

/// Puts back the text that was typed, wherever YAML has read `node` as a number or a boolean. So
/// `mode: 0644`, `ensure: 1.10` and `value: yes` mean what they seem to.
pub fn keep_spellings(value: &mut Value, node: &Node) {
    match (&node.kind, value) {
        (Kind::Map(entries), Value::Map(members)) => {
            // A template's data keeps its types.
            for (key, inner) in entries.iter().filter(|(key, _)| key.text() != "variables") {
                if let Some(member) = members.get_mut(key.text()) {
                    keep_spellings(member, inner);
                } else if key.text().contains("%{") {
                    let given = members
                        .iter_mut()
                        .filter(|(name, _)| may_give(key.text(), name));
                    given.for_each(|(_, member)| keep_spellings(member, inner));
                }
            }
        }
        (Kind::List(nodes), Value::Array(items)) => {
            for (at, inner) in nodes.iter().enumerate() {
                // A list that is merged from several files has its items at other positions.
                let is_merged = nodes.len() != items.len();
                let is_written_here = |item: &Value| is_from(item, inner);
                let position = if is_merged {
                    items.iter().position(is_written_here)
                } else {
                    Some(at)
                };
                if let Some(position) = position {
                    keep_spellings(&mut items[position], inner);
                }
            }
        }
        (Kind::Scalar(text, _), leaf @ (Value::Int(_) | Value::Float(_) | Value::Bool(_)))
            if *leaf == node.to_value() =>
        {
            *leaf = text.into();
        }
        _ => {}
    }
}

/// Whether the node may have given this value. Text that Hiera works on may have given anything.
fn is_from(value: &Value, node: &Node) -> bool {
    match &node.kind {
        Kind::Map(entries) => {
            let has_member = |(key, inner): &(Node, Node)| is_from(value.get(key.text()), inner);
            value.entries().count() == entries.len() && entries.iter().all(has_member)
        }
        Kind::List(nodes) => {
            let mut pairs = value.items().iter().zip(nodes);
            pairs.all(|(item, inner)| is_from(item, inner))
        }
        Kind::Scalar(text, _) => {
            text.contains("%{") || text.contains("ENC[") || *value == node.to_value()
        }
    }
}

/// Whether Hiera may have made this text of the template, by filling in each `%{...}`.
fn may_give(template: &str, text: &str) -> bool {
    let mut pieces = template.split("%{");
    let mut glob = glob::Pattern::escape(pieces.next().unwrap_or_default());
    for piece in pieces {
        let fixed = piece.split_once('}').map_or(piece, |(_, fixed)| fixed);
        glob = format!(
            "{}*{}",
            glob.trim_end_matches('*'),
            glob::Pattern::escape(fixed)
        );
    }
    glob::Pattern::new(&glob).is_ok_and(|glob| glob.matches(text))
}
