//! Hosts and flags that would give a node which starts, and then does not work.

use super::checks::refusal;
use super::probed::probe;
use super::{Site, map_of, messages, parsed};
use crate::modules::kubernetes::checks::{self, system};
use crate::modules::kubernetes::observe::probe::Probe;
use crate::testing::real::{self, Files};

/// Each row has the data, more of `cp1`'s probe, and a part of the refusal. An empty part means
/// that nothing is refused.
fn assert_refusals(rows: &[(&str, &str, &str)]) {
    for (data, probe, expected) in rows {
        let said = refusal(Site {
            data: map_of(&format!("{{{data}}}")),
            probe: format!("\n@@ {}", probe.replace(": ", "\n")),
            ..Site::default()
        });
        assert!(
            said.contains(expected) && said.is_empty() == expected.is_empty(),
            "{data}, {probe}: {said}"
        );
    }
}

#[test]
fn a_system_that_cannot_carry_a_node_is_refused() {
    let waived = "ignore_preflight_errors: [SystemVerification]";
    let allowed = format!("{waived}, kubelet_extra_config: {{failCgroupV1: false}}");
    assert_refusals(&[
        ("", "cgroups: tmpfs", "cp1: it uses cgroup v1"),
        ("", "cgroups: cgroup2fs", ""),
        ("kubernetes_version: 1.34.3", "cgroups: tmpfs", ""),
        (waived, "cgroups: tmpfs", "failCgroupV1"),
        (&allowed, "cgroups: tmpfs", ""),
        ("", "glibc: glibc 2.31", "containerd-static-"),
        ("", "glibc: glibc 2.34", ""),
        (
            "containerd_install_method: package",
            "glibc: glibc 2.31",
            "",
        ),
        (
            "proxy_mode: nftables",
            "kernel: 5.10.0-32-amd64",
            "needs kernel 5.13, and it runs 5.10.0-32",
        ),
        ("proxy_mode: nftables", "kernel: 6.1.0", ""),
        ("", "kernel: 5.10.0", ""),
        ("", "no-br_netfilter: ", "no module br_netfilter"),
        ("manage_kernel_modules: false", "no-br_netfilter: ", ""),
        ("", "nameservers: ", "no name server"),
        ("", "nameservers: 127.0.0.1", "no name server"),
        ("", "nameservers: 127.0.0.53 192.0.2.1", ""),
        (
            "kubelet_extra_config: {resolvConf: /etc/pods.conf}",
            "nameservers: ",
            "",
        ),
        ("ignore_preflight_errors: [NameServer]", "nameservers: ", ""),
        ("", "free: 512000", "and 500 are free"),
        ("", "free: 2000000", ""),
    ]);
}

#[test]
fn a_redhat_host_is_told_the_package_of_its_running_kernel() {
    let said = refusal(Site {
        facts: map_of("os: {family: RedHat, name: Rocky}"),
        probe: "\n@@ kernel\n6.12.0-55.el10_0.x86_64\n@@ no-br_netfilter\n".into(),
        ..Site::default()
    });
    assert!(
        said.contains("kernel-modules-extra-6.12.0-55.el10_0.x86_64;"),
        "{said}"
    );
}

#[test]
fn only_a_new_host_is_refused_for_a_cloned_machine_id() {
    let mut cluster = Site::default().desired().unwrap();
    let node = "\n@@ machine-id\nsame\n@@ kubelet.conf\n";
    cluster.hosts[1].probe = parsed(node);
    cluster.hosts[2].probe = parsed(node);
    assert!(system::clones(&cluster).is_empty());
    cluster.hosts[0].probe = parsed("\n@@ machine-id\nsame\n");
    let said: String = system::clones(&cluster).iter().map(messages).collect();
    assert!(
        said.starts_with("cp1 has the same /etc/machine-id as cp2"),
        "{said}"
    );
    assert_eq!(said.lines().count(), 1);
}

#[test]
fn the_real_probe_describes_the_system() {
    if !real::is_provided("the real probe on the system") {
        return;
    }
    let id = "0123456789abcdef0123456789abcdef";
    let files = Files::from([("/etc/machine-id".into(), id.into())]);
    let answer = probe(&files, "", false);
    let system = Probe::parse(&answer).system;
    assert_eq!(system.glibc.map(|(major, _)| major), Some(2));
    assert!(system.kernel.is_some() && system.free_kibibytes.is_some());
    assert!(system.machine_id.is_some() && !answer.contains(id));
}

#[test]
fn a_flag_that_breaks_a_probe_or_would_lose_its_order_is_refused() {
    let issuers = |version: &str, first: &str| {
        format!(
            "kubernetes_version: {version}, apiserver_extra_arguments: \
             ['service-account-issuer=https://{first}', v=2, 'service-account-issuer=https://m']"
        )
    };
    let merged =
        "kubeadm_extra_config: {apiServer: {extraArgs: [{name: anonymous-auth, value: '0'}]}}";
    let rows = [
        (
            "apiserver_extra_arguments: ['anonymous-auth: false']",
            "probes get 401",
        ),
        (merged, "probes get 401"),
        ("apiserver_extra_arguments: ['anonymous-auth: true']", ""),
        (
            "apiserver_extra_arguments: [secure-port=443]",
            "kube_api_bind_port",
        ),
        (
            "apiserver_extra_arguments: [secure-port=443], kube_api_bind_port: 443",
            "",
        ),
        (
            "scheduler_extra_arguments: [secure-port=1]",
            "would probe port 10259",
        ),
        (&issuers("1.33.4", "z"), "kubeadm 1.33.8 keeps any order"),
        (&issuers("1.31.9", "z"), "kubeadm 1.32.12 keeps any order"),
        (&issuers("1.33.4", "a"), ""),
        (&issuers("1.33.8", "z"), ""),
        (&issuers("1.36.0", "z"), ""),
    ];
    assert_refusals(&rows.map(|(data, expected)| (data, "", expected)));
}

#[test]
fn a_node_that_lost_its_address_is_refused() {
    let joined_with = |address: &str| Site {
        probe: format!(
            "\n@@ kubelet.conf\n\n@@ config\n{{kind: InitConfiguration, localAPIEndpoint: \
             {{advertiseAddress: {address}}}}}"
        ),
        ..Site::default()
    };
    let problem = "cp1: its node has the address 10.0.0.9, which the host no longer has";
    assert!(refusal(joined_with("10.0.0.9")).contains(problem));
    assert!(!refusal(joined_with("10.0.1.1")).contains("no longer has"));
}

#[test]
fn a_remote_worker_is_not_sent_to_a_loopback_where_nothing_listens() {
    let refusal = |endpoint: &str, ports: &str| -> String {
        let data = format!(
            "{{controller_address: '{endpoint}', token: abcdef.0123456789abcdef, \
             discovery_token_hash: {}}}",
            "a".repeat(64)
        );
        let site = Site {
            data: map_of(&data),
            ..Site::default()
        };
        let mut cluster = site.desired().unwrap();
        cluster.hosts.drain(..3);
        cluster.hosts[0].probe = parsed(&format!("\n@@ ports\n{ports}"));
        checks::cluster::existence(&cluster)
            .iter()
            .map(messages)
            .collect()
    };
    assert!(refusal("127.0.0.1:7443", "").contains("w1 would look for the API at 127.0.0.1:7443"));
    assert_eq!(refusal("127.0.0.1:7443", "1D13"), "");
    assert_eq!(refusal("lb.test:6443", ""), "");
}
