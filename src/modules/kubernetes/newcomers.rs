//! The workers of a cluster that is being founded. Nothing depends on them until they join, so they are
//! prepared on a copy of what the run knows, beside the steps that start the control plane.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::cluster::Cluster;
use super::host::Host;
use super::lease::Claim;
use crate::base::mutex::Locked;
use crate::engine::inventory::Target;

/// The tasks that read nothing which another host's steps change.
const PREPARATION: [&str; 4] = ["repos", "packages", "config", "images"];

#[derive(Default)]
pub struct Newcomers(Mutex<Vec<Arc<Group>>>);

/// Those of one cluster.
struct Group {
    names: HashSet<String>,
    claim: Claim,
    /// Held through each of their steps, and gone once they are recalled.
    copy: Mutex<Option<Cluster>>,
}

impl Newcomers {
    /// A running cluster has none: there controllers change first, and a failure stops the rest.
    pub fn set_aside(&self, cluster: &Cluster, claim: Claim) -> HashSet<String> {
        let is_founding = !cluster.exists() && cluster.controllers().any(|host| host.chosen);
        let is_new = |host: &&Host| is_founding && !host.is_controller() && !host.probe.joined();
        let names: HashSet<String> = cluster
            .chosen()
            .filter(is_new)
            .map(|host| host.target.name.clone())
            .collect();
        if !names.is_empty() {
            let copy = Mutex::new(Some(cluster.clone()));
            self.0.locked().push(Arc::new(Group {
                names: names.clone(),
                claim,
                copy,
            }));
        }
        names
    }

    /// Does the work on the copy, if it is a task of preparation and all its targets are newcomers.
    pub fn prepare<T>(
        &self,
        task: &str,
        targets: &[Target],
        work: impl FnOnce(&mut Cluster) -> T,
    ) -> Option<T> {
        let covers = |group: &&Arc<Group>| {
            targets
                .iter()
                .all(|target| group.names.contains(&target.name))
        };
        let group = self
            .0
            .locked()
            .iter()
            .find(covers)
            .filter(|_| PREPARATION.contains(&task))
            .cloned()?;
        let mut copy = group.copy.locked();
        group.claim.confirm();
        copy.as_mut().map(work)
    }

    /// Waits for their running step, and hands over what was learnt of them. With `targets`, only for groups among those.
    pub fn recall(&self, targets: Option<&[Target]>, clusters: &mut [Cluster]) {
        let is_meant = |group: &mut Arc<Group>| {
            targets.is_none_or(|targets| {
                targets
                    .iter()
                    .any(|target| group.names.contains(&target.name))
            })
        };
        let groups: Vec<Arc<Group>> = self.0.locked().extract_if(.., is_meant).collect();
        for group in groups {
            let learnt = group
                .copy
                .locked()
                .take()
                .map(|copy| copy.hosts)
                .unwrap_or_default();
            for known in learnt
                .into_iter()
                .filter(|host| group.names.contains(&host.target.name))
            {
                if let Some(host) = clusters
                    .iter_mut()
                    .flat_map(|it| &mut it.hosts)
                    .find(|it| it.target == known.target)
                {
                    host.probe = known.probe;
                }
            }
        }
    }
}
