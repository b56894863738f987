//! Returns a cluster to what it was before its last upgrade, from what that upgrade saved on each node
//! and from its backup.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backup::{self, archive::Backup, origin};
use super::begun::{Begun, targets_of};
use super::data_edits::DataEdits;
use super::restore::{self, Restore};
use super::step::{Results, Step};
use super::upgrade::checkpoint::has_changed_data;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks::cluster::excused;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::checkpoint::Checkpoint;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::{Fetch, Local};
use crate::modules::kubernetes::settings::PREFIX;
use crate::modules::kubernetes::version::OLDEST_ETCD;
use crate::modules::kubernetes::{checks, kubetool};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::Package;

pub struct Rollback {
    /// Nothing if the upgrade has not changed the cluster's data.
    restore: Option<Restore>,
    checkpoint: Checkpoint,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Installs the old kubeadm, which shows that the old version can be had, and the old etcd.
    Fetch,
    /// Puts back the other packages, the programs and the files.
    Revert,
    /// Puts the old version into the project's data, and deletes what the upgrade saved.
    Forget,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RollbackInput {
    #[serde(flatten)]
    local: Local,
    #[serde(flatten)]
    fetch: Fetch,
    stage: Stage,
    packages: Vec<Package>,
    /// Whether etcd's data goes back too.
    restores: bool,
}

impl TaskInput for RollbackInput {
    const TASK: &str = "kubernetes::rollback_node";
}

/// The checkpoint of the last upgrade. A controller that it has yet to reach may have an older one.
fn last_checkpoint(survey: &Survey) -> Result<Checkpoint> {
    let checkpoints = survey
        .controllers()
        .filter_map(|host| host.probe.checkpoint.as_ref());
    let last =
        checkpoints.max_by_key(|checkpoint| (checkpoint.goal.control_plane, checkpoint.goal.etcd));
    if last.is_none() {
        Error::all(survey.failures())?;
    }
    last.cloned().ok_or_else(|| {
        contradiction("no controller has a checkpoint of an upgrade that could be rolled back")
            .hint("only the last upgrade can be, and only once; the plan kubernetes::restore takes any backup")
    })
}

/// Every node takes part, with the versions from before in the place of its data's.
fn as_before(mut survey: Survey, checkpoint: &Checkpoint) -> Result<Desired> {
    for host in &mut survey.hosts {
        host.is_target = host.joined();
        let own = host.checkpoint_of(checkpoint).map(|own| own.node);
        let node = own
            .or(host.probe.node_version())
            .unwrap_or(checkpoint.from.control_plane);
        let control_plane = if host.is_controller() {
            checkpoint.from.control_plane
        } else {
            node
        };
        *host = host.with_settings(|raw| {
            raw.set("kubernetes_version", control_plane.to_string().into(), None);
            raw.set("kubernetes_package_version", node.to_string().into(), None);
            // An etcd that the upgrade moved along comes back from the node's own copy.
            if checkpoint.from.etcd != checkpoint.goal.etcd {
                for name in ["etcd_source", "etcd_archive", "etcd_archive_checksum"] {
                    raw.set(name, Value::Null, None);
                }
            }
        })?;
        // The data could not name an etcd that is too old for kubeadm, but that one may have run.
        Arc::make_mut(&mut host.settings).etcd_version = checkpoint.from.etcd;
    }
    Ok(Desired::new(survey, Goal::Rollback))
}

fn obstacles(cluster: &Desired, checkpoint: &Checkpoint) -> Vec<Error> {
    let mut problems = checks::cluster::unfit_targets(cluster, excused(cluster));
    problems.extend(refuse_if_foreign(cluster, "roll back an upgrade"));
    for host in cluster.unreachable.iter().filter(|host| !host.is_target) {
        let subject = format!(
            "{} may have been upgraded, but cannot be asked",
            host.target
        );
        problems.push(
            host.error
                .clone()
                .within(subject)
                .hint("bring it back; or run kubernetes::remove, and take it out of the inventory"),
        );
    }
    let from = checkpoint.from.control_plane;
    let is_ahead = |host: &&Host| {
        host.checkpoint_of(checkpoint).is_none()
            && (host.probe.control_plane_version() > Some(from)
                || host
                    .probe
                    .node_version()
                    .is_some_and(|it| it.minor > from.minor))
    };
    let newcomers = list(cluster.targets().filter(is_ahead).map(|host| &host.target));
    if !newcomers.is_empty() {
        let problem = contradiction(format!(
            "{newcomers} joined after the upgrade, and has no {from} to go back to"
        ));
        problems
            .push(problem.hint("run kubernetes::remove on it first, and add it again afterwards"));
    }
    let is_unknown = |name: &&String| cluster.hosts.iter().all(|host| host.name != **name);
    let nodes = cluster
        .known_nodes()
        .iter()
        .filter(|node| node.version.is_some_and(|it| it.minor > from.minor));
    let strangers = list(nodes.map(|node| &node.name).filter(is_unknown));
    if !strangers.is_empty() && cluster.unreachable.is_empty() {
        problems.push(contradiction(format!(
            "{strangers} would be newer than the controllers, and is not in the inventory"
        )));
    }
    problems.extend(checks::bundle::problems(cluster));
    problems
}

fn open_backup(
    context: &Context,
    cluster: &Desired,
    checkpoint: &Checkpoint,
    options: &Value,
) -> Result<Backup> {
    if !cluster.settings().manage_etcd {
        return Err(contradiction(
            "the control plane has changed, and etcd lives elsewhere, so its data cannot be put back",
        ));
    }
    let file = options
        .get("file")
        .as_str()
        .or(checkpoint.backup.as_deref())
        .ok_or_else(restore::no_file)?;
    let backup = Backup::open(&backup::path(file), &kubetool::keys(&context.session)?)
        .map_err(|error| error.hint("give the upgrade's backup as file="))?;
    let from = checkpoint.from.control_plane;
    if backup.manifest.is_none() || backup.version() != Some(from) {
        return Err(contradiction(format!(
            "{file} is not a backup of Kubernetes {from}"
        )));
    }
    Ok(backup)
}

/// The edits that put the old versions into the data. A file that several hosts share gets the first's.
fn data_edits<'a>(
    context: &'a Context,
    cluster: &Desired,
    checkpoint: &Checkpoint,
) -> Result<DataEdits<'a>> {
    let old_etcd = checkpoint
        .from
        .etcd
        .filter(|old| Some(*old) != checkpoint.goal.etcd && *old >= OLDEST_ETCD);
    let mut edits = DataEdits::new(context);
    for host in cluster.hosts.iter().rev() {
        let versions = [
            ("kubernetes_version", host.settings.kubernetes_version),
            ("kubernetes_package_version", host.asked_version()),
            ("etcd_version", old_etcd),
        ];
        for (setting, version) in versions {
            let Some(version) = version else { continue };
            // A value from --set is in no file.
            if edits.source(host, setting).is_ok() {
                edits.replace(host, setting, &version.to_string())?;
            }
        }
    }
    edits.check()?;
    Ok(edits)
}

