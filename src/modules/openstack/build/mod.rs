//! Brings a cluster's resources in line with a design, in the order in which they depend on each
//! other.

mod group;
mod networks;
mod ports;
mod servers;

pub use servers::Template;

use super::delete::delete_all;
use super::layout::Layout;
use super::pass::Pass;
use super::resources::{Resource, Resources};
use super::site::Site;
use crate::base::error::Result;

/// What a cluster is to be.
pub struct Design {
    pub layout: Layout,
    pub site: Site,
    /// `None` if the run was to create no server.
    pub template: Option<Template>,
}

impl Design {
    /// `resources` is what the cluster had when the pass began.
    pub fn build(&self, pass: &Pass, resources: &Resources) -> Result<()> {
        // The group comes first, because its tags record the size that this run is going for. If
        // the run is interrupted, the next one reads them.
        let group = group::ensure(pass, &self.layout)?;

        let mut unwanted: Vec<&Resource> = resources.obsolete.iter().collect();
        unwanted.extend(resources.current.iter().filter(|it| self.layout.loses(it)));
        delete_all(pass, unwanted)?;

        let subnets = networks::ensure(pass, &self.site)?;
        let ports = pass.each(&self.layout.staying, |slot| {
            let port = ports::ensure(pass, resources, *slot, subnets.of(slot.role), &group)?;
            Ok((*slot, port))
        })?;
        ports::ensure_floating_ip(pass, &self.site, &ports)?;
        pass.each(&ports, |(slot, port)| {
            servers::ensure(pass, resources, self.template.as_ref(), *slot, port)
        })?;
        Ok(())
    }
}
