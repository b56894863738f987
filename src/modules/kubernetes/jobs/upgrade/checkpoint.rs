//! What an upgrade saves on its nodes before it changes them, for `kubernetes::rollback`.

use super::has_begun;
use crate::modules::kubernetes::observe::checkpoint::{Checkpoint, Versions};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::needs;
use crate::modules::kubernetes::version::Version;

fn running_etcd(survey: &Survey) -> Option<Version> {
    survey
        .controllers()
        .filter_map(|host| host.probe.etcd.member_version())
        .min()
}

fn goal(cluster: &Desired) -> Versions {
    let asked_etcd = cluster
        .target_controllers()
        .find_map(Host::asked_etcd_version);
    Versions {
        control_plane: needs::control_plane_version(cluster),
        etcd: running_etcd(cluster).map(|running| asked_etcd.unwrap_or(running)),
    }
}

/// A controller's checkpoint, if this run goes on with the upgrade that wrote it.
pub fn continued(cluster: &Desired) -> Option<&Checkpoint> {
    let goal = goal(cluster);
    let is_only_of_workers = cluster.target_controllers().next().is_none();
    let mut checkpoints = cluster
        .controllers()
        .filter_map(|host| host.probe.checkpoint.as_ref());
    checkpoints.find(|checkpoint| {
        checkpoint.goal == goal
            || (is_only_of_workers && checkpoint.goal.control_plane == goal.control_plane)
            || (has_begun(cluster) && checkpoint.from.control_plane == cluster.version())
    })
}

/// Whether going back from this upgrade needs its backup: the control plane has changed, or etcd's
/// data is of a later minor.
pub fn has_changed_data(survey: &Survey, checkpoint: &Checkpoint) -> bool {
    survey.controllers().any(|host| {
        let own = host.checkpoint_of(checkpoint);
        let etcd = host.probe.etcd.member_version().zip(checkpoint.from.etcd);
        own.is_some_and(|own| own.is_upgraded)
            || etcd.is_some_and(|(now, before)| now.minor != before.minor)
    })
}

/// The host's checkpoint. `backup` is the one that this run has taken, which is of use only while nothing
/// has changed.
pub fn of(cluster: &Desired, host: &Host, backup: Option<String>) -> Checkpoint {
    let node = host.probe.node_version().unwrap_or(cluster.version());
    let Some(earlier) = continued(cluster) else {
        let from = Versions {
            control_plane: cluster.version(),
            etcd: running_etcd(cluster),
        };
        return Checkpoint {
            goal: goal(cluster),
            from,
            node,
            backup,
            is_upgraded: false,
        };
    };
    let own = host.checkpoint_of(earlier);
    Checkpoint {
        node: own.map_or(node, |own| own.node),
        backup: backup
            .filter(|_| !has_changed_data(cluster, earlier))
            .or(earlier.backup.clone()),
        ..earlier.clone()
    }
}
