//! What forbids an upgrade, even with `force`.

use std::collections::BTreeSet;

use super::refusal;
use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::lifecycle::quorum::Etcd;
use crate::modules::kubernetes::steps::etcd;
use crate::modules::kubernetes::version::{OLDEST_ETCD, Version};
use crate::modules::support::problems::together;

/// The minor from which a component refuses a flag, by the probe's section that holds its flags.
const REMOVED_FLAGS: [(u32, &str, &str); 6] = [
    (31, "kubelet-flags", "keep-terminated-pod-volumes"),
    (33, "apiserver", "cloud-provider"),
    (33, "apiserver", "cloud-config"),
    (34, "kubelet-flags", "cloud-config"),
    (34, "kubelet-flags", "register-schedulable"),
    (35, "kubelet-flags", "pod-infra-container-image"),
];
/// How many minors a kubelet may lag behind the API servers.
const KUBELET_LAG: u32 = 3;

/// Kubernetes' rules on which versions may run together.
pub fn skew(cluster: &Cluster) -> Vec<Error> {
    if cluster.chosen().all(|host| host.asked_version().is_none()) {
        return vec![
            refusal("the data names no version to upgrade to".into())
                .hint("set kubernetes::kubernetes_version"),
        ];
    }
    let planes: BTreeSet<Version> = cluster
        .chosen()
        .filter(|it| it.is_controller())
        .map(|it| cluster.plane_version(it))
        .collect();
    let mut problems = Vec::new();
    problems.extend((planes.len() > 1).then(|| {
        refusal(format!(
            "the controllers' data names different versions: {}",
            list(&planes)
        ))
    }));
    let live = cluster.version();
    let oldest_after = cluster
        .controllers()
        .filter(|it| it.probe.joined())
        .map(|it| cluster.plane_version(it))
        .min()
        .unwrap_or(live);
    let mut per_host = Vec::new();
    for host in cluster.chosen() {
        let (wanted, running) = match host.is_controller() {
            true => (
                cluster.plane_version(host),
                host.probe.control_plane_version(),
            ),
            false => (cluster.version_for(host), host.probe.node_version()),
        };
        let packages = cluster.version_for(host);
        let has_own_packages =
            host.is_controller() && host.settings.kubernetes_package_version.is_some();
        // kubeadm installs no release that is later than itself.
        let can_run = |running: Version| {
            packages.minor() == wanted.minor() && (packages >= wanted || wanted == running)
        };
        let problem = match running.unwrap_or(wanted) {
            running if wanted < running => refusal(format!(
                "the data says {wanted}, but {running} is running, and there is no way back"
            )),
            _ if host.is_controller() && (wanted.0, wanted.1) > (live.0, live.1 + 1) => {
                let step = format!("{}.{}", live.0, live.1 + 1);
                refusal(format!("the data says {wanted}, but {live} is running, and an upgrade cannot skip a minor"))
                    .hint(format!("upgrade to {step} first"))
            }
            running if has_own_packages && !can_run(running) => refusal(format!(
                "the data says {wanted}, but its packages would be {packages}"
            ))
            .hint(format!(
                "change {} to match, or remove it",
                host.raw.cite("kubernetes_package_version")
            )),
            running
                if !host.is_controller()
                    && wanted != running
                    && wanted.minor() != oldest_after.minor() =>
            {
                refusal(format!(
                    "a worker is upgraded to the controllers' minor, {}, and not to {wanted}",
                    oldest_after.minor()
                ))
                .hint("upgrade the controllers first, or make them targets too")
            }
            _ => continue,
        };
        per_host.push((host.target.clone(), problem));
    }
    if let Some(plane) = planes.last() {
        let lags = |node: &&crate::modules::kubernetes::probe::Node| {
            node.version.is_some_and(|it| it.1 + KUBELET_LAG < plane.1)
        };
        let behind = list(
            cluster
                .nodes
                .iter()
                .flatten()
                .filter(lags)
                .map(|node| &node.name),
        );
        let problem = refusal(format!(
            "the kubelet of {behind} would be more than {KUBELET_LAG} minors older than {plane}"
        ));
        problems.extend((!behind.is_empty()).then(|| problem.hint("upgrade those nodes first")));
    }
    problems.into_iter().chain(together(per_host)).collect()
}

pub fn host_problems(cluster: &Cluster, host: &Host) -> Vec<Error> {
    let wanted = cluster.version_for(host);
    let is_in_use = |(since, section, flag): &(u32, &str, &str)| {
        wanted.1 >= *since && host.probe.flags(section).any(|it| it == *flag)
    };
    let removed = REMOVED_FLAGS
        .into_iter()
        .filter(is_in_use)
        .map(|(since, section, flag)| {
            let component = if section == "apiserver" {
                "the API server"
            } else {
                "the kubelet"
            };
            refusal(format!(
                "{component} runs with --{flag}, which 1.{since} removed"
            ))
            .hint("take the flag away at the running version first")
        });
    let unpackaged = host.probe.version("kubelet").is_none();
    removed
        .chain(
            unpackaged
                .then(|| refusal("its kubelet does not come from the package kubelet".into())),
        )
        .collect()
}

pub fn etcd_problems(cluster: &Cluster) -> Vec<Error> {
    let etcd = Etcd::of(cluster);
    let is_chosen = |host: &Host| host.chosen && etcd.on(host).is_some();
    let own = cluster.controllers().filter(|host| is_chosen(host));
    let mut problems: Vec<Error> = own
        .filter_map(|host| {
            etcd.may_pause(|it| it.host.as_ref() == Some(&host.target.name))
                .err()
        })
        .take(1)
        .collect();
    // kubeadm upgrades a stacked member itself.
    for member in etcd
        .members
        .iter()
        .filter(|_| !cluster.controllers().any(|host| host.probe.has("stacked")))
    {
        let host = cluster
            .chosen()
            .find(|host| Some(&host.target.name) == member.host.as_ref());
        let version = host
            .and_then(etcd::asked_version)
            .or(member.version.as_deref().and_then(Version::find));
        problems.extend(
            version
                .filter(|version| *version < OLDEST_ETCD)
                .map(|version| {
                    refusal(format!(
                        "the etcd member {} would be at {version}, and kubeadm needs {OLDEST_ETCD}",
                        member.name
                    ))
                    .hint("raise kubernetes::etcd_version, or upgrade an etcd that lives elsewhere")
                }),
        );
    }
    problems
}
