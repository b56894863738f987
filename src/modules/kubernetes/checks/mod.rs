//! What is observed and what is desired in, problems out. Nothing here reaches a host.

pub mod bundle;
pub mod certificates;
pub mod cluster;
pub mod components;
pub mod downloads;
pub mod etcd;
pub mod flags;
pub mod foreign;
pub mod health;
pub mod hosts;
pub mod identity;
pub mod mounts;
pub mod networks;
pub mod pod_network;
pub mod ports;
pub mod quorum;
pub mod runtime;
pub mod safeguards;
pub mod scheduled;
pub mod status;
pub mod system;
pub mod upgrade;
pub mod versions;

use super::render::desired::Desired;
use crate::base::error::Error;
use hosts::per_host;

/// Everything that must hold before any node is set up.
pub fn all(desired: &Desired) -> Vec<Error> {
    let mut problems = hosts::basics(desired.targets_to_set_up());
    problems.extend(versions::packages(desired));
    problems.extend(desired.conflicts.clone());
    problems.extend(cluster::existence(desired));
    problems.extend(cluster::unfinished(desired, cluster::excused(desired)));
    problems.extend(cluster::nodes_of_other_clusters(
        desired,
        desired.authority(),
    ));
    problems.extend(cluster::unchangeable(desired));
    if desired.is_foreign() {
        problems.extend(foreign::install_problems(desired));
    } else {
        problems.extend(networks::problems(desired));
        problems.extend(pod_network::problems(desired));
        problems.extend(etcd::problems(desired));
        problems.extend(safeguards::problems(desired));
    }
    problems.extend(identity::duplicates(desired));
    problems.extend(system::clones(desired));
    for check in [
        hosts::machine,
        versions::skew,
        identity::changes,
        components::problems,
        flags::problems,
        system::problems,
    ] {
        problems.extend(per_host(desired.targets_to_set_up(), |host| {
            check(desired, host)
        }));
    }
    problems
}

/// What must stop a run before it installs or sets up any program.
pub fn software(cluster: &Desired) -> Vec<Error> {
    [
        runtime::refusals(cluster),
        downloads::unchecked(cluster),
        bundle::problems(cluster),
    ]
    .concat()
}
