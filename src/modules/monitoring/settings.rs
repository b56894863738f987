//! The `monitoring::` settings.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::modules::support::settings::Origins;
use crate::modules::support::settings::per_host::HostSettings;
use crate::modules::support::settings::text::{check_url, is_hex, is_made_of, range};
use crate::modules::support::version::Version;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Package,
    Archive,
}

#[derive(Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    pub processes: Vec<String>,
    pub listen_address: Option<IpAddr>,
    /// Addresses and ranges.
    pub scrapers: Vec<String>,
    pub install_method: Option<Method>,
    pub node_exporter_port: u16,
    pub node_exporter_version: Option<String>,
    pub node_exporter_source: Option<String>,
    pub node_exporter_checksum: Option<String>,
    pub process_exporter_port: u16,
    pub process_exporter_version: Option<String>,
    pub process_exporter_source: Option<String>,
    pub process_exporter_checksum: Option<String>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            processes: Vec::new(),
            listen_address: None,
            scrapers: Vec::new(),
            install_method: None,
            node_exporter_port: 9100,
            node_exporter_version: None,
            node_exporter_source: None,
            node_exporter_checksum: None,
            process_exporter_port: 9256,
            process_exporter_version: None,
            process_exporter_source: None,
            process_exporter_checksum: None,
        }
    }
}

/// What the data says of one exporter's archive.
pub struct Archive<'a> {
    pub version: Option<&'a str>,
    pub source: Option<&'a str>,
    pub checksum: Option<&'a str>,
}

impl Archive<'_> {
    pub fn is_unset(&self) -> bool {
        self.version.is_none() && self.source.is_none() && self.checksum.is_none()
    }
}

impl Settings {
    pub fn node_archive(&self) -> Archive<'_> {
        Archive {
            version: self.node_exporter_version.as_deref(),
            source: self.node_exporter_source.as_deref(),
            checksum: self.node_exporter_checksum.as_deref(),
        }
    }

    pub fn process_archive(&self) -> Archive<'_> {
        Archive {
            version: self.process_exporter_version.as_deref(),
            source: self.process_exporter_source.as_deref(),
            checksum: self.process_exporter_checksum.as_deref(),
        }
    }

    /// The problems of one archive's settings, whose names start with `prefix`.
    fn archive_problems(&self, prefix: &str, archive: Archive, origins: &Origins) -> Vec<Error> {
        let outcomes = [
            ("version", archive.version.map(check_version)),
            ("source", archive.source.map(check_url)),
            ("checksum", archive.checksum.map(check_checksum)),
        ];
        let mut problems = Vec::new();
        for (suffix, outcome) in outcomes {
            let why = match outcome {
                Some(Err(why)) => why,
                Some(Ok(())) if self.install_method == Some(Method::Package) => {
                    "it is for an archive, and monitoring::install_method is package".into()
                }
                _ => continue,
            };
            problems.push(origins.problem(&format!("{prefix}_{suffix}"), why));
        }
        problems
    }
}

impl HostSettings for Settings {
    const MODULE: &str = "monitoring";

    fn problems(&self, origins: &Origins) -> Vec<Error> {
        let mut problems = Vec::new();
        for why in why_not_process_names(&self.processes) {
            problems.push(origins.problem("processes", why));
        }
        for scraper in &self.scrapers {
            if let Err(why) = check_scraper(scraper) {
                problems.push(origins.problem("scrapers", why));
            }
        }
        problems.extend(self.archive_problems("node_exporter", self.node_archive(), origins));
        problems.extend(self.archive_problems("process_exporter", self.process_archive(), origins));
        for (name, port) in [
            ("node_exporter_port", self.node_exporter_port),
            ("process_exporter_port", self.process_exporter_port),
        ] {
            if port < 1024 {
                let why = "it must be at least 1024, as the exporters do not run as root";
                problems.push(origins.problem(name, why));
            }
        }
        if self.node_exporter_port == self.process_exporter_port {
            let why = "the node exporter has that port";
            problems.push(origins.problem("process_exporter_port", why));
        }
        problems
    }
}

/// The start of a process's name, which is all that the kernel keeps of it.
pub fn kernel_name(name: &str) -> &str {
    name.get(..15).unwrap_or(name)
}

/// A reason for each name that is not a program's, or that the kernel cannot tell from an earlier
/// name.
pub fn why_not_process_names(names: &[String]) -> Vec<String> {
    let mut reasons = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let mut earlier = names[..position].iter();
        if !is_made_of(name, "._+:@- ") {
            reasons.push(format!(
                "'{name:.60}' is not a program's name, without its folder"
            ));
        } else if let Some(other) = earlier.find(|it| kernel_name(it) == kernel_name(name)) {
            reasons.push(format!(
                "'{other}' and '{name}' are the same to the kernel, which keeps 15 characters"
            ));
        }
    }
    reasons
}

fn check_version(text: &str) -> Result<(), String> {
    match Version::try_from(text.to_owned()) {
        Ok(_) => Ok(()),
        Err(_) => Err("it is not a version such as 1.2.3".into()),
    }
}

fn check_scraper(text: &str) -> Result<(), String> {
    match range(text) {
        None => Err(format!("'{text:.60}' is not an IP address or a range")),
        Some(range) if range != range.trunc() => Err(format!(
            "{range} is not the start of its range, {}",
            range.trunc()
        )),
        Some(_) => Ok(()),
    }
}

fn check_checksum(text: &str) -> Result<(), String> {
    if !is_hex(text, 64) {
        return Err("it is not 64 hexadecimal digits".into());
    }
    Ok(())
}
