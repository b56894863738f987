//! Reads from an object's status whether it is ready.

use super::{Id, SCALABLE, pod_spec};
use crate::base::text::plural;
use crate::modules::workloads::json::{Json, items, string};

/// The controllers that never update a running pod.
pub const PLAIN_CONTROLLERS: [&str; 2] = ["ReplicationController", "ReplicaSet"];

/// Whether objects of this kind become ready some time after they are applied.
pub fn has_readiness(id: &Id) -> bool {
    id.is(&SCALABLE) || id.is(&["DaemonSet", "Pod", "Job", "CustomResourceDefinition"])
}

pub fn has_condition(object: &Json, name: &str) -> bool {
    items(&object["status"]["conditions"])
        .iter()
        .any(|it| it["type"] == name && it["status"] == "True")
}

/// Whether the object's controller has seen its latest spec.
pub fn is_observed(object: &Json) -> bool {
    let observed = object["status"]["observedGeneration"].as_u64().unwrap_or(0);
    observed >= object["metadata"]["generation"].as_u64().unwrap_or(0)
}

/// How many of a StatefulSet's pods keep their revision.
pub fn partition(object: &Json) -> u64 {
    object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_u64()
        .unwrap_or(0)
}

pub fn has_missed_deadline(object: &Json) -> bool {
    let conditions = items(&object["status"]["conditions"]);
    is_observed(object)
        && conditions
            .iter()
            .any(|it| it["reason"] == "ProgressDeadlineExceeded")
}

/// Why pods keep an earlier template although the object counts as ready.
pub fn why_held_back(object: &Json) -> Option<String> {
    let id = Id::of(object);
    if id.is(&["Deployment"]) && object["spec"]["paused"] == true {
        return Some(format!("{id} is paused, so its pods are not updated."));
    }
    let (all_field, updated_field) = match id.kind.as_str() {
        "StatefulSet" => ("replicas", "updatedReplicas"),
        "DaemonSet" => ("currentNumberScheduled", "updatedNumberScheduled"),
        _ => return None,
    };
    let all = object["status"][all_field].as_u64()?;
    let outdated = all.saturating_sub(count(object, updated_field));
    if outdated == 0 {
        return None;
    }
    let pods = plural(outdated as usize, "pod");
    Some(format!(
        "{id} has {pods} of an earlier template, which its updateStrategy leaves running."
    ))
}

/// A number in the object's status. The server leaves out those that are 0.
fn count(object: &Json, field: &str) -> u64 {
    object["status"][field].as_u64().unwrap_or(0)
}

/// Why an object is not ready. It is `None` for one that is ready, paused, or of a kind that has no
/// such state.
pub fn why_not_ready(object: &Json) -> Option<String> {
    let id = Id::of(object);
    let spec = &object["spec"];
    if !id.is_built_in() || spec["paused"] == true || spec["suspend"] == true {
        return None;
    }
    let has_succeeded = object["status"]["phase"] == "Succeeded";
    match id.kind.as_str() {
        "Deployment" => why_pods_lag(object, "availableReplicas", "updatedReplicas", "replicas"),
        "StatefulSet" => why_pods_lag(object, "readyReplicas", "updatedReplicas", "replicas"),
        "ReplicaSet" | "ReplicationController" => {
            why_pods_lag(object, "readyReplicas", "replicas", "replicas")
        }
        "DaemonSet" => why_pods_lag(
            object,
            "numberAvailable",
            "updatedNumberScheduled",
            "currentNumberScheduled",
        ),
        "Pod" if !has_condition(object, "Ready") && !has_succeeded => {
            Some("it is not ready".to_owned())
        }
        "Job" if !has_condition(object, "Complete") => Some("it has not completed".to_owned()),
        "CustomResourceDefinition" if !has_condition(object, "Established") => {
            Some("it is not established".to_owned())
        }
        _ => None,
    }
}

/// Compares a controller's counts of pods with its spec. Each kind has its own names for the three
/// counts.
fn why_pods_lag(
    object: &Json,
    ready_field: &str,
    updated_field: &str,
    all_field: &str,
) -> Option<String> {
    if !is_observed(object) {
        return Some("its controller has not seen the change".to_owned());
    }
    let wanted = if Id::of(object).is(&["DaemonSet"]) {
        count(object, "desiredNumberScheduled")
    } else {
        object["spec"]["replicas"].as_u64().unwrap_or(1)
    };
    let to_update = if object["spec"]["updateStrategy"]["type"] == "OnDelete" {
        0
    } else {
        wanted.saturating_sub(partition(object))
    };
    let ready = count(object, ready_field);
    let updated = count(object, updated_field);
    let all = count(object, all_field);
    if ready == wanted && all == wanted && updated >= to_update {
        return None;
    }
    Some(format!(
        "{wanted} pods are wanted; {updated} are up to date, and {ready} of {all} are ready"
    ))
}

/// Counts a plain controller's ready pods themselves.
///
/// Deleting a pod does not change its controller's generation, so the controller's status may still
/// count that pod.
pub fn unready_pods(object: &Json, pods: &[Json]) -> Option<String> {
    if !Id::of(object).is(&PLAIN_CONTROLLERS) {
        return None;
    }
    let wanted = object["spec"]["replicas"].as_u64().unwrap_or(1);
    let ready_pods = pods.iter().filter(|pod| has_condition(pod, "Ready"));
    let ready = ready_pods.count() as u64;
    if ready >= wanted {
        return None;
    }
    Some(format!("{wanted} pods are wanted, and {ready} are ready"))
}

/// The init containers and the containers of a pod's spec.
pub fn containers(spec: &Json) -> impl Iterator<Item = &Json> {
    items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]))
}

/// The statuses of a pod's init containers and containers.
pub fn container_statuses(pod: &Json) -> impl Iterator<Item = &Json> {
    items(&pod["status"]["initContainerStatuses"])
        .iter()
        .chain(items(&pod["status"]["containerStatuses"]))
}

/// Whether a pod cannot pull an image that the object wants now. An image of an earlier template
/// does not count.
pub fn lacks_image(pod: &Json, object: &Json) -> bool {
    let image = |spec: &Json, status: &Json| {
        containers(spec)
            .find(|it| it["name"] == status["name"])
            .map(|it| it["image"].clone())
    };
    container_statuses(pod).any(|status| {
        string(&status["state"]["waiting"]["reason"]).contains("Image")
            && image(&pod["spec"], status) == image(pod_spec(object), status)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn deployment(generation: u64, status: Json) -> Json {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"generation": generation},
            "spec": {"replicas": 2},
            "status": status,
        })
    }

    #[test]
    fn a_deployment_is_ready_only_once_its_newest_generation_has_replaced_every_pod() {
        let status = |all: u64| {
            json!({
                "observedGeneration": 1,
                "replicas": all,
                "updatedReplicas": 2,
                "availableReplicas": 2,
            })
        };
        assert_eq!(why_not_ready(&deployment(1, status(2))), None);
        assert!(
            why_not_ready(&deployment(2, status(2)))
                .unwrap()
                .contains("has not seen")
        );
        assert!(
            why_not_ready(&deployment(1, status(3)))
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
        assert!(why_not_ready(&set(0)).unwrap().contains("0 are up to date"));
        assert_eq!(why_not_ready(&set(1)), None);
        assert!(
            why_held_back(&set(1))
                .unwrap()
                .contains("2 pods of an earlier template")
        );
        assert_eq!(why_held_back(&set(3)), None);
    }
}
