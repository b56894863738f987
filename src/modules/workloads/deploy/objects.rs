//! One deploy's objects in one cluster: those that should be there, and those that should go.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use super::{Choice, Graph, Holder, Holdings, is_declared, pruning};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::workloads::changes::Change;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{Id, diff, node_ports};
use crate::modules::workloads::site::ChangeLog;
use crate::modules::workloads::{changes, object, rollout};

pub struct Objects {
    holder: Holder,
    changes: Vec<Change>,
    pub to_delete: Vec<Json>,
    /// The objects that have left this deploy's data, and that deploys to other namespaces still
    /// hold.
    shared: Vec<Json>,
    /// The namespaces that this run has created.
    new_namespaces: Mutex<HashSet<String>>,
}

impl Objects {
    /// Compares the chosen workloads with the cluster.
    ///
    /// `manifests` is all that the data wants in this cluster. `found` is all that carries the
    /// project's labels, in any namespace.
    pub fn to_deploy(
        cluster: &Cluster,
        holder: Holder,
        manifests: &[Json],
        found: Vec<Json>,
        choice: &Choice,
    ) -> Result<Objects> {
        let adopt = cluster.site.is_set("adopt");
        let holdings = holder.sort(found, manifests, adopt);
        let mut chosen = manifests.to_vec();
        chosen.retain(|manifest| choice.covers(manifest));
        for manifest in &mut chosen {
            holder.mark(manifest);
            diff::mark_if_free_of_secrets(manifest);
        }

        let is_leaving = |old: &&Json| choice.covers(old) && !is_declared(old, manifests);
        let mut leaving = Vec::new();
        let mut shared = Vec::new();
        for object in holdings.held.iter().filter(is_leaving) {
            if holder.other_holders(object).is_empty() {
                leaving.push(object.clone());
            } else {
                shared.push(object.clone());
            }
        }
        let to_delete = pruning::deletable(cluster, leaving, manifests)?;

        let mut changes = changes::preview(cluster, &chosen, &to_delete)?;
        let mut problems = Vec::new();
        for change in &mut changes {
            if let Err(problem) = holder.join(change, &holdings, adopt) {
                problems.push(problem);
            }
        }
        Error::all(problems)?;
        note_uncertain(cluster, holdings.uncertain.iter().filter(is_leaving));
        Ok(Objects {
            holder,
            changes,
            to_delete,
            shared,
            new_namespaces: Mutex::default(),
        })
    }

    /// Decides which of the `found` objects an undeploy deletes.
    ///
    /// `manifests` is what the data declares, if the data can be read. It only helps to recognise
    /// this deploy's objects. The plan's parameter `namespace` limits the deletion to the objects
    /// in that namespace.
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

        let mut leaving = Vec::new();
        let mut shared = Vec::new();
        let mut outside = Vec::new();
        for object in held {
            if !holder.other_holders(&object).is_empty() {
                shared.push(object);
            } else if only_namespace.is_some_and(|only| Id::of(&object).namespace != only) {
                outside.push(Id::of(&object));
            } else {
                leaving.push(object);
            }
        }
        let mut other_deploys = BTreeSet::new();
        for object in elsewhere {
            if only_namespace == Some(&Id::of(&object).namespace) {
                leaving.push(object);
            } else {
                other_deploys.extend(holder.other_holders(&object));
            }
        }

        if let Some(only) = only_namespace
            && !outside.is_empty()
        {
            cluster.site.note(format!(
                "Outside the namespace {only}, these stay: {}. To delete them too, give --set \
                 kube::namespace={only} in place of namespace={only}.",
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
        let to_delete = pruning::deletable(cluster, leaving, &[])?;
        Ok(Objects {
            holder,
            changes: Vec::new(),
            to_delete,
            shared,
            new_namespaces: Mutex::default(),
        })
    }

    pub fn changes_of(&self, name: &str) -> Vec<&Change> {
        self.changes
            .iter()
            .filter(|change| object::workload(&change.manifest) == Some(name))
            .collect()
    }

    /// Adds to the graph each workload of which something is to be removed.
    pub fn add_removals(&self, graph: &mut Graph) {
        for old in self.to_delete.iter().chain(&self.shared) {
            let name = object::workload(old).unwrap_or_default();
            let needs = graph.entry(name.to_owned()).or_default();
            needs.extend(object::depends_on(old));
        }
    }

    /// The lines of the question that comes before a deletion.
    pub fn deletions(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for old in &self.to_delete {
            lines.push(object::describe_deletion(old));
        }
        for change in &self.changes {
            if change.recreates {
                let id = change.id();
                lines.push(format!("{id}, which has changed, and so runs again"));
            }
        }
        lines
    }

    /// Applies a workload. With a timeout it waits, and rolls back an image that does not come up.
    pub fn install(
        &self,
        cluster: &Cluster,
        name: &str,
        timeout: Option<u64>,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let own = self.changes_of(name);
        self.free_node_ports(cluster, &own)?;
        let outcome = rollout::roll_out(cluster, &own, &self.new_namespaces, timeout, log);
        let Err(mut failure) = outcome else {
            return Ok(());
        };
        let Some(seconds) = timeout else {
            return Err(failure);
        };
        for change in own {
            if change.is_needed()
                && let Some(before) = &change.live
            {
                failure = rollout::roll_back(cluster, before, seconds, log, failure);
            }
        }
        Err(failure)
    }

    /// Deletes, ahead of their turn, the old Services that have a node port which these changes
    /// need. `remove` reports their deletion later.
    fn free_node_ports(&self, cluster: &Cluster, changes: &[&Change]) -> Result<()> {
        let mut needed = Vec::new();
        for change in changes {
            needed.extend(node_ports(&change.manifest));
        }
        let mut in_the_way = Vec::new();
        for old in &self.to_delete {
            if node_ports(old).iter().any(|port| needed.contains(port)) {
                in_the_way.push(old.clone());
            }
        }
        let timeout = Some(cluster.site.max_wait);
        changes::delete(cluster, &in_the_way, timeout, &mut ChangeLog::default())
    }

    /// Deletes a workload's old objects, and leaves its shared ones to their other holders.
    pub fn remove(
        &self,
        cluster: &Cluster,
        name: &str,
        timeout: Option<u64>,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let is_own = |old: &&Json| object::workload(old) == Some(name);
        for object in self.shared.iter().filter(is_own) {
            self.holder.release(cluster, object, log)?;
        }
        let own: Vec<Json> = self.to_delete.iter().filter(is_own).cloned().collect();
        changes::delete(cluster, &own, timeout, log)
    }
}

fn note_uncertain<'a>(cluster: &Cluster, objects: impl Iterator<Item = &'a Json>) {
    let ids: Vec<Id> = objects.map(Id::of).collect();
    if !ids.is_empty() {
        cluster.site.note(format!(
            "These stay, as they carry this project's name but may be another deploy's: {}. An \
             undeploy with their namespace=NAME deletes them, and kube::delete deletes one.",
            list(ids)
        ));
    }
}
