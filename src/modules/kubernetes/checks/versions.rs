//! Whether the versions that the data asks for fit what is installed. Only an upgrade changes a
//! node's version.

use super::hosts::per_host;
use crate::base::error::Error;
use crate::modules::kubernetes::errors::CONTRADICTION;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::settings::kinds::Runtime;
use crate::modules::kubernetes::version::Version;

/// What the task `packages` needs: it must never upgrade a node by accident.
pub fn packages(cluster: &Desired) -> Vec<Error> {
    per_host(cluster.targets_to_set_up(), |host| {
        let mut problems = Vec::new();
        let wanted = cluster.version_for(host);
        let setting = host.version_setting();
        if host.joined()
            && !cluster.is_upgrade()
            && let Some(installed) = host.probe.node_version()
            && installed != wanted
        {
            problems.push(would_upgrade(host, setting, wanted, installed));
        }
        if let Some(text) = &host.settings.kubernetes_package_version
            && Version::find(text).is_none()
        {
            problems.push(
                host.raw
                    .problem(setting, "it needs a full version such as 1.34.3"),
            );
        }
        problems
    })
}

fn would_upgrade(host: &Host, setting: &str, wanted: Version, running: Version) -> Error {
    host.raw
        .problem(
            setting,
            format!("it says {wanted}, but {running} is running"),
        )
        .with_kind(CONTRADICTION)
        .hint(
            "the install plans never upgrade a cluster; run the plan kubernetes::upgrade, \
             or set the running version",
        )
}

/// Whether the host's Kubernetes, containerd and etcd can run beside each other and the cluster's.
pub fn skew(cluster: &Desired, host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    if !cluster.is_upgrade() {
        problems.extend(against_control_plane(cluster, host));
    }
    let settings = &host.settings;
    let kubernetes = cluster.version_for(host);
    let containerd = settings
        .containerd_version
        .or(host.probe.runtime.containerd_version);
    let is_outgrown = containerd.is_some_and(|it| !kubernetes.runs_on_containerd(it));
    if settings.container_runtime == Runtime::Containerd && is_outgrown {
        problems.push(host.raw.problem(
            "containerd_version",
            format!("Kubernetes {kubernetes} needs containerd 2"),
        ));
    }
    if settings.manage_etcd {
        problems.extend(etcd_step(cluster, host));
    }
    problems
}

fn against_control_plane(cluster: &Desired, host: &Host) -> Option<Error> {
    let control_plane = cluster.version();
    let own = cluster.version_for(host);
    if host.is_controller()
        && let Some(asked) = host.settings.kubernetes_version
        && asked != control_plane
    {
        if !cluster.exists() {
            let why = format!(
                "it says {asked}, but {} has {control_plane}",
                cluster.first().target
            );
            return Some(host.raw.problem("kubernetes_version", why));
        }
        // Where the packages differ too, the check of those has reported it.
        if !host.joined() || host.probe.node_version() == Some(own) {
            return Some(would_upgrade(
                host,
                "kubernetes_version",
                asked,
                control_plane,
            ));
        }
    }
    if host.joined() || own.minor == control_plane.minor || cluster.is_remote() {
        return None;
    }
    let why = format!(
        "version skew: kubeadm {own} cannot join a control plane of {control_plane}; use the \
         same minor"
    );
    Some(host.raw.problem(host.version_setting(), why))
}

/// Whether the host's etcd member may move to the version that the data asks for.
fn etcd_step(cluster: &Desired, host: &Host) -> Option<Error> {
    let wanted = host.asked_etcd_version()?;
    let running = host.probe.etcd.member_version()?;
    let problem = |why: &str| {
        host.raw.problem(
            "etcd_version",
            format!("it makes {wanted}, but {running} is running, and {why}"),
        )
    };
    if wanted.major != running.major
        || wanted.minor < running.minor
        || wanted.minor > running.minor + 1
    {
        return Some(problem("etcd moves only forward, one minor at a time"));
    }
    if wanted.minor == running.minor {
        return None;
    }
    if !cluster.is_upgrade() {
        return Some(
            problem("there is no way back")
                .hint("run the plan kubernetes::upgrade, which takes a backup first"),
        );
    }
    match running.least_before_next_etcd() {
        Some(least) if running < least => {
            Some(problem(&format!("the next minor needs {least} first")))
        }
        _ => None,
    }
}
