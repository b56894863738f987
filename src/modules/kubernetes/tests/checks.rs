//! What is refused before any change, and what old data is taken to mean.

use std::sync::Arc;

use super::{Site, map_of, messages};
use crate::base::value::Value;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::probe::Clock;
use crate::modules::kubernetes::render::bootstrap::{self, JoinToken};
use crate::modules::kubernetes::render::{config, helm, packages, repos};

pub fn refusal(site: Site) -> String {
    site.admitted()
        .err()
        .map(|error| messages(&error))
        .unwrap_or_default()
}

#[test]
fn bad_data_is_refused_with_its_cause() {
    let rows = [
        (
            "service_cdir: 10.0.0.0/16",
            "did you mean 'kubernetes::service_cidr'",
        ),
        ("kubernetes_version: 1.30", "YAML read it as the number 1.3"),
        ("kubernetes_version: '1.34'", "not a full version"),
        ("kubernetes_version: 1.10.2", "past its end of life"),
        ("etcd_version: 3.1.12", "older than 3.5.24"),
        (
            "etcd_ip: '%{::ipaddress_eth9}'",
            "a fact that this host lacks",
        ),
        ("manage_etcd: ~", "it has no value"),
        ("service_cidr: 10.244.0.0/20", "overlaps the service range"),
        ("service_cidr: 10.96.0.1/12", "that is 10.96.0.0/12"),
        (
            "cni_pod_cidr: 10.0.0.0/16",
            "holds the address of cp1, cp2, cp3, w1",
        ),
        (
            "{controller: true, worker: true}",
            "both a controller and a worker",
        ),
        (
            "node_label: same",
            "cp1 and cp2 have the same node name same",
        ),
        ("node_label: a_b", "not a DNS name"),
        (
            "kube_api_advertise_address: 10.0.0.1",
            "have the same address 10.0.0.1",
        ),
        (
            "etcd_initial_cluster: cp1:10.0.0.1",
            "must list exactly the targets",
        ),
        ("token: secret", "a token of 6 characters"),
        ("cloud_provider: aws", "set it to 'external'"),
        (
            "kubelet_extra_arguments: ['pod-infra-container-image: x']",
            "set kubernetes::containerd_sandbox_image",
        ),
        ("kubernetes_apt_location: https://apt.kubernetes.io", "gone"),
        (
            "cni_network_provider: https://cloud.weave.works/k8s/net",
            "set kubernetes::cni_provider to weave",
        ),
        (
            "cni_network_provider: flannel",
            "goes in kubernetes::cni_provider",
        ),
        (
            "feature_gates: {SomeComponentGate: true}",
            "not one of kubeadm's own gates",
        ),
        (
            "apiserver_extra_arguments: ['oidc-ca-file: /etc/kubernetes/files/ca.pem']",
            "which it does not deliver",
        ),
        (
            "apiserver_extra_arguments: ['audit-log-path: /var/log/audit.json']",
            "each restart would lose the log",
        ),
        (
            "apiserver_extra_arguments: ['audit-log-path: audit.json']",
            "each restart would lose the log",
        ),
        (
            "etcd_extra_variables: {data-dir: /x}",
            "keelbolt sets ETCD_DATA_DIR itself",
        ),
        (
            "etcd_extra_variables: {LOG_LEVEL: \"a\\nb\"}",
            "on one line",
        ),
        (
            "etcd_extra_variables: {log-level: warn, ETCD_LOG_LEVEL: info}",
            "a second spelling",
        ),
        (
            "kube_proxy_extra_config: {mode: ipvs}",
            "set kubernetes::proxy_mode",
        ),
        ("api_endpoint: virtual_ip", "needs kubernetes::virtual_ip"),
        ("package_mirror: \"https://a\\ndeb x\"", "not a URL"),
    ];
    for (data, expected) in rows {
        let said = refusal(Site {
            data: map_of(data),
            ..Site::default()
        });
        assert!(said.contains(expected), "{data}: {said}");
    }
}

