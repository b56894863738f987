//! Upgrades: which nodes are due, and the stages of one node's.

pub mod risks;
pub mod rules;

use super::quorum::{self};
use super::{backup, by_role, drain, not_nodes, running, silent_controllers, targets};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, With, map};
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::State;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::kubeadm::join_documents;
use crate::modules::kubernetes::steps::input::{self, package};
use crate::modules::kubernetes::steps::{Runner, etcd};
use crate::modules::support::problems::together;

fn refusal(msg: String) -> Error {
    Error::new("kubernetes/upgrade-refused", msg)
}

fn is_due(cluster: &Cluster, host: &Host) -> bool {
    let (version, node) = (Some(cluster.version_for(host)), cluster.node(&host.name));
    host.probe.has("upgrading")
        || host.probe.node_version() != version
        || node.is_some_and(|node| node.held || node.version != version)
        || (host.is_controller()
            && host.probe.control_plane_version() != Some(cluster.plane_version(host)))
}

/// Whether an earlier run has changed some of the control plane.
pub fn has_begun(cluster: &Cluster) -> bool {
    let is_ahead = |host: &Host| host.probe.control_plane_version() > cluster.live_version();
    cluster
        .controllers()
        .any(|host| host.probe.has("upgrading") || is_ahead(host))
}

pub fn begin(
    context: &Context,
    state: &mut State,
    cluster: &mut Cluster,
    options: &Value,
) -> Result<Map> {
    Error::all([running(cluster), not_nodes(cluster)].concat())?;
    let mut problems = rules::skew(cluster);
    if !cluster.is_foreign() {
        problems.extend(state.admit(cluster).err());
    }
    let cluster = &*cluster;
    let due: Vec<&Host> = cluster
        .chosen()
        .filter(|host| is_due(cluster, host))
        .collect();
    let etcd_moves = |host: &Host| {
        let asked = etcd::asked_version(host).filter(|_| host.probe.has("etcd.env"));
        asked.is_some_and(|asked| Some(asked) != host.probe.version("etcd"))
    };
    let plane = due
        .iter()
        .filter(|host| host.is_controller())
        .map(|host| cluster.plane_version(host))
        .max();
    let touches_plane = plane.is_some() || cluster.chosen().any(etcd_moves);
    if touches_plane {
        problems.extend(silent_controllers(cluster));
        problems.extend(rules::etcd_problems(cluster));
    }
    let per_host = due.iter().flat_map(|host| {
        rules::host_problems(cluster, host)
            .into_iter()
            .map(|it| (host.target.clone(), it))
    });
    problems.extend(together(per_host.collect()));
    let mut risks = risks::blocking_budgets(context, cluster, &due)?;
    risks.extend(
        plane
            .map(|plane| risks::deprecated_apis(context, cluster, plane))
            .transpose()?
            .into_iter()
            .flatten(),
    );
    if options.get("force").is_true() {
        risks.drain(..).for_each(|risk| log::warn!("{}", risk.msg));
    }
    Error::all(problems.into_iter().chain(risks))?;
    drain::ask_first(context, cluster, &due, options)?;

    let plane_hosts = cluster.chosen().filter(|host| host.is_controller());
    let is_whole = cluster
        .controllers()
        .all(|host| host.chosen || !host.probe.joined());
    // What the first attempt saved is the only way back.
    let saved = options
        .get("backup")
        .as_str()
        .filter(|file| has_begun(cluster) && backup::path(file).is_file());
    if let Some(file) = saved {
        context.say(&format!(
            "Keeping the backup {file}, as the upgrade has already begun"
        ));
    }
    let mut answer = by_role(due.into_iter());
    answer.extend(map! {
        "needs_backup" => touches_plane && saved.is_none(), "members" => targets(plane_hosts),
        "finishers" => targets(cluster.controllers().filter(|host| host.chosen && is_whole)),
    });
    Ok(answer)
}

/// The stages are `fetch`, `kubeadm`, `kubelet` and `restart`.
pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let stage = runner.stage();
    if stage == "kubeadm" {
        quorum::guard(
            runner,
            &Vec::from_iter(runner.call.targets.iter().map(|target| target.name.clone())),
        )?;
    }
    let results = runner.together(&runner.hosts(), |cluster: &Cluster, host: &Host| {
        Ok(input(cluster, host, &stage))
    });
    runner.conclude(results, stage == "kubeadm")
}

fn input(cluster: &Cluster, host: &Host, stage: &str) -> Map {
    let version = cluster.version_for(host);
    let exact = cluster.package_version(host);
    let names: &[&str] = match stage {
        "fetch" => &["kubeadm"],
        // On our own nodes, the task `packages` installs them.
        "kubelet" if host.is_foreign() => &["kubelet", "kubectl"],
        _ => &[],
    };
    let (plane, mut stored) = (
        format!("v{}", cluster.plane_version(host)),
        cluster.live_configuration().to_map(),
    );
    // The first controller upgrades the cluster's stored configuration, and the others follow it.
    let leads = host.is_controller()
        && stored.insert("kubernetesVersion".into(), plane.as_str().into())
            != Some(plane.as_str().into());
    let from = if host.is_controller() {
        host.probe.control_plane_version()
    } else {
        host.probe.node_version()
    };
    input::online(cluster, host).with(map! {
        "stage" => stage, "packages" => names.iter().map(|name| package(name, Some(&exact), "")).collect::<Value>(),
        "what" => format!("node {} to {version}{}", host.name, from.map_or(String::new(), |from| format!(" (was {from})"))),
        "apply" => leads.then_some(plane), "waived" => Vec::from_iter(host.settings.ignore_preflight_errors.iter().map(ToString::to_string)).join(","),
        "config" => if cluster.is_foreign() { join_documents([stored]) } else { cluster.kubeadm_file(host, None) },
    })
}
