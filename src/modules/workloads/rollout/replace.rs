//! Replaces the pods that their controller would leave as they are.
//!
//! A ReplicationController or a ReplicaSet never updates a running pod. A StatefulSet waits for
//! ever for a broken pod of an earlier revision, even after its template has been mended.

use crate::base::error::{Error, Result};
use crate::modules::workloads::error_kind::ErrorKind;
use crate::modules::workloads::json::{Json, entries, items, string};
use crate::modules::workloads::kubectl::{Cluster, pods_of};
use crate::modules::workloads::object::status::{
    container_statuses, containers, has_condition, is_observed,
};
use crate::modules::workloads::object::{Id, pod_spec, status};
use crate::modules::workloads::site::ChangeLog;
use crate::modules::workloads::{changes, object, wait};

/// The pods that an object of the server's controls, except those that are terminating.
fn own_pods(cluster: &Cluster, object: &Json) -> Result<Vec<Json>> {
    let doing = format!("list the pods of {}", Id::of(object));
    let mut pods = cluster.objects(&doing, pods_of(object))?;
    let uid = &object["metadata"]["uid"];
    pods.retain(|pod| {
        let owners = items(&pod["metadata"]["ownerReferences"]);
        owners.iter().any(|owner| owner["uid"] == *uid) && !object::is_terminating(pod)
    });
    Ok(pods)
}

/// The pods of a plain controller that were not made from the template of `wanted`, with the broken
/// ones first.
pub fn outdated_pods(cluster: &Cluster, live: &Json, wanted: &Json) -> Result<Vec<Json>> {
    if !Id::of(live).is(&status::PLAIN_CONTROLLERS) {
        return Ok(Vec::new());
    }
    let mut pods = own_pods(cluster, live)?;
    if live["spec"]["template"] == wanted["spec"]["template"] {
        // An earlier run may have changed the template, and then stopped.
        pods.retain(|pod| !runs_template(pod, wanted));
    }
    pods.sort_by_key(|pod| has_condition(pod, "Ready"));
    Ok(pods)
}

/// Whether a pod includes all that its controller's template says. It need not be equal, because
/// admission may add to a pod, or point its image at a mirror.
fn runs_template(pod: &Json, controller: &Json) -> bool {
    containers(pod_spec(controller)).all(|wanted| {
        let Some(running) = containers(&pod["spec"]).find(|it| it["name"] == wanted["name"]) else {
            return false;
        };
        let has_settings = ["command", "args", "env", "envFrom"]
            .iter()
            .all(|key| includes(&running[key], &wanted[key]));
        has_settings && is_same_image(string(&running["image"]), string(&wanted["image"]))
    })
}

fn is_same_image(running: &str, wanted: &str) -> bool {
    let running = running.rsplit('/').next().unwrap_or_default();
    let wanted = wanted.rsplit('/').next().unwrap_or_default();
    running == wanted || running.starts_with(&format!("{wanted}@"))
}

fn includes(whole: &Json, part: &Json) -> bool {
    match part {
        Json::Null => true,
        Json::Array(list) => list
            .iter()
            .all(|item| items(whole).iter().any(|other| includes(other, item))),
        Json::Object(_) => entries(part).all(|(key, member)| includes(&whole[key], member)),
        _ => whole == part,
    }
}

/// Deletes a plain controller's pods one at a time, each only once the replacement of the one
/// before is ready.
pub fn replace_pods(
    cluster: &Cluster,
    controller: &Json,
    pods: &[Json],
    seconds: u64,
    log: &mut ChangeLog,
) -> Result<()> {
    for (position, pod) in pods.iter().enumerate() {
        delete_pod(cluster, pod, seconds, log)?;
        // A broken pod serves nobody, and would keep the controller from ever being ready.
        let next_is_broken = pods
            .get(position + 1)
            .is_some_and(|next| !has_condition(next, "Ready"));
        if cluster.context.noop || next_is_broken {
            continue;
        }
        wait::until_ready(cluster, std::slice::from_ref(controller), seconds)?;
    }
    Ok(())
}

