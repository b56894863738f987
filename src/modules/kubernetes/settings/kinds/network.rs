//! The value of `kubernetes::cni_provider`.

use std::fmt;

use serde::Deserialize;

use crate::base::error::Result;
use crate::modules::kubernetes::networks::{POD_NETWORKS, PodNetwork};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum Network {
    Named(&'static PodNetwork),
    /// The site runs its pod network itself.
    None,
}

impl Network {
    pub fn row(self) -> Option<&'static PodNetwork> {
        match self {
            Network::Named(row) => Some(row),
            Network::None => None,
        }
    }
}

impl super::Kind for Network {
    fn describe() -> String {
        let names: Vec<&str> = POD_NETWORKS.iter().map(|network| network.name).collect();
        format!("one of {}, none", names.join(", "))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(name: String) -> Result<Network, String> {
        match PodNetwork::named(&name) {
            Some(row) => Ok(Network::Named(row)),
            None if name == "none" => Ok(Network::None),
            None => Err(format!("no pod network is named {name:.60}")),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.row().map_or("none", |row| row.name))
    }
}
