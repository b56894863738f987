//! One resource, with its attributes checked.

use indexmap::IndexMap;

use super::INVALID;
use super::types::{TYPES, Type};
use crate::base::error::{Error, Result};
use crate::base::pki;
use crate::base::value::secret::{found_in, holds_private_key, scrub};
use crate::base::value::{Map, Value};

#[derive(Clone)]
pub struct Resource {
    pub kind: &'static Type,
    pub title: String,
    /// The given attributes and the defaults, in the forms that `Shape::read` gives.
    pub attributes: IndexMap<&'static str, Value>,
    /// Whether an attribute holds a secret. Its changes then have no diff.
    pub is_secret: bool,
}

/// A mistake in a list. `subject` has the words by which its line is found: as many as are known of
/// the type, the title and the attribute.
pub fn mistake(message: impl AsRef<str>, subject: &[&str]) -> Error {
    let subject: Value = subject.iter().map(|word| scrub(word)).collect();
    Error::new(INVALID, scrub(message.as_ref())).detail("resource", subject)
}

impl Resource {
    /// An attribute that is null counts as unset.
    pub fn new(kind: &'static Type, title: &str, given: &Map) -> Result<Resource> {
        let mut resource = Resource {
            kind,
            title: title.to_owned(),
            attributes: IndexMap::new(),
            is_secret: false,
        };
        let mut problems = Vec::new();
        for (name, value) in given {
            problems.extend(resource.set(name, value).err());
        }
        let title_attribute = kind.attributes[0].name;
        if !given
            .keys()
            .any(|name| name.eq_ignore_ascii_case(title_attribute) && !given[name].is_null())
        {
            problems.extend(resource.set(title_attribute, &title.into()).err());
        }
        Error::all(problems)?;
        for attribute in kind.attributes {
            if let Some(default) = attribute.default {
                resource
                    .attributes
                    .entry(attribute.name)
                    .or_insert(default.into());
            }
        }
        resource.is_secret |= resource.text("show_diff") == Some("false");
        Ok(resource)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let mut known = self.kind.all_attributes();
        let Some(attribute) = known.find(|it| it.name.eq_ignore_ascii_case(name)) else {
            return Err(self.unknown_attribute(name));
        };
        if value.is_null() {
            return Ok(());
        }
        let read = attribute.shape.read(value);
        let read = read.map_err(|why| self.problem(name, why))?;
        self.is_secret |= holds_secret(value);
        self.attributes.insert(attribute.name, read);
        Ok(())
    }

    fn unknown_attribute(&self, name: &str) -> Error {
        let own: Vec<&str> = self.kind.all_attributes().map(|it| it.name).collect();
        let message = format!("{self} has no attribute '{name}'");
        let error = mistake(message, &[self.kind.name, &self.title, name]);
        // A misspelt type leaves an attribute such as `group` to be taken for the type.
        let types = TYPES.iter().map(|kind| kind.name);
        error
            .hint(format!("its attributes are {}", own.join(", ")))
            .suggest(name, own.iter().copied().chain(types))
    }

    /// A mistake in one attribute. `why` follows the attribute's name.
    pub fn problem(&self, attribute: &str, why: impl std::fmt::Display) -> Error {
        let message = format!("{self}: {attribute} {why}");
        mistake(message, &[self.kind.name, &self.title, attribute])
    }

    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.contains_key(attribute)
    }

    pub fn text(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute)?.as_str()
    }

    pub fn required(&self, attribute: &str) -> Result<&str> {
        let missing = || {
            mistake(
                format!("{self} needs {attribute}"),
                &[self.kind.name, &self.title],
            )
        };
        self.text(attribute).ok_or_else(missing)
    }

    pub fn list(&self, attribute: &str) -> Vec<String> {
        self.attributes
            .get(attribute)
            .map(Value::texts)
            .unwrap_or_default()
    }

    pub fn is(&self, flag: &str) -> bool {
        self.text(flag) == Some("true")
    }

    pub fn is_absent(&self) -> bool {
        self.text("ensure") == Some("absent")
    }

    /// The value of the attribute that the title stands for, such as a file's path.
    pub fn name(&self) -> &str {
        self.text(self.kind.attributes[0].name)
            .unwrap_or(&self.title)
    }

    /// What it is on the host, whatever its title. It is the title for a type that has no identity.
    pub fn identity(&self) -> String {
        if self.kind.identity.is_empty() {
            return self.kind.reference(&self.title);
        }
        let value = |attribute: &&str| self.text(attribute).unwrap_or_default();
        let values: Vec<&str> = self.kind.identity.iter().map(value).collect();
        self.kind.reference(&values.join("\n"))
    }

    /// Names its marks on the host. It is the same in every run.
    pub fn key(&self) -> String {
        format!("resource-{:.16}", pki::sha256(self.identity().as_bytes()))
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&scrub(&self.kind.reference(&self.title)))
    }
}

/// Whether any part of the value is marked as a secret, or quotes one.
pub fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Sensitive(_) => true,
        Value::Array(items) => items.iter().any(holds_secret),
        Value::Map(members) => members.values().any(holds_secret),
        Value::String(text) => holds_private_key(text) || !found_in(text).is_empty(),
        _ => false,
    }
}
