//! Building a cluster, and bringing one in line with its data.

pub mod addons;
pub mod bootstrap;
mod config;
pub mod contents;
pub mod deletions;
mod drift;
mod etcd;
mod helm;
pub mod manifests;
mod nodes;

use serde::Deserialize;

use super::backup::public_key;
use super::begun::targets_of;
use super::memory::Memory;
use super::step::{Results, Step};
use super::{ports, surveying};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, map};
use crate::engine::inventory::Target;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::encryption::EncryptionStage;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::{encryption, images, packages, reconfigure, repos};
use crate::modules::kubernetes::role::Role;

/// The tasks that set up nodes. Each can also be run by itself.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstallTask {
    Repos,
    Packages,
    Config,
    Images,
    Etcd,
    KubeadmInit,
    KubeadmJoin,
    Reconfigure,
    KubeAddons,
    Nodes,
    Helm,
    MetricsServer,
}

impl InstallTask {
    /// The role of a target that has none, when the task is run by itself.
    pub fn default_role(self) -> Role {
        use InstallTask::*;
        match self {
            Etcd | KubeadmInit | KubeAddons | Helm | MetricsServer => Role::Controller,
            Repos | Packages | Config | Images | KubeadmJoin | Reconfigure | Nodes => Role::Worker,
        }
    }

    /// In a foreign cluster, these tasks touch only the nodes that keelbolt added.
    pub fn may_touch(self, cluster: &Desired, target: &Target) -> bool {
        if !cluster.is_foreign() {
            return true;
        }
        match self {
            InstallTask::Reconfigure | InstallTask::KubeAddons | InstallTask::Etcd => false,
            InstallTask::Repos if cluster.is_upgrade() => true,
            _ => !cluster.host(target).is_some_and(Host::is_foreign),
        }
    }

    /// Whether the step changes nothing that the cluster depends on yet, so that it can run beside
    /// the steps that start the control plane.
    pub fn only_prepares_new_workers(self, survey: &Survey, targets: &[Target]) -> bool {
        use InstallTask::*;
        let is_new_worker = |target| {
            survey
                .host(target)
                .is_some_and(|host| !host.is_controller() && !host.joined())
        };
        matches!(self, Repos | Packages | Config | Images) && targets.iter().all(is_new_worker)
    }
}

/// Makes every check, and returns the desired cluster with what its plan is told.
pub fn begin(remote: &Remote, survey: Survey, memory: &Memory) -> Result<(Desired, Map)> {
    let survey =
        surveying::with_keys_if_needed(remote, survey, Query::SETUP, |host| host.is_target)?;
    let survey = with_new_workers_at_the_running_version(survey)?;
    let failures = survey.failures();
    let cluster = with_credentials(survey, memory, failures)?;
    public_key::check(&remote.context, &cluster)?;
    let is_preview = remote.context.noop;
    // The other hosts' ports are tried once the task `config` has opened them.
    ports::require_for_new_hosts(remote, &cluster, |_, to| !to.has_managed_firewall())?;

    // Workers alone need a running API server. Their preview does not, until the cluster exists.
    let has_only_workers =
        cluster.target_controllers().next().is_none() && cluster.every_controller_answered();
    if has_only_workers && !cluster.is_remote() && (cluster.exists() || !is_preview) {
        cluster.require_api_host()?;
    }
    if cluster.is_foreign() {
        let untouched = list(
            cluster
                .targets()
                .filter(|host| host.is_foreign())
                .map(|host| &host.target),
        );
        if !untouched.is_empty() {
            log::warn!("keelbolt did not set up {untouched}, and changes nothing there");
        }
    }

    // Nothing depends on a new cluster's workers until they join, so they can be prepared while the
    // control plane starts. In a running cluster, controllers change first, and a failure stops the
    // rest.
    let is_founding =
        !is_preview && !cluster.exists() && cluster.target_controllers().next().is_some();
    let (newcomers, others): (Vec<&Host>, Vec<&Host>) = cluster
        .targets()
        .partition(|host| is_founding && !host.is_controller() && !host.joined());
    let answer = map! {
        "version" => cluster.version().to_string(),
        "newcomers" => targets_of(newcomers),
        "others" => targets_of(others),
    };
    Ok((cluster, answer))
}

/// While the controllers have yet to reach the minor in their data, a new worker cannot join at it. It
/// joins at theirs, and the upgrade then takes it along.
fn with_new_workers_at_the_running_version(mut survey: Survey) -> Result<Survey> {
    let Some(running) = survey.running_version() else {
        return Ok(survey);
    };
    let is_ahead = |host: &Host| {
        host.asked_version()
            .is_some_and(|asked| asked.minor > running.minor)
    };
    if survey.target_controllers().next().is_some() || !survey.joined_controllers().any(is_ahead) {
        return Ok(survey);
    }
    for host in survey
        .hosts
        .iter_mut()
        .filter(|host| host.is_target && !host.joined() && is_ahead(host))
    {
        log::warn!(
            "{} joins at {running}, as the controllers are not all upgraded yet",
            host.target
        );
        *host = host.at_version(running)?;
    }
    Ok(survey)
}

