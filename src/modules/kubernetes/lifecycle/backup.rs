//! Fetches a snapshot from a healthy member, and stores it with the keys that it is useless without.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;

use super::archive::{self, CONFIGURATION, Manifest};
use super::quorum::{Etcd, size};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Value, map};
use crate::engine::executor::Action;
use crate::engine::plan::Context;
use crate::modules::kubernetes::cluster::{Cluster, Purpose};
use crate::modules::kubernetes::credentials::{SHARED, files_of};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::kubetool::project_keys;
use crate::modules::kubernetes::kubetool::store::Keys;
use crate::modules::kubernetes::steps::errand;
use crate::modules::kubernetes::{checks, encryption};

/// A path as the user typed it, from the current folder.
pub fn path(given: &str) -> PathBuf {
    files::typed(given)
}

/// With no file, or with a folder, the archive is named after the cluster and the time.
fn destination(context: &Context, manifest: &Manifest, given: Option<&str>) -> Result<PathBuf> {
    let usual = context.session.project.root.join("backups");
    let name = format!(
        "{}-{}.tar",
        manifest.cluster,
        manifest.created.replace(['-', ':'], "")
    );
    let file = match given.map(path) {
        Some(folder) if folder.is_dir() || given.is_some_and(|text| text.ends_with('/')) => {
            folder.join(name)
        }
        Some(file) => file,
        None => usual.join(name),
    };
    if std::fs::metadata(&file).is_ok_and(|found| found.len() > 0 || !found.is_file())
        && archive::manifest_of(&file).is_none()
    {
        return Err(Error::file(&file, "exists, and is not a backup").hint("choose another name"));
    }
    if let Some(folder) = file
        .parent()
        .filter(|folder| !context.noop && !folder.exists())
    {
        std::fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
        // They hold every key, and the project may well be in git.
        (folder == usual)
            .then(|| files::write(&folder.join(".gitignore"), b"*\n", 0o644))
            .transpose()?;
    }
    Ok(file)
}

fn keys_of(cluster: &Cluster, host: &Host) -> IndexMap<String, String> {
    let names = SHARED.iter().flat_map(|slot| files_of(slot.file));
    let mut texts: IndexMap<String, String> = names
        .filter_map(|name| Some((name.clone(), host.probe.text(&name)?.into())))
        .collect();
    texts.extend(
        host.probe
            .text("encryption-provider")
            .map(|text| (encryption::FILE.to_owned(), text.to_owned())),
    );
    texts.insert(
        CONFIGURATION.into(),
        crate::base::yaml::writer::document(&cluster.live_configuration()),
    );
    texts
}

fn download(
    context: &Context,
    cluster: &Cluster,
    host: &Host,
    url: &str,
    folder: &Path,
) -> Result<PathBuf> {
    let made = errand(
        context,
        cluster,
        host,
        map! { "job" => "snapshot", "url" => url },
    )?;
    let options = context
        .step_options()
        .for_query(context.session.choices.limits);
    let action = Action::Download {
        source: &format!("{made}/snapshot.txt"),
        folder,
    };
    let result = &context.perform(&action, std::slice::from_ref(&host.target), &options)[0];
    let discarded = errand(
        context,
        cluster,
        host,
        map! { "job" => "discard", "folder" => &made },
    );
    result
        .error()
        .map_or(discarded, |error| Err(error.within(&host.target)))?;
    let (pieces, snapshot) = (
        PathBuf::from(result.value.get("path").to_string()),
        folder.join("snapshot.db"),
    );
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

pub fn take(
    context: &Context,
    cluster: &Cluster,
    file: Option<&str>,
    plaintext: bool,
) -> Result<Value> {
    // A backup is the first thing that a resumed upgrade does.
    Error::all(checks::unfinished(&Cluster {
        purpose: Purpose::Upgrade,
        ..cluster.clone()
    }))?;
    let etcd = Etcd::of(cluster);
    let source = etcd
        .voters()
        .filter(|member| member.healthy)
        .filter_map(|member| member.url.as_deref())
        .find_map(|url| {
            let asks = |host: &&Host| {
                host.probe.joined() && host.probe.each("etcd").iter().any(|(own, _)| *own == url)
            };
            Some((cluster.controllers().find(asks)?, url))
        });
    let Some((host, url)) = source else {
        let unwell = Error::new(
            "kubernetes/no-quorum",
            "no healthy etcd member answers, so no snapshot can be trusted",
        );
        let problem = if cluster.exists() {
            unwell.hint("the plan kubernetes::status says why")
        } else {
            cluster.no_api()
        };
        return Error::all(cluster.failures().into_iter().chain([problem])).map(|()| Value::Null);
    };
    let manifest = Manifest::new(
        &cluster.settings().kubernetes_cluster_name,
        cluster.live_version(),
    );
    let session = &context.session;
    let (keys, new_keys) = if plaintext {
        (Keys::default(), None)
    } else {
        project_keys::for_encrypting(session, "plaintext=true")?
    };
    let file = destination(context, &manifest, file)?;
    if let Some(new_keys) = new_keys {
        new_keys.save(session, context.noop)?;
    }

    let mut form = if plaintext {
        "not encrypted"
    } else {
        "encrypted"
    };
    let unopenable = keys.why_unopenable();
    if let Some(why) = unopenable {
        let [_, private_file] = session.hiera()?.key_files();
        log::warn!(
            "this machine cannot open the backup: {} {why}; make sure that somebody has the project's private key",
            private_file.display()
        );
        form = "encrypted with a key that this machine cannot open";
    }
    let mut written = None;
    let said = if context.noop {
        format!(
            "Would back up {} to {} ({form}).",
            host.target,
            file.display()
        )
    } else {
        let folder = archive::private_folder(file.parent().unwrap_or(&file))?;
        let snapshot = download(context, cluster, host, url, folder.path())?;
        archive::write(
            &file,
            manifest,
            &snapshot,
            &keys_of(cluster, host),
            keys.public.as_deref(),
        )?;
        written = std::fs::metadata(&file).ok().map(|found| found.len());
        let checked = if unopenable.is_some() {
            "read back"
        } else {
            "verified"
        };
        format!(
            "Backed up {} to {} ({}, {checked}, {form}).",
            host.target,
            file.display(),
            size(written.unwrap_or(0))
        )
    };
    let answer = map! {
        "file" => file.as_path(), "size" => written, "encrypted" => !plaintext, "can_open" => unopenable.is_none(),
        "_output" => said,
    };
    Ok(answer.into())
}
