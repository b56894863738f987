//! A deploy or an undeploy that has been checked: what to install and what to remove, each in its order.

use std::collections::HashSet;
use std::sync::Mutex;

use indexmap::IndexMap;

use super::changes::{self, Change, node_ports};
use super::fields::items;
use super::kubectl::Cluster;
use super::object::{self, Id};
use super::site::{Log, Site};
use super::{Json, rollout};
use crate::error::{Error, Result};
use crate::plan::Context;

/// Each workload, and those that it needs.
pub type Graph = IndexMap<String, Vec<String>>;

/// What a module does to one workload.
pub trait Job: Send + Sync {
    fn install(&self, context: &Context, site: &Site, name: &str, log: &mut Log) -> Result<()>;
    fn remove(&self, context: &Context, site: &Site, name: &str, log: &mut Log) -> Result<()>;
}

pub struct Work {
    pub site: Site,
    pub installs: Vec<Vec<String>>,
    pub removals: Vec<Vec<String>>,
    /// What would be destroyed, one line each.
    pub doomed: Vec<String>,
    pub job: Box<dyn Job>,
}

/// Groups that can each run at once, after the one before. A need that is not in the graph is taken as met.
fn layers(graph: &Graph) -> (Vec<Vec<String>>, Vec<String>) {
    let (mut waves, mut left): (Vec<Vec<String>>, Vec<String>) = (Vec::new(), graph.keys().cloned().collect());
    loop {
        let waiting: HashSet<String> = left.iter().cloned().collect();
        let (ready, rest): (Vec<_>, Vec<_>) =
            left.into_iter().partition(|name| !graph[name].iter().any(|it| waiting.contains(it)));
        if ready.is_empty() {
            return (waves, rest);
        }
        waves.push(ready);
        left = rest;
    }
}

/// The order of the chosen workloads. The whole graph is checked, whatever is chosen.
pub fn install_order(graph: &Graph, is_chosen: impl Fn(&str) -> bool) -> Result<Vec<Vec<String>>> {
    let problem = |msg: String| Error::new("kube/bad-data", msg);
    let needs = graph.iter().flat_map(|(name, needs)| needs.iter().map(move |need| (name, need)));
    let unknown = needs.filter(|(_, need)| !graph.contains_key(*need)).map(|(name, need)| {
        problem(format!("{name} depends on '{need}', which is not in the data")).suggest(need, graph.keys())
    });
    let (mut waves, stuck) = layers(graph);
    let circle =
        (!stuck.is_empty()).then(|| problem(format!("depends_on runs in a circle among {}", stuck.join(", "))));
    Error::all(unknown.chain(circle))?;
    waves.iter_mut().for_each(|wave| wave.retain(|name| is_chosen(name)));
    Ok(waves.into_iter().filter(|wave| !wave.is_empty()).collect())
}

/// The graph comes from the cluster, where deploys at different times may have left a circle.
pub fn removal_order(graph: &Graph) -> Vec<Vec<String>> {
    let (waves, stuck) = layers(graph);
    waves.into_iter().chain([stuck]).rev().filter(|wave| !wave.is_empty()).collect()
}

/// The workloads that the plan's `name` picks; none means all.
pub struct Choice(Vec<String>);

impl Choice {
    pub fn all() -> Choice {
        Choice(Vec::new())
    }

    pub fn of(site: &Site) -> Result<Choice> {
        let names = site.read_options(|options| options.texts("name"))?;
        let names: Vec<String> = names.iter().flat_map(|it| it.split(',')).map(|it| it.trim().to_owned()).collect();
        // An empty variable in a script must not come to mean everything.
        if !site.options["name"].is_null() && (names.is_empty() || names.contains(&String::new())) {
            return Err(Error::usage("the parameter name is empty").hint("leave it out to choose every workload"));
        }
        Ok(Choice(names))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the object is of a chosen workload.
    pub fn covers(&self, object: &Json) -> bool {
        self.has(object::workload(object).unwrap_or_default())
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_all() || self.0.iter().any(|chosen| chosen == name)
    }

    pub fn check(&self, what: &str, known: &[&String]) -> Result<()> {
        let unknown = self.0.iter().filter(|name| !known.contains(name));
        Error::all(unknown.map(|name| Error::usage(format!("no {what} is named '{name}'")).suggest(name, known)))
    }
}

/// A project's objects in one cluster: those that should be there, and those that should go.
#[derive(Default)]
pub struct Objects {
    changes: Vec<Change>,
    pub doomed: Vec<Json>,
    made: Mutex<HashSet<String>>,
}

impl Objects {
    /// `manifests` is all that the data wants here, of which the chosen workloads are compared.
    pub fn compare(cluster: &Cluster, manifests: &[Json], owned: Vec<Json>, choice: &Choice) -> Result<Objects> {
        let is_chosen = |it: &Json| choice.covers(it);
        let chosen: Vec<Json> = manifests.iter().filter(|it| is_chosen(it)).cloned().collect();
        let changes = changes::preview(cluster, &chosen, &owned)?;
        let is_wanted = |old: &Json| manifests.iter().any(|it| Id::of(old).answers(&Id::of(it)));
        let (mut doomed, kept): (Vec<Json>, Vec<Json>) =
            owned.into_iter().partition(|it| is_chosen(it) && !is_wanted(it));
        // Deleting one of these would take along objects that stay.
        let holds = |old: &Json, it: &Json| match Id::of(old) {
            id if id.is(&["Namespace"]) => Id::of(it).namespace == id.name,
            id => id.is(&["CustomResourceDefinition"]) && old["spec"]["names"]["kind"] == it["kind"],
        };
        doomed.retain(|old| !manifests.iter().chain(&kept).any(|it| holds(old, it)));
        Ok(Objects { changes, doomed, made: Mutex::default() })
    }

