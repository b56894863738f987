//! The names of an inventory, sorted so that a glob tries only those that start as it does.

use indexmap::IndexSet;

use super::pattern::NamePattern;
use super::tree::Tree;

/// What a name stands for.
pub enum Named<'a> {
    Group(&'a str),
    Target(String),
}

pub struct Names<'a> {
    /// The groups, then the targets by name, and then the targets by alias.
    named: Vec<Named<'a>>,
    /// Each name in lower case, and its place in `named`.
    sorted: Vec<(String, usize)>,
}

impl<'a> Names<'a> {
    pub fn of(tree: &'a Tree) -> Names<'a> {
        let mut names = Names {
            named: Vec::new(),
            sorted: Vec::new(),
        };
        for group in tree.descendants("all") {
            names.add(group, Named::Group(group));
        }
        let mut targets = IndexSet::new();
        tree.members("all", &mut targets);
        for name in &targets {
            names.add(name, Named::Target(name.clone()));
        }
        for name in &targets {
            for alias in tree.targets.get(name).iter().flat_map(|it| &it.aliases) {
                names.add(alias, Named::Target(name.clone()));
            }
        }
        names.sorted.sort_unstable();
        names
    }

    fn add(&mut self, name: &str, named: Named<'a>) {
        self.sorted
            .push((name.to_ascii_lowercase(), self.named.len()));
        self.named.push(named);
    }

    pub fn matching(&self, pattern: &NamePattern) -> impl Iterator<Item = &Named<'a>> {
        let first = self
            .sorted
            .partition_point(|(name, _)| *name < pattern.start);
        let mut places: Vec<usize> = self.sorted[first..]
            .iter()
            .take_while(|(name, _)| name.starts_with(&pattern.start))
            .filter(|(name, _)| pattern.matches(name))
            .map(|(_, place)| *place)
            .collect();
        places.sort_unstable();
        places.into_iter().map(|place| &self.named[place])
    }
}
