//! Targets that come into being, or cease to be, during a run.

use super::tree::{Group, Tree, broken, check_target_name};
use super::{Inventory, Target};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Value, map};

impl Inventory {
    /// Defines each entry, a map with `name` and `uri`, in a group that is made if there is none.
    ///
    /// The file is read again, so that a target which a plugin now lists has the groups and the data that the next
    /// run will give it.
    pub fn admit(&self, entries: &[(&str, Value)]) -> Result<Vec<Target>> {
        let (mut fresh, mut state) = (
            Tree::read(&self.document, &*self.plugins)?,
            self.state.locked(),
        );
        let mut admitted = Vec::new();
        for (group, entry) in entries {
            let name = entry.get("name").to_string();
            check_target_name(&name)?;
            let tree = &mut state.tree;
            if tree.groups.contains_key(&name) || tree.targets.contains_key(*group) {
                return Err(broken(format!(
                    "'{name}' cannot join '{group}': one of them names both a group and a target"
                )));
            }
            if !tree.groups.contains_key(*group) {
                let (children, members, source) = Default::default();
                let made = Group {
                    parent: Some("all".into()),
                    children,
                    members,
                    source,
                };
                tree.groups
                    .shift_insert(tree.groups.len() - 1, (*group).to_owned(), made);
                tree.groups["all"].children.push((*group).to_owned());
            }
            for (label, known) in &mut tree.groups {
                if label == group
                    || fresh
                        .groups
                        .get(label)
                        .is_some_and(|it| it.members.contains(&name))
                {
                    known.members.insert(name.clone());
                }
            }
            let mut definition = fresh.targets.remove(&name).unwrap_or_default();
            definition.uri = entry.get("uri").as_str().map(str::to_owned);
            // A plugin's answer may come from its cache.
            definition.sources.insert(0, entry.clone());
            tree.targets.insert(name.clone(), definition);
            state.selected.remove(&name);
            state.adhoc.remove(&name);
            admitted.push(self.target(&mut state, &name)?);
        }
        Ok(admitted)
    }

    /// Makes a target from a map such as the file holds. It replaces one of that name, but not its groups.
    pub fn create(&self, entry: &Value) -> Result<Target> {
        let mut alone = Tree::read(
            &map! { "targets" => vec![entry.clone()] }.into(),
            &*self.plugins,
        )?;
        let (name, definition) = alone
            .targets
            .drain()
            .next()
            .ok_or_else(|| broken("a target needs a name or a uri"))?;
        let mut state = self.state.locked();
        if state.tree.groups.contains_key(&name) {
            return Err(broken(format!("'{name}' names a group")));
        }
        state.tree.groups["all"].members.insert(name.clone());
        state.tree.aliases.extend(alone.aliases);
        state.tree.targets.insert(name.clone(), definition);
        state.selected.remove(&name);
        self.target(&mut state, &name)
    }

    /// Forgets those of the targets that have been chosen so far which no longer exist.
    pub fn dismiss(&self, is_gone: impl Fn(&Target) -> bool) {
        let state = &mut *self.state.locked();
        for (name, _) in state.selected.extract_if(|_, target| is_gone(target)) {
            state.tree.targets.remove(&name);
            state.tree.aliases.retain(|_, meant| *meant != name);
            state
                .tree
                .groups
                .values_mut()
                .for_each(|group| group.members.retain(|member| *member != name));
        }
    }
}
