//! Collects charts, and has Helm render each release to learn its images.

use super::collector::{Collector, HelmSource, Request};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::base::{files, pki};
use crate::modules::kubernetes::bundle::contents::chart_name;
use crate::modules::kubernetes::bundle::problem;
use crate::modules::kubernetes::bundle::writer::Writer;
use crate::modules::kubernetes::render::addons::Source;
use crate::modules::kubernetes::render::helm::{self, ReleaseContent};
use crate::modules::kubernetes::render::needs;
use crate::modules::kubernetes::version::Version;

pub fn collect(collector: &Collector, writer: &mut Writer) -> Result<()> {
    let cluster = &collector.cluster;
    for (name, release) in &cluster.settings().helm_releases {
        let project = &collector.remote.context.session.project;
        let input = helm::release_input(name, release, project);
        let collected = input.and_then(|input| collect_release(collector, writer, input.content));
        collected.map_err(|error| error.within(format!("the release {name}")))?;
    }
    for source in needs::addon_sources(cluster) {
        if let Source::Installer {
            version, charts, ..
        } = source
        {
            let release = ReleaseContent {
                name: "cilium".into(),
                namespace: "kube-system".into(),
                chart: "cilium".into(),
                repo: Some(charts),
                version: Some(version.to_string()),
                values: "{}".into(),
                archive: None,
            };
            collect_release(collector, writer, release)?;
        }
    }
    Ok(())
}

fn collect_release(
    collector: &Collector,
    writer: &mut Writer,
    release: ReleaseContent,
) -> Result<()> {
    let version = release.version.as_deref().unwrap_or_default();
    let name = chart_name(
        release.repo.as_deref().unwrap_or_default(),
        &release.chart,
        version,
    );
    let kubernetes_version = collector.cluster.version().to_string();
    let stamp = pki::sha256(
        Value::encode(&(&release, &kubernetes_version))
            .to_json()
            .as_bytes(),
    );
    let mut chart = writer
        .contents
        .charts
        .get(&name)
        .cloned()
        .unwrap_or_default();
    if chart.images.contains_key(&stamp) {
        return Ok(());
    }

    // With a range or with no version, a repository may have a newer chart by now.
    let is_fixed = release.archive.is_some()
        || Version::find(version)
            .is_some_and(|it| version.trim_start_matches('v') == it.to_string());
    let old = writer
        .old_contents()
        .and_then(|old| old.charts.get(&name))
        .cloned();
    if let Some(mut old) = old.filter(|_| is_fixed)
        && let Some(images) = old.images.remove(&stamp)
    {
        if let Some(archive) = &old.archive {
            writer.keep(archive)?;
        }
        chart.archive = old.archive;
        chart.images.insert(stamp, images);
        writer.contents.charts.insert(name, chart);
        return Ok(());
    }

    collector.say(&format!("Rendering the chart {}", name.trim()));
    let helm = helm::program(collector.cluster.first(), None)?;
    let is_remote = release.archive.is_none();
    collector.ask(Request::Chart {
        helm: HelmSource {
            version: helm.version,
            url: helm.url,
            checksum: helm.checksum,
            sums: helm.sums,
        },
        chart: release.chart,
        repo: release.repo,
        version: release.version,
        archive: release.archive,
    })?;
    if is_remote {
        let folder = collector.download(writer)?;
        let file = files::children(&folder)
            .pop()
            .ok_or_else(|| problem("Helm fetched no chart"))?;
        chart.archive = Some(writer.take(&folder.join(file))?);
    }
    let request = Request::Render {
        name: release.name.clone(),
        namespace: release.namespace,
        values: release.values,
        kubernetes_version,
    };
    // A chart may insist on a running cluster.
    let images = collector
        .ask(request)
        .and_then(|text| super::images_in(&text, &release.name));
    collector.remote.context.proceed()?;
    let images = images.unwrap_or_else(|error| {
        log::warn!("the images of the release {} are not known; list them in kubernetes::bundle_images: {error}", release.name);
        Vec::new()
    });
    chart.images.insert(stamp, images.into_iter().collect());
    writer.contents.charts.insert(name, chart);
    Ok(())
}
