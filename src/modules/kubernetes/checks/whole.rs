//! Checks of the cluster as a whole.

use super::Found;
use crate::base::error::Error;
use crate::base::pki::x509;
use crate::base::text::list;
use crate::base::value::Value;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::{ClusterState, EndpointKind, Network};
use crate::modules::kubernetes::{CONTRADICTION, firewall, pod_range};

/// Whether it is known that the cluster exists, or that it does not.
pub(super) fn standing(cluster: &Cluster, found: &mut Found) {
    let settings = cluster.settings();
    for silent in cluster.silent_controllers().filter(|silent| !silent.chosen) {
        if cluster.api_host().is_some() {
            log::warn!(
                "the controller {} cannot be reached, and is left as it is: {}",
                silent.target,
                silent.error
            );
        } else {
            found.0.push(silent.may_hold_the_cluster());
        }
    }
    let has_credentials = settings.controller_address.is_some() && settings.token.is_some();
    let can_discover = |host: &Host| {
        settings.discovery_token_hash.is_some() || host.settings.join_discovery_file.is_some()
    };
    found.when(cluster.is_remote() && !(has_credentials && cluster.chosen().all(can_discover)), || {
        let problem = bad_setting(format!(
            "the inventory has no controller of the cluster '{}'",
            settings.kubernetes_cluster_name
        ));
        problem.hint(
            "add them to the group masters; or set kubernetes::controller_address, token and discovery_token_hash",
        )
    });
    let orphans: Vec<_> = cluster
        .hosts
        .iter()
        .filter(|host| host.probe.joined())
        .map(|host| &host.target)
        .collect();
    found.when(!cluster.exists() && !cluster.is_remote() && cluster.backup.is_none() && !orphans.is_empty(), || {
        Error::new(CONTRADICTION, format!("no controller has a cluster, but {} already belongs to one", list(&orphans)))
            .hint("the plan kubernetes::restore brings it back from a backup; kubernetes::reset starts afresh")
    });
}

pub(super) fn networks(cluster: &Cluster, found: &mut Found) {
    let (settings, raw) = (cluster.settings(), &cluster.hosts[0].raw);
    let (pods, services) = (cluster.pod_ranges(), &settings.service_cidr);
    let overlap = pods.0.iter().any(|pod| {
        services
            .0
            .iter()
            .any(|service| pod.contains(service) || service.contains(pod))
    });
    found.when(overlap, || {
        raw.problem(
            "cni_pod_cidr",
            format!("{pods} overlaps the service range {services}"),
        )
    });
    for (name, ranges) in [("cni_pod_cidr", &pods), ("service_cidr", services)] {
        let inside: Vec<_> = cluster
            .hosts
            .iter()
            .filter(|host| ranges.0.iter().any(|range| range.contains(&host.address)))
            .collect();
        found.when(!inside.is_empty(), || {
            raw.problem(
                name,
                format!(
                    "{ranges} holds the address of {}",
                    list(inside.iter().map(|host| &host.target))
                ),
            )
        });
    }
    found.0.extend(pod_range::overlaps(cluster));
    found.0.extend(firewall::problems(cluster));
    let host_bits = |range: &ipnet::IpNet| range.max_prefix_len() - range.prefix_len();
    found.when(
        services
            .0
            .iter()
            .any(|range| !(4..=20).contains(&host_bits(range))),
        || {
            raw.problem(
                "service_cidr",
                "its size must be from /28 to /12, or as many addresses in IPv6",
            )
        },
    );
    found.when(pods.0.iter().any(|range| host_bits(range) < 8), || {
        raw.problem(
            "cni_pod_cidr",
            "it is smaller than the /24 that one node gets",
        )
    });

    let kind = cluster.endpoint_kind();
    let needs = |name: &'static str| {
        move || raw.problem("api_endpoint", format!("{kind} needs kubernetes::{name}"))
    };
    found.when(
        kind == EndpointKind::External && settings.controller_address.is_none(),
        needs("controller_address"),
    );
    found.when(
        kind == EndpointKind::VirtualIp && settings.virtual_ip.is_none(),
        needs("virtual_ip"),
    );
    found.when(
        kind != EndpointKind::VirtualIp && settings.virtual_ip.is_some(),
        || {
            raw.problem(
                "virtual_ip",
                format!("api_endpoint is {kind}, which has no use for it"),
            )
        },
    );
    found.when(
        kind != EndpointKind::External && cluster.endpoint().port == settings.kube_api_bind_port,
        || {
            raw.problem(
                "api_proxy_port",
                "the proxy and the API server share the controllers, so they need different ports",
            )
        },
    );
    found.when(settings.virtual_router_id == 0, || {
        raw.problem("virtual_router_id", "it must be from 1 to 255")
    });
    let owner = cluster
        .hosts
        .iter()
        .find(|host| Some(host.address) == settings.virtual_ip);
    found.0.extend(owner.map(|host| {
        raw.problem(
            "virtual_ip",
            format!("it must be a spare address, but it is {}'s", host.target),
        )
    }));
    let has_manifest = settings.cni_network_provider.is_some();
    found.when(
        settings.cni_provider == Some(Network::None) && has_manifest,
        || {
            raw.problem(
                "cni_provider",
                "it is none, but cni_network_provider names a manifest",
            )
        },
    );
    found.when(
        settings.cni_provider_version.is_some() && has_manifest,
        || {
            raw.problem(
                "cni_provider_version",
                "cni_network_provider names the manifest, so no version can be chosen",
            )
        },
    );
}

