//! Waiting for workloads to become ready.

mod change;
mod explain;
mod replace;

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use change::{roll_back, scale, set_images, settle};
use explain::explain;

use super::Json;
use super::changes::{self, Change};
use super::fields::{entries, items, string};
use super::kubectl::{Call, Cluster, get};
use super::object::{Id, pod_labels, pod_spec};
use super::site::Log;
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::engine::plan::Context;

pub const FAILED: &str = "kube/rollout-failed";
pub const SCALABLE: [&str; 4] = [
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
];
/// A registry may stumble, but an image that cannot be pulled for this long will not come.
const PULL_PATIENCE: Duration = Duration::from_secs(60);
/// A Deployment can show the last rollout's missed deadline for a moment after a new rollout has begun.
const STALE_CONDITION: Duration = Duration::from_secs(5);

/// Repeats `is_done` until it is true, or the seconds are up. 0 is no limit.
pub fn until(
    context: &Context,
    seconds: u64,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let started = Instant::now();
    while !is_done()? {
        if seconds != 0 && started.elapsed().as_secs() >= seconds {
            return Ok(false);
        }
        context.session.executor.sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(400), Duration::from_secs(5)),
        )?;
    }
    Ok(true)
}

fn has_condition(object: &Json, name: &str) -> bool {
    items(&object["status"]["conditions"])
        .iter()
        .any(|it| it["type"] == name && it["status"] == "True")
}

fn is_observed(object: &Json) -> bool {
    let observed = object["status"]["observedGeneration"].as_u64().unwrap_or(0);
    observed >= object["metadata"]["generation"].as_u64().unwrap_or(0)
}

/// How many of a StatefulSet's pods keep their revision.
fn partition(object: &Json) -> u64 {
    object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_u64()
        .unwrap_or(0)
}

fn has_missed_deadline(object: &Json) -> bool {
    let conditions = items(&object["status"]["conditions"]);
    is_observed(object)
        && conditions
            .iter()
            .any(|it| it["reason"] == "ProgressDeadlineExceeded")
}

/// Why pods keep an earlier template although the object counts as ready.
fn held_back(object: &Json) -> Option<String> {
    let (id, spec, status) = (Id::of(object), &object["spec"], &object["status"]);
    if id.is(&["Deployment"]) && spec["paused"] == true {
        return Some(format!("{id} is paused, so its pods are not updated."));
    }
    let (all, updated) = match id.kind.as_str() {
        "StatefulSet" => ("replicas", "updatedReplicas"),
        "DaemonSet" => ("currentNumberScheduled", "updatedNumberScheduled"),
        _ => return None,
    };
    let outdated = status[all]
        .as_u64()?
        .saturating_sub(status[updated].as_u64().unwrap_or(0));
    if outdated == 0 {
        return None;
    }
    let pods = plural(outdated as usize, "pod");
    Some(format!(
        "{id} has {pods} of an earlier template, which its updateStrategy leaves running."
    ))
}

/// What an object still lacks. Nothing for one that is ready, or of a kind that has no such state.
fn shortfall(object: &Json) -> Option<String> {
    let (id, spec, status) = (Id::of(object), &object["spec"], &object["status"]);
    let count = |name: &str| status[name].as_u64().unwrap_or(0);
    let wanted = if id.is(&["DaemonSet"]) {
        count("desiredNumberScheduled")
    } else {
        spec["replicas"].as_u64().unwrap_or(1)
    };
    let updates_on_delete = spec["updateStrategy"]["type"] == "OnDelete";
    let to_update = if updates_on_delete {
        0
    } else {
        wanted.saturating_sub(partition(object))
    };
    let pods = |ready: &str, updated: &str, all: &str| {
        let (ready, updated) = (count(ready), count(updated));
        if !is_observed(object) {
            return Some("its controller has not seen the change".to_owned());
        }
        (ready != wanted || count(all) != wanted || updated < to_update).then(|| {
            format!(
                "{wanted} pods are wanted; {updated} are up to date, and {ready} of {} are ready",
                count(all)
            )
        })
    };
    let unless = |is_ready: bool, lack: &str| (!is_ready).then(|| lack.to_owned());
    match id.kind.as_str() {
        kind if !id.is(&[kind]) || spec["paused"] == true || spec["suspend"] == true => None,
        "Deployment" => pods("availableReplicas", "updatedReplicas", "replicas"),
        "StatefulSet" => pods("readyReplicas", "updatedReplicas", "replicas"),
        "ReplicaSet" | "ReplicationController" => pods("readyReplicas", "replicas", "replicas"),
        "DaemonSet" => pods(
            "numberAvailable",
            "updatedNumberScheduled",
            "currentNumberScheduled",
        ),
        "Pod" => unless(
            has_condition(object, "Ready") || status["phase"] == "Succeeded",
            "it is not ready",
        ),
        "Job" => unless(has_condition(object, "Complete"), "it has not completed"),
        "CustomResourceDefinition" => unless(
            has_condition(object, "Established"),
            "it is not established",
        ),
        _ => None,
    }
}

