//! Fetches a snapshot from a healthy member, and stores it with the keys that it is useless
//! without.

pub mod archive;
pub mod origin;
pub mod public_key;
pub mod snapshot;
pub mod store;
mod streams;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;

use super::helper::{self, Request};
use super::hooks;
use crate::base::error::{Error, Result};
use crate::base::text::mebibytes;
use crate::base::value::{Value, map};
use crate::base::{files, yaml};
use crate::engine::executor::Action;
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::checks::quorum::Etcd;
use crate::modules::kubernetes::errors::no_quorum;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::kubetool::project_keys;
use crate::modules::kubernetes::kubetool::store::Keys;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::encryption::ENCRYPTION_FILE;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::lineage::LINEAGE_FILE;
use crate::modules::kubernetes::observe::pki::files_of;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::slots::SHARED;
use archive::{CONFIGURATION, Manifest};

pub const QUERY: Query = Query {
    private_keys: true,
    ..Query::DETAILS
};

/// A path as the user typed it, from the current folder.
pub fn path(given: &str) -> PathBuf {
    files::typed(given)
}

/// With no file, or with a folder, the archive is named after the cluster and the time.
fn destination(context: &Context, manifest: &Manifest, given: Option<&str>) -> Result<PathBuf> {
    let default_folder = context.session.project.root.join("backups");
    let name = format!(
        "{}-{}.tar",
        manifest.cluster,
        manifest.created.replace(['-', ':'], "")
    );
    let file = match given {
        Some(text) if text.ends_with('/') || path(text).is_dir() => path(text).join(name),
        Some(text) => path(text),
        None => default_folder.join(name),
    };
    let holds_something =
        std::fs::metadata(&file).is_ok_and(|found| found.len() > 0 || !found.is_file());
    if holds_something && archive::manifest_of(&file).is_none() {
        return Err(Error::file(&file, "exists, and is not a backup").hint("choose another name"));
    }
    if let Some(folder) = file.parent()
        && !folder.exists()
        && !context.noop
    {
        std::fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
        // Backups hold every key, and the project may well be in git.
        if folder == default_folder {
            files::write(&folder.join(".gitignore"), b"*\n", 0o644)?;
        }
    }
    Ok(file)
}

/// The archive's members other than the snapshot, by name.
fn keys_and_configuration(cluster: &Desired, host: &Host) -> IndexMap<String, String> {
    let mut texts = IndexMap::new();
    for path in SHARED.iter().flat_map(|slot| files_of(slot.file)) {
        if let Some(text) = host.probe.pki.file(&path) {
            texts.insert(path, text.to_owned());
        }
    }
    if let Some(text) = &host.probe.encryption.file_in_use {
        texts.insert(ENCRYPTION_FILE.to_owned(), text.clone());
    }
    if let Some(text) = cluster.lineage().text() {
        texts.insert(LINEAGE_FILE.to_owned(), text);
    }
    texts.insert(
        CONFIGURATION.into(),
        yaml::writer::document(cluster.existing_configuration()),
    );
    texts
}

fn download_snapshot(
    remote: &Remote,
    cluster: &Desired,
    host: &Host,
    url: &str,
    folder: &Path,
) -> Result<PathBuf> {
    let remote_folder = helper::ask(
        remote,
        cluster,
        host,
        Request::Snapshot {
            url: url.to_owned(),
        },
    )?;
    let context = &remote.context;
    let options = context
        .step_options()
        .for_query(context.session.choices.limits);
    let action = Action::Download {
        source: &format!("{remote_folder}/snapshot.txt"),
        folder,
    };
    let result = &remote.run(&action, std::slice::from_ref(&host.target), &options)[0];
    let discarded = helper::ask(
        remote,
        cluster,
        host,
        Request::Discard {
            folder: remote_folder.clone(),
        },
    );
    if let Some(error) = result.error() {
        return Err(error.within(&host.target));
    }
    discarded?;

    let pieces = PathBuf::from(result.value.get("path").to_string());
    let snapshot = folder.join("snapshot.db");
    decode(&pieces, &snapshot).map_err(|error| Error::file(&snapshot, error))?;
    Ok(snapshot)
}