/// Makes every check. It fails with their problems, after any that are `known` already.
fn with_credentials(survey: Survey, memory: &Memory, mut known: Vec<Error>) -> Result<Desired> {
    let mut cluster = Desired::new(survey, Goal::Converge);
    match memory.check_setup(&cluster) {
        Ok(credentials) => cluster.credentials = credentials,
        Err(error) => known.push(error),
    }
    Error::all(known)?;
    Ok(cluster)
}

/// Makes the checks that one task needs when it is run by itself.
pub fn check_alone(
    remote: &Remote,
    task: InstallTask,
    survey: Survey,
    memory: &Memory,
) -> Result<Desired> {
    use InstallTask::*;
    if survey.targets().any(Host::is_foreign) {
        Error::all(refuse_if_foreign(&survey, "set up its nodes"))?;
    }
    match task {
        Repos | Images | Helm | MetricsServer => {
            let cluster = Desired::new(survey, Goal::Converge);
            Error::all(checks::hosts::basics(cluster.targets()))?;
            Error::all(checks::bundle::problems(&cluster))?;
            Ok(cluster)
        }
        Packages => {
            let cluster = Desired::new(survey, Goal::Converge);
            let mut problems = checks::hosts::basics(cluster.targets());
            problems.extend(checks::versions::packages(&cluster));
            problems.extend(checks::software(&cluster));
            Error::all(problems)?;
            Ok(cluster)
        }
        Config | Etcd | KubeadmInit | KubeadmJoin | Reconfigure | KubeAddons | Nodes => {
            let survey = surveying::with_keys_if_needed(remote, survey, Query::SETUP, |host| {
                host.is_target
            })?;
            // A target that is down fails by itself, unless it may be the one that holds the
            // cluster.
            let is_uncertain = survey.api_host().is_none() && !survey.every_controller_answered();
            let failures = if is_uncertain {
                survey.failures()
            } else {
                Vec::new()
            };
            with_credentials(survey, memory, failures)
        }
    }
}

pub fn run(task: InstallTask, step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let hosts = &step.hosts(cluster);
    match task {
        InstallTask::Repos => Ok(step.together(hosts, |host| Ok(repos::input(cluster, host)))),
        InstallTask::Images => Ok(step.together(hosts, |host| Ok(images::input(cluster, host)))),
        InstallTask::Packages => {
            // Nothing restarts here. A runtime that was replaced is restarted by `config`, in turn.
            let results = step.together(hosts, |host| Ok(packages::input(cluster, host)));
            step.refresh_changed(&results)?;
            Ok(results)
        }
        InstallTask::Config => config::run(step),
        InstallTask::Etcd => etcd::run(step),
        InstallTask::KubeadmInit => bootstrap::found(step),
        InstallTask::KubeadmJoin => bootstrap::join(step),
        InstallTask::Reconfigure => reconfigure_nodes(step),
        InstallTask::KubeAddons => addons::run(step),
        InstallTask::Nodes => nodes::run(step),
        InstallTask::Helm => helm::run(step),
        InstallTask::MetricsServer => addons::metrics_server(step),
    }
}

/// Applies changed settings to the nodes that have joined.
fn reconfigure_nodes(step: &Step) -> Result<Results> {
    let first_stage = encryption::next_stage(&step.cluster());
    let mut results = reconfigure_once(step)?;
    // Once every API server can read encrypted Secrets, a second pass has them write those.
    if encryption::next_stage(&step.cluster()) != first_stage {
        results.extend(reconfigure_once(step)?);
    }
    let cluster = step.cluster();
    let is_encrypted = encryption::next_stage(&cluster) == EncryptionStage::Writing;
    if encryption::is_wanted(&cluster) && !is_encrypted && !step.noop() {
        log::warn!("Secrets are not encrypted yet: that needs a run that reaches every controller");
    }
    Ok(results)
}

fn reconfigure_once(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let mut hosts = step.hosts(cluster);
    hosts.retain(|host| host.joined());
    // An upgrade's preview has not installed the kubeadm that could render the next version's
    // files.
    if step.noop() && cluster.is_upgrade() {
        hosts.retain(|host| host.probe.kubeadm_version == Some(cluster.version_for(host)));
    }
    let results = step.rolling(&hosts, |host| Ok(reconfigure::input(cluster, host)));
    step.refresh_changed(&results)?;
    Ok(results)
}
