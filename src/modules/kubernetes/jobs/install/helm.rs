//! The task `helm`: every controller gets Helm, and one of them looks after the releases.

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::kubernetes::jobs::step::{Results, Step};
use crate::modules::kubernetes::render::helm::{self, HelmInput, HelmReleases};
use crate::modules::kubernetes::render::input::{Fetch, Local};
use crate::modules::kubernetes::version::Version;

/// The key of the record of the releases that came from the data.
const RECORD: &str = "releases";

pub fn run(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let manager = step.api_host(cluster)?;
    let version: Option<Version> = step.parameter("helm_version")?;

    let mut problems = Vec::from_iter(helm::program(manager, version).err());
    let mut releases = HelmReleases::default();
    let mut names = Vec::new();
    for (name, release) in &manager.settings.helm_releases {
        names.push(format!("{}/{name}", release.namespace()));
        match helm::release_input(name, release, &step.context().session.project) {
            Ok(input) => releases.releases.push(input),
            Err(error) => problems
                .push(error.within(format!("{}: {name}", manager.raw.cite("helm_releases")))),
        }
    }
    Error::all(problems)?;

    let recorded = cluster.records().text(RECORD);
    releases.dropped = recorded
        .lines()
        .map(str::to_owned)
        .filter(|line| !names.contains(line))
        .collect();
    if !releases.dropped.is_empty() && !step.noop() {
        let dropped = list(&releases.dropped);
        step.context().confirm(&format!(
            "Uninstall {dropped}, which kubernetes::helm_releases no longer lists?"
        ))?;
    }
    releases.recorded = recorded.to_owned();
    releases.names = names.join("\n");
    releases.adopt = step.flag("adopt");

    let mut controllers = step.hosts(cluster);
    controllers.retain(|host| host.is_controller() && host.target != manager.target);
    controllers.insert(0, manager);
    Ok(step.together(&controllers, |host| {
        Ok(HelmInput {
            local: Local::of(host),
            fetch: Fetch::of(cluster, host),
            program: helm::program(host, version)?,
            releases: if host.target == manager.target {
                releases.clone()
            } else {
                HelmReleases::default()
            },
        })
    }))
}
