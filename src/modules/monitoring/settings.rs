//! The `monitoring::` settings.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::modules::support::settings::reader;
use crate::modules::support::settings::text::{is_hex, is_made_of, range, url_flaw};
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

/// The kernel keeps only this much of a process's name.
pub fn kernel_name(name: &str) -> &str {
    name.get(..15).unwrap_or(name)
}

pub fn process_flaws(names: &[String]) -> Vec<String> {
    let flaw = |(at, name): (usize, &String)| match names[..at]
        .iter()
        .find(|it| kernel_name(it) == kernel_name(name))
    {
        _ if !is_made_of(name, "._+:@- ") => Some(format!(
            "'{name:.60}' is not a program's name, without its folder"
        )),
        Some(other) => Some(format!(
            "'{other}' and '{name}' are the same to the kernel, which keeps 15 characters"
        )),
        None => None,
    };
    names.iter().enumerate().filter_map(flaw).collect()
}

fn version_flaw(text: &str) -> Option<String> {
    Version::try_from(text.to_owned())
        .is_err()
        .then(|| "it is not a version such as 1.2.3".into())
}

fn scraper_flaw(text: &str) -> Option<String> {
    match range(text) {
        None => Some(format!("'{text:.60}' is not an IP address or a range")),
        Some(range) if range != range.trunc() => Some(format!(
            "{range} is not the start of its range, {}",
            range.trunc()
        )),
        Some(_) => None,
    }
}

fn checksum_flaw(text: &str) -> Option<String> {
    (!is_hex(text, 64)).then(|| "it is not 64 hexadecimal digits".into())
}

impl reader::Settings for Settings {
    const MODULE: &str = "monitoring";

    fn flaws(&self) -> Vec<(&'static str, String)> {
        let mut flaws: Vec<_> = process_flaws(&self.processes)
            .into_iter()
            .map(|why| ("processes", why))
            .collect();
        flaws.extend(
            self.scrapers
                .iter()
                .filter_map(|text| scraper_flaw(text))
                .map(|why| ("scrapers", why)),
        );
        let is_package = self.install_method == Some(Method::Package);
        let mut check =
            |name: &'static str, value: &Option<String>, flaw: fn(&str) -> Option<String>| {
                let idle = || {
                    is_package.then(|| {
                        "it is for an archive, and monitoring::install_method is package".into()
                    })
                };
                flaws.extend(
                    value
                        .as_deref()
                        .and_then(|text| flaw(text).or_else(idle))
                        .map(|why| (name, why)),
                );
            };
        check(
            "node_exporter_version",
            &self.node_exporter_version,
            version_flaw,
        );
        check("node_exporter_source", &self.node_exporter_source, url_flaw);
        check(
            "node_exporter_checksum",
            &self.node_exporter_checksum,
            checksum_flaw,
        );
        check(
            "process_exporter_version",
            &self.process_exporter_version,
            version_flaw,
        );
        check(
            "process_exporter_source",
            &self.process_exporter_source,
            url_flaw,
        );
        check(
            "process_exporter_checksum",
            &self.process_exporter_checksum,
            checksum_flaw,
        );
        let ports = [
            ("node_exporter_port", self.node_exporter_port),
            ("process_exporter_port", self.process_exporter_port),
        ];
        let low = ports.into_iter().filter(|(_, port)| *port < 1024);
        flaws.extend(low.map(|(name, _)| {
            (
                name,
                "it must be at least 1024, as the exporters do not run as root".into(),
            )
        }));
        flaws.extend((ports[0].1 == ports[1].1).then(|| {
            (
                "process_exporter_port",
                "the node exporter has that port".into(),
            )
        }));
        flaws
    }
}
