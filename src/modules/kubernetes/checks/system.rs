//! Whether a host's kernel, C library, disk and name servers can carry a node.

use std::collections::HashMap;

use super::hosts::to_go_on;
use crate::base::error::Error;
use crate::base::value::Value;
use crate::modules::kubernetes::errors::unfit;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::packages::containerd_version;
use crate::modules::kubernetes::settings::kinds::{Method, ProxyMode, Runtime, Selinux};
use crate::modules::kubernetes::version::Version;

const FIRST_MINOR_WITHOUT_CGROUP_V1: u32 = 35;
const KERNEL_FOR_NFTABLES: (u32, u32) = (5, 13);
/// containerd's usual archive needs this glibc from this release on.
const GLIBC_FOR_CONTAINERD: (u32, u32) = (2, 34);
const CONTAINERD_WITH_NEW_GLIBC: Version = Version::new(2, 1, 0);
/// Less than this does not hold even the cluster's own images.
const LEAST_FREE_MEBIBYTES: i64 = 1024;

pub fn problems(cluster: &Desired, host: &Host) -> Vec<Error> {
    let mut problems = Vec::from_iter(cgroups(cluster, host));
    problems.extend(glibc(host));
    problems.extend(nftables(host));
    if !host.joined() {
        problems.extend(bridge_module(host));
        problems.extend(name_server(cluster, host));
        problems.extend(disk(host));
        problems.extend(selinux(host));
        problems.extend(fapolicyd(host));
        problems.extend(second_address(cluster, host));
    }
    problems
}

pub fn cgroups(cluster: &Desired, host: &Host) -> Option<Error> {
    let version = cluster.version_for(host);
    if !host.probe.system.has_cgroup_v1 || version.minor < FIRST_MINOR_WITHOUT_CGROUP_V1 {
        return None;
    }
    // A foreign node's kubelet has a configuration that the data does not show.
    let kubelet_allows_it = host.is_foreign()
        || host.settings.kubelet_extra_config.get("failCgroupV1") == Some(&Value::from(false));
    if kubelet_allows_it && host.waives("SystemVerification") {
        return None;
    }
    let problem = unfit(format!(
        "it uses cgroup v1, which Kubernetes {} refuses",
        version.series()
    ));
    Some(problem.hint(format!(
        "boot it with systemd.unified_cgroup_hierarchy=1; or set the kubelet's failCgroupV1 to \
         false and, {}",
        to_go_on("SystemVerification")
    )))
}

fn glibc(host: &Host) -> Option<Error> {
    let settings = &host.settings;
    let (major, minor) = host.probe.system.glibc?;
    let version = containerd_version(host);
    let downloads_usual_archive = settings.container_runtime == Runtime::Containerd
        && settings.containerd_install_method == Method::Archive
        && settings.containerd_archive.is_none()
        && settings.containerd_source.is_none()
        && host.probe.runtime.downloaded(Program::Containerd) != Some(version);
    let is_too_old = version >= CONTAINERD_WITH_NEW_GLIBC && (major, minor) < GLIBC_FOR_CONTAINERD;
    if !downloads_usual_archive || !is_too_old {
        return None;
    }
    let problem = unfit(format!(
        "its glibc is {major}.{minor}, which is too old for containerd {version}"
    ));
    Some(problem.hint(format!(
        "set kubernetes::containerd_archive to containerd-static-{version}-linux-{}.tar.gz",
        host.architecture().unwrap_or_default()
    )))
}

fn nftables(host: &Host) -> Option<Error> {
    let system = &host.probe.system;
    let (major, minor) = KERNEL_FOR_NFTABLES;
    if host.settings.proxy_mode != Some(ProxyMode::Nftables)
        || system.kernel? >= KERNEL_FOR_NFTABLES
        || host.waives("Kernel")
    {
        return None;
    }
    let problem = unfit(format!(
        "kube-proxy's mode nftables needs kernel {major}.{minor}, and it runs {}",
        system.kernel_release
    ));
    Some(problem.hint(to_go_on("Kernel")))
}

