//! Which safeguards a cluster gets, and how they give way to the rest of the data.

use super::effects::sent_to;
use super::{Site, map_of, messages, parsed};
use crate::base::pki::x509::{KeyKind, Pair, Request};
use crate::base::value::Value;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::kubeadm;

const SIGNS: [&str; 7] = [
    "name: encryption-provider-config",
    "audit-log-path",
    "kubernetes-etcd-snapshot.timer",
    "User=etcd",
    "name: profiling",
    "serverTLSBootstrap",
    "kubernetes-renew.timer",
];

fn site(data: &str) -> Site {
    Site {
        data: map_of(&format!("{{{data}}}")),
        ..Site::default()
    }
}

/// The signs of the safeguards that a new cluster lacks.
fn lacking(data: &str) -> Vec<&'static str> {
    let cluster = site(data).admitted().unwrap();
    let sent = sent_to(&cluster, &cluster.hosts[0]);
    SIGNS
        .into_iter()
        .filter(|sign| !sent.contains(sign))
        .collect()
}

/// `cp1` runs a cluster, and says these sections too.
fn running(data: &str, sections: &str) -> Desired {
    let mut cluster = site(data).desired().unwrap();
    cluster.hosts[0].probe = parsed(&format!("\n@@ kubelet.conf\n\n@@ config\n{sections}"));
    cluster
}

#[test]
fn a_new_cluster_has_each_safeguard_that_its_data_does_not_work_against() {
    let rows: [(&str, &[&str]); 8] = [
        ("", &[]),
        ("profile: plain", &SIGNS),
        (
            "etcd_snapshot_schedule: Never, audit_log: false",
            &SIGNS[1..3],
        ),
        (
            "profile: cis, disable_profiling: false",
            &["name: profiling"],
        ),
        ("cloud_provider: external", &["serverTLSBootstrap"]),
        (
            "kubelet_extra_config: {tlsCertFile: /a}",
            &["serverTLSBootstrap"],
        ),
        ("etcd_extra_variables: {wal-dir: /fast}", &["User=etcd"]),
        ("feature_gates: {RootlessControlPlane: true}", &SIGNS[..2]),
    ];
    for (data, signs) in rows {
        assert_eq!(lacking(data), signs, "{data}");
    }
}

#[test]
fn a_running_cluster_has_them_only_if_it_was_founded_so_or_its_data_asks() {
    let has_audit_log = |cluster: &Desired| cluster.safeguards(cluster.first()).keeps_audit_log;
    let old = running("encrypt_secrets: true, etcd_own_user: false", "");
    assert!(!has_audit_log(&old));
    assert_eq!(old.missing_safeguards().len(), 5);
    assert!(
        running("profile: plain", "")
            .missing_safeguards()
            .is_empty()
    );
    assert!(has_audit_log(&running("profile: safe", "")));
    assert!(has_audit_log(&running(
        "",
        "\n@@ lineage\n# A heading\r\ndefaults: safe\r\n"
    )));
}

#[test]
fn the_datas_own_flags_win_and_its_lists_drop_no_safeguard() {
    let values = |data: &str, flag: &str| {
        let cluster = site(data).admitted().unwrap();
        let configuration = Value::from(kubeadm::cluster_configuration(&cluster, cluster.first()));
        let flags = configuration
            .dig(&["apiServer", "extraArgs"])
            .items()
            .iter();
        let named = flags.filter(|it| it.get("name").as_str() == Some(flag));
        Vec::from_iter(named.map(|it| it.get("value").to_string()))
    };
    let own =
        "apiserver_extra_arguments: ['audit-log-path: -', 'encryption-provider-config: /own']";
    assert_eq!(values(own, "audit-log-path"), ["-"]);
    assert_eq!(values(own, "encryption-provider-config"), ["/own"]);
    let merged =
        "kubeadm_extra_config: {apiServer: {extraArgs: [{name: profiling, value: 'true'}]}}";
    assert_eq!(values(merged, "profiling"), ["true"]);
    assert_eq!(values(merged, "encryption-provider-config").len(), 1);
}

#[test]
fn a_store_that_could_get_nothing_is_refused() {
    let keys = "backup_store_access_key: an-id, backup_store_secret_key: a-word";
    for (data, refusal) in [
        (
            "backup_store: 's3://vault'".to_owned(),
            "it needs backup_store_access_key",
        ),
        (
            format!("backup_store: 's3://vault', etcd_snapshot_schedule: never, {keys}"),
            "no controller makes",
        ),
        (
            format!("backup_store: 's3://vault/../a', {keys}"),
            "is not s3://BUCKET",
        ),
        (
            "backup_store_endpoint: 'https://s3.test/vault'".to_owned(),
            "and no path",
        ),
    ] {
        let said = messages(&site(&data).admitted().err().unwrap());
        assert!(said.contains(refusal), "{data}: {said}");
    }
}

#[test]
fn a_certificate_that_the_timer_has_renewed_is_not_replaced_by_the_datas_older_one() {
    let authority = Pair::authority("etcd", KeyKind::P256).unwrap();
    let lasting = |days| {
        let request = Request {
            common_name: "client",
            names: &[],
            server: false,
            life: time::Duration::days(days),
        };
        authority.issue(&request, KeyKind::P256).unwrap()
    };
    let renewed = lasting(1000);
    for (days, is_kept) in [(-1, true), (20, true), (200, false)] {
        let given = lasting(days);
        let mut site = Site {
            probe: format!(
                "\n@@ pki/etcd/client.crt\n{}\n@@ pki/etcd/client.key\n{}",
                renewed.certificate, renewed.key
            ),
            ..Site::default()
        };
        site.data
            .insert("etcd_ca_crt".into(), authority.certificate.as_str().into());
        site.data
            .insert("etcd_ca_key".into(), authority.key.as_str().into());
        site.own_data
            .insert("etcdclient_crt".into(), given.certificate.into());
        site.own_data
            .insert("etcdclient_key".into(), given.key.into());
        let cluster = site.admitted().unwrap();
        let sent = sent_to(&cluster, &cluster.hosts[0]);
        assert_eq!(sent.contains(&renewed.certificate), is_kept, "{days} days");
    }
}

#[test]
fn a_job_that_ended_without_an_answer_has_failed_unless_it_still_runs() {
    let problems = |lines: &str| {
        let cluster = running(
            "",
            &format!("\n@@ time\n9000\n@@ job kubernetes-renew\n{lines}"),
        );
        checks::scheduled::problems(cluster.first()).concat()
    };
    assert_eq!(problems("active\ninactive\n"), "");
    assert_eq!(problems("active\nactivating\n1000\n"), "");
    assert!(problems("active\ninactive\n1000\n").contains("failed 2 hours ago: it was cut short"));
    assert!(problems("inactive\ninactive\n").contains("kubernetes-renew.timer is not active"));
}
