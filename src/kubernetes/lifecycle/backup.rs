//! Fetches a snapshot from a healthy member, and stores it with the keys that it is useless without.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::archive::{self, CONFIGURATION, Manifest};
use super::quorum::{Etcd, size};
use crate::error::{Error, Result};
use crate::executor::Action;
use crate::files;
use crate::kubernetes::cluster::{Cluster, Purpose};
use crate::kubernetes::credentials::{SHARED, files_of};
use crate::kubernetes::host::Host;
use crate::kubernetes::steps::errand;
use crate::kubernetes::{checks, encryption, kubetool};
use crate::plan::Context;
use crate::value::{Value, map};

/// A path as the user typed it, from the current folder.
pub fn path(given: &str) -> PathBuf {
    files::typed(given)
}

/// With no file, or with a folder, the archive is named after the cluster and the time.
fn destination(context: &Context, manifest: &Manifest, given: Option<&str>) -> Result<PathBuf> {
    let usual = context.session.project.root.join("backups");
    let name = format!("{}-{}.tar", manifest.cluster, manifest.created.replace(['-', ':'], ""));
    let file = match given.map(path) {
        Some(folder) if folder.is_dir() || given.is_some_and(|text| text.ends_with('/')) => folder.join(name),
        Some(file) => file,
        None => usual.join(name),
    };
    if std::fs::metadata(&file).is_ok_and(|found| found.len() > 0 || !found.is_file())
        && archive::manifest_of(&file).is_none()
    {
        return Err(Error::file(&file, "exists, and is not a backup").hint("choose another name"));
    }
    if let Some(folder) = file.parent().filter(|folder| !context.noop && !folder.exists()) {
        std::fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
        // They hold every key, and the project may well be in git.
        (folder == usual).then(|| files::write(&folder.join(".gitignore"), b"*\n", 0o644)).transpose()?;
    }
    Ok(file)
}

fn keys_of(cluster: &Cluster, host: &Host) -> IndexMap<String, String> {
    let names = SHARED.iter().flat_map(|slot| files_of(slot.file));
    let mut texts: IndexMap<String, String> =
        names.filter_map(|name| Some((name.clone(), host.probe.text(&name)?.into()))).collect();
    texts.extend(host.probe.text("encryption-provider").map(|text| (encryption::FILE.to_owned(), text.to_owned())));
    texts.insert(CONFIGURATION.into(), crate::yaml::writer::document(&cluster.live_configuration()));
    texts
}

fn download(context: &Context, cluster: &Cluster, host: &Host, url: &str, folder: &Path) -> Result<PathBuf> {
    let made = errand(context, cluster, host, map! { "job" => "snapshot", "url" => url })?;
    let options = context.step_options().aside(context.session.choices.limits);
    let action = Action::Download { source: &format!("{made}/snapshot.db"), folder };
    let result = &context.perform(&action, std::slice::from_ref(&host.target), &options)[0];
    let discarded = errand(context, cluster, host, map! { "job" => "discard", "folder" => &made });
    result.error().map_or(discarded, |error| Err(error.within(&host.target)))?;
    Ok(result.value.get("path").to_string().into())
}

pub fn take(context: &Context, cluster: &Cluster, file: Option<&str>) -> Result<Value> {
    // A backup is the first thing that a resumed upgrade does.
    Error::all(checks::unfinished(&Cluster { purpose: Purpose::Upgrade, ..cluster.clone() }))?;
    let etcd = Etcd::of(cluster);
    let source =
        etcd.voters().filter(|member| member.healthy).filter_map(|member| member.url.as_deref()).find_map(|url| {
            let asks = |host: &&Host| host.probe.joined() && host.probe.each("etcd").iter().any(|(own, _)| *own == url);
            Some((cluster.controllers().find(asks)?, url))
        });
    let Some((host, url)) = source else {
        let unwell =
            Error::new("kubernetes/no-quorum", "no healthy etcd member answers, so no snapshot can be trusted");
        let problem =
            if cluster.exists() { unwell.hint("the plan kubernetes::status says why") } else { cluster.no_api() };
        return Error::all(cluster.failures().into_iter().chain([problem])).map(|()| Value::Null);
    };
    let manifest = Manifest::new(&cluster.settings().kubernetes_cluster_name, cluster.live_version());
    let (file, public_key) = (destination(context, &manifest, file)?, kubetool::keys(&context.session)?.public);
    let form = if public_key.is_some() { "encrypted" } else { "not encrypted, as the project has no keys" };
    let (mut written, mut said) = (None, format!("Would back up {} to {} ({form}).", host.target, file.display()));
    if !context.noop {
        let folder = archive::private_folder(file.parent().unwrap_or(&file))?;
        let snapshot = download(context, cluster, host, url, folder.path())?;
        archive::write(&file, manifest, &snapshot, &keys_of(cluster, host), public_key.as_deref())?;
        written = std::fs::metadata(&file).ok().map(|found| found.len());
        said = format!(
            "Backed up {} to {} ({}, verified, {form}).",
            host.target,
            file.display(),
            size(written.unwrap_or(0))
        );
    }
    Ok(map! { "file" => file.as_path(), "size" => written, "encrypted" => public_key.is_some(), "_output" => said }
        .into())
}
