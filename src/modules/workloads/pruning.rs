//! What stays although it has left the data, because deleting it would destroy more than the object itself.

use std::collections::HashSet;

use super::Json;
use super::fields::{items, string};
use super::kubectl::{Call, Cluster, get};
use super::object::{self, Id};
use crate::base::error::Result;
use crate::base::text::list;

/// The objects of `leaving` that may be deleted. Each other one gets a note that says why it stays.
/// `manifests` is all that the data declares, some of which may not exist yet.
pub fn deletable(cluster: &Cluster, leaving: Vec<Json>, manifests: &[Json]) -> Result<Vec<Json>> {
    let (containers, others): (Vec<Json>, Vec<Json>) = leaving
        .into_iter()
        .partition(|it| Id::of(it).is(&["Namespace", "CustomResourceDefinition"]));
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
    for container in containers {
        match reason_to_keep(cluster, &container, &deletable, manifests)? {
            Some(reason) => cluster
                .site
                .note(format!("{} stays: {reason}.", Id::of(&container))),
            None => deletable.push(container),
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

/// Deleting a Namespace or a CRD deletes every object in it or of its kind, whoever made that object.
fn reason_to_keep(
    cluster: &Cluster,
    container: &Json,
    deleted: &[Json],
    manifests: &[Json],
) -> Result<Option<String>> {
    let declared: Vec<Id> = manifests
        .iter()
        .filter(|it| contains(container, it))
        .map(Id::of)
        .collect();
    if !declared.is_empty() {
        return Ok(Some(format!("the data still declares {}", list(declared))));
    }
    let contents = match contents(cluster, container)? {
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

fn contains(container: &Json, object: &Json) -> bool {
    let id = Id::of(container);
    if id.is(&["Namespace"]) {
        return Id::of(object).namespace == id.name;
    }
    let group = format!("{}/", string(&container["spec"]["group"]));
    container["spec"]["names"]["kind"] == object["kind"]
        && string(&object["apiVersion"]).starts_with(&group)
}

/// Every object in a Namespace, or of a CRD's kind. A list that may be partial gives kubectl's complaint instead.
fn contents(cluster: &Cluster, container: &Json) -> Result<Result<Vec<Json>, String>> {
    let id = Id::of(container);
    let search = if id.is(&["Namespace"]) {
        let kinds = cluster.call(Call::new([
            "api-resources",
            "--verbs=list,delete",
            "--namespaced=true",
            "--output=name",
        ]))?;
        if !kinds.ok {
            return Ok(Err(kinds.why()));
        }
        get().with([kinds.kinds(), format!("--namespace={}", id.name)])
    } else {
        get().with([id.name.as_str(), "--all-namespaces"])
    };
    let reply = cluster.call(search)?;
    if reply.ok {
        Ok(Ok(reply.objects()))
    } else {
        Ok(Err(reply.why()))
    }
}

/// The contents that would still be there once `deleted` and their dependants have gone.
fn remaining(contents: &[Json], deleted: &[Json]) -> Vec<Id> {
    let uid = |object: &Json| string(&object["metadata"]["uid"]).to_owned();
    let deleted_uids: HashSet<String> = deleted.iter().map(uid).collect();
    let listed_uids: HashSet<String> = contents.iter().map(uid).collect();
    let mut remaining = Vec::new();
    for object in contents {
        // A dependant shares the fate of its owner, which is judged in its own turn.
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

/// Whether Kubernetes made the object by itself: for every namespace, or for a Service among `contents`.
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
