//! A cluster as one run sees it: its targets, its other controllers, and what they add up to.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::credentials::Credentials;
use super::host::Host;
use super::lifecycle::archive::Backup;
use super::lifecycle::rotate::Rotation;
use super::probe::{Member, Node};
use super::settings::Settings;
use super::settings::kinds::{Endpoint, EndpointKind, Network, Ranges};
use super::version::{self, Version};
use crate::base::error::Error;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::modules::support::problems::together;

/// What a new cluster gets where the data names no range for its pods.
pub const POD_RANGE: &str = "10.244.0.0/16";

#[derive(Clone, Default)]
pub struct Cluster {
    /// Controllers first, each role in the inventory's order. Never empty.
    pub hosts: Vec<Host>,
    /// Targets and controllers that could not be asked.
    pub unreachable: Vec<Unreachable>,
    /// Settings on which the hosts disagree.
    pub conflicts: Vec<Error>,
    /// Set once the checks have passed.
    pub credentials: Option<Credentials>,
    /// From the first controller whose API server answered.
    pub nodes: Option<Vec<Node>>,
    pub purpose: Purpose,
    /// Those that a removal takes out.
    pub leavers: Vec<Leaver>,
    /// What a restore brings back.
    pub backup: Option<Arc<Backup>>,
    /// The authorities that a rotation moves between.
    pub rotation: Option<Rotation>,
}

/// What a run is for. That decides which hosts are asked, what is checked, and whether it takes the lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Install,
    Report,
    Backup,
    Upgrade,
    Maintain,
    Remove,
    Reset,
    Renew,
    RotateCa,
    Restore,
}

impl Purpose {
    /// Whether the job runs an install's checks and settles the credentials, which an install's tasks rely on.
    pub fn admits(self) -> bool {
        matches!(
            self,
            Purpose::Install | Purpose::Upgrade | Purpose::Remove | Purpose::Restore
        )
    }

    /// Whether the job always stores the private keys, or signs with them. Any other fetches them only if it must.
    pub fn uses_keys(self) -> bool {
        matches!(
            self,
            Purpose::Backup | Purpose::Restore | Purpose::Renew | Purpose::RotateCa
        )
    }

    /// Whether the cluster's other workers are asked too, and not only its other controllers.
    pub fn needs_everyone(self) -> bool {
        matches!(
            self,
            Purpose::Report | Purpose::Remove | Purpose::RotateCa | Purpose::Restore
        )
    }
}

/// A node or an etcd member that is to go. Its host may be dead.
#[derive(Clone)]
pub struct Leaver {
    pub target: Target,
    /// The node's name.
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

#[derive(Clone)]
pub struct Unreachable {
    pub target: Target,
    pub chosen: bool,
    pub controller: bool,
    pub error: Error,
}

impl Unreachable {
    pub fn may_hold_the_cluster(&self) -> Error {
        let subject = format!(
            "the controller {} may hold the cluster, but cannot be asked",
            self.target
        );
        self.error.clone().within(subject).hint(
            "a cluster is founded only when every controller says that there is none; bring it back, or take it out of the inventory",
        )
    }
}

impl Cluster {
    /// The settings that hold for the whole cluster are the same on every host.
    pub fn settings(&self) -> &Settings {
        &self.hosts[0].settings
    }

    pub fn host(&self, target: &Target) -> Option<&Host> {
        self.hosts.iter().find(|host| host.target == *target)
    }

    pub fn chosen(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.chosen)
    }

    pub fn controllers(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().take_while(|host| host.is_controller())
    }

    /// Whether something else built it.
    pub fn is_foreign(&self) -> bool {
        self.controllers().any(Host::is_foreign)
    }

    pub fn is_leaving(&self, address: IpAddr) -> bool {
        self.leavers
            .iter()
            .any(|leaver| leaver.addresses.contains(&address))
    }

    /// The controllers that remain after a removal.
    pub fn staying(&self) -> impl Iterator<Item = &Host> {
        self.controllers()
            .filter(|host| !self.is_leaving(host.address))
    }

    pub fn silent_controllers(&self) -> impl Iterator<Item = &Unreachable> {
        self.unreachable.iter().filter(|host| host.controller)
    }

