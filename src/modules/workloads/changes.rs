//! Comparing manifests with the cluster, and making the changes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use serde_json::json;

use super::fields::{items, string};
use super::kubectl::{APPLY, Call, Cluster, GET, get};
use super::object::{self, BY_HAND, Id, Owner, merge_patch};
use super::rollout::{self, SCALABLE};
use super::site::Log;
use super::{Json, diff, ownership, secrets};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::text::list;

/// One manifest, beside what the cluster has and what it would make of it.
pub struct Change {
    pub manifest: Json,
    pub live: Option<Json>,
    pub outcome: Json,
    /// Whether its namespace has to be made first.
    lacks_namespace: bool,
    /// Whether it is a Job that has changed. The server takes that only as a new object.
    pub recreates: bool,
    /// The keys of a Secret that the apply itself would not remove.
    stale_keys: Vec<String>,
}

/// Where a client-side `kubectl apply` records the manifest.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Change {
    pub fn id(&self) -> Id {
        Id::of(&self.outcome)
    }

    pub fn is_due(&self) -> bool {
        self.recreates
            || self
                .live
                .as_ref()
                .is_none_or(|live| diff::essence(live) != diff::essence(&self.outcome))
    }

    fn note(&self, log: &mut Log) {
        match &self.live {
            Some(live) if !self.recreates => {
                log.add(
                    "update",
                    self.id(),
                    &diff::of_update(live, &self.outcome, &self.manifest),
                );
            }
            _ => log.add(
                "create",
                self.id(),
                &diff::between(&Json::Null, &self.manifest),
            ),
        }
    }

    /// A count that the manifest does not set stays as it is. If keelbolt was the last to set it, the server would
    /// put back its default of 1, so the present count is sent until somebody else scales the object.
    fn keep_replicas(&mut self) {
        let Some(live) = &self.live else { return };
        let count = &live["spec"]["replicas"];
        if !self.id().is(&SCALABLE)
            || !self.manifest["spec"]["replicas"].is_null()
            || count.is_null()
        {
            return;
        }
        let present = json!({"spec": {"replicas": count}});
        if self.outcome["spec"]["replicas"] == 1 && *count != 1 {
            merge_patch(&mut self.manifest, &present);
        }
        merge_patch(&mut self.outcome, &present);
    }

    fn find_stale_keys(&mut self) {
        let Some(live) = &self.live else { return };
        self.stale_keys = secrets::stale_keys(&self.manifest, live, &self.outcome);
        if !self.stale_keys.is_empty() {
            merge_patch(&mut self.outcome, &secrets::removal(&self.stale_keys));
        }
    }

    /// Sends the change, and returns the object as the server then has it.
    fn send(&self, cluster: &Cluster) -> Result<Vec<Json>> {
        let id = self.id();
        let doing = format!("apply {id}");
        // While this record is there, kubectl takes over the fields of the client-side apply, and then drops those
        // that the manifest lacks. No dry run shows that, and the fields are not ours to drop.
        let has_record = self
            .live
            .as_ref()
            .is_some_and(|live| live["metadata"]["annotations"][LAST_APPLIED].is_string());
        if has_record && !self.recreates {
            cluster.must(
                &doing,
                Call::new(["annotate"])
                    .with(id.words())
                    .with([format!("{LAST_APPLIED}-")]),
            )?;
        }
        // The keys go first. Once the manifest is applied, nothing shows any longer that keelbolt wrote them.
        if !self.stale_keys.is_empty() {
            let patch = format!("--patch={}", secrets::removal(&self.stale_keys));
            cluster.must(
                &doing,
                Call::new(["patch", "--type=merge"])
                    .with(id.words())
                    .with([patch]),
            )?;
        }
        cluster.objects(
            &doing,
            Call::new(APPLY).on(std::slice::from_ref(&self.manifest)),
        )
    }
}

pub fn node_ports(service: &Json) -> Vec<u64> {
    items(&service["spec"]["ports"])
        .iter()
        .filter_map(|port| port["nodePort"].as_u64())
        .collect()
}

