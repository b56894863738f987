//! Turns the relations among classes, stages and defined types into ones among their resources.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::compiler::Compiled;

/// A resource has one point. A container has two: before all that it holds, and after that.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Point<'a> {
    Resource(&'a str),
    Start(&'a str),
    End(&'a str),
}

pub struct Relations<'a> {
    containers: HashSet<&'a str>,
    /// The points that come right before each, and whether a refresh travels from there.
    earlier: HashMap<Point<'a>, Vec<(Point<'a>, bool)>>,
    /// The first container that holds each resource.
    parents: HashMap<&'a str, &'a str>,
}

/// Whether it does nothing on a host. An anchor only takes part in relations.
pub fn is_container(reference: &str, compiled: &Compiled) -> bool {
    let is_builtin = ["Class[", "Stage[", "Node[", "Anchor["]
        .iter()
        .any(|it| reference.starts_with(it));
    is_builtin || compiled.containers.contains(reference)
}

impl<'a> Relations<'a> {
    pub fn new(compiled: &'a Compiled, containers: HashSet<&'a str>) -> Relations<'a> {
        let mut relations = Relations {
            containers,
            earlier: HashMap::new(),
            parents: HashMap::new(),
        };
        for container in relations.containers.clone() {
            relations.add(
                Point::Start(container),
                Point::End(container),
                container.starts_with("Anchor["),
            );
        }
        for edge in compiled.catalog.get("edges").items() {
            let Some((container, held)) =
                edge.get("source").as_str().zip(edge.get("target").as_str())
            else {
                continue;
            };
            relations.parents.entry(held).or_insert(container);
            relations.add(Point::Start(container), relations.start(held), true);
            relations.add(relations.end(held), Point::End(container), true);
        }
        for (first, second, refreshes) in &compiled.relations {
            relations.add(relations.end(first), relations.start(second), *refreshes);
        }
        relations
    }

    fn add(&mut self, first: Point<'a>, second: Point<'a>, refreshes: bool) {
        self.earlier
            .entry(second)
            .or_default()
            .push((first, refreshes));
    }

    fn start(&self, reference: &'a str) -> Point<'a> {
        if self.containers.contains(reference) {
            Point::Start(reference)
        } else {
            Point::Resource(reference)
        }
    }

    fn end(&self, reference: &'a str) -> Point<'a> {
        if self.containers.contains(reference) {
            Point::End(reference)
        } else {
            Point::Resource(reference)
        }
    }

    /// The resources that this one requires, and those among them to which it subscribes.
    pub fn of(&self, reference: &'a str) -> (BTreeSet<&'a str>, BTreeSet<&'a str>) {
        let mut required = BTreeSet::new();
        let mut subscribed = BTreeSet::new();
        let mut seen = HashSet::new();
        let mut unvisited = vec![(Point::Resource(reference), true)];
        while let Some((point, is_refreshing)) = unvisited.pop() {
            for &(earlier, refreshes) in self.earlier.get(&point).into_iter().flatten() {
                let step = (earlier, is_refreshing && refreshes);
                match step {
                    (Point::Resource(other), refreshes) => {
                        required.insert(other);
                        subscribed.extend(refreshes.then_some(other));
                    }
                    _ if seen.insert(step) => unvisited.push(step),
                    _ => {}
                }
            }
        }
        (required, subscribed)
    }

    /// The containers from the stage down, and last the resource itself, as Puppet's report has them.
    pub fn containment_path(&self, reference: &'a str) -> Vec<String> {
        let upward = std::iter::successors(Some(reference), |it| self.parents.get(it).copied());
        let name = |reference: &str| match reference.strip_prefix("Class[") {
            Some("main]") => "Main".to_owned(),
            Some(class) => class.trim_end_matches(']').to_owned(),
            None => reference.to_owned(),
        };
        let mut path: Vec<String> = upward.take(self.parents.len() + 1).map(name).collect();
        path.reverse();
        path
    }
}
