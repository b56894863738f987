//! systemd, containerd, HAProxy, keepalived and kubeadm read the files that each row of
//! `effects.txt` makes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use super::effects::rows;
use super::{Site, map_of};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::modules::kubernetes::checks::mounts::{Unmounted, unmounted};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::{config, etcd};
use crate::testing::real::{self, Files};

const CONTAINERD: &str = "/etc/containerd/config.toml";
const KUBEADM: &str = "/etc/kubernetes/config.yaml";

fn cluster_with(data: &str) -> Desired {
    Site {
        data: map_of(&format!("{{kubernetes_version: 1.34.3, {data}}}")),
        ..Site::default()
    }
    .admitted()
    .unwrap()
}

fn first_host(cluster: &Desired) -> Files {
    let host = &cluster.hosts[0];
    let mut files = real::files(&config::input(cluster, host).unwrap());
    if host.settings.manage_etcd {
        files.extend(real::files(&etcd::input(cluster, host).unwrap()));
    }
    files
}

/// The different sets of those files whose paths have one of these parts. A site's own file is not
/// ours to judge.
fn written(parts: &[&str]) -> BTreeSet<Files> {
    static ALL: LazyLock<Vec<Files>> = LazyLock::new(|| {
        let ipv6 = cluster_with("virtual_ip: 'fd00:1::100', virtual_ip_interface: eth0");
        let clusters = rows()
            .into_iter()
            .filter_map(|row| row.site.admitted().ok());
        clusters
            .chain([ipv6])
            .map(|cluster| first_host(&cluster))
            .collect()
    });
    let is_wanted = |(path, text): &(String, String)| {
        parts.iter().any(|it| path.contains(it)) && !text.contains("FromTheProject")
    };
    ALL.iter()
        .map(|files| Files::from_iter(files.clone().into_iter().filter(is_wanted)))
        .filter(|it| !it.is_empty())
        .collect()
}

fn or_fail<T>(outcome: Result<T, String>) -> T {
    outcome.unwrap_or_else(|said| panic!("{said}"))
}

#[test]
fn systemd_accepts_every_unit() {
    if !real::is_provided("systemd-analyze verify") {
        return;
    }
    let sets = written(&["/etc/systemd/"]);
    let seen: BTreeSet<String> = sets
        .iter()
        .flat_map(|files| or_fail(real::verify_units(files)))
        .collect();
    let expected = "containerd.service cri-docker.service etcd.service kubelet.service \
             kubernetes-api-proxy.service kubernetes-approve.service kubernetes-approve.timer \
             kubernetes-etcd-snapshot.service kubernetes-etcd-snapshot.timer \
             kubernetes-renew.service kubernetes-renew.timer kubernetes-virtual-ip.service";
    assert_eq!(Vec::from_iter(seen).join(" "), expected);

    for (right, wrong) in [
        ("RestartSec", "RestartSeconds"),
        ("/bin/etcd", "/bin/absent"),
    ] {
        let spoil = |(path, text): (&String, &String)| (path.clone(), text.replace(right, wrong));
        assert!(
            real::verify_units(&sets.first().unwrap().iter().map(spoil).collect())
                .unwrap_err()
                .contains(wrong)
        );
    }
}

#[test]
fn haproxy_and_keepalived_accept_their_files() {
    if !real::is_provided("haproxy -c and keepalived --config-test") {
        return;
    }
    for (file, check) in [
        ("api-proxy.cfg", "haproxy -c -f"),
        ("virtual-ip.conf", "keepalived --config-test -f"),
    ] {
        let (sets, script) = (written(&[file]), format!("{check} /etc/kubernetes/{file}"));
        assert!(sets.len() > 2, "{file}");
        sets.iter()
            .for_each(|files| drop(or_fail(real::run(files, &script))));
        let spoilt = format!("echo 'no such line' >>/etc/kubernetes/{file}; {script}");
        assert!(real::run(sets.first().unwrap(), &spoilt).is_err(), "{file}");
    }
}

/// Each value of a TOML file as `table key=value`. Both we and containerd write one a line.
fn values(toml: &str) -> BTreeSet<String> {
    let (mut table, mut found) = (String::new(), BTreeSet::new());
    for line in toml
        .lines()
        .map(|line| line.replace(['"', '\'', ' '], ""))
        .filter(|line| !line.starts_with('#'))
    {
        if line.starts_with('[') {
            table = line;
        } else if line.contains('=') {
            found.insert(format!("{table} {line}"));
        }
    }
    found
}

