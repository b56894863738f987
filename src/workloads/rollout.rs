//! Waiting for workloads, saying why they do not come up, and changing their size or image.

use std::time::{Duration, Instant};

use serde_json::json;

use super::Json;
use super::changes::reread;
use super::fields::{entries, items, string};
use super::kubectl::{Call, Cluster, get};
use super::object::{Id, pod_labels, pod_spec};
use super::site::Log;
use crate::error::{Error, Result};
use crate::plan::Context;

pub const FAILED: &str = "kube/rollout-failed";
pub const SCALABLE: [&str; 4] = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"];
/// A registry may stumble, but an image that cannot be pulled for this long will not come.
const PULL_PATIENCE: Duration = Duration::from_secs(60);
/// The usual grace period of a pod, and a little more.
const GRACE: u64 = 35;
/// How often a scale starts again because another got in first.
const ATTEMPTS: usize = 30;
/// How many pods, events and lines of a log explain a failure.
const SHOWN: (usize, usize, usize) = (2, 8, 15);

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

/// What its conditions find wrong. A kubelet says the same under two of them.
fn complaints(of: &Json) -> Vec<String> {
    let is_bad =
        |it: &&Json| (it["status"] == "True") == string(&it["type"]).contains("Fail") && it["message"].is_string();
    let conditions = items(&of["status"]["conditions"]).iter().filter(is_bad);
    let mut lines: Vec<String> =
        conditions.map(|it| format!("  {}: {}", string(&it["reason"]), string(&it["message"]))).collect();
    lines.dedup();
    lines
}

fn has_restarted(status: &Json) -> bool {
    status["restartCount"].as_u64() > Some(0)
}

/// Those that are not ready, or else those that have crashed: between two crashes a container counts as ready.
fn suspects<'a>(
    all: impl Iterator<Item = &'a Json>,
    is_ready: fn(&Json) -> bool,
    has_crashed: fn(&Json) -> bool,
) -> Vec<&'a Json> {
    let (ready, late): (Vec<&Json>, Vec<&Json>) = all.partition(|it| is_ready(it));
    if late.is_empty() { ready.into_iter().filter(|it| has_crashed(it)).collect() } else { late }
}

/// The object's own complaints, and the state, events and last log lines of the pods that hold it up.
fn explain(cluster: &Cluster, object: &Json, pods: &[Json]) -> String {
    let mut lines = complaints(object);
    for pod in suspects(pods.iter(), |pod| has_condition(pod, "Ready"), |pod| statuses(pod).any(has_restarted))
        .into_iter()
        .take(SHOWN.0)
    {
        let id = Id::of(pod);
        lines.push(format!("{id} is {}:", string(&pod["status"]["phase"])));
        lines.extend(complaints(pod));
        let containers = suspects(statuses(pod), |status| status["ready"] == true, has_restarted);
        for status in &containers {
            for (state, about) in entries(&status["state"]).chain(entries(&status["lastState"])) {
                let exit = about.get("exitCode").map(|code| format!(" (exit code {code})")).unwrap_or_default();
                let (name, reason, message) =
                    (string(&status["name"]), string(&about["reason"]), string(&about["message"]));
                lines.push(format!("  container {name}: {state} {reason}{exit} {message}").trim_end().to_owned());
            }
        }
        let about_it = format!("--field-selector=involvedObject.uid={}", string(&pod["metadata"]["uid"]));
        let events = get().with([id.words()[0].as_str(), "events", &about_it]);
        let late = containers.first().copied().unwrap_or(&pod["spec"]["containers"][0]);
        let has_crashed = has_restarted(late) && !late["state"]["terminated"].is_object();
        let flags = [
            format!("--container={}", string(&late["name"])),
            format!("--tail={}", SHOWN.2),
            format!("--previous={has_crashed}"),
        ];
        let Ok(replies) = cluster.calls(&[events, Call::new(["logs"]).with(id.words()).with(flags)]) else { continue };
        let events = replies[0].objects();
        lines.push("  Its events:".into());
        let last = events.iter().skip(events.len().saturating_sub(SHOWN.1));
        lines.extend(last.map(|it| format!("    {}: {}", string(&it["reason"]), string(&it["message"]))));
        let (heading, text) = if replies[1].ok {
            ("The end of its log", replies[1].out.clone())
        } else {
            ("It has no log", replies[1].why())
        };
        lines.push(format!("  {heading}:"));
        lines.extend(text.lines().map(|line| format!("    {line:.400}")));
    }
    lines.iter().map(|line| format!("\n{line}")).collect()
}

/// Sets the images of these containers, found by name.
pub fn set_images(cluster: &Cluster, object: &Json, spec: &Json) -> Result<()> {
    let patch = json!({"spec": {"template": {"spec": spec}}});
    let call = Call::new(["patch", "--field-manager=keelbolt-image"]).with(Id::of(object).words());
    cluster.must(&format!("set the image of {}", Id::of(object)), call.with([format!("--patch={patch}")])).map(drop)
}

