//! Whether the bundle has all that the data asks for, and each host has room for its part.

use std::collections::BTreeSet;

use super::hosts::{per_host, to_go_on};
use crate::base::error::{Error, Result};
use crate::base::text::{list, mebibytes, without_login};
use crate::modules::kubernetes::bundle::contents::{Blob, System, system_name};
use crate::modules::kubernetes::bundle::{Bundle, problem};
use crate::modules::kubernetes::errors::unfit;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::needs::{self, Software};
use crate::modules::kubernetes::settings::kinds::Runtime;
use crate::modules::kubernetes::version::Version;

/// A file takes its room once as it arrives, and about three times more once it is unpacked.
const UNPACKED_SIZE: u64 = 4;
/// The first containerd whose kubelet spares a pinned image.
const FIRST_TO_PIN: Version = Version::new(1, 6, 22);

pub fn problems(cluster: &Desired) -> Vec<Error> {
    // A node must be able to leave, whatever has become of the bundle.
    if cluster.is_removal() {
        return Vec::new();
    }
    let bundle = match cluster.bundle() {
        Ok(Some(bundle)) => bundle,
        Ok(None) => return Vec::new(),
        Err(error) => return vec![error],
    };
    let shared = match needs::shared_images(cluster, &bundle.contents) {
        Ok(images) => images,
        Err(error) => return vec![error],
    };
    per_host(cluster.targets_to_set_up(), |host| {
        Vec::from_iter(check_host(cluster, host, bundle, &shared).err())
    })
}

/// Names each host whose containerd is too old to pin an image.
pub fn warn_of_unpinned<'a>(hosts: impl Iterator<Item = &'a Host>) {
    let is_too_old = |host: &&Host| {
        host.probe
            .runtime
            .containerd_version
            .is_some_and(|it| it < FIRST_TO_PIN)
    };
    let old = list(hosts.filter(is_too_old).map(|host| &host.target));
    if !old.is_empty() {
        log::warn!(
            "containerd on {old} is older than {FIRST_TO_PIN}, so on a full disk the kubelet may \
             delete an image that no pod uses; the next run imports it again"
        );
    }
}

pub fn require_containerd(host: &Host) -> Result<()> {
    if host.settings.container_runtime == Runtime::Containerd {
        return Ok(());
    }
    let why = "a bundle works only with containerd, as Docker cannot keep an image from the kubelet's garbage collection";
    Err(host.raw.problem("container_runtime", why))
}

fn system_of<'b>(bundle: &'b Bundle, host: &Host) -> Result<&'b System> {
    let name = system_name(&host.facts);
    let systems = &bundle.contents.systems;
    systems.get(&name).ok_or_else(|| {
        problem(format!(
            "the bundle {} is for {}, and this is {name}",
            bundle.path.display(),
            list(systems.keys())
        ))
        .hint(format!(
            "make it again, with a machine of {name} among the targets of kubernetes::bundle"
        ))
    })
}

/// The error for these lines, if there are any.
fn refuse_if_lacking(bundle: &Bundle, lacking: &[String]) -> Result<()> {
    if lacking.is_empty() {
        return Ok(());
    }
    let why = format!(
        "the bundle {} lacks:\n  {}",
        bundle.path.display(),
        lacking.join("\n  ")
    );
    Err(problem(why).hint(
        "make it again from this data; the data must name each version that the cluster has, \
         as kubernetes::bundle does not ask the cluster",
    ))
}

/// Fails unless the bundle has this software for the host. Returns its system.
pub fn require<'b>(bundle: &'b Bundle, host: &Host, software: &Software) -> Result<&'b System> {
    let system = system_of(bundle, host)?;
    refuse_if_lacking(bundle, &lacking_software(bundle, system, host, software))?;
    Ok(system)
}

fn lacking_software(
    bundle: &Bundle,
    system: &System,
    host: &Host,
    software: &Software,
) -> Vec<String> {
    let contents = &bundle.contents;
    let mut lacking = Vec::new();
    for package in &software.packages {
        let version = package.version.as_deref();
        if !system.offers(&package.name, version) {
            lacking.push(
                format!("package {} {}", package.name, version.unwrap_or_default())
                    .trim()
                    .to_owned(),
            );
        }
    }
    for program in &software.programs {
        let url = without_login(&program.url);
        match (contents.file(&url), &program.checksum) {
            _ if host
                .probe
                .runtime
                .has_downloaded(&program.path, &program.version) => {}
            (None, _) => lacking.push(format!("file {url}")),
            (Some(file), Some(checksum)) if file.blob.sha256 != *checksum => {
                lacking.push(format!("file {url} with the SHA-256 {checksum}"));
            }
            (Some(_), _) => {}
        }
    }
    let charts = software
        .charts
        .iter()
        .filter(|name| !contents.charts.contains_key(*name));
    lacking.extend(charts.map(|name| format!("chart {}", name.trim())));
    lacking
}

fn check_host(
    cluster: &Desired,
    host: &Host,
    bundle: &Bundle,
    shared: &BTreeSet<String>,
) -> Result<()> {
    require_containerd(host)?;
    let contents = &bundle.contents;
    let system = system_of(bundle, host)?;
    let software = needs::software(cluster, host)?;
    let mut lacking = lacking_software(bundle, system, host, &software);
    for url in needs::manifest_urls(cluster) {
        if contents.file(&url).is_none() {
            lacking.push(format!("file {}", without_login(&url)));
        }
    }
    // The bundle must have rendered a chart of the project's too, to know its images.
    for (name, release) in &cluster.settings().helm_releases {
        if !contents.charts.contains_key(&needs::chart_of(release)) {
            lacking.push(format!("the images of the release {name}"));
        }
    }

    let mut new_blobs: BTreeSet<&Blob> = BTreeSet::new();
    let mut old_blobs = BTreeSet::new();
    for name in shared | &needs::own_images(cluster, host, contents)? {
        match contents.image(host.architecture().unwrap_or_default(), &name) {
            None => lacking.push(format!("image {name}")),
            Some(image)
                if host.probe.runtime.bundled_images.get(&name) == Some(&image.manifest.sha256) =>
            {
                old_blobs.extend(image.blobs());
            }
            Some(image) => new_blobs.extend(image.blobs()),
        }
    }
    refuse_if_lacking(bundle, &lacking)?;

    new_blobs.retain(|blob| !old_blobs.contains(blob));
    if host.probe.kubelet_version != Some(cluster.version_for(host)) {
        new_blobs.extend(system.packages.iter().map(|package| &package.blob));
        let programs = software
            .programs
            .iter()
            .filter_map(|it| contents.file(&it.url));
        new_blobs.extend(programs.map(|file| &file.blob));
    }
    require_room(host, new_blobs.iter().map(|blob| blob.size).sum())
}

fn require_room(host: &Host, bytes: u64) -> Result<()> {
    let is_unpacked_elsewhere = host.settings.containerd_data_root.is_some();
    let needed = if is_unpacked_elsewhere {
        bytes
    } else {
        bytes * UNPACKED_SIZE
    };
    let free = host
        .probe
        .system
        .free_kibibytes
        .map(|it| it.unsigned_abs() << 10);
    match free {
        Some(free) if free < needed && !host.waives("Disk") => {
            let why = format!(
                "its part of the bundle needs about {} in /var/lib, and {} are free",
                mebibytes(needed),
                mebibytes(free)
            );
            Err(unfit(why).hint(to_go_on("Disk")))
        }
        _ => Ok(()),
    }
}
