//! A cluster as its hosts described it at one moment. A newer answer makes a new survey.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::etcd::ListedMember;
use super::host::Host;
use super::members::{Unreachable, failures_of_targets};
use super::node::Node;
use super::probe::Probe;
use super::records::Records;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::modules::kubernetes::bundle::{self, Bundle};
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::problems::together;

#[derive(Clone, Default)]
pub struct Survey {
    /// Controllers first, each role in the inventory's order. Never empty.
    pub hosts: Vec<Host>,
    pub unreachable: Vec<Unreachable>,
    /// The cluster-wide settings on which the hosts disagree.
    pub conflicts: Vec<Error>,
    /// From the first controller whose API server answered.
    pub nodes: Option<Arc<[Node]>>,
    pub bundle: Option<Arc<bundle::Named>>,
    /// The addresses of the hosts that a removal takes out. Their answers no longer count.
    leaving: Vec<IpAddr>,
}

impl Survey {
    pub fn new(hosts: Vec<Host>, unreachable: Vec<Unreachable>, conflicts: Vec<Error>) -> Survey {
        Survey {
            hosts,
            unreachable,
            conflicts,
            ..Survey::default()
        }
        .with_probes(&HashMap::new())
    }

    /// The same cluster, with newer answers from the targets of these names.
    pub fn with_probes(mut self, probes: &HashMap<String, Arc<Probe>>) -> Survey {
        for host in &mut self.hosts {
            if let Some(probe) = probes.get(&host.target.name) {
                host.probe = probe.clone();
            }
        }
        self.nodes = self.api_host().and_then(|host| host.probe.nodes.clone());
        self
    }

    /// The same cluster, for a job that works on other hosts than those which the user named.
    pub fn with_targets(mut self, is_target: impl Fn(&Host) -> bool) -> Survey {
        for host in &mut self.hosts {
            host.is_target = is_target(host);
        }
        self
    }

    pub fn with_leaving(self, leaving: Vec<IpAddr>) -> Survey {
        Survey { leaving, ..self }
    }

    /// The first host, whose cluster-wide settings are the same as every other's.
    pub fn first(&self) -> &Host {
        &self.hosts[0]
    }

    pub fn settings(&self) -> &Settings {
        &self.first().settings
    }

    /// The bundle that the data names, if it names one.
    pub fn bundle(&self) -> Result<Option<&Bundle>> {
        self.bundle.as_deref().map(bundle::Named::get).transpose()
    }

    pub fn is_removal(&self) -> bool {
        !self.leaving.is_empty()
    }

    pub fn name(&self) -> &str {
        &self.settings().kubernetes_cluster_name
    }

