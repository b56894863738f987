//! Sets a running workload's images, and puts the old ones back after a failed rollout.

use serde_json::json;

use super::replace;
use crate::base::error::{Error, Result};
use crate::modules::workloads::error_kind::ErrorKind;
use crate::modules::workloads::json::{Json, items, string};
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::object::{Id, SCALABLE, pod_spec, status};
use crate::modules::workloads::site::ChangeLog;
use crate::modules::workloads::wait;

/// Sets the images of the containers that `spec` names. `spec` is a part of a pod's spec.
pub fn set_images(cluster: &Cluster, object: &Json, spec: &Json) -> Result<()> {
    let id = Id::of(object);
    let patch = json!({"spec": {"template": {"spec": spec}}});
    let call = Call::new(["patch", "--field-manager=keelbolt-image"])
        .with(id.words())
        .with([format!("--patch={patch}")]);
    cluster.must(&format!("set the image of {id}"), call)?;
    Ok(())
}

/// After a failed rollout, gives the object the images that it had `before`. Returns the failure,
/// with what was done about it.
pub fn roll_back(
    cluster: &Cluster,
    before: &Json,
    seconds: u64,
    log: &mut ChangeLog,
    mut failure: Error,
) -> Error {
    let id = Id::of(before);
    let can_roll_back = id.is(&SCALABLE) || id.is(&["DaemonSet"]);
    if !ErrorKind::RolloutFailed.matches(&failure) || !can_roll_back {
        return failure;
    }
    let outcome = match restore_images(cluster, before, seconds, log) {
        Ok(None) => return failure,
        Ok(Some(images)) => format!("\n{id} was rolled back to {images}, and is ready."),
        Err(error) => format!("\nThe rollback of {id} did not finish: {error}"),
    };
    failure.msg.push_str(&outcome);
    failure
}

/// Returns the images that were put back. It does nothing if no image has changed, or if the object
/// is ready.
fn restore_images(
    cluster: &Cluster,
    before: &Json,
    seconds: u64,
    log: &mut ChangeLog,
) -> Result<Option<String>> {
    let now = cluster.reread(before)?;
    let mut patch = json!({});
    let mut images = Vec::new();
    for key in ["initContainers", "containers"] {
        let mut to_restore = Vec::new();
        for old in items(&pod_spec(before)[key]) {
            let has_other_image =
                |new: &Json| new["name"] == old["name"] && new["image"] != old["image"];
            if items(&pod_spec(&now)[key]).iter().any(has_other_image) {
                images.push(string(&old["image"]));
                to_restore.push(json!({"name": old["name"], "image": old["image"]}));
            }
        }
        if !to_restore.is_empty() {
            patch[key] = to_restore.into();
        }
    }
    if images.is_empty() || status::why_not_ready(&now).is_none() {
        return Ok(None);
    }

    set_images(cluster, before, &patch)?;
    log.add("roll back", Id::of(before), "");
    let restored = cluster.reread(before)?;
    let outdated = replace::outdated_pods(cluster, &restored, &restored)?;
    replace::replace_pods(cluster, &restored, &outdated, seconds, log)?;
    replace::replace_stuck_pods(cluster, &restored, seconds, log)?;
    wait::until_ready(cluster, &[restored], seconds)?;
    Ok(Some(images.join(", ")))
}
