//! Restoring etcd on every controller: in place, onto bare hosts, or a mixture of the two.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backup::archive::{self, Backup};
use super::backup::{self, origin, store};
use super::begun::{Begun, targets_of};
use super::memory::Memory;
use super::step::{Results, Step};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::random;
use crate::base::value::{Value, map};
use crate::engine::executor::{Action, Upload};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::project::Location;
use crate::engine::transport::{Attributes, Payload};
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::hosts::require_success;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::encryption::EncryptionKey;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::lineage::{LINEAGE_FILE, Lineage};
use crate::modules::kubernetes::observe::members::Others;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::render::desired::{Desired, Goal, Saved};
use crate::modules::kubernetes::render::encryption;
use crate::modules::kubernetes::render::etcd::{self, EtcdInstallation, members_on};
use crate::modules::kubernetes::render::input::Local;
use crate::modules::kubernetes::{checks, kubetool};
use crate::modules::support::input::TaskInput;

pub const QUERY: Query = Query {
    others: Others::Everyone,
    detailed: true,
    health: false,
    only_node: None,
    private_keys: true,
    encryption_key: true,
};

/// Where each controller gets the snapshot.
const UPLOADED_SNAPSHOT: &str = "/var/lib/keelbolt/snapshot.db";

pub struct Restore {
    backup: Backup,
    /// The controllers' keys for Secrets and the backup's, if they lack one of those.
    encryption_keys: Option<Vec<EncryptionKey>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Unpacks the snapshot beside etcd's present data.
    Prepare,
    /// Stops the control plane and etcd.
    Stop,
    /// Puts the unpacked data in the place of the present data.
    Swap,
    /// Starts the control plane, once etcd runs again.
    Start,
    /// Restarts every kubelet, and deletes the Nodes of controllers that are gone.
    Finish,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RestoreInput {
    #[serde(flatten)]
    local: Local,
    stage: Stage,
    data_dir: String,
    joined: bool,
    /// The names of the controllers whose Nodes stay, with spaces between.
    controllers: String,
    /// The EncryptionConfiguration that the restored Secrets need, if the host has another.
    encryption: Option<String>,
    /// Only for the stage `prepare`.
    #[serde(flatten)]
    unpacking: Option<Unpacking>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Unpacking {
    #[serde(flatten)]
    etcd: EtcdInstallation,
    snapshot: &'static str,
    sha256: String,
    token: String,
    members: String,
}

impl TaskInput for RestoreInput {
    const TASK: &str = "kubernetes::restore_node";
}

pub fn no_file() -> Error {
    Error::call("a restore needs a file")
}

fn file(options: &Value) -> Result<&str> {
    options.get("file").as_str().ok_or_else(no_file)
}

/// Reads and verifies the file that the plan's parameters name. Nothing if that is in the store,
/// whose settings are known only once the hosts are.
pub fn open_local(context: &Context, options: &Value) -> Result<Option<Backup>> {
    let file = file(options)?;
    if store::is_address(file) {
        return Ok(None);
    }
    Backup::open(&backup::path(file), &kubetool::keys(&context.session)?).map(Some)
}

pub fn open_stored(context: &Context, survey: &Survey, options: &Value) -> Result<Backup> {
    let keys = kubetool::keys(&context.session)?;
    let folder = archive::private_folder(&std::env::temp_dir())?;
    let path = store::download(context, survey, file(options)?, folder.path())?;
    Backup::open(&path, &keys)
}

pub fn begin(
    context: &Context,
    survey: Survey,
    memory: &Memory,
    backup: Backup,
    options: &Value,
) -> Result<Begun<Restore>> {
    // The whole cluster takes part, whichever of its hosts the user has named.
    let mut survey = survey.with_targets(|host| host.is_controller() || host.joined());
    for host in &mut survey.unreachable {
        host.is_target = false;
        if !host.is_controller {
            log::warn!(
                "{} cannot be reached; restart its kubelet when it returns",
                host.target
            );
        }
    }
    let saved = Saved {
        authority: backup.file("pki/ca.crt").map(str::to_owned),
        configuration: backup.configuration(),
        version: backup.version(),
        lineage: Lineage::parse(backup.file(LINEAGE_FILE).unwrap_or_default()),
    };
    let mut cluster = Desired::new(survey, Goal::Restore(Arc::new(saved)));
    Error::all(obstacles(&cluster, &backup))?;

    // Bare controllers get the backup's keys.
    *memory.made.locked() = origin::credentials_in(&backup);
    cluster.credentials = memory.check_setup(&cluster)?;
    let credentials = cluster.credentials.clone().unwrap_or_default();
    let is_vouched_for = options.get("same_cluster").is_true();
    let restore = Restore::new(backup, &cluster, &credentials, is_vouched_for)?;

    let is_upgrading = cluster
        .targets()
        .any(|host| host.probe.unfinished.upgrading);
    if is_upgrading {
        log::warn!(
            "an upgrade has not finished; after the restore, run kubernetes::upgrade and \
             kubernetes::cluster"
        );
    }
    // Until the first controller has been set up, there is no cluster whose nodes could be
    // previewed.
    let can_converge = !is_upgrading && (!context.noop || cluster.api_host().is_some());
    let nodes = if can_converge {
        cluster.targets().collect()
    } else {
        Vec::new()
    };
    let title = match &restore.backup.manifest {
        Some(manifest) => format!("the backup of {}", manifest.created),
        None => "this snapshot".to_owned(),
    };
    let answer = map! {
        "backup" => title,
        "bare" => targets_of(cluster.controllers().filter(|host| !host.joined())),
        "nodes" => targets_of(nodes),
    };
    Ok(Begun {
        state: restore,
        cluster,
        answer,
    })
}

fn obstacles(cluster: &Desired, backup: &Backup) -> Vec<Error> {
    let mut problems = checks::cluster::missing_controllers(cluster);
    problems.extend(refuse_if_foreign(cluster, "restore a backup"));
    if cluster.is_remote() {
        problems.push(contradiction(
            "the inventory has no controller to restore onto",
        ));
    }
    if !cluster.settings().manage_etcd {
        problems.push(contradiction(
            "etcd lives elsewhere, so it must be restored there",
        ));
    }
    if backup.manifest.is_none() && !cluster.exists() {
        let problem = contradiction(
            "a bare snapshot has none of the cluster's keys, and no controller has them",
        );
        problems.push(problem.hint("use a file that kubernetes::backup made"));
    }
    // An API server reads what its own minor wrote, and what the one before it wrote.
    let running = cluster.version();
    if let Some(saved) = backup.version()
        && (saved.minor > running.minor || saved.minor + 1 < running.minor)
    {
        let problem = contradiction(format!(
            "the backup is of Kubernetes {saved}, and {running} cannot read it"
        ));
        problems.push(problem.hint(format!(
            "reset the controllers, and restore with kubernetes::kubernetes_version set to {saved}"
        )));
    }
    problems
}

impl Restore {
    /// Fails unless the backup is this cluster's, whose keys are `ours`.
    pub fn new(
        backup: Backup,
        cluster: &Desired,
        ours: &Credentials,
        is_vouched_for: bool,
    ) -> Result<Restore> {
        // A cluster on bare hosts may come back under another name.
        let running_name = cluster.exists().then(|| cluster.name());
        origin::check(
            &backup,
            ours,
            &cluster.lineage(),
            running_name,
            is_vouched_for,
        )?;
        let encryption_keys = origin::keys_to_read(&backup, ours, cluster.first())?;
        Ok(Restore {
            backup,
            encryption_keys,
        })
    }

    pub fn run(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = &step.cluster();
        let hosts = step.hosts(cluster);
        if stage == Stage::Prepare {
            self.upload(step, &hosts)?;
        }
        // A new token gives etcd a new cluster id, so that no member which was left out can rejoin
        // with its old data.
        let token = format!("restored-{}", random::hex::<8>());
        let controllers: Vec<&str> = cluster
            .joined_controllers()
            .map(|host| host.name.as_str())
            .collect();
        let results = step.all_at_once(&hosts, |host| {
            let mut unpacking = None;
            if stage == Stage::Prepare {
                unpacking = Some(Unpacking {
                    etcd: etcd::installation(cluster, host)?,
                    snapshot: UPLOADED_SNAPSHOT,
                    sha256: self.backup.sha256.clone(),
                    token: token.clone(),
                    members: members_on(cluster.controllers()).to_string(),
                });
            }
            let keys = self.encryption_keys.as_ref().filter(|_| host.joined());
            Ok(RestoreInput {
                encryption: keys
                    .map(|keys| encryption::document(keys, host.probe.encryption.stage)),
                local: Local::of(host),
                stage,
                data_dir: host.settings.etcd_data_dir.to_string(),
                joined: host.joined(),
                controllers: controllers.join(" "),
                unpacking,
            })
        });
        step.refresh_changed_and_controllers(&results)?;
        Ok(results)
    }

    fn upload(&self, step: &Step, hosts: &[&Host]) -> Result<()> {
        let source = Location::Disk(self.backup.snapshot.clone());
        let payload = &Payload::read(
            &source,
            "",
            Attributes {
                mode: Some(0o600),
                owner: None,
            },
        )?;
        let upload = Action::Upload(Upload {
            name: "etcd's snapshot",
            payload,
            destination: UPLOADED_SNAPSHOT,
            is_secret: true,
        });
        let targets: Vec<Target> = hosts.iter().map(|host| host.target.clone()).collect();
        let mut options = step.context().step_options();
        options.description = Some("upload etcd's snapshot".into());
        require_success(&step.remote.run(&upload, &targets, &options))
    }
}
