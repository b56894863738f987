//! Finds out what an apply would change, and changes nothing.

use std::collections::BTreeSet;

use serde_json::json;

use super::Change;
use crate::base::error::{Error, Result};
use crate::modules::workloads::json::{Json, merge_patch};
use crate::modules::workloads::kubectl::{APPLY, Call, Cluster, GET, ObjectReply, messages};
use crate::modules::workloads::object;
use crate::modules::workloads::object::{BY_HAND, Id, Owner, SCALABLE, node_ports, secrets};

/// What the server says of one manifest.
struct Trial<'a> {
    manifest: &'a Json,
    live: ObjectReply,
    dry_run: ObjectReply,
    /// Whether the manifest was tried as a new object in the namespace `default`. Nothing can be
    /// tried in a namespace that does not exist yet.
    is_moved: bool,
}

/// Tries every manifest in a server-side dry run, and fails with all that the server or ownership
/// forbids.
///
/// `to_delete` holds the objects that this run will delete, which may free a node port.
pub fn preview(cluster: &Cluster, manifests: &[Json], to_delete: &[Json]) -> Result<Vec<Change>> {
    let mut manifests = manifests.to_vec();
    for manifest in &mut manifests {
        secrets::encode_string_data(manifest);
    }
    let mut changes = Vec::new();
    let mut problems = Vec::new();
    for trial in try_all(cluster, &manifests)? {
        let manifest = trial.manifest;
        let mut recreates = false;
        let mut is_excused = false;
        if let Err(why) = &trial.dry_run {
            recreates = is_changed_job(cluster, manifest, why)?;
            is_excused = recreates
                || (trial.is_moved && messages::already_exists(why))
                || is_premature(why, manifest, &manifests, to_delete);
        }
        let (live, mut outcome) = match (trial.live, trial.dry_run) {
            (Ok(live), Ok(outcome)) => (live, outcome.unwrap_or_else(|| manifest.clone())),
            (live, Err(_)) if is_excused => (live.unwrap_or_default(), manifest.clone()),
            (_, Err(why)) | (Err(why), _) => {
                let failure = cluster.failure(&format!("apply {}", Id::of(manifest)), &why);
                problems.push(failure.with_kind("kube/rejected"));
                continue;
            }
        };
        let lacks_namespace = trial.is_moved && !Id::of(&outcome).namespace.is_empty();
        if lacks_namespace {
            let namespace = &manifest["metadata"]["namespace"];
            merge_patch(&mut outcome, &json!({"metadata": {"namespace": namespace}}));
        }
        let mut change = Change {
            manifest: manifest.clone(),
            live,
            outcome,
            lacks_namespace,
            recreates,
            stale_keys: Vec::new(),
        };
        keep_replicas(&mut change);
        find_stale_keys(&mut change);
        if let Err(problem) = claim(cluster, &mut change) {
            problems.push(problem);
        }
        problems.extend(clashes(&change, &changes));
        changes.push(change);
    }
    Error::all(problems)?;
    Ok(changes)
}

/// Reads each manifest's object, and sends each manifest through a dry run.
fn try_all<'a>(cluster: &Cluster, manifests: &'a [Json]) -> Result<Vec<Trial<'a>>> {
    let absent = absent_namespaces(cluster, manifests)?;
    let references: Vec<Json> = manifests.iter().map(object::reference).collect();
    let get_with_managers = [&GET[..], &["--show-managed-fields"]].concat();
    let live_objects = cluster.each(&get_with_managers, &references)?;

    let mut trials = Vec::new();
    let mut to_create = Vec::new();
    let mut to_apply = Vec::new();
    for (manifest, live) in manifests.iter().zip(live_objects) {
        let exists = matches!(live, Ok(Some(_)));
        let is_moved = absent.contains(&Id::of(manifest).namespace) && !exists;
        if is_moved {
            let mut moved = manifest.clone();
            merge_patch(&mut moved, &json!({"metadata": {"namespace": "default"}}));
            to_create.push(moved);
        } else {
            to_apply.push(manifest.clone());
        }
        trials.push(Trial {
            manifest,
            live,
            dry_run: Ok(None),
            is_moved,
        });
    }

    let dry_create = ["create", "--dry-run=server", "--output=json"];
    let dry_apply = [&APPLY[..], &["--dry-run=server"]].concat();
    let mut created = cluster.each(&dry_create, &to_create)?.into_iter();
    let mut applied = cluster.each(&dry_apply, &to_apply)?.into_iter();
    for trial in &mut trials {
        let reply = if trial.is_moved {
            created.next()
        } else {
            applied.next()
        };
        trial.dry_run = reply.unwrap_or(Ok(None));
    }
    Ok(trials)
}