/// The RedHat family has the module in a package of its own, which the task `packages` installs.
fn bridge_module(host: &Host) -> Option<Error> {
    let system = &host.probe.system;
    if !system.lacks_br_netfilter || !host.settings.manage_kernel_modules || !host.is_debian() {
        return None;
    }
    let release = &system.kernel_release;
    let problem = unfit(format!("its kernel, {release}, has no module br_netfilter"));
    Some(problem.hint(
        "install that kernel's modules; if the kernel has been updated since the boot, reboot",
    ))
}

fn selinux(host: &Host) -> Option<Error> {
    let is_enforcing = !host.is_debian() && host.settings.selinux_mode == Selinux::Enforcing;
    if !is_enforcing || host.waives("SELinux") {
        return None;
    }
    let why = "the stock policy keeps HAProxy from the API's ports, and flannel from its folders";
    let problem = host.raw.problem("selinux_mode", why);
    Some(problem.hint(format!(
        "set it to permissive; or adapt the policy yourself and, {}",
        to_go_on("SELinux")
    )))
}

fn fapolicyd(host: &Host) -> Option<Error> {
    if !host.probe.system.runs_fapolicyd || host.waives("Fapolicyd") {
        return None;
    }
    let problem = unfit(
        "fapolicyd is running, and blocks programs that no package installed, such as the pod \
         network's",
    );
    Some(problem.hint(format!(
        "disable it; or let it trust /usr/local and /opt/cni/bin and, {}",
        to_go_on("Fapolicyd")
    )))
}

fn second_address(cluster: &Desired, host: &Host) -> Option<Error> {
    let interface = &host.link()?.interface;
    if !cluster.is_dual_stack()
        || host.second_address().is_some()
        || host.has_kubelet_flag("node-ip")
    {
        return None;
    }
    let family = if host.address.is_ipv4() {
        "IPv6"
    } else {
        "IPv4"
    };
    let problem = unfit(format!(
        "the cluster is dual stack, but {interface} has no {family} address"
    ));
    Some(problem.hint("give it one, or set both addresses as the kubelet's flag node-ip"))
}

/// CoreDNS forwards to the name servers of its node, and does not start without one. On the
/// loopback it would find itself.
fn name_server(cluster: &Desired, host: &Host) -> Option<Error> {
    let settings = &host.settings;
    let mut servers = host.probe.network.name_servers.iter();
    let has_own_file = settings.kubelet_extra_config.contains_key("resolvConf")
        || host.has_kubelet_flag("resolv-conf");
    if servers.any(|server| !server.is_loopback())
        || has_own_file
        || cluster.skips_phase("addon/coredns")
        || host.waives("NameServer")
    {
        return None;
    }
    let problem = unfit("/etc/resolv.conf has no name server that CoreDNS could reach from a pod");
    Some(problem.hint(format!(
        "add one that is not on the loopback; or, {}",
        to_go_on("NameServer")
    )))
}

/// A host that has kubeadm may have its images already.
fn disk(host: &Host) -> Option<Error> {
    let free = host.probe.system.free_kibibytes? / 1024;
    if free >= LEAST_FREE_MEBIBYTES || host.probe.has_kubeadm || host.waives("Disk") {
        return None;
    }
    let problem = unfit(format!(
        "a new node needs {LEAST_FREE_MEBIBYTES} MiB in /var/lib, and {free} are free"
    ));
    Some(problem.hint(to_go_on("Disk")))
}

/// The new hosts that have another host's machine id. systemd derives the MAC addresses of virtual
/// interfaces from that id, so the ends of their pod networks' tunnels could get the same address.
pub fn clones(survey: &Survey) -> Vec<Error> {
    let is_new = |host: &Host| host.is_target && !host.joined() && !host.waives("MachineId");
    let (new_hosts, others): (Vec<&Host>, Vec<&Host>) =
        survey.hosts.iter().partition(|host| is_new(host));
    let mut owners: HashMap<&str, &Host> = HashMap::new();
    let mut problems = Vec::new();
    for host in others.into_iter().chain(new_hosts) {
        let Some(id) = &host.probe.system.machine_id else {
            continue;
        };
        let owner = *owners.entry(id).or_insert(host);
        if owner.target != host.target && is_new(host) {
            let problem = unfit(format!(
                "{} has the same /etc/machine-id as {}, as a cloned disk does",
                host.target, owner.target
            ));
            problems.push(problem.hint(format!(
                "empty that file and reboot the host; or, {}",
                to_go_on("MachineId")
            )));
        }
    }
    problems
}
