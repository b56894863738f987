//! Finds what kubeadm would refuse in the middle of an upgrade, before the first change.

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::modules::kubernetes::checks::upgrade::upgrade_refused;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::bundle::collector::{self, Collector};
use crate::modules::kubernetes::jobs::helper::{self, Request};
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::runtime::sandbox_image;
use crate::modules::support::problems::together;

/// A Job like the one with which kubeadm tries the cluster, and a pod like the Job's.
fn trial_objects(cluster: &Desired, host: &Host) -> String {
    let metadata = map! { "generateName" => "upgrade-health-check-" };
    let pod = map! {
        "restartPolicy" => "Never",
        "securityContext" => map! { "runAsUser" => 999, "runAsGroup" => 999, "runAsNonRoot" => true },
        "containers" => vec![map! { "name" => "upgrade-health-check", "image" => sandbox_image(cluster, host) }],
    };
    let job = map! { "template" => map! { "spec" => pod.clone() } };
    manifest::stream([
        Value::Map(
            map! { "apiVersion" => "batch/v1", "kind" => "Job", "metadata" => metadata.clone(), "spec" => job },
        ),
        Value::Map(
            map! { "apiVersion" => "v1", "kind" => "Pod", "metadata" => metadata, "spec" => pod },
        ),
    ])
}

/// Unpacks the host's next kubeadm in a folder of its own, for as long as `work` takes. Only that one
/// knows what its CoreDNS cannot carry over.
fn with_new_kubeadm<T>(
    remote: &Remote,
    cluster: &Desired,
    host: &Host,
    work: impl FnOnce(Option<String>) -> Result<T>,
) -> Result<T> {
    let collector = Collector::on(remote, host.clone(), cluster.clone());
    let specs = format!("kubeadm={}", cluster.package_version_for(host));
    let fetched = collector.ask(collector::Request::Kubeadm {
        sources: collector.sources(host),
        specs,
    });
    let outcome = fetched.and_then(|_| {
        work(Some(format!(
            "{}/kubeadm/usr/bin/kubeadm",
            collector.folder()
        )))
    });
    collector.discard()?;
    outcome
}

/// `due` are the hosts that are to be upgraded, controllers first.
pub fn problems(remote: &Remote, cluster: &Desired, due: &[&Host]) -> Result<Vec<Error>> {
    // A node that kubeadm has begun on may be broken just by that, and only kubeadm can mend it.
    let hosts: Vec<&Host> = due
        .iter()
        .copied()
        .filter(|host| !host.probe.unfinished.upgrading)
        .collect();
    let checks_cluster = |host: &Host| {
        host.is_controller()
            && host.probe.nodes.is_some()
            && due[0].target == host.target
            && !host.waives("CreateJob")
    };
    let ask = |new_kubeadm: Option<String>| {
        helper::ask_each(remote, cluster, &hosts, |host| Request::Preflight {
            kubeadm: new_kubeadm
                .clone()
                .filter(|_| checks_cluster(host))
                .unwrap_or("kubeadm".into()),
            waived: Vec::from_iter(host.settings.ignore_preflight_errors.iter().map(|it| &**it))
                .join(","),
            manifest: checks_cluster(host).then(|| trial_objects(cluster, host)),
        })
    };
    let lacks_new_kubeadm =
        |host: &Host| host.probe.kubeadm_version != Some(cluster.version_for(host));
    let answers = match hosts.first() {
        Some(first)
            if checks_cluster(first) && lacks_new_kubeadm(first) && cluster.bundle.is_none() =>
        {
            with_new_kubeadm(remote, cluster, first, ask)?
        }
        _ => ask(None)?,
    };
    let mut found = Vec::new();
    for (host, answer) in hosts.iter().zip(answers) {
        found.extend(
            answer
                .lines()
                .map(|line| (host.target.clone(), upgrade_refused(line))),
        );
    }
    let mut problems = together(found);

    let is_under_way = |name: &str| {
        due.iter()
            .any(|host| host.name == name && host.probe.unfinished.upgrading)
    };
    let nodes = cluster.known_nodes().iter();
    let not_ready =
        nodes.filter(|node| node.controller && !node.ready && !is_under_way(&node.name));
    let not_ready = list(not_ready.map(|node| &node.name));
    let applies = due
        .first()
        .is_some_and(|host| host.is_controller() && !host.waives("ControlPlaneNodesReady"));
    if applies && !super::has_begun(cluster) && !not_ready.is_empty() {
        problems.push(upgrade_refused(format!(
            "kubeadm needs every controller to be Ready, and {not_ready} is not"
        )));
    }
    Ok(problems)
}
