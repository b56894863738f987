//! What a node has saved of the last upgrade, so that it can be rolled back. Hosts keep this JSON.

use serde::{Deserialize, Serialize};

use super::sections::Sections;
use crate::modules::kubernetes::version::Version;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Checkpoint {
    /// What the upgrade led to. It is the same on each of its nodes, whichever run took that node.
    pub goal: Versions,
    pub from: Versions,
    /// The version of this node's packages before.
    pub node: Version,
    /// The path of the backup from before, on the machine that took it.
    pub backup: Option<String>,
    /// Whether kubeadm has begun to change this node.
    #[serde(skip)]
    pub is_upgraded: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub struct Versions {
    pub control_plane: Version,
    /// Nothing if etcd is not keelbolt's.
    pub etcd: Option<Version>,
}

impl Checkpoint {
    pub(super) fn parse(sections: &Sections) -> Option<Checkpoint> {
        let saved: Checkpoint = sections.json("checkpoint")?.decode().ok()?;
        Some(Checkpoint {
            is_upgraded: sections.has("upgraded"),
            ..saved
        })
    }
}
