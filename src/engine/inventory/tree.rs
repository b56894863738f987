//! The groups and target definitions of an inventory.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::uri::without_password;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

#[derive(Default)]
pub struct Group {
    pub parent: Option<String>,
    pub children: Vec<String>,
    /// The names of its own targets. Once the tree is read, only `join` and `leave` change them.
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
    /// The groups of which each target is itself a member.
    pub homes: HashMap<String, HashSet<String>>,
    /// The groups whose members come from a plugin that is not supported, and its refusal.
    pub unlisted: IndexMap<String, Error>,
}

/// The error for an inventory that breaks a rule.
pub fn invalid_inventory(msg: impl Into<String>) -> Error {
    Error::new("bolt.inventory/validation-error", msg)
}

impl Tree {
    /// Adds an empty group below `all`, with a lower precedence than any other.
    pub fn add_group(&mut self, name: &str) {
        let group = Group {
            parent: Some("all".into()),
            ..Group::default()
        };
        let before_all = self.groups.len() - 1;
        self.groups.shift_insert(before_all, name.to_owned(), group);
        self.groups["all"].children.push(name.to_owned());
    }

    /// Adds a group's own targets to `into`, and then those of its subgroups.
    pub fn members(&self, group: &str, into: &mut IndexSet<String>) {
        let Some(group) = self.groups.get(group) else {
            return;
        };
        into.extend(group.members.iter().cloned());
        for child in &group.children {
            self.members(child, into);
        }
    }

    /// Fails if the members of this group, or of one below it, cannot be listed.
    pub fn require_listed(&self, group: &str) -> Result<()> {
        for (name, refusal) in &self.unlisted {
            if self.descendants(group).contains(&name.as_str()) {
                return Err(refusal.clone());
            }
        }
        Ok(())
    }

    /// A group and all below it, in the order of the file.
    pub fn descendants<'a>(&'a self, group: &'a str) -> Vec<&'a str> {
        let mut names = vec![group];
        if let Some(group) = self.groups.get(group) {
            for child in &group.children {
                names.extend(self.descendants(child));
            }
        }
        names
    }

    /// The groups that hold a target, directly or not, highest precedence first.
    pub fn groups_of(&self, target: &str) -> Vec<String> {
        let mut by_precedence = BTreeMap::new();
        let homes = self.homes.get(target).into_iter().flatten();
        for home in homes.map(String::as_str).chain(["all"]) {
            let mut next = Some(home);
            while let Some((place, name, group)) = next.and_then(|it| self.groups.get_full(it)) {
                by_precedence.insert(place, name);
                next = group.parent.as_deref();
            }
        }
        by_precedence.into_values().cloned().collect()
    }

    pub fn join(&mut self, group: &str, target: &str) {
        self.groups[group].members.insert(target.to_owned());
        self.homes
            .entry(target.to_owned())
            .or_default()
            .insert(group.to_owned());
    }

    /// Takes the target out of the group, and out of all below it.
    pub fn leave(&mut self, group: &str, target: &str) {
        for home in self.homes.remove(target).unwrap_or_default() {
            let mut upwards =
                std::iter::successors(Some(&home), |it| self.groups[*it].parent.as_ref());
            if upwards.any(|above| above == group) {
                self.groups[&home].members.shift_remove(target);
            } else {
                self.join(&home, target);
            }
        }
    }
}

pub fn check_target_name(name: &str) -> Result<()> {
    if !name.is_ascii() {
        return Err(invalid_inventory(format!(
            "the target name '{}' is not ASCII",
            without_password(name)
        )));
    }
    check_name("target name", name)
}

pub fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',') {
        return Err(invalid_inventory(format!(
            "the {what} '{}' is empty, or holds white space or a comma",
            without_password(name)
        )));
    }
    Ok(())
}
