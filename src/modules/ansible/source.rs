//! An Ansible inventory, and the rules by which its hosts get their groups and variables.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::pattern::{self, MAX_HOSTS};
use crate::base::error::{Error, Result};
use crate::base::value::Map;

pub const ALL: &str = "all";
pub const UNGROUPED: &str = "ungrouped";
pub const PRIORITY: &str = "ansible_group_priority";
const MAX_DEPTH: usize = 48;

#[derive(Default)]
pub struct Source {
    pub hosts: IndexMap<String, Entry>,
    pub groups: IndexMap<String, Entry>,
}

/// A host or a group.
#[derive(Default)]
pub struct Entry {
    /// The groups that list it. `all` and `ungrouped` are implied.
    pub parents: IndexSet<String>,
    /// The variables in the inventory's file.
    pub vars: Map,
    /// The variables in `group_vars` or `host_vars`.
    pub file_vars: Map,
}

/// A host, with all that it inherits.
pub struct Host {
    pub name: String,
    pub groups: IndexSet<String>,
    pub vars: Map,
}

impl Entry {
    pub fn join(&mut self, group: &str) {
        if group != ALL && group != UNGROUPED {
            self.parents.insert(group.into());
        }
    }
}

impl Source {
    pub fn group(&mut self, name: &str) -> &mut Entry {
        self.groups.entry(name.into()).or_default()
    }

    /// Adds the hosts of a pattern such as `w[1:3]:2222` to a group.
    pub fn add_hosts(&mut self, pattern: &str, group: &str, vars: &Map) -> Result<(), String> {
        let (names, port) = pattern::expand(pattern)?;
        for name in names {
            let host = self.hosts.entry(name).or_insert_with(|| Entry {
                vars: Map::from_iter(
                    port.map(|port| ("ansible_port".into(), i64::from(port).into())),
                ),
                ..Entry::default()
            });
            host.join(group);
            host.vars.extend(vars.clone());
        }
        if self.hosts.len() > MAX_HOSTS {
            return Err(pattern::too_many());
        }
        Ok(())
    }

    /// Gives each host its groups and its variables. A deeper group wins, then the higher priority,
    /// then the later name. The files beside the inventory win over it.
    pub fn resolved_hosts(&self) -> Result<Vec<Host>> {
        let mut depths = HashMap::from([(ALL, 0)]);
        for name in self.groups.keys() {
            self.depth(name, 0, &mut depths)?;
        }
        let rank = |name: &String| {
            let priority = self.groups[name].vars.get(PRIORITY);
            let priority = priority
                .and_then(|it| it.to_string().parse().ok())
                .unwrap_or(1_i64);
            (depths[name.as_str()], priority, name.clone())
        };
        let mut hosts = Vec::new();
        for (name, host) in &self.hosts {
            let groups = self.groups_of(host);
            let mut ranked =
                Vec::from_iter(groups.iter().filter(|it| self.groups.contains_key(*it)));
            ranked.sort_by_cached_key(|name| rank(name));
            let layers = ranked.iter().map(|group| &self.groups[*group].vars);
            let layers = layers.chain(ranked.iter().map(|group| &self.groups[*group].file_vars));
            let layers = layers.chain([&host.vars, &host.file_vars]);
            let vars = layers.flat_map(Map::clone).collect();
            hosts.push(Host {
                name: name.clone(),
                groups,
                vars,
            });
        }
        Ok(hosts)
    }

    pub fn groups_of(&self, host: &Entry) -> IndexSet<String> {
        let mut groups = host.parents.clone();
        let mut next = 0;
        while let Some(name) = groups.get_index(next) {
            let parents = self.groups.get(name).map(|group| group.parents.clone());
            groups.extend(parents.unwrap_or_default());
            next += 1;
        }
        if groups.is_empty() {
            groups.insert(UNGROUPED.into());
        }
        groups.insert(ALL.into());
        groups
    }

    /// The longest way from a group up to `all`.
    fn depth<'a>(
        &'a self,
        name: &'a str,
        climbed: usize,
        depths: &mut HashMap<&'a str, usize>,
    ) -> Result<usize> {
        if let Some(depth) = depths.get(name) {
            return Ok(*depth);
        }
        if climbed > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "the group '{name}' contains itself, or is nested more than {MAX_DEPTH} deep"
            )));
        }
        let mut depth = 1;
        for parent in &self.groups[name].parents {
            depth = depth.max(self.depth(parent, climbed + 1, depths)? + 1);
        }
        depths.insert(name, depth);
        Ok(depth)
    }
}
