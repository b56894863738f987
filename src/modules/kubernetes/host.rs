//! One host: its role, its settings, what it has, and what follows from those.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::probe::{Probe, address_in};
use super::role::Role;
use super::settings::kinds::{Name, Runtime};
use super::settings::{Raw, Settings};
use super::version::Version;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::project::Project;
use crate::modules::support::platform;
use crate::modules::support::settings::text::remember_password;

#[derive(Clone)]
pub struct Host {
    pub target: Target,
    pub role: Role,
    /// Whether it is one of the run's targets, and not only another controller of their cluster.
    pub chosen: bool,
    pub raw: Raw,
    pub settings: Settings,
    pub facts: Value,
    pub probe: Probe,
    /// The node's name.
    pub name: String,
    pub address: IpAddr,
    /// The text of each project file that a setting names.
    pub files: HashMap<String, String>,
}

impl Host {
    /// A host that has joined keeps its name and address unless the data says otherwise.
    pub fn new(
        target: Target,
        role: Role,
        raw: Raw,
        facts: Value,
        probe: Probe,
        project: &Project,
    ) -> Result<Host> {
        let settings = raw.typed()?;
        let recorded = if probe.joined() {
            probe.recorded("InitConfiguration")
        } else {
            Value::Null
        };
        let kept = recorded
            .get("nodeRegistration")
            .get("name")
            .as_str()
            .map(str::to_owned);
        let name = match (
            &settings.node_label,
            kept.or_else(|| probe.node_name().filter(|_| probe.joined())),
        ) {
            (Some(name), _) => name.to_string(),
            (None, Some(kept)) => kept,
            (None, None) => {
                let unfit = |why| {
                    Error::new(
                        super::UNFIT,
                        format!("its host name cannot name a node: {why}"),
                    )
                    .hint("set kubernetes::node_label")
                };
                Name::try_from(facts.get("networking").get("hostname").to_string())
                    .map_err(unfit)?
                    .0
            }
        };
        let is_own = |address: &IpAddr| {
            !address.is_loopback() && probe.addresses().any(|(_, own)| own.addr() == *address)
        };
        let address = (settings.kube_api_advertise_address)
            .or(platform::address(
                recorded.get("localAPIEndpoint").get("advertiseAddress"),
            ))
            .or(probe.api_socket().map(|socket| socket.ip()))
            .or(platform::address(&target.option("host")).filter(is_own))
            .or(platform::default_address(&facts));
        let address = address.ok_or_else(|| {
            Error::new(super::UNFIT, "it has no address")
                .hint("set kubernetes::kube_api_advertise_address")
        })?;
        let files = project_files(&raw, &settings, project)?;
        Ok(Host {
            target,
            role,
            chosen: true,
            raw,
            settings,
            facts,
            probe,
            name,
            address,
            files,
        })
    }

    pub fn is_controller(&self) -> bool {
        self.role == Role::Controller
    }

    /// Whether it is a node that something else set up.
    pub fn is_foreign(&self) -> bool {
        self.probe.has("stacked")
            || self.probe.has("unmanaged")
            || (self.probe.joined() && !self.probe.has("config"))
    }

    pub fn family(&self) -> &str {
        platform::family(&self.facts)
    }

    pub fn is_debian(&self) -> bool {
        platform::is_debian(&self.facts)
    }

