//! Checks of each target.

use super::{Found, mounts, no_upgrade, unfit};
use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::cluster::{Cluster, Purpose};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::{Method, Runtime};
use crate::modules::kubernetes::steps::{bootstrap, etcd};
use crate::modules::kubernetes::{CONTRADICTION, kubeadm};

/// New certificates are backdated by more than this.
const CLOCK_TOLERANCE: i64 = 120;

pub(super) fn machine(cluster: &Cluster, host: &Host, found: &mut Found) {
    let (probe, settings) = (&host.probe, &host.settings);
    let [clock, asked, answered] =
        ["time", "asked", "answered"].map(|section| probe.number(section).unwrap_or(0));
    let error = clock - clock.clamp(asked, answered.max(asked));
    found.when(
        error.abs() > CLOCK_TOLERANCE && !host.waives("Clock"),
        || {
            unfit(format!(
                "its clock differs from this machine's by {} s, so certificates would be refused",
                error.abs()
            ))
            .hint("run NTP on both")
        },
    );
    for (name, address) in [
        (
            "kube_api_advertise_address",
            settings.kube_api_advertise_address,
        ),
        ("etcd_ip", settings.etcd_ip.filter(|_| host.is_controller())),
    ] {
        let is_foreign = |address| {
            probe.addresses().next().is_some()
                && probe.addresses().all(|(_, own)| own.addr() != address)
        };
        found
            .0
            .extend(address.filter(|it| is_foreign(*it)).map(|address| {
                host.raw.problem(
                    name,
                    format!("the host does not have the address {address}"),
                )
            }));
    }
    found.when(
        cluster.runs_keepalived(host)
            && settings.virtual_ip_interface.is_none()
            && host.link().is_none(),
        || {
            host.raw.problem(
                "virtual_ip_interface",
                "it is needed, as the interface with the host's address is not known",
            )
        },
    );
    let is_new = !probe.has("kubelet.conf") && !probe.has("joining") && !probe.has("founding");
    let mut ports = if is_new { vec![10250] } else { Vec::new() };
    ports.extend(
        (cluster.runs_proxy(host) && !probe.has("api-proxy")).then(|| cluster.endpoint().port),
    );
    if host.is_controller() && is_new {
        ports.extend([settings.kube_api_bind_port, 10257, 10259]);
        ports.extend(
            [2379, 2380]
                .into_iter()
                .filter(|_| settings.manage_etcd && !probe.has("etcd.env")),
        );
        let number = |path: &[&str]| host.facts.dig(path).as_int();
        let (cpus, memory) = (
            number(&["processors", "count"]).unwrap_or(2),
            number(&["memory", "system", "total_bytes"]).map_or(1700, |bytes| bytes >> 20),
        );
        found.when(cpus < 2 && !host.waives("NumCPU"), || {
            unfit(format!("a controller needs 2 CPUs, and it has {cpus}"))
                .hint("to go on, add NumCPU to kubernetes::ignore_preflight_errors")
        });
        found.when(memory < 1700 && !host.waives("Mem"), || {
            unfit(format!(
                "a controller needs 1700 MB of memory, and it has {memory}"
            ))
            .hint("to go on, add Mem to kubernetes::ignore_preflight_errors")
        });
        found.when(
            settings.manage_etcd && probe.has("etcd-data") && !probe.has("etcd.env"),
            || {
                unfit(format!(
                    "{} holds the data of another etcd",
                    settings.etcd_data_dir
                ))
            },
        );
    }
    ports.retain(|port| probe.listens_on(*port) && !host.waives(&format!("Port-{port}")));
    found.when(!ports.is_empty(), || {
        unfit(format!("another program listens on port {}", list(&ports)))
    });
}