/// Deleting a pod does not change its controller's generation, so the controller's status may still count that pod.
fn unready_pods(object: &Json, pods: &[Json]) -> Option<String> {
    if !Id::of(object).is(&replace::PLAIN_CONTROLLERS) {
        return None;
    }
    let wanted = object["spec"]["replicas"].as_u64().unwrap_or(1);
    let ready = pods
        .iter()
        .filter(|pod| has_condition(pod, "Ready"))
        .count() as u64;
    (ready < wanted).then(|| format!("{wanted} pods are wanted, and {ready} are ready"))
}

/// The call that lists an object's pods.
pub fn pods_of(object: &Json) -> Call {
    let id = Id::of(object);
    let mut terms: Vec<String> = entries(pod_labels(object))
        .map(|(name, value)| format!("{name}={}", string(value)))
        .collect();
    for expression in items(&object["spec"]["selector"]["matchExpressions"]) {
        let key = string(&expression["key"]);
        let values: Vec<&str> = items(&expression["values"]).iter().map(string).collect();
        terms.push(match string(&expression["operator"]) {
            "In" => format!("{key} in ({})", values.join(",")),
            "NotIn" => format!("{key} notin ({})", values.join(",")),
            "DoesNotExist" => format!("!{key}"),
            _ => key.to_owned(),
        });
    }
    if terms.is_empty() || id.is(&["Pod"]) {
        return get().with(id.words());
    }
    get().with([
        format!("--namespace={}", id.namespace),
        "pods".into(),
        format!("--selector={}", terms.join(",")),
    ])
}

fn containers(spec: &Json) -> impl Iterator<Item = &Json> {
    items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]))
}

fn statuses(pod: &Json) -> impl Iterator<Item = &Json> {
    items(&pod["status"]["initContainerStatuses"])
        .iter()
        .chain(items(&pod["status"]["containerStatuses"]))
}

/// Whether a pod cannot get an image that the object wants now. One of an earlier template does not count.
fn lacks_image(pod: &Json, object: &Json) -> bool {
    let image = |spec: &Json, status: &Json| {
        containers(spec)
            .find(|it| it["name"] == status["name"])
            .map(|it| it["image"].clone())
    };
    statuses(pod).any(|status| {
        string(&status["state"]["waiting"]["reason"]).contains("Image")
            && image(&pod["spec"], status) == image(pod_spec(object), status)
    })
}

/// Applies the changes. With `seconds`, it then waits until their pods run the new templates and are ready.
pub fn roll_out(
    cluster: &Cluster,
    changes: &[&Change],
    made: &Mutex<HashSet<String>>,
    seconds: Option<u64>,
    log: &mut Log,
) -> Result<()> {
    // The pods are listed before the apply, as those that start after it are up to date.
    let mut outdated = Vec::new();
    for change in changes {
        match &change.live {
            Some(live) => outdated.push(replace::outdated_pods(cluster, live, &change.outcome)?),
            None => outdated.push(Vec::new()),
        }
    }
    changes::apply(cluster, changes, made, log)?;
    for (change, pods) in changes.iter().zip(&outdated) {
        if let Some(seconds) = seconds {
            replace::replace_pods(cluster, &change.outcome, pods, seconds, log)?;
            replace::replace_stuck_pods(cluster, &change.outcome, seconds, log)?;
        } else if !pods.is_empty() {
            let count = plural(pods.len(), "pod");
            cluster.site.note(format!(
                "{} has {count} of an earlier template, as wait is false.",
                change.id()
            ));
        }
    }
    let Some(seconds) = seconds else {
        return Ok(());
    };
    let outcomes: Vec<Json> = changes
        .iter()
        .map(|change| change.outcome.clone())
        .collect();
    wait(cluster, &outcomes, seconds)
}

