//! What a cluster should be: its settings where the data has them, and otherwise what runs.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::credentials::Credentials;
use crate::base::value::Value;
use crate::modules::kubernetes::networks::DEFAULT_POD_RANGE;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::lineage::Lineage;
use crate::modules::kubernetes::observe::network::address_in;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::kinds::{Endpoint, EndpointKind, Network, Ranges};
use crate::modules::kubernetes::version::{self, Version};

#[derive(Clone)]
pub struct Desired {
    pub survey: Survey,
    pub goal: Goal,
    /// Nothing for a job that sets up no node.
    pub credentials: Option<Arc<Credentials>>,
}

/// What besides the data decides the desired state.
#[derive(Clone)]
pub enum Goal {
    /// Whatever runs keeps its version.
    Converge,
    /// The targets move to the version in their data.
    Upgrade,
    /// A backup stands in for what bare hosts cannot say.
    Restore(Arc<Saved>),
    /// The targets move back to the version in their settings, which the job has set.
    Rollback,
    /// A cluster that something else built comes to have keelbolt's layout.
    Adopt,
    /// The nodes get the addresses in their settings, which the job has set, and the data's endpoint.
    Move,
}

/// What a backup says of its cluster.
pub struct Saved {
    pub authority: Option<String>,
    pub configuration: Value,
    pub version: Option<Version>,
    pub lineage: Lineage,
}

/// Most questions about the desired state start from what the hosts have.
impl std::ops::Deref for Desired {
    type Target = Survey;

    fn deref(&self) -> &Survey {
        &self.survey
    }
}

impl Desired {
    pub fn new(survey: Survey, goal: Goal) -> Desired {
        Desired {
            survey,
            goal,
            credentials: None,
        }
    }

    pub fn is_upgrade(&self) -> bool {
        matches!(self.goal, Goal::Upgrade)
    }

    pub fn moves_versions(&self) -> bool {
        matches!(self.goal, Goal::Upgrade | Goal::Rollback)
    }

    pub fn is_restore(&self) -> bool {
        matches!(self.goal, Goal::Restore(_) | Goal::Rollback)
    }

    /// Whether the job may give the nodes other addresses, or the cluster another endpoint. Such a
    /// job has asked every controller.
    pub fn changes_addresses(&self) -> bool {
        matches!(self.goal, Goal::Move | Goal::Adopt)
    }

    fn saved(&self) -> Option<&Saved> {
        match &self.goal {
            Goal::Restore(saved) => Some(saved),
            _ => None,
        }
    }

    /// The certificate of the cluster's CA: the controllers', else a backup's, else the data's.
    pub fn authority(&self) -> Option<&str> {
        let saved = self.saved().and_then(|saved| saved.authority.as_deref());
        self.running_authority()
            .or(saved)
            .or(self.settings().kubernetes_ca_crt.as_deref())
    }

    /// The ClusterConfiguration of the running cluster, or else of the backup. Null for a new one.
    pub fn existing_configuration(&self) -> &Value {
        let saved = self.saved().map(|saved| &saved.configuration);
        self.running_configuration()
            .or(saved)
            .unwrap_or(&Value::Null)
    }

    /// The running cluster's lineage, or else the backup's, or else that of a new cluster.
    pub fn lineage(&self) -> Lineage {
        if !self.exists() && !self.is_remote() {
            let saved = self.saved().map(|saved| saved.lineage.clone());
            return saved.unwrap_or_else(Lineage::of_new_cluster);
        }
        let mut lineage = Lineage::default();
        for host in self.joined_controllers() {
            lineage.extend(&host.probe.lineage);
        }
        lineage
    }

    /// The control plane's version. During an upgrade, that is the version which it leaves.
    pub fn version(&self) -> Version {
        let first = self.first();
        self.running_version()
            .or(first.settings.kubernetes_version)
            .or(first.asked_version())
            .or(self.saved().and_then(|saved| saved.version))
            .or(first.probe.node_version())
            .unwrap_or(version::KUBERNETES)
    }

    /// The version of a controller's static pods once this run is done with it.
    pub fn control_plane_version_for(&self, host: &Host) -> Version {
        let asked = host.settings.kubernetes_version.or(host.asked_version());
        match asked {
            Some(asked) if self.moves_versions() && host.is_target => asked,
            _ => host
                .probe
                .control_plane_version()
                .unwrap_or_else(|| self.version()),
        }
    }

    /// The version of a host's packages.
    pub fn version_for(&self, host: &Host) -> Version {
        match (host.asked_version(), host.probe.node_version()) {
            (Some(asked), _) => asked,
            (None, Some(installed)) if host.joined() => installed,
            (None, _) => self.version(),
        }
    }

    /// That version as the package manager is asked for it, with any revision that the data gives.
    pub fn package_version_for(&self, host: &Host) -> String {
        match &host.settings.kubernetes_package_version {
            Some(given) => given.trim_start_matches('v').to_owned(),
            None => self.version_for(host).to_string(),
        }
    }

