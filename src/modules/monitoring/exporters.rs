//! The two exporters, and where each comes from.

use serde::Serialize;

use super::settings::{Archive, Settings};
use crate::modules::support::version::Version;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Exporter {
    Node,
    Process,
}

/// Where an exporter's archives are published.
pub struct Upstream {
    pub repository: &'static str,
    pub program: &'static str,
    /// The version that a new host gets.
    pub default_version: Version,
    /// The name of a release's list of checksums.
    pub sums_file: &'static str,
}

impl Exporter {
    /// The exporters that a host with these settings runs.
    pub fn wanted(settings: &Settings) -> Vec<Exporter> {
        if settings.processes.is_empty() {
            vec![Exporter::Node]
        } else {
            vec![Exporter::Node, Exporter::Process]
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Exporter::Node => "node",
            Exporter::Process => "process",
        }
    }

    pub fn service(self) -> &'static str {
        match self {
            Exporter::Node => "keelbolt-node-exporter",
            Exporter::Process => "keelbolt-process-exporter",
        }
    }

    pub fn port(self, settings: &Settings) -> u16 {
        match self {
            Exporter::Node => settings.node_exporter_port,
            Exporter::Process => settings.process_exporter_port,
        }
    }

    pub fn archive(self, settings: &Settings) -> Archive<'_> {
        match self {
            Exporter::Node => settings.node_archive(),
            Exporter::Process => settings.process_archive(),
        }
    }

    pub fn upstream(self) -> Upstream {
        match self {
            Exporter::Node => Upstream {
                repository: "prometheus/node_exporter",
                program: "node_exporter",
                default_version: Version::new(1, 11, 1),
                sums_file: "sha256sums.txt",
            },
            Exporter::Process => Upstream {
                repository: "ncabatoff/process-exporter",
                program: "process-exporter",
                default_version: Version::new(0, 8, 7),
                sums_file: "checksums.txt",
            },
        }
    }
}
