//! The numbered places of a cluster's hosts.

use crate::modules::kubernetes::role::Role;

/// A host's place in the cluster, such as the second worker's. It holds a server and its port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub role: Role,
    pub number: usize,
}

impl Slot {
    /// Reads a part such as `worker-2`. `None` for a part that is not a host's.
    pub fn parse(part: &str) -> Option<Slot> {
        let (word, number) = part.split_once('-')?;
        let roles = [Role::Controller, Role::Worker];
        Some(Slot {
            role: roles.into_iter().find(|role| role.word() == word)?,
            number: number.parse().ok()?,
        })
    }

    /// The part that the slot's server and port are tagged with.
    pub fn part(self) -> String {
        format!("{}-{}", self.role.word(), self.number)
    }

    /// The name of the slot's server, and of its target.
    pub fn name(self, cluster: &str) -> String {
        format!("{cluster}-{}", self.part())
    }

    /// The slot's availability zone. The hosts of a role take the zones in turn.
    pub fn zone(self, zones: &[String]) -> Option<&String> {
        if zones.is_empty() {
            return None;
        }
        Some(&zones[self.number.saturating_sub(1) % zones.len()])
    }
}