    pub fn endpoint_kind(&self) -> EndpointKind {
        let settings = self.settings();
        if let Some(kind) = settings.api_endpoint {
            kind
        } else if settings.virtual_ip.is_some() {
            EndpointKind::VirtualIp
        } else if settings.controller_address.is_some() {
            EndpointKind::External
        } else {
            EndpointKind::LocalProxy
        }
    }

    /// Where nodes find the API.
    pub fn endpoint(&self) -> Endpoint {
        let settings = self.settings();
        let host = match (
            self.endpoint_kind(),
            &settings.controller_address,
            settings.virtual_ip,
        ) {
            (EndpointKind::External | EndpointKind::VirtualIp, Some(given), _) => {
                return given.clone();
            }
            (EndpointKind::VirtualIp, None, Some(address)) => address.to_string(),
            _ => "127.0.0.1".to_owned(),
        };
        Endpoint {
            host,
            port: settings.api_proxy_port,
        }
    }

    pub fn runs_proxy(&self, host: &Host) -> bool {
        self.endpoint_kind() == EndpointKind::LocalProxy || self.runs_keepalived(host)
    }

    pub fn runs_keepalived(&self, host: &Host) -> bool {
        self.endpoint_kind() == EndpointKind::VirtualIp && host.is_controller()
    }

    /// Every API server that exists or will, including those that cannot be asked now.
    pub fn api_addresses(&self) -> BTreeSet<IpAddr> {
        let mut addresses = BTreeSet::new();
        for host in self.controllers() {
            if host.is_target || host.joined() || !self.exists() {
                addresses.insert(host.address);
            }
        }
        if self.changes_addresses() {
            return addresses;
        }
        for node in self.known_nodes().iter().filter(|node| node.controller) {
            addresses.extend(node.addresses.first());
        }
        addresses.retain(|address| !self.is_leaving(*address));
        addresses
    }

    /// The etcd members that the API servers use once this run is done.
    pub fn etcd_addresses(&self) -> BTreeSet<IpAddr> {
        if !self.settings().manage_etcd {
            return self
                .settings()
                .etcd_peers
                .iter()
                .flatten()
                .copied()
                .collect();
        }
        let mut addresses = BTreeSet::new();
        for host in self.controllers() {
            if host.is_target || host.probe.etcd.has_data {
                addresses.insert(host.etcd_address());
            }
        }
        if self.changes_addresses() {
            return addresses;
        }
        if let Some(members) = self.etcd_members() {
            let voters = members.iter().filter(|member| !member.learner);
            addresses.extend(voters.filter_map(|member| member.address));
        } else {
            // An etcd that does not answer has lost no members.
            let urls = self
                .existing_configuration()
                .dig(&["etcd", "external", "endpoints"]);
            addresses.extend(
                urls.items()
                    .iter()
                    .filter_map(|url| address_in(url.as_str()?)),
            );
        }
        addresses.retain(|address| !self.is_leaving(*address));
        addresses
    }

    /// The data's ranges for pods, or else those that the cluster has.
    pub fn pod_ranges(&self) -> Ranges {
        if let Some(given) = &self.settings().cni_pod_cidr {
            return given.clone();
        }
        // A network's own range is wide, and offices use it too. So no new cluster gets it. It is
        // only the guess at what a cluster that cannot be asked has.
        let is_new =
            !self.is_remote() && self.hosts.iter().all(|host| !host.probe.has_kubelet_conf);
        let default = match self.settings().cni_provider {
            Some(Network::Named(network)) if !is_new => network.upstream_pod_range,
            _ => DEFAULT_POD_RANGE,
        };
        let existing = self
            .existing_configuration()
            .dig(&["networking", "podSubnet"]);
        Ranges::try_from(existing.as_str().unwrap_or(default).to_owned())
            .unwrap_or(Ranges(Vec::new()))
    }

    pub fn has_ipv6_pods(&self) -> bool {
        let ranges = self.pod_ranges().0;
        ranges.iter().any(|range| range.addr().is_ipv6())
    }

    pub fn is_dual_stack(&self) -> bool {
        self.pod_ranges().0.len() > 1
    }

    /// Whether keelbolt applies a pod network, so that nodes can be expected to become Ready.
    pub fn manages_pod_network(&self) -> bool {
        !matches!(self.settings().cni_provider, Some(Network::None))
    }

    pub fn skipped_phases(&self) -> Vec<&str> {
        let text = self.settings().skip_phases.as_deref().unwrap_or_default();
        text.split([',', ' '])
            .filter(|phase| !phase.is_empty())
            .collect()
    }

    /// Whether `kubeadm init` skips this phase, or a phase that it is part of.
    pub fn skips_phase(&self, phase: &str) -> bool {
        self.skipped_phases()
            .iter()
            .any(|skipped| *skipped == phase || phase.starts_with(&format!("{skipped}/")))
    }
}
