//! Everything that can be known to be wrong before the first change.

use std::collections::HashMap;

use super::cluster::Cluster;
use super::host::Host;
use super::settings::bad_setting;
use super::settings::kinds::{ClusterState, EndpointKind, Method, Network, Runtime};
use super::survey::together;
use super::version::Version;
use super::{CONTRADICTION, UNFIT, kubeadm};
use crate::error::Error;
use crate::inventory::list;
use crate::pki::x509;
use crate::value::Value;

/// New certificates are backdated by more than this.
const CLOCK_TOLERANCE: i64 = 120;

/// Collects problems.
#[derive(Default)]
struct Found(Vec<Error>);

impl Found {
    fn when(&mut self, condition: bool, problem: impl FnOnce() -> Error) {
        self.0.extend(condition.then(problem));
    }
}

fn per_host(cluster: &Cluster, check: impl Fn(&Host, &mut Found)) -> Vec<Error> {
    let problems = cluster.chosen().flat_map(|host| {
        let mut found = Found::default();
        check(host, &mut found);
        found.0.into_iter().map(|error| (host.target.clone(), error))
    });
    together(problems.collect())
}

fn unfit(msg: impl Into<String>) -> Error {
    Error::new(UNFIT, msg)
}

/// What any task needs of a host.
pub fn basics(cluster: &Cluster) -> Vec<Error> {
    per_host(cluster, |host, found| {
        let family = host.family();
        found.when(!["Debian", "RedHat"].contains(&family), || {
            unfit(format!("its OS family is {family}; Debian and RedHat are supported"))
        });
        found.when(host.architecture().is_none(), || unfit("its processor is neither amd64 nor arm64"));
        found.when(host.probe.number("uid") != Some(0), || {
            unfit("the tasks must run as root").hint("set run-as: root in the inventory, or give --run-as root")
        });
        found.when(!host.probe.has("systemd"), || unfit("it does not run systemd"));
        let settings = &host.settings;
        found.when(
            settings.kubernetes_apt_release.ends_with('/') != settings.kubernetes_apt_repos.is_empty()
                && host.is_debian(),
            || {
                host.raw.problem(
                    "kubernetes_apt_repos",
                    "a flat repository, whose release is /, has no components, and any other needs one",
                )
            },
        );
        found.when(settings.wait_timeout == 0, || host.raw.problem("wait_timeout", "it must be at least 1"));
    })
}

/// What `packages` needs too: it must never upgrade a node by accident.
pub fn versions(cluster: &Cluster) -> Vec<Error> {
    per_host(cluster, |host, found| {
        let (wanted, settings) = (cluster.version_for(host), &host.settings);
        let name = if settings.kubernetes_package_version.is_some() {
            "kubernetes_package_version"
        } else {
            "kubernetes_version"
        };
        if let Some(installed) =
            host.probe.version("kubeadm").filter(|installed| host.probe.joined() && *installed != wanted)
        {
            found.0.push(no_upgrade(host, name, wanted, installed));
        }
        let package = settings.kubernetes_package_version.as_deref();
        found.when(package.is_some_and(|version| Version::find(version).is_none()), || {
            host.raw.problem(name, "it needs a full version such as 1.34.3")
        });
    })
}

fn no_upgrade(host: &Host, name: &str, wanted: Version, running: Version) -> Error {
    let problem =
        host.raw.problem(name, format!("it says {wanted}, but {running} is running")).with_kind(CONTRADICTION);
    problem.hint("the install plans never upgrade a cluster; set the running version, or leave it unset")
}