pub(super) fn skew(cluster: &Cluster, host: &Host, found: &mut Found) {
    let (plane, own, settings) = (cluster.version(), cluster.version_for(host), &host.settings);
    let name = host.version_setting();
    let asked = settings
        .kubernetes_version
        .filter(|asked| *asked != plane && host.is_controller());
    match asked {
        _ if cluster.purpose == Purpose::Upgrade => {}
        Some(asked) if cluster.exists() && (!host.probe.joined() || host.probe.node_version() == Some(own)) => {
            found.0.push(no_upgrade(host, "kubernetes_version", asked, plane));
        }
        Some(asked) if !cluster.exists() => found.0.push(
            host.raw
                .problem("kubernetes_version", format!("it says {asked}, but {} has {plane}", cluster.hosts[0].target)),
        ),
        _ => found.when(!host.probe.joined() && own.1 != plane.1 && !cluster.is_remote(), || {
            host.raw.problem(
                name,
                format!("version skew: kubeadm {own} cannot join a control plane of {plane}; use the same minor"),
            )
        }),
    }
    let containerd = settings
        .containerd_version
        .or(host.probe.version("containerd"))
        .filter(|_| settings.container_runtime == Runtime::Containerd);
    found.when(
        own.1 >= 38 && containerd.is_some_and(|version| version.0 < 2),
        || {
            host.raw.problem(
                "containerd_version",
                format!("Kubernetes {own} needs containerd 2"),
            )
        },
    );
    let running = host
        .probe
        .version("etcd")
        .filter(|_| host.probe.has("etcd-data") && settings.manage_etcd);
    if let (Some(wanted), Some(running)) = (etcd::asked_version(host), running) {
        let problem = |why: &str| {
            host.raw.problem(
                "etcd_version",
                format!("it makes {wanted}, but {running} is running, and {why}"),
            )
        };
        if wanted.1 < running.1 || wanted.1 > running.1 + 1 || wanted.0 != running.0 {
            found
                .0
                .push(problem("etcd moves only forward, one minor at a time"));
        } else if wanted.1 > running.1 && cluster.purpose != Purpose::Upgrade {
            found.0.push(
                problem("there is no way back")
                    .hint("run the plan kubernetes::upgrade, which takes a backup first"),
            );
        } else if let Some(least) = running
            .before_next_etcd()
            .filter(|least| wanted.1 > running.1 && running < *least)
        {
            found
                .0
                .push(problem(&format!("the next minor needs {least} first")));
        }
    }
}

/// A node keeps its role, name, address and runtime; a new one may not take another's name.
pub(super) fn identity(cluster: &Cluster, host: &Host, found: &mut Found) {
    let recorded = host.probe.recorded("InitConfiguration");
    let (registration, endpoint) = (
        recorded.get("nodeRegistration"),
        recorded.get("localAPIEndpoint"),
    );
    if host.probe.joined() {
        found.when(host.probe.has("apiserver") != host.is_controller(), || {
            Error::new(
                CONTRADICTION,
                format!("it joined in another role than {}", host.role),
            )
        });
        let fixed = [
            ("node_label", registration.get("name"), host.name.clone()),
            (
                "kube_api_advertise_address",
                endpoint.get("advertiseAddress"),
                host.address.to_string(),
            ),
            (
                "container_runtime",
                registration.get("criSocket"),
                host.cri_socket(),
            ),
            (
                "kube_api_bind_port",
                endpoint.get("bindPort"),
                host.settings.kube_api_bind_port.to_string(),
            ),
            (
                "cgroup_driver",
                &host
                    .probe
                    .recorded("KubeletConfiguration")
                    .get("cgroupDriver")
                    .clone(),
                host.settings.cgroup_driver.to_string(),
            ),
        ];
        for (name, had, wanted) in fixed
            .iter()
            .filter(|(_, had, wanted)| !had.is_null() && had.to_string() != *wanted)
        {
            found.0.push(
                host.raw
                    .unchangeable(name, wanted, "the node joined with", had),
            );
        }
    } else if let Some(node) = cluster.node(&host.name) {
        // Only an install joins hosts. A restore or a removal may well meet the Node of a machine that is gone.
        if node.ready || cluster.purpose == Purpose::Install {
            found.0.extend(bootstrap::name_conflict(host, node));
        }
    }
    let recorded = |name: &str| {
        host.probe
            .etcd_variable("etcd.env", name)
            .filter(|_| host.probe.joined() || host.probe.has("etcd-data"))
    };
    let fixed = [
        (
            "etcd_data_dir",
            recorded("ETCD_DATA_DIR").map(str::to_owned),
            host.settings.etcd_data_dir.to_string(),
        ),
        (
            "etcd_ip",
            host.recorded_etcd_address()
                .map(|address| address.to_string()),
            host.etcd_address().to_string(),
        ),
    ];
    for (name, had, wanted) in fixed
        .into_iter()
        .filter_map(|(name, had, wanted)| Some((name, had.filter(|had| *had != wanted)?, wanted)))
    {
        found.0.push(
            host.raw
                .unchangeable(name, wanted, "the member runs with", had),
        );
    }
}

