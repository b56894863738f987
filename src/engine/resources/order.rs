//! The relations among a host's resources, and the order that follows from them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};
use std::path::Path;

use super::resource::{Resource, mistake};
use super::shape::tidy_path;
use super::types::Type;
use crate::base::error::{Error, Result};

/// Resources are named by their positions in the list.
pub struct Graph {
    /// The resources that must come before each.
    pub needs: Vec<BTreeSet<usize>>,
    /// The resources that a change to each refreshes.
    pub subscribers: Vec<BTreeSet<usize>>,
    /// Each resource's position, by its type and its title or name.
    positions: HashMap<(&'static str, String), usize>,
}

impl Graph {
    /// The relations that the list states. In a chained list, each resource also requires the one
    /// before it.
    pub fn declared(resources: &[Resource], is_chained: bool) -> Result<Graph> {
        let mut graph = Graph {
            needs: vec![BTreeSet::new(); resources.len()],
            subscribers: vec![BTreeSet::new(); resources.len()],
            positions: positions(resources)?,
        };
        let mut problems = Vec::new();
        for (own, resource) in resources.iter().enumerate() {
            if is_chained && own > 0 {
                graph.needs[own].insert(own - 1);
            }
            for relation in ["require", "subscribe", "before", "notify"] {
                for reference in resource.list(relation) {
                    match graph.resolve(resources, resource, relation, &reference) {
                        Ok(other) => graph.relate(own, relation, other),
                        Err(problem) => problems.push(problem),
                    }
                }
            }
        }
        Error::all(problems)?;
        Ok(graph)
    }

    fn relate(&mut self, own: usize, relation: &str, other: usize) {
        let (first, second) = match relation {
            "require" | "subscribe" => (other, own),
            _ => (own, other),
        };
        self.needs[second].insert(first);
        if ["subscribe", "notify"].contains(&relation) {
            self.subscribers[first].insert(second);
        }
    }

    pub fn find(&self, type_name: &'static str, name: &str) -> Option<usize> {
        self.positions.get(&(type_name, name.to_owned())).copied()
    }

    /// The position of the resource that a reference such as `File['/etc/motd']` names.
    fn resolve(
        &self,
        all: &[Resource],
        owner: &Resource,
        relation: &str,
        reference: &str,
    ) -> Result<usize> {
        let parts = reference
            .trim()
            .strip_suffix(']')
            .and_then(|it| it.split_once('['));
        let Some((type_name, title)) = parts else {
            let why = format!("should name a resource as in Service[nginx], not '{reference}'");
            return Err(owner.problem(relation, why));
        };
        let unquoted = |mark: char| title.strip_prefix(mark)?.strip_suffix(mark);
        let names = [Some(title), unquoted('\''), unquoted('"')]
            .into_iter()
            .flatten();
        let names = names.flat_map(|name| [name.to_owned(), tidy_path(name).unwrap_or_default()]);
        let kind = Type::named(type_name.trim());
        let mut found = names.filter_map(|name| self.find(kind?.name, &name));
        found.next().ok_or_else(|| {
            let why = format!("names {reference}, which is not in the list");
            owner
                .problem(relation, why)
                .suggest(reference, all.iter().map(Resource::to_string))
        })
    }

    /// Adds a resource that stands for a part of `whole`, as a file of a copied folder does.
    pub fn add_part(&mut self, part: &Resource, whole: usize, dependants: &[usize]) {
        let position = self.needs.len();
        self.needs.push(BTreeSet::from([whole]));
        self.subscribers.push(self.subscribers[whole].clone());
        self.positions
            .insert((part.kind.name, part.name().to_owned()), position);
        for dependant in dependants {
            self.needs[*dependant].insert(position);
        }
    }

    /// The resources that need this one.
    pub fn dependants(&self, position: usize) -> Vec<usize> {
        let all = 0..self.needs.len();
        all.filter(|other| self.needs[*other].contains(&position))
            .collect()
    }

    /// Adds the relations that go without saying, such as that of a file to its folder. Each gives
    /// way to the declared ones.
    pub fn add_implied(&mut self, resources: &[Resource]) {
        for (own, resource) in resources.iter().enumerate() {
            for needed in self.implied_needs(resource) {
                match (resource.is_absent(), resources[needed].is_absent()) {
                    (false, false) => self.add_unless_cyclic(needed, own),
                    // What is to go is taken down in the opposite order.
                    (true, true) => self.add_unless_cyclic(own, needed),
                    _ => {}
                }
            }
        }
    }

