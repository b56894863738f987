//! Asks the cloud for a cluster's resources of one kind.

use std::time::{Duration, Instant};

use super::resource::{Kind, Resource};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::openstack::api::{Cloud, Service};
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::{errors, tags};

/// Which of a project's resources Neutron is asked for. Nova is always asked by tag, since a server
/// has its tags from the start.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    /// All of them. This also finds a resource that a crash left without its tags.
    Whole,
    /// Only those with the cluster's tag, which is quicker in a large project.
    Tagged,
}

/// The cluster's resources of one kind.
pub fn list_owned(
    cloud: &Cloud,
    cluster: &str,
    kind: Kind,
    listing: Listing,
) -> Result<Vec<Resource>> {
    let cluster_tag = tags::tag(tags::CLUSTER, cluster);
    let by_tag = ("tags", cluster_tag.as_str());
    // Without this filter, an administrator's listing would hold every project's resources.
    let by_project = ("project_id", cloud.project.as_str());
    let bodies = match (kind, listing) {
        (Kind::Server, _) => cloud.list(Service::Compute, "servers/detail", &[by_tag])?,
        (_, Listing::Tagged) => {
            cloud.list(Service::Network, &kind.path(), &[by_tag, by_project])?
        }
        (_, Listing::Whole) => cloud.list(Service::Network, &kind.path(), &[by_project])?,
    };
    let mut owned = Vec::new();
    for body in bodies {
        let status = body.get("status").as_str();
        let is_deleted = matches!(status, Some("DELETED" | "SOFT_DELETED"));
        if is_deleted || tags::read(&body, tags::CLUSTER) != Some(cluster) {
            continue;
        }
        if let Some(part) = tags::read(&body, tags::PART) {
            let part = part.to_owned();
            owned.push(Resource { kind, part, body });
        }
    }
    Ok(owned)
}

/// Waits until none of the cluster's servers is pending. `goal` ends the message of a timeout, as
/// in "to start".
pub fn await_servers(
    cloud: &Cloud,
    settings: &Settings,
    goal: &str,
    is_pending: impl Fn(&Resource) -> bool,
) -> Result<()> {
    let timeout = settings.wait_timeout;
    let started = Instant::now();
    loop {
        let mut pending = list_owned(cloud, &settings.cluster_name, Kind::Server, Listing::Tagged)?;
        pending.retain(&is_pending);
        if pending.is_empty() {
            return Ok(());
        }
        let waited = started.elapsed();
        if waited.as_secs() >= timeout.into() {
            let names = list(pending.iter().map(|server| server.text("name")));
            let why = format!("gave up after {timeout} s waiting for {names} {goal}");
            return Err(Error::new(errors::TIMEOUT, why)
                .hint("run the same command to wait on, or raise openstack::wait_timeout"));
        }
        let pause = (waited / 8).clamp(Duration::from_millis(500), Duration::from_secs(5));
        cloud.pause(pause)?;
    }
}