/// Waits until every one of these objects of the server's is ready. They share the seconds.
pub fn wait(cluster: &Cluster, objects: &[Json], seconds: u64) -> Result<()> {
    let started = Instant::now();
    for object in objects.iter().filter(|_| !cluster.context.noop) {
        let kinds = [
            &SCALABLE[..],
            &["DaemonSet", "Pod", "Job", "CustomResourceDefinition"],
        ]
        .concat();
        if !Id::of(object).is(&kinds) {
            continue;
        }
        let (mut live, mut pods, mut pulling_since, mut fatal) =
            (object.clone(), Vec::new(), None, None);
        let (mut lack, mut overdue_since) = (None, None);
        let left = if seconds == 0 {
            0
        } else {
            seconds.saturating_sub(started.elapsed().as_secs()).max(1)
        };
        until(cluster.context, left, || {
            let replies = cluster.calls(&[get().with(Id::of(object).words()), pods_of(&live)])?;
            let Some(now) = replies[0].objects().pop() else {
                // The API server may be restarting, so only a clear answer ends the wait.
                lack = Some(if replies[0].ok {
                    "it has been deleted".to_owned()
                } else {
                    replies[0].why()
                });
                fatal = replies[0].ok.then_some("it cannot become ready");
                return Ok(replies[0].ok);
            };
            (live, pods) = (now, replies[1].objects());
            pods.retain(|pod| {
                pod["kind"] == "Pod" && pod["metadata"]["deletionTimestamp"].is_null()
            });
            lack = shortfall(&live).or_else(|| unready_pods(&live, &pods));
            overdue_since =
                has_missed_deadline(&live).then(|| overdue_since.unwrap_or_else(Instant::now));
            pulling_since = pods
                .iter()
                .any(|pod| lacks_image(pod, &live))
                .then(|| pulling_since.unwrap_or_else(Instant::now));
            if has_condition(&live, "Failed") || live["status"]["phase"] == "Failed" {
                fatal = Some("it failed");
            } else if pulling_since.is_some_and(|since| since.elapsed() > PULL_PATIENCE) {
                fatal = Some("an image cannot be pulled");
            } else if overdue_since.is_some_and(|since| since.elapsed() > STALE_CONDITION) {
                fatal = Some("it made no progress within its progressDeadlineSeconds");
            }
            Ok(lack.is_none() || fatal.is_some())
        })?;
        if let Some(lack) = lack {
            let cause = fatal.map_or_else(
                || format!("gave up waiting (max_wait is {seconds} s)"),
                str::to_owned,
            );
            let message = format!(
                "{} is not ready: {cause}: {lack}{}",
                Id::of(object),
                explain(cluster, &live, &pods)
            );
            return Err(Error::new(FAILED, message));
        }
        if let Some(note) = held_back(&live) {
            cluster.site.note(note);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(generation: u64, status: Json) -> Json {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": generation}, "spec": {"replicas": 2}, "status": status})
    }

    #[test]
    fn a_deployment_is_ready_only_once_its_newest_generation_has_replaced_every_pod() {
        let status = |all: u64| json!({"observedGeneration": 1, "replicas": all, "updatedReplicas": 2, "availableReplicas": 2});
        assert_eq!(shortfall(&deployment(1, status(2))), None);
        assert!(
            shortfall(&deployment(2, status(2)))
                .unwrap()
                .contains("has not seen")
        );
        assert!(
            shortfall(&deployment(1, status(3)))
                .unwrap()
                .contains("2 of 3")
        );
    }

    #[test]
    fn a_partition_is_ready_once_the_pods_above_it_are_updated() {
        let set = |updated: u64| {
            json!({
                "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
                "spec": {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}},
                "status": {"replicas": 3, "readyReplicas": 3, "updatedReplicas": updated},
            })
        };
        assert!(shortfall(&set(0)).unwrap().contains("0 are up to date"));
        assert_eq!(shortfall(&set(1)), None);
        assert!(
            held_back(&set(1))
                .unwrap()
                .contains("2 pods of an earlier template")
        );
        assert_eq!(held_back(&set(3)), None);
    }
}
