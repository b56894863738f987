//! Reads an inventory document into groups and target definitions, and checks its rules.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::reference::{Plugins, is_reference, resolve_all, resolve_top};
use super::target::Data;
use super::uri::{Uri, without_password};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::value::{Value, map};
use crate::engine::project::warn_unknown;

const DEEPEST: usize = 48;

pub struct Group {
    pub parent: Option<String>,
    pub children: Vec<String>,
    /// The names of its own targets.
    pub members: IndexSet<String>,
    /// Its data, with references unresolved.
    pub source: Value,
}

#[derive(Default)]
pub struct Definition {
    pub uri: Option<String>,
    pub aliases: Vec<String>,
    /// Each entry that defines it, highest precedence first, with references unresolved.
    pub sources: Vec<Value>,
}

#[derive(Default)]
pub struct Tree {
    /// Highest precedence first: a child before its parent, an earlier sibling before a later one.
    pub groups: IndexMap<String, Group>,
    pub targets: HashMap<String, Definition>,
    pub aliases: IndexMap<String, String>,
    /// The groups whose members come from a plugin that is not supported, and its refusal.
    pub unlisted: IndexMap<String, Error>,
}

pub fn broken(msg: impl Into<String>) -> Error {
    Error::new("bolt.inventory/validation-error", msg)
}

impl Tree {
    pub fn read(document: &Value, plugins: &dyn Plugins) -> Result<Tree> {
        let document = resolve_top(plugins, document)?;
        match (&document, document.get("version")) {
            (Value::Map(_) | Value::Null, Value::Null | Value::Int(2)) => {}
            (Value::Map(_), Value::Int(other)) => {
                return Err(broken(format!("version {other} is not supported; use 2")));
            }
            (Value::Map(_), _) => return Err(Error::invalid("'version' should be the number 2")),
            (other, _) => {
                return Err(broken(format!(
                    "the top level should be a map, not {}",
                    other.type_name()
                )));
            }
        }
        if document
            .get("name")
            .as_str()
            .is_some_and(|name| name != "all")
        {
            log::warn!(
                "the inventory's top level is always the group 'all'; its 'name' is ignored"
            );
        }
        let mut tree = Tree::default();
        tree.group("all", None, &document, plugins, 0)?;
        tree.bind_names()?;
        Ok(tree)
    }

    fn group(
        &mut self,
        name: &str,
        parent: Option<&str>,
        body: &Value,
        plugins: &dyn Plugins,
        depth: usize,
    ) -> Result<()> {
        let subject = format!("group '{name}'");
        if depth > DEEPEST {
            return Err(broken(format!(
                "{subject} is nested more than {DEEPEST} levels deep"
            )));
        }
        if let Some(old) = ["nodes", "target-lookups"]
            .into_iter()
            .find(|key| !body.get(key).is_null())
        {
            return Err(
                broken(format!("{subject} has '{old}', from an older format"))
                    .hint("list them under 'targets'"),
            );
        }
        check_keys(&subject, body, &["name", "targets", "groups", "version"])?;
        let mut children = Vec::new();
        for child in entries(&subject, body, "groups", plugins, None)? {
            if child.as_map().is_none() {
                return Err(Error::invalid(format!(
                    "{subject}: each of its groups should be a map with a 'name', not {child}"
                )));
            }
            let child_name = text(&child, "name", plugins)?
                .ok_or_else(|| Error::invalid(format!("a group in {subject} has no name")))?;
            check_name("group name", &child_name)?;
            self.group(&child_name, Some(name), &child, plugins, depth + 1)?;
            children.push(child_name);
        }
        let (mut members, mut defined) = (IndexSet::new(), HashSet::new());
        let mut refusal = None;
        let mut targets = entries(&subject, body, "targets", plugins, Some(&mut refusal))?;
        self.unlisted
            .extend(refusal.map(|refusal| (name.to_owned(), refusal.within(&subject))));
        // Bolt's order, which decides who goes first in a rolling run.
        targets.sort_by_key(|entry| entry.as_str().is_some());
        for entry in targets {
            members.insert(match &entry {
                Value::String(word) => word.clone(),
                Value::Map(_) => self.define(&subject, &entry, &mut defined, plugins)?,
                other => {
                    return Err(Error::invalid(format!(
                        "{subject}: the target {other} should be a string or a map"
                    )));
                }
            });
        }
        let group = Group {
            parent: parent.map(str::to_owned),
            children,
            members,
            source: data_of(body),
        };
        match self.groups.insert(name.to_owned(), group) {
            Some(_) => Err(broken(format!("{subject} is defined twice"))
                .hint("group names are unique across the whole file")),
            None => Ok(()),
        }
    }

