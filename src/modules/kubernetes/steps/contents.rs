//! The objects that would go with an add-on's Namespace or CustomResourceDefinition, and which of them are others'.

use std::collections::HashSet;

use super::obsolete::Id;
use super::{Runner, errand_of};
use crate::base::error::Result;
use crate::base::value::map;

/// One line of the task's answer.
struct Listed<'a> {
    id: Id<'a>,
    uid: &'a str,
    owners: Vec<&'a str>,
}

/// The objects in `container` that are not the add-on's. `held` are the add-on's own.
pub fn foreign_objects(runner: &Runner, container: &Id, held: &[Id]) -> Result<Vec<String>> {
    let job = map! { "job" => "list", "kind" => container.kind, "name" => container.name };
    let listing = errand_of(
        "kubernetes::contents",
        runner.call.context,
        runner.cluster,
        runner.api_host()?,
        job,
    )?;
    Ok(foreign_in(&listing, held))
}

fn parse(line: &str) -> Option<Listed<'_>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    // Some kinds allow spaces in a name, so the last two words are taken first.
    let [version, kind, namespace, name, .., uid, owners] = words[..] else {
        return None;
    };
    let owners = owners
        .split(',')
        .filter(|owner| *owner != "<none>")
        .collect();
    Some(Listed {
        id: Id::new(version, kind, namespace, name),
        uid,
        owners,
    })
}

/// Kubernetes makes these by itself, and names no owner in them.
fn is_automatic(object: &Id, held: &[Id]) -> bool {
    match (object.kind, object.name) {
        ("Event", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") => true,
        ("Endpoints", _) => held.contains(&Id {
            kind: "Service",
            ..*object
        }),
        _ => false,
    }
}

fn foreign_in(listing: &str, held: &[Id]) -> Vec<String> {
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
    fn what_an_addon_or_kubernetes_made_is_not_foreign() {
        let held = ["apps/v1 Deployment board web", "v1 Service board web"]
            .map(|line| Id::parse(line).unwrap());
        let own = "v1 Pod board web-1-a u3 u2
            apps/v1 ReplicaSet board web-1 u2 u1
            apps/v1 Deployment board web u1 <none>
            v1 Service board web u4 <none>
            v1 Endpoints board web u5 <none>
            v1 ServiceAccount board default u6 <none>
            v1 ConfigMap board kube-root-ca.crt u7 <none>
            events.k8s.io/v1 Event board web.1 u8 <none>\n";
        assert_eq!(foreign_in(own, &held), [""; 0]);
        let more = "v1 Secret board mine u9 <none>\nv1 Pod board static u10 a-node\nv1 Endpoints board db u11 <none>";
        assert_eq!(
            foreign_in(&format!("{own}{more}"), &held),
            [
                "Secret board/mine",
                "Pod board/static",
                "Endpoints board/db"
            ]
        );
    }
}
