//! A container runtime that a host had before keelbolt came. A run that would disturb it is refused.

use super::{CONTAINERD_CONFIG, DAEMON_JSON, daemon_json};
use crate::base::error::Error;
use crate::base::pki::sha256;
use crate::modules::kubernetes::UNFIT;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::{Method, Runtime};
use crate::modules::support::problems::together;

const CONTAINERD_UNIT: &str = "/etc/systemd/system/containerd.service";
const SHIM_UNIT: &str = "/etc/systemd/system/cri-docker.service";

/// keelbolt never sets up the runtime of a node that something else built, so those are not looked at.
pub fn refusals(cluster: &Cluster) -> Vec<Error> {
    let mut problems = Vec::new();
    for host in cluster.chosen().filter(|host| !host.is_foreign()) {
        let found = match host.settings.container_runtime {
            Runtime::Containerd => with_containerd(host),
            Runtime::Docker => with_docker(host),
        };
        problems.extend(
            found
                .into_iter()
                .map(|problem| (host.target.clone(), problem)),
        );
    }
    together(problems)
}

fn with_containerd(host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    if host.settings.containerd_install_method == Method::Archive {
        problems.extend(packaged_containerd(host));
        problems.extend(sites_unit(host, CONTAINERD_UNIT));
    }
    let given = host
        .settings
        .containerd_config_source
        .as_ref()
        .map(|source| host.files[source].as_str());
    if would_be_lost(host, CONTAINERD_CONFIG, given) {
        problems.push(sites_file(CONTAINERD_CONFIG).hint(
            "to keep it, copy it into the project and name it in kubernetes::containerd_config_source; or move it away",
        ));
    }
    if !is_set_up(host, CONTAINERD_CONFIG) {
        problems.extend(running_containers(host, "containerd"));
    }
    problems
}

fn with_docker(host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let mut problems = Vec::from_iter(sites_unit(host, SHIM_UNIT));
    // JSON has no comment to sign it with, so the file is ours once the unit that is written with it is.
    if is_set_up(host, SHIM_UNIT) {
        return problems;
    }
    if settings.manage_docker && would_be_lost(host, DAEMON_JSON, daemon_json(host).ok().as_deref())
    {
        problems.push(sites_file(DAEMON_JSON).hint(
            "set kubernetes::manage_docker to false; or put its settings in kubernetes::docker_extra_daemon_config, and move it away",
        ));
    }
    if settings.manage_docker || settings.container_runtime_use_proxy {
        problems.extend(running_containers(host, "Docker"));
    }
    problems
}

/// Whether an earlier run has made the runtime the cluster's. `file` is one that such a run writes.
fn is_set_up(host: &Host, file: &str) -> bool {
    host.probe.has("kubelet.conf") || host.probe.wrote(file)
}

/// Our unit would take the place of the package's, and its programs would hide the package's from everything on the host.
fn packaged_containerd(host: &Host) -> Option<Error> {
    let version = host.probe.packaged_version("containerd")?;
    let is_moved_by_the_data =
        host.probe.joined() && host.raw.origins.has("containerd_install_method");
    if host.probe.wrote(CONTAINERD_UNIT) || is_moved_by_the_data {
        return None;
    }
    let problem = Error::new(
        UNFIT,
        format!("it already has containerd {version}, which upstream's archive would displace"),
    );
    Some(match host.probe.text("containerd-package").map(str::trim) {
        Some(name) => problem.hint(format!(
            "to use it, set kubernetes::containerd_install_method to package and kubernetes::containerd_package_name to {name}; \
             or remove that package"
        )),
        None => problem.hint("no package owns it; remove it from /usr/bin or /usr/sbin"),
    })
}

/// Whether the file is the site's own work, and differs from the text that would be written.
fn would_be_lost(host: &Host, path: &str, text: Option<&str>) -> bool {
    match host.probe.sites_digest(path) {
        Some(digest) => text.is_none_or(|text| sha256(text.as_bytes()) != digest),
        None => false,
    }
}

fn sites_file(path: &str) -> Error {
    Error::new(
        UNFIT,
        format!("it has its own {path}, which would be replaced"),
    )
}

fn sites_unit(host: &Host, path: &str) -> Option<Error> {
    let hint = format!("move it away; what you need of it can go in a drop-in, in {path}.d");
    would_be_lost(host, path, None).then(|| sites_file(path).hint(hint))
}

fn running_containers(host: &Host, daemon: &str) -> Option<Error> {
    if host.probe.number("containers").unwrap_or(0) == 0 || host.waives("Containers") {
        return None;
    }
    let problem = Error::new(
        UNFIT,
        format!("it runs containers, and {daemon} would be set up anew and restarted under them"),
    );
    Some(
        problem.hint(
            "stop them first; to go on, add Containers to kubernetes::ignore_preflight_errors",
        ),
    )
}
