//! The objects that a changed or removed add-on no longer holds: which of them are deleted, and
//! which need the user's consent.

use super::contents::{self, ObjectId};
use super::drift::Digests;
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::text::list;
use crate::modules::kubernetes::jobs::step::Step;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::render::addons::{Addon, AddonKind};

/// A manifest may name one of these, but they are the cluster's own.
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

pub struct Deletion {
    pub reference: String,
    /// What a change and the question call the object.
    pub title: String,
    needs_consent: bool,
}

/// Whether deleting the object deletes other objects too.
fn is_container(object: &ObjectId) -> bool {
    ["Namespace", "CustomResourceDefinition"].contains(&object.kind)
}

/// Whether data or the pods' traffic may be lost with the object.
fn needs_consent(object: &ObjectId, addon: AddonKind) -> bool {
    let holds_data =
        ["PersistentVolumeClaim", "PersistentVolume", "StatefulSet"].contains(&object.kind);
    // An operator runs a pod network from a Deployment and a custom resource.
    let is_workload = manifest::is_custom_group(object.group)
        || ["DaemonSet", "Deployment"].contains(&object.kind);
    is_container(object) || holds_data || (addon == AddonKind::Network && is_workload)
}

/// The objects of `held` that are none of `wanted`. Both are lists of references.
fn dropped<'a>(held: &[&'a str], wanted: &[&str]) -> Vec<(&'a str, ObjectId<'a>)> {
    let wanted: Vec<ObjectId> = wanted
        .iter()
        .filter_map(|reference| ObjectId::parse(reference))
        .collect();
    let mut dropped = Vec::new();
    for reference in held {
        if let Some(object) = ObjectId::parse(reference)
            && !wanted.contains(&object)
        {
            dropped.push((*reference, object));
        }
    }
    dropped
}

/// What is deleted if the add-on comes to hold the objects of `references`. An object that another
/// add-on holds stays.
pub fn find(step: &Step, addon: &Addon, references: &[String], present: &Digests) -> Vec<Deletion> {
    let cluster = step.cluster();
    let records = cluster.records();
    let mut held = records.addon(addon.kind.key()).objects;
    held.retain(|reference| present.has(reference));
    let mut wanted: Vec<&str> = references.iter().map(String::as_str).collect();
    for key in records.keys().filter(|key| *key != addon.kind.key()) {
        wanted.extend(records.addon(key).objects);
    }

    let dropped = dropped(&held, &wanted);
    let leaving: Vec<ObjectId> = dropped.iter().map(|(_, object)| *object).collect();
    let mut deletions = Vec::new();
    for (reference, object) in dropped {
        if is_container(&object) && !may_delete_container(step, addon, &object, &leaving) {
            continue;
        }
        deletions.push(Deletion {
            reference: reference.to_owned(),
            title: format!("{object} of {}", addon.kind.title()),
            needs_consent: needs_consent(&object, addon.kind),
        });
    }
    deletions
}

/// A Namespace or a definition goes only with the whole add-on, and only if it surely holds nothing
/// of others.
fn may_delete_container(
    step: &Step,
    addon: &Addon,
    container: &ObjectId,
    leaving: &[ObjectId],
) -> bool {
    let is_system_namespace =
        container.kind == "Namespace" && SYSTEM_NAMESPACES.contains(&container.name);
    if !addon.sources.is_empty() || is_system_namespace {
        return false;
    }
    match contents::objects_of_others(step, container, leaving) {
        Ok(others) if others.is_empty() => return true,
        Ok(others) => {
            log::warn!(
                "{container} stays, as it holds what is no part of {}: {}",
                addon.kind.title(),
                list(others)
            );
        }
        Err(error) => log::warn!("{container} stays, as it is not known what it holds: {error}"),
    }
    false
}

/// Names the objects whose loss matters, even to a user who will not be asked, and fails unless the
/// user agrees.
pub fn confirm(step: &Step, deletions: &[Deletion]) -> Result<()> {
    let mut agreed = step.memory.agreed_deletions.locked();
    let mut titles = Vec::new();
    for deletion in deletions {
        if deletion.needs_consent && !agreed.contains(&deletion.title) {
            titles.push(deletion.title.clone());
        }
    }
    if titles.is_empty() || step.noop() {
        return Ok(());
    }
    let context = step.context();
    context.say(&format!(
        "The changed add-ons no longer hold these, so this run deletes:\n  {}",
        titles.join("\n  ")
    ));
    context.confirm(&format!(
        "Delete all that from the cluster '{}'?",
        step.cluster().name()
    ))?;
    agreed.extend(titles);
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
        use AddonKind::{Dashboard, Network};
        let rows = [
            (
                Network,
                "apps/v1 DaemonSet kube-flannel kube-flannel-ds",
                true,
            ),
            (
                Network,
                "operator.tigera.io/v1 Installation - default",
                true,
            ),
            (
                Network,
                "rbac.authorization.k8s.io/v1 ClusterRole - flannel",
                false,
            ),
            (Dashboard, "v1 Namespace - board", true),
            (
                Dashboard,
                "apiextensions.k8s.io/v1 CustomResourceDefinition - pins.example.test",
                true,
            ),
            (Dashboard, "v1 PersistentVolumeClaim board data", true),
            (Dashboard, "apps/v1 Deployment board web", false),
        ];
        for (addon, reference, expected) in rows {
            let object = ObjectId::parse(reference).unwrap();
            assert_eq!(needs_consent(&object, addon), expected, "{reference}");
        }
    }
}
