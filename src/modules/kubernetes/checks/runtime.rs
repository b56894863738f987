//! A container runtime that a host had before keelbolt came. A run that would disturb it is
//! refused.

use std::path::Path;

use super::hosts::{per_host, to_go_on};
use crate::base::error::Error;
use crate::base::pki::sha256;
use crate::modules::kubernetes::errors::unfit;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::containerd::{self, DEFAULT_ROOT};
use crate::modules::kubernetes::render::runtime::{CONTAINERD_CONFIG, DAEMON_JSON, daemon_json};
use crate::modules::kubernetes::settings::kinds::{Method, Runtime};

const CONTAINERD_UNIT: &str = "/etc/systemd/system/containerd.service";
const SHIM_UNIT: &str = "/etc/systemd/system/cri-docker.service";

/// keelbolt never sets up the runtime of a foreign node, so those are not looked at.
pub fn refusals(survey: &Survey) -> Vec<Error> {
    per_host(
        survey.targets().filter(|host| !host.is_foreign()),
        |host| match host.settings.container_runtime {
            // An adoption has put the runtime's own settings into the data.
            _ if host.is_adopted => containerd_settings(host),
            Runtime::Containerd => with_containerd(host),
            Runtime::Docker => with_docker(host),
        },
    )
}

fn with_containerd(host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    if host.settings.containerd_install_method == Method::Archive {
        problems.extend(packaged_containerd(host));
        problems.extend(site_unit(host, CONTAINERD_UNIT));
    }
    let given = host
        .settings
        .containerd_config_source
        .as_ref()
        .map(|source| host.files[source].as_str());
    if would_be_lost(host, CONTAINERD_CONFIG, given) {
        problems.push(site_file(CONTAINERD_CONFIG).hint(
            "put its settings in kubernetes::containerd_data_root and containerd_extra_config, and \
             move it away; or copy it into the project, and name it in containerd_config_source",
        ));
    }
    if !is_set_up(host, CONTAINERD_CONFIG) {
        problems.extend(running_containers(host, "containerd"));
    }
    problems.extend(containerd_settings(host));
    problems
}

/// Settings that would be ignored, or that would take a node's containers from under it.
fn containerd_settings(host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let extra = &settings.containerd_extra_config;
    let mut problems = Vec::new();
    if settings.containerd_config_source.is_some() {
        let why = "containerd_config_source replaces the whole file, so it would be ignored";
        if settings.containerd_data_root.is_some() {
            problems.push(host.raw.problem("containerd_data_root", why));
        }
        if !extra.is_empty() {
            problems.push(host.raw.problem("containerd_extra_config", why));
        }
        return problems;
    }
    if extra.contains_key("root") {
        let problem = host.raw.problem("containerd_extra_config", "it sets root");
        problems.push(problem.hint("set kubernetes::containerd_data_root instead"));
    }
    problems.extend(containerd::config(host, "").err());

    let wanted = settings.containerd_data_root.as_deref();
    let wanted = wanted.unwrap_or(DEFAULT_ROOT);
    let had = host.probe.runtime.containerd_root.as_deref();
    let had = had.unwrap_or(DEFAULT_ROOT);
    if host.joined() && Path::new(wanted) != Path::new(had) {
        let holder = "the node's containers are in";
        let problem = host
            .raw
            .unchangeable("containerd_data_root", wanted, holder, had);
        problems.push(problem.hint("run the plan kubernetes::remove on it, and add it again"));
    }
    problems
}

fn with_docker(host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let mut problems = Vec::from_iter(site_unit(host, SHIM_UNIT));
    // JSON has no comment in which keelbolt could sign daemon.json. So that file is ours once the
    // unit that is written with it is ours.
    if is_set_up(host, SHIM_UNIT) {
        return problems;
    }
    if settings.manage_docker && would_be_lost(host, DAEMON_JSON, daemon_json(host).ok().as_deref())
    {
        problems.push(site_file(DAEMON_JSON).hint(
            "set kubernetes::manage_docker to false; or put its settings in \
             kubernetes::docker_extra_daemon_config, and move it away",
        ));
    }
    if settings.manage_docker || settings.container_runtime_use_proxy {
        problems.extend(running_containers(host, "Docker"));
    }
    problems
}

/// Whether an earlier run has made the runtime the cluster's. `file` is one that such a run writes.
fn is_set_up(host: &Host, file: &str) -> bool {
    host.probe.has_kubelet_conf || host.probe.runtime.is_our_file(file)
}

/// The archive's unit would take the place of the package's, and its programs would hide the
/// package's from everything on the host.
fn packaged_containerd(host: &Host) -> Option<Error> {
    let runtime = &host.probe.runtime;
    let version = runtime.packaged(Program::Containerd)?;
    let is_moved_by_the_data = host.joined() && host.raw.origins.has("containerd_install_method");
    if runtime.is_our_file(CONTAINERD_UNIT) || is_moved_by_the_data {
        return None;
    }
    let hint = match &runtime.containerd_package {
        Some(name) => format!(
            "to use it, set kubernetes::containerd_install_method to package and \
             kubernetes::containerd_package_name to {name}; or remove that package"
        ),
        None => "no package owns it; remove it from /usr/bin or /usr/sbin".to_owned(),
    };
    Some(
        unfit(format!(
            "it already has containerd {version}, which upstream's archive would displace"
        ))
        .hint(hint),
    )
}

/// Whether the file is the site's own work, and differs from the text that would be written.
fn would_be_lost(host: &Host, path: &str, text: Option<&str>) -> bool {
    match host.probe.runtime.digest_of_site_file(path) {
        Some(digest) => text.is_none_or(|text| sha256(text.as_bytes()) != digest),
        None => false,
    }
}

fn site_file(path: &str) -> Error {
    unfit(format!("it has its own {path}, which would be replaced"))
}

fn site_unit(host: &Host, path: &str) -> Option<Error> {
    if !would_be_lost(host, path, None) {
        return None;
    }
    Some(site_file(path).hint(format!(
        "move it away; what you need of it can go in a drop-in, in {path}.d"
    )))
}

fn running_containers(host: &Host, daemon: &str) -> Option<Error> {
    if host.probe.runtime.running_containers == 0 || host.waives("Containers") {
        return None;
    }
    let problem = unfit(format!(
        "it runs containers, and {daemon} would be set up anew and restarted under them"
    ));
    Some(problem.hint(format!("stop them first; {}", to_go_on("Containers"))))
}
