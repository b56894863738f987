//! Makes a bundle. A connected machine of each system fetches the packages, files and charts, and this
//! machine pulls the images.

mod charts;
pub mod collector;
mod nodes;
mod packages;

use std::collections::BTreeMap;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::{list, mebibytes, plural, without_login};
use crate::base::value::{Value, map};
use crate::engine::inventory::Target;
use crate::modules::kubernetes::bundle::contents::{File, system_name};
use crate::modules::kubernetes::bundle::problem;
use crate::modules::kubernetes::bundle::registry::Puller;
use crate::modules::kubernetes::bundle::writer::Writer;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::render::needs;
use crate::modules::support::input::digests;
use collector::{Collector, Request};

pub fn make(remote: &Remote, targets: &[Target], path: &Path) -> Result<Value> {
    let context = &remote.context;
    let mut collectors = Vec::new();
    for target in targets {
        collectors.push(Collector::new(remote, target).map_err(|error| error.within(target))?);
    }
    let systems: Vec<String> = collectors
        .iter()
        .map(|it| system_name(&it.machine.facts))
        .collect();
    if context.noop {
        let said = format!(
            "Would bring {} up to date, for {}.",
            path.display(),
            list(&systems)
        );
        return Ok(map! { "file" => path, "_output" => said }.into());
    }

    let mut writer = Writer::new(path)?;
    let had = writer
        .old_contents()
        .into_iter()
        .flat_map(|old| old.systems.keys());
    let dropped = list(had.filter(|name| !systems.contains(name)));
    if !dropped.is_empty() {
        let why = format!(
            "{} is also for {dropped}, which would be lost",
            path.display()
        );
        return Err(
            problem(why).hint("give a machine of each system as the targets, or another file")
        );
    }
    for collector in &collectors {
        let collected = collect(collector, &mut writer);
        let discarded = collector.discard();
        collected.and(discarded)?;
    }
    for collector in &collectors {
        pull_images(collector, &mut writer)?;
    }

    let summary = writer.contents.summary();
    let fetched = writer.fetched;
    let changed = writer.finish()?;
    let outcome = if changed {
        "was written"
    } else {
        "is up to date"
    };
    Ok(Value::Map(map! {
        "file" => path,
        "changed" => changed,
        "fetched" => fetched,
        "_output" => format!("{} {outcome}: {summary}; {} fetched.", path.display(), mebibytes(fetched)),
    }))
}

fn collect(collector: &Collector, writer: &mut Writer) -> Result<()> {
    let cluster = &collector.cluster;
    packages::collect(collector, writer)?;
    for host in &cluster.hosts {
        for program in needs::software(cluster, host)?.programs {
            if program.checksum.is_none() && program.sums.is_none() {
                let why = format!(
                    "keelbolt knows no checksum for {}",
                    without_login(&program.url)
                );
                return Err(
                    problem(why).hint("give its SHA-256 in the program's *_checksum setting")
                );
            }
            collect_file(
                collector,
                writer,
                program.url,
                program.checksum,
                program.sums,
            )?;
        }
    }
    for url in needs::manifest_urls(cluster) {
        let checksum = digests::of(&url).map(str::to_owned);
        collect_file(collector, writer, url, checksum, None)?;
    }
    charts::collect(collector, writer)
}

/// A file that nothing pins may have changed at its URL, so it is always fetched.
fn collect_file(
    collector: &Collector,
    writer: &mut Writer,
    url: String,
    checksum: Option<String>,
    sums: Option<String>,
) -> Result<()> {
    let name = without_login(&url);
    if writer.contents.files.contains_key(&name) {
        return Ok(());
    }
    let is_still_right = |old: &&File| match &checksum {
        Some(checksum) => old.blob.sha256 == *checksum,
        None => sums.is_some(),
    };
    let old = writer
        .old_contents()
        .and_then(|old| old.file(&url))
        .filter(is_still_right)
        .cloned();
    let file = match old {
        Some(old) if writer.keep(&old.blob)? => old,
        _ => {
            collector.say(&format!("Fetching {name}"));
            let is_manifest = needs::manifest_urls(&collector.cluster).contains(&url);
            collector.ask(Request::File {
                url,
                checksum,
                sums,
            })?;
            let fetched = collector.download(writer)?.join("file");
            let mut images = Vec::new();
            if is_manifest {
                images = images_in(&files::read_text(&fetched)?, &name)?;
            }
            File {
                blob: writer.take(&fetched)?,
                images: images.into_iter().collect(),
            }
        }
    };
    writer.contents.files.insert(name, file);
    Ok(())
}

fn images_in(text: &str, origin: &str) -> Result<Vec<String>> {
    let objects = manifest::documents(text, origin)?;
    if objects
        .iter()
        .any(|object| manifest::is_kind(object, "Installation"))
    {
        log::warn!(
            "Calico's operator chooses its images as it runs; list them in kubernetes::bundle_images"
        );
    }
    Ok(manifest::images(&objects.into()))
}

fn pull_images(collector: &Collector, writer: &mut Writer) -> Result<()> {
    let Collector {
        cluster,
        machine,
        remote,
        ..
    } = collector;
    let architecture = machine.architecture().unwrap_or_default();
    // Each image is pulled with the logins of the first node that needs it.
    let mut wanted = BTreeMap::new();
    for host in cluster.hosts.iter().rev() {
        let own = needs::own_images(cluster, host, &writer.contents)?;
        wanted.extend(own.into_iter().map(|name| (name, host)));
    }
    let shared = needs::shared_images(cluster, &writer.contents)?;
    wanted.extend(shared.into_iter().map(|name| (name, cluster.first())));
    wanted.retain(|name, _| writer.contents.image(architecture, name).is_none());

    let count = plural(wanted.len(), "image");
    let executor = &remote.context.session.executor;
    for (position, (name, host)) in wanted.into_iter().enumerate() {
        collector.say(&format!(
            "Checking {name} for {architecture} ({} of {count})",
            position + 1
        ));
        let puller = Puller::new(executor, &name, &host.settings, &machine.settings);
        let image = puller.and_then(|puller| puller.pull(architecture, writer));
        let image = image.map_err(|error: Error| error.within(format!("cannot pull {name}")))?;
        writer
            .contents
            .images
            .entry(architecture.to_owned())
            .or_default()
            .insert(name, image);
    }
    Ok(())
}
