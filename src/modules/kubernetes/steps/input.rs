//! The pieces that tasks' inputs are made of, as `tasks/keelbolt/lib` reads them.

use std::collections::BTreeSet;

use crate::base::error::Result;
use crate::base::value::{Map, Value, With, map};
use crate::engine::plan::template;
use crate::engine::project::Location;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::input::proxy;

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
    template::render_file(
        &Location::Bundled(format!("plans/kubernetes/templates/{name}.hbs").into()),
        &data.into(),
    )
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
    let escape = |c: char| {
        if "\\\"$`".contains(c) {
            format!("\\{c}")
        } else {
            c.to_string()
        }
    };
    format!(
        "{name}=\"{}\"\n",
        value.chars().map(escape).collect::<String>()
    )
}

/// With no version, any that is installed will do.
pub fn package(name: &str, version: Option<&str>, service: &str) -> Map {
    map! { "name" => name, "version" => version, "service" => service }
}

/// The data's version; else the one in the name of the file that the data points at; else the host's own.
pub fn chosen_version(
    asked: Option<Version>,
    file: Option<&str>,
    installed: Option<Version>,
    usual: Version,
) -> Version {
    asked
        .or(file.and_then(Version::in_url))
        .or(installed)
        .unwrap_or(usual)
}

/// What every task gets.
pub fn base(host: &Host) -> Map {
    let port = host
        .settings
        .kubelet_extra_config
        .get("healthzPort")
        .cloned();
    map! { "wait_timeout" => u64::from(host.settings.wait_timeout), "server" => host.server(), "kubelet_port" => port }
}

/// What the tasks that download get too.
pub fn online(cluster: &Cluster, host: &Host) -> Map {
    let settings = &host.settings;
    let proxy = proxy(
        settings.http_proxy.as_deref(),
        settings.https_proxy.as_deref(),
        no_proxy(cluster, host),
    );
    base(host).with(map! { "family" => host.family(), "proxy" => proxy })
}

/// It lists the subnet, not the hosts: otherwise each new node would restart every runtime.
pub fn no_proxy(cluster: &Cluster, host: &Host) -> Option<String> {
    let settings = &host.settings;
    settings
        .http_proxy
        .as_ref()
        .or(settings.https_proxy.as_ref())?;
    let subnet = host
        .link()
        .map_or(host.address.to_string(), |(_, subnet)| subnet.to_string());
    let own = [
        "localhost".into(),
        "127.0.0.1".into(),
        "::1".into(),
        subnet,
        cluster.endpoint().host,
        cluster.pod_ranges().to_string(),
    ];
    let cluster_side = [
        settings.service_cidr.to_string(),
        ".svc".into(),
        format!(".{}", settings.dns_domain),
    ];
    let given = settings
        .no_proxy
        .iter()
        .flat_map(|list| list.split([',', ' ']))
        .map(str::to_owned);
    let mut seen = BTreeSet::new();
    let entries: Vec<String> = own
        .into_iter()
        .chain(cluster_side)
        .chain(given)
        .filter(|it| !it.is_empty() && seen.insert(it.clone()))
        .collect();
    Some(entries.join(","))
}