pub fn all(cluster: &Cluster) -> Vec<Error> {
    let mut found = Found([basics(cluster), versions(cluster), cluster.conflicts.clone()].concat());
    standing(cluster, &mut found);
    networks(cluster, &mut found);
    against_live_cluster(cluster, &mut found);
    etcd(cluster, &mut found);
    let mut taken: HashMap<String, &Host> = HashMap::new();
    for host in &cluster.hosts {
        let mut claims = vec![format!("node name {}", host.name), format!("address {}", host.address)];
        if host.is_controller() && host.settings.manage_etcd {
            claims.extend([format!("etcd name {}", host.etcd_name()), format!("etcd address {}", host.etcd_address())]);
        }
        let clash = claims
            .into_iter()
            .filter_map(|claim| Some((taken.insert(claim.clone(), host)?, claim)))
            .collect::<Vec<_>>();
        found.0.extend(
            clash.first().map(|(other, claim)| {
                bad_setting(format!("{} and {} have the same {claim}", other.target, host.target))
            }),
        );
    }
    for check in [machine, skew, identity, components] {
        found.0.extend(per_host(cluster, |host, found| check(cluster, host, found)));
    }
    found.0
}

/// Whether it is known that the cluster exists, or that it does not.
fn standing(cluster: &Cluster, found: &mut Found) {
    let settings = cluster.settings();
    for silent in cluster.silent_controllers().filter(|silent| !silent.chosen) {
        if cluster.api_host().is_some() {
            log::warn!("the controller {} cannot be reached, and is left as it is: {}", silent.target, silent.error);
        } else {
            let problem = silent
                .error
                .clone()
                .within(format!("the controller {} may hold the cluster, but cannot be asked", silent.target));
            found.0.push(problem.hint("a cluster is founded only when every controller says that there is none; bring it back, or take it out of the inventory"));
        }
    }
    let has_credentials = settings.controller_address.is_some() && settings.token.is_some();
    let can_discover =
        |host: &Host| settings.discovery_token_hash.is_some() || host.settings.join_discovery_file.is_some();
    found.when(cluster.is_remote() && !(has_credentials && cluster.chosen().all(can_discover)), || {
        let problem = bad_setting(format!(
            "the inventory has no controller of the cluster '{}'",
            settings.kubernetes_cluster_name
        ));
        problem.hint(
            "add them to the group masters; or set kubernetes::controller_address, token and discovery_token_hash",
        )
    });
    if let Some(stacked) = cluster
        .controllers()
        .find(|host| host.probe.has("stacked") || (host.probe.joined() && !host.probe.has("config")))
    {
        found.0.push(Error::new(
            CONTRADICTION,
            format!("{} runs a cluster that keelbolt did not build, so it is left alone", stacked.target),
        ));
    }
    let orphans: Vec<_> = cluster.hosts.iter().filter(|host| host.probe.joined()).map(|host| &host.target).collect();
    found.when(!cluster.exists() && !cluster.is_remote() && !orphans.is_empty(), || {
        Error::new(CONTRADICTION, format!("no controller has a cluster, but {} already belongs to one", list(&orphans)))
    });
}

