//! Restoring etcd on every controller: in place, onto bare hosts, or a mixture of the two.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backup;
use super::backup::archive::Backup;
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
use crate::modules::kubernetes::observe::encryption::{ENCRYPTION_FILE, encryption_key_in};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::Others;
use crate::modules::kubernetes::observe::pki::{pair_among, public_key_pin};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::render::desired::{Desired, Goal, Saved};
use crate::modules::kubernetes::render::etcd::{self, EtcdInstallation, members_on};
use crate::modules::kubernetes::render::input::Local;
use crate::modules::kubernetes::render::slots::{SERVICE_ACCOUNTS, SHARED};
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::{checks, kubetool};
use crate::modules::support::input::TaskInput;

pub const QUERY: Query = Query {
    others: Others::Everyone,
    detailed: true,
    health: false,
    private_keys: true,
    encryption_key: true,
};

/// Where each controller gets the snapshot.
const UPLOADED_SNAPSHOT: &str = "/var/lib/keelbolt/snapshot.db";

pub struct Restore {
    backup: Backup,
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

/// Reads and verifies the file that the plan's parameters name.
pub fn open(context: &Context, options: &Value) -> Result<Backup> {
    let file = options.get("file").as_str().ok_or_else(no_file)?;
    Backup::open(&backup::path(file), &kubetool::keys(&context.session)?)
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
    };
    let mut cluster = Desired::new(survey, Goal::Restore(Arc::new(saved)));
    Error::all(obstacles(&cluster, &backup))?;

    // Bare controllers get the backup's keys.
    *memory.made.locked() = credentials_in(&backup);
    cluster.credentials = memory.check_setup(&cluster)?;
    let credentials = cluster.credentials.clone().unwrap_or_default();
    // A cluster on bare hosts may come back under another name.
    let running_name = cluster.exists().then(|| cluster.name());
    check_origin(
        &backup,
        &credentials,
        running_name,
        options.get("same_cluster").is_true(),
    )?;
    check_encryption_key(&backup, &credentials, cluster.settings())?;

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
    let title = match &backup.manifest {
        Some(manifest) => format!("the backup of {}", manifest.created),
        None => "this snapshot".to_owned(),
    };
    let answer = map! {
        "backup" => title,
        "bare" => targets_of(cluster.controllers().filter(|host| !host.joined())),
        "nodes" => targets_of(nodes),
    };
    Ok(Begun {
        state: Restore { backup },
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

pub fn credentials_in(backup: &Backup) -> Credentials {
    let mut credentials = Credentials::default();
    for slot in &SHARED {
        if let Some(pair) = pair_among(slot.file, |path| backup.file(path)) {
            credentials.shared.insert(slot.file, pair);
        }
    }
    credentials.encryption_key = backup.file(ENCRYPTION_FILE).and_then(encryption_key_in);
    credentials
}

/// Refuses another cluster's backup. Where the signs are missing or disagree, the user must vouch
/// for it. `name` is the running cluster's.
pub fn check_origin(
    backup: &Backup,
    ours: &Credentials,
    name: Option<&str>,
    is_vouched_for: bool,
) -> Result<()> {
    let pin = |credentials: &Credentials, file: &str| {
        credentials.shared.get(file).and_then(public_key_pin)
    };
    let of_another_cluster =
        |why: &str| contradiction(format!("the backup is of another cluster: {why}"));
    let mut doubt = None;

    // The CA may have been replaced since. The service-account key and the front proxy's CA never
    // are.
    if backup.manifest.is_some() {
        let saved = pin(&credentials_in(backup), SERVICE_ACCOUNTS.file);
        if saved.is_some() && saved != pin(ours, SERVICE_ACCOUNTS.file) {
            let problem = of_another_cluster(
                "its service-account key is not the one of these controllers or their data",
            );
            return Err(problem.hint("to restore it here, run the plan kubernetes::reset first"));
        }
    } else {
        let trusts = |file: &str| {
            pin(ours, file).is_some_and(|pin| backup.origin.authorities.contains(&pin))
        };
        if backup.origin.authorities.is_empty() {
            doubt = Some("it does not show which authorities its cluster had".to_owned());
        } else if !trusts("front-proxy-ca") && !trusts("ca") {
            let problem = of_another_cluster(
                "its API servers trusted neither the CA nor the front proxy's CA of these \
                 controllers",
            );
            return Err(problem.hint("take a snapshot from one of this cluster's controllers"));
        } else if !trusts("front-proxy-ca") {
            doubt = Some("it has this cluster's CA, but another front proxy's".to_owned());
        }
    }

    // Two clusters that were built from the same data have the same keys.
    let saved_name = match &backup.manifest {
        Some(manifest) => Some(&manifest.cluster),
        None => backup.origin.cluster.as_ref(),
    };
    if let (Some(saved), Some(name)) = (saved_name, name)
        && saved != name
    {
        doubt = Some(format!("it was taken of '{saved}', and this is '{name}'"));
    }
    match doubt {
        Some(why) if !is_vouched_for => Err(contradiction(format!(
            "the backup may be of another cluster: {why}"
        ))
        .hint("if you are sure that it is this cluster's, give same_cluster=true")),
        _ => Ok(()),
    }
}

fn check_encryption_key(backup: &Backup, ours: &Credentials, settings: &Settings) -> Result<()> {
    let Some(file) = backup.file(ENCRYPTION_FILE) else {
        return Ok(());
    };
    let saved_key = encryption_key_in(file);
    let has_key = saved_key.is_some() && saved_key == ours.encryption_key;
    let site_delivers_its_own = settings
        .apiserver_extra_arguments
        .iter()
        .any(|flag| flag.name == "encryption-provider-config");
    if has_key || site_delivers_its_own {
        return Ok(());
    }
    Err(contradiction(
        "the backup's Secrets are encrypted with a key that these controllers would not have",
    )
    .hint(format!(
        "deliver the archive's {ENCRYPTION_FILE} with kubernetes::control_plane_files"
    )))
}

impl Restore {
    pub fn new(backup: Backup) -> Restore {
        Restore { backup }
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
            Ok(RestoreInput {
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
