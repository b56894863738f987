//! Hosts and flags that would give a node which starts, and then does not work.

use super::checks::refusal;
use super::probed::probe;
use super::{Site, map_of, messages, parsed};
use crate::base::pki::x509;
use crate::modules::kubernetes::checks::{self, system};
use crate::modules::kubernetes::jobs::renew;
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

/// What `cp1` is sent, where it has this data, these facts and more of its probe.
fn sent(data: &str, facts: &str, probe: &str) -> String {
    let site = Site {
        data: map_of(&format!("{{{data}}}")),
        facts: map_of(facts),
        probe: probe.into(),
        ..Site::default()
    };
    let mut cluster = site.desired().unwrap();
    cluster.credentials = Some(super::CREDENTIALS.clone().into());
    super::effects::sent_to(&cluster, &cluster.hosts[0])
}

const ROCKY: &str = "os: {family: RedHat, name: Rocky}";
const DUAL_STACK: &str = "cni_pod_cidr: '10.244.0.0/16,fd00:244::/56'";

#[test]
fn a_host_is_prepared_for_what_it_has() {
    let el10 = "\n@@ kernel\n6.12.0-55.el10_0.x86_64\n@@ no-br_netfilter\n";
    let ipv6 = "\n2: eth0 inet6 fe80::1/64 scope link\n2: eth0 inet6 fd00::9/64 scope global temporary\
                \n2: eth0 inet6 fd00::1/64 scope global\n@@ router-interfaces\neth0.7";
    let docker = "container_runtime: docker";
    let rows = [
        (
            "",
            ROCKY,
            el10,
            "kernel_package=kernel-modules-extra-6.12.0-55.el10_0.x86_64",
        ),
        ("", "", "\n@@ apparmor\n", "name=apparmor"),
        ("", "", "\n@@ NetworkManager\n", "interface-name:cali*;"),
        (
            DUAL_STACK,
            "",
            ipv6,
            "--node-ip=10.0.0.1,fd00::1 --hostname-override=cp1",
        ),
        (DUAL_STACK, "", ipv6, "net/ipv6/conf/eth0.7/accept_ra = 2"),
        (docker, "", "", "ExtendWebSocketsToKubelet: false"),
        (
            "etcd_version: 3.5.30",
            "",
            "",
            "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=",
        ),
        ("containerd_version: 2.2.1", "", "", "version = 3"),
    ];
    let plain = sent("", "", "");
    for (data, facts, probe, expected) in rows {
        assert!(sent(data, facts, probe).contains(expected), "{expected}");
        assert!(
            !plain.contains(expected),
            "{expected} is sent to every host"
        );
    }
    for expected in [
        "nf_conntrack",
        "fs.inotify.max_user_instances = 8192",
        "ExecStartPre=-/sbin/swapoff -a",
        "LimitNOFILE=65535:",
        "version = 4\nimports = [\"/etc/containerd/conf.d/*.toml\"]",
        "ETCD_FEATURE_GATES=",
        "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL=",
    ] {
        assert!(plain.contains(expected), "{expected}");
    }
    let old_docker = sent(&format!("{docker}, kubernetes_version: 1.35.2"), "", "");
    assert!(!old_docker.contains("ExtendWebSockets"));
    let own_gates = sent("etcd_extra_variables: {feature-gates: A=true}", "", "");
    assert!(!own_gates.contains("InitialCorruptCheck"));
}

#[test]
fn settings_that_would_not_work_are_refused() {
    let calico = format!("{DUAL_STACK}, cni_provider: calico");
    let long_name = format!(
        "cni_provider: cilium, kubernetes_cluster_name: {}",
        "a".repeat(33)
    );
    assert_refusals(&[
        ("", "fapolicyd: ", "fapolicyd is running"),
        (DUAL_STACK, "none: ", "eth0 has no IPv6 address"),
        (&calico, "none: ", "calico's own manifest is for IPv4 only"),
        (&long_name, "none: ", "at most 32 characters"),
        (
            "",
            "routes: 10.100.0.0/16 via 10.0.0.9",
            "10.96.0.0/12 overlaps the route",
        ),
        (
            "containerd_extra_config: {root: /a}",
            "none: ",
            "containerd_data_root instead",
        ),
        (
            "containerd_extra_config: {a: [~]}",
            "none: ",
            "cannot be written as TOML",
        ),
        (
            "containerd_config_source: site.txt, containerd_data_root: /a",
            "none: ",
            "would be ignored",
        ),
    ]);
    let enforcing = refusal(Site {
        data: map_of("selinux_mode: enforcing"),
        facts: map_of(ROCKY),
        ..Site::default()
    });
    assert!(enforcing.contains("the stock policy"), "{enforcing}");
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

#[test]
fn an_upgrade_is_refused_for_a_flag_of_cadvisors_and_for_a_broken_kubeadm() {
    let said = |version: &str| {
        let site = Site {
            data: map_of(&format!("kubernetes_version: {version}")),
            probe: "\n@@ kubelet\n1.34.3\n@@ kubelet-flags\nA=--containerd=/run/c.sock".into(),
            ..Site::default()
        };
        let cluster = site.desired().unwrap();
        let problems = checks::upgrade::host_problems(&cluster, &cluster.hosts[0]);
        problems.iter().map(messages).collect::<String>()
    };
    assert!(said("1.37.1").contains("--containerd, which 1.37 removed"));
    assert!(said("1.35.0").contains("choose a later patch"));
    assert_eq!(said("1.35.1"), "");
}

#[test]
fn a_serving_certificate_of_the_clusters_is_issued_again_with_its_names() {
    let authority = &super::CREDENTIALS.shared["ca"];
    let request = x509::Request {
        common_name: "system:node:cp1",
        names: &["cp1".into(), "10.0.0.1".into()],
        server: true,
        life: time::Duration::days(1),
    };
    let old = authority
        .issue(&request, x509::KeyKind::P256)
        .unwrap()
        .certificate;
    let reissued = |file: &str| {
        let site = Site {
            probe: format!("\n@@ certificate /var/lib/kubelet/pki/{file}\n{old}"),
            ..Site::default()
        };
        renew::serving_identity(authority, &site.desired().unwrap().hosts[0]).unwrap()
    };
    let new = reissued("kubelet-server-current.pem").unwrap();
    assert_eq!(
        x509::inspect(&new).unwrap().names,
        x509::inspect(&old).unwrap().names
    );
    assert!(reissued("kubelet.crt").is_none());
}