#[test]
fn hosts_that_disagree_or_are_unfit_are_refused() {
    let own = |data: &str| Site {
        own_data: map_of(data),
        ..Site::default()
    };
    let facts = |facts: &str| Site {
        facts: map_of(facts),
        ..Site::default()
    };
    let probe = |probe: &str| Site {
        probe: probe.into(),
        ..Site::default()
    };
    let skewed = Site {
        data: map_of("kubernetes_version: 1.34.3"),
        ..own("kubernetes_package_version: 1.33.4")
    };
    let rows = [
        (own("worker: true"), "an even number of etcd members"),
        (
            skewed,
            "version skew: kubeadm 1.33.4 cannot join a control plane of 1.34.3",
        ),
        (
            facts("processors: {count: 1}"),
            "cp1, cp2, cp3: a controller needs 2 CPUs",
        ),
        (
            facts("memory: {system: {total_bytes: 1000000000}}"),
            "needs 1700 MB",
        ),
        (
            facts("os: {family: Suse}"),
            "Debian and RedHat are supported",
        ),
        (facts("os: {hardware: riscv64}"), "neither amd64 nor arm64"),
        (
            probe("\n@@ time\n900"),
            "cp1: its clock differs from this machine's by 900 s",
        ),
        (
            probe("\n@@ ports\n0016\n192B"),
            "cp1: another program listens on port 6443",
        ),
        (probe("\n@@ uid\n1000"), "must run as root"),
        (
            probe("\n@@ stacked\n"),
            "a cluster that keelbolt did not build",
        ),
    ];
    for (site, expected) in rows {
        let said = refusal(site);
        assert!(said.contains(expected), "{expected}: {said}");
    }
}

#[test]
fn a_slow_answer_is_not_blamed_on_the_clock() {
    let error = |read| {
        let clock = Clock {
            read,
            asked: 1000,
            answered: 1500,
        };
        clock.error()
    };
    assert_eq!([900, 1000, 1400, 1700].map(error), [100, 0, 0, 200]);
}

#[test]
fn old_spellings_mean_what_they_meant() {
    let data = "{kubernetes_version: v1.34.3, kubernetes_package_version: 1.34.3-00, image_repository: k8s.gcr.io, disable_swap: 'false',
        kube_api_bind_port: '8443', container_runtime: Containerd, apiserver_cert_extra_sans: one.test, no_proxy: [a.test, b.test],
        api_endpoint: Local-Proxy, http_proxy: 'http://p:3128', apiserver_extra_arguments: [{v: 2}, '--profiling=false', 'oidc-issuer-url: \"https://x\"']}";
    let cluster = Site {
        data: map_of(data),
        ..Site::default()
    }
    .admitted()
    .unwrap();
    let host = &cluster.hosts[0];
    let mut text = Value::encode(&packages::input(&cluster, host)).to_json();
    text += &Value::encode(&config::input(&cluster, host).unwrap()).to_json();
    let expected = [
        r#""version":"1.34.3""#,
        "registry.k8s.io",
        "failSwapOn: false",
        "bindPort: 8443",
        "- one.test",
        "a.test,b.test",
        "name: profiling",
        "value: https://x",
    ];
    for expected in expected {
        assert!(text.contains(expected), "{expected}");
    }
}

#[test]
fn arm64_hosts_get_arm64_archives() {
    let cluster = Site {
        facts: map_of("os: {hardware: aarch64}"),
        ..Site::default()
    }
    .admitted()
    .unwrap();
    let text = Value::encode(&packages::input(&cluster, &cluster.hosts[0])).to_json();
    assert!(
        text.contains("linux-arm64.tar.gz")
            && text.contains("runc.arm64")
            && !text.contains("amd64"),
        "{text}"
    );
}

#[test]
fn no_key_is_sent_to_a_worker() {
    let cluster = Site {
        data: map_of("encrypt_secrets: true"),
        ..Site::default()
    }
    .admitted()
    .unwrap();
    let key = cluster.credentials.as_ref().unwrap().encryption_keys[0]
        .secret
        .clone();
    let holds_keys = |at: usize| {
        ["PRIVATE KEY", &key]
            .map(|secret| super::effects::sent_to(&cluster, &cluster.hosts[at]).contains(secret))
    };
    assert_eq!(
        (holds_keys(0), holds_keys(3)),
        ([true, true], [false, false])
    );
}

