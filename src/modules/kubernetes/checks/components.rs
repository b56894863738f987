//! Settings that would stop a component from starting, or would have no effect.

use super::mounts::{self, Unmounted};
use crate::base::error::Error;
use crate::modules::kubernetes::observe::encryption::ENCRYPTION_FILE;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::control_plane::{AUDIT_POLICY_FILE, CONTROL_PLANE_FILES};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::runtime::daemon_json;
use crate::modules::kubernetes::render::{config, etcd};
use crate::modules::kubernetes::settings::kinds::{Method, Runtime};

const KUBEADM_GATES: [&str; 7] = [
    "ControlPlaneKubeletLocalMode",
    "EtcdLearnerMode",
    "NodeLocalCRISocket",
    "PublicKeysECDSA",
    "RootlessControlPlane",
    "UpgradeAddonsBeforeControlPlane",
    "WaitForAllControlPlaneComponents",
];
/// The newest Kubernetes minor whose gates that list has.
const GATES_KNOWN_UNTIL: u32 = 37;

pub fn problems(cluster: &Desired, host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let mut problems = undelivered_files(host);
    for flag in mounts::unmounted(cluster, host) {
        match flag {
            // A restore is not held up by a log.
            Unmounted::AuditLog { .. } if !cluster.is_restore() => {
                let hint = "add its folder to kubernetes::apiserver_extra_volumes; or give the \
                         flag the value -, for the pod's own log";
                problems.push(
                    host.raw
                        .problem("apiserver_extra_arguments", flag)
                        .hint(hint),
                );
            }
            _ => log::warn!("{flag}"),
        }
    }
    for name in settings.control_plane_files.keys() {
        let owner = match &**name {
            ENCRYPTION_FILE => "encrypt_secrets",
            AUDIT_POLICY_FILE => "audit_log",
            _ => continue,
        };
        let why = format!("the name {name} is kept for kubernetes::{owner}");
        problems.push(host.raw.problem("control_plane_files", why));
    }
    for name in settings.etcd_extra_variables.0.keys() {
        if etcd::sets_variable(host, name) {
            let problem = host.raw.problem(
                "etcd_extra_variables",
                format!("keelbolt sets {name} itself, so it cannot be given here"),
            );
            problems
                .push(problem.hint("see the settings whose names start with kubernetes::etcd_"));
        }
    }
    // The mode also decides which packages and kernel modules a node gets.
    if settings.kube_proxy_extra_config.contains_key("mode") {
        let problem = host
            .raw
            .problem("kube_proxy_extra_config", "it may not set the mode");
        problems.push(problem.hint("set kubernetes::proxy_mode"));
    }
    if let Err(why) = daemon_json(host) {
        problems.push(host.raw.problem("docker_extra_daemon_config", why));
    }
    let unknown_gate = settings
        .feature_gates
        .keys()
        .find(|gate| !KUBEADM_GATES.contains(&gate.0.as_str()));
    if let Some(gate) = unknown_gate
        && cluster.version().minor <= GATES_KNOWN_UNTIL
    {
        let why = format!(
            "{gate} is not one of kubeadm's own gates; a component's gate goes in its extra \
             arguments"
        );
        problems.push(host.raw.problem("feature_gates", why));
    }
    if !(settings.node_files.is_empty() && settings.controller_files.is_empty()) {
        problems.extend(config::input(cluster, host).err());
    }
    warn_of_idle_settings(host);
    problems
}

fn undelivered_files(host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let mut problems = Vec::new();
    if !host.is_controller() {
        return problems;
    }
    let flags = [
        &settings.apiserver_extra_arguments,
        &settings.controllermanager_extra_arguments,
        &settings.scheduler_extra_arguments,
    ];
    for flag in flags.into_iter().flatten() {
        let Some(rest) = flag.value.strip_prefix(CONTROL_PLANE_FILES) else {
            continue;
        };
        let name = rest.trim_start_matches('/');
        if settings
            .control_plane_files
            .keys()
            .all(|given| &**given != name)
        {
            let why =
                format!("a flag names {CONTROL_PLANE_FILES}/{name}, which it does not deliver");
            problems.push(host.raw.problem("control_plane_files", why));
        }
    }
    problems
}

fn warn_of_idle_settings(host: &Host) {
    let settings = &host.settings;
    let warn = |why: &str, names: &[&str]| {
        for name in names.iter().filter(|name| host.raw.origins.has(name)) {
            log::warn!("{} has no effect where {why}", host.raw.cite(name));
        }
    };
    match settings.container_runtime {
        Runtime::Docker => warn(
            "the runtime is docker",
            &[
                "containerd_plugins_registry",
                "containerd_config_source",
                "containerd_source",
                "containerd_version",
                "runc_version",
            ],
        ),
        Runtime::Containerd => warn(
            "the runtime is containerd",
            &[
                "docker_version",
                "docker_storage_driver",
                "docker_log_max_size",
                "docker_log_max_file",
                "docker_extra_daemon_config",
                "cri_dockerd_version",
            ],
        ),
    }
    if settings.containerd_install_method == Method::Package {
        warn(
            "containerd comes from a package",
            &[
                "containerd_source",
                "containerd_archive",
                "containerd_archive_checksum",
                "runc_version",
                "runc_source",
            ],
        );
    }
    if settings.containerd_config_source.is_some() {
        warn(
            "containerd_config_source replaces the whole file",
            &[
                "containerd_sandbox_image",
                "containerd_default_runtime_name",
            ],
        );
    }
    if !settings.install_dashboard {
        warn(
            "install_dashboard is false",
            &["dashboard_version", "kubernetes_dashboard_url"],
        );
    }
}