fn networks(cluster: &Cluster, found: &mut Found) {
    let (settings, raw) = (cluster.settings(), &cluster.hosts[0].raw);
    let (pods, services) = (cluster.pod_ranges(), &settings.service_cidr);
    let overlap =
        pods.0.iter().any(|pod| services.0.iter().any(|service| pod.contains(service) || service.contains(pod)));
    found.when(overlap, || raw.problem("cni_pod_cidr", format!("{pods} overlaps the service range {services}")));
    for (name, ranges) in [("cni_pod_cidr", &pods), ("service_cidr", services)] {
        let inside: Vec<_> =
            cluster.hosts.iter().filter(|host| ranges.0.iter().any(|range| range.contains(&host.address))).collect();
        found.when(!inside.is_empty(), || {
            raw.problem(name, format!("{ranges} holds the address of {}", list(inside.iter().map(|host| &host.target))))
        });
    }
    let host_bits = |range: &ipnet::IpNet| range.max_prefix_len() - range.prefix_len();
    found.when(services.0.iter().any(|range| !(4..=20).contains(&host_bits(range))), || {
        raw.problem("service_cidr", "its size must be from /28 to /12, or as many addresses in IPv6")
    });
    found.when(pods.0.iter().any(|range| host_bits(range) < 8), || {
        raw.problem("cni_pod_cidr", "it is smaller than the /24 that one node gets")
    });

    let kind = cluster.endpoint_kind();
    let needs = |name: &'static str| move || raw.problem("api_endpoint", format!("{kind} needs kubernetes::{name}"));
    found.when(kind == EndpointKind::External && settings.controller_address.is_none(), needs("controller_address"));
    found.when(kind == EndpointKind::VirtualIp && settings.virtual_ip.is_none(), needs("virtual_ip"));
    found.when(kind != EndpointKind::VirtualIp && settings.virtual_ip.is_some(), || {
        raw.problem("virtual_ip", format!("api_endpoint is {kind}, which has no use for it"))
    });
    found.when(kind != EndpointKind::External && cluster.endpoint().port == settings.kube_api_bind_port, || {
        raw.problem(
            "api_proxy_port",
            "the proxy and the API server share the controllers, so they need different ports",
        )
    });
    found.when(settings.virtual_router_id == 0, || raw.problem("virtual_router_id", "it must be from 1 to 255"));
    let owner = cluster.hosts.iter().find(|host| Some(host.address) == settings.virtual_ip);
    found.0.extend(
        owner.map(|host| raw.problem("virtual_ip", format!("it must be a spare address, but it is {}'s", host.target))),
    );
    let has_manifest = settings.cni_network_provider.is_some();
    found.when(settings.cni_provider == Some(Network::None) && has_manifest, || {
        raw.problem("cni_provider", "it is none, but cni_network_provider names a manifest")
    });
    found.when(settings.cni_provider_version.is_some() && has_manifest, || {
        raw.problem("cni_provider_version", "cni_network_provider names the manifest, so no version can be chosen")
    });
}

/// What can never change once a cluster runs.
fn against_live_cluster(cluster: &Cluster, found: &mut Found) {
    let (lead, live) = (&cluster.hosts[0], cluster.live_configuration());
    let wanted = Value::Map(cluster.cluster_configuration(lead));
    let endpoint = if lead.settings.controller_address.is_some() { "controller_address" } else { "api_endpoint" };
    let fixed: [(&str, &[&str]); 5] = [
        ("service_cidr", &["networking", "serviceSubnet"]),
        ("cni_pod_cidr", &["networking", "podSubnet"]),
        ("dns_domain", &["networking", "dnsDomain"]),
        ("kubernetes_cluster_name", &["clusterName"]),
        (endpoint, &["controlPlaneEndpoint"]),
    ];
    for (name, path) in fixed {
        let [live, wanted] = [&live, &wanted].map(|document| path.iter().fold(document, |value, key| value.get(key)));
        found.when(!live.is_null() && live != wanted, || {
            lead.raw
                .problem(
                    name,
                    format!("it makes {wanted}, but the running cluster has {live}, which cannot be changed"),
                )
                .with_kind(CONTRADICTION)
        });
    }
    let authority = cluster
        .controllers()
        .find_map(|host| host.probe.text("pki/ca.crt"))
        .or(lead.settings.kubernetes_ca_crt.as_deref());
    let pin = |certificate: &str| x509::inspect(certificate).ok().map(|contents| contents.pin);
    let (pin, given) = (authority.and_then(pin), lead.settings.discovery_token_hash.as_deref());
    found.when(given.is_some() && !cluster.is_remote() && pin.as_deref() != given, || {
        lead.raw.problem("discovery_token_hash", "it is not the pin of this cluster's CA").with_kind(CONTRADICTION)
    });
    for host in cluster.chosen().filter(|host| host.probe.joined()) {
        let own = host
            .probe
            .text("pki/ca.crt")
            .and_then(|certificate| x509::inspect(certificate).ok())
            .map(|contents| contents.pin);
        found.when(pin.as_deref().or(given).is_some_and(|pin| own.as_deref() != Some(pin)), || {
            Error::new(CONTRADICTION, format!("{} is a node of another cluster: its CA differs", host.target))
                .hint("run `kubeadm reset` on it first")
        });
    }
    found.0.extend(super::steps::addons::network_switch(cluster));
}

