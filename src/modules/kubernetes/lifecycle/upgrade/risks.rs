//! What the running workloads would suffer from an upgrade. `force` accepts it.

use std::collections::BTreeSet;

use super::refusal;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::inventory::uri::encoded;
use crate::engine::plan::Context;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::steps::errand;
use crate::modules::kubernetes::version::Version;

const FORCE: &str = "mend that first, or give force=true";

/// A label selector, as the API's query takes it.
pub fn selector(given: &Value) -> String {
    let equal = given
        .get("matchLabels")
        .entries()
        .map(|(key, value)| format!("{key}={value}"));
    let expression = |it: &Value| {
        let (key, values) = (it.get("key"), it.get("values").texts().join(","));
        match it.get("operator").as_str() {
            Some("In") => format!("{key} in ({values})"),
            Some("NotIn") => format!("{key} notin ({values})"),
            Some("DoesNotExist") => format!("!{key}"),
            _ => key.to_string(),
        }
    };
    equal
        .chain(given.get("matchExpressions").items().iter().map(expression))
        .collect::<Vec<_>>()
        .join(",")
}

pub fn blocking_budgets(context: &Context, cluster: &Cluster, due: &[&Host]) -> Result<Vec<Error>> {
    let Some(api) = cluster.api_host().filter(|_| !due.is_empty()) else {
        return Ok(Vec::new());
    };
    let items = |path: String| {
        let text = errand(
            context,
            cluster,
            api,
            map! { "job" => "get", "path" => &path },
        )?;
        let listed = Value::from_json(&text)
            .map_err(|error| refusal(format!("cannot read {path}: {error}")))?;
        Ok::<_, Error>(listed.get("items").items().to_vec())
    };
    let mut problems = Vec::new();
    for budget in items("/apis/policy/v1/poddisruptionbudgets".into())? {
        let (metadata, chooses) = (budget.get("metadata"), budget.get("spec").get("selector"));
        if budget.get("status").get("disruptionsAllowed").as_int() != Some(0) || chooses.is_null() {
            continue;
        }
        let (space, query) = (metadata.get("namespace"), encoded(&selector(chooses)));
        let must_go = |pod: &&Value| {
            let owners = pod.get("metadata").get("ownerReferences").items();
            due.iter()
                .any(|host| pod.get("spec").get("nodeName").as_str() == Some(&host.name))
                && pod.get("status").get("phase").as_str() == Some("Running")
                && !owners
                    .iter()
                    .any(|owner| matches!(owner.get("kind").as_str(), Some("DaemonSet" | "Node")))
        };
        let pods = items(format!(
            "/api/v1/namespaces/{space}/pods?labelSelector={query}"
        ))?;
        let names = list(
            pods.iter()
                .filter(must_go)
                .map(|pod| format!("{space}/{}", pod.get("metadata").get("name"))),
        );
        let problem = format!(
            "the disruption budget {space}/{} allows no disruption, so a drain would wait for the pod {names}",
            metadata.get("name")
        );
        problems.extend((!names.is_empty()).then(|| refusal(problem).hint(FORCE)));
    }
    Ok(problems)
}

/// From the API servers' metrics: each API that a client has asked for, and the release that removes it.
pub fn requested(metrics: &str) -> BTreeSet<(String, Option<Version>)> {
    let api = |line: &str| {
        let label = |name: &str| {
            line.split(['{', ',']).find_map(|it| {
                it.strip_prefix(name)?
                    .strip_prefix("=\"")?
                    .split('"')
                    .next()
            })
        };
        let removed =
            label("removed_release").and_then(|minor| Version::find(&format!("{minor}.0")));
        let group = label("group")
            .filter(|group| !group.is_empty())
            .map_or(String::new(), |group| format!("{group}/"));
        Some((
            format!("{} in {group}{}", label("resource")?, label("version")?),
            removed,
        ))
    };
    metrics.lines().filter_map(api).collect()
}

pub fn deprecated_apis(context: &Context, cluster: &Cluster, plane: Version) -> Result<Vec<Error>> {
    let mut metrics = String::new();
    for host in cluster
        .controllers()
        .filter(|host| host.probe.text("nodes").is_some())
    {
        metrics += &(errand(context, cluster, host, map! { "job" => "deprecated" })? + "\n");
    }
    let mut problems = Vec::new();
    for (api, removed) in requested(&metrics)
        .into_iter()
        .filter_map(|(api, removed)| Some((api, removed?)))
    {
        let problem = format!(
            "a client still asks for {api}, which {} removes",
            removed.minor()
        );
        if removed <= plane {
            problems.push(refusal(problem).hint(FORCE))
        } else {
            log::warn!("{problem}")
        }
    }
    Ok(problems)
}
