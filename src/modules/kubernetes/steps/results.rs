//! What a step returns to its caller.

use std::sync::Arc;

use super::Runner;
use crate::base::value::{Value, secret};
use crate::engine::task::{ResultSet, TargetResult};
use crate::modules::kubernetes::cluster::Purpose;

/// One result a host: every target's, in order, and then that of a controller which worked on their behalf.
pub fn complete(runner: &Runner, results: Vec<TargetResult>) -> ResultSet {
    let mut by_host: indexmap::IndexMap<String, Option<TargetResult>> = runner
        .call
        .targets
        .iter()
        .map(|it| (it.name.clone(), None))
        .collect();
    for result in results {
        let slot = by_host.entry(result.target.name.clone()).or_default();
        let earlier = slot
            .take()
            .map(|earlier| earlier.value.get("changes").items().to_vec())
            .unwrap_or_default();
        let changes: Vec<Value> = earlier
            .iter()
            .chain(result.value.get("changes").items())
            .map(scrubbed)
            .collect();
        let mut value = scrubbed(&result.value).to_map();
        if result.object.is_some() {
            value.extend([
                ("changed".to_owned(), (!changes.is_empty()).into()),
                ("changes".to_owned(), changes.into()),
            ]);
        }
        *slot = Some(TargetResult {
            value: Arc::new(value.into()),
            ..result
        });
    }
    for target in runner
        .call
        .targets
        .iter()
        .filter(|target| by_host[&target.name].is_none())
        .collect::<Vec<_>>()
    {
        let silent = runner
            .cluster
            .unreachable
            .iter()
            .find(|silent| silent.target == *target);
        // A host that is being removed may well be dead.
        let silent = silent.filter(|_| runner.cluster.purpose != Purpose::Remove);
        let result = silent.map_or_else(
            || runner.unchanged(target),
            |silent| TargetResult::failed(target, "task", &silent.error),
        );
        runner.report(std::slice::from_ref(&result));
        by_host.insert(target.name.clone(), Some(result));
    }
    by_host.into_values().flatten().collect()
}

/// A diff or a log's end may quote a value that the data marks as secret.
fn scrubbed(value: &Value) -> Value {
    match value {
        Value::String(text) => secret::scrub(text).into(),
        Value::Array(items) => items.iter().map(scrubbed).collect(),
        Value::Map(map) => Value::Map(
            map.iter()
                .map(|(key, member)| (key.clone(), scrubbed(member)))
                .collect(),
        ),
        other => other.clone(),
    }
}
