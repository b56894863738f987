//! Which hosts a cluster is to have, and which are to leave.

use super::errors;
use super::resources::{Kind, Resource, Resources};
use super::settings::{MOST_WORKERS, Settings};
use super::slot::Slot;
use super::tags;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::kubernetes::role::Role;
use crate::modules::support::settings::size::Size;

/// What a run is to make of the cluster.
pub enum Goal {
    /// The cluster that the data describes.
    Declared,
    /// The same cluster, with the workers that this amount gives.
    Scaled(Value),
    /// No cluster: all that it owns is deleted.
    Deleted,
}

#[derive(Default)]
pub struct Layout {
    pub staying: Vec<Slot>,
    pub leaving: Vec<Slot>,
    /// The numbers that the security group's tags are to record, by their keys. With them, a later
    /// run can finish this one.
    pub records: Vec<(&'static str, usize)>,
    /// The slot of the NFS server, which the other hosts depend on.
    nfs_server: Option<Slot>,
}

/// The names under which the number of a role's hosts is kept.
struct CountKeys {
    /// The setting, and the tag that records the count which was last aimed at.
    count: &'static str,
    /// The tag that records the setting's last value.
    declared: &'static str,
}

impl CountKeys {
    fn of(role: Role) -> CountKeys {
        match role {
            Role::Controller => CountKeys {
                count: "controllers",
                declared: "declared-controllers",
            },
            Role::Worker => CountKeys {
                count: "workers",
                declared: "declared-workers",
            },
        }
    }
}

impl Layout {
    /// The layout for `openstack::up`.
    pub fn declared(
        settings: &Settings,
        resources: &Resources,
        nfs_server: Option<Slot>,
    ) -> Layout {
        let mut layout = Layout {
            nfs_server,
            ..Layout::default()
        };
        layout.declare(Role::Controller, settings.controllers, settings, resources);
        layout.declare(Role::Worker, settings.workers, settings, resources);
        layout
    }

    /// Lays out one role. The data's count decides when it has changed since the last run.
    /// Otherwise the cluster keeps the size that it was last given, so that a scaling lasts.
    fn declare(&mut self, role: Role, setting: usize, settings: &Settings, resources: &Resources) {
        let keys = CountKeys::of(role);
        let is_in_data = settings.origins.has(keys.count);
        let existing = resources.filled_slots(role).len();
        let count = if is_in_data && resources.record(keys.declared) != Some(setting) {
            setting
        } else if let Some(recorded) = resources.record(keys.count) {
            recorded
        } else if existing > 0 {
            existing
        } else {
            setting
        };
        let count = count.min(MOST_WORKERS);
        self.fill(role, count, resources);
        self.records.push((keys.count, count));
        if is_in_data {
            self.records.push((keys.declared, setting));
        }
    }

    /// The layout for `openstack::scale`. `amount` is a number of workers, or with a sign a change
    /// to the number that exist.
    pub fn scaled(
        amount: &Value,
        resources: &Resources,
        nfs_server: Option<Slot>,
    ) -> Result<Layout> {
        let existing = resources.filled_slots(Role::Worker).len();
        let count = workers_after(&amount.to_string(), existing)?;
        let mut layout = Layout {
            staying: resources.filled_slots(Role::Controller),
            nfs_server,
            ..Layout::default()
        };
        layout.fill(Role::Worker, count, resources);
        let keys = CountKeys::of(Role::Worker);
        layout.records.push((keys.count, count));
        if count != existing {
            layout.records.push((tags::SCALED, tags::now()));
        }
        Ok(layout)
    }

    /// Whether the resource belongs to a host that is to leave.
    pub fn loses(&self, resource: &Resource) -> bool {
        Slot::parse(&resource.part).is_some_and(|slot| self.leaving.contains(&slot))
    }

    /// Whether a scaling changes the number of workers.
    pub fn is_scaling(&self) -> bool {
        self.records.iter().any(|(key, _)| *key == tags::SCALED)
    }

    /// Gives a role `count` slots. The first to leave are those whose servers do not run, and then
    /// those with the highest numbers. The NFS server and the jump host leave last. New slots take
    /// the lowest free numbers.
    fn fill(&mut self, role: Role, count: usize, resources: &Resources) {
        let parts = resources.current.iter().map(|resource| &resource.part);
        let mut present: Vec<Slot> = parts.filter_map(|part| Slot::parse(part)).collect();
        present.retain(|slot| slot.role == role);
        present.sort_by_cached_key(|slot| {
            let server = resources.get(Kind::Server, &slot.part());
            let is_active = server.is_some_and(|server| server.text("status") == "ACTIVE");
            let is_jump_host = resources.is_jump_host(&slot.part());
            let is_nfs_server = self.nfs_server == Some(*slot);
            (
                !is_jump_host,
                !is_nfs_server,
                server.is_none(),
                !is_active,
                *slot,
            )
        });
        present.dedup();

        let numbered = (1..).map(|number| Slot { role, number });
        let free = numbered.filter(|slot| !present.contains(slot));
        let by_preference = present.iter().copied().chain(free);
        self.staying.extend(by_preference.take(count));
        self.staying.sort();
        self.leaving.extend(present.iter().skip(count));
    }
}

fn workers_after(amount: &str, existing: usize) -> Result<usize> {
    let bad_amount =
        |why: &str| Error::new(errors::BAD_AMOUNT, format!("the amount '{amount}' {why}"));
    let Ok(size) = Size::parse(amount) else {
        return Err(bad_amount("should look like 5, +2 or -1"));
    };
    let count = size.after(existing as i64);
    match usize::try_from(count) {
        Ok(count) if count <= MOST_WORKERS => Ok(count),
        _ => Err(bad_amount(&format!(
            "would leave {count} workers; there are {existing}, and may be 0 to {MOST_WORKERS}"
        ))),
    }
}