/// The namespaces that the manifests name and that do not exist.
///
/// A namespace that the user may not read counts as present, since that user could not create it
/// either.
fn absent_namespaces(cluster: &Cluster, manifests: &[Json]) -> Result<Vec<String>> {
    let mut names: BTreeSet<String> = manifests.iter().map(|it| Id::of(it).namespace).collect();
    names.remove("");
    let namespaces: Vec<Json> = names.iter().map(|name| object::namespace(name)).collect();
    let replies = cluster.each(&GET, &namespaces)?;
    let mut absent = Vec::new();
    for (name, reply) in names.into_iter().zip(replies) {
        if matches!(reply, Ok(None)) {
            absent.push(name);
        }
    }
    Ok(absent)
}

/// Whether the server refuses a Job of the data only because a Job cannot be changed. The manifest
/// must be valid as a new Job.
fn is_changed_job(cluster: &Cluster, manifest: &Json, why: &str) -> Result<bool> {
    let is_of_data = Owner::of(manifest).is_some_and(|owner| owner.module != BY_HAND);
    if !is_of_data || !Id::of(manifest).is(&["Job"]) || !messages::is_immutable(why) {
        return Ok(false);
    }
    let create = Call::new(["create", "--dry-run=server"]).on(std::slice::from_ref(manifest));
    let as_new = cluster.call(create)?;
    Ok(as_new.ok || messages::already_exists(&as_new.err))
}

/// Whether the server refuses a manifest only for want of something that this same run will do
/// first: define a kind, create an object, or free a node port.
fn is_premature(why: &str, manifest: &Json, manifests: &[Json], to_delete: &[Json]) -> bool {
    for other in manifests {
        if messages::lacks_kind(why, &other["spec"]["names"]["kind"]) {
            return true;
        }
        if other != manifest && messages::lacks_object(why, &other["metadata"]["name"]) {
            return true;
        }
    }
    let mut freed_ports = to_delete.iter().flat_map(node_ports);
    freed_ports.any(|port| messages::is_port_taken(why, port))
}

/// Keeps the number of replicas of an object whose manifest sets none.
///
/// If keelbolt was the last to set the number, the server would put back its default of 1. So the
/// present number is sent until somebody else scales the object.
fn keep_replicas(change: &mut Change) {
    let Some(live) = &change.live else { return };
    let count = &live["spec"]["replicas"];
    let is_in_manifest = !change.manifest["spec"]["replicas"].is_null();
    if !change.id().is(&SCALABLE) || is_in_manifest || count.is_null() {
        return;
    }
    let present = json!({"spec": {"replicas": count}});
    if change.outcome["spec"]["replicas"] == 1 && *count != 1 {
        merge_patch(&mut change.manifest, &present);
    }
    merge_patch(&mut change.outcome, &present);
}

fn find_stale_keys(change: &mut Change) {
    let Some(live) = &change.live else { return };
    change.stale_keys = secrets::stale_keys(&change.manifest, live, &change.outcome);
    if !change.stale_keys.is_empty() {
        merge_patch(&mut change.outcome, &secrets::removal(&change.stale_keys));
    }
}

/// Refuses to take over another project's object. A namespace that is already there is shared, and
/// left alone.
fn claim(cluster: &Cluster, change: &mut Change) -> Result<()> {
    let (Some(live), Some(wanted)) = (&change.live, Owner::of(&change.manifest)) else {
        return Ok(());
    };
    let id = change.id();
    if object::is_terminating(live) {
        return Err(id.terminating_error());
    }
    let owner = Owner::of(live);
    let is_ours = |owner: &Owner| {
        *owner == wanted || (owner.project == wanted.project && owner.module == BY_HAND)
    };
    if owner.as_ref().is_some_and(is_ours) {
        return Ok(());
    }
    if id.is(&["Namespace"]) {
        change.outcome = live.clone();
        return Ok(());
    }
    if cluster.site.is_set("adopt") {
        return Ok(());
    }
    let whose = match owner {
        Some(Owner { project, module }) => format!("belongs to the project '{project}' ({module})"),
        None => "was not made by keelbolt".to_owned(),
    };
    let hint = format!(
        "this project is '{}' (kube::project); adopt=true takes the object over",
        wanted.project
    );
    Err(Error::new("kube/not-ours", format!("{id} exists, and {whose}")).hint(hint))
}

/// The problems of a change that defines the same object or node port as an earlier one.
fn clashes(change: &Change, earlier: &[Change]) -> Vec<Error> {
    let id = change.id();
    let mut problems = Vec::new();
    if earlier.iter().any(|other| other.id() == id) {
        problems.push(Error::new(
            "kube/bad-data",
            format!("{id} is defined twice"),
        ));
    }
    for port in node_ports(&change.manifest) {
        let wants_port = |other: &Change| node_ports(&other.manifest).contains(&port);
        if earlier.iter().any(wants_port) {
            let message = format!("{id}: another Service wants the node port {port} too");
            problems.push(Error::new("kube/bad-data", message));
            break;
        }
    }
    problems
}