    fn define(
        &mut self,
        group: &str,
        entry: &Value,
        defined: &mut HashSet<String>,
        plugins: &dyn Plugins,
    ) -> Result<String> {
        let uri = text(entry, "uri", plugins)?;
        let name = text(entry, "name", plugins)?.or(uri.clone());
        let name = name
            .ok_or_else(|| broken(format!("a target in {group} has neither 'name' nor 'uri'")))?;
        let subject = format!("target '{}'", without_password(&name));
        check_keys(&subject, entry, &["name", "uri", "alias"])?;
        if !defined.insert(name.clone()) {
            log::warn!("{subject} is defined twice in {group}; the second is ignored");
            return Ok(name);
        }
        let definition = self.targets.entry(name.clone()).or_default();
        if uri.is_some() && definition.uri.is_some() && uri != definition.uri {
            log::warn!(
                "{subject} is given more than one uri; as in Bolt, the one in {group} wins over earlier ones"
            );
        }
        definition.uri = uri.or(definition.uri.take());
        definition.sources.push(data_of(entry));
        let mut aliases = Vec::new();
        for alias in resolve_all(plugins, entry.get("alias"))?.items() {
            let alias = alias.as_str().ok_or_else(|| {
                Error::invalid(format!("{subject}: the alias {alias} is not a string"))
            })?;
            check_name("alias", alias)?;
            match self.aliases.insert(alias.to_owned(), name.clone()) {
                Some(other) if other != name => {
                    return Err(broken(format!(
                        "the alias '{alias}' names both {other} and {name}"
                    )));
                }
                Some(_) => {}
                None => aliases.push(alias.to_owned()),
            }
        }
        definition.aliases.splice(..0, aliases);
        Ok(name)
    }

    /// Settles what each target written as a string refers to, now that all definitions are known.
    fn bind_names(&mut self) -> Result<()> {
        for group in self.groups.values_mut() {
            let bound = std::mem::take(&mut group.members).into_iter().map(|word| {
                match self.aliases.get(&word) {
                    Some(name) if !self.targets.contains_key(&word) => name.clone(),
                    _ => word,
                }
            });
            group.members = bound.collect();
            for name in &group.members {
                check_target_name(name)?;
                let bare = || Definition {
                    uri: Some(name.clone()),
                    ..Definition::default()
                };
                if let Some(uri) = &self.targets.entry(name.clone()).or_insert_with(bare).uri {
                    Uri::parse(uri).map_err(|error| broken(&error.msg))?;
                }
            }
        }
        let clash = |name: &String| {
            let uses = [
                self.groups.contains_key(name),
                self.targets.contains_key(name),
                self.aliases.contains_key(name),
            ];
            uses.iter().filter(|used| **used).count() > 1
        };
        match self
            .groups
            .keys()
            .chain(self.aliases.keys())
            .find(|name| clash(name))
        {
            Some(name) => Err(broken(format!(
                "'{name}' names more than one of a group, a target and an alias"
            ))),
            None => Ok(()),
        }
    }

    /// A group's own targets, then its subgroups'.
    pub fn members(&self, group: &str, into: &mut IndexSet<String>) {
        if let Some(group) = self.groups.get(group) {
            into.extend(group.members.iter().cloned());
            group
                .children
                .iter()
                .for_each(|child| self.members(child, into));
        }
    }

    /// Fails if the members of this group, or of one below it, cannot be listed.
    pub fn require_listed(&self, group: &str) -> Result<()> {
        let is_below = |name: &&String| self.descendants(group).contains(&name.as_str());
        self.unlisted
            .keys()
            .find(is_below)
            .map_or(Ok(()), |name| Err(self.unlisted[name].clone()))
    }

