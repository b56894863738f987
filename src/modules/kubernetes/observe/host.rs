//! One host: its role, its settings, what it has, and what follows from those.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::members::Member;
use super::network::{Link, https};
use super::probe::Probe;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::project::Project;
use crate::modules::kubernetes::errors::unfit;
use crate::modules::kubernetes::role::Role;
use crate::modules::kubernetes::settings::kinds::{Method, Name, Runtime};
use crate::modules::kubernetes::settings::{Raw, Settings};
use crate::modules::kubernetes::version::Version;
use crate::modules::support::platform;
use crate::modules::support::settings::text::remember_password;

#[derive(Clone)]
pub struct Host {
    pub target: Target,
    pub role: Role,
    /// Whether the job works on this host, and does not only need to know of it.
    pub is_target: bool,
    /// Whether the job makes it one of keelbolt's own nodes, and so treats it as one.
    pub is_adopted: bool,
    pub raw: Arc<Raw>,
    pub settings: Arc<Settings>,
    pub facts: Arc<Value>,
    pub probe: Arc<Probe>,
    /// The node's name.
    pub name: String,
    pub address: IpAddr,
    /// The text of each project file that a setting names.
    pub files: Arc<HashMap<String, String>>,
}

/// A host that has joined keeps its name unless the data says otherwise.
fn node_name(settings: &Settings, facts: &Value, probe: &Probe) -> Result<String> {
    if let Some(name) = &settings.node_label {
        return Ok(name.to_string());
    }
    if probe.joined() {
        let recorded = probe
            .recorded("InitConfiguration")
            .get("nodeRegistration")
            .get("name");
        if let Some(name) = recorded.as_str().or(probe.kubelet_node_name.as_deref()) {
            return Ok(name.to_owned());
        }
    }
    match Name::try_from(facts.get("networking").get("hostname").to_string()) {
        Ok(name) => Ok(name.0),
        Err(why) => Err(unfit(format!("its host name cannot name a node: {why}"))
            .hint("set kubernetes::node_label")),
    }
}

/// The address with which keelbolt last set up the node.
fn joined_address(probe: &Probe) -> Option<IpAddr> {
    let endpoint = probe.recorded("InitConfiguration").get("localAPIEndpoint");
    platform::address(endpoint.get("advertiseAddress")).filter(|_| probe.joined())
}

/// The inventory's address may be one that is translated on the way to the host.
fn own_inventory_address(target: &Target, probe: &Probe) -> Option<IpAddr> {
    platform::address(&target.option("host"))
        .filter(|address| !address.is_loopback() && probe.network.has_address(*address))
}

/// A host that has joined keeps its address unless the data says otherwise.
fn node_address(
    target: &Target,
    settings: &Settings,
    facts: &Value,
    probe: &Probe,
) -> Result<IpAddr> {
    settings
        .kube_api_advertise_address
        .or(joined_address(probe))
        .or(probe.api_socket().map(|socket| socket.ip()))
        .or(own_inventory_address(target, probe))
        .or(platform::default_address(facts))
        .ok_or_else(|| {
            unfit("it has no address").hint("set kubernetes::kube_api_advertise_address")
        })
}

impl Host {
    pub fn new(member: Member, probe: Probe, project: &Project) -> Result<Host> {
        let Member {
            target,
            role,
            is_target,
            raw,
            facts,
        } = member;
        let settings = raw.typed()?;
        Ok(Host {
            name: node_name(&settings, &facts, &probe)?,
            address: node_address(&target, &settings, &facts, &probe)?,
            files: Arc::new(project_files(&raw, &settings, project)?),
            target,
            role,
            is_target,
            is_adopted: false,
            raw: Arc::new(raw),
            settings: Arc::new(settings),
            facts: Arc::new(facts),
            probe: Arc::new(probe),
        })
    }