    pub fn changes_of(&self, name: &str) -> Vec<&Change> {
        self.changes.iter().filter(|change| object::workload(&change.manifest) == Some(name)).collect()
    }

    pub fn note_doomed(&self, graph: &mut Graph) {
        for old in &self.doomed {
            let name = object::workload(old).unwrap_or_default();
            graph.entry(name.to_owned()).or_default().extend(object::depends_on(old));
        }
    }

    /// Applies a workload. With `seconds` it waits, and takes back an image that does not come up.
    pub fn install(&self, cluster: &Cluster, name: &str, seconds: Option<u64>, log: &mut Log) -> Result<()> {
        let own = self.changes_of(name);
        let is_needed = |port: &u64| own.iter().any(|change| node_ports(&change.manifest).contains(port));
        let in_the_way: Vec<Json> =
            self.doomed.iter().filter(|old| node_ports(old).iter().any(is_needed)).cloned().collect();
        changes::delete(cluster, &in_the_way, Some(cluster.site.max_wait), &mut Log::default())?;
        changes::apply(cluster, &own, &self.made, log)?;
        let Some(seconds) = seconds else { return Ok(()) };
        let outcomes: Vec<Json> = own.iter().map(|change| change.outcome.clone()).collect();
        rollout::wait(cluster, &outcomes, seconds).map_err(|failure| {
            let updated = own.iter().filter(|change| change.is_due()).filter_map(|change| change.live.as_ref());
            updated.fold(failure, |failure, before| rollout::roll_back(cluster, before, seconds, log, failure))
        })
    }

    pub fn remove(&self, cluster: &Cluster, name: &str, seconds: Option<u64>, log: &mut Log) -> Result<()> {
        let own: Vec<Json> = self.doomed.iter().filter(|old| object::workload(old) == Some(name)).cloned().collect();
        changes::delete(cluster, &own, seconds, log)
    }
}

/// A line of the question that comes before a deletion.
pub fn doom(object: &Json) -> String {
    match Id::of(object) {
        id if id.is(&["Namespace"]) => format!("{id}, with all that is in it"),
        id if items(&object["spec"]["versions"]).is_empty() => id.to_string(),
        id => format!("{id}, with every object of that kind"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(edges: &[(&str, &[&str])]) -> Graph {
        edges.iter().map(|(name, needs)| (name.to_string(), needs.iter().map(|it| it.to_string()).collect())).collect()
    }

    #[test]
    fn independent_workloads_share_a_wave_and_removal_runs_backwards() {
        let graph = graph(&[("web", &["api"]), ("api", &["db", "cache"]), ("db", &[]), ("cache", &[])]);
        assert_eq!(install_order(&graph, |_| true).unwrap(), [vec!["db", "cache"], vec!["api"], vec!["web"]]);
        assert_eq!(install_order(&graph, |name| name != "api").unwrap(), [vec!["db", "cache"], vec!["web"]]);
        assert_eq!(removal_order(&graph), [vec!["web"], vec!["api"], vec!["db", "cache"]]);
    }

    #[test]
    fn a_circle_stops_an_install_but_not_a_removal() {
        let graph = graph(&[("a", &["b"]), ("b", &["a"]), ("c", &[])]);
        assert!(install_order(&graph, |_| true).unwrap_err().msg.contains("circle among a, b"));
        assert_eq!(removal_order(&graph), [vec!["a", "b"], vec!["c"]]);
    }
}
