//! Orders workloads by their dependencies.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::base::error::{Error, Result};

/// Each workload, with the workloads that it needs.
pub type Graph = IndexMap<String, Vec<String>>;

/// Sorts the workloads into waves, each of which needs only earlier waves. A need that is not in
/// the graph counts as met.
///
/// Also returns the workloads that fit no wave, because they are in a circle or need one that is.
fn waves(graph: &Graph) -> (Vec<Vec<String>>, Vec<String>) {
    let mut waves = Vec::new();
    let mut left: Vec<String> = graph.keys().cloned().collect();
    loop {
        let waiting: HashSet<String> = left.iter().cloned().collect();
        let is_ready = |name: &String| !graph[name].iter().any(|need| waiting.contains(need));
        let (ready, rest): (Vec<_>, Vec<_>) = left.into_iter().partition(is_ready);
        if ready.is_empty() {
            return (waves, rest);
        }
        waves.push(ready);
        left = rest;
    }
}

/// The waves of the chosen workloads. The whole graph is checked, whatever is chosen.
pub fn install_order(graph: &Graph, is_chosen: impl Fn(&str) -> bool) -> Result<Vec<Vec<String>>> {
    let mut problems = Vec::new();
    for (name, needs) in graph {
        for need in needs {
            if !graph.contains_key(need) {
                let message = format!("{name} depends on '{need}', which is not in the data");
                problems.push(Error::new("kube/bad-data", message).suggest(need, graph.keys()));
            }
        }
    }
    let (mut waves, stuck) = waves(graph);
    if !stuck.is_empty() {
        let message = format!("depends_on runs in a circle among {}", stuck.join(", "));
        problems.push(Error::new("kube/bad-data", message));
    }
    Error::all(problems)?;

    for wave in &mut waves {
        wave.retain(|name| is_chosen(name));
    }
    waves.retain(|wave| !wave.is_empty());
    Ok(waves)
}

/// The waves in which to remove workloads: the order of an install, backwards.
///
/// Workloads in a circle go first. The graph comes from the cluster, where deploys at different
/// times may have left a circle.
pub fn removal_order(graph: &Graph) -> Vec<Vec<String>> {
    let (mut waves, stuck) = waves(graph);
    if !stuck.is_empty() {
        waves.push(stuck);
    }
    waves.reverse();
    waves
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