    /// Why each target that could not be asked could not.
    pub fn failures(&self) -> Vec<Error> {
        together(self.silent_targets().collect())
    }

    pub fn silent_targets(&self) -> impl Iterator<Item = (Target, Error)> {
        self.unreachable
            .iter()
            .filter(|it| it.chosen)
            .map(|it| (it.target.clone(), it.error.clone()))
    }

    /// The certificate of its CA, as its controllers have it.
    pub fn running_authority(&self) -> Option<&str> {
        self.controllers()
            .find_map(|host| host.probe.text("pki/ca.crt"))
    }

    /// That one, or else the one that a restore or the data will give them.
    pub fn authority(&self) -> Option<&str> {
        let restored = self
            .backup
            .as_ref()
            .and_then(|backup| backup.file("pki/ca.crt"));
        self.running_authority()
            .or(restored)
            .or(self.settings().kubernetes_ca_crt.as_deref())
    }

    /// As the package manager is asked for it, with any revision that the data gives.
    pub fn package_version(&self, host: &Host) -> String {
        let given = host.settings.kubernetes_package_version.as_deref();
        given.map_or_else(
            || self.version_for(host).to_string(),
            |it| it.trim_start_matches('v').into(),
        )
    }

    /// Whether any host says that the cluster has been founded.
    pub fn exists(&self) -> bool {
        self.controllers().any(|host| host.probe.joined())
    }

    /// Workers join a cluster whose controllers the inventory does not hold.
    pub fn is_remote(&self) -> bool {
        self.controllers().next().is_none() && self.silent_controllers().next().is_none()
    }

    /// Why there is no [`Cluster::api_host`].
    pub fn no_api(&self) -> Error {
        let name = &self.settings().kubernetes_cluster_name;
        if self.exists() {
            let asked = crate::base::text::list(
                self.controllers()
                    .filter(|host| host.probe.joined())
                    .map(|host| &host.target),
            );
            Error::new(
                "kubernetes/no-api",
                format!("no API server of the cluster '{name}' answers, on {asked}"),
            )
            .hint("`journalctl -u kubelet -u etcd` on a controller says why")
        } else {
            Error::new(
                "kubernetes/no-cluster",
                format!("the cluster '{name}' has not been founded"),
            )
            .hint("run the plan kubernetes::controller first")
        }
    }

    /// The first controller on which kubectl works.
    pub fn api_host(&self) -> Option<&Host> {
        self.staying().find(|host| {
            host.probe.joined()
                && host.probe.text("nodes").is_some()
                && host.probe.text("records").is_some()
        })
    }

    pub fn read_nodes(&mut self) {
        self.nodes = self.api_host().and_then(|host| host.probe.nodes());
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.as_ref()?.iter().find(|node| node.name == name)
    }

    pub fn members(&self) -> Option<Vec<Member>> {
        self.staying().find_map(|host| host.probe.members())
    }

    pub fn has_etcd_data(&self) -> bool {
        self.controllers().any(|host| host.probe.has("etcd-data"))
    }

    /// The running cluster's ClusterConfiguration: its own copy, or else a controller's.
    pub fn live_configuration(&self) -> Value {
        let joined = || self.controllers().filter(|host| host.probe.joined());
        let stored = joined().find_map(|host| host.probe.stored_configuration());
        let recorded = || {
            joined()
                .next()
                .map(|host| host.probe.recorded("ClusterConfiguration"))
        };
        stored
            .or_else(recorded)
            .or_else(|| Some(self.backup.as_ref()?.configuration()))
            .unwrap_or_default()
    }

    pub fn live_version(&self) -> Option<Version> {
        self.controllers()
            .filter_map(|host| host.probe.control_plane_version())
            .min()
    }

    /// The control plane's version.
    pub fn version(&self) -> Version {
        let first = &self.hosts[0];
        let asked = || first.settings.kubernetes_version.or(first.asked_version());
        let restored = self.backup.as_ref().and_then(|backup| backup.version());
        self.live_version()
            .or_else(asked)
            .or(restored)
            .or(first.probe.node_version())
            .unwrap_or(version::KUBERNETES)
    }