/// Settings that would have no effect, or would stop a component from starting.
pub(super) fn components(cluster: &Cluster, host: &Host, found: &mut Found) {
    let settings = &host.settings;
    let files = |flag: &crate::modules::kubernetes::settings::kinds::Flag| {
        flag.value
            .strip_prefix(kubeadm::FILES)
            .map(|name| name.trim_start_matches('/').to_owned())
    };
    let flags = [
        &settings.apiserver_extra_arguments,
        &settings.controllermanager_extra_arguments,
        &settings.scheduler_extra_arguments,
    ];
    for name in flags
        .into_iter()
        .flatten()
        .filter_map(files)
        .filter(|_| host.is_controller())
    {
        found.when(
            settings
                .control_plane_files
                .keys()
                .all(|given| **given != name),
            || {
                host.raw.problem(
                    "control_plane_files",
                    format!(
                        "a flag names {}/{name}, which it does not deliver",
                        kubeadm::FILES
                    ),
                )
            },
        );
    }
    // A restore or a removal is not held up by a log.
    let sets_flags = matches!(cluster.purpose, Purpose::Install | Purpose::Upgrade);
    for problem in mounts::unmounted(cluster, host) {
        if sets_flags && mounts::loses_data(&problem) {
            let hint = "add its folder to kubernetes::apiserver_extra_volumes; or give the flag the value -, for the pod's own log";
            found.0.push(
                host.raw
                    .problem("apiserver_extra_arguments", problem)
                    .hint(hint),
            );
        } else {
            log::warn!("{problem}");
        }
    }
    found.when(
        settings
            .control_plane_files
            .keys()
            .any(|name| &**name == crate::modules::kubernetes::encryption::FILE),
        || {
            host.raw.problem(
                "control_plane_files",
                format!(
                    "the name {} is kept for kubernetes::encrypt_secrets",
                    crate::modules::kubernetes::encryption::FILE
                ),
            )
        },
    );
    found.0.extend(
        crate::modules::kubernetes::steps::runtime::daemon_json(host)
            .err()
            .map(|why| host.raw.problem("docker_extra_daemon_config", why)),
    );
    let gate = settings
        .feature_gates
        .keys()
        .find(|gate| !KUBEADM_GATES.contains(&&***gate) && cluster.version().1 <= 37);
    found.0.extend(gate.map(|gate| {
        host.raw.problem(
            "feature_gates",
            format!("{gate} is not one of kubeadm's own gates; a component's gate goes in its extra arguments"),
        )
    }));

    let is_docker = settings.container_runtime == Runtime::Docker;
    let idle: [(bool, &str, &[&str]); 5] = [
        (
            is_docker,
            "the runtime is docker",
            &[
                "containerd_plugins_registry",
                "containerd_config_source",
                "containerd_source",
                "containerd_version",
                "runc_version",
            ],
        ),
        (
            !is_docker,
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
        (
            settings.containerd_install_method == Method::Package,
            "containerd comes from a package",
            &[
                "containerd_source",
                "containerd_archive",
                "containerd_archive_checksum",
                "runc_version",
                "runc_source",
            ],
        ),
        (
            settings.containerd_config_source.is_some(),
            "containerd_config_source replaces the whole file",
            &[
                "containerd_sandbox_image",
                "containerd_default_runtime_name",
            ],
        ),
        (
            !settings.install_dashboard,
            "install_dashboard is false",
            &["dashboard_version", "kubernetes_dashboard_url"],
        ),
    ];
    for (_, why, names) in idle.into_iter().filter(|(applies, ..)| *applies) {
        names
            .iter()
            .filter(|name| host.raw.origins.has(name))
            .for_each(|name| log::warn!("{} has no effect where {why}", host.raw.cite(name)));
    }
}

const KUBEADM_GATES: [&str; 7] = [
    "ControlPlaneKubeletLocalMode",
    "EtcdLearnerMode",
    "NodeLocalCRISocket",
    "PublicKeysECDSA",
    "RootlessControlPlane",
    "UpgradeAddonsBeforeControlPlane",
    "WaitForAllControlPlaneComponents",
];
