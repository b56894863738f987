//! The input of the task `monitoring::exporters`: how each exporter is installed and run.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::Serialize;

use super::exporters::Exporter;
use super::settings::{Method, Settings, kernel_name};
use crate::base::error::Result;
use crate::base::value::{Value, map};
use crate::base::yaml::writer;
use crate::engine::plan::template;
use crate::engine::project::Location;
use crate::modules::support::host::{CommonInput, Host, Sources};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::{Download, File, Firewall, GithubRelease, Package};
use crate::modules::support::platform;
use crate::modules::support::settings::text::range;
use crate::modules::support::version::Version;

/// Where archives are unpacked to, apart from any copy that the site has installed itself.
const PROGRAMS: &str = "/opt/keelbolt/bin";
const PROCESS_LIST: &str = "/etc/keelbolt-process-exporter.yaml";
const UNIT_TEMPLATE: &str = "plans/monitoring/templates/exporter.service.hbs";

/// Whether the exporters should be on a host.
#[derive(Clone, Copy, PartialEq)]
pub enum Ensure {
    Present,
    Absent,
}

impl Ensure {
    pub fn parse(word: &Value) -> Option<Ensure> {
        match word.as_str()? {
            "present" => Some(Ensure::Present),
            "absent" => Some(Ensure::Absent),
            _ => None,
        }
    }
}

/// The task removes whatever it installed earlier and these lists no longer name.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Input {
    #[serde(flatten)]
    common: CommonInput,
    #[serde(flatten)]
    firewall: Firewall,
    packages: Vec<Package>,
    downloads: Vec<ExporterDownload>,
    files: Vec<File>,
    services: Vec<Service>,
    programs: &'static str,
    /// Whether we manage the firewall, and the data names no scraper to open it to.
    admits_nobody: bool,
}