#[test]
fn containerd_reads_back_every_value() {
    if !real::is_provided("containerd config dump") {
        return;
    }
    // The lab has no containerd that reads format 4, so those files are made for 2.1 instead.
    let mut sets = BTreeSet::new();
    for mut row in rows() {
        let version = row.site.data.entry("containerd_version".into());
        version.or_insert("2.1.5".into());
        if let Ok(cluster) = row.site.admitted() {
            let mut files = first_host(&cluster);
            files.retain(|path, text| path == CONTAINERD && !text.contains("FromTheProject"));
            sets.extend((!files.is_empty()).then_some(files));
        }
    }
    sets.insert(first_host(&cluster_with(
        "containerd_version: 1.7.28, containerd_default_runtime_name: nvidia, cgroup_driver: \
         cgroupfs, containerd_socket: /run/c.sock",
    )));
    let mut formats = BTreeSet::new();
    for files in &sets {
        let is_old = files[CONTAINERD].contains("\nversion = 2");
        let program = if is_old {
            "/usr/bin/containerd"
        } else {
            "/usr/local/bin/containerd"
        };
        // It leaves out what it does not know.
        let dumped = values(&or_fail(real::run(
            files,
            &format!("{program} config dump"),
        )));
        let lost: Vec<String> = values(&files[CONTAINERD])
            .difference(&dumped)
            // The dump lists the files that were imported, in the place of their pattern.
            .filter(|value| !value.starts_with(" imports="))
            .cloned()
            .collect();
        assert!(lost.is_empty(), "{program} lost {lost:#?}");
        formats.insert(is_old);
    }
    assert_eq!(formats.len(), 2);
}

/// The flags that name a path outside their pod's mounts, in the manifests that kubeadm makes of
/// this file.
fn outside_mounts(files: &Files) -> Vec<String> {
    let script = format!(
        "kubeadm init phase control-plane all --config {KUBEADM} >/tmp/log 2>&1 || cat /tmp/log >&2
        for pod in /etc/kubernetes/manifests/*; do echo ---; cat $pod; done"
    );
    let pods = crate::modules::kubernetes::manifest::documents(
        &or_fail(real::run(files, &script)),
        "pods",
    )
    .unwrap();
    assert_eq!(pods.len(), 3);
    let outside = |container: &Value| {
        let mounts: Vec<String> = container
            .get("volumeMounts")
            .items()
            .iter()
            .map(|it| it.get("mountPath").to_string())
            .collect();
        let is_outside = |path: &str| {
            path.starts_with('/')
                && !mounts
                    .iter()
                    .any(|mount| Path::new(path).starts_with(mount))
        };
        let flags = container
            .get("command")
            .items()
            .iter()
            .filter_map(|word| word.as_str()?.split_once('='));
        flags
            .filter(|(_, value)| is_outside(value))
            .map(|(name, _)| name.to_owned())
            .collect::<Vec<_>>()
    };
    pods.iter()
        .flat_map(|pod| outside(&pod.get("spec").get("containers").items()[0]))
        .collect()
}

#[test]
fn every_path_in_a_flag_is_mounted_or_warned_of() {
    let cluster = cluster_with(
        "apiserver_extra_arguments: ['audit-webhook-config-file: /var/log/audit/log', 'oidc-ca-file: /etc/ssl/certs/a.pem', 'token-auth-file: /ab/c',
           'audit-policy-file: /a/policy', 'client-ca-file: /etc/kubernetes/pki/both.crt'],
         apiserver_extra_volumes: {a: {hostPath: /srv/a, mountPath: /a}},
         controllermanager_extra_arguments: ['flex-volume-plugin-dir: /tmp/flex', 'root-ca-file: /a/ca'],
         scheduler_extra_arguments: ['tls-cert-file: /etc/kubernetes/pki/s.crt', 'kubeconfig: /etc/kubernetes/scheduler.conf']",
    );
    let flag = |warning: &Unmounted| warning.to_string().split(' ').next().unwrap().to_owned();
    let warned =
        |cluster: &Desired| Vec::from_iter(unmounted(cluster, &cluster.hosts[0]).iter().map(flag));
    assert_eq!(
        warned(&cluster),
        [
            "--audit-webhook-config-file",
            "--token-auth-file",
            "--root-ca-file",
            "--tls-cert-file"
        ]
    );
    let no_paths = "apiserver_extra_arguments: ['audit-log-path: /dev/stdout', 'etcd-prefix: /mine'], \
             encrypt_secrets: true";
    assert_eq!(warned(&cluster_with(no_paths)), [""; 0]);

    if !real::is_provided("the mounts of kubeadm's pods") {
        return;
    }
    assert_eq!(outside_mounts(&first_host(&cluster)), warned(&cluster));
    // kubeadm refuses a release that is newer than itself, and makes users for a rootless control
    // plane.
    for files in written(&[KUBEADM]).iter().filter(|it| {
        !["v1.36", "Rootless"]
            .iter()
            .any(|part| it[KUBEADM].contains(part))
    }) {
        assert_eq!(outside_mounts(files), [""; 0], "{}", files[KUBEADM]);
    }
}
