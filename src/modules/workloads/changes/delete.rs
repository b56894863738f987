//! Deletes objects.

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::workloads::json::{Json, items, string};
use crate::modules::workloads::kubectl::{Call, Cluster, GET, messages};
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::ChangeLog;
use crate::modules::workloads::{object, wait};

const DELETE: [&str; 4] = [
    "delete",
    "--cascade=foreground",
    "--wait=false",
    "--ignore-not-found",
];

/// Deletes these objects of the server's. With a timeout, it waits until they and their pods have
/// gone.
pub fn delete(
    cluster: &Cluster,
    objects: &[Json],
    timeout: Option<u64>,
    log: &mut ChangeLog,
) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    let mut references: Vec<Json> = objects.iter().map(object::reference).collect();
    references.sort_by_key(deletion_rank);
    if !cluster.context.noop {
        let doing = format!("delete {}", list(references.iter().map(Id::of)));
        cluster.must(&doing, Call::new(DELETE).on(&references))?;
    }
    for reference in &references {
        log.add("delete", Id::of(reference), "");
    }
    if cluster.context.noop {
        return Ok(());
    }
    let Some(seconds) = timeout else {
        return Ok(());
    };

    let mut remaining = Vec::new();
    let are_gone = wait::until(cluster.context, seconds, || {
        remaining = still_there(cluster, &references, objects)?;
        Ok(remaining.is_empty())
    })?;
    if are_gone {
        Ok(())
    } else {
        Err(timeout_error(&remaining, seconds))
    }
}

/// Services go first, so that traffic stops. What holds other objects goes last.
fn deletion_rank(object: &Json) -> u8 {
    let id = Id::of(object);
    if id.is(&["Service"]) {
        0
    } else if id.is(&object::PARENT_KINDS) {
        2
    } else {
        1
    }
}

/// The `deleted` objects that the server still has. A new object of the same name does not count.
fn still_there(cluster: &Cluster, references: &[Json], deleted: &[Json]) -> Result<Vec<Json>> {
    let mut remaining = Vec::new();
    for reply in cluster.each(&GET, references)? {
        match reply {
            Ok(Some(live)) => {
                let uid = &live["metadata"]["uid"];
                if deleted.iter().any(|old| old["metadata"]["uid"] == *uid) {
                    remaining.push(live);
                }
            }
            Ok(None) => {}
            // The definition of the kind was deleted too.
            Err(why) if messages::is_kind_gone(&why) => {}
            Err(why) => return Err(cluster.failure("read from the cluster", &why)),
        }
    }
    Ok(remaining)
}

/// Names each remaining object with the finalizers that hold it.
fn timeout_error(remaining: &[Json], seconds: u64) -> Error {
    let mut message = format!("gave up waiting for the deletion (max_wait is {seconds} s):");
    for object in remaining {
        let in_metadata = items(&object["metadata"]["finalizers"]);
        let in_spec = items(&object["spec"]["finalizers"]);
        let finalizers = list(in_metadata.iter().chain(in_spec).map(string));
        message.push_str(&format!("\n{} waits for: {finalizers}", Id::of(object)));
    }
    Error::new("kube/timeout", message)
}
