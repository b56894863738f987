//! What forbids an upgrade, even with `force`.

use std::collections::BTreeSet;

use super::hosts::per_host;
use super::quorum::Etcd;
use super::system;
use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::version::{self, Version};

#[derive(Clone, Copy)]
enum Component {
    Kubelet,
    ApiServer,
}

/// The minor from which a component refuses a flag.
const REMOVED_FLAGS: [(u32, Component, &str); 6] = [
    (31, Component::Kubelet, "keep-terminated-pod-volumes"),
    (33, Component::ApiServer, "cloud-provider"),
    (33, Component::ApiServer, "cloud-config"),
    (34, Component::Kubelet, "cloud-config"),
    (34, Component::Kubelet, "register-schedulable"),
    (35, Component::Kubelet, "pod-infra-container-image"),
];
/// cAdvisor's flags, which the kubelet refuses from 1.37 on.
const CADVISOR_FLAGS: &str = "application-metrics-count-limit boot-id-file container-hints \
    containerd containerd-namespace enable-load-reader event-storage-age-limit \
    event-storage-event-limit global-housekeeping-interval log-cadvisor-usage machine-id-file \
    storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password \
    storage-driver-secure storage-driver-table storage-driver-user";
/// This kubeadm fails on an empty `kubeadm-flags.env`, which it writes itself. So an upgrade that
/// was interrupted could not be finished.
const BROKEN_KUBEADM: Version = Version::new(1, 35, 0);
/// How many minors a kubelet may lag behind the API servers.
const KUBELET_LAG: u32 = 3;

pub fn upgrade_refused(message: impl Into<String>) -> Error {
    Error::new("kubernetes/upgrade-refused", message)
}

/// Kubernetes' rules on which versions may run together.
pub fn skew(cluster: &Desired) -> Vec<Error> {
    if cluster.targets().all(|host| host.asked_version().is_none()) {
        return vec![
            upgrade_refused("the data names no version to upgrade to")
                .hint("set kubernetes::kubernetes_version"),
        ];
    }
    let mut problems = Vec::new();
    let wanted: BTreeSet<Version> = cluster
        .target_controllers()
        .map(|it| cluster.control_plane_version_for(it))
        .collect();
    if wanted.len() > 1 {
        problems.push(upgrade_refused(format!(
            "the controllers' data names different versions: {}",
            list(&wanted)
        )));
    }
    if let Some(newest) = wanted.last() {
        let lags = |node: &&Node| {
            node.version
                .is_some_and(|it| it.minor + KUBELET_LAG < newest.minor)
        };
        let behind = list(
            cluster
                .known_nodes()
                .iter()
                .filter(lags)
                .map(|node| &node.name),
        );
        if !behind.is_empty() {
            let problem = format!(
                "the kubelet of {behind} would be more than {KUBELET_LAG} minors older than \
                 {newest}"
            );
            problems.push(upgrade_refused(problem).hint("upgrade those nodes first"));
        }
    }
    problems.extend(per_host(cluster.targets(), |host| {
        Vec::from_iter(if host.is_controller() {
            controller_skew(cluster, host)
        } else {
            worker_skew(cluster, host)
        })
    }));
    problems
}

fn downgrade(wanted: Version, running: Version) -> Error {
    upgrade_refused(format!(
        "the data says {wanted}, but {running} is running, and an upgrade only goes forward"
    ))
    .hint("the plan kubernetes::rollback undoes the last upgrade")
}

fn controller_skew(cluster: &Desired, host: &Host) -> Option<Error> {
    let wanted = cluster.control_plane_version_for(host);
    let running = host.probe.control_plane_version().unwrap_or(wanted);
    if wanted < running {
        return Some(downgrade(wanted, running));
    }
    let oldest = cluster.version();
    let next_minor = Version::new(oldest.major, oldest.minor + 1, 0);
    if (wanted.major, wanted.minor) > (next_minor.major, next_minor.minor) {
        let problem = format!(
            "the data says {wanted}, but {oldest} is running, and an upgrade cannot skip a minor"
        );
        return Some(upgrade_refused(problem).hint(format!(
            "make every controller a target, or upgrade to {} first",
            next_minor.series()
        )));
    }
    // kubeadm installs no release that is later than itself.
    let packages = cluster.version_for(host);
    let can_install =
        packages.series() == wanted.series() && (packages >= wanted || wanted == running);
    if host.settings.kubernetes_package_version.is_some() && !can_install {
        let hint = format!(
            "change {} to match, or remove it",
            host.raw.cite("kubernetes_package_version")
        );
        return Some(
            upgrade_refused(format!(
                "the data says {wanted}, but its packages would be {packages}"
            ))
            .hint(hint),
        );
    }
    None
}