fn etcd(cluster: &Cluster, found: &mut Found) {
    let (lead, settings) = (&cluster.hosts[0], cluster.settings());
    let newcomers: Vec<&Host> =
        cluster.controllers().filter(|host| host.chosen && !host.probe.has("etcd-data")).collect();
    let count = cluster.controllers().count() + cluster.silent_controllers().count();
    let founding = !cluster.exists() && !newcomers.is_empty();
    found.when(founding && settings.api_server_count.is_some_and(|wanted| wanted as usize != count), || {
        lead.raw.problem("api_server_count", format!("the inventory has {count} controllers of this cluster"))
    });
    if !settings.manage_etcd {
        found.when(lead.is_controller() && cluster.etcd_addresses().is_empty(), || {
            lead.raw.problem("manage_etcd", "with false, kubernetes::etcd_peers must say where etcd is")
        });
        found.when(cluster.has_etcd_data() && lead.probe.has("etcd.env"), || {
            lead.raw.problem("manage_etcd", "it is false, but this cluster's data is in the etcd on its controllers")
        });
        return;
    }
    found.when(!newcomers.is_empty() && count.is_multiple_of(2) && !lead.waives("EvenEtcdMembers"), || {
        let problem = bad_setting(format!("the cluster has {count} controllers, and so an even number of etcd members, which tolerates no more failures than {}", count - 1));
        problem.hint("use 1, 3 or 5 controllers; or add EvenEtcdMembers to kubernetes::ignore_preflight_errors")
    });
    found.when(cluster.exists() && !cluster.has_etcd_data() && cluster.silent_controllers().next().is_none(), || {
        let problem = Error::new(CONTRADICTION, format!("the cluster exists, but no controller has etcd's data in {}", settings.etcd_data_dir));
        problem.hint("a new, empty etcd would lose every object; check kubernetes::etcd_data_dir and manage_etcd, or restore the data")
    });
    if cluster.has_etcd_data() || newcomers.is_empty() {
        return;
    }
    let mut founders: Vec<_> = newcomers.iter().map(|host| (host.etcd_name(), host.etcd_address())).collect();
    founders.sort();
    let shown = list(founders.iter().map(|(name, address)| format!("{name}:{address}")));
    let is_new = lead.settings.etcd_initial_cluster_state == ClusterState::New;
    if let Some(listed) = &settings.etcd_initial_cluster {
        let fits =
            founders.iter().all(|founder| listed.0.contains(founder)) && (!is_new || listed.0.len() == founders.len());
        found.when(!fits, || {
            lead.raw.problem(
                "etcd_initial_cluster",
                format!("founders start together, so it must list exactly the targets: {shown}"),
            )
        });
    }
    found.when(!is_new && settings.etcd_initial_cluster.is_none(), || {
        lead.raw.problem("etcd_initial_cluster_state", "'existing' needs kubernetes::etcd_initial_cluster")
    });
    let peers =
        settings.etcd_peers.as_ref().map(|peers| peers.iter().copied().collect::<std::collections::BTreeSet<_>>());
    found.when(is_new && peers.is_some_and(|peers| peers != cluster.etcd_addresses()), || {
        lead.raw
            .problem("etcd_peers", format!("with manage_etcd it must list exactly the founders' addresses: {shown}"))
    });
}

