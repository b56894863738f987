//! The kernel settings, files and services that make a host ready for kubeadm.

use super::input::{self, File, variable};
use super::{Runner, endpoint, runtime};
use crate::base::error::Result;
use crate::base::value::{Map, With, map};
use crate::engine::task::TargetResult;
use crate::engine::transport::quote::quote;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::credentials::Slot;
use crate::modules::kubernetes::firewall::{self, admission};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::{ProxyMode, Selinux};

/// Some of the host's files, and the services that read them.
#[derive(Default)]
pub struct Part {
    pub files: Vec<File>,
    pub services: Vec<Map>,
}

/// `verb` applies a changed file; `check` is a command that must accept it first.
pub fn service(name: &str, verb: &str, check: &str) -> Map {
    map! { "name" => name, "verb" => verb, "check" => check }
}

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (live, new): (Vec<&Host>, Vec<&Host>) = runner
        .hosts()
        .into_iter()
        .partition(|host| host.probe.joined());
    let mut results = runner.together(&new, input);
    if results.iter().all(TargetResult::ok) {
        results.extend(admission::admit(runner, &new)?);
    }
    results.extend(runner.rolling(&live, input));
    Ok(results)
}

pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let settings = &host.settings;
    let mut modules = vec!["overlay", "br_netfilter"];
    modules.extend(
        ["ip_vs", "ip_vs_rr", "nf_conntrack"]
            .into_iter()
            .filter(|_| settings.proxy_mode == Some(ProxyMode::Ipvs)),
    );
    modules.retain(|_| settings.manage_kernel_modules);
    let mut sysctls = vec![
        "net.ipv4.ip_forward",
        "net.bridge.bridge-nf-call-iptables",
        "net.bridge.bridge-nf-call-ip6tables",
    ];
    sysctls.extend(
        cluster
            .pod_ranges()
            .0
            .iter()
            .any(|range| range.addr().is_ipv6())
            .then_some("net.ipv6.conf.all.forwarding"),
    );
    sysctls.retain(|_| settings.manage_sysctl_settings);

    let mut files = Vec::new();
    let lines = |items: &[&str], suffix: &str| {
        items
            .iter()
            .map(|item| format!("{item}{suffix}\n"))
            .collect::<String>()
    };
    files.extend(
        (!modules.is_empty())
            .then(|| File::new("/etc/modules-load.d/kubernetes.conf", lines(&modules, ""))),
    );
    files.extend((!sysctls.is_empty()).then(|| {
        File::new(
            "/etc/sysctl.d/99-zz-kubernetes.conf",
            lines(&sysctls, " = 1"),
        )
    }));
    files.extend(certificates(cluster, host));
    files.push(
        File::new(
            "/etc/kubernetes/config.yaml",
            cluster.kubeadm_file(host, None),
        )
        .private(),
    );
    files.push(
        File::new(
            settings.kubelet_flags_file.to_string(),
            variable("KUBELET_EXTRA_ARGS", &kubelet_flags(host)),
        )
        .of("kubelet"),
    );
    let proxied = [
        (settings.container_runtime_use_proxy, runtime::puller(host)),
        (settings.kubelet_use_proxy, "kubelet"),
    ];
    files.extend(
        proxied
            .into_iter()
            .filter(|(wanted, _)| *wanted)
            .filter_map(|(_, service)| proxy_drop_in(cluster, host, service)),
    );

    let mut services = Vec::new();
    for part in [
        runtime::part(cluster, host)?,
        endpoint::part(cluster, host)?,
    ] {
        files.extend(part.files);
        services.extend(part.services);
    }
    Ok(input::base(host)
        .with(firewall::input(cluster, host))
        .with(map! {
            "files" => files, "services" => services, "modules" => modules, "sysctls" => sysctls,
            "disable_swap" => settings.disable_swap, "joined" => host.probe.joined(),
            "relax_selinux" => !host.is_debian() && settings.selinux_mode == Selinux::Permissive,
        }))
}

/// A worker gets none: kubeadm gives it the CA's certificate, and it never needs a key of ours.
fn certificates(cluster: &Cluster, host: &Host) -> Vec<File> {
    let Some(credentials) = cluster
        .credentials
        .as_ref()
        .filter(|_| host.is_controller() && !host.settings.delegated_pki)
    else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for (name, pair) in credentials.pairs_for(host) {
        // etcd reads its own pairs at each connection, and the API server its client's.
        let file = |name: String, text: &str| {
            File::new(format!("/etc/kubernetes/pki/{name}"), text).kept()
        };
        // The key goes first: a certificate that is found without one would stop the next run.
        files.extend(
            (!pair.key.is_empty()).then(|| file(format!("{name}.key"), &pair.key).secret()),
        );
        files.push(file(Slot::public_file(name), &pair.certificate).without_diff());
    }
    files
}

/// In the unit's environment file, a flag can be changed or removed long after the join.
fn kubelet_flags(host: &Host) -> String {
    let settings = &host.settings;
    let own = [
        Some(("node-ip", host.address.to_string())),
        settings
            .cloud_provider
            .as_ref()
            .map(|it| ("cloud-provider", it.to_string())),
    ];
    let given = settings
        .kubelet_extra_arguments
        .iter()
        .map(|flag| (flag.name.as_str(), flag.value.clone()));
    let unless_given = own.into_iter().flatten().filter(|(name, _)| {
        settings
            .kubelet_extra_arguments
            .iter()
            .all(|flag| flag.name != *name)
    });
    let word = |(name, value): (&str, String)| {
        let word = format!("--{name}={value}");
        if value.contains([' ', '\'', '"', '\\']) {
            quote(&word)
        } else {
            word
        }
    };
    unless_given
        .chain(given)
        .map(word)
        .collect::<Vec<_>>()
        .join(" ")
}

fn proxy_drop_in(cluster: &Cluster, host: &Host, service: &str) -> Option<File> {
    let settings = &host.settings;
    let direct = input::no_proxy(cluster, host)?;
    let variables = [
        ("HTTP_PROXY", settings.http_proxy.as_deref()),
        ("HTTPS_PROXY", settings.https_proxy.as_deref()),
        ("NO_PROXY", Some(&direct)),
    ];
    let line = |(name, value): (&str, Option<&str>)| {
        Some(format!(
            "Environment=\"{name}={}\"\n",
            value?.replace('%', "%%")
        ))
    };
    let text = format!(
        "[Service]\n{}",
        variables.into_iter().filter_map(line).collect::<String>()
    );
    let file = File::new(
        format!("/etc/systemd/system/{service}.service.d/keelbolt-proxy.conf"),
        text.as_str(),
    )
    .of(service);
    Some(if text.contains('@') {
        file.secret()
    } else {
        file
    })
}