impl TaskInput for Input {
    const TASK: &str = "monitoring::exporters";
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct ExporterDownload {
    #[serde(flatten)]
    download: Download,
    /// Whether a host keeps the version that it has, because the data names none.
    keep: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Service {
    name: &'static str,
    kind: Exporter,
    port: u16,
    /// The address at which the host itself reaches the exporter.
    address: String,
    url: String,
}

pub fn input(host: &Host<Settings>, ensure: Ensure) -> Result<Input> {
    let settings = &host.settings;
    let is_wanted = ensure == Ensure::Present;
    let exporters = match ensure {
        Ensure::Present => Exporter::wanted(settings),
        Ensure::Absent => Vec::new(),
    };
    let ports: Vec<u16> = exporters.iter().map(|it| it.port(settings)).collect();
    let scrapers = settings.scrapers.iter().filter_map(|text| range(text));
    let mut input = Input {
        common: host.common_input(),
        firewall: host.firewall(&ports, &scrapers.collect(), Sources::Complete),
        packages: Vec::new(),
        downloads: Vec::new(),
        files: Vec::new(),
        services: Vec::new(),
        programs: PROGRAMS,
        admits_nobody: is_wanted && host.common.manage_firewall && settings.scrapers.is_empty(),
    };
    for exporter in exporters {
        let program = input.add_program(host, exporter)?;
        input.add_service(host, exporter, &program)?;
    }
    if is_wanted && host.is_debian() {
        input.packages.push(Package::new("curl", None));
        input.packages.push(Package::new("ca-certificates", None));
    }
    if !input.downloads.is_empty() {
        input.packages.push(Package::new("tar", None));
    }
    Ok(input)
}

impl Input {
    /// Adds the exporter's package or archive, and returns the path of its program.
    fn add_program(&mut self, host: &Host<Settings>, exporter: Exporter) -> Result<String> {
        let default_method = if host.is_debian() && exporter.archive(&host.settings).is_unset() {
            Method::Package
        } else {
            Method::Archive
        };
        match host.settings.install_method.unwrap_or(default_method) {
            Method::Package if !host.is_debian() => Err(host
                .unfit("only Debian and Ubuntu package the exporters")
                .hint("unset monitoring::install_method")),
            Method::Package => {
                let name = format!("prometheus-{}-exporter", exporter.word());
                let package = Package::new(&name, None).restarts(exporter.service());
                self.packages.push(package);
                Ok(format!("/usr/bin/{name}"))
            }
            Method::Archive => {
                let archive = download(host, exporter)?;
                let program = archive.download.path.clone();
                self.downloads.push(archive);
                Ok(program)
            }
        }
    }

    /// Adds the exporter's unit and configuration, and the service that runs them.
    fn add_service(
        &mut self,
        host: &Host<Settings>,
        exporter: Exporter,
        program: &str,
    ) -> Result<()> {
        let name = exporter.service();
        let port = exporter.port(&host.settings);
        let address = listen_address(host)?;

        let unit = unit(exporter, program, SocketAddr::new(address, port))?;
        let unit_path = format!("/etc/systemd/system/{name}.service");
        self.files.push(File::new(unit_path, unit).restarts(name));
        if exporter == Exporter::Process {
            let list = File::new(PROCESS_LIST, process_list(&host.settings));
            self.files.push(list.restarts(name));
        }

        let local = if address.is_unspecified() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            address
        };
        self.services.push(Service {
            name,
            kind: exporter,
            port,
            address: local.to_string(),
            url: format!("http://{}/metrics", SocketAddr::new(local, port)),
        });
        Ok(())
    }
}

fn download(host: &Host<Settings>, exporter: Exporter) -> Result<ExporterDownload> {
    let Some(architecture) = platform::architecture(&host.facts) else {
        return Err(host.unfit(platform::OTHER_PROCESSOR));
    };
    let upstream = exporter.upstream();
    let archive = exporter.archive(&host.settings);
    let named_version = archive.version.and_then(Version::find);
    let asked_version = named_version.or(archive.source.and_then(Version::in_url));
    let version = asked_version.unwrap_or(upstream.default_version);
    let checksum = archive.checksum.map(str::to_lowercase);
    let program = upstream.program;
    let release = GithubRelease {
        path: &format!("{PROGRAMS}/{program}"),
        repository: upstream.repository,
        version,
        default_file: format!("{program}-{version}.linux-{architecture}.tar.gz"),
        sums_file: Some(upstream.sums_file),
        archive: None,
        source: archive.source,
        checksum: checksum.as_deref(),
        service: exporter.service(),
    };
    Ok(ExporterDownload {
        download: release.download(),
        keep: asked_version.is_none(),
    })
}

/// The exporters ask for no login, so by default they listen only where Prometheus is told to look.
fn listen_address(host: &Host<Settings>) -> Result<IpAddr> {
    match host.settings.listen_address {
        Some(address) => Ok(address),
        None => host.address(),
    }
}

fn unit(exporter: Exporter, program: &str, listen: SocketAddr) -> Result<String> {
    let mut command = format!("{program} --web.listen-address={listen}");
    if exporter == Exporter::Process {
        // A process may take its name after it starts. Its children count only by their own names,
        // as they do in `monitoring::top`.
        command += &format!(" -config.path={PROCESS_LIST} -recheck -children=false");
    }
    let variables = map! {
        "description" => format!("Prometheus {} exporter", exporter.word()),
        "command" => command,
    };
    template::render_file(&Location::Bundled(UNIT_TEMPLATE.into()), &variables.into())
}

/// The process exporter's configuration: one group for each name in the data.
fn process_list(settings: &Settings) -> String {
    let group = |name: &String| map! { "name" => name, "comm" => vec![kernel_name(name)] };
    let groups: Value = settings.processes.iter().map(group).collect();
    writer::document(&map! { "process_names" => groups }.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::inventory::Target;
    use crate::testing::real;
    use crate::testing::scripts::assert_reads_its_input;

    /// A host that runs both exporters.
    fn host(family: &str, hardware: &str) -> Host<Settings> {
        let facts = map! {
            "os" => map! { "family" => family, "hardware" => hardware },
            "networking" => map! { "ip" => "192.0.2.1" },
        };
        Host {
            target: Target::localhost().unwrap(),
            settings: Settings {
                processes: vec!["etcd".into()],
                ..Settings::default()
            },
            common: Default::default(),
            facts: facts.into(),
        }
    }

    #[test]
    fn the_script_reads_its_input() {
        assert_reads_its_input::<Input>();
    }

    #[test]
    fn each_default_archive_has_its_digest() {
        for hardware in ["x86_64", "aarch64"] {
            let input = input(&host("RedHat", hardware), Ensure::Present).unwrap();
            assert_eq!(input.downloads.len(), 2);
            for ExporterDownload { download, .. } in input.downloads {
                assert!(download.checksum.is_some(), "{}", download.url);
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
            let mut host = host("Debian", "x86_64");
            host.settings.install_method = Some(method);
            host.settings.listen_address = address;
            let files = real::files(&input(&host, Ensure::Present).unwrap());
            assert_eq!(real::verify_units(&files).map(|units| units.len()), Ok(2));
        }
    }
}