    /// The version of a controller's static pods once this run is done with it.
    pub fn plane_version(&self, host: &Host) -> Version {
        let asked = host.settings.kubernetes_version.or(host.asked_version());
        let upgraded = asked.filter(|_| self.purpose == Purpose::Upgrade && host.chosen);
        upgraded
            .or(host.probe.control_plane_version())
            .unwrap_or_else(|| self.version())
    }

    /// The version of a host's packages.
    pub fn version_for(&self, host: &Host) -> Version {
        host.asked_version()
            .or(host.probe.node_version().filter(|_| host.probe.joined()))
            .unwrap_or_else(|| self.version())
    }

    pub fn endpoint_kind(&self) -> EndpointKind {
        let settings = self.settings();
        settings
            .api_endpoint
            .unwrap_or(match (settings.virtual_ip, &settings.controller_address) {
                (Some(_), _) => EndpointKind::VirtualIp,
                (None, Some(_)) => EndpointKind::External,
                (None, None) => EndpointKind::LocalProxy,
            })
    }

    /// Where nodes find the API.
    pub fn endpoint(&self) -> Endpoint {
        let settings = self.settings();
        match (
            self.endpoint_kind(),
            &settings.controller_address,
            settings.virtual_ip,
        ) {
            (EndpointKind::External | EndpointKind::VirtualIp, Some(given), _) => given.clone(),
            (EndpointKind::VirtualIp, None, Some(address)) => Endpoint {
                host: address.to_string(),
                port: settings.api_proxy_port,
            },
            _ => Endpoint {
                host: "127.0.0.1".into(),
                port: settings.api_proxy_port,
            },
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
        let registered = self
            .nodes
            .iter()
            .flatten()
            .filter(|node| node.controller)
            .filter_map(|node| node.addresses.first().copied());
        let own = self
            .controllers()
            .filter(|host| host.chosen || host.probe.joined() || !self.exists());
        own.map(|host| host.address)
            .chain(registered)
            .filter(|it| !self.is_leaving(*it))
            .collect()
    }

    /// The etcd members that API servers use once this run is done.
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
        let own = self
            .controllers()
            .filter(|host| host.chosen || host.probe.has("etcd-data"))
            .map(Host::etcd_address);
        let voters = self.members().map(|members| {
            members
                .iter()
                .filter(|it| !it.learner)
                .map(|it| it.address)
                .collect::<Vec<_>>()
        });
        // An etcd that does not answer has lost no members.
        let remembered = || {
            let live = self.live_configuration();
            live.get("etcd")
                .get("external")
                .get("endpoints")
                .items()
                .iter()
                .filter_map(|url| super::probe::address_in(url.as_str()?))
                .collect()
        };
        own.chain(voters.unwrap_or_else(remembered))
            .filter(|it| !self.is_leaving(*it))
            .collect()
    }

    /// A running cluster keeps its range.
    pub fn pod_ranges(&self) -> Ranges {
        // A provider's own range is wide, and offices use it too. It is only a guess at what a cluster that cannot be asked has.
        let is_new = !self.is_remote()
            && self
                .hosts
                .iter()
                .all(|host| !host.probe.has("kubelet.conf"));
        let usual = if is_new {
            POD_RANGE
        } else {
            usual_pod_range(self.settings().cni_provider)
        };
        self.settings().cni_pod_cidr.clone().unwrap_or_else(|| {
            let live = self.live_configuration();
            Ranges::try_from(
                live.get("networking")
                    .get("podSubnet")
                    .as_str()
                    .unwrap_or(usual)
                    .to_owned(),
            )
            .unwrap_or(Ranges(Vec::new()))
        })
    }

    pub fn skips_phase(&self, phase: &str) -> bool {
        self.skipped_phases().iter().any(|skipped| {
            skipped == phase
                || phase
                    .strip_prefix(skipped.as_str())
                    .is_some_and(|rest| rest.starts_with('/'))
        })
    }

    pub fn skipped_phases(&self) -> Vec<String> {
        self.settings()
            .skip_phases
            .iter()
            .flat_map(|phases| phases.split([',', ' ']))
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect()
    }
}

pub fn usual_pod_range(provider: Option<Network>) -> &'static str {
    match provider {
        Some(Network::Calico | Network::Tigera) => "192.168.0.0/16",
        Some(Network::Weave) => "10.32.0.0/12",
        _ => POD_RANGE,
    }
}
