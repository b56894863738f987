//! Applies the changes that a preview has found.

use std::collections::HashSet;
use std::sync::Mutex;

use super::{Change, delete};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::{APPLY, Call, Cluster, messages};
use crate::modules::workloads::object::{Id, diff, secrets};
use crate::modules::workloads::site::ChangeLog;
use crate::modules::workloads::{object, wait};

/// Where a client-side `kubectl apply` records the manifest.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Applies the objects that differ from their manifests.
///
/// `new_namespaces` holds the namespaces that this run has created, or would have in a no-op run.
pub fn apply(
    cluster: &Cluster,
    changes: &[&Change],
    new_namespaces: &Mutex<HashSet<String>>,
    log: &mut ChangeLog,
) -> Result<()> {
    let mut needed = changes.to_vec();
    needed.retain(|change| change.is_needed());
    // Namespaces and definitions of kinds come first, because other objects need them.
    needed.sort_by_key(|change| !change.id().is(&object::PARENT_KINDS));
    let max_wait = cluster.site.max_wait;
    for change in needed {
        let id = change.id();
        if change.lacks_namespace {
            create_namespace(cluster, &id.namespace, new_namespaces, log)?;
        }
        if change.recreates {
            delete(cluster, change.live.as_slice(), Some(max_wait), log)?;
        }
        let mut applied = Vec::new();
        if !cluster.context.noop {
            applied = send(cluster, change)?;
        }
        log_change(change, log);
        if id.is(&["Namespace"]) {
            new_namespaces.locked().insert(id.name);
        } else if id.is(&["CustomResourceDefinition"]) {
            wait::until_ready(cluster, &applied, max_wait)?;
        }
    }
    Ok(())
}

/// Creates a namespace, and logs that once a run.
///
/// Every caller sends the request. Another workload may be creating the namespace at this moment,
/// and only the reply shows that it exists.
fn create_namespace(
    cluster: &Cluster,
    name: &str,
    new_namespaces: &Mutex<HashSet<String>>,
    log: &mut ChangeLog,
) -> Result<()> {
    let manifest = object::namespace(name);
    let id = Id::of(&manifest);
    if !cluster.context.noop {
        let reply = cluster.call(Call::new(["create"]).on(&[manifest]))?;
        if !reply.ok && !messages::has_reason_already_exists(&reply.err) {
            return Err(cluster.failure(&format!("create {id}"), &reply.error_text()));
        }
    }
    let is_first = new_namespaces.locked().insert(name.to_owned());
    if is_first {
        log.add("create", id, "");
    }
    Ok(())
}

/// Sends the change, and returns the object as the server then has it.
fn send(cluster: &Cluster, change: &Change) -> Result<Vec<Json>> {
    let id = change.id();
    let doing = format!("apply {id}");
    // Remove the record of a client-side apply. While it is there, kubectl takes over the fields of
    // that apply, and then drops those that the manifest lacks. No dry run shows that, and the
    // fields are not ours to drop.
    if let Some(live) = &change.live
        && live["metadata"]["annotations"][LAST_APPLIED].is_string()
        && !change.recreates
    {
        let removal = format!("{LAST_APPLIED}-");
        let call = Call::new(["annotate"]).with(id.words()).with([removal]);
        cluster.must(&doing, call)?;
    }
    // Remove a Secret's stale keys first. Once the manifest is applied, nothing shows any longer
    // that keelbolt wrote them.
    if !change.stale_keys.is_empty() {
        let patch = format!("--patch={}", secrets::removal(&change.stale_keys));
        let call = Call::new(["patch", "--type=merge"]).with(id.words());
        cluster.must(&doing, call.with([patch]))?;
    }
    let call = Call::new(APPLY).on(std::slice::from_ref(&change.manifest));
    cluster.objects(&doing, call)
}

fn log_change(change: &Change, log: &mut ChangeLog) {
    match &change.live {
        Some(live) if !change.recreates => {
            let diff = diff::of_update(live, &change.outcome, &change.manifest);
            log.add("update", change.id(), &diff);
        }
        _ => {
            let diff = diff::between(&Json::Null, &change.manifest);
            log.add("create", change.id(), &diff);
        }
    }
}