/// Each line of `pieces` is base64 by itself.
fn decode(pieces: &Path, snapshot: &Path) -> std::io::Result<()> {
    let mut whole = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(snapshot)?;
    for line in BufReader::new(File::open(pieces)?).lines() {
        whole.write_all(
            &BASE64_STANDARD
                .decode(line?)
                .map_err(std::io::Error::other)?,
        )?;
    }
    std::fs::remove_file(pieces)
}

/// A controller, and the URL at which it reaches a healthy member.
fn healthy_source(survey: &Survey) -> Result<(&Host, String)> {
    for member in Etcd::of(survey).voters().filter(|member| member.healthy) {
        let Some(url) = &member.url else { continue };
        let has_asked = |host: &&Host| {
            host.probe
                .etcd
                .reports
                .iter()
                .any(|(asked, _)| asked == url)
        };
        if let Some(host) = survey.joined_controllers().find(has_asked) {
            return Ok((host, url.clone()));
        }
    }
    let problem = if survey.exists() {
        no_quorum("no healthy etcd member answers, so no snapshot can be trusted")
            .hint("the plan kubernetes::status says why")
    } else {
        survey.no_api()
    };
    let mut problems = survey.failures();
    problems.push(problem.clone());
    Err(Error::all(problems).err().unwrap_or(problem))
}

pub fn take(remote: &Remote, survey: Survey, file: Option<&str>, plaintext: bool) -> Result<Value> {
    let context = &remote.context;
    let session = &context.session;
    let cluster = &Desired::new(survey, Goal::Converge);
    // These plans take a backup themselves, and none of them changes a key that it holds.
    let excused = [Work::Upgrade, Work::Adopt, Work::Move];
    Error::all(checks::cluster::unfinished(cluster, &excused))?;
    let (host, url) = healthy_source(cluster)?;

    let manifest = Manifest::new(cluster.name(), cluster.running_version());
    let file = destination(context, &manifest, file)?;
    let keys = if plaintext {
        Keys::default()
    } else {
        let opt_out = "give plaintext=true to encrypt nothing";
        project_keys::provide(session, opt_out, context.noop)?
    };
    let mut form = if plaintext {
        "not encrypted"
    } else {
        "encrypted"
    };
    let why_unopenable = keys.why_unopenable();
    if let Some(why) = why_unopenable {
        let [_, private_file] = session.hiera()?.key_files();
        log::warn!(
            "this machine cannot open the backup: {} {why}; make sure that somebody has the \
             project's private key",
            private_file.display()
        );
        form = "encrypted with a key that this machine cannot open";
    }

    let write = || {
        if context.noop {
            return Ok(None);
        }
        let folder = archive::private_folder(file.parent().unwrap_or(&file))?;
        let snapshot = download_snapshot(remote, cluster, host, &url, folder.path())?;
        let texts = keys_and_configuration(cluster, host);
        archive::write(&file, manifest, &snapshot, &texts, keys.public.as_deref())?;
        Ok(std::fs::metadata(&file).ok().map(|found| found.len()))
    };
    let size = hooks::around_backup(context, cluster, host, file.as_path().into(), write)?;
    let said = if context.noop {
        format!(
            "Would back up {} to {} ({form}).",
            host.target,
            file.display()
        )
    } else {
        let checked = if why_unopenable.is_some() {
            "read back"
        } else {
            "verified"
        };
        format!(
            "Backed up {} to {} ({}, {checked}, {form}).",
            host.target,
            file.display(),
            mebibytes(size.unwrap_or(0))
        )
    };
    Ok(Value::Map(map! {
        "file" => file.as_path(),
        "size" => size,
        "encrypted" => !plaintext,
        "can_open" => why_unopenable.is_none(),
        "_output" => said,
    }))
}