pub fn begin(context: &Context, survey: Survey, options: &Value) -> Result<Begun<Rollback>> {
    let checkpoint = last_checkpoint(&survey)?;
    let moves_etcd = checkpoint.from.etcd != checkpoint.goal.etcd;
    let names_etcds_file = survey.controllers().any(|host| {
        host.settings.etcd_source.is_some() || host.settings.etcd_archive_checksum.is_some()
    });
    let cluster = as_before(survey, &checkpoint)?;
    Error::all(obstacles(&cluster, &checkpoint))?;
    data_edits(context, &cluster, &checkpoint)?;
    if moves_etcd && names_etcds_file {
        log::warn!(
            "afterwards, change {PREFIX}etcd_source and etcd_archive_checksum back yourself"
        );
    }

    let upgraded: Vec<&Host> = cluster
        .targets()
        .filter(|host| host.checkpoint_of(&checkpoint).is_some())
        .collect();
    let mut question = format!(
        "Return the cluster '{}' to Kubernetes {}",
        cluster.name(),
        checkpoint.from.control_plane
    );
    if let Some(etcd) = checkpoint.from.etcd.filter(|_| moves_etcd) {
        question += &format!(" and etcd {etcd}");
    }
    let mut restore = None;
    let loss = if has_changed_data(&cluster, &checkpoint) {
        let backup = open_backup(context, &cluster, &checkpoint, options)?;
        let created = backup
            .manifest
            .as_ref()
            .map(|it| it.created.clone())
            .unwrap_or_default();
        let ours = Credentials::gather(&cluster, &origin::credentials_in(&backup))?;
        restore = Some(Restore::new(backup, &cluster, &ours, false)?);
        format!(
            "Its objects go back to the backup of {created}, so every later change to them is lost. \
             The API is down meanwhile, and no node is drained."
        )
    } else {
        "The upgrade has not changed the control plane, so nothing is lost.".to_owned()
    };
    context.say(&loss);
    let answer = map! {
        "question" => question + "?",
        "restores" => restore.is_some(),
        "upgraded" => targets_of(upgraded),
    };
    Ok(Begun {
        state: Rollback {
            restore,
            checkpoint,
        },
        cluster,
        answer,
    })
}

impl Rollback {
    pub fn restore(&self, step: &Step) -> Result<Results> {
        self.restore
            .as_ref()
            .ok_or_else(|| step.call.not_for_users())?
            .run(step)
    }

    pub fn run(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = &step.cluster();
        let names: &[&str] = match stage {
            Stage::Fetch => &["kubeadm"],
            Stage::Revert => &["kubelet", "kubeadm", "kubectl"],
            Stage::Forget => &[],
        };
        if stage == Stage::Forget {
            data_edits(step.context(), cluster, &self.checkpoint)?.commit()?;
        }
        let results = step.together(&step.hosts(cluster), |host| {
            let version = cluster.package_version_for(host);
            Ok(RollbackInput {
                local: Local::of(host),
                fetch: Fetch::of(cluster, host),
                stage,
                packages: names
                    .iter()
                    .map(|name| Package::new(name, Some(&version)))
                    .collect(),
                restores: self.restore.is_some() && host.is_controller(),
            })
        });
        step.refresh_changed(&results)?;
        Ok(results)
    }
}