/// Tries every manifest in a server-side dry run, and fails with all that the server or ownership forbids.
/// `doomed` is what this run will delete, which may free a node port.
pub fn preview(cluster: &Cluster, manifests: &[Json], doomed: &[Json]) -> Result<Vec<Change>> {
    let mut manifests = manifests.to_vec();
    manifests.iter_mut().for_each(secrets::encode_string_data);
    let manifests = manifests.as_slice();
    let places: BTreeSet<String> = manifests
        .iter()
        .map(|it| Id::of(it).namespace)
        .filter(|it| !it.is_empty())
        .collect();
    let places: Vec<Json> = places.iter().map(|name| object::namespace(name)).collect();
    // A user who may not read a namespace could not make it either.
    let absent = places
        .iter()
        .zip(cluster.each(&GET, &places)?)
        .filter(|(_, found)| matches!(found, Ok(None)));
    let absent: Vec<String> = absent.map(|(place, _)| Id::of(place).name).collect();
    let is_homeless = |manifest: &Json| absent.contains(&Id::of(manifest).namespace);

    let references: Vec<Json> = manifests.iter().map(object::reference).collect();
    let live = cluster.each(
        &[&GET[..], &["--show-managed-fields"]].concat(),
        &references,
    )?;
    // Nothing can be tried in a namespace that does not exist yet, so it is tried as new in `default`.
    let is_moved = |at: usize| is_homeless(&manifests[at]) && !matches!(live[at], Ok(Some(_)));
    let (mut moved, mut settled) = (Vec::new(), Vec::new());
    for (at, mut manifest) in manifests.iter().cloned().enumerate() {
        if is_moved(at) {
            merge_patch(
                &mut manifest,
                &json!({"metadata": {"namespace": "default"}}),
            );
        }
        if is_moved(at) {
            moved.push(manifest)
        } else {
            settled.push(manifest)
        }
    }
    let mut moved = cluster
        .each(&["create", "--dry-run=server", "--output=json"], &moved)?
        .into_iter();
    let mut settled = cluster
        .each(&[&APPLY[..], &["--dry-run=server"]].concat(), &settled)?
        .into_iter();

    let (mut changes, mut problems) = (Vec::<Change>::new(), Vec::new());
    for (at, manifest) in manifests.iter().enumerate() {
        let tried = if is_moved(at) {
            moved.next()
        } else {
            settled.next()
        }
        .unwrap_or(Ok(None));
        let recreates = match &tried {
            Err(why) => is_changed_job(cluster, manifest, why)?,
            Ok(_) => false,
        };
        let is_excused = |why: &str| {
            recreates
                || (is_moved(at) && why.contains("already exists"))
                || is_premature(why, manifest, manifests, doomed)
        };
        let (live, mut outcome) = match (live[at].clone(), tried) {
            (Ok(live), Ok(outcome)) => (live, outcome.unwrap_or_else(|| manifest.clone())),
            (live, Err(why)) if is_excused(&why) => (live.unwrap_or_default(), manifest.clone()),
            (_, Err(why)) | (Err(why), _) => {
                problems.push(
                    cluster
                        .failure(&format!("apply {}", Id::of(manifest)), &why)
                        .with_kind("kube/rejected"),
                );
                continue;
            }
        };
        let lacks_namespace = is_moved(at) && !Id::of(&outcome).namespace.is_empty();
        if lacks_namespace {
            merge_patch(
                &mut outcome,
                &json!({"metadata": {"namespace": manifest["metadata"]["namespace"]}}),
            );
        }
        let mut change = Change {
            manifest: manifest.clone(),
            live,
            outcome,
            lacks_namespace,
            recreates,
            stale_keys: Vec::new(),
        };
        change.keep_replicas();
        change.find_stale_keys();
        problems.extend(ownership::claim(cluster, &mut change).err());
        if changes.iter().any(|earlier| earlier.id() == change.id()) {
            problems.push(Error::new(
                "kube/bad-data",
                format!("{} is defined twice", change.id()),
            ));
        }
        let shared = |port: &u64| {
            changes
                .iter()
                .any(|earlier| node_ports(&earlier.manifest).contains(port))
        };
        if let Some(port) = node_ports(manifest).into_iter().find(shared) {
            problems.push(Error::new(
                "kube/bad-data",
                format!(
                    "{}: another Service wants the node port {port} too",
                    change.id()
                ),
            ));
        }
        changes.push(change);
    }
    Error::all(problems).map(|()| changes)
}

/// Whether the server refuses a Job of the data only because a Job cannot be changed. It must be valid as a new one.
fn is_changed_job(cluster: &Cluster, manifest: &Json, why: &str) -> Result<bool> {
    let is_of_data = Owner::of(manifest).is_some_and(|owner| owner.module != BY_HAND);
    if !is_of_data || !Id::of(manifest).is(&["Job"]) || !why.contains("field is immutable") {
        return Ok(false);
    }
    let as_new = cluster
        .call(Call::new(["create", "--dry-run=server"]).on(std::slice::from_ref(manifest)))?;
    Ok(as_new.ok || as_new.err.contains("already exists"))
}