/// After `failure`, gives the object the images that it had `before`. The plan still fails, and says what was done.
pub fn roll_back(cluster: &Cluster, before: &Json, seconds: u64, log: &mut Log, mut failure: Error) -> Error {
    let id = Id::of(before);
    let mut attempt = || -> Result<Option<String>> {
        let (now, mut patch, mut images) = (reread(cluster, before)?, json!({}), Vec::new());
        for list in ["initContainers", "containers"] {
            let has_changed = |old: &&Json| {
                items(&pod_spec(&now)[list]).iter().any(|it| it["name"] == old["name"] && it["image"] != old["image"])
            };
            let changed: Vec<&Json> = items(&pod_spec(before)[list]).iter().filter(has_changed).collect();
            images.extend(changed.iter().map(|old| string(&old["image"])));
            if !changed.is_empty() {
                patch[list] = changed.iter().map(|old| json!({"name": old["name"], "image": old["image"]})).collect();
            }
        }
        if images.is_empty() || shortfall(&now).is_none() {
            return Ok(None);
        }
        set_images(cluster, before, &patch)?;
        log.add("roll back", &id, "");
        wait(cluster, &[now], seconds).map(|()| Some(images.join(", ")))
    };
    if failure.kind == FAILED && id.is(&["Deployment", "StatefulSet", "DaemonSet"]) {
        match attempt() {
            Ok(None) => {}
            Ok(Some(images)) => failure.msg += &format!("\n{id} was rolled back to {images}, and is ready."),
            Err(error) => failure.msg += &format!("\nThe rollback of {id} did not finish: {error}"),
        }
    }
    failure
}

#[derive(Clone, Copy)]
pub enum Amount {
    To(i64),
    By(i64),
}

impl Amount {
    pub fn parse(text: &str) -> Result<Amount, String> {
        let number = text.trim().parse::<i32>().map_err(|_| format!("should be such as 5, +2 or -1, not '{text}'"))?;
        Ok(if text.trim().starts_with(['+', '-']) { Amount::By(number.into()) } else { Amount::To(number.into()) })
    }
}

/// Returns the counts before and after. The server refuses a count that was worked out from a stale one.
pub fn scale(cluster: &Cluster, object: &Json, amount: Amount, log: &mut Log) -> Result<(i64, i64)> {
    let (id, mut why) = (Id::of(object), String::new());
    for _ in 0..ATTEMPTS {
        let from = reread(cluster, object)?["spec"]["replicas"].as_i64();
        let from = from.ok_or_else(|| Error::new("kube/not-scalable", format!("{id} has no replicas")))?;
        let to = match amount {
            Amount::To(count) => count,
            Amount::By(step) => from + step,
        };
        if to < 0 {
            return Err(Error::usage(format!("{id} has {from} replicas, so it cannot lose {}", from - to)));
        } else if to == from {
            return Ok((from, to));
        }
        let counts = [format!("--current-replicas={from}"), format!("--replicas={to}")];
        let dry_run = cluster.context.noop.then_some("--dry-run=server");
        let reply = cluster.call(Call::new(["scale"]).with(id.words()).with(counts).with(dry_run))?;
        why = reply.why();
        if reply.ok {
            log.add("scale", &id, &format!("-replicas: {from}\n+replicas: {to}"));
            return Ok((from, to));
        } else if !["Expected replicas to be", "Conflict", "has been modified"].iter().any(|sign| why.contains(sign)) {
            break;
        }
    }
    Err(cluster.failure(&format!("scale {id}"), &why))
}

/// As `wait`, and then gives surplus pods their time to end. One on a dead node never does, which is no failure.
pub fn settle(cluster: &Cluster, object: &Json, seconds: u64) -> Result<()> {
    wait(cluster, std::slice::from_ref(object), seconds)?;
    let has_ended = || {
        Ok(cluster.call(pods_of(object))?.objects().iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null()))
    };
    if cluster.context.noop { Ok(()) } else { until(cluster.context, GRACE, has_ended).map(drop) }
}

#[cfg(test)]
mod tests {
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

    #[test]
    fn a_container_that_is_up_between_crashes_is_a_suspect() {
        let all =
            [(true, 0), (true, 2), (false, 0)].map(|(ready, count)| json!({"ready": ready, "restartCount": count}));
        let among = |count: usize| suspects(all[..count].iter(), |it| it["ready"] == true, has_restarted);
        assert_eq!([among(1), among(2), among(3)], [vec![], vec![&all[1]], vec![&all[2]]]);
    }

    #[test]
    fn a_complaint_is_made_once() {
        let condition =
            |kind| json!({"type": kind, "status": "False", "reason": "ContainersNotReady", "message": "web"});
        let pod = json!({"status": {"conditions": [condition("Ready"), condition("ContainersReady")]}});
        assert_eq!(complaints(&pod), ["  ContainersNotReady: web"]);
    }
}
