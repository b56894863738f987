//! What a move keeps on each node until it has finished, because a rerun could not find it out.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::sections::Sections;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct MoveMark {
    /// Whether the node's own address changes.
    pub changes_address: bool,
    /// The addresses that the host's etcd member has left. The other members may still list one.
    pub former_etcd_addresses: BTreeSet<IpAddr>,
    /// Whether the move began without a backup, because etcd had no quorum.
    pub owes_backup: bool,
}

impl MoveMark {
    pub(super) fn parse(sections: &Sections) -> Option<MoveMark> {
        let mark = sections.json("moving").and_then(|it| it.decode().ok());
        sections.has("moving").then(|| mark.unwrap_or_default())
    }
}
