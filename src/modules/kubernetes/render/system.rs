//! What a node needs of its operating system: kernel modules, sysctls, no swap, and interfaces that
//! NetworkManager leaves alone.

use serde::Serialize;

use super::desired::Desired;
use crate::modules::kubernetes::networks;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::{ProxyMode, Selinux};
use crate::modules::support::input::pieces::File;

/// With the kernel's 128, the pods of a busy node fail with "too many open files".
const INOTIFY_INSTANCES: u32 = 8192;

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SystemSettings {
    modules: Vec<&'static str>,
    /// The sysctls that must be 1.
    sysctls: Vec<&'static str>,
    /// The interfaces that must go on taking routers' advertisements once the host forwards IPv6.
    router_interfaces: Vec<String>,
    /// The least value of `fs.inotify.max_user_instances`.
    inotify_instances: Option<u32>,
    disable_swap: bool,
    relax_selinux: bool,
}

impl SystemSettings {
    pub fn of(cluster: &Desired, host: &Host) -> SystemSettings {
        let settings = &host.settings;
        let mut system = SystemSettings {
            disable_swap: settings.disable_swap,
            relax_selinux: !host.is_debian() && settings.selinux_mode == Selinux::Permissive,
            ..SystemSettings::default()
        };
        if settings.manage_kernel_modules {
            system.modules = vec!["overlay", "br_netfilter", "nf_conntrack"];
            if settings.proxy_mode == Some(ProxyMode::Ipvs) {
                system.modules.extend(["ip_vs", "ip_vs_rr"]);
            }
        }
        if settings.manage_sysctl_settings {
            system.inotify_instances = Some(INOTIFY_INSTANCES);
            system.sysctls = vec![
                "net.ipv4.ip_forward",
                "net.bridge.bridge-nf-call-iptables",
                "net.bridge.bridge-nf-call-ip6tables",
            ];
            if cluster.has_ipv6_pods() {
                system.sysctls.push("net.ipv6.conf.all.forwarding");
                let interfaces = &host.probe.network.router_interfaces;
                system.router_interfaces.extend(interfaces.iter().cloned());
            }
        }
        system
    }

    /// The files that keep these settings after a reboot.
    pub fn files(&self, host: &Host) -> Vec<File> {
        let mut files = Vec::new();
        if !self.modules.is_empty() {
            let text = self.modules.join("\n") + "\n";
            files.push(File::new("/etc/modules-load.d/kubernetes.conf", text));
        }
        if !self.sysctls.is_empty() {
            let path = "/etc/sysctl.d/99-zz-kubernetes.conf";
            files.push(File::new(path, self.sysctl_text()));
        }
        if let Some(instances) = self.inotify_instances {
            // The file is read first, so that a value in any file of the site's wins.
            let text = format!("fs.inotify.max_user_instances = {instances}\n");
            files.push(File::new("/etc/sysctl.d/00-kubernetes-limits.conf", text));
        }
        if self.disable_swap {
            // zramswap, dphys-swapfile and some clouds' agents turn swap on whatever is masked.
            files.push(File::new(
                "/etc/systemd/system/kubelet.service.d/keelbolt-swap.conf",
                "[Service]\nExecStartPre=-/sbin/swapoff -a\n",
            ));
        }
        if host.probe.system.runs_network_manager {
            files.push(network_manager_file());
        }
        files
    }

    fn sysctl_text(&self) -> String {
        let mut text = String::new();
        for interface in &self.router_interfaces {
            // With slashes, a dot in the interface's name stays a dot.
            text += &format!("net/ipv6/conf/{interface}/accept_ra = 2\n");
        }
        for name in &self.sysctls {
            text += &format!("{name} = 1\n");
        }
        text
    }
}

/// NetworkManager would take over a pod network's interfaces, and delete their routes.
fn network_manager_file() -> File {
    let mut devices = Vec::new();
    for start in networks::pod_interfaces() {
        devices.push(format!("interface-name:{start}*"));
    }
    let text = format!("[keyfile]\nunmanaged-devices+={}\n", devices.join(";"));
    File::new("/etc/NetworkManager/conf.d/kubernetes.conf", text).restarts("NetworkManager")
}
