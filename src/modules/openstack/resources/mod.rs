//! What a cluster owns in a project. There is no state file: each resource's tags say which cluster
//! it belongs to, and which part of that cluster it is.

mod listing;
mod ownership;
mod resource;
mod unlisted;
mod waiting;

pub use listing::{Listing, find_server, list_owned};
pub use resource::{Kind, Resource};
pub use waiting::{await_deletion, await_start};

use super::api::Cloud;
use super::parallel::in_parallel;
use super::settings::Settings;
use super::slot::Slot;
use super::tags;
use crate::base::error::Result;
use crate::modules::kubernetes::role::Role;

/// The part of the security group. The group's tags also record the cluster's size.
pub const GROUP_PART: &str = "hosts";
pub const FLOATING_IP_PART: &str = "entrance";

#[derive(Clone, Default)]
pub struct Resources {
    /// One resource of each kind for each part.
    pub current: Vec<Resource>,
    /// What can be deleted: servers that failed to start or are being deleted, and duplicates that
    /// nothing uses. A request that arrives late makes such a duplicate.
    pub obsolete: Vec<Resource>,
    /// Duplicates that are in use, as the current resource is. Only a person can choose.
    pub conflicting: Vec<Resource>,
}

/// A slot that has both its server and its port.
pub struct Host<'a> {
    pub slot: Slot,
    pub server: &'a Resource,
    /// The port's fixed address.
    pub address: &'a str,
}

impl Resources {
    /// Lists everything that the cluster owns.
    pub fn list_all(cloud: &Cloud, settings: &Settings) -> Result<Resources> {
        Resources::list(cloud, settings, &Kind::TAGGED, Listing::Whole)
    }

    /// Lists only what it takes to reach the cluster's hosts.
    pub fn list_for_hosts(cloud: &Cloud, settings: &Settings) -> Result<Resources> {
        let kinds = [Kind::Server, Kind::FloatingIp, Kind::Port];
        Resources::list(cloud, settings, &kinds, Listing::Tagged)
    }

    fn list(
        cloud: &Cloud,
        settings: &Settings,
        kinds: &[Kind],
        listing: Listing,
    ) -> Result<Resources> {
        let cluster = &settings.cluster_name;
        let lists = in_parallel(kinds, |kind| {
            listing::list_marked(cloud, cluster, *kind, listing)
        })?;
        let mut owned = ownership::own_share(cloud, settings, lists.concat())?;
        unlisted::add_unlisted_servers(cloud, settings, &mut owned)?;
        Ok(Resources::classify(owned))
    }

    /// Sorts resources into the three lists. Among duplicates, one that is in use becomes the
    /// current one, and the lowest id breaks a tie.
    pub fn classify(all: Vec<Resource>) -> Resources {
        let is_used = |resource: &Resource| match resource.kind {
            Kind::Port => resource.is_attached(),
            Kind::FloatingIp => !resource.text("port_id").is_empty(),
            _ => all.iter().any(|other| other.refers_to(resource.id())),
        };
        let mut ranked: Vec<(bool, &Resource)> = all.iter().map(|it| (is_used(it), it)).collect();
        ranked.sort_by_key(|(used, it)| (!used, !it.is_built(), !it.has_addresses(), it.id()));

        let mut resources = Resources::default();
        for (used, resource) in ranked {
            // A copy of a server, restored or migrated with its tags, may hold data.
            let may_hold_data = resource.is_built() || resource.has_addresses();
            let list = if resource.is_being_deleted() || resource.failed_to_start() {
                &mut resources.obsolete
            } else if resources.get(resource.kind, &resource.part).is_none() {
                &mut resources.current
            } else if used || may_hold_data {
                &mut resources.conflicting
            } else {
                &mut resources.obsolete
            };
            list.push(resource.clone());
        }
        resources
    }

    /// The current resource of this kind for a part.
    pub fn get(&self, kind: Kind, part: &str) -> Option<&Resource> {
        self.current_of(kind).find(|resource| resource.part == part)
    }

    pub fn current_of(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        self.current.iter().filter(move |it| it.kind == kind)
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        let lists = [&self.current, &self.obsolete, &self.conflicting];
        lists.into_iter().flatten()
    }

    pub fn with_id(&self, id: &str) -> Option<&Resource> {
        self.all().find(|resource| resource.id() == id)
    }

    /// A number that the security group's tags record.
    pub fn record(&self, key: &str) -> Option<usize> {
        let group = self.get(Kind::Group, GROUP_PART)?;
        tags::read(&group.body, key)?.parse().ok()
    }

    pub fn floating_ip(&self) -> Option<&str> {
        let floating_ip = self.get(Kind::FloatingIp, FLOATING_IP_PART)?;
        Some(floating_ip.text("floating_ip_address"))
    }

    /// The part of the controller that has the floating IP. SSH reaches the other hosts through it.
    pub fn jump_host(&self) -> Option<&str> {
        let floating_ip = self.get(Kind::FloatingIp, FLOATING_IP_PART)?;
        let port_id = floating_ip.text("port_id");
        let port = self.current_of(Kind::Port).find(|it| it.id() == port_id)?;
        Some(&port.part)
    }

    pub fn is_jump_host(&self, part: &str) -> bool {
        self.jump_host() == Some(part)
    }

    /// The role's slots that have a server, in order.
    pub fn filled_slots(&self, role: Role) -> Vec<Slot> {
        let servers = self.current_of(Kind::Server);
        let mut slots: Vec<Slot> = servers.filter_map(|it| Slot::parse(&it.part)).collect();
        slots.retain(|slot| slot.role == role);
        slots.sort();
        slots
    }

    /// The cluster's hosts, with the controllers first.
    pub fn hosts(&self) -> Vec<Host<'_>> {
        let mut slots = self.filled_slots(Role::Controller);
        slots.extend(self.filled_slots(Role::Worker));
        slots.into_iter().filter_map(|it| self.host(it)).collect()
    }

    fn host(&self, slot: Slot) -> Option<Host<'_>> {
        let part = slot.part();
        Some(Host {
            slot,
            server: self.get(Kind::Server, &part)?,
            address: self.get(Kind::Port, &part)?.address()?,
        })
    }
}
