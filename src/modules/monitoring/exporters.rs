//! Where each exporter comes from, and how it runs.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::settings::{Method, Settings, kernel_name};
use crate::base::error::Result;
use crate::base::value::{Map, Value, With, map};
use crate::base::yaml::writer;
use crate::engine::plan::template;
use crate::engine::project::Location;
use crate::modules::support::input::Download;
use crate::modules::support::settings::text::range;
use crate::modules::support::version::Version;
use crate::modules::support::{Host, platform};

/// Apart from any copy of the site's own.
const PROGRAMS: &str = "/opt/keelbolt/bin";
const PROCESS_LIST: &str = "/etc/keelbolt-process-exporter.yaml";

pub struct Exporter<'a> {
    /// `node` or `process`.
    pub kind: &'static str,
    pub port: u16,
    repository: &'static str,
    /// What a new host gets, and the name of that release's list of checksums.
    usual: (Version, &'static str),
    arguments: String,
    /// The data's version, source and checksum.
    archive: [&'a Option<String>; 3],
}

pub fn exporters(settings: &Settings) -> Vec<Exporter<'_>> {
    let node = Exporter {
        kind: "node",
        port: settings.node_exporter_port,
        repository: "prometheus/node_exporter",
        usual: (Version(1, 11, 1), "sha256sums.txt"),
        arguments: String::new(),
        archive: [
            &settings.node_exporter_version,
            &settings.node_exporter_source,
            &settings.node_exporter_checksum,
        ],
    };
    let process = Exporter {
        kind: "process",
        port: settings.process_exporter_port,
        repository: "ncabatoff/process-exporter",
        usual: (Version(0, 8, 7), "checksums.txt"),
        // A process may take its name after it starts. Its children count only by their own names, as in `top`.
        arguments: format!(" -config.path={PROCESS_LIST} -recheck -children=false"),
        archive: [
            &settings.process_exporter_version,
            &settings.process_exporter_source,
            &settings.process_exporter_checksum,
        ],
    };
    [node]
        .into_iter()
        .chain((!settings.processes.is_empty()).then_some(process))
        .collect()
}

impl Exporter<'_> {
    fn download(&self, host: &Host<Settings>, service: &str) -> Result<Map> {
        let architecture = platform::architecture(&host.facts)
            .ok_or_else(|| host.unfit(platform::OTHER_PROCESSOR))?;
        let [version, source, checksum] = self.archive.map(Option::as_deref);
        let name = self.repository.rsplit('/').next().unwrap_or_default();
        let asked = version
            .and_then(Version::find)
            .or(source.and_then(Version::in_url));
        let (version, checksum) = (
            asked.unwrap_or(self.usual.0),
            checksum.map(str::to_lowercase),
        );
        let download = Download {
            path: &format!("{PROGRAMS}/{name}"),
            repository: self.repository,
            version,
            names: (
                format!("{name}-{version}.linux-{architecture}.tar.gz"),
                Some(self.usual.1.into()),
            ),
            archive: None,
            source,
            checksum: checksum.as_deref(),
            service,
        };
        Ok(download.input().with(map! { "keep" => asked.is_none() }))
    }
}

/// They ask for no login, so they listen only where Prometheus is told to look.
fn listen_address(host: &Host<Settings>) -> Result<IpAddr> {
    match host.settings.listen_address {
        Some(address) => Ok(address),
        None => host.address(),
    }
}