#[test]
fn the_password_in_a_manifests_url_is_a_secret() {
    let data = map_of("cni_network_provider: 'https://me:manifest-word@m.test/cni.yaml'");
    Site {
        data,
        ..Site::default()
    }
    .admitted()
    .unwrap();
    assert_eq!(
        crate::base::value::secret::scrub("manifest-word"),
        "[redacted]"
    );
}

#[test]
fn an_audit_log_that_outlives_its_pod_is_accepted() {
    let volumes = "apiserver_extra_volumes: {audit: {hostPath: /var/log/audit, mountPath: /audit}}";
    for path in ["/audit/api.log", "-", "/dev/stdout"] {
        let data = map_of(&format!(
            "{{{volumes}, apiserver_extra_arguments: ['audit-log-path={path}']}}"
        ));
        assert_eq!(
            refusal(Site {
                data,
                ..Site::default()
            }),
            "",
            "{path}"
        );
    }
}

#[test]
fn a_new_host_replaces_only_a_node_with_its_own_address() {
    let with_node = |addresses: &[&str]| {
        let mut cluster = Site::default().admitted().unwrap();
        let addresses = addresses
            .iter()
            .map(|address| address.parse().unwrap())
            .collect();
        cluster.nodes = Some(Arc::new([Node {
            name: "w1".into(),
            addresses,
            ready: false,
            ..Node::default()
        }]));
        cluster
    };
    for addresses in [&["10.0.0.9"][..], &[]] {
        let said: String = checks::all(&with_node(addresses))
            .iter()
            .map(messages)
            .collect();
        assert!(
            said.contains("already has a node named w1") && said.contains("kubectl delete node w1"),
            "{said}"
        );
    }
    let cluster = with_node(&["10.0.0.4"]);
    assert!(checks::all(&cluster).is_empty());
    let input = bootstrap::join_input(&cluster, &cluster.hosts[3], &JoinToken::random());
    assert!(input.replaces_node);
}

#[test]
fn a_file_with_a_login_or_a_secret_is_for_root_alone() {
    let mode_of = |input: Value, name: &str| {
        let file = input
            .get("files")
            .items()
            .iter()
            .find(|file| file.get("path").to_string().ends_with(name));
        file.unwrap().get("mode").to_string()
    };
    let site = |data: &str| {
        Site {
            data: map_of(data),
            ..Site::default()
        }
        .admitted()
        .unwrap()
    };
    for (login, mode) in [
        ("", "644"),
        ("me:mirror-word@", "600"),
        ("mirror-token@", "600"),
    ] {
        let cluster = site(&format!("package_mirror: 'https://{login}m.test'"));
        let input = Value::encode(&repos::input(&cluster, &cluster.hosts[0]));
        // The task gives these to grep, as arguments.
        assert!(
            input.get("urls").to_json().contains("https://m.test/"),
            "{}",
            input.get("urls")
        );
        assert_eq!(mode_of(input, "kubernetes.list"), mode, "{login}");
    }

    crate::base::value::secret::remember("kubelet$word");
    for (value, mode) in [("ordinary", "644"), ("kubelet$word", "600")] {
        let cluster = site(&format!("kubelet_extra_arguments: ['provider-id={value}']"));
        let input = config::input(&cluster, &cluster.hosts[0]).unwrap();
        assert_eq!(
            mode_of(Value::encode(&input), "/etc/default/kubelet"),
            mode,
            "{value}"
        );
    }
}

#[test]
fn helm_from_upstream_or_a_copy_of_it_has_a_known_digest() {
    for data in ["{}", "helm_source: 'https://m.test/helm.tar.gz'"] {
        let cluster = Site {
            data: map_of(data),
            ..Site::default()
        }
        .admitted()
        .unwrap();
        let download = helm::program(&cluster.hosts[0], None).unwrap();
        assert_eq!(
            download.checksum.as_deref().map(str::len),
            Some(64),
            "{data}"
        );
        assert!(download.sums.is_none(), "{data}");
    }
}