fn delete_pod(cluster: &Cluster, pod: &Json, seconds: u64, log: &mut ChangeLog) -> Result<()> {
    // The user is told of a replacement, and not of a deletion.
    let mut unreported = ChangeLog::default();
    let pods = std::slice::from_ref(pod);
    if let Err(error) = changes::delete(cluster, pods, Some(seconds), &mut unreported) {
        return Err(error.with_kind(ErrorKind::RolloutFailed.name()));
    }
    log.add("replace", Id::of(pod), "");
    Ok(())
}

/// Deletes the pods that hold up a StatefulSet's rollout.
pub fn replace_stuck_pods(
    cluster: &Cluster,
    set: &Json,
    seconds: u64,
    log: &mut ChangeLog,
) -> Result<()> {
    if !Id::of(set).is(&["StatefulSet"])
        || set["spec"]["updateStrategy"]["type"] == "OnDelete"
        || cluster.context.noop
    {
        return Ok(());
    }
    // Until the controller has seen the new template, it would make the broken pod again.
    let mut live = Json::Null;
    let is_seen = wait::until(cluster.context, seconds, || {
        live = cluster.reread(set)?;
        Ok(is_observed(&live))
    })?;
    if !is_seen {
        let problem = format!(
            "{}: its controller has not seen the change (max_wait is {seconds} s)",
            Id::of(set)
        );
        return Err(Error::new(ErrorKind::RolloutFailed.name(), problem));
    }
    for pod in own_pods(cluster, &live)? {
        if is_stuck(&pod, &live) {
            delete_pod(cluster, &pod, seconds, log)?;
        }
    }
    Ok(())
}

fn is_stuck(pod: &Json, set: &Json) -> bool {
    let revision = &pod["metadata"]["labels"]["controller-revision-hash"];
    let ordinal: Option<u64> = string(&pod["metadata"]["name"])
        .rsplit('-')
        .next()
        .and_then(|it| it.parse().ok());
    let first_ordinal = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let is_held_back = ordinal < Some(first_ordinal + status::partition(set));
    if has_condition(pod, "Ready") || *revision == set["status"]["updateRevision"] || is_held_back {
        return false;
    }
    // A pod of the last revision that worked may only be slow to start, as a database that recovers
    // is.
    let is_failing = container_statuses(pod).any(|status| {
        let reason = string(&status["state"]["waiting"]["reason"]);
        !["", "ContainerCreating", "PodInitializing"].contains(&reason)
    });
    *revision != set["status"]["currentRevision"] || is_failing
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_admission_changed_still_runs_its_template() {
        let container =
            json!({"name": "a", "image": "team/a:1", "env": [{"name": "A", "value": "1"}]});
        let controller = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let rows = [
            ("mirror.example/team/a:1@sha256:00", "1", true),
            ("team/a:1", "2", false),
            ("team/a:11", "1", false),
        ];
        for (image, value, expected) in rows {
            let env = json!([{"name": "INJECTED", "value": "x"}, {"name": "A", "value": value}]);
            let pod = json!({"spec": {"containers": [
                {"name": "proxy"},
                {"name": "a", "image": image, "env": env},
            ]}});
            assert_eq!(
                runs_template(&pod, &controller),
                expected,
                "{image} with A={value}"
            );
        }
    }

    #[test]
    fn only_a_broken_pod_of_an_earlier_revision_is_stuck() {
        let set = json!({
            "spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}},
            "status": {"currentRevision": "old", "updateRevision": "new"},
        });
        let rows = [
            ("db-1", "abandoned", "", true),
            ("db-1", "old", "CrashLoopBackOff", true),
            ("db-1", "old", "ContainerCreating", false),
            ("db-1", "new", "ErrImagePull", false),
            ("db-0", "old", "CrashLoopBackOff", false),
        ];
        for (name, revision, reason, expected) in rows {
            let pod = json!({
                "metadata": {"name": name, "labels": {"controller-revision-hash": revision}},
                "status": {"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]},
            });
            assert_eq!(
                is_stuck(&pod, &set),
                expected,
                "{name} of {revision}, {reason}"
            );
        }
    }
}