fn worker_skew(cluster: &Desired, host: &Host) -> Option<Error> {
    let wanted = cluster.version_for(host);
    let running = host.probe.node_version().unwrap_or(wanted);
    if wanted < running {
        return Some(downgrade(wanted, running));
    }
    let afterwards = cluster
        .joined_controllers()
        .map(|it| cluster.control_plane_version_for(it));
    let series = afterwards.min().unwrap_or(cluster.version()).series();
    if wanted != running && wanted.series() != series {
        let problem = format!(
            "a worker is upgraded to the controllers' minor, {series}, and not to {wanted}"
        );
        return Some(
            upgrade_refused(problem)
                .hint("upgrade the controllers first, or make them targets too"),
        );
    }
    None
}

pub fn host_problems(cluster: &Desired, host: &Host) -> Vec<Error> {
    let wanted = cluster.version_for(host);
    let api_flags = host
        .probe
        .api_server
        .as_ref()
        .map(|server| server.flags.as_slice());
    let mut problems = Vec::new();
    if wanted == BROKEN_KUBEADM && host.probe.kubeadm_version != Some(wanted) {
        let problem = format!("kubeadm {wanted} cannot finish an upgrade that was interrupted");
        problems.push(upgrade_refused(problem).hint("choose a later patch release"));
    }
    let of_cadvisor = CADVISOR_FLAGS
        .split(' ')
        .map(|flag| (37, Component::Kubelet, flag));
    for (since, component, flag) in REMOVED_FLAGS.into_iter().chain(of_cadvisor) {
        let (name, flags) = match component {
            Component::Kubelet => ("the kubelet", host.probe.kubelet_flags.as_slice()),
            Component::ApiServer => ("the API server", api_flags.unwrap_or_default()),
        };
        if wanted.minor >= since && flags.iter().any(|it| it == flag) {
            let problem = upgrade_refused(format!(
                "{name} runs with --{flag}, which 1.{since} removed"
            ));
            problems.push(problem.hint("take the flag away at the running version first"));
        }
    }
    // The other nodes get this check with those of an install.
    if cluster.is_foreign() {
        problems.extend(system::cgroups(cluster, host));
    }
    if host.probe.kubelet_version.is_none() {
        problems.push(upgrade_refused(
            "its kubelet does not come from the package kubelet",
        ));
    }
    problems
}

pub fn etcd_problems(survey: &Survey) -> Vec<Error> {
    let etcd = Etcd::of(survey);
    let mut problems = Vec::new();
    for host in survey
        .target_controllers()
        .filter(|host| etcd.member_on(host).is_some())
    {
        if let Err(refusal) = etcd.may_pause(|member| member.runs_on(&host.target)) {
            problems.push(refusal);
            break;
        }
    }
    // kubeadm upgrades a member in a static pod itself.
    if survey
        .controllers()
        .any(|host| host.probe.etcd.is_static_pod)
    {
        return problems;
    }
    for member in &etcd.members {
        let host = survey.targets().find(|host| member.runs_on(&host.target));
        let running = member.version.as_deref().and_then(Version::find);
        let Some(afterwards) = host.and_then(Host::asked_etcd_version).or(running) else {
            continue;
        };
        if afterwards < version::OLDEST_ETCD {
            let problem = format!(
                "the etcd member {} would be at {afterwards}, and kubeadm needs {}",
                member.name,
                version::OLDEST_ETCD
            );
            problems.push(
                upgrade_refused(problem).hint(
                    "raise kubernetes::etcd_version, or upgrade an etcd that lives elsewhere",
                ),
            );
        }
    }
    problems
}
