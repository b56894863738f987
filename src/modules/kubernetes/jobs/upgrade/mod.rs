//! Upgrades: which nodes are due, and whether they may go.

pub mod checkpoint;
pub mod node;
mod path;
mod preflight;
pub mod risks;

use super::begun::{Begun, targets_of};
use super::drain::Drains;
use super::memory::Memory;
use super::{backup, surveying};
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::checks::hosts::per_host;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::needs;
use crate::modules::kubernetes::version::Version;

pub const QUERY: Query = Query {
    detailed: true,
    ..Query::SETUP
};

fn is_due(cluster: &Desired, host: &Host) -> bool {
    let wanted = Some(cluster.version_for(host));
    let node = cluster.node(&host.name);
    let control_plane = Some(cluster.control_plane_version_for(host));
    host.probe.unfinished.upgrading
        || host.probe.node_version() != wanted
        || node.is_some_and(|node| node.cordoned_by_us || node.version != wanted)
        || (host.is_controller() && host.probe.control_plane_version() != control_plane)
}

fn changes_etcd(host: &Host) -> bool {
    let etcd = &host.probe.etcd;
    etcd.service.is_some()
        && host
            .asked_etcd_version()
            .is_some_and(|asked| Some(asked) != etcd.version)
}

/// Whether an earlier run has changed some of the control plane.
pub fn has_begun(survey: &Survey) -> bool {
    let is_ahead = |host: &Host| host.probe.control_plane_version() > survey.running_version();
    survey
        .controllers()
        .any(|host| host.probe.unfinished.upgrading || is_ahead(host))
}

pub fn begin(
    remote: &Remote,
    survey: Survey,
    memory: &Memory,
    options: &Value,
) -> Result<Begun<Drains>> {
    let survey = surveying::with_keys_if_needed(remote, survey, QUERY, |host| host.is_target)?;
    let mut cluster = Desired::new(survey, Goal::Upgrade);
    checks::cluster::require_running_nodes(&cluster, &[Work::Upgrade])?;
    // A flag that the last minor has removed stops the run before the first.
    let mut problems = per_host(
        cluster.targets().filter(|host| is_due(&cluster, host)),
        |host| checks::upgrade::host_problems(&cluster, host),
    );
    let last = needs::control_plane_version(&cluster);
    let mut stops = path::stops(remote, &cluster)?;
    // A node whose data holds it back is no reason to stay at a minor.
    if let Some(first) = stops.first() {
        let there = path::as_far_as(cluster.clone(), *first)?;
        if !there.targets().any(|host| is_due(&there, host)) {
            stops.remove(0);
        }
    }
    if let Some(next) = stops.first() {
        let versions = [vec![path::oldest(&cluster)], stops.clone(), vec![last]].concat();
        let versions: Vec<String> = versions.iter().map(Version::to_string).collect();
        remote.context.say(&format!(
            "The path of the upgrade: {}",
            versions.join(" -> ")
        ));
        cluster = path::as_far_as(cluster, *next)?;
    }
    cluster = path::with_companions(remote, cluster)?;
    problems.extend(checks::upgrade::skew(&cluster));
    if !cluster.is_foreign() {
        match memory.check_setup(&cluster) {
            Ok(credentials) => cluster.credentials = credentials,
            Err(error) => problems.push(error),
        }
    } else if cluster.bundle.is_some() {
        let why = "a bundle cannot upgrade a cluster that keelbolt did not build";
        problems.push(cluster.first().raw.problem("bundle", why));
    }

    let due: Vec<&Host> = cluster
        .targets()
        .filter(|host| is_due(&cluster, host))
        .collect();
    let (controllers, workers): (Vec<&Host>, Vec<&Host>) =
        due.iter().partition(|host| host.is_controller());
    let changes_control_plane = !controllers.is_empty() || cluster.targets().any(changes_etcd);
    if changes_control_plane {
        problems.extend(checks::cluster::missing_controllers(&cluster));
        problems.extend(checks::upgrade::etcd_problems(&cluster));
    }
    // A version that is refused already need not be fetched.
    if problems.is_empty() {
        problems.extend(preflight::problems(remote, &cluster, &due)?);
    }
    for risk in risks::find(remote, &cluster, &due, last)? {
        if options.get("force").is_true() {
            log::warn!("{}", risk.msg);
        } else {
            problems.push(risk);
        }
    }
    Error::all(problems)?;
    let drains = Drains::ask_first(remote, &cluster, &due, options)?;

    let mut needs_backup = changes_control_plane;
    let backup_file = options
        .get("backup")
        .as_str()
        .map(|given| backup_file(given, stops.first()));
    // What the first attempt saved is the only way back.
    let earlier = checkpoint::continued(&cluster)
        .filter(|checkpoint| checkpoint::has_changed_data(&cluster, checkpoint));
    if let Some(file) = &backup_file
        && (has_begun(&cluster) || earlier.is_some())
        && backup::path(file).is_file()
    {
        remote.context.say(&format!(
            "Keeping the backup {file}, as the upgrade has already begun"
        ));
        needs_backup = false;
    }
    let (changing, in_service): (Vec<&Host>, Vec<&Host>) =
        cluster.targets().partition(|host| is_due(&cluster, host));
    let unchanged_controllers = in_service
        .iter()
        .filter(|host| host.is_controller() && changes_control_plane);
    let mut saving: Vec<&Host> = changing
        .iter()
        .chain(unchanged_controllers)
        .copied()
        .collect();
    // Without a checkpoint from its start, nobody knows what an upgrade under way has replaced.
    if has_begun(&cluster) && checkpoint::continued(&cluster).is_none() {
        saving.clear();
    }
    // The cluster's own add-ons move on only once every controller has.
    let mut addon_hosts = Vec::new();
    if cluster.joined_controllers().all(|host| host.is_target) {
        addon_hosts.extend(cluster.target_controllers());
    }
    let answer = map! {
        "controllers" => targets_of(controllers),
        "workers" => targets_of(workers),
        "in_service" => targets_of(in_service.clone()),
        "saving" => targets_of(saving),
        "needs_backup" => needs_backup,
        "backup" => backup_file,
        "is_last" => stops.is_empty(),
        "etcd_hosts" => targets_of(cluster.target_controllers()),
        "addon_hosts" => targets_of(addon_hosts),
    };
    Ok(Begun {
        state: drains,
        cluster,
        answer,
    })
}

/// Each minor gets a backup of its own, so one before a `stop` has that in its name.
fn backup_file(given: &str, stop: Option<&Version>) -> String {
    match stop {
        Some(stop) if !given.ends_with('/') && !backup::path(given).is_dir() => {
            format!(
                "{}-before-{}.tar",
                given.trim_end_matches(".tar"),
                stop.series()
            )
        }
        _ => given.to_owned(),
    }
}
