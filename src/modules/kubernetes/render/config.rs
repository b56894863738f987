//! The kernel settings, files and services that make a host ready for kubeadm.

use serde::Serialize;

use super::desired::Desired;
use super::input::{Files, Local, environment_line, no_proxy};
use super::{endpoint, firewall, kubeadm, runtime};
use crate::base::error::Result;
use crate::engine::transport::quote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::pki::files_of;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::settings::kinds::{ProxyMode, Selinux};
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
    modules: Vec<&'static str>,
    sysctls: Vec<&'static str>,
    disable_swap: bool,
    relax_selinux: bool,
    joined: bool,
}

impl TaskInput for ConfigInput {
    const TASK: &str = "kubernetes::config";
}

pub fn input(cluster: &Desired, host: &Host) -> Result<ConfigInput> {
    let settings = &host.settings;
    let modules = kernel_modules(settings);
    let sysctls = sysctls(cluster, settings);

    let mut files = Vec::new();
    if !modules.is_empty() {
        let text: String = modules.iter().map(|name| format!("{name}\n")).collect();
        files.push(File::new("/etc/modules-load.d/kubernetes.conf", text));
    }
    if !sysctls.is_empty() {
        let text: String = sysctls.iter().map(|name| format!("{name} = 1\n")).collect();
        files.push(File::new("/etc/sysctl.d/99-zz-kubernetes.conf", text));
    }
    files.extend(certificate_files(cluster, host));
    files.push(
        File::new(
            "/etc/kubernetes/config.yaml",
            kubeadm::config_file(cluster, host, None),
        )
        .private(),
    );
    files.push(kubelet_flags_file(host));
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
    Ok(ConfigInput {
        local: Local::of(host),
        firewall: firewall::rules(cluster, host),
        admit_only: false,
        files: files.into(),
        services,
        modules,
        sysctls,
        disable_swap: settings.disable_swap,
        relax_selinux: !host.is_debian() && settings.selinux_mode == Selinux::Permissive,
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
        modules: Vec::new(),
        sysctls: Vec::new(),
        disable_swap: false,
        relax_selinux: false,
        joined: host.joined(),
    }
}

fn kernel_modules(settings: &Settings) -> Vec<&'static str> {
    if !settings.manage_kernel_modules {
        return Vec::new();
    }
    let mut modules = vec!["overlay", "br_netfilter"];
    if settings.proxy_mode == Some(ProxyMode::Ipvs) {
        modules.extend(["ip_vs", "ip_vs_rr", "nf_conntrack"]);
    }
    modules
}

/// The sysctls that must be 1.
fn sysctls(cluster: &Desired, settings: &Settings) -> Vec<&'static str> {
    if !settings.manage_sysctl_settings {
        return Vec::new();
    }
    let mut sysctls = vec![
        "net.ipv4.ip_forward",
        "net.bridge.bridge-nf-call-iptables",
        "net.bridge.bridge-nf-call-ip6tables",
    ];
    if cluster
        .pod_ranges()
        .0
        .iter()
        .any(|range| range.addr().is_ipv6())
    {
        sysctls.push("net.ipv6.conf.all.forwarding");
    }
    sysctls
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
        let [certificate, key] = files_of(name).map(|path| format!("/etc/kubernetes/{path}"));
        // The key goes first, because a certificate that is found without one stops the next run.
        if !pair.key.is_empty() {
            files.push(File::new(key, pair.key).kept().secret());
        }
        files.push(
            File::new(certificate, pair.certificate)
                .kept()
                .without_diff(),
        );
    }
    files
}

/// The kubelet's flags go in its unit's environment file, where they can change long after the
/// join.
fn kubelet_flags_file(host: &Host) -> File {
    let settings = &host.settings;
    let given = &settings.kubelet_extra_arguments;
    let mut flags = vec![("node-ip", host.address.to_string())];
    if let Some(provider) = &settings.cloud_provider {
        flags.push(("cloud-provider", provider.to_string()));
    }
    flags.retain(|(name, _)| given.iter().all(|flag| flag.name != *name));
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
