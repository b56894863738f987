//! Comparing manifests with the cluster, and making the changes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use serde_json::json;

use super::fields::{items, string};
use super::kubectl::{APPLY, Call, Cluster, GET, get};
use super::object::{self, BY_HAND, Id, Owner, merge_patch};
use super::site::Log;
use super::{Json, diff, rollout};
use crate::error::{Error, Result};
use crate::lock::Locked;
use crate::phrase::list;

/// One manifest, beside what the cluster has and what it would make of it.
pub struct Change {
    pub manifest: Json,
    pub live: Option<Json>,
    pub outcome: Json,
    /// Whether its namespace has to be made first.
    lacks_namespace: bool,
}

impl Change {
    pub fn id(&self) -> Id {
        Id::of(&self.outcome)
    }

    pub fn is_due(&self) -> bool {
        self.live.as_ref().is_none_or(|live| diff::essence(live) != diff::essence(&self.outcome))
    }

    fn note(&self, log: &mut Log) {
        match &self.live {
            Some(live) => {
                log.add("update", self.id(), &diff::between(&diff::essence(live), &diff::essence(&self.outcome)))
            }
            None => log.add("create", self.id(), &diff::between(&Json::Null, &self.manifest)),
        }
    }
}

pub fn node_ports(service: &Json) -> Vec<u64> {
    items(&service["spec"]["ports"]).iter().filter_map(|port| port["nodePort"].as_u64()).collect()
}

/// Tries every manifest in a server-side dry run, and fails with all that the server or ownership forbids.
/// `owned` is what the project has in the cluster: some of it may be about to give up a node port.
pub fn preview(cluster: &Cluster, manifests: &[Json], owned: &[Json]) -> Result<Vec<Change>> {
    let places: BTreeSet<String> =
        manifests.iter().map(|it| Id::of(it).namespace).filter(|it| !it.is_empty()).collect();
    let places: Vec<Json> = places.iter().map(|name| object::namespace(name)).collect();
    // A user who may not read a namespace could not make it either.
    let absent = places.iter().zip(cluster.each(&GET, &places)?).filter(|(_, found)| matches!(found, Ok(None)));
    let absent: Vec<String> = absent.map(|(place, _)| Id::of(place).name).collect();
    let is_homeless = |manifest: &Json| absent.contains(&Id::of(manifest).namespace);

    let live = cluster.each(&GET, &manifests.iter().map(object::reference).collect::<Vec<_>>())?;
    // Nothing can be tried in a namespace that does not exist yet, so it is tried as new in `default`.
    let is_moved = |at: usize| is_homeless(&manifests[at]) && !matches!(live[at], Ok(Some(_)));
    let (mut moved, mut settled) = (Vec::new(), Vec::new());
    for (at, mut manifest) in manifests.iter().cloned().enumerate() {
        if is_moved(at) {
            merge_patch(&mut manifest, &json!({"metadata": {"namespace": "default"}}));
        }
        if is_moved(at) { moved.push(manifest) } else { settled.push(manifest) }
    }
    let mut moved = cluster.each(&["create", "--dry-run=server", "--output=json"], &moved)?.into_iter();
    let mut settled = cluster.each(&[&APPLY[..], &["--dry-run=server"]].concat(), &settled)?.into_iter();

    let (mut changes, mut problems) = (Vec::<Change>::new(), Vec::new());
    for (at, manifest) in manifests.iter().enumerate() {
        let tried = if is_moved(at) { moved.next() } else { settled.next() }.unwrap_or(Ok(None));
        let is_excused = |why: &str| {
            (is_moved(at) && why.contains("already exists")) || is_premature(why, manifest, manifests, owned)
        };
        let (live, mut outcome) = match (live[at].clone(), tried) {
            (Ok(live), Ok(outcome)) => (live, outcome.unwrap_or_else(|| manifest.clone())),
            (live, Err(why)) if is_excused(&why) => (live.unwrap_or_default(), manifest.clone()),
            (_, Err(why)) | (Err(why), _) => {
                problems.push(cluster.failure(&format!("apply {}", Id::of(manifest)), &why).with_kind("kube/rejected"));
                continue;
            }
        };
        let lacks_namespace = is_moved(at) && !Id::of(&outcome).namespace.is_empty();
        if lacks_namespace {
            merge_patch(&mut outcome, &json!({"metadata": {"namespace": manifest["metadata"]["namespace"]}}));
        }
        let mut change = Change { manifest: manifest.clone(), live, outcome, lacks_namespace };
        problems.extend(claim(cluster, &mut change).err());
        if changes.iter().any(|earlier| earlier.id() == change.id()) {
            problems.push(Error::new("kube/bad-data", format!("{} is defined twice", change.id())));
        }
        let shared = |port: &u64| changes.iter().any(|earlier| node_ports(&earlier.manifest).contains(port));
        if let Some(port) = node_ports(manifest).into_iter().find(shared) {
            problems.push(Error::new(
                "kube/bad-data",
                format!("{}: another Service wants the node port {port} too", change.id()),
            ));
        }
        changes.push(change);
    }
    Error::all(problems).map(|()| changes)
}

/// Whether the server refuses only for want of something that this same run will do first.
fn is_premature(why: &str, manifest: &Json, manifests: &[Json], owned: &[Json]) -> bool {
    let provides = |other: &Json| {
        why.contains(&format!("no matches for kind {}", other["spec"]["names"]["kind"]))
            || (other != manifest && why.contains(&format!("{} not found", other["metadata"]["name"])))
    };
    let is_leaving = |old: &&Json| manifests.iter().all(|it| !Id::of(old).answers(&Id::of(it)));
    let frees_port =
        |old: &Json| node_ports(old).iter().any(|port| why.contains(&format!("{port}: provided port is already")));
    manifests.iter().any(provides) || owned.iter().filter(is_leaving).any(frees_port)
}

