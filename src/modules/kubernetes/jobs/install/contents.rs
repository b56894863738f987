//! The objects that would go with an add-on's Namespace or CustomResourceDefinition, and which of
//! them belong to others.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use crate::base::error::Result;
use crate::modules::kubernetes::jobs::helper::fetch_text;
use crate::modules::kubernetes::jobs::step::Step;
use crate::modules::kubernetes::render::input::Local;
use crate::modules::support::input::TaskInput;

/// What tells objects apart. The version of an object's API is no part of that.
#[derive(Clone, Copy, PartialEq)]
pub struct ObjectId<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    /// Empty if the object has none, or is in `default`, which a manifest need not name.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ObjectId<'a> {
    fn new(version: &'a str, kind: &'a str, namespace: &'a str, name: &'a str) -> ObjectId<'a> {
        let (group, _) = version.rsplit_once('/').unwrap_or_default();
        let namespace = if ["-", "<none>", "default"].contains(&namespace) {
            ""
        } else {
            namespace
        };
        ObjectId {
            group,
            kind,
            namespace,
            name,
        }
    }

    /// Reads a line of an add-on's record.
    pub fn parse(reference: &'a str) -> Option<ObjectId<'a>> {
        let words: Vec<&str> = reference.split(' ').collect();
        let [version, kind, namespace, name] = words[..] else {
            return None;
        };
        Some(ObjectId::new(version, kind, namespace, name))
    }
}

impl fmt::Display for ObjectId<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace {
            "" => write!(out, "{} {}", self.kind, self.name),
            namespace => write!(out, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ContentsInput {
    #[serde(flatten)]
    local: Local,
    kind: String,
    name: String,
}

impl TaskInput for ContentsInput {
    const TASK: &str = "kubernetes::contents";
}

/// One line of the task's answer.
struct Listed<'a> {
    id: ObjectId<'a>,
    uid: &'a str,
    owners: Vec<&'a str>,
}

/// The objects in `container` that are not the add-on's. `held` are the add-on's own.
pub fn objects_of_others(
    step: &Step,
    container: &ObjectId,
    held: &[ObjectId],
) -> Result<Vec<String>> {
    let cluster = step.cluster();
    let controller = step.api_host(&cluster)?;
    let input = ContentsInput {
        local: Local::of(controller),
        kind: container.kind.to_owned(),
        name: container.name.to_owned(),
    };
    Ok(others_in(
        &fetch_text(step.remote, controller, input, false)?,
        held,
    ))
}

fn parse(line: &str) -> Option<Listed<'_>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    // Some kinds allow spaces in a name, so the last two words are taken from the end.
    let [version, kind, namespace, name, .., uid, owners] = words[..] else {
        return None;
    };
    Some(Listed {
        id: ObjectId::new(version, kind, namespace, name),
        uid,
        owners: owners
            .split(',')
            .filter(|owner| *owner != "<none>")
            .collect(),
    })
}

/// Whether Kubernetes makes this object by itself, and names no owner in it.
fn is_automatic(object: &ObjectId, held: &[ObjectId]) -> bool {
    match (object.kind, object.name) {
        ("Event", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") => true,
        ("Endpoints", _) => held.contains(&ObjectId {
            kind: "Service",
            ..*object
        }),
        _ => false,
    }
}

fn others_in(listing: &str, held: &[ObjectId]) -> Vec<String> {
    let mut rest: Vec<Listed> = listing.lines().filter_map(parse).collect();
    let mut ours: HashSet<&str> = HashSet::new();
    // Each round finds one more generation: a Deployment, then its ReplicaSets, then their pods.
    loop {
        let is_ours = |object: &Listed| {
            let is_descendant =
                !object.owners.is_empty() && object.owners.iter().all(|owner| ours.contains(owner));
            is_descendant || held.contains(&object.id) || is_automatic(&object.id, held)
        };
        let (found, others): (Vec<Listed>, Vec<Listed>) = rest.into_iter().partition(is_ours);
        if found.is_empty() {
            return others.iter().map(|object| object.id.to_string()).collect();
        }
        ours.extend(found.iter().map(|object| object.uid));
        rest = others;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_addon_or_kubernetes_made_is_not_anothers() {
        let held = ["apps/v1 Deployment board web", "v1 Service board web"]
            .map(|line| ObjectId::parse(line).unwrap());
        let own = "v1 Pod board web-1-a u3 u2
            apps/v1 ReplicaSet board web-1 u2 u1
            apps/v1 Deployment board web u1 <none>
            v1 Service board web u4 <none>
            v1 Endpoints board web u5 <none>
            v1 ServiceAccount board default u6 <none>
            v1 ConfigMap board kube-root-ca.crt u7 <none>
            events.k8s.io/v1 Event board web.1 u8 <none>\n";
        assert_eq!(others_in(own, &held), [""; 0]);
        let more = "v1 Secret board mine u9 <none>
            v1 Pod board static u10 a-node
            v1 Endpoints board db u11 <none>";
        assert_eq!(
            others_in(&format!("{own}{more}"), &held),
            [
                "Secret board/mine",
                "Pod board/static",
                "Endpoints board/db"
            ]
        );
    }
}
