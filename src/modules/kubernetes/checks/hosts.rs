//! Whether a machine is fit to be a node.

use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::errors::unfit;
use crate::modules::kubernetes::observe::etcd::{CLIENT_PORT, PEER_PORT};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::support::platform;
use crate::modules::support::problems::together;

/// New certificates are backdated by more than this many seconds.
const CLOCK_TOLERANCE: i64 = 120;
/// What kubeadm demands of a controller.
const LEAST_CPUS: i128 = 2;
const LEAST_MEGABYTES: i128 = 1700;

/// Checks each host. A problem that several have is reported once.
pub fn per_host<'a>(
    hosts: impl Iterator<Item = &'a Host>,
    check: impl Fn(&Host) -> Vec<Error>,
) -> Vec<Error> {
    let mut problems = Vec::new();
    for host in hosts {
        for problem in check(host) {
            problems.push((host.target.clone(), problem));
        }
    }
    together(problems)
}

/// The advice on how to waive a check.
pub fn to_go_on(check: &str) -> String {
    format!("to go on, add {check} to kubernetes::ignore_preflight_errors")
}

/// What any task needs of a host.
pub fn basics<'a>(hosts: impl Iterator<Item = &'a Host>) -> Vec<Error> {
    per_host(hosts, |host| {
        let settings = &host.settings;
        let mut problems = Vec::new();
        if let Some(why) = platform::family_flaw(&host.facts) {
            problems.push(unfit(why));
        }
        if host.architecture().is_none() {
            problems.push(unfit(platform::OTHER_PROCESSOR));
        }
        if !host.probe.is_root {
            problems.push(
                unfit("the tasks must run as root")
                    .hint("set run-as: root in the inventory, or give --run-as root"),
            );
        }
        if !host.probe.has_systemd {
            problems.push(unfit("it does not run systemd"));
        }
        let is_flat = settings.kubernetes_apt_release.ends_with('/');
        if host.is_debian() && is_flat != settings.kubernetes_apt_repos.is_empty() {
            let why =
                "a flat repository, whose release is /, has no components, and any other needs one";
            problems.push(host.raw.problem("kubernetes_apt_repos", why));
        }
        if settings.wait_timeout == 0 {
            problems.push(host.raw.problem("wait_timeout", "it must be at least 1"));
        }
        problems
    })
}

/// The host's clock, addresses, size and ports.
pub fn machine(cluster: &Desired, host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    let seconds = host.probe.clock.error();
    if seconds > CLOCK_TOLERANCE && !host.waives("Clock") {
        let problem = format!(
            "its clock differs from this machine's by {seconds} s, so certificates would be refused"
        );
        problems.push(unfit(problem).hint("run NTP on both"));
    }
    problems.extend(addresses(cluster, host));
    if host.is_controller() && is_untouched(host) {
        problems.extend(new_controller(host));
    }
    let mut ports = ports_to_take(cluster, host);
    ports.retain(|port| {
        host.probe.network.listening_ports.contains(port) && !host.waives(&format!("Port-{port}"))
    });
    if !ports.is_empty() {
        problems.push(unfit(format!(
            "another program listens on port {}",
            list(&ports)
        )));
    }
    problems
}

/// Whether kubeadm has not begun to make the host a node.
fn is_untouched(host: &Host) -> bool {
    let probe = &host.probe;
    !probe.has_kubelet_conf && !probe.unfinished.joining && !probe.unfinished.founding
}

fn addresses(cluster: &Desired, host: &Host) -> Vec<Error> {
    let settings = &host.settings;
    let network = &host.probe.network;
    let mut given = vec![(
        "kube_api_advertise_address",
        settings.kube_api_advertise_address,
    )];
    if host.is_controller() {
        given.push(("etcd_ip", settings.etcd_ip));
    }
    let mut problems = Vec::new();
    for (setting, address) in given {
        // A host without the program `ip` lists no links at all.
        if let Some(address) = address
            && !network.links.is_empty()
            && !network.has_address(address)
        {
            problems.push(host.raw.problem(
                setting,
                format!("the host does not have the address {address}"),
            ));
        }
    }
    if cluster.runs_keepalived(host)
        && settings.virtual_ip_interface.is_none()
        && host.link().is_none()
    {
        let why = "it is needed, as the interface with the host's address is not known";
        problems.push(host.raw.problem("virtual_ip_interface", why));
    }
    problems
}

fn new_controller(host: &Host) -> Vec<Error> {
    let mut problems = Vec::new();
    if let Some(cpus) = host.facts.dig(&["processors", "count"]).as_int()
        && cpus < LEAST_CPUS
        && !host.waives("NumCPU")
    {
        let problem = unfit(format!(
            "a controller needs {LEAST_CPUS} CPUs, and it has {cpus}"
        ));
        problems.push(problem.hint(to_go_on("NumCPU")));
    }
    let bytes = host
        .facts
        .dig(&["memory", "system", "total_bytes"])
        .as_int();
    if let Some(megabytes) = bytes.map(|bytes| bytes >> 20)
        && megabytes < LEAST_MEGABYTES
        && !host.waives("Mem")
    {
        let problem = unfit(format!(
            "a controller needs {LEAST_MEGABYTES} MB of memory, and it has {megabytes}"
        ));
        problems.push(problem.hint(to_go_on("Mem")));
    }
    let etcd = &host.probe.etcd;
    if host.settings.manage_etcd && etcd.has_data && etcd.service.is_none() {
        problems.push(unfit(format!(
            "{} holds the data of another etcd",
            host.settings.etcd_data_dir
        )));
    }
    problems
}

/// The ports on which the run would start a program that the host does not have yet.
fn ports_to_take(cluster: &Desired, host: &Host) -> Vec<u16> {
    let mut ports = Vec::new();
    if is_untouched(host) {
        ports.push(10250);
    }
    if cluster.runs_proxy(host) && !host.probe.has_api_proxy {
        ports.push(cluster.endpoint().port);
    }
    if host.is_controller() && is_untouched(host) {
        ports.extend([host.settings.kube_api_bind_port, 10257, 10259]);
        if host.settings.manage_etcd && host.probe.etcd.service.is_none() {
            ports.extend([CLIENT_PORT, PEER_PORT]);
        }
    }
    ports
}