/// Whether the server refuses only for want of something that this same run will do first.
fn is_premature(why: &str, manifest: &Json, manifests: &[Json], doomed: &[Json]) -> bool {
    let provides = |other: &Json| {
        why.contains(&format!(
            "no matches for kind {}",
            other["spec"]["names"]["kind"]
        )) || (other != manifest
            && why.contains(&format!("{} not found", other["metadata"]["name"])))
    };
    let frees_port = |old: &Json| {
        node_ports(old)
            .iter()
            .any(|port| why.contains(&format!("{port}: provided port is already")))
    };
    manifests.iter().any(provides) || doomed.iter().any(frees_port)
}

/// Applies those that differ. `made` holds the namespaces that this run has made, or would have.
pub fn apply(
    cluster: &Cluster,
    changes: &[&Change],
    made: &Mutex<HashSet<String>>,
    log: &mut Log,
) -> Result<()> {
    let mut due: Vec<&&Change> = changes.iter().filter(|change| change.is_due()).collect();
    due.sort_by_key(|change| !change.id().is(&["Namespace", "CustomResourceDefinition"]));
    for change in due {
        let id = change.id();
        if change.lacks_namespace {
            // Another workload may be making it at this moment, and has to have finished.
            let place = object::namespace(&id.namespace);
            let reply = (!cluster.context.noop)
                .then(|| cluster.call(Call::new(["create"]).on(std::slice::from_ref(&place))));
            if let Some(reply) = reply
                .transpose()?
                .filter(|reply| !reply.ok && !reply.err.contains("AlreadyExists"))
            {
                return Err(cluster.failure(&format!("create {}", Id::of(&place)), &reply.why()));
            } else if made.locked().insert(id.namespace.clone()) {
                log.add("create", Id::of(&place), "");
            }
        }
        if change.recreates {
            delete(
                cluster,
                change.live.as_slice(),
                Some(cluster.site.max_wait),
                log,
            )?;
        }
        let applied = if cluster.context.noop {
            Vec::new()
        } else {
            change.send(cluster)?
        };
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
pub fn delete(
    cluster: &Cluster,
    objects: &[Json],
    seconds: Option<u64>,
    log: &mut Log,
) -> Result<()> {
    let mut references: Vec<Json> = objects.iter().map(object::reference).collect();
    // Traffic stops first, and what holds other objects goes last.
    references.sort_by_key(|it| {
        (
            !Id::of(it).is(&["Service"]),
            Id::of(it).is(&["Namespace", "CustomResourceDefinition"]),
        )
    });
    let names = list(references.iter().map(Id::of));
    if !references.is_empty() && !cluster.context.noop {
        let call = Call::new([
            "delete",
            "--cascade=foreground",
            "--wait=false",
            "--ignore-not-found",
        ])
        .on(&references);
        cluster.must(&format!("delete {names}"), call)?;
    }
    references
        .iter()
        .for_each(|it| log.add("delete", Id::of(it), ""));
    let Some(seconds) = seconds.filter(|_| !references.is_empty() && !cluster.context.noop) else {
        return Ok(());
    };
    let mut left = Vec::new();
    let is_gone = rollout::until(cluster.context, seconds, || {
        // A kind goes with its definition.
        let answers = cluster.each(&GET, &references)?.into_iter();
        let is_unknown =
            |why: &String| why.contains("no matches for kind") || why.contains("(NotFound)");
        let answers = answers
            .filter(|it| !it.as_ref().is_err_and(is_unknown))
            .collect::<Result<Vec<_>, _>>();
        left = answers
            .map_err(|why| cluster.failure("read from the cluster", &why))?
            .into_iter()
            .flatten()
            .collect();
        left.retain(|it| {
            objects
                .iter()
                .any(|old| old["metadata"]["uid"] == it["metadata"]["uid"])
        });
        Ok(left.is_empty())
    })?;
    let held = left.iter().map(|it| {
        let finalizers = items(&it["metadata"]["finalizers"])
            .iter()
            .chain(items(&it["spec"]["finalizers"]));
        format!(
            "\n{} waits for: {}",
            Id::of(it),
            list(finalizers.map(string))
        )
    });
    let message = format!(
        "gave up waiting for the deletion (max_wait is {seconds} s):{}",
        held.collect::<String>()
    );
    if is_gone {
        Ok(())
    } else {
        Err(Error::new("kube/timeout", message))
    }
}

/// The object as it is now.
pub fn reread(cluster: &Cluster, object: &Json) -> Result<Json> {
    let id = Id::of(object);
    let found = cluster
        .objects(&format!("read {id}"), get().with(id.words()))?
        .pop();
    found.ok_or_else(|| Error::new("kube/not-found", format!("{id} has been deleted")))
}