/// With `wanted` false it lists nothing, and so the task removes everything.
pub fn input(host: &Host<Settings>, wanted: bool) -> Result<Map> {
    let settings = &host.settings;
    let exporters = if wanted {
        exporters(settings)
    } else {
        Vec::new()
    };
    let [mut packages, mut downloads, mut files, mut services] = [const { Vec::<Map>::new() }; 4];
    for exporter in &exporters {
        let (kind, port) = (exporter.kind, exporter.port);
        let service = format!("keelbolt-{kind}-exporter");
        let has_package =
            host.is_debian() && exporter.archive.iter().all(|setting| setting.is_none());
        let program = match settings.install_method.unwrap_or(if has_package {
            Method::Package
        } else {
            Method::Archive
        }) {
            Method::Package if !host.is_debian() => {
                return Err(host
                    .unfit("only Debian and Ubuntu package the exporters")
                    .hint("unset monitoring::install_method"));
            }
            Method::Package => {
                packages.push(
                    map! { "name" => format!("prometheus-{kind}-exporter"), "service" => &service },
                );
                format!("/usr/bin/prometheus-{kind}-exporter")
            }
            Method::Archive => {
                let download = exporter.download(host, &service)?;
                let program = download["path"].to_string();
                downloads.push(download);
                program
            }
        };
        let address = listen_address(host)?;
        let listen = SocketAddr::new(address, port);
        let unit = map! {
            "description" => format!("Prometheus {kind} exporter"),
            "command" => format!("{program} --web.listen-address={listen}{}", exporter.arguments),
        };
        let unit = template::render_file(
            &Location::Bundled("plans/monitoring/templates/exporter.service.hbs".into()),
            &unit.into(),
        )?;
        files.push(map! { "path" => format!("/etc/systemd/system/{service}.service"), "content" => unit, "service" => &service });
        if kind == "process" {
            let group = |name: &String| map! { "name" => name, "comm" => vec![kernel_name(name)] };
            let list =
                map! { "process_names" => settings.processes.iter().map(group).collect::<Value>() };
            files.push(
                map! { "path" => PROCESS_LIST, "content" => writer::document(&list.into()), "service" => &service },
            );
        }
        let local = if address.is_unspecified() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            address
        };
        services.push(map! {
            "name" => service, "kind" => kind, "port" => port, "address" => local.to_string(),
            "url" => format!("http://{}/metrics", SocketAddr::new(local, port)),
        });
    }
    packages.extend(
        ["curl", "ca-certificates"]
            .into_iter()
            .filter(|_| wanted && host.is_debian())
            .map(|name| map! { "name" => name }),
    );
    packages.extend((!downloads.is_empty()).then(|| map! { "name" => "tar" }));
    let ports: Vec<u16> = exporters.iter().map(|exporter| exporter.port).collect();
    let scrapers = settings
        .scrapers
        .iter()
        .filter_map(|text| range(text))
        .collect();
    let mut input = host.firewall(&ports, &scrapers, true);
    let admits_nobody = wanted && host.common.manage_firewall && settings.scrapers.is_empty();
    input.extend(map! {
        "packages" => packages, "downloads" => downloads, "files" => files, "services" => services, "programs" => PROGRAMS,
        "admits_nobody" => admits_nobody,
    });
    Ok(input)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::real;

    #[test]
    fn each_default_archive_has_its_digest() {
        for hardware in ["x86_64", "aarch64"] {
            let host = Host {
                target: crate::engine::inventory::Target::localhost().unwrap(),
                settings: Settings { processes: vec!["etcd".into()], ..Settings::default() },
                common: Default::default(),
                facts: map! {
                    "os" => map! { "family" => "RedHat", "hardware" => hardware }, "networking" => map! { "ip" => "192.0.2.1" },
                }
                .into(),
            };
            let input = input(&host, true).unwrap();
            assert_eq!(input["downloads"].items().len(), 2);
            for download in input["downloads"].items() {
                assert!(
                    download.get("checksum").as_str().is_some(),
                    "{}",
                    download.get("url")
                );
            }
        }
    }

    #[test]
    fn systemd_accepts_the_units() {
        if !real::is_provided("systemd-analyze verify") {
            return;
        }
        for (method, address) in [
            (Method::Package, None),
            (Method::Archive, "::1".parse().ok()),
        ] {
            let host = Host {
                target: crate::engine::inventory::Target::localhost().unwrap(),
                settings: Settings {
                    processes: vec!["etcd".into()],
                    install_method: Some(method),
                    listen_address: address,
                    ..Settings::default()
                },
                common: Default::default(),
                facts: map! { "os" => map! { "family" => "Debian", "hardware" => "x86_64" }, "networking" => map! { "ip" => "192.0.2.1" } }.into(),
            };
            assert_eq!(
                real::verify_units(&real::files(input(&host, true).unwrap()))
                    .map(|units| units.len()),
                Ok(2)
            );
        }
    }
}
