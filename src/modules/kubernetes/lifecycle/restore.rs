//! Restoring etcd on every controller: in place, onto bare hosts, or a mixture of the two.

use super::archive::Backup;
use super::{silent_controllers, targets};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::project::Location;
use crate::engine::task::TargetResult;
use crate::engine::transport::{Attributes, Payload};
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::credentials::{
    Credentials, SERVICE_ACCOUNTS, SHARED, Slot, identity, pair_among,
};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::Members;
use crate::modules::kubernetes::steps::{Runner, etcd, input};
use crate::modules::kubernetes::{CONTRADICTION, State, encryption, foreign, https};

const UPLOAD: &str = "/var/lib/keelbolt/snapshot.db";

fn credentials(backup: &Backup) -> Credentials {
    let pair = |slot: &Slot| Some((slot.file, pair_among(slot.file, |name| backup.file(name))?));
    Credentials {
        shared: SHARED.iter().filter_map(pair).collect(),
        encryption_key: backup.file(encryption::FILE).and_then(encryption::key_in),
        ..Credentials::default()
    }
}

/// Refuses another cluster's backup. Where the signs are missing or disagree, `is_vouched_for` settles it.
pub fn check_origin(
    backup: &Backup,
    ours: &Credentials,
    name: Option<&str>,
    is_vouched_for: bool,
) -> Result<()> {
    let pin =
        |credentials: &Credentials, file: &str| credentials.shared.get(file).and_then(identity);
    let foreign = |why: &str| {
        Error::new(
            CONTRADICTION,
            format!("the backup is of another cluster: {why}"),
        )
    };
    let mut doubt = None;

    // The CA may have been replaced since. The service-account key and the front proxy's CA never are.
    if backup.manifest.is_some() {
        let saved = pin(&credentials(backup), SERVICE_ACCOUNTS.file);
        if saved.is_some() && saved != pin(ours, SERVICE_ACCOUNTS.file) {
            let problem = foreign(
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
            let problem = foreign(
                "its API servers trusted neither the CA nor the front proxy's CA of these controllers",
            );
            return Err(problem.hint("take a snapshot from one of this cluster's controllers"));
        } else if !trusts("front-proxy-ca") {
            doubt = Some("it has this cluster's CA, but another front proxy's".to_owned());
        }
    }

    // Two clusters that were built from the same data have the same keys.
    let saved_name = backup
        .manifest
        .as_ref()
        .map(|manifest| &manifest.cluster)
        .or(backup.origin.cluster.as_ref());
    if let Some((saved, name)) = saved_name.zip(name).filter(|(saved, name)| saved != name) {
        doubt = Some(format!("it was taken of '{saved}', and this is '{name}'"));
    }
    match doubt {
        Some(why) if !is_vouched_for => {
            let problem = Error::new(
                CONTRADICTION,
                format!("the backup may be of another cluster: {why}"),
            );
            Err(problem.hint("if you are sure that it is this cluster's, give same_cluster=true"))
        }
        _ => Ok(()),
    }
}

pub fn begin(
    context: &Context,
    state: &mut State,
    cluster: &mut Cluster,
    options: &Value,
) -> Result<Map> {
    let backup = cluster
        .backup
        .clone()
        .ok_or_else(|| Error::call("a restore needs a file"))?;
    cluster
        .hosts
        .iter_mut()
        .for_each(|host| host.chosen = host.is_controller() || host.probe.joined());
    for silent in &mut cluster.unreachable {
        silent.chosen = false;
        if !silent.controller {
            log::warn!(
                "{} cannot be reached; restart its kubelet when it returns",
                silent.target
            );
        }
    }
    let refusal = |msg: &str| Error::new(CONTRADICTION, msg);
    let mut problems = silent_controllers(cluster);
    problems.extend(foreign::refusal(cluster, "restore a backup"));
    problems.extend(
        cluster
            .is_remote()
            .then(|| refusal("the inventory has no controller to restore onto")),
    );
    problems.extend(
        (!cluster.settings().manage_etcd)
            .then(|| refusal("etcd lives elsewhere, so it must be restored there")),
    );
    problems.extend((backup.manifest.is_none() && !cluster.exists()).then(|| {
        refusal("a bare snapshot has none of the cluster's keys, and no controller has them")
            .hint("use a file that kubernetes::backup made")
    }));
    let (running, saved) = (cluster.version(), backup.version());
    problems.extend(saved.filter(|saved| saved.1 > running.1 || saved.1 + 1 < running.1).map(|saved| {
        refusal(&format!("the backup is of Kubernetes {saved}, and {running} cannot read it"))
            .hint(format!("reset the controllers, and restore with kubernetes::kubernetes_version set to {saved}"))
    }));
    Error::all(problems)?;

    let archived = credentials(&backup);
    state.made.insert(
        cluster.settings().kubernetes_cluster_name.to_string(),
        archived.clone(),
    );
    state.admit(cluster)?;
    let settled = cluster.credentials.clone().unwrap_or_default();
    // A cluster on bare hosts may come back under another name.
    let running_name = cluster
        .exists()
        .then(|| cluster.settings().kubernetes_cluster_name.to_string());
    check_origin(
        &backup,
        &settled,
        running_name.as_deref(),
        options.get("same_cluster").is_true(),
    )?;
    let can_decrypt =
        archived.encryption_key.is_some() && archived.encryption_key == settled.encryption_key;
    let delivers_own = cluster
        .settings()
        .apiserver_extra_arguments
        .iter()
        .any(|flag| flag.name == "encryption-provider-config");
    if backup.file(encryption::FILE).is_some() && !can_decrypt && !delivers_own {
        return Err(refusal(
            "the backup's Secrets are encrypted with a key that these controllers would not have",
        )
        .hint(format!(
            "deliver the archive's {} with kubernetes::control_plane_files",
            encryption::FILE
        )));
    }
    let made = backup
        .manifest
        .as_ref()
        .map(|manifest| format!("the backup of {}", manifest.created));
    let is_upgrading = cluster.chosen().any(|host| host.probe.has("upgrading"));
    if is_upgrading {
        log::warn!(
            "an upgrade has not finished; after the restore, run kubernetes::upgrade and kubernetes::cluster"
        );
    }
    // Until the first controller has been set up, there is no cluster whose nodes could be previewed.
    let can_converge = !is_upgrading && (!context.noop || cluster.api_host().is_some());
    Ok(map! {
        "backup" => made.unwrap_or_else(|| "this snapshot".into()),
        "bare" => targets(cluster.controllers().filter(|host| !host.probe.joined())),
        "nodes" => targets(cluster.chosen().filter(|_| can_converge)),
    })
}

/// The stages are `prepare`, `stop`, `swap`, `start` and `finish`.
pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (stage, cluster, hosts) = (runner.stage(), &*runner.cluster, runner.hosts());
    let backup = cluster
        .backup
        .as_ref()
        .ok_or_else(|| Error::call("a restore needs a file"))?;
    if stage == "prepare" {
        let (context, source) = (runner.call.context, Location::Disk(backup.snapshot.clone()));
        let payload = &Payload::read(
            &source,
            "",
            Attributes {
                mode: Some(0o600),
                owner: None,
            },
        )?;
        let upload = Action::Upload {
            name: "etcd's snapshot",
            payload,
            destination: UPLOAD,
        };
        let targets: Vec<Target> = hosts.iter().map(|host| host.target.clone()).collect();
        let options = StepOptions {
            description: Some("upload etcd's snapshot".into()),
            ..context.step_options()
        };
        let sent = context.perform(&upload, &targets, &options);
        Error::all(
            sent.iter()
                .filter_map(|result| Some(result.error()?.within(&result.target))),
        )?;
    }
    // A new token gives the cluster a new id, so no member that was left out can rejoin with its old data.
    let token = format!("restored-{}", crate::base::random::hex::<8>());
    let members = Members(
        cluster
            .controllers()
            .map(|host| (host.etcd_name(), host.etcd_address()))
            .collect(),
    );
    let kept = cluster
        .controllers()
        .filter(|host| host.probe.joined())
        .map(|host| host.name.as_str());
    let kept = kept.collect::<Vec<_>>().join(" ");
    let input = |cluster: &Cluster, host: &Host| {
        let mut input = if stage == "prepare" {
            etcd::input(cluster, host)?
        } else {
            input::base(host)
        };
        input.extend(map! {
            "stage" => &stage, "snapshot" => UPLOAD, "sha256" => &backup.sha256, "token" => &token, "members" => members.to_string(),
            "data_dir" => &host.settings.etcd_data_dir, "peer_url" => https(host.etcd_address(), 2380), "joined" => host.probe.joined(),
            "controllers" => &kept,
        });
        Ok(input)
    };
    let results = runner.all_at_once(&hosts, input);
    runner.conclude(results, true)
}
