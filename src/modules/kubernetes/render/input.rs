//! The pieces that the inputs of several tasks share.

use indexmap::IndexSet;
use serde::Serialize;

use super::desired::Desired;
use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::engine::plan::template;
use crate::engine::project::Location;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::input::pieces::{File, Proxy};
use crate::modules::support::platform;

/// What `tasks/kubernetes/lib/cluster.sh` needs to reach the host's own components.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Local {
    wait_timeout: u32,
    /// The URL of the host's API server. Nothing on a worker.
    server: Option<String>,
    kubelet_port: Option<String>,
}

impl Local {
    pub fn of(host: &Host) -> Local {
        let port = host.settings.kubelet_extra_config.get("healthzPort");
        Local {
            wait_timeout: host.settings.wait_timeout,
            server: host.api_url(),
            kubelet_port: port.and_then(Value::present).map(Value::to_string),
        }
    }
}

/// What `tasks/keelbolt/lib/fetch.sh` needs to download files and to install packages.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fetch {
    family: String,
    proxy: Proxy,
    /// Whether all comes from a bundle.
    bundle: bool,
}

impl Fetch {
    pub fn of(cluster: &Desired, host: &Host) -> Fetch {
        let settings = &host.settings;
        Fetch {
            family: platform::family(&host.facts).to_owned(),
            bundle: settings.bundle.is_some(),
            proxy: Proxy {
                http: settings.http_proxy.as_deref().map(str::to_owned),
                https: settings.https_proxy.as_deref().map(str::to_owned),
                none: no_proxy(cluster, host),
            },
        }
    }
}

/// A task's list `files`. A file that holds a secret is private, whichever setting put it there.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Files(Vec<File>);

impl From<Vec<File>> for Files {
    fn from(files: Vec<File>) -> Files {
        Files(files.into_iter().map(File::protected).collect())
    }
}

/// Fills one of the module's templates.
pub fn fill_template(name: &str, data: Map) -> Result<String> {
    let file = Location::Bundled(format!("plans/kubernetes/templates/{name}.hbs").into());
    template::render_file(&file, &data.into())
}

/// A systemd unit for a daemon that must always run. `lines` go in its `[Service]` section.
pub fn daemon_unit(
    service: &str,
    description: &str,
    after: &[&str],
    lines: &[&str],
) -> Result<File> {
    let data = map! {
        "description" => description,
        "after" => after.to_vec(),
        "lines" => lines.to_vec(),
    };
    let text = fill_template("daemon.service", data)?;
    Ok(File::new(format!("/etc/systemd/system/{service}.service"), text).restarts(service))
}

/// `NAME="value"`, for a systemd environment file.
pub fn environment_line(name: &str, value: &str) -> String {
    let mut escaped = String::new();
    for character in value.chars() {
        if "\\\"$`".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    format!("{name}=\"{escaped}\"\n")
}

/// The data's version; else the one in the name of the file that the data points at; else the
/// host's own; else the default.
pub fn choose_version(
    asked: Option<Version>,
    file: Option<&str>,
    installed: Option<Version>,
    default: Version,
) -> Version {
    asked
        .or(file.and_then(Version::in_url))
        .or(installed)
        .unwrap_or(default)
}

/// What the host reaches without its proxy. Nothing if it has no proxy. It lists the host's subnet,
/// and not the other hosts, because each new node would otherwise restart every runtime.
pub fn no_proxy(cluster: &Desired, host: &Host) -> Option<String> {
    let settings = &host.settings;
    if settings.http_proxy.is_none() && settings.https_proxy.is_none() {
        return None;
    }
    let subnet = match host.link() {
        Some(link) => link.address.trunc().to_string(),
        None => host.address.to_string(),
    };
    let mut entries = IndexSet::from([
        "localhost".to_owned(),
        "127.0.0.1".to_owned(),
        "::1".to_owned(),
        subnet,
        cluster.endpoint().host,
        cluster.pod_ranges().to_string(),
        settings.service_cidr.to_string(),
        ".svc".to_owned(),
        format!(".{}", settings.dns_domain),
    ]);
    let given = settings.no_proxy.as_deref().unwrap_or_default();
    entries.extend(given.split([',', ' ']).map(str::to_owned));
    entries.retain(|entry| !entry.is_empty());
    Some(Vec::from_iter(entries).join(","))
}
