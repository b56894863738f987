//! Private keys stay on the controllers, unless a run must copy one to a host or sign with one.

use super::{SHARED, leaves_of};
use crate::base::error::Result;
use crate::engine::plan::Context;
use crate::modules::kubernetes::ask;
use crate::modules::kubernetes::cluster::{Cluster, Purpose};
use crate::modules::kubernetes::host::Host;

/// Asks the controllers again, for their keys too, if one of them lacks something that only those can give it.
pub fn fetch_if_needed(context: &Context, cluster: &mut Cluster) -> Result<()> {
    if context.noop || !are_needed(cluster) {
        return Ok(());
    }
    ask::fetch_keys(context, cluster)
}

pub fn are_needed(cluster: &Cluster) -> bool {
    if !cluster.purpose.admits()
        || !cluster
            .controllers()
            .any(|host| host.probe.withholds_keys())
    {
        return false;
    }
    // The targets of a removal are the hosts that leave, and it is the others that it sets up again.
    let is_set_up = |host: &&Host| {
        if cluster.purpose == Purpose::Remove {
            !host.chosen
        } else {
            host.chosen
        }
    };
    let gets_files = |host: &&Host| !host.settings.delegated_pki && !host.is_foreign();
    let mut hosts = cluster.controllers().filter(is_set_up).filter(gets_files);
    hosts.any(|host| lacks_a_shared_key(cluster, host) || needs_a_leaf(host))
}

fn lacks_a_shared_key(cluster: &Cluster, host: &Host) -> bool {
    SHARED.iter().any(|slot| {
        let is_in_data = slot.in_data(host).is_some_and(|pair| !pair.key.is_empty());
        let is_on_a_controller = cluster
            .controllers()
            .any(|other| other.probe.has_key(slot.file));
        !is_in_data && is_on_a_controller && !host.probe.key_is_in_place(slot.file)
    })
}

/// Whether one of etcd's certificates must be issued for the host, or written to it again.
fn needs_a_leaf(host: &Host) -> bool {
    let authority = super::pair_among("etcd/ca", |name| host.probe.text(name));
    leaves_of(host)
        .filter(|slot| slot.in_data(host).is_none())
        .any(|slot| {
            let is_valid = match (slot.on_host(host), &authority) {
                (Some(pair), Some(authority)) => {
                    pair.flaw(Some(authority), &slot.names_for(host)).is_none()
                }
                _ => false,
            };
            !is_valid || !host.probe.key_is_in_place(slot.file)
        })
}