/// Refuses to take over what is someone else's. A namespace that is already there is shared, and left alone.
fn claim(cluster: &Cluster, change: &mut Change) -> Result<()> {
    let (Some(live), Some(wanted)) = (&change.live, Owner::of(&change.manifest)) else { return Ok(()) };
    let (id, owner) = (change.id(), Owner::of(live));
    if !live["metadata"]["deletionTimestamp"].is_null() {
        return Err(id.terminating());
    }
    let is_ours = |owner: &Owner| *owner == wanted || (owner.project == wanted.project && owner.module == BY_HAND);
    if owner.as_ref().is_some_and(is_ours) || (cluster.site.is_set("adopt") && !id.is(&["Namespace"])) {
        return Ok(());
    } else if id.is(&["Namespace"]) {
        change.outcome = live.clone();
        return Ok(());
    }
    let whose = owner.map_or("was not made by keelbolt".to_owned(), |Owner { project, module }| {
        format!("belongs to the project '{project}' ({module})")
    });
    let hint = format!("this project is '{}' (kube::project); adopt=true takes the object over", wanted.project);
    Err(Error::new("kube/not-ours", format!("{id} exists, and {whose}")).hint(hint))
}

/// Applies those that differ. `made` holds the namespaces that this run has made, or would have.
pub fn apply(cluster: &Cluster, changes: &[&Change], made: &Mutex<HashSet<String>>, log: &mut Log) -> Result<()> {
    let send = |object: &Json| match cluster.context.noop {
        true => Ok(Vec::new()),
        false => {
            cluster.objects(&format!("apply {}", Id::of(object)), Call::new(APPLY).on(std::slice::from_ref(object)))
        }
    };
    let mut due: Vec<&&Change> = changes.iter().filter(|change| change.is_due()).collect();
    due.sort_by_key(|change| !change.id().is(&["Namespace", "CustomResourceDefinition"]));
    for change in due {
        let id = change.id();
        if change.lacks_namespace {
            // Another workload may be making it at this moment, and has to have finished.
            let place = object::namespace(&id.namespace);
            let reply =
                (!cluster.context.noop).then(|| cluster.call(Call::new(["create"]).on(std::slice::from_ref(&place))));
            if let Some(reply) = reply.transpose()?.filter(|reply| !reply.ok && !reply.err.contains("AlreadyExists")) {
                return Err(cluster.failure(&format!("create {}", Id::of(&place)), &reply.why()));
            } else if made.locked().insert(id.namespace.clone()) {
                log.add("create", Id::of(&place), "");
            }
        }
        let applied = send(&change.manifest)?;
        change.note(log);
        if id.is(&["Namespace"]) {
            made.locked().insert(id.name);
        } else if id.is(&["CustomResourceDefinition"]) {
            rollout::wait(cluster, &applied, cluster.site.max_wait)?;
        }
    }
    Ok(())
}

/// Deletes these objects of the server's, and waits until they and their pods have gone.
pub fn delete(cluster: &Cluster, objects: &[Json], seconds: Option<u64>, log: &mut Log) -> Result<()> {
    let mut references: Vec<Json> = objects.iter().map(object::reference).collect();
    // Traffic stops first, and what holds other objects goes last.
    references
        .sort_by_key(|it| (!Id::of(it).is(&["Service"]), Id::of(it).is(&["Namespace", "CustomResourceDefinition"])));
    let names = list(references.iter().map(Id::of));
    if !references.is_empty() && !cluster.context.noop {
        let call = Call::new(["delete", "--cascade=foreground", "--wait=false", "--ignore-not-found"]).on(&references);
        cluster.must(&format!("delete {names}"), call)?;
    }
    references.iter().for_each(|it| log.add("delete", Id::of(it), ""));
    let Some(seconds) = seconds.filter(|_| !references.is_empty() && !cluster.context.noop) else { return Ok(()) };
    let mut left = Vec::new();
    let is_gone = rollout::until(cluster.context, seconds, || {
        // A kind goes with its definition.
        let answers = cluster.each(&GET, &references)?.into_iter();
        let is_unknown = |why: &String| why.contains("no matches for kind") || why.contains("(NotFound)");
        let answers = answers.filter(|it| !it.as_ref().is_err_and(is_unknown)).collect::<Result<Vec<_>, _>>();
        left = answers.map_err(|why| cluster.failure("read from the cluster", &why))?.into_iter().flatten().collect();
        left.retain(|it| objects.iter().any(|old| old["metadata"]["uid"] == it["metadata"]["uid"]));
        Ok(left.is_empty())
    })?;
    let held = left.iter().map(|it| {
        let finalizers = items(&it["metadata"]["finalizers"]).iter().chain(items(&it["spec"]["finalizers"]));
        format!("\n{} waits for: {}", Id::of(it), list(finalizers.map(string)))
    });
    let message = format!("gave up waiting for the deletion (max_wait is {seconds} s):{}", held.collect::<String>());
    if is_gone { Ok(()) } else { Err(Error::new("kube/timeout", message)) }
}

/// The object as it is now.
pub fn reread(cluster: &Cluster, object: &Json) -> Result<Json> {
    let id = Id::of(object);
    let found = cluster.objects(&format!("read {id}"), get().with(id.words()))?.pop();
    found.ok_or_else(|| Error::new("kube/not-found", format!("{id} has been deleted")))
}