    pub fn architecture(&self) -> Option<&'static str> {
        platform::architecture(&self.facts)
    }

    /// The interface that has the node's address, and its subnet.
    pub fn link(&self) -> Option<(&str, IpNet)> {
        self.probe
            .addresses()
            .find(|(_, own)| own.addr() == self.address)
            .map(|(name, own)| (name, own.trunc()))
    }

    pub fn etcd_address(&self) -> IpAddr {
        self.settings
            .etcd_ip
            .or(self.recorded_etcd_address())
            .unwrap_or(self.address)
    }

    pub fn recorded_etcd_address(&self) -> Option<IpAddr> {
        address_in(
            self.probe
                .etcd_variable("etcd.env", "ETCD_ADVERTISE_CLIENT_URLS")
                .filter(|_| self.probe.has("etcd-data"))?,
        )
    }

    pub fn etcd_name(&self) -> String {
        let recorded = self
            .probe
            .etcd_variable("etcd.env", "ETCD_NAME")
            .filter(|_| self.probe.has("etcd-data"));
        let founders = self
            .settings
            .etcd_initial_cluster
            .iter()
            .flat_map(|members| &members.0);
        let listed = founders
            .into_iter()
            .find(|(_, address)| *address == self.etcd_address())
            .map(|(name, _)| name.as_str());
        self.settings
            .etcd_hostname
            .as_deref()
            .or(recorded)
            .or(listed)
            .unwrap_or(&self.name)
            .to_owned()
    }

    /// This controller's own API server; nothing on a worker.
    pub fn server(&self) -> Option<String> {
        let port = self
            .probe
            .api_socket()
            .map_or(self.settings.kube_api_bind_port, |socket| socket.port());
        self.is_controller()
            .then(|| super::https(self.address, port))
    }

    pub fn cri_socket(&self) -> String {
        match self.settings.container_runtime {
            Runtime::Containerd => format!("unix://{}", self.settings.containerd_socket),
            Runtime::Docker => "unix:///run/cri-dockerd.sock".into(),
        }
    }

    pub fn waives(&self, check: &str) -> bool {
        self.settings
            .ignore_preflight_errors
            .iter()
            .any(|waived| waived.eq_ignore_ascii_case(check) || waived.eq_ignore_ascii_case("all"))
    }

    /// The setting that decides `asked_version`.
    pub fn version_setting(&self) -> &'static str {
        if self.settings.kubernetes_package_version.is_some() {
            "kubernetes_package_version"
        } else {
            "kubernetes_version"
        }
    }

    /// Whether a member of etcd runs here, as a service of ours or as a pod of kubeadm's.
    pub fn runs_etcd(&self) -> bool {
        self.probe.has("etcd.env") || self.probe.has("stacked")
    }

    /// The version that the data asks of this host's packages, if it asks.
    pub fn asked_version(&self) -> Option<Version> {
        self.settings
            .kubernetes_package_version
            .as_deref()
            .and_then(Version::find)
            .or(self.settings.kubernetes_version)
    }
}

pub fn is_url(source: &str) -> bool {
    source.contains("://") && !source.starts_with("puppet:")
}

fn project_files(
    raw: &Raw,
    settings: &Settings,
    project: &Project,
) -> Result<HashMap<String, String>> {
    let mut named = vec![(
        "containerd_config_source",
        settings.containerd_config_source.as_ref(),
    )];
    let manifests = [
        ("cni_network_provider", &settings.cni_network_provider),
        ("cni_network_preinstall", &settings.cni_network_preinstall),
        ("cni_rbac_binding", &settings.cni_rbac_binding),
        (
            "kubernetes_dashboard_url",
            &settings.kubernetes_dashboard_url,
        ),
        ("metrics_server_url", &settings.metrics_server_url),
    ];
    manifests
        .iter()
        .filter_map(|(_, source)| source.as_deref())
        .for_each(remember_password);
    named.extend(
        manifests.map(|(name, source)| (name, source.as_ref().filter(|source| !is_url(source)))),
    );
    named.extend(
        settings
            .control_plane_files
            .values()
            .map(|source| ("control_plane_files", Some(source.as_ref()))),
    );
    let (mut files, mut problems) = (HashMap::new(), Vec::new());
    for (name, source) in named
        .into_iter()
        .filter_map(|(name, source)| Some((name, source?)))
    {
        match project
            .find_file(
                source.trim_start_matches("puppet:///modules/"),
                &project.root,
            )
            .and_then(|file| file.text())
        {
            Ok(text) => drop(files.insert(source.clone(), text.replace("\r\n", "\n"))),
            Err(error) if name == "cni_network_provider" && !source.contains(['/', '.']) => {
                problems.push(raw.problem(name, error).hint(
                    "it takes a manifest; a provider's name goes in kubernetes::cni_provider",
                ));
            }
            Err(error) => problems.push(raw.problem(name, error)),
        }
    }
    Error::all(problems).map(|()| files)
}
