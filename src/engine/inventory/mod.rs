//! Bolt's version 2 inventory: which targets exist, and what data each one has.

mod admit;
pub mod config;
mod names;
mod pattern;
mod read;
pub mod reference;
mod select;
mod target;
mod tree;
pub mod uri;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use reference::{Plugins, resolve_all};
use select::Selector;
pub use target::{Data, Target};
use tree::{Definition, Tree, invalid_inventory};
pub use tree::{check_name, check_target_name};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, deep_merge};
use crate::base::yaml;
use crate::engine::project::Project;

const DEFAULT_FILE: &str = "inventory.yaml";

pub struct Inventory {
    /// The file that was read, or `BOLT_INVENTORY`.
    pub source: Option<PathBuf>,
    pub plugins: Arc<dyn Plugins>,
    /// Transport settings below the inventory's own: the defaults files, then the command line.
    base: Map,
    flags: Value,
    document: Value,
    state: Mutex<State>,
}

struct State {
    tree: Tree,
    /// A target's references are resolved only once it is selected.
    selected: HashMap<String, Target>,
    group_data: HashMap<String, Data>,
    adhoc: HashSet<String>,
}

impl Inventory {
    /// Reads the inventory. `flags` are the connection flags, in the shape of `config`.
    pub fn load(
        project: &Project,
        file: Option<&Path>,
        flags: Map,
        plugins: Arc<dyn Plugins>,
    ) -> Result<Inventory> {
        let default = project.root.join(DEFAULT_FILE);
        let (source, text) = read_source(file, &default)?;
        if source.is_none() && project.root.join("inventory.yml").exists() {
            log::warn!("inventory.yml is not read; rename it to inventory.yaml");
        }
        Inventory::parse(project, source, &text, flags, plugins)
    }

    /// An inventory with no targets, whatever the project and the environment hold.
    pub fn empty(project: &Project, plugins: Arc<dyn Plugins>) -> Result<Inventory> {
        Inventory::parse(project, None, "", Map::new(), plugins)
    }

    fn parse(
        project: &Project,
        source: Option<PathBuf>,
        text: &str,
        flags: Map,
        plugins: Arc<dyn Plugins>,
    ) -> Result<Inventory> {
        let origin = source.as_deref().unwrap_or(DEFAULT_FILE.as_ref());
        let document = yaml::parse_strictly(text, origin)?;
        if !matches!(document, Value::Map(_) | Value::Null) {
            return Err(Error::file(
                origin,
                format!("should hold a map, not {}", document.type_name()),
            ));
        }
        let tree =
            Tree::read(&document, &*plugins).map_err(|error| error.within(origin.display()))?;
        for refusal in tree.unlisted.values() {
            log::warn!("{refusal}, so no target gets that group's data from it");
        }
        let mut base = resolve_all(&*plugins, project.setting("inventory-config"))?.to_map();
        config::drop_nulls(&mut base);
        deep_merge(&mut base, &flags);
        let state = State {
            tree,
            selected: HashMap::new(),
            group_data: HashMap::new(),
            adhoc: HashSet::new(),
        };
        Ok(Inventory {
            source,
            plugins,
            base,
            flags: flags.into(),
            document,
            state: Mutex::new(state),
        })
    }

    /// The targets that `spec` names: text, targets, or lists of those. Repeats are dropped, and
    /// so is what a word with a leading `!` names.
    pub fn select(&self, spec: &Value) -> Result<Vec<Target>> {
        let mut state = self.state.locked();
        let mut names = IndexSet::new();
        let mut exclusions = Vec::new();
        let selector = Selector::new(&state.tree);
        for part in spec.flatten() {
            match (&part, part.downcast::<Target>()) {
                (_, Some(target)) => {
                    names.insert(target.name.clone());
                }
                (Value::String(text), _) => {
                    for piece in select::pieces(text) {
                        match piece.strip_prefix('!') {
                            Some(excluded) => exclusions.push(excluded.to_owned()),
                            None => selector.expand(piece, &mut names)?,
                        }
                    }
                }
                (other, _) => {
                    return Err(Error::call(format!(
                        "targets are named by strings, not by {}",
                        other.type_name()
                    )));
                }
            }
        }
        selector.exclude(&exclusions, &mut names)?;
        names
            .iter()
            .map(|name| self.target(&mut state, name))
            .collect()
    }

    /// Every target, except those that only an unsupported plugin could list.
    pub fn known_targets(&self) -> Result<Vec<Target>> {
        let mut state = self.state.locked();
        let mut names = IndexSet::new();
        state.tree.members("all", &mut names);
        names
            .iter()
            .map(|name| self.target(&mut state, name))
            .collect()
    }

