//! Asks the cloud for a cluster's resources of one kind.

use super::resource::{Kind, Resource};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::inventory::uri::encoded;
use crate::modules::openstack::api::{Cloud, Service, status};
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::tags;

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
    settings: &Settings,
    kind: Kind,
    listing: Listing,
) -> Result<Vec<Resource>> {
    let mut resources = list_marked(cloud, &settings.cluster_name, kind, listing)?;
    resources.retain(|resource| !resource.has_other_owner(settings));
    Ok(resources)
}

/// The resources of one kind that are marked with the cluster's name, whoever owns them.
pub fn list_marked(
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
    let mut marked = Vec::new();
    for body in bodies {
        marked.extend(Resource::marked(kind, body, cluster));
    }
    marked.retain(|resource| !resource.is_deleted());
    Ok(marked)
}

/// Asks for one server. Only this shows that a server is gone: Nova's list leaves out the servers of
/// a cell that is down, and does not say so.
pub fn find_server(cloud: &Cloud, id: &str) -> Result<Option<Value>> {
    match cloud.get(Service::Compute, &format!("servers/{}", encoded(id))) {
        Ok(answer) => Ok(Some(answer.get("server").clone())),
        Err(error) if status(&error) == Some(404) => Ok(None),
        Err(error) => Err(error),
    }
}
