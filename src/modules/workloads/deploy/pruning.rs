//! Keeps the objects that have left the data, but whose deletion would destroy more than the object
//! itself.
//!
//! A parent is a Namespace or a CRD. Deleting one deletes every object in it or of its kind,
//! whoever made that object.

use std::collections::HashSet;

use crate::base::error::Result;
use crate::base::text::list;
use crate::modules::workloads::json::{Json, items, string};
use crate::modules::workloads::kubectl::{Call, Cluster, get};
use crate::modules::workloads::object;
use crate::modules::workloads::object::Id;

/// The objects of `leaving` that may be deleted. Each other one gets a note that says why it stays.
/// `manifests` is all that the data declares, some of which may not exist yet.
pub fn deletable(cluster: &Cluster, leaving: Vec<Json>, manifests: &[Json]) -> Result<Vec<Json>> {
    let (parents, others): (Vec<Json>, Vec<Json>) = leaving
        .into_iter()
        .partition(|it| Id::of(it).is(&object::PARENT_KINDS));
    let mut deletable = Vec::new();
    for object in others {
        match stored_data(&object) {
            Some(reason) if !cluster.site.is_set("delete_volumes") => {
                cluster.site.note(format!(
                    "{} stays: {reason}. delete_volumes=true deletes it.",
                    Id::of(&object)
                ));
            }
            _ => deletable.push(object),
        }
    }
    for parent in parents {
        match reason_to_keep(cluster, &parent, &deletable, manifests)? {
            Some(reason) => {
                let note = format!("{} stays: {reason}.", Id::of(&parent));
                cluster.site.note(note);
            }
            None => deletable.push(parent),
        }
    }
    Ok(deletable)
}

/// Why deleting the object could delete the data on a volume.
fn stored_data(object: &Json) -> Option<&'static str> {
    let id = Id::of(object);
    if id.is(&[
        "PersistentVolumeClaim",
        "PersistentVolume",
        "VolumeSnapshot",
        "VolumeSnapshotContent",
    ]) {
        return Some("it may hold data");
    }
    if id.is(&["StatefulSet"])
        && object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
    {
        return Some("its volume claims would be deleted with it");
    }
    None
}

/// Why a parent has to stay although the objects in `deleted` go.
fn reason_to_keep(
    cluster: &Cluster,
    parent: &Json,
    deleted: &[Json],
    manifests: &[Json],
) -> Result<Option<String>> {
    let declared: Vec<Id> = manifests
        .iter()
        .filter(|it| contains(parent, it))
        .map(Id::of)
        .collect();
    if !declared.is_empty() {
        return Ok(Some(format!("the data still declares {}", list(declared))));
    }
    let contents = match contents(cluster, parent)? {
        Ok(contents) => contents,
        Err(why) => return Ok(Some(format!("its contents cannot be listed: {why}"))),
    };
    let remaining = remaining(&contents, deleted);
    if remaining.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "deleting it would delete {}",
        list(remaining)
    )))
}

/// Whether the object is in this Namespace, or of this CRD's kind.
fn contains(parent: &Json, object: &Json) -> bool {
    let id = Id::of(parent);
    if id.is(&["Namespace"]) {
        return Id::of(object).namespace == id.name;
    }
    let group = format!("{}/", string(&parent["spec"]["group"]));
    parent["spec"]["names"]["kind"] == object["kind"]
        && string(&object["apiVersion"]).starts_with(&group)
}

/// Every object in a Namespace, or of a CRD's kind. If the list may be partial, the inner result is
/// kubectl's error.
fn contents(cluster: &Cluster, parent: &Json) -> Result<Result<Vec<Json>, String>> {
    let id = Id::of(parent);
    let search = if id.is(&["Namespace"]) {
        let kinds = cluster.call(Call::new([
            "api-resources",
            "--verbs=list,delete",
            "--namespaced=true",
            "--output=name",
        ]))?;
        if !kinds.ok {
            return Ok(Err(kinds.error_text()));
        }
        get().with([kinds.kinds(), format!("--namespace={}", id.name)])
    } else {
        get().with([id.name.as_str(), "--all-namespaces"])
    };
    let reply = cluster.call(search)?;
    if reply.ok {
        Ok(Ok(reply.objects()))
    } else {
        Ok(Err(reply.error_text()))
    }
}

/// The contents that would still be there once `deleted` and their dependants have gone.
fn remaining(contents: &[Json], deleted: &[Json]) -> Vec<Id> {
    let uid = |object: &Json| string(&object["metadata"]["uid"]).to_owned();
    let deleted_uids: HashSet<String> = deleted.iter().map(uid).collect();
    let listed_uids: HashSet<String> = contents.iter().map(uid).collect();
    let mut remaining = Vec::new();
    for object in contents {
        // A dependant is deleted with its owner, and the owner is judged in its own turn.
        let owners = items(&object["metadata"]["ownerReferences"]);
        let is_judged = |owner: &Json| {
            let owner_uid = string(&owner["uid"]);
            listed_uids.contains(owner_uid) || deleted_uids.contains(owner_uid)
        };
        let is_dependant = !owners.is_empty() && owners.iter().all(is_judged);
        let goes = deleted_uids.contains(&uid(object)) || object::is_terminating(object);
        if !goes && !is_dependant && !is_automatic(object, contents) {
            remaining.push(Id::of(object));
        }
    }
    remaining
}

/// Whether Kubernetes made the object by itself: for every namespace, or for a Service among
/// `contents`.
fn is_automatic(object: &Json, contents: &[Json]) -> bool {
    let id = Id::of(object);
    if id.is(&["Endpoints"]) {
        return contents
            .iter()
            .map(Id::of)
            .any(|other| other.is(&["Service"]) && other.name == id.name);
    }
    (id.is(&["ServiceAccount"]) && id.name == "default")
        || (id.is(&["ConfigMap"]) && id.name == "kube-root-ca.crt")
}
