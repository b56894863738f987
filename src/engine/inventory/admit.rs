//! Targets that come into being, or cease to be, during a run.

use super::tree::{Tree, check_target_name, invalid_inventory};
use super::{Inventory, Target};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Value, map};

impl Inventory {
    /// Defines each entry, a map with `name` and `uri`, in a group that is made if there is none.
    ///
    /// The file is read again, so that a target which a plugin now lists has the groups and the
    /// data that the next run will give it.
    pub fn admit(&self, entries: &[(&str, Value)]) -> Result<Vec<Target>> {
        let mut fresh = Tree::read(&self.document, &*self.plugins)?;
        let mut state = self.state.locked();
        let mut admitted = Vec::new();
        for (group, entry) in entries {
            let name = entry.get("name").to_string();
            check_target_name(&name)?;
            let tree = &mut state.tree;
            if tree.groups.contains_key(&name) || tree.targets.contains_key(*group) {
                return Err(invalid_inventory(format!(
                    "'{name}' cannot join '{group}': one of them names both a group and a target"
                )));
            }
            if !tree.groups.contains_key(*group) {
                tree.add_group(group);
            }
            tree.join(group, &name);
            for home in fresh.homes.get(&name).into_iter().flatten() {
                if tree.groups.contains_key(home) {
                    tree.join(home, &name);
                }
            }
            let mut definition = fresh.targets.remove(&name).unwrap_or_default();
            definition.uri = entry.get("uri").as_str().map(str::to_owned);
            // The entry wins over the file, because a plugin's answer may come from its cache.
            definition.sources.insert(0, entry.clone());
            tree.targets.insert(name.clone(), definition);
            state.selected.remove(&name);
            state.adhoc.remove(&name);
            admitted.push(self.target(&mut state, &name)?);
        }
        Ok(admitted)
    }

    /// Makes a target from a map such as the file holds. It replaces one of that name, but not its
    /// groups.
    pub fn create(&self, entry: &Value) -> Result<Target> {
        let document = map! { "targets" => vec![entry.clone()] };
        let alone = Tree::read(&document.into(), &*self.plugins)?;
        let Some((name, definition)) = alone.targets.into_iter().next() else {
            return Err(invalid_inventory("a target needs a name or a uri"));
        };
        let mut state = self.state.locked();
        if state.tree.groups.contains_key(&name) {
            return Err(invalid_inventory(format!("'{name}' names a group")));
        }
        state.tree.join("all", &name);
        state.tree.aliases.extend(alone.aliases);
        state.tree.targets.insert(name.clone(), definition);
        let earlier = state.selected.remove(&name);
        let target = self.target(&mut state, &name)?;
        // The handles that the plan holds see the new data too, unless the address has changed.
        let Some(earlier) =
            earlier.filter(|it| it.uri == target.uri && it.aliases == target.aliases)
        else {
            return Ok(target);
        };
        earlier.forget_changes();
        self.inherit(&mut state, &earlier)?;
        state.selected.insert(name, earlier.clone());
        Ok(earlier)
    }

    /// Forgets each target that has been selected so far and `is_gone`.
    pub fn dismiss(&self, is_gone: impl Fn(&Target) -> bool) {
        let state = &mut *self.state.locked();
        for (name, _) in state.selected.extract_if(|_, target| is_gone(target)) {
            state.tree.targets.remove(&name);
            state.tree.aliases.retain(|_, meant| *meant != name);
            state.tree.leave("all", &name);
        }
    }
}
