//! One deploy's objects in one cluster: those that should be there, and those that should go.

use std::collections::HashSet;
use std::sync::Mutex;

use super::changes::{self, Change, node_ports};
use super::fields::items;
use super::kubectl::Cluster;
use super::object::{self, Id};
use super::ownership::{Holder, Holdings, is_declared};
use super::site::Log;
use super::work::{Choice, Graph};
use super::{Json, diff, pruning, rollout};
use crate::base::error::{Error, Result};
use crate::base::text::list;

pub struct Objects {
    holder: Holder,
    changes: Vec<Change>,
    /// The objects that are to be deleted.
    pub doomed: Vec<Json>,
    /// The objects that have left this deploy's data, and that deploys to other namespaces still hold.
    shared: Vec<Json>,
    /// The namespaces that this run has made.
    made: Mutex<HashSet<String>>,
}

impl Objects {
    /// `manifests` is all that the data wants here, of which the chosen workloads are compared.
    /// `found` is all that carries the project's labels, in any namespace.
    pub fn to_deploy(
        cluster: &Cluster,
        holder: Holder,
        manifests: &[Json],
        found: Vec<Json>,
        choice: &Choice,
    ) -> Result<Objects> {
        let adopt = cluster.site.is_set("adopt");
        let holdings = holder.sort(found, manifests, adopt);
        let mut chosen: Vec<Json> = manifests
            .iter()
            .filter(|it| choice.covers(it))
            .cloned()
            .collect();
        for manifest in &mut chosen {
            holder.mark(manifest);
            diff::mark_if_free_of_secrets(manifest);
        }
        let is_leaving = |old: &&Json| choice.covers(old) && !is_declared(old, manifests);
        let leaving: Vec<Json> = holdings.held.iter().filter(is_leaving).cloned().collect();
        let (leaving, shared): (Vec<Json>, Vec<Json>) = leaving
            .into_iter()
            .partition(|it| holder.other_holders(it).is_empty());
        let doomed = pruning::deletable(cluster, leaving, manifests)?;

        let mut changes = changes::preview(cluster, &chosen, &doomed)?;
        let mut problems = Vec::new();
        for change in &mut changes {
            problems.extend(holder.join(change, &holdings, adopt).err());
        }
        Error::all(problems)?;
        note_uncertain(cluster, holdings.uncertain.iter().filter(is_leaving));
        Ok(Objects {
            holder,
            changes,
            doomed,
            shared,
            made: Mutex::default(),
        })
    }

    /// `manifests` is what the data declares, if it can be read. It only helps to recognise this deploy's objects.
    /// The plan's parameter `namespace` limits the deletion to the objects in that namespace.
    pub fn to_undeploy(
        cluster: &Cluster,
        holder: Holder,
        manifests: &[Json],
        mut found: Vec<Json>,
        choice: &Choice,
    ) -> Result<Objects> {
        let only_namespace = cluster.site.options["namespace"].as_str();
        found.retain(|it| choice.covers(it));
        let Holdings {
            held,
            elsewhere,
            uncertain,
            ..
        } = holder.sort(found, manifests, false);

        let (mut leaving, mut shared, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        for object in held {
            if !holder.other_holders(&object).is_empty() {
                shared.push(object);
            } else if only_namespace.is_some_and(|only| Id::of(&object).namespace != only) {
                outside.push(Id::of(&object));
            } else {
                leaving.push(object);
            }
        }
        let mut other_deploys = std::collections::BTreeSet::new();
        for object in elsewhere {
            if only_namespace == Some(&Id::of(&object).namespace) {
                leaving.push(object);
            } else {
                other_deploys.extend(holder.other_holders(&object));
            }
        }

        if let Some(only) = only_namespace.filter(|_| !outside.is_empty()) {
            cluster.site.note(format!(
                "Outside the namespace {only}, these stay: {}. To delete them too, give --set kube::namespace={only} \
                 in place of namespace={only}.",
                list(outside)
            ));
        }
        for namespace in other_deploys {
            let note = format!(
                "The deploy to the namespace {namespace} stays. namespace={namespace} undeploys it."
            );
            cluster.site.note(note);
        }
        note_uncertain(cluster, uncertain.iter());
        let doomed = pruning::deletable(cluster, leaving, &[])?;
        Ok(Objects {
            holder,
            changes: Vec::new(),
            doomed,
            shared,
            made: Mutex::default(),
        })
    }

    pub fn changes_of(&self, name: &str) -> Vec<&Change> {
        self.changes
            .iter()
            .filter(|change| object::workload(&change.manifest) == Some(name))
            .collect()
    }

    /// Adds the workloads of which something is to be removed.
    pub fn note_doomed(&self, graph: &mut Graph) {
        for old in self.doomed.iter().chain(&self.shared) {
            let name = object::workload(old).unwrap_or_default();
            graph
                .entry(name.to_owned())
                .or_default()
                .extend(object::depends_on(old));
        }
    }

    /// The lines of the question that comes before a deletion.
    pub fn deletions(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.doomed.iter().map(describe_deletion).collect();
        for change in self.changes.iter().filter(|change| change.recreates) {
            lines.push(format!(
                "{}, which has changed, and so runs again",
                change.id()
            ));
        }
        lines
    }

    /// Applies a workload. With `seconds` it waits, and takes back an image that does not come up.
    pub fn install(
        &self,
        cluster: &Cluster,
        name: &str,
        seconds: Option<u64>,
        log: &mut Log,
    ) -> Result<()> {
        let own = self.changes_of(name);
        let is_needed = |port: &u64| {
            own.iter()
                .any(|change| node_ports(&change.manifest).contains(port))
        };
        let in_the_way: Vec<Json> = self
            .doomed
            .iter()
            .filter(|old| node_ports(old).iter().any(is_needed))
            .cloned()
            .collect();
        changes::delete(
            cluster,
            &in_the_way,
            Some(cluster.site.max_wait),
            &mut Log::default(),
        )?;
        let outcome = rollout::roll_out(cluster, &own, &self.made, seconds, log);
        let (Err(mut failure), Some(seconds)) = (outcome.clone(), seconds) else {
            return outcome;
        };
        for before in own
            .iter()
            .filter(|change| change.is_due())
            .filter_map(|change| change.live.as_ref())
        {
            failure = rollout::roll_back(cluster, before, seconds, log, failure);
        }
        Err(failure)
    }

    pub fn remove(
        &self,
        cluster: &Cluster,
        name: &str,
        seconds: Option<u64>,
        log: &mut Log,
    ) -> Result<()> {
        let is_own = |old: &&Json| object::workload(old) == Some(name);
        for object in self.shared.iter().filter(is_own) {
            self.holder.release(cluster, object, log)?;
        }
        let own: Vec<Json> = self.doomed.iter().filter(is_own).cloned().collect();
        changes::delete(cluster, &own, seconds, log)
    }
}

fn note_uncertain<'a>(cluster: &Cluster, objects: impl Iterator<Item = &'a Json>) {
    let ids: Vec<Id> = objects.map(Id::of).collect();
    if !ids.is_empty() {
        cluster.site.note(format!(
            "These stay, as they carry this project's name but may be another deploy's: {}. An undeploy with their \
             namespace=NAME deletes them, and kube::delete deletes one.",
            list(ids)
        ));
    }
}

/// An object, and what else its deletion deletes.
pub fn describe_deletion(object: &Json) -> String {
    match Id::of(object) {
        id if id.is(&["Namespace"]) => format!("{id}, with all that is in it"),
        id if items(&object["spec"]["versions"]).is_empty() => id.to_string(),
        id => format!("{id}, with every object of that kind"),
    }
}
