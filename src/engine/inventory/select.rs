//! Turns the words that name targets into target names.

use std::cell::OnceCell;

use indexmap::IndexSet;

use super::names::{Named, Names};
use super::pattern::NamePattern;
use super::tree::Tree;
use super::uri::without_password;
use crate::base::error::{Error, Result};

/// Cuts at commas and white space, except inside `{}` and `[]`.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let is_cut = move |c: char| {
        match c {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    text.split(is_cut).filter(|piece| !piece.is_empty())
}

pub struct Selector<'a> {
    tree: &'a Tree,
    /// Made for the first glob.
    names: OnceCell<Names<'a>>,
}

impl<'a> Selector<'a> {
    pub fn new(tree: &'a Tree) -> Selector<'a> {
        Selector {
            tree,
            names: OnceCell::new(),
        }
    }

    /// Adds what `piece` names: a group, a target, an alias, a glob's matches, or else a new target.
    pub fn expand(&self, piece: &str, names: &mut IndexSet<String>) -> Result<()> {
        let tree = self.tree;
        if tree.groups.contains_key(piece) {
            tree.require_listed(piece)?;
            tree.members(piece, names);
        } else if let Some(name) = tree.aliases.get(piece) {
            names.insert(name.clone());
        } else if tree.targets.contains_key(piece) {
            names.insert(piece.to_owned());
        } else if piece.contains(['*', '?', '[', ']', '{', '}']) && !piece.contains("://") {
            tree.require_listed("all")?;
            names.extend(self.glob(piece)?);
        } else if piece.contains('@') {
            // Records and messages name a target without its password, so that form finds it too.
            let full_names = tree
                .targets
                .keys()
                .filter(|name| without_password(name) == piece);
            names.insert(full_names.min().map_or(piece, String::as_str).to_owned());
        } else {
            names.insert(piece.to_owned());
        }
        Ok(())
    }

    /// Takes out what each piece names. A misspelt piece is an error, because the run would otherwise
    /// change the very host that was to be spared.
    pub fn exclude(&self, pieces: &[String], names: &mut IndexSet<String>) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        }
        let mut excluded = IndexSet::new();
        for piece in pieces {
            self.expand(piece, &mut excluded)?;
        }
        let mut known = names.clone();
        self.tree.members("all", &mut known);
        if let Some(unknown) = excluded.difference(&known).next() {
            let unknown = without_password(unknown);
            return Err(
                Error::usage(format!("'!{unknown}' names no target to leave out"))
                    .hint("`keelbolt inventory show` lists the targets"),
            );
        }
        names.retain(|name| !excluded.contains(name));
        if names.is_empty() {
            return Err(
                Error::usage("no target is left once those with a '!' are left out")
                    .hint("also name the targets to choose from, as in 'all,!web1'"),
            );
        }
        Ok(())
    }

    /// Finds the members of the groups that match, then the targets that match by name, then those
    /// that match by alias.
    fn glob(&self, text: &str) -> Result<IndexSet<String>> {
        let failed = |why: String| {
            Error::new(
                "bolt.inventory/wildcard-error",
                format!("the pattern '{text}' {why}"),
            )
        };
        let pattern =
            NamePattern::new(text).map_err(|why| failed(format!("is not valid: {why}")))?;
        let names = self.names.get_or_init(|| Names::of(self.tree));
        let mut found = IndexSet::new();
        for named in names.matching(&pattern) {
            match named {
                Named::Group(group) => self.tree.members(group, &mut found),
                Named::Target(name) => found.extend([name.clone()]),
            }
        }
        if found.is_empty() {
            return Err(failed("matches no group, target or alias".into())
                .hint("`keelbolt inventory show` lists the targets"));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            "web*, w?b[1-2] {web,db}1,all,!db1",
            "ssh://a%40b:p%3Aw@[::1]:2222/x?y#z,me:pw@db1:22\nfirst",
        ];
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("inventory.yaml"),
            "targets: [{uri: web1, alias: first}, web2, db1]",
        )
        .unwrap();
        let project = crate::engine::project::Project::load(Some(folder.path()), None).unwrap();
        let plugins = std::sync::Arc::new(super::super::reference::NoPlugins);
        crate::testing::fuzz::run(SAMPLES, |text| {
            // Each unknown word adds a target, so each text gets an inventory of its own.
            let inventory =
                super::super::Inventory::load(&project, None, Default::default(), plugins.clone())
                    .unwrap();
            inventory.select(&text.into()).is_ok()
        });
    }
}
