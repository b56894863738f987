//! Holds a roll between its batches. A roll changes a healthy node only while every node that has
//! the change already is healthy too. It may always change an unhealthy node, because the change may
//! be what mends it.

use super::health;
use crate::base::error::Result;
use crate::base::text::list;
use crate::engine::inventory::Target;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;

#[derive(Default)]
pub struct Gate {
    /// The nodes that have the change, and have not been seen to be healthy with it.
    unproven: Vec<Target>,
    /// The nodes that were healthy before their batch.
    healthy: Vec<Target>,
}

impl Gate {
    /// `up_to_date` need no change. An earlier run may have changed them, and broken one.
    pub fn new<'a>(up_to_date: impl IntoIterator<Item = &'a Host>) -> Gate {
        let targets = up_to_date.into_iter().map(|host| host.target.clone());
        Gate {
            unproven: targets.collect(),
            healthy: Vec::new(),
        }
    }

    /// Whether nothing can hold up the next batch.
    pub fn is_open(&self) -> bool {
        self.unproven.is_empty()
    }

    pub fn before(&mut self, remote: &Remote, cluster: &Desired, batch: &[&Host]) -> Result<()> {
        let healthy = health::healthy_among(remote, cluster, batch)?;
        if !healthy.is_empty() {
            let when = format!("enough to change {}", list(&healthy));
            let advice = "if this change has broken a node, take the change back; if not, mend \
                          the node first, for example with the plan kubernetes::cluster on that \
                          node alone";
            health::require_in_roll(remote, cluster, &self.unproven, &when, advice)?;
            self.unproven.clear();
        }
        self.healthy.extend(healthy);
        Ok(())
    }

    pub fn after(&mut self, remote: &Remote, cluster: &Desired, batch: &[Target]) -> Result<()> {
        let (were_healthy, others): (Vec<Target>, Vec<Target>) = batch
            .iter()
            .cloned()
            .partition(|target| self.healthy.contains(target));
        self.healthy.retain(|target| !batch.contains(target));
        self.unproven.extend(others);
        let when = format!("after the change to {}", list(&were_healthy));
        health::require_in_roll(remote, cluster, &were_healthy, &when, health::DIAGNOSE)
    }
}