    /// The same host, with the settings that `edit` sets.
    pub fn with_settings(&self, edit: impl FnOnce(&mut Raw)) -> Result<Host> {
        let mut raw = Raw::clone(&self.raw);
        edit(&mut raw);
        Ok(Host {
            settings: Arc::new(raw.typed()?),
            raw: Arc::new(raw),
            ..self.clone()
        })
    }

    /// The same host, with this version of Kubernetes in the place of its data's.
    pub fn at_version(&self, version: Version) -> Result<Host> {
        self.with_settings(|raw| {
            raw.set("kubernetes_version", version.to_string().into(), None);
            raw.set("kubernetes_package_version", Value::Null, None);
        })
    }

    pub fn is_controller(&self) -> bool {
        self.role == Role::Controller
    }

    pub fn joined(&self) -> bool {
        self.probe.joined()
    }

    /// Whether it is a node that something other than keelbolt set up.
    pub fn is_foreign(&self) -> bool {
        let probe = &self.probe;
        let has_signs = probe.etcd.is_static_pod
            || probe.is_unmanaged
            || (probe.joined() && !probe.has_kubeadm_config);
        has_signs && !self.is_adopted
    }

    /// The host's own checkpoint of the upgrade that wrote `other`.
    pub fn checkpoint_of(&self, other: &Checkpoint) -> Option<&Checkpoint> {
        let own = self.probe.checkpoint.as_ref();
        own.filter(|own| own.goal == other.goal)
    }

    pub fn is_debian(&self) -> bool {
        platform::is_debian(&self.facts)
    }

    pub fn architecture(&self) -> Option<&'static str> {
        platform::architecture(&self.facts)
    }

    pub fn joined_address(&self) -> Option<IpAddr> {
        joined_address(&self.probe)
    }

    /// The address that the data and the inventory give the node now. If they give none, the node
    /// keeps its own for as long as the host has that.
    pub fn intended_address(&self) -> IpAddr {
        self.settings
            .kube_api_advertise_address
            .or(own_inventory_address(&self.target, &self.probe))
            .or(self.link().map(|_| self.address))
            .or(platform::default_address(&self.facts))
            .unwrap_or(self.address)
    }

    /// Whether it joined with an address that none of its interfaces has now.
    pub fn has_lost_its_address(&self) -> bool {
        // A host without the program `ip` lists no links at all.
        self.joined() && !self.probe.network.links.is_empty() && self.link().is_none()
    }

    /// The link that has the node's address.
    pub fn link(&self) -> Option<&Link> {
        self.probe.network.link_with(self.address)
    }

    /// For dual stack, the address of the other family on the interface that has the node's.
    pub fn second_address(&self) -> Option<IpAddr> {
        let interface = &self.link()?.interface;
        let mut links = self.probe.network.links.iter();
        let second = links.find(|link| {
            let address = link.address.addr();
            link.interface == *interface
                && link.is_lasting
                && address.is_ipv4() != self.address.is_ipv4()
                && Some(address) != self.settings.virtual_ip
        })?;
        Some(second.address.addr())
    }

    /// Whether the host runs a firewall in which keelbolt opens the cluster's ports.
    pub fn has_managed_firewall(&self) -> bool {
        self.settings.manage_firewall && self.probe.firewall.is_some() && !self.is_foreign()
    }

    pub fn has_kubelet_flag(&self, name: &str) -> bool {
        let mut flags = self.settings.kubelet_extra_arguments.iter();
        flags.any(|flag| flag.name == name)
    }

    pub fn etcd_address(&self) -> IpAddr {
        self.settings
            .etcd_ip
            .or(self.running_etcd_address())
            .unwrap_or(self.address)
    }

    pub fn running_etcd_address(&self) -> Option<IpAddr> {
        self.probe.etcd.service_with_data()?.address
    }

    pub fn etcd_name(&self) -> String {
        let running = self
            .probe
            .etcd
            .service_with_data()
            .and_then(|service| service.name.as_deref());
        let mut founders = self
            .settings
            .etcd_initial_cluster
            .iter()
            .flat_map(|members| &members.0);
        let listed = founders
            .find(|(_, address)| *address == self.etcd_address())
            .map(|(name, _)| name.as_str());
        self.settings
            .etcd_hostname
            .as_deref()
            .or(running)
            .or(listed)
            .unwrap_or(&self.name)
            .to_owned()
    }

    /// The URL of this controller's own API server. Nothing on a worker.
    pub fn api_url(&self) -> Option<String> {
        if !self.is_controller() {
            return None;
        }
        let running_port = self.probe.api_socket().map(|socket| socket.port());
        Some(https(
            self.address,
            running_port.unwrap_or(self.settings.kube_api_bind_port),
        ))
    }

    pub fn cri_socket(&self) -> String {
        match self.settings.container_runtime {
            Runtime::Containerd => format!("unix://{}", self.settings.containerd_socket),
            Runtime::Docker => "unix:///run/cri-dockerd.sock".into(),
        }
    }

    /// Whether `kubernetes::ignore_preflight_errors` waives this check.
    pub fn waives(&self, check: &str) -> bool {
        let mut waived = self.settings.ignore_preflight_errors.iter();
        waived.any(|name| name.eq_ignore_ascii_case(check) || name.eq_ignore_ascii_case("all"))
    }

    /// The version that the data asks of this host's packages, if it asks for one.
    pub fn asked_version(&self) -> Option<Version> {
        let package = self.settings.kubernetes_package_version.as_deref();
        package
            .and_then(Version::find)
            .or(self.settings.kubernetes_version)
    }

    /// The setting that decides [`Host::asked_version`].
    pub fn version_setting(&self) -> &'static str {
        match self.settings.kubernetes_package_version {
            Some(_) => "kubernetes_package_version",
            None => "kubernetes_version",
        }
    }

    /// The version that the data asks of etcd, as a version or in the name of a file.
    pub fn asked_etcd_version(&self) -> Option<Version> {
        let settings = &self.settings;
        if settings.etcd_version.is_some() || settings.etcd_install_method == Method::Package {
            return settings.etcd_version;
        }
        Version::in_url(
            settings
                .etcd_source
                .as_deref()
                .or(settings.etcd_archive.as_deref())?,
        )
    }
}

