//! The kernel settings, files and services that make a host ready for kubeadm.

use serde::Serialize;

use super::desired::Desired;
use super::input::{Files, Local, environment_line, no_proxy};
use super::slots::{LEAVES, SHARED};
use super::system::SystemSettings;
use super::{containerd, endpoint, firewall, kubeadm, runtime, scheduled};
use crate::base::error::Result;
use crate::engine::transport::quote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::Runtime;
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::{File, Firewall};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ConfigInput {
    #[serde(flatten)]
    local: Local,
    #[serde(flatten)]
    firewall: Firewall,
    /// Whether the task only opens the firewall's rules, on a host that is no target.
    admit_only: bool,
    files: Files,
    services: Vec<runtime::Service>,
    timers: Vec<String>,
    /// Whether only root may read the kubelet's unit and its drop-ins.
    private_kubelet: bool,
    /// The release of containerd for which its configuration is written.
    containerd_version: Option<String>,
    #[serde(flatten)]
    system: SystemSettings,
    joined: bool,
}

impl TaskInput for ConfigInput {
    const TASK: &str = "kubernetes::config";
}

pub fn input(cluster: &Desired, host: &Host) -> Result<ConfigInput> {
    let settings = &host.settings;
    let system = SystemSettings::of(cluster, host);
    let mut files = system.files(host);
    files.extend(certificate_files(cluster, host));
    files.push(kubeadm_file(cluster, host));
    files.push(kubelet_flags_file(cluster, host));
    if settings.container_runtime_use_proxy {
        files.extend(proxy_drop_in(cluster, host, runtime::pulling_service(host)));
    }
    if settings.kubelet_use_proxy {
        files.extend(proxy_drop_in(cluster, host, "kubelet"));
    }

    let mut services = Vec::new();
    for daemons in [
        runtime::daemons(cluster, host)?,
        endpoint::daemons(cluster, host)?,
    ] {
        files.extend(daemons.files);
        services.extend(daemons.services);
    }
    let upkeep = scheduled::certificate_upkeep(cluster, host)?;
    files.extend(upkeep.files);
    files.extend(site_files(host, &files)?);
    let private_kubelet = cluster.safeguards(host).follows_cis;
    for file in &mut files {
        if private_kubelet && file.path.contains("/kubelet.service.d/") {
            file.mode = "600";
        }
    }
    Ok(ConfigInput {
        local: Local::of(host),
        firewall: firewall::rules(cluster, host),
        admit_only: false,
        files: files.into(),
        services,
        timers: upkeep.timers,
        private_kubelet,
        containerd_version: (settings.container_runtime == Runtime::Containerd)
            .then(|| containerd::oldest_reader(host).to_string()),
        system,
        joined: host.joined(),
    })
}

/// For a node that is no target, and only has to let new nodes through its firewall.
pub fn admission_input(cluster: &Desired, host: &Host) -> ConfigInput {
    ConfigInput {
        local: Local::of(host),
        firewall: firewall::rules_for_nodes(cluster, host),
        admit_only: true,
        files: Files::default(),
        services: Vec::new(),
        timers: Vec::new(),
        private_kubelet: false,
        containerd_version: None,
        system: SystemSettings::default(),
        joined: host.joined(),
    }
}

/// A controller's certificates and keys. None restarts anything: etcd reads its own at each
/// connection, and so does the API server its client's. A worker gets its CA from kubeadm.
fn certificate_files(cluster: &Desired, host: &Host) -> Vec<File> {
    let mut files = Vec::new();
    let Some(credentials) = &cluster.credentials else {
        return files;
    };
    if !host.is_controller() || host.settings.delegated_pki {
        return files;
    }
    for (name, pair) in credentials.pairs_for(host) {
        for slot in SHARED
            .iter()
            .chain(&LEAVES)
            .filter(|slot| slot.file == name)
        {
            files.extend(slot.files(&pair).into_iter().map(File::kept));
        }
    }
    files
}

pub fn kubeadm_file(cluster: &Desired, host: &Host) -> File {
    let text = kubeadm::stored_config_file(cluster, host);
    File::new("/etc/kubernetes/config.yaml", text).private()
}

/// The files that the data spells out. None may take the place of one of keelbolt's `own`.
fn site_files(host: &Host, own: &[File]) -> Result<Vec<File>> {
    let mut lists = vec![("node_files", &host.settings.node_files)];
    if host.is_controller() {
        lists.push(("controller_files", &host.settings.controller_files));
    }
    let mut files: Vec<File> = Vec::new();
    for (setting, list) in lists {
        for (path, text) in list {
            if own.iter().chain(&files).any(|file| file.path == **path) {
                let why = format!("{path} comes from other settings already");
                return Err(host.raw.problem(setting, why));
            }
            // Hiera takes the last line break off a text that was encrypted.
            let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
            let mut file = File::new(path.to_string(), text).private();
            file.service = service_of_drop_in(path).map(str::to_owned);
            files.push(file);
        }
    }
    Ok(files)
}

fn service_of_drop_in(path: &str) -> Option<&str> {
    let (service, _) = path
        .strip_prefix("/etc/systemd/system/")?
        .split_once(".service.d/")?;
    ["kubelet", "containerd"]
        .contains(&service)
        .then_some(service)
}

/// The kubelet's flags go in its unit's environment file, where they can change long after the
/// join.
pub fn kubelet_flags_file(cluster: &Desired, host: &Host) -> File {
    let settings = &host.settings;
    let given = &settings.kubelet_extra_arguments;
    let mut addresses = host.address.to_string();
    if cluster.is_dual_stack()
        && let Some(second) = host.second_address()
    {
        addresses += &format!(",{second}");
    }
    // A kubelet that is not told its node's name takes the host's, which may change.
    let mut flags = vec![
        ("node-ip", addresses),
        ("hostname-override", host.name.clone()),
    ];
    if let Some(provider) = &settings.cloud_provider {
        flags.push(("cloud-provider", provider.to_string()));
    }
    flags.retain(|(name, _)| !host.has_kubelet_flag(name));
    flags.extend(
        given
            .iter()
            .map(|flag| (flag.name.as_str(), flag.value.clone())),
    );

    let mut words = Vec::new();
    for (name, value) in flags {
        let word = format!("--{name}={value}");
        let needs_quotes = value.contains([' ', '\'', '"', '\\']);
        words.push(if needs_quotes {
            quote::quote(&word)
        } else {
            word
        });
    }
    let text = environment_line("KUBELET_EXTRA_ARGS", &words.join(" "));
    File::new(settings.kubelet_flags_file.to_string(), text).restarts("kubelet")
}

/// Nothing if the host has no proxy.
fn proxy_drop_in(cluster: &Desired, host: &Host, service: &str) -> Option<File> {
    let direct = no_proxy(cluster, host)?;
    let variables = [
        ("HTTP_PROXY", host.settings.http_proxy.as_deref()),
        ("HTTPS_PROXY", host.settings.https_proxy.as_deref()),
        ("NO_PROXY", Some(&direct)),
    ];
    let mut text = String::from("[Service]\n");
    for (name, value) in variables {
        if let Some(value) = value {
            text += &format!("Environment=\"{name}={}\"\n", value.replace('%', "%%"));
        }
    }
    let has_login = text.contains('@');
    let path = format!("/etc/systemd/system/{service}.service.d/keelbolt-proxy.conf");
    let file = File::new(path, text).restarts(service);
    Some(if has_login { file.secret() } else { file })
}