    pub fn group_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.state.locked().tree.groups.keys().cloned().collect();
        names.sort();
        names
    }

    /// Whether the inventory itself has a target of this name or alias.
    pub fn defines(&self, name: &str) -> bool {
        let state = self.state.locked();
        (state.tree.targets.contains_key(name) && !state.adhoc.contains(name))
            || state.tree.aliases.contains_key(name)
    }

    /// The group or target of which `word` may be a misspelling.
    pub fn near(&self, word: &str) -> Option<String> {
        let state = self.state.locked();
        let targets = state
            .tree
            .targets
            .keys()
            .filter(|name| !state.adhoc.contains(*name));
        crate::base::text::nearest(word, state.tree.groups.keys().chain(targets))
    }

    /// Adds a target to a group, or takes it out of the group and its subgroups.
    pub fn set_membership(&self, target: &Target, group: &str, member: bool) -> Result<()> {
        let mut state = self.state.locked();
        if !state.tree.groups.contains_key(group) {
            return Err(invalid_inventory(format!("no group is named '{group}'"))
                .suggest(group, state.tree.groups.keys()));
        }
        if group == "all" && !member {
            return Err(invalid_inventory("a target cannot leave the group 'all'"));
        }
        if member {
            state.tree.join(group, &target.name);
        } else {
            state.tree.leave(group, &target.name);
        }
        if state.tree.groups_of(&target.name).len() == 1 {
            state.tree.join("all", &target.name);
        }
        self.inherit(&mut state, target)
    }

    /// Returns the target of this name, and makes it at its first use. A name that the inventory
    /// lacks is taken as a URI.
    fn target(&self, state: &mut State, name: &str) -> Result<Target> {
        if let Some(target) = state.selected.get(name) {
            return Ok(target.clone());
        }
        let target = match state.tree.targets.get(name) {
            Some(definition) => {
                Target::new(name, definition.uri.as_deref(), definition.aliases.clone())?
            }
            None => {
                tree::check_target_name(name)?;
                let target = Target::new(name, Some(name), Vec::new())?;
                state
                    .tree
                    .targets
                    .insert(name.to_owned(), Definition::default());
                state.tree.join("all", name);
                state.adhoc.insert(name.to_owned());
                target
            }
        };
        self.inherit(state, &target)?;
        self.warn_of_overridden_flags(&target);
        state.selected.insert(name.to_owned(), target.clone());
        Ok(target)
    }

    /// Gives a target the data of its groups and then its own, lowest precedence first.
    fn inherit(&self, state: &mut State, target: &Target) -> Result<()> {
        let groups = state.tree.groups_of(&target.name);
        let mut data = Data {
            config: self.base.clone(),
            ..Data::default()
        };
        for group in groups.iter().rev() {
            if !state.group_data.contains_key(group) {
                let source = &state.tree.groups[group].source;
                let group_data = self.resolve_data(&format!("group '{group}'"), source)?;
                state.group_data.insert(group.clone(), group_data);
            }
            data.overlay(&state.group_data[group]);
        }
        if target.name == "localhost" {
            data.config.insert("transport".into(), "local".into());
        }
        if let Some(definition) = state.tree.targets.get(&target.name) {
            for source in definition.sources.iter().rev() {
                data.overlay(&self.resolve_data(&format!("target '{target}'"), source)?);
            }
        }
        target.inherit(data, groups)
    }

    /// Reads the data of a group or a target, with its references resolved.
    fn resolve_data(&self, subject: &str, source: &Value) -> Result<Data> {
        let source = resolve_all(&*self.plugins, source).map_err(|error| error.within(subject))?;
        let mut data = Data::read(subject, |key| Ok(source.get(key).clone()))
            .map_err(|error| invalid_inventory(&error.msg))?;
        config::drop_nulls(&mut data.config);
        Ok(data)
    }

    fn warn_of_overridden_flags(&self, target: &Target) {
        let profile = target.profile();
        for (key, value) in self.flags.get(&profile.transport).entries() {
            if profile.options.get(key) != Some(value) {
                log::warn!("the inventory sets '{key}' too, and the inventory wins over --{key}");
            }
        }
    }
}

/// The inventory's name and text: from `BOLT_INVENTORY`, the named file, or the default file. With
/// none of them it has no name, and is empty.
fn read_source(file: Option<&Path>, default: &Path) -> Result<(Option<PathBuf>, String)> {
    let variable = std::env::var("BOLT_INVENTORY").unwrap_or_default();
    if !variable.is_empty() {
        if file.is_some() {
            return Err(Error::usage(
                "both BOLT_INVENTORY and --inventoryfile are given; keep one",
            ));
        }
        return Ok((Some("BOLT_INVENTORY".into()), variable));
    }
    if let Some(file) = file {
        let absolute = std::path::absolute(file).unwrap_or(file.into());
        return Ok((Some(absolute), files::read_text(file)?));
    }
    if default.exists() {
        return Ok((Some(default.into()), files::read_text(default)?));
    }
    Ok((None, String::new()))
}
