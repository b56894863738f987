//! Private keys stay on a controller unless the run needs them.

use std::sync::{Arc, LazyLock};

use super::probed::probe;
use super::{Site, messages};
use crate::modules::kubernetes::observe::probe::Probe;
use crate::modules::kubernetes::render::config;
use crate::modules::kubernetes::render::credentials::{Credentials, needs_private_keys};
use crate::modules::kubernetes::render::desired::Desired;
use crate::testing::real::{self, Files};

const PRIVATE: &str = "find /etc/kubernetes/pki -name '*.key' -exec chmod 600 {} +";

fn sent_keys(cluster: &Desired, at: usize) -> Files {
    let mut files = real::files(&config::input(cluster, &cluster.hosts[at]).unwrap());
    files.retain(|path, _| path.ends_with(".key"));
    files
}

/// What a first run writes to `cp1`.
static FOUNDED: LazyLock<Files> = LazyLock::new(|| {
    let cluster = Site::default().admitted().unwrap();
    let mut files = real::files(&config::input(&cluster, &cluster.hosts[0]).unwrap());
    files.retain(|path, _| path.starts_with("/etc/kubernetes/pki/"));
    files
});

/// `cp1` has given this answer, and the other controllers are bare. The first `targets` hosts are
/// the run's.
fn cluster(answer: &str, targets: usize) -> Desired {
    let mut cluster = Site {
        probe: answer.into(),
        ..Site::default()
    }
    .desired()
    .unwrap();
    for host in cluster.hosts.iter_mut().skip(targets) {
        host.is_target = false;
    }
    cluster
}

fn needs_keys(cluster: &Desired) -> bool {
    needs_private_keys(cluster, |host| host.is_target)
}

fn settled(mut cluster: Desired) -> Desired {
    cluster.credentials = Some(
        Credentials::gather(&cluster, &Credentials::default())
            .unwrap()
            .into(),
    );
    cluster
}

#[test]
fn a_rerun_neither_fetches_nor_writes_a_key() {
    if !real::is_provided("the probe of a controller's keys") {
        return;
    }
    let mut files = FOUNDED.clone();
    files.insert(
        "/etc/kubernetes/files/encryption.yaml".into(),
        "keys:\n- name: a\n  secret: c2VjcmV0\n".into(),
    );
    let answer = probe(&files, PRIVATE, false);
    assert!(!answer.contains("PRIVATE KEY") && !answer.contains("c2VjcmV0"));

    let rerun = cluster(&answer, 1);
    assert!(!needs_keys(&rerun));
    let rerun = settled(rerun);
    assert!(sent_keys(&rerun, 0).is_empty());
    let sent = real::files(&config::input(&rerun, &rerun.hosts[0]).unwrap());
    for (path, text) in FOUNDED.iter().filter(|(path, _)| !path.ends_with(".key")) {
        assert_eq!(&sent[path], text, "{path}");
    }
    assert!(
        rerun
            .credentials
            .as_ref()
            .unwrap()
            .without_withheld(&rerun)
            .shared
            .is_empty()
    );
}

#[test]
fn a_new_controller_gets_the_real_keys_and_its_preview_needs_none() {
    if !real::is_provided("the probe of a controller's keys") {
        return;
    }
    let answer = probe(&FOUNDED, PRIVATE, false);
    let mut preview = cluster(&answer, 2);
    assert!(needs_keys(&preview));
    let probe_of_cp1 = Arc::get_mut(&mut preview.hosts[0].probe).unwrap();
    probe_of_cp1.pki = Probe::parse(&answer).pki.with_stand_in_keys();
    let preview = settled(preview);
    assert!(sent_keys(&preview, 0).is_empty());
    assert!(preview.hosts[0].probe.pki.has_stand_in_keys());

    let run = settled(cluster(&probe(&FOUNDED, PRIVATE, true), 2));
    let sent = sent_keys(&run, 1);
    assert_eq!(sent.len(), 7);
    assert!(sent.keys().eq(sent_keys(&preview, 1).keys()));
    for name in ["ca", "front-proxy-ca", "etcd/ca", "sa"] {
        let path = format!("/etc/kubernetes/pki/{name}.key");
        assert_eq!(sent[&path], FOUNDED[&path]);
    }
}

#[test]
fn damage_to_a_key_is_noticed_without_fetching_it() {
    if !real::is_provided("the probe of a controller's keys") {
        return;
    }
    let after = |damage: &str| {
        cluster(
            &probe(
                &FOUNDED,
                &format!("{PRIVATE}; cd /etc/kubernetes/pki; {damage}"),
                false,
            ),
            1,
        )
    };
    for damage in ["rm etcd/peer.crt", "rm etcd/client.key", "chmod 644 sa.key"] {
        assert!(needs_keys(&after(damage)), "{damage}");
    }
    let swapped = after("cp front-proxy-ca.key ca.key");
    assert!(needs_keys(&swapped));
    let error = Credentials::gather(&swapped, &Credentials::default())
        .err()
        .unwrap();
    assert!(
        messages(&error).contains("ca.key is not the key of ca.crt"),
        "{error}"
    );
}
