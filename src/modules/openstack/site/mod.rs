//! The networks and the router that a cluster is built on.

mod check;
mod find;

use super::api::Cloud;
use super::resources::Resources;
use super::rules::Range;
use super::settings::Settings;
use crate::base::error::Result;
use crate::base::value::Value;

pub struct Site {
    /// The network that floating IPs come from.
    pub external: Value,
    /// `None` if no router is named or found, and none is to be created.
    pub router: Option<Dependency>,
    /// Where the controllers are.
    pub public: Segment,
    /// Where the workers are. It is a copy of `public` if the site has one subnet.
    pub private: Segment,
}

/// A network, a subnet or a router that the cluster needs.
#[derive(Clone)]
pub enum Dependency {
    /// The body of somebody else's, which is used and never changed.
    Borrowed(Value),
    /// The cluster's own, whether or not it exists yet.
    Owned { part: String, name: String },
}

/// A network with one subnet of it.
#[derive(Clone)]
pub struct Segment {
    pub side: Side,
    pub network: Dependency,
    pub subnet: Dependency,
    /// The range that the subnet gets if we create it.
    pub range: Range,
    /// The ids of the routers that others have joined the subnet to.
    pub routers: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Public,
    Private,
}

impl Site {
    /// Finds what the settings name, or fails with every problem.
    pub fn find(cloud: &Cloud, settings: &Settings, resources: &Resources) -> Result<Site> {
        let finder = find::Finder {
            cloud,
            settings,
            resources,
        };
        let site = finder.site()?;
        check::check(&site, settings)?;
        Ok(site)
    }

    pub fn has_one_subnet(&self) -> bool {
        self.public.side == self.private.side
    }
}

impl Dependency {
    pub fn is_owned(&self) -> bool {
        matches!(self, Dependency::Owned { .. })
    }
}

impl Side {
    /// The part of the side's network and subnet, and the start of their settings' names.
    pub fn word(self) -> &'static str {
        match self {
            Side::Public => "public",
            Side::Private => "private",
        }
    }
}