fn machine(cluster: &Cluster, host: &Host, found: &mut Found) {
    let (probe, settings) = (&host.probe, &host.settings);
    let [clock, asked, answered] = ["time", "asked", "answered"].map(|section| probe.number(section).unwrap_or(0));
    let error = clock - clock.clamp(asked, answered.max(asked));
    found.when(error.abs() > CLOCK_TOLERANCE && !host.waives("Clock"), || {
        unfit(format!("its clock differs from this machine's by {} s, so certificates would be refused", error.abs()))
            .hint("run NTP on both")
    });
    for (name, address) in [
        ("kube_api_advertise_address", settings.kube_api_advertise_address),
        ("etcd_ip", settings.etcd_ip.filter(|_| host.is_controller())),
    ] {
        let is_foreign =
            |address| probe.addresses().next().is_some() && probe.addresses().all(|(_, own)| own.addr() != address);
        found.0.extend(
            address
                .filter(|it| is_foreign(*it))
                .map(|address| host.raw.problem(name, format!("the host does not have the address {address}"))),
        );
    }
    found.when(
        cluster.runs_keepalived(host) && settings.virtual_ip_interface.is_none() && host.link().is_none(),
        || {
            host.raw
                .problem("virtual_ip_interface", "it is needed, as the interface with the host's address is not known")
        },
    );
    let is_new = !probe.has("kubelet.conf") && !probe.has("joining") && !probe.has("founding");
    let mut ports = if is_new { vec![10250] } else { Vec::new() };
    ports.extend((cluster.runs_proxy(host) && !probe.has("api-proxy")).then(|| cluster.endpoint().port));
    if host.is_controller() && is_new {
        ports.extend([settings.kube_api_bind_port, 10257, 10259]);
        ports.extend([2379, 2380].into_iter().filter(|_| settings.manage_etcd && !probe.has("etcd.env")));
        let number = |path: &[&str]| path.iter().fold(&host.facts, |value, key| value.get(key)).as_int();
        let (cpus, memory) = (
            number(&["processors", "count"]).unwrap_or(2),
            number(&["memory", "system", "total_bytes"]).map_or(1700, |bytes| bytes >> 20),
        );
        found.when(cpus < 2 && !host.waives("NumCPU"), || {
            unfit(format!("a controller needs 2 CPUs, and it has {cpus}"))
                .hint("to go on, add NumCPU to kubernetes::ignore_preflight_errors")
        });
        found.when(memory < 1700 && !host.waives("Mem"), || {
            unfit(format!("a controller needs 1700 MB of memory, and it has {memory}"))
                .hint("to go on, add Mem to kubernetes::ignore_preflight_errors")
        });
        found.when(settings.manage_etcd && probe.has("etcd-data") && !probe.has("etcd.env"), || {
            unfit(format!("{} holds the data of another etcd", settings.etcd_data_dir))
        });
    }
    ports.retain(|port| probe.listens_on(*port) && !host.waives(&format!("Port-{port}")));
    found.when(!ports.is_empty(), || unfit(format!("another program listens on port {}", list(&ports))));
}

