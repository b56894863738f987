//! The pieces that tasks' inputs are made of, as `tasks/keelbolt/lib` reads them.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::host::Host;
use crate::kubernetes::settings::kinds::{FileName, Sha256, Url};
use crate::kubernetes::version::Version;
use crate::plan::template;
use crate::project::Location;
use crate::value::{Map, Value, map};

pub struct File(Map);

impl File {
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> File {
        File(map! { "path" => path.into(), "content" => content.into(), "mode" => "644" })
    }

    fn with(mut self, more: Map) -> File {
        self.0.extend(more);
        self
    }

    /// A change to it restarts this service.
    pub fn of(self, service: &str) -> File {
        self.with(map! { "service" => service })
    }

    pub fn private(self) -> File {
        self.with(map! { "mode" => "600" })
    }

    /// Private, and never shown in a diff.
    pub fn secret(self) -> File {
        self.private().without_diff()
    }

    pub fn without_diff(self) -> File {
        self.with(map! { "secret" => true })
    }

    /// It stays on the host even if a later run no longer lists it.
    pub fn kept(self) -> File {
        self.with(map! { "keep" => true })
    }
}

impl From<File> for Value {
    fn from(file: File) -> Value {
        file.0.into()
    }
}

pub fn render(name: &str, data: Map) -> Result<String> {
    template::render_file(&Location::Bundled(format!("plans/kubernetes/templates/{name}.hbs").into()), &data.into())
}

/// A systemd unit for a daemon that must always run.
pub fn unit(service: &str, description: &str, after: &[&str], lines: &[&str]) -> Result<File> {
    let text = render(
        "daemon.service",
        map! { "description" => description, "after" => after.to_vec(), "lines" => lines.to_vec() },
    )?;
    Ok(File::new(format!("/etc/systemd/system/{service}.service"), text).of(service))
}

/// `NAME="value"`, for a systemd environment file.
pub fn variable(name: &str, value: &str) -> String {
    let escape = |c: char| if "\\\"$`".contains(c) { format!("\\{c}") } else { c.to_string() };
    format!("{name}=\"{}\"\n", value.chars().map(escape).collect::<String>())
}

/// With no version, any that is installed will do.
pub fn package(name: &str, version: Option<&str>, service: &str) -> Map {
    map! { "name" => name, "version" => version, "service" => service }
}

/// A program that comes from a GitHub release, or from the site's copy of one.
pub struct Download<'a> {
    pub path: &'a str,
    pub repository: &'a str,
    pub version: Version,
    /// The file's usual name, and that of upstream's list of checksums.
    pub names: (String, Option<String>),
    pub archive: Option<&'a FileName>,
    pub source: Option<&'a Url>,
    pub checksum: Option<&'a Sha256>,
    pub service: &'a str,
}

impl Download<'_> {
    pub fn input(&self) -> Map {
        let release = format!("https://github.com/{}/releases/download/v{}", self.repository, self.version);
        let file = self.archive.map_or(self.names.0.as_str(), |name| name);
        let sums = self
            .names
            .1
            .as_ref()
            .filter(|_| self.source.is_none())
            .map(|sums| format!("{release}/{}", sums.replace("{file}", file)));
        let url = self.source.map_or_else(|| format!("{release}/{file}"), ToString::to_string);
        map! {
            "path" => self.path, "version" => self.version.to_string(), "url" => url, "checksum" => self.checksum, "sums" => sums,
            "service" => self.service,
        }
    }
}

/// The data's version; else the one in the name of the file that the data points at; else the host's own.
pub fn chosen_version(
    asked: Option<Version>,
    file: Option<&str>,
    installed: Option<Version>,
    usual: Version,
) -> Version {
    asked.or(file.and_then(version_in)).or(installed).unwrap_or(usual)
}

pub fn version_in(url: &str) -> Option<Version> {
    url.rsplit('/').take(2).find_map(Version::find)
}

/// What every task gets.
pub fn base(host: &Host) -> Map {
    let port = host.settings.kubelet_extra_config.get("healthzPort").cloned();
    map! { "wait_timeout" => u64::from(host.settings.wait_timeout), "server" => host.server(), "kubelet_port" => port }
}

/// What the tasks that download get too.
pub fn online(cluster: &Cluster, host: &Host) -> Map {
    let settings = &host.settings;
    let proxy = map! { "http" => settings.http_proxy.as_ref(), "https" => settings.https_proxy.as_ref(), "none" => no_proxy(cluster, host) };
    let mut input = base(host);
    input.extend(map! { "family" => host.family(), "proxy" => proxy });
    input
}

/// It lists the subnet, not the hosts: otherwise each new node would restart every runtime.
pub fn no_proxy(cluster: &Cluster, host: &Host) -> Option<String> {
    let settings = &host.settings;
    settings.http_proxy.as_ref().or(settings.https_proxy.as_ref())?;
    let subnet = host.link().map_or(host.address.to_string(), |(_, subnet)| subnet.to_string());
    let own = [
        "localhost".into(),
        "127.0.0.1".into(),
        "::1".into(),
        subnet,
        cluster.endpoint().host,
        cluster.pod_ranges().to_string(),
    ];
    let cluster_side = [settings.service_cidr.to_string(), ".svc".into(), format!(".{}", settings.dns_domain)];
    let given = settings.no_proxy.iter().flat_map(|list| list.split([',', ' '])).map(str::to_owned);
    let mut seen = BTreeSet::new();
    let entries: Vec<String> = own
        .into_iter()
        .chain(cluster_side)
        .chain(given)
        .filter(|it| !it.is_empty() && seen.insert(it.clone()))
        .collect();
    Some(entries.join(","))
}