/// What can never change once a cluster runs.
pub(super) fn against_live_cluster(cluster: &Cluster, found: &mut Found) {
    let (lead, live) = (&cluster.hosts[0], cluster.live_configuration());
    let wanted = Value::Map(cluster.cluster_configuration(lead));
    let endpoint = if lead.settings.controller_address.is_some() {
        "controller_address"
    } else {
        "api_endpoint"
    };
    let fixed: [(&str, &[&str]); 5] = [
        ("service_cidr", &["networking", "serviceSubnet"]),
        ("cni_pod_cidr", &["networking", "podSubnet"]),
        ("dns_domain", &["networking", "dnsDomain"]),
        ("kubernetes_cluster_name", &["clusterName"]),
        (endpoint, &["controlPlaneEndpoint"]),
    ];
    for (name, path) in fixed {
        let [live, wanted] = [&live, &wanted].map(|document| document.dig(path));
        let counts = !cluster.is_foreign()
            || (name != "kubernetes_cluster_name" && lead.raw.origins.has(name));
        found.when(counts && !live.is_null() && live != wanted, || {
            lead.raw
                .unchangeable(name, wanted, "the running cluster has", live)
        });
    }
    let pin = |certificate: &str| x509::inspect(certificate).ok().map(|contents| contents.pin);
    let (pin, given) = (
        cluster.authority().and_then(pin),
        lead.settings.discovery_token_hash.as_deref(),
    );
    found.when(
        given.is_some() && !cluster.is_remote() && pin.as_deref() != given,
        || {
            lead.raw
                .problem(
                    "discovery_token_hash",
                    "it is not the pin of this cluster's CA",
                )
                .with_kind(CONTRADICTION)
        },
    );
    found
        .0
        .extend(crate::modules::kubernetes::steps::network::switch(cluster));
}

