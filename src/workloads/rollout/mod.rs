//! Waiting for workloads to become ready.

mod change;
mod explain;

use std::time::{Duration, Instant};

pub use change::{roll_back, scale, set_images, settle};
use explain::explain;

use super::Json;
use super::fields::{entries, items, string};
use super::kubectl::{Call, Cluster, get};
use super::object::{Id, pod_labels, pod_spec};
use crate::error::{Error, Result};
use crate::plan::Context;

pub const FAILED: &str = "kube/rollout-failed";
pub const SCALABLE: [&str; 4] = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"];
/// A registry may stumble, but an image that cannot be pulled for this long will not come.
const PULL_PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `is_done` until it is true, or the seconds are up. 0 is no limit.
pub fn until(context: &Context, seconds: u64, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !is_done()? {
        if seconds != 0 && started.elapsed().as_secs() >= seconds {
            return Ok(false);
        }
        context
            .session
            .executor
            .sleep((started.elapsed() / 10).clamp(Duration::from_millis(400), Duration::from_secs(5)))?;
    }
    Ok(true)
}

fn has_condition(object: &Json, name: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == name && it["status"] == "True")
}

/// What an object still lacks. Nothing for one that is ready, or of a kind that has no such state.
fn shortfall(object: &Json) -> Option<String> {
    let (id, spec, status) = (Id::of(object), &object["spec"], &object["status"]);
    let count = |name: &str| status[name].as_u64().unwrap_or(0);
    let wanted =
        if id.is(&["DaemonSet"]) { count("desiredNumberScheduled") } else { spec["replicas"].as_u64().unwrap_or(1) };
    let strategy = &spec["updateStrategy"];
    let is_gradual = strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    let pods = |ready: &str, updated: &str, all: &str| {
        let (ready, updated) = (count(ready), if is_gradual { wanted } else { count(updated) });
        if count("observedGeneration") < object["metadata"]["generation"].as_u64().unwrap_or(0) {
            return Some("its controller has not seen the change".to_owned());
        }
        ([ready, updated, count(all)] != [wanted; 3]).then(|| {
            format!("{wanted} pods are wanted; {updated} are up to date, and {ready} of {} are ready", count(all))
        })
    };
    let unless = |is_ready: bool, lack: &str| (!is_ready).then(|| lack.to_owned());
    match id.kind.as_str() {
        kind if !id.is(&[kind]) || spec["paused"] == true || spec["suspend"] == true => None,
        "Deployment" => pods("availableReplicas", "updatedReplicas", "replicas"),
        "StatefulSet" => pods("readyReplicas", "updatedReplicas", "replicas"),
        "ReplicaSet" | "ReplicationController" => pods("readyReplicas", "replicas", "replicas"),
        "DaemonSet" => pods("numberAvailable", "updatedNumberScheduled", "currentNumberScheduled"),
        "Pod" => unless(has_condition(object, "Ready") || status["phase"] == "Succeeded", "it is not ready"),
        "Job" => unless(has_condition(object, "Complete"), "it has not completed"),
        "CustomResourceDefinition" => unless(has_condition(object, "Established"), "it is not established"),
        _ => None,
    }
}

/// The call that lists an object's pods.
pub fn pods_of(object: &Json) -> Call {
    let id = Id::of(object);
    let pairs = entries(pod_labels(object)).map(|(name, value)| format!("{name}={}", string(value)));
    match pairs.collect::<Vec<_>>().join(",") {
        selector if selector.is_empty() || id.is(&["Pod"]) => get().with(id.words()),
        selector => {
            get().with([format!("--namespace={}", id.namespace), "pods".into(), format!("--selector={selector}")])
        }
    }
}

fn containers(spec: &Json) -> impl Iterator<Item = &Json> {
    items(&spec["initContainers"]).iter().chain(items(&spec["containers"]))
}

fn statuses(pod: &Json) -> impl Iterator<Item = &Json> {
    items(&pod["status"]["initContainerStatuses"]).iter().chain(items(&pod["status"]["containerStatuses"]))
}

/// Whether a pod cannot get an image that the object wants now. One of an earlier template does not count.
fn lacks_image(pod: &Json, object: &Json) -> bool {
    let image = |spec: &Json, status: &Json| {
        containers(spec).find(|it| it["name"] == status["name"]).map(|it| it["image"].clone())
    };
    statuses(pod).any(|status| {
        string(&status["state"]["waiting"]["reason"]).contains("Image")
            && image(&pod["spec"], status) == image(pod_spec(object), status)
    })
}

/// Waits until every one of these objects of the server's is ready. They share the seconds.
pub fn wait(cluster: &Cluster, objects: &[Json], seconds: u64) -> Result<()> {
    let started = Instant::now();
    for object in objects.iter().filter(|_| !cluster.context.noop) {
        let kinds = [&SCALABLE[..], &["DaemonSet", "Pod", "Job", "CustomResourceDefinition"]].concat();
        if !Id::of(object).is(&kinds) {
            continue;
        }
        let (mut live, mut pods, mut pulling_since, mut fatal) = (object.clone(), Vec::new(), None, None);
        let mut lack = None;
        let left = if seconds == 0 { 0 } else { seconds.saturating_sub(started.elapsed().as_secs()).max(1) };
        until(cluster.context, left, || {
            let replies = cluster.calls(&[get().with(Id::of(object).words()), pods_of(&live)])?;
            let Some(now) = replies[0].objects().pop() else {
                // The API server may be restarting, so only a clear answer ends the wait.
                lack = Some(if replies[0].ok { "it has been deleted".to_owned() } else { replies[0].why() });
                fatal = replies[0].ok.then_some("it cannot become ready");
                return Ok(replies[0].ok);
            };
            (live, pods) = (now, replies[1].objects());
            pods.retain(|pod| pod["kind"] == "Pod" && pod["metadata"]["deletionTimestamp"].is_null());
            lack = shortfall(&live);
            pulling_since =
                pods.iter().any(|pod| lacks_image(pod, &live)).then(|| pulling_since.unwrap_or_else(Instant::now));
            if has_condition(&live, "Failed") || live["status"]["phase"] == "Failed" {
                fatal = Some("it failed");
            } else if pulling_since.is_some_and(|since| since.elapsed() > PULL_PATIENCE) {
                fatal = Some("an image cannot be pulled");
            }
            Ok(lack.is_none() || fatal.is_some())
        })?;
        if let Some(lack) = lack {
            let cause = fatal.map_or_else(|| format!("gave up waiting (max_wait is {seconds} s)"), str::to_owned);
            let message = format!("{} is not ready: {cause}: {lack}{}", Id::of(object), explain(cluster, &live, &pods));
            return Err(Error::new(FAILED, message));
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
        let status =
            |all: u64| json!({"observedGeneration": 1, "replicas": all, "updatedReplicas": 2, "availableReplicas": 2});
        assert_eq!(shortfall(&deployment(1, status(2))), None);
        assert!(shortfall(&deployment(2, status(2))).unwrap().contains("has not seen"));
        assert!(shortfall(&deployment(1, status(3))).unwrap().contains("2 of 3"));
    }
}
