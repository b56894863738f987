//! What the running workloads would suffer from an upgrade. `force` accepts it.

use std::collections::BTreeSet;

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::inventory::uri;
use crate::modules::kubernetes::checks::upgrade::upgrade_refused;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::drain::is_worth_draining;
use crate::modules::kubernetes::jobs::helper::{self, Request};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::version::{NEWEST_MINOR, Version};

fn risk(message: String) -> Error {
    upgrade_refused(message).hint("mend that first, or give force=true")
}

/// `due` are the hosts that are to be upgraded, and `last` is the version at the end of the run.
pub fn find(
    remote: &Remote,
    cluster: &Desired,
    due: &[&Host],
    last: Version,
) -> Result<Vec<Error>> {
    if due.is_empty() {
        return Ok(Vec::new());
    }
    let mut risks = Vec::new();
    if is_worth_draining(cluster) {
        risks.extend(blocking_budgets(remote, cluster, due)?);
    }
    if due.iter().any(|host| host.is_controller()) {
        risks.extend(removed_apis(remote, cluster, last)?);
    }
    if last.minor > NEWEST_MINOR && last.minor > cluster.version().minor {
        let problem = format!(
            "this keelbolt does not know which flags {} has removed",
            last.series()
        );
        risks.push(upgrade_refused(problem).hint("use a newer keelbolt, or give force=true"));
    }
    Ok(risks)
}

/// A label selector, as the API's query takes it.
pub fn selector_query(selector: &Value) -> String {
    let mut terms = Vec::new();
    for (key, value) in selector.get("matchLabels").entries() {
        terms.push(format!("{key}={value}"));
    }
    for expression in selector.get("matchExpressions").items() {
        let key = expression.get("key");
        let values = expression.get("values").texts().join(",");
        terms.push(match expression.get("operator").as_str() {
            Some("In") => format!("{key} in ({values})"),
            Some("NotIn") => format!("{key} notin ({values})"),
            Some("DoesNotExist") => format!("!{key}"),
            _ => key.to_string(),
        });
    }
    terms.join(",")
}

fn list_objects(remote: &Remote, cluster: &Desired, path: &str) -> Result<Vec<Value>> {
    let request = Request::Get {
        path: path.to_owned(),
    };
    let text = helper::ask(remote, cluster, cluster.require_api_host()?, request)?;
    let listed = Value::from_json(&text)
        .map_err(|error| upgrade_refused(format!("cannot read {path}: {error}")))?;
    Ok(listed.get("items").items().to_vec())
}

/// Whether draining these hosts would evict the pod.
fn would_be_evicted(pod: &Value, due: &[&Host]) -> bool {
    let node = pod.get("spec").get("nodeName").as_str();
    let owners = pod.get("metadata").get("ownerReferences").items();
    let stays_on_its_node = owners
        .iter()
        .any(|owner| matches!(owner.get("kind").as_str(), Some("DaemonSet" | "Node")));
    let is_running = pod.get("status").get("phase").as_str() == Some("Running");
    is_running && !stays_on_its_node && due.iter().any(|host| node == Some(&host.name))
}

fn blocking_budgets(remote: &Remote, cluster: &Desired, due: &[&Host]) -> Result<Vec<Error>> {
    let name_of = |object: &Value| object.get("metadata").get("name").to_string();
    let mut risks = Vec::new();
    for budget in list_objects(remote, cluster, "/apis/policy/v1/poddisruptionbudgets")? {
        let selector = budget.get("spec").get("selector");
        if budget.get("status").get("disruptionsAllowed").as_int() != Some(0) || selector.is_null()
        {
            continue;
        }
        let namespace = budget.get("metadata").get("namespace");
        let query = uri::encoded(&selector_query(selector));
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={query}");
        let mut pods = list_objects(remote, cluster, &path)?;
        pods.retain(|pod| would_be_evicted(pod, due));
        if !pods.is_empty() {
            risks.push(risk(format!(
                "the disruption budget {namespace}/{} allows no disruption, so a drain would \
                 wait for the pod {}",
                name_of(&budget),
                list(
                    pods.iter()
                        .map(|pod| format!("{namespace}/{}", name_of(pod)))
                )
            )));
        }
    }
    Ok(risks)
}

/// Reads the API servers' metrics. Returns each deprecated API that a client has asked for, with
/// the release that removes it.
pub fn requested_apis(metrics: &str) -> BTreeSet<(String, Option<Version>)> {
    let mut requested = BTreeSet::new();
    for line in metrics.lines() {
        let label = |name: &str| {
            line.split(['{', ',']).find_map(|it| {
                it.strip_prefix(name)?
                    .strip_prefix("=\"")?
                    .split('"')
                    .next()
            })
        };
        let (Some(resource), Some(version)) = (label("resource"), label("version")) else {
            continue;
        };
        let api = match label("group") {
            None | Some("") => format!("{resource} in {version}"),
            Some(group) => format!("{resource} in {group}/{version}"),
        };
        let removed =
            label("removed_release").and_then(|series| Version::find(&format!("{series}.0")));
        requested.insert((api, removed));
    }
    requested
}

/// The APIs in use that `version` removes. Those that a later release removes get a warning.
fn removed_apis(remote: &Remote, cluster: &Desired, version: Version) -> Result<Vec<Error>> {
    let mut metrics = String::new();
    for host in cluster
        .controllers()
        .filter(|host| host.probe.nodes.is_some())
    {
        metrics += &helper::ask(remote, cluster, host, Request::Deprecated)?;
        metrics += "\n";
    }
    let mut risks = Vec::new();
    for (api, removed) in requested_apis(&metrics) {
        let Some(removed) = removed else { continue };
        let problem = format!(
            "a client still asks for {api}, which {} removes",
            removed.series()
        );
        if removed <= version {
            risks.push(risk(problem));
        } else {
            log::warn!("{problem}");
        }
    }
    Ok(risks)
}
