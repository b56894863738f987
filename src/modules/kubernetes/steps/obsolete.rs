//! The objects that a changed or removed add-on no longer holds: which of them go, and which need the user's consent.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

use super::addons::Addon;
use super::{Runner, contents};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::text::list;

/// What the user has agreed to lose in this run, by cluster. A plan asks before its first change, and not again.
static AGREED: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());

/// A manifest may name one of these, but they are the cluster's own.
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// What tells objects apart. The version of an object's API is no part of that.
#[derive(Clone, Copy, PartialEq)]
pub struct Id<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    /// Empty if the object has none, or is in `default`, which a manifest need not name.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Id<'a> {
    pub fn new(version: &'a str, kind: &'a str, namespace: &'a str, name: &'a str) -> Id<'a> {
        let group = version.rsplit_once('/').unwrap_or_default().0;
        let namespace = if ["-", "<none>", "default"].contains(&namespace) {
            ""
        } else {
            namespace
        };
        Id {
            group,
            kind,
            namespace,
            name,
        }
    }

    /// Reads a line of an add-on's record.
    pub fn parse(reference: &'a str) -> Option<Id<'a>> {
        let [version, kind, namespace, name] = reference.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Id::new(version, kind, namespace, name))
    }

    /// Whether deleting it deletes other objects too.
    fn is_container(&self) -> bool {
        ["Namespace", "CustomResourceDefinition"].contains(&self.kind)
    }

    /// Whether data or the pods' traffic may go with it.
    fn needs_consent(&self, addon_key: &str) -> bool {
        let holds_data =
            ["PersistentVolumeClaim", "PersistentVolume", "StatefulSet"].contains(&self.kind);
        // An operator runs a pod network from a Deployment and a custom resource.
        let is_custom = self.group.contains('.') && !self.group.ends_with(".k8s.io");
        let runs_network = addon_key == "network"
            && (is_custom || ["DaemonSet", "Deployment"].contains(&self.kind));
        self.is_container() || holds_data || runs_network
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace {
            "" => write!(out, "{} {}", self.kind, self.name),
            namespace => write!(out, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// An object that is to be deleted.
pub struct Doomed {
    pub reference: String,
    /// What a change and the question call it.
    pub title: String,
    needs_consent: bool,
}

/// The objects of `held` that are none of `wanted`. Both are lists of references.
fn dropped<'a>(held: &[&'a str], wanted: &[&str]) -> Vec<(&'a str, Id<'a>)> {
    let wanted: Vec<Id> = wanted
        .iter()
        .filter_map(|reference| Id::parse(reference))
        .collect();
    let held = held
        .iter()
        .filter_map(|reference| Some((*reference, Id::parse(reference)?)));
    held.filter(|(_, id)| !wanted.contains(id)).collect()
}

/// What to delete of `held`, the add-on's objects that exist. `wanted` is what this or any other add-on still holds.
pub fn find(runner: &Runner, addon: &Addon, held: &[&str], wanted: &[&str]) -> Vec<Doomed> {
    let dropped = dropped(held, wanted);
    let leaving: Vec<Id> = dropped.iter().map(|(_, id)| *id).collect();
    let mut doomed = Vec::new();
    for (reference, id) in dropped {
        if id.is_container() && !may_delete_container(runner, addon, &id, &leaving) {
            continue;
        }
        let title = format!("{id} of {}", addon.title);
        doomed.push(Doomed {
            reference: reference.to_owned(),
            title,
            needs_consent: id.needs_consent(addon.key),
        });
    }
    doomed
}

/// A Namespace or a definition goes only with the whole add-on, and only if it surely holds nothing of others.
fn may_delete_container(runner: &Runner, addon: &Addon, container: &Id, leaving: &[Id]) -> bool {
    if !addon.sources.is_empty()
        || (container.kind == "Namespace" && SYSTEM_NAMESPACES.contains(&container.name))
    {
        return false;
    }
    match contents::foreign_objects(runner, container, leaving) {
        Ok(foreign) if foreign.is_empty() => return true,
        Ok(foreign) => {
            log::warn!(
                "{container} stays, as it holds what is no part of {}: {}",
                addon.title,
                list(foreign)
            )
        }
        Err(error) => log::warn!("{container} stays, as it is not known what it holds: {error}"),
    }
    false
}

/// Names the objects whose loss matters, even to a user who will not be asked, and fails unless the user agrees.
pub fn confirm(runner: &Runner, doomed: &[Doomed]) -> Result<()> {
    let cluster = runner
        .cluster
        .settings()
        .kubernetes_cluster_name
        .to_string();
    let key = |title: &str| (cluster.clone(), title.to_owned());
    let mut titles: Vec<&str> = doomed
        .iter()
        .filter(|it| it.needs_consent)
        .map(|it| it.title.as_str())
        .collect();
    titles.retain(|title| !AGREED.locked().contains(&key(title)));
    if titles.is_empty() || runner.noop() {
        return Ok(());
    }
    let context = runner.call.context;
    context.say(&format!(
        "The changed add-ons no longer hold these, so this run deletes:\n  {}",
        titles.join("\n  ")
    ));
    context.confirm(&format!("Delete all that from the cluster '{cluster}'?"))?;
    AGREED.locked().extend(titles.into_iter().map(key));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_only_written_otherwise_is_not_dropped() {
        let held = [
            "policy/v1beta1 PodDisruptionBudget net a",
            "v1 ConfigMap - b",
            "apps/v1 DaemonSet net old",
        ];
        let wanted = [
            "policy/v1 PodDisruptionBudget net a",
            "v1 ConfigMap default b",
            "apps/v1 DaemonSet net new",
        ];
        let references: Vec<&str> = dropped(&held, &wanted)
            .into_iter()
            .map(|(reference, _)| reference)
            .collect();
        assert_eq!(references, ["apps/v1 DaemonSet net old"]);
    }

    #[test]
    fn a_pod_network_and_whatever_holds_data_need_consent() {
        let rows = [
            (
                "network",
                "apps/v1 DaemonSet kube-flannel kube-flannel-ds",
                true,
            ),
            (
                "network",
                "operator.tigera.io/v1 Installation - default",
                true,
            ),
            (
                "network",
                "rbac.authorization.k8s.io/v1 ClusterRole - flannel",
                false,
            ),
            ("dashboard", "v1 Namespace - board", true),
            (
                "dashboard",
                "apiextensions.k8s.io/v1 CustomResourceDefinition - pins.example.test",
                true,
            ),
            ("dashboard", "v1 PersistentVolumeClaim board data", true),
            ("dashboard", "apps/v1 Deployment board web", false),
        ];
        for (addon, reference, expected) in rows {
            assert_eq!(
                Id::parse(reference).unwrap().needs_consent(addon),
                expected,
                "{reference}"
            );
        }
    }
}
