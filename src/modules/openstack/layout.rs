//! Which hosts a cluster is to have, and which are to leave.

use super::autoscale::{SCALED, now};
use super::estate::{Estate, Kind, Resource};
use super::settings::{MOST_WORKERS, Settings};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::kubernetes::role::Role;
use crate::modules::support::settings::size::Size;

/// A host's place in the cluster: a server and its port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub role: Role,
    number: usize,
}

impl Slot {
    pub fn of(part: &str) -> Option<Slot> {
        let (word, number) = part.split_once('-')?;
        let role = [Role::Controller, Role::Worker]
            .into_iter()
            .find(|role| role.word() == word)?;
        Some(Slot {
            role,
            number: number.parse().ok()?,
        })
    }

    pub fn part(self) -> String {
        format!("{}-{}", self.role.word(), self.number)
    }

    pub fn name(self, cluster: &str) -> String {
        format!("{cluster}-{}", self.part())
    }

    /// Hosts of a role take the zones in turn.
    pub fn zone(self, zones: &[String]) -> Option<&String> {
        zones.get(self.number.saturating_sub(1).checked_rem(zones.len())?)
    }
}

impl Estate {
    /// The slots that have a server, in order.
    pub fn filled(&self, role: Role) -> Vec<Slot> {
        let servers = self
            .parts
            .iter()
            .filter(|resource| resource.kind == Kind::Server);
        let mut slots: Vec<Slot> = servers
            .filter_map(|it| Slot::of(&it.part))
            .filter(|it| it.role == role)
            .collect();
        slots.sort();
        slots
    }
}

#[derive(Default)]
pub struct Layout {
    pub staying: Vec<Slot>,
    pub leaving: Vec<Slot>,
    /// What the security group's tags are to say. It lets a later run finish this one.
    pub records: Vec<(&'static str, usize)>,
}

impl Layout {
    /// A count in the data decides when it is new. Otherwise the cluster keeps the size that it was last given.
    pub fn declared(settings: &Settings, estate: &Estate) -> Layout {
        let mut layout = Layout::default();
        let roles = [
            (
                Role::Controller,
                "controllers",
                "declared-controllers",
                settings.controllers,
            ),
            (
                Role::Worker,
                "workers",
                "declared-workers",
                settings.workers,
            ),
        ];
        for (role, key, declared, written) in roles {
            let is_new = settings.origins.has(key) && estate.record(declared) != Some(written);
            let last = estate
                .record(key)
                .or(Some(estate.filled(role).len()).filter(|live| *live > 0));
            let count = last
                .filter(|_| !is_new)
                .unwrap_or(written)
                .min(MOST_WORKERS);
            layout.fill(role, count, estate);
            layout.records.push((key, count));
            layout
                .records
                .extend(settings.origins.has(key).then_some((declared, written)));
        }
        layout
    }

    /// `amount` is a number of workers, or with a sign a change to those that exist.
    pub fn scaled(amount: &Value, estate: &Estate) -> Result<Layout> {
        let (text, live) = (amount.to_string(), estate.filled(Role::Worker).len());
        let wrong =
            |why: String| Error::new("openstack/bad-amount", format!("the amount '{text}' {why}"));
        let count = Size::parse(&text)
            .map_err(|_| wrong("should look like 5, +2 or -1".into()))?
            .after(live as i64);
        let count = usize::try_from(count)
            .ok()
            .filter(|count| *count <= MOST_WORKERS)
            .ok_or_else(|| {
                wrong(format!(
                    "would leave {count} workers; there are {live}, and may be 0 to {MOST_WORKERS}"
                ))
            })?;
        let mut layout = Layout {
            staying: estate.filled(Role::Controller),
            ..Layout::default()
        };
        layout.fill(Role::Worker, count, estate);
        layout.records.push(("workers", count));
        layout
            .records
            .extend((count != live).then(|| (SCALED, now())));
        Ok(layout)
    }

    pub fn loses(&self, resource: &Resource) -> bool {
        Slot::of(&resource.part).is_some_and(|slot| self.leaving.contains(&slot))
    }

    /// The first to go are those that do not run, then the highest numbers. New ones take the lowest that are free.
    fn fill(&mut self, role: Role, count: usize, estate: &Estate) {
        let mut present: Vec<Slot> = estate
            .parts
            .iter()
            .filter_map(|resource| Slot::of(&resource.part))
            .collect();
        present.retain(|slot| slot.role == role);
        present.sort_by_cached_key(|slot| {
            let status = estate
                .get(Kind::Server, &slot.part())
                .map(|server| server.text("status"));
            (
                estate.gateway() != Some(&slot.part()),
                status.is_none(),
                status != Some("ACTIVE"),
                *slot,
            )
        });
        present.dedup();
        let free = (1..)
            .map(|number| Slot { role, number })
            .filter(|slot| !present.contains(slot));
        self.staying
            .extend(present.iter().copied().chain(free).take(count));
        self.staying.sort();
        self.leaving.extend(present.iter().skip(count));
    }
}
