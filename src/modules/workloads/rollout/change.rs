//! Changing a running workload's size or images.

use serde_json::json;

use super::{FAILED, SCALABLE, pods_of, replace, shortfall, until, wait};
use crate::base::error::{Error, Result};
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::Json;
use crate::modules::workloads::changes::reread;
use crate::modules::workloads::fields::{items, string};
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::object::{Id, pod_spec};
use crate::modules::workloads::site::Log;

/// The usual grace period of a pod, and a little more.
const GRACE: u64 = 35;
/// How often a scale starts again because another got in first.
const ATTEMPTS: usize = 30;

/// Sets the images of these containers, found by name.
pub fn set_images(cluster: &Cluster, object: &Json, spec: &Json) -> Result<()> {
    let patch = json!({"spec": {"template": {"spec": spec}}});
    let call = Call::new(["patch", "--field-manager=keelbolt-image"]).with(Id::of(object).words());
    cluster
        .must(
            &format!("set the image of {}", Id::of(object)),
            call.with([format!("--patch={patch}")]),
        )
        .map(drop)
}

/// After `failure`, gives the object the images that it had `before`. The plan still fails, and says what was done.
pub fn roll_back(
    cluster: &Cluster,
    before: &Json,
    seconds: u64,
    log: &mut Log,
    mut failure: Error,
) -> Error {
    let id = Id::of(before);
    let mut attempt = || -> Result<Option<String>> {
        let (now, mut patch, mut images) = (reread(cluster, before)?, json!({}), Vec::new());
        for list in ["initContainers", "containers"] {
            let has_changed = |old: &&Json| {
                items(&pod_spec(&now)[list])
                    .iter()
                    .any(|it| it["name"] == old["name"] && it["image"] != old["image"])
            };
            let changed: Vec<&Json> = items(&pod_spec(before)[list])
                .iter()
                .filter(has_changed)
                .collect();
            images.extend(changed.iter().map(|old| string(&old["image"])));
            if !changed.is_empty() {
                patch[list] = changed
                    .iter()
                    .map(|old| json!({"name": old["name"], "image": old["image"]}))
                    .collect();
            }
        }
        if images.is_empty() || shortfall(&now).is_none() {
            return Ok(None);
        }
        set_images(cluster, before, &patch)?;
        log.add("roll back", &id, "");
        let restored = reread(cluster, before)?;
        let outdated = replace::outdated_pods(cluster, &restored, &restored)?;
        replace::replace_pods(cluster, &restored, &outdated, seconds, log)?;
        replace::replace_stuck_pods(cluster, &restored, seconds, log)?;
        wait(cluster, &[restored], seconds).map(|()| Some(images.join(", ")))
    };
    if failure.kind == FAILED && (id.is(&SCALABLE) || id.is(&["DaemonSet"])) {
        match attempt() {
            Ok(None) => {}
            Ok(Some(images)) => {
                failure.msg += &format!("\n{id} was rolled back to {images}, and is ready.")
            }
            Err(error) => failure.msg += &format!("\nThe rollback of {id} did not finish: {error}"),
        }
    }
    failure
}

/// Returns the counts before and after. The server refuses a count that was worked out from a stale one.
pub fn scale(cluster: &Cluster, object: &Json, amount: Size, log: &mut Log) -> Result<(i64, i64)> {
    let (id, mut why) = (Id::of(object), String::new());
    for _ in 0..ATTEMPTS {
        let from = reread(cluster, object)?["spec"]["replicas"].as_i64();
        let from =
            from.ok_or_else(|| Error::new("kube/not-scalable", format!("{id} has no replicas")))?;
        let to = amount.after(from);
        if to < 0 {
            return Err(Error::usage(format!(
                "{id} has {from} replicas, so it cannot lose {}",
                from - to
            )));
        } else if to == from {
            return Ok((from, to));
        }
        let counts = [
            format!("--current-replicas={from}"),
            format!("--replicas={to}"),
        ];
        let dry_run = cluster.context.noop.then_some("--dry-run=server");
        let reply = cluster.call(
            Call::new(["scale"])
                .with(id.words())
                .with(counts)
                .with(dry_run),
        )?;
        why = reply.why();
        if reply.ok {
            log.add("scale", &id, &format!("-replicas: {from}\n+replicas: {to}"));
            return Ok((from, to));
        } else if !["Expected replicas to be", "Conflict", "has been modified"]
            .iter()
            .any(|sign| why.contains(sign))
        {
            break;
        }
    }
    Err(cluster.failure(&format!("scale {id}"), &why))
}

/// As `wait`, and then gives surplus pods their time to end. One on a dead node never does, which is no failure.
pub fn settle(cluster: &Cluster, object: &Json, seconds: u64) -> Result<()> {
    wait(cluster, std::slice::from_ref(object), seconds)?;
    let has_ended = || {
        Ok(cluster
            .call(pods_of(object))?
            .objects()
            .iter()
            .all(|pod| pod["metadata"]["deletionTimestamp"].is_null()))
    };
    if cluster.context.noop {
        Ok(())
    } else {
        until(cluster.context, GRACE, has_ended).map(drop)
    }
}
