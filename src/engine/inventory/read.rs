//! Reads an inventory document into groups and target definitions, and checks its rules.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::reference::{Plugins, is_reference, resolve_all, resolve_top};
use super::target::Data;
use super::tree::{Definition, Group, Tree, check_name, check_target_name, invalid_inventory};
use super::uri::{Uri, without_password};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::value::{Map, Value};
use crate::engine::project::warn_unknown;

const MAX_DEPTH: usize = 48;

impl Tree {
    pub fn read(document: &Value, plugins: &dyn Plugins) -> Result<Tree> {
        let document = resolve_top(plugins, document)?;
        match (&document, document.get("version")) {
            (Value::Map(_) | Value::Null, Value::Null | Value::Int(2)) => {}
            (Value::Map(_), Value::Int(other)) => {
                return Err(invalid_inventory(format!(
                    "version {other} is not supported; use 2"
                )));
            }
            (Value::Map(_), _) => return Err(Error::invalid("'version' should be the number 2")),
            (other, _) => {
                return Err(invalid_inventory(format!(
                    "the top level should be a map, not {}",
                    other.type_name()
                )));
            }
        }
        if let Some(name) = document.get("name").as_str()
            && name != "all"
        {
            log::warn!(
                "the inventory's top level is always the group 'all'; its 'name' is ignored"
            );
        }
        let mut tree = Tree::default();
        tree.read_group("all", None, &document, plugins, 0)?;
        tree.bind_names()?;
        tree.check_unique_names()?;
        Ok(tree)
    }

    /// Adds a group, after the groups below it.
    fn read_group(
        &mut self,
        name: &str,
        parent: Option<&str>,
        body: &Value,
        plugins: &dyn Plugins,
        depth: usize,
    ) -> Result<()> {
        let subject = format!("group '{name}'");
        if depth > MAX_DEPTH {
            return Err(invalid_inventory(format!(
                "{subject} is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        for old_key in ["nodes", "target-lookups"] {
            if !body.get(old_key).is_null() {
                let error =
                    invalid_inventory(format!("{subject} has '{old_key}', from an older format"));
                return Err(error.hint("list them under 'targets'"));
            }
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
            self.read_group(&child_name, Some(name), &child, plugins, depth + 1)?;
            children.push(child_name);
        }
        let mut refusal = None;
        let targets = entries(&subject, body, "targets", plugins, Some(&mut refusal))?;
        if let Some(refusal) = refusal {
            self.unlisted
                .insert(name.to_owned(), refusal.within(&subject));
        }
        let group = Group {
            parent: parent.map(str::to_owned),
            children,
            members: self.read_members(&subject, targets, plugins)?,
            source: data_of(body),
        };
        if self.groups.contains_key(name) {
            let error = invalid_inventory(format!("{subject} is defined twice"));
            return Err(error.hint("group names are unique across the whole file"));
        }
        self.groups.insert(name.to_owned(), group);
        Ok(())
    }

    /// Returns the names of a group's targets, and defines those that are written as maps.
    fn read_members(
        &mut self,
        group: &str,
        mut targets: Vec<Value>,
        plugins: &dyn Plugins,
    ) -> Result<IndexSet<String>> {
        // Maps come before strings. That is Bolt's order, and decides who goes first in a rolling
        // run.
        targets.sort_by_key(|entry| entry.as_str().is_some());
        let mut members = IndexSet::new();
        let mut defined = HashSet::new();
        for entry in targets {
            let name = match &entry {
                Value::String(word) => word.clone(),
                Value::Map(_) => self.define(group, &entry, &mut defined, plugins)?,
                other => {
                    return Err(Error::invalid(format!(
                        "{group}: the target {other} should be a string or a map"
                    )));
                }
            };
            members.insert(name);
        }
        Ok(members)
    }

    /// Adds an entry to its target's definition, and returns the target's name. `defined` holds
    /// the names that this group has defined already.
    fn define(
        &mut self,
        group: &str,
        entry: &Value,
        defined: &mut HashSet<String>,
        plugins: &dyn Plugins,
    ) -> Result<String> {
        let uri = text(entry, "uri", plugins)?;
        let name = text(entry, "name", plugins)?.or(uri.clone());
        let name = name.ok_or_else(|| {
            invalid_inventory(format!("a target in {group} has neither 'name' nor 'uri'"))
        })?;
        let subject = format!("target '{}'", without_password(&name));
        check_keys(&subject, entry, &["name", "uri", "alias"])?;
        if !defined.insert(name.clone()) {
            log::warn!("{subject} is defined twice in {group}; the second is ignored");
            return Ok(name);
        }
        let definition = self.targets.entry(name.clone()).or_default();
        if uri.is_some() && definition.uri.is_some() && uri != definition.uri {
            log::warn!(
                "{subject} is given more than one uri; \
                 as in Bolt, the one in {group} wins over earlier ones"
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
                    return Err(invalid_inventory(format!(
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

    /// Decides what each target that is written as a string means, now that all definitions are
    /// known: a defined target, an alias of one, or else a URI.
    fn bind_names(&mut self) -> Result<()> {
        for (group_name, group) in &mut self.groups {
            for word in std::mem::take(&mut group.members) {
                let name = match self.aliases.get(&word) {
                    Some(name) if !self.targets.contains_key(&word) => name.clone(),
                    _ => word,
                };
                let homes = self.homes.entry(name.clone()).or_default();
                homes.insert(group_name.clone());
                group.members.insert(name);
            }
            for name in &group.members {
                check_target_name(name)?;
                let from_uri = || Definition {
                    uri: Some(name.clone()),
                    ..Definition::default()
                };
                let definition = self.targets.entry(name.clone()).or_insert_with(from_uri);
                if let Some(uri) = &definition.uri {
                    Uri::parse(uri).map_err(|error| invalid_inventory(&error.msg))?;
                }
            }
        }
        Ok(())
    }

    fn check_unique_names(&self) -> Result<()> {
        for name in self.groups.keys().chain(self.aliases.keys()) {
            let is_group_and_alias =
                self.groups.contains_key(name) && self.aliases.contains_key(name);
            if is_group_and_alias || self.targets.contains_key(name) {
                return Err(invalid_inventory(format!(
                    "'{name}' names more than one of a group, a target and an alias"
                )));
            }
        }
        Ok(())
    }
}

/// The members of a group or a target that are data, such as `config` and `vars`.
fn data_of(body: &Value) -> Value {
    let mut data = Map::new();
    for (key, value) in body.entries() {
        if Data::KEYS.contains(&key.as_str()) {
            data.insert(key.clone(), value.clone());
        }
    }
    data.into()
}

/// Warns of unknown keys, and checks the shape of whatever data needs no plugin.
fn check_keys(subject: &str, body: &Value, structural: &[&str]) -> Result<()> {
    let known = [structural, &Data::KEYS].concat();
    for (key, _) in body.entries() {
        if !known.contains(&key.as_str()) {
            warn_unknown(subject, key, known.iter().copied());
        }
    }
    super::config::check_written(body.get("config"), subject)?;
    Data::read(subject, |key| match body.get(key) {
        value if is_reference(value) => Ok(Value::Null),
        value => Ok(value.clone()),
    })?;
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

/// The list under `key`, with the answers of references spliced in. With `refusal`, an unsupported
/// plugin's error is put there, and the list goes on.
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
            Value::Array(_) if depth > MAX_DEPTH => {
                return Err(invalid_inventory(format!(
                    "{subject}: '{key}' refers to itself"
                )));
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