    fn implied_needs(&self, resource: &Resource) -> Vec<usize> {
        let named = |type_name, attribute| self.find(type_name, resource.text(attribute)?);
        let above = |type_name, attribute| {
            let mut folders = Path::new(resource.text(attribute)?).ancestors().skip(1);
            folders.find_map(|folder| self.find(type_name, folder.to_str()?))
        };
        let file_or_folder = |attribute| named("file", attribute).or(above("file", attribute));
        let needs = match resource.kind.name {
            "file" => vec![
                above("file", "path"),
                above("mount", "path"),
                named("user", "owner"),
                named("group", "group"),
                named("file", "target"),
            ],
            "file_line" | "ini_setting" => vec![file_or_folder("path")],
            "exec" => {
                let program = resource
                    .name()
                    .split_whitespace()
                    .next()
                    .unwrap_or_default();
                vec![
                    named("file", "cwd"),
                    self.find("file", program),
                    named("user", "user"),
                ]
            }
            "cron" => vec![named("user", "user")],
            "ssh_authorized_key" => vec![named("user", "user"), file_or_folder("target")],
            "host" => vec![named("file", "target")],
            "mount" => vec![named("file", "name"), above("mount", "name")],
            "user" => {
                let groups = resource.list("groups");
                let others = groups.iter().map(|group| self.find("group", group));
                others.chain([named("group", "gid")]).collect()
            }
            _ => Vec::new(),
        };
        needs.into_iter().flatten().collect()
    }

    fn add_unless_cyclic(&mut self, first: usize, second: usize) {
        let mut seen = HashSet::from([first]);
        let mut unvisited = vec![first];
        while let Some(position) = unvisited.pop() {
            if position == second {
                return;
            }
            unvisited.extend(
                self.needs[position]
                    .iter()
                    .filter(|needed| seen.insert(**needed)),
            );
        }
        self.needs[second].insert(first);
    }

    /// The positions in the order of their turns. Of the resources that are free to go, the one that
    /// was written first does.
    pub fn sorted(&self, resources: &[Resource]) -> Result<Vec<usize>> {
        self.sorted_by(resources, |position| position)
    }

    /// As `sorted`, but `written_at` gives the place in the list that counts for each resource.
    pub fn sorted_by(
        &self,
        resources: &[Resource],
        written_at: impl Fn(usize) -> usize,
    ) -> Result<Vec<usize>> {
        let mut waits_for: Vec<usize> = self.needs.iter().map(BTreeSet::len).collect();
        let mut dependants = vec![Vec::new(); resources.len()];
        let mut free = BinaryHeap::new();
        for (position, needs) in self.needs.iter().enumerate() {
            for needed in needs {
                dependants[*needed].push(position);
            }
            if needs.is_empty() {
                free.push(Reverse((written_at(position), position)));
            }
        }
        let mut order = Vec::new();
        while let Some(Reverse((_, position))) = free.pop() {
            order.push(position);
            for &dependant in &dependants[position] {
                waits_for[dependant] -= 1;
                if waits_for[dependant] == 0 {
                    free.push(Reverse((written_at(dependant), dependant)));
                }
            }
        }
        match waits_for.iter().position(|count| *count > 0) {
            Some(stuck) => Err(self.cycle(resources, stuck, &waits_for)),
            None => Ok(order),
        }
    }

    /// Follows what a stuck resource waits for, until that leads in a circle.
    fn cycle(&self, resources: &[Resource], stuck: usize, waits_for: &[usize]) -> Error {
        let mut trail = indexmap::IndexSet::new();
        let mut position = stuck;
        while trail.insert(position) {
            let mut needs = self.needs[position].iter().copied();
            position = needs
                .find(|needed| waits_for[*needed] > 0)
                .unwrap_or(position);
        }
        let circle = trail
            .iter()
            .skip_while(|it| **it != position)
            .chain([&position]);
        let names: Vec<String> = circle.map(|it| resources[*it].to_string()).collect();
        let message = format!(
            "the resources wait for each other: {}",
            names.join(" needs ")
        );
        let first = &resources[position];
        mistake(message, &[first.kind.name, &first.title]).hint("take one of these relations out")
    }
}

/// Each resource's position, by its type and its title or name. Fails if one is declared twice.
fn positions(resources: &[Resource]) -> Result<HashMap<(&'static str, String), usize>> {
    let mut positions = HashMap::new();
    let mut identities = HashMap::new();
    let mut problems = Vec::new();
    for (position, resource) in resources.iter().enumerate() {
        let same_title = positions.insert((resource.kind.name, resource.title.clone()), position);
        let same_thing = identities.insert(resource.identity(), position);
        let message = match (same_title, same_thing) {
            (Some(_), _) => format!("{resource} is declared twice"),
            (None, Some(other)) => {
                format!("{resource} and {} are the same thing", resources[other])
            }
            (None, None) => continue,
        };
        problems.push(mistake(message, &[resource.kind.name, &resource.title]));
    }
    Error::all(problems)?;
    for (position, resource) in resources.iter().enumerate() {
        let name = (resource.kind.name, resource.name().to_owned());
        positions.entry(name).or_insert(position);
    }
    Ok(positions)
}
