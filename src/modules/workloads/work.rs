//! A deploy or an undeploy that has been checked: what to install and what to remove, each in its order.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::site::{self, Log, Site};
use super::{Json, object};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::plan::Context;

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
    let (mut waves, mut left): (Vec<Vec<String>>, Vec<String>) =
        (Vec::new(), graph.keys().cloned().collect());
    loop {
        let waiting: HashSet<String> = left.iter().cloned().collect();
        let (ready, rest): (Vec<_>, Vec<_>) = left
            .into_iter()
            .partition(|name| !graph[name].iter().any(|it| waiting.contains(it)));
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
    let needs = graph
        .iter()
        .flat_map(|(name, needs)| needs.iter().map(move |need| (name, need)));
    let unknown = needs
        .filter(|(_, need)| !graph.contains_key(*need))
        .map(|(name, need)| {
            problem(format!(
                "{name} depends on '{need}', which is not in the data"
            ))
            .suggest(need, graph.keys())
        });
    let (mut waves, stuck) = layers(graph);
    let circle = (!stuck.is_empty()).then(|| {
        problem(format!(
            "depends_on runs in a circle among {}",
            stuck.join(", ")
        ))
    });
    Error::all(unknown.chain(circle))?;
    waves
        .iter_mut()
        .for_each(|wave| wave.retain(|name| is_chosen(name)));
    Ok(waves.into_iter().filter(|wave| !wave.is_empty()).collect())
}

/// The graph comes from the cluster, where deploys at different times may have left a circle.
pub fn removal_order(graph: &Graph) -> Vec<Vec<String>> {
    let (waves, stuck) = layers(graph);
    waves
        .into_iter()
        .chain([stuck])
        .rev()
        .filter(|wave| !wave.is_empty())
        .collect()
}

/// The workloads that the plan's `name` picks; none means all.
pub struct Choice(Vec<String>);

impl Choice {
    pub fn all() -> Choice {
        Choice(Vec::new())
    }

    pub fn of(site: &Site) -> Result<Choice> {
        let names = site.read_options(|options| options.texts("name"))?;
        let names: Vec<String> = names
            .iter()
            .flat_map(|it| it.split(','))
            .map(|it| it.trim().to_owned())
            .collect();
        // An empty variable in a script must not come to mean everything.
        if !site.options["name"].is_null() && (names.is_empty() || names.contains(&String::new())) {
            return Err(Error::usage("the parameter name is empty")
                .hint("leave it out to choose every workload"));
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
        Error::all(
            unknown.map(|name| {
                Error::usage(format!("no {what} is named '{name}'")).suggest(name, known)
            }),
        )
    }
}

/// Refuses a deploy whose data is missing, which would otherwise prune all that runs.
/// `key` is the map of workloads in the data of `module`.
pub fn require_data(
    context: &Context,
    site: &Site,
    module: &str,
    key: &str,
    names: &[&String],
) -> Result<()> {
    if names.is_empty() {
        let problem = Error::new(
            "kube/no-data",
            format!("{module}::{key} is empty for {}", site.target),
        );
        let hint = format!(
            "check the target and its data; to remove all that is deployed, run {module}::undeploy"
        );
        return Err(problem.hint(hint));
    }
    for target in &site.passed_over {
        let mut lacking = site::declared(context, target, &format!("{module}::"), key);
        lacking.retain(|name| !names.contains(&name));
        if !lacking.is_empty() {
            let problem = format!(
                "{target} does not reach the API server, and the data of {} lacks its {}",
                site.target,
                list(lacking)
            );
            let hint = format!("give every target the same {module}::{key}, or name one target");
            return Err(Error::new("kube/no-data", problem).hint(hint));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(edges: &[(&str, &[&str])]) -> Graph {
        edges
            .iter()
            .map(|(name, needs)| {
                (
                    name.to_string(),
                    needs.iter().map(|it| it.to_string()).collect(),
                )
            })
            .collect()
    }

    #[test]
    fn independent_workloads_share_a_wave_and_removal_runs_backwards() {
        let graph = graph(&[
            ("web", &["api"]),
            ("api", &["db", "cache"]),
            ("db", &[]),
            ("cache", &[]),
        ]);
        assert_eq!(
            install_order(&graph, |_| true).unwrap(),
            [vec!["db", "cache"], vec!["api"], vec!["web"]]
        );
        assert_eq!(
            install_order(&graph, |name| name != "api").unwrap(),
            [vec!["db", "cache"], vec!["web"]]
        );
        assert_eq!(
            removal_order(&graph),
            [vec!["web"], vec!["api"], vec!["db", "cache"]]
        );
    }

    #[test]
    fn a_circle_stops_an_install_but_not_a_removal() {
        let graph = graph(&[("a", &["b"]), ("b", &["a"]), ("c", &[])]);
        assert!(
            install_order(&graph, |_| true)
                .unwrap_err()
                .msg
                .contains("circle among a, b")
        );
        assert_eq!(removal_order(&graph), [vec!["a", "b"], vec!["c"]]);
    }
}
