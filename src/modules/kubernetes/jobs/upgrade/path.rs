//! The versions through which an upgrade goes, and what must move along with each.

use crate::base::error::Result;
use crate::modules::kubernetes::checks::upgrade::upgrade_refused;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::bundle::collector::{Collector, Request};
use crate::modules::kubernetes::networks::PodNetwork;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::addons::{AddonKind, recorded_provider, recorded_version};
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::needs;
use crate::modules::kubernetes::settings::kinds::Method;
use crate::modules::kubernetes::version::{self, Version};

/// The version of the cluster's oldest part. kubeadm stores the cluster's own only after it has
/// upgraded the first controller.
pub fn oldest(cluster: &Desired) -> Version {
    let stored = cluster
        .existing_configuration()
        .get("kubernetesVersion")
        .as_str()
        .and_then(Version::find);
    let nodes = cluster
        .targets()
        .filter_map(|host| host.probe.node_version());
    nodes.chain(stored).fold(cluster.version(), Version::min)
}

/// One release of each minor that lies between the cluster and its data. Kubernetes lets a control
/// plane skip none, so they are only for a run that has every controller.
pub fn stops(remote: &Remote, cluster: &Desired) -> Result<Vec<Version>> {
    let goal = needs::control_plane_version(cluster);
    let running: Vec<Version> = cluster
        .controllers()
        .filter_map(|it| it.probe.control_plane_version())
        .collect();
    let newest = running.iter().copied().max().unwrap_or(goal);
    if !cluster.joined_controllers().all(|host| host.is_target) || goal.major != newest.major {
        return Ok(Vec::new());
    }
    let first_minor = newest.minor.max(oldest(cluster).minor + 1);
    let stop = |minor| match minor == newest.minor {
        // An earlier run has chosen it.
        true => Ok(newest),
        false => newest_on_offer(remote, cluster, Version::new(goal.major, minor, 0)),
    };
    (first_minor..goal.minor).map(stop).collect()
}

fn newest_on_offer(remote: &Remote, cluster: &Desired, series: Version) -> Result<Version> {
    let (offered, place) = match cluster.bundle()? {
        Some(bundle) => {
            let packages = bundle
                .contents
                .systems
                .values()
                .flat_map(|system| &system.packages);
            let kubeadms = packages.filter(|package| package.name == "kubeadm");
            (
                kubeadms
                    .map(|package| package.version.clone() + "\n")
                    .collect(),
                "the bundle",
            )
        }
        None => (ask_repositories(remote, cluster, series)?, "the repository"),
    };
    let releases = offered.lines().filter_map(Version::find);
    releases
        .filter(|it| it.series() == series.series())
        .max()
        .ok_or_else(|| {
            let series = series.series();
            upgrade_refused(format!(
                "an upgrade cannot skip a minor, and {place} has no release of {series}"
            ))
            .hint(format!(
                "upgrade to {series} first, with data that says where it is"
            ))
        })
}

/// A controller reads that minor's repository in a folder of its own.
fn ask_repositories(remote: &Remote, cluster: &Desired, series: Version) -> Result<String> {
    let host = cluster.require_api_host()?.at_version(series)?;
    let collector = Collector::on(remote, host.clone(), cluster.clone());
    let sources = collector.sources(&host);
    let offered = collector.ask(Request::Versions { sources });
    collector.discard()?;
    offered.map_err(|error| {
        error.within(format!(
            "an upgrade cannot skip a minor, and {} cannot be had",
            series.series()
        ))
    })
}

/// The cluster with this stop as its goal. A target whose data asks for less keeps that.
pub fn as_far_as(cluster: Desired, stop: Version) -> Result<Desired> {
    let mut survey = cluster.survey;
    for host in &mut survey.hosts {
        if host.is_target && host.asked_version().is_some_and(|asked| asked > stop) {
            *host = host.at_version(stop)?;
        }
    }
    Ok(Desired::new(survey, Goal::Upgrade))
}

/// Gives a version to each part that the goal has outgrown, unless the data names one for it.
pub fn with_companions(remote: &Remote, cluster: Desired) -> Result<Desired> {
    if cluster.is_foreign() {
        return Ok(cluster);
    }
    let network = pod_network(&cluster, needs::control_plane_version(&cluster));
    let mut survey = cluster.survey.clone();
    let mut said = Vec::new();
    for host in survey.hosts.iter_mut().filter(|host| host.is_target) {
        let moves = [
            ("etcd", "etcd_version", etcd(host)),
            (
                "containerd",
                "containerd_version",
                containerd(host, cluster.version_for(host)),
            ),
            ("the pod network", "cni_provider_version", network),
        ];
        for (title, setting, version) in moves {
            let Some(version) = version else { continue };
            *host = host.with_settings(|raw| raw.set(setting, version.to_string().into(), None))?;
            if !said.contains(&title) {
                remote
                    .context
                    .say(&format!("The upgrade also moves {title} to {version}"));
                said.push(title);
            }
        }
    }
    Ok(Desired::new(survey, Goal::Upgrade))
}

fn etcd(host: &Host) -> Option<Version> {
    let running = host.probe.etcd.member_version()?;
    let is_ours_to_choose =
        host.asked_etcd_version().is_none() && host.settings.etcd_install_method == Method::Archive;
    let is_outgrown =
        running < version::OLDEST_ETCD && running.series() == version::OLDEST_ETCD.series();
    (is_ours_to_choose && is_outgrown).then_some(version::LAST_OF_OLDEST_ETCD)
}

fn containerd(host: &Host, kubernetes: Version) -> Option<Version> {
    let settings = &host.settings;
    let running = host.probe.runtime.downloaded(Program::Containerd)?;
    let is_named = settings.containerd_version.is_some()
        || settings.containerd_source.is_some()
        || settings.containerd_archive.is_some();
    (!is_named && !kubernetes.runs_on_containerd(running)).then_some(version::CONTAINERD)
}

fn pod_network(survey: &Survey, kubernetes: Version) -> Option<Version> {
    let network = PodNetwork::named(recorded_provider(survey)?)?;
    let named = survey.settings().cni_provider_version;
    let release = named.or(recorded_version(survey, AddonKind::Network))?;
    let successor = network.successor(release, kubernetes)?;
    // The add-ons move only once every controller has.
    let can_move = named.is_none() && survey.joined_controllers().all(|host| host.is_target);
    if !can_move {
        log::warn!(
            "{} {release} is not tested with Kubernetes {}; its next release would be {successor}",
            network.name,
            kubernetes.series()
        );
    }
    can_move.then_some(successor)
}