/// Whether a manifest's or a chart's source is a URL, and not a file of the project.
pub fn is_url(source: &str) -> bool {
    source.contains("://") && !source.starts_with("puppet:")
}

/// Each file of the project that the settings name, with the setting that names it.
fn named_files(settings: &Settings) -> Vec<(&'static str, &String)> {
    let mut named = Vec::new();
    if let Some(source) = &settings.containerd_config_source {
        named.push(("containerd_config_source", source));
    }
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
    for (setting, source) in manifests {
        let Some(source) = source else { continue };
        remember_password(source);
        if !is_url(source) {
            named.push((setting, source));
        }
    }
    for source in settings.control_plane_files.values() {
        named.push(("control_plane_files", source.as_ref()));
    }
    named
}

fn project_files(
    raw: &Raw,
    settings: &Settings,
    project: &Project,
) -> Result<HashMap<String, String>> {
    let mut files = HashMap::new();
    let mut problems = Vec::new();
    for (setting, source) in named_files(settings) {
        let path = source.trim_start_matches("puppet:///modules/");
        match project
            .find_file(path, &project.root)
            .and_then(|file| file.text())
        {
            Ok(text) => {
                files.insert(source.clone(), text.replace("\r\n", "\n"));
            }
            Err(error) if setting == "cni_network_provider" && !source.contains(['/', '.']) => {
                let hint =
                    "it takes a manifest; a provider's name goes in kubernetes::cni_provider";
                problems.push(raw.problem(setting, error).hint(hint));
            }
            Err(error) => problems.push(raw.problem(setting, error)),
        }
    }
    Error::all(problems)?;
    Ok(files)
}