fn skew(cluster: &Cluster, host: &Host, found: &mut Found) {
    let (plane, own, settings) = (cluster.version(), cluster.version_for(host), &host.settings);
    let name =
        if settings.kubernetes_package_version.is_some() { "kubernetes_package_version" } else { "kubernetes_version" };
    let asked = settings.kubernetes_version.filter(|asked| *asked != plane && host.is_controller());
    match asked {
        Some(asked) if cluster.exists() && (!host.probe.joined() || host.probe.version("kubeadm") == Some(own)) => {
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
    found.when(own.1 >= 38 && containerd.is_some_and(|version| version.0 < 2), || {
        host.raw.problem("containerd_version", format!("Kubernetes {own} needs containerd 2"))
    });
    if let (Some(wanted), Some(running), true) =
        (settings.etcd_version, host.probe.version("etcd"), host.probe.has("etcd-data"))
    {
        found.when(wanted.1 < running.1 || wanted.1 > running.1 + 1 || wanted.0 != running.0, || {
            host.raw.problem(
                "etcd_version",
                format!("{running} is running, and etcd moves only forward, one minor at a time"),
            )
        });
    }
}

/// A node keeps its role, name, address and runtime; a new one may not take another's name.
fn identity(cluster: &Cluster, host: &Host, found: &mut Found) {
    let recorded = host.probe.recorded("InitConfiguration");
    let (registration, endpoint) = (recorded.get("nodeRegistration"), recorded.get("localAPIEndpoint"));
    if host.probe.joined() {
        found.when(host.probe.has("apiserver") != host.is_controller(), || {
            Error::new(CONTRADICTION, format!("it joined in another role than {}", host.role))
        });
        let fixed = [
            ("node_label", registration.get("name"), host.name.clone()),
            ("kube_api_advertise_address", endpoint.get("advertiseAddress"), host.address.to_string()),
            ("container_runtime", registration.get("criSocket"), host.cri_socket()),
            ("kube_api_bind_port", endpoint.get("bindPort"), host.settings.kube_api_bind_port.to_string()),
            (
                "cgroup_driver",
                &host.probe.recorded("KubeletConfiguration").get("cgroupDriver").clone(),
                host.settings.cgroup_driver.to_string(),
            ),
        ];
        for (name, had, wanted) in fixed.iter().filter(|(_, had, wanted)| !had.is_null() && had.to_string() != *wanted)
        {
            found.0.push(
                host.raw
                    .problem(
                        name,
                        format!("it makes {wanted}, but the node joined with {had}, which cannot be changed"),
                    )
                    .with_kind(CONTRADICTION),
            );
        }
    } else if let Some(node) =
        cluster.node(&host.name).filter(|node| node.ready && !node.addresses.contains(&host.address))
    {
        found.0.push(
            bad_setting(format!("the cluster already has a node named {}, at {}", node.name, list(&node.addresses)))
                .hint("set kubernetes::node_label"),
        );
    }
    let recorded = |name: &str| {
        host.probe.etcd_variable("etcd.env", name).filter(|_| host.probe.joined() || host.probe.has("etcd-data"))
    };
    let fixed = [
        ("etcd_data_dir", recorded("ETCD_DATA_DIR").map(str::to_owned), host.settings.etcd_data_dir.to_string()),
        ("etcd_ip", host.recorded_etcd_address().map(|address| address.to_string()), host.etcd_address().to_string()),
    ];
    for (name, had, wanted) in
        fixed.into_iter().filter_map(|(name, had, wanted)| Some((name, had.filter(|had| *had != wanted)?, wanted)))
    {
        found.0.push(
            host.raw
                .problem(name, format!("it makes {wanted}, but the member runs with {had}, which cannot be changed"))
                .with_kind(CONTRADICTION),
        );
    }
}

/// Settings that would have no effect, or would stop a component from starting.
fn components(cluster: &Cluster, host: &Host, found: &mut Found) {
    let settings = &host.settings;
    let files = |flag: &super::settings::kinds::Flag| {
        flag.value.strip_prefix(kubeadm::FILES).map(|name| name.trim_start_matches('/').to_owned())
    };
    let flags = [
        &settings.apiserver_extra_arguments,
        &settings.controllermanager_extra_arguments,
        &settings.scheduler_extra_arguments,
    ];
    for name in flags.into_iter().flatten().filter_map(files).filter(|_| host.is_controller()) {
        found.when(settings.control_plane_files.keys().all(|given| **given != name), || {
            host.raw.problem(
                "control_plane_files",
                format!("a flag names {}/{name}, which it does not deliver", kubeadm::FILES),
            )
        });
    }
    found.when(settings.control_plane_files.keys().any(|name| &**name == super::encryption::FILE), || {
        host.raw.problem(
            "control_plane_files",
            format!("the name {} is kept for kubernetes::encrypt_secrets", super::encryption::FILE),
        )
    });
    found.0.extend(
        super::steps::runtime::daemon_json(host).err().map(|why| host.raw.problem("docker_extra_daemon_config", why)),
    );
    let gate =
        settings.feature_gates.keys().find(|gate| !KUBEADM_GATES.contains(&&***gate) && cluster.version().1 <= 37);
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
            &["containerd_source", "containerd_archive", "containerd_archive_checksum", "runc_version", "runc_source"],
        ),
        (
            settings.containerd_config_source.is_some(),
            "containerd_config_source replaces the whole file",
            &["containerd_sandbox_image", "containerd_default_runtime_name"],
        ),
        (!settings.install_dashboard, "install_dashboard is false", &["dashboard_version", "kubernetes_dashboard_url"]),
    ];
    for (_, why, names) in idle.into_iter().filter(|(applies, ..)| *applies) {
        names
            .iter()
            .filter(|name| host.raw.origins.contains_key(**name))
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