pub(super) fn etcd(cluster: &Cluster, found: &mut Found) {
    let (lead, settings) = (&cluster.hosts[0], cluster.settings());
    let newcomers: Vec<&Host> = cluster
        .controllers()
        .filter(|host| host.chosen && !host.probe.has("etcd-data"))
        .collect();
    let count = cluster.controllers().count() + cluster.silent_controllers().count();
    let founding = !cluster.exists() && !newcomers.is_empty();
    found.when(
        founding
            && settings
                .api_server_count
                .is_some_and(|wanted| wanted as usize != count),
        || {
            lead.raw.problem(
                "api_server_count",
                format!("the inventory has {count} controllers of this cluster"),
            )
        },
    );
    if !settings.manage_etcd {
        found.when(
            lead.is_controller() && cluster.etcd_addresses().is_empty(),
            || {
                lead.raw.problem(
                    "manage_etcd",
                    "with false, kubernetes::etcd_peers must say where etcd is",
                )
            },
        );
        found.when(
            cluster.has_etcd_data() && lead.probe.has("etcd.env"),
            || {
                lead.raw.problem(
                    "manage_etcd",
                    "it is false, but this cluster's data is in the etcd on its controllers",
                )
            },
        );
        return;
    }
    found.when(!newcomers.is_empty() && count.is_multiple_of(2) && !lead.waives("EvenEtcdMembers"), || {
        let problem = bad_setting(format!("the cluster has {count} controllers, and so an even number of etcd members, which tolerates no more failures than {}", count - 1));
        problem.hint("use 1, 3 or 5 controllers; or add EvenEtcdMembers to kubernetes::ignore_preflight_errors")
    });
    if cluster.backup.is_some() {
        return;
    }
    let members = cluster.members().filter(|_| cluster.api_host().is_some());
    for host in cluster
        .controllers()
        .filter(|host| host.chosen && host.probe.has("etcd-data"))
    {
        found.when(
            members
                .as_ref()
                .is_some_and(|all| all.iter().all(|it| it.address != host.etcd_address()))
                && host.settings.etcd_discovery_srv.is_none(),
            || {
                Error::new(
                    CONTRADICTION,
                    format!(
                        "{} has etcd's data, but has been removed from its members",
                        host.target
                    ),
                )
                .hint("run the plan kubernetes::reset on it first")
            },
        );
    }
    found.when(cluster.exists() && !cluster.has_etcd_data() && cluster.silent_controllers().next().is_none(), || {
        let problem = Error::new(CONTRADICTION, format!("the cluster exists, but no controller has etcd's data in {}", settings.etcd_data_dir));
        problem.hint("a new, empty etcd would lose every object; check kubernetes::etcd_data_dir and manage_etcd, or run the plan kubernetes::restore")
    });
    if cluster.has_etcd_data() || newcomers.is_empty() {
        return;
    }
    let mut founders: Vec<_> = newcomers
        .iter()
        .map(|host| (host.etcd_name(), host.etcd_address()))
        .collect();
    founders.sort();
    let shown = list(
        founders
            .iter()
            .map(|(name, address)| format!("{name}:{address}")),
    );
    let is_new = lead.settings.etcd_initial_cluster_state == ClusterState::New;
    if let Some(listed) = &settings.etcd_initial_cluster {
        let fits = founders.iter().all(|founder| listed.0.contains(founder))
            && (!is_new || listed.0.len() == founders.len());
        found.when(!fits, || {
            lead.raw.problem(
                "etcd_initial_cluster",
                format!("founders start together, so it must list exactly the targets: {shown}"),
            )
        });
    }
    found.when(!is_new && settings.etcd_initial_cluster.is_none(), || {
        lead.raw.problem(
            "etcd_initial_cluster_state",
            "'existing' needs kubernetes::etcd_initial_cluster",
        )
    });
    let peers = settings.etcd_peers.as_ref().map(|peers| {
        peers
            .iter()
            .copied()
            .collect::<std::collections::BTreeSet<_>>()
    });
    found.when(
        is_new && peers.is_some_and(|peers| peers != cluster.etcd_addresses()),
        || {
            lead.raw.problem(
                "etcd_peers",
                format!("with manage_etcd it must list exactly the founders' addresses: {shown}"),
            )
        },
    );
}