    /// A group and all below it, in the order of the file.
    pub fn descendants<'a>(&'a self, group: &'a str) -> Vec<&'a str> {
        let children = self
            .groups
            .get(group)
            .into_iter()
            .flat_map(|group| &group.children);
        [group]
            .into_iter()
            .chain(children.flat_map(|child| self.descendants(child)))
            .collect()
    }

    /// The groups that hold a target, directly or not, highest precedence first.
    pub fn groups_of(&self, target: &str) -> Vec<String> {
        let mut reached: HashSet<&str> = HashSet::from(["all"]);
        let holding = self.groups.iter().filter(|(name, group)| {
            let holds = reached.contains(name.as_str()) || group.members.contains(target);
            reached.extend(group.parent.as_deref().filter(|_| holds));
            holds
        });
        holding.map(|(name, _)| name.clone()).collect()
    }
}

fn data_of(body: &Value) -> Value {
    let mut data = map! {};
    data.extend(
        body.entries()
            .filter(|(key, _)| Data::KEYS.contains(&key.as_str()))
            .map(|(k, v)| (k.clone(), v.clone())),
    );
    data.into()
}

/// Warns of unknown keys, and checks the shape of whatever data needs no plugin.
fn check_keys(subject: &str, body: &Value, structural: &[&str]) -> Result<()> {
    let known = || structural.iter().chain(&Data::KEYS).copied();
    for (key, _) in body
        .entries()
        .filter(|(key, _)| !known().any(|name| name == *key))
    {
        warn_unknown(subject, key, known());
    }
    super::config::check_written(body.get("config"), subject)?;
    Data::read(subject, |key| {
        Ok(Some(body.get(key))
            .filter(|value| !is_reference(value))
            .cloned()
            .unwrap_or_default())
    })
    .map(drop)
}

pub fn check_target_name(name: &str) -> Result<()> {
    if !name.is_ascii() {
        return Err(broken(format!(
            "the target name '{}' is not ASCII",
            without_password(name)
        )));
    }
    check_name("target name", name)
}

fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',') {
        return Err(broken(format!(
            "the {what} '{}' is empty, or holds white space or a comma",
            without_password(name)
        )));
    }
    Ok(())
}

fn text(body: &Value, key: &str, plugins: &dyn Plugins) -> Result<Option<String>> {
    match resolve_all(plugins, body.get(key))? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        other => Err(
            Error::invalid(format!("the {key} {other} should be a string"))
                .hint("put it in quotes"),
        ),
    }
}

/// The list under `key`, with the answers of references spliced in. With `refusal`, an unsupported plugin's error is
/// put there, and the list goes on.
fn entries(
    subject: &str,
    body: &Value,
    key: &str,
    plugins: &dyn Plugins,
    mut refusal: Option<&mut Option<Error>>,
) -> Result<Vec<Value>> {
    let mut pending = match body.get(key) {
        Value::Null => return Ok(Vec::new()),
        list if matches!(list, Value::Array(_)) || is_reference(list) => vec![(list.clone(), 0)],
        other => {
            return Err(Error::invalid(format!(
                "{subject}: '{key}' should be a list, not {}",
                other.type_name()
            )));
        }
    };
    let mut found = Vec::new();
    while let Some((entry, depth)) = pending.pop() {
        let answer = if is_reference(&entry) {
            resolve_top(plugins, &entry)
        } else {
            Ok(entry)
        };
        if let (Err(error), Some(refusal)) = (&answer, refusal.as_deref_mut())
            && error.kind == UNSUPPORTED
        {
            *refusal = Some(error.clone());
            continue;
        }
        match answer? {
            Value::Array(_) if depth > DEEPEST => {
                return Err(broken(format!("{subject}: '{key}' refers to itself")));
            }
            Value::Array(items) => {
                pending.extend(items.into_iter().rev().map(|item| (item, depth + 1)))
            }
            Value::Null => {}
            single => found.push(single),
        }
    }
    Ok(found)
}