    pub fn host(&self, target: &Target) -> Option<&Host> {
        self.hosts.iter().find(|host| host.target == *target)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.is_target)
    }

    /// The targets, less the nodes of a foreign cluster that keelbolt did not add.
    pub fn targets_to_set_up(&self) -> impl Iterator<Item = &Host> {
        let is_foreign = self.is_foreign();
        self.targets()
            .filter(move |host| !(is_foreign && host.is_foreign()))
    }

    pub fn controllers(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().take_while(|host| host.is_controller())
    }

    pub fn target_controllers(&self) -> impl Iterator<Item = &Host> {
        self.controllers().filter(|host| host.is_target)
    }

    pub fn joined_controllers(&self) -> impl Iterator<Item = &Host> {
        self.controllers().filter(|host| host.joined())
    }

    pub fn staying_controllers(&self) -> impl Iterator<Item = &Host> {
        self.controllers()
            .filter(|host| !self.is_leaving(host.address))
    }

    pub fn unreachable_controllers(&self) -> impl Iterator<Item = &Unreachable> {
        self.unreachable.iter().filter(|host| host.is_controller)
    }

    pub fn unreachable_targets(&self) -> impl Iterator<Item = &Unreachable> {
        self.unreachable.iter().filter(|host| host.is_target)
    }

    pub fn every_controller_answered(&self) -> bool {
        self.unreachable_controllers().next().is_none()
    }

    /// Why each target that could not be asked could not.
    pub fn failures(&self) -> Vec<Error> {
        together(failures_of_targets(&self.unreachable))
    }

    pub fn is_leaving(&self, address: IpAddr) -> bool {
        self.leaving.contains(&address)
    }

    /// Whether something other than keelbolt built the cluster.
    pub fn is_foreign(&self) -> bool {
        self.controllers().any(Host::is_foreign)
    }

    /// Whether any controller says that the cluster has been founded.
    pub fn exists(&self) -> bool {
        self.controllers().any(Host::joined)
    }

    /// Whether the inventory holds none of the cluster's controllers, so that it only adds workers.
    pub fn is_remote(&self) -> bool {
        self.controllers().next().is_none() && self.every_controller_answered()
    }

    /// The first controller on which kubectl works.
    pub fn api_host(&self) -> Option<&Host> {
        self.staying_controllers().find(|host| {
            host.joined() && host.probe.nodes.is_some() && host.probe.records.is_some()
        })
    }

    pub fn require_api_host(&self) -> Result<&Host> {
        self.api_host().ok_or_else(|| self.no_api())
    }

    /// Why there is no [`Survey::api_host`].
    pub fn no_api(&self) -> Error {
        let name = self.name();
        if !self.exists() {
            return Error::new(
                "kubernetes/no-cluster",
                format!("the cluster '{name}' has not been founded"),
            )
            .hint("run the plan kubernetes::controller first");
        }
        let asked = list(self.joined_controllers().map(|host| &host.target));
        Error::new(
            "kubernetes/no-api",
            format!("no API server of the cluster '{name}' answers, on {asked}"),
        )
        .hint("`journalctl -u kubelet -u etcd` on a controller says why")
    }

    /// Empty while no API server answers.
    pub fn known_nodes(&self) -> &[Node] {
        self.nodes.as_deref().unwrap_or_default()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.known_nodes().iter().find(|node| node.name == name)
    }

    /// The Node of a host that cannot be asked: the one at its address, or else the one with its
    /// name, or else the one with its short name.
    pub fn node_of_unreachable(&self, target: &Target) -> Option<&Node> {
        let is_unclaimed = |node: &&Node| self.hosts.iter().all(|host| host.name != node.name);
        let nodes = || self.known_nodes().iter().filter(is_unclaimed);
        let names = [
            target.name.to_lowercase(),
            target.option("host").to_string().to_lowercase(),
        ];
        let by_name = nodes().find(|node| names.contains(&node.name));
        match inventory_address(target) {
            Some(address) => nodes()
                .find(|node| node.addresses.contains(&address))
                .or(by_name),
            None => {
                let has_short_name = |node: &&Node| {
                    names
                        .iter()
                        .any(|name| name.split('.').next() == Some(&node.name))
                };
                by_name.or_else(|| nodes().find(has_short_name))
            }
        }
    }

    /// Empty while no API server answers.
    pub fn records(&self) -> &Records {
        self.api_host()
            .and_then(|host| host.probe.records.as_ref())
            .unwrap_or(Records::NONE)
    }

    /// Nothing if no member answered.
    pub fn etcd_members(&self) -> Option<&[ListedMember]> {
        self.staying_controllers()
            .find_map(|host| host.probe.etcd.members.as_deref())
    }

    pub fn is_etcd_learner(&self, address: IpAddr) -> bool {
        let members = self.etcd_members().unwrap_or_default();
        members
            .iter()
            .any(|member| member.learner && member.address == Some(address))
    }

    pub fn has_etcd_data(&self) -> bool {
        self.controllers().any(|host| host.probe.etcd.has_data)
    }

    /// The certificate of the cluster's CA, as its controllers have it.
    pub fn running_authority(&self) -> Option<&str> {
        self.controllers()
            .find_map(|host| host.probe.pki.authority())
    }

    /// The oldest version that any API server has.
    pub fn running_version(&self) -> Option<Version> {
        self.controllers()
            .filter_map(|host| host.probe.control_plane_version())
            .min()
    }

    /// The ClusterConfiguration that the cluster stores, or else a controller's own copy. Nothing
    /// if no controller has joined.
    pub fn running_configuration(&self) -> Option<&Value> {
        let stored = self
            .joined_controllers()
            .find_map(|host| host.probe.stored_configuration.as_ref());
        let first = self.joined_controllers().next()?;
        Some(stored.unwrap_or(first.probe.recorded("ClusterConfiguration")))
    }
}

/// The target's host in the inventory, if that is an address.
pub fn inventory_address(target: &Target) -> Option<IpAddr> {
    target.option("host").as_str()?.parse().ok()
}
