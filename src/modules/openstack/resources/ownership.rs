//! Tells this project's resources from those of another keelbolt project.

use std::collections::BTreeSet;

use super::resource::Resource;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::openstack::api::Cloud;
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::{errors, owner};

/// This project's share of the resources that have the cluster's name. A resource with no owner's
/// tag counts as this project's, unless another owner is there.
pub fn own_share(
    cloud: &Cloud,
    settings: &Settings,
    mut marked: Vec<Resource>,
) -> Result<Vec<Resource>> {
    let foreign = marked.iter().filter(|it| it.has_other_owner(settings));
    let others: BTreeSet<String> = foreign
        .filter_map(Resource::owner)
        .map(str::to_owned)
        .collect();
    if others.is_empty() {
        return Ok(marked);
    }
    // Two projects that began at the same moment each have a share.
    marked.retain(|it| it.owner().is_some() && !it.has_other_owner(settings));
    if !marked.is_empty() {
        return Ok(marked);
    }
    let ids = list(&others);
    let why = format!(
        "the cluster '{}' in {} belongs to another keelbolt project, whose id is {ids}",
        settings.cluster_name, cloud.location
    );
    Err(Error::new(errors::OTHER_OWNER, why).hint(format!(
        "give this project's cluster another openstack::cluster_name; or, if that cluster is \
         yours, copy the file {} from where it was made, or set openstack::owner to that id",
        owner::FILE
    )))
}
