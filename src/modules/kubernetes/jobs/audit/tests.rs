use super::*;

fn finding(id: &str, sections: &str) -> Finding {
    let host = Evidence::parse("cp1".into(), true, &format!("\n@@ {sections}"));
    let controls = controls::all().unwrap();
    let control = controls.iter().find(|control| control.id == id).unwrap();
    control.judge(&host).unwrap()
}

#[test]
fn a_control_is_judged_by_what_the_program_really_does() {
    use Verdict::*;
    let api = |flags: &str| {
        format!(
            "program kube-apiserver\nkube-apiserver\n{}",
            flags.replace(' ', "\n")
        )
    };
    let kubelet = |flags: &str, config: &str| {
        format!("program kubelet\n{flags}\n@@ kubelet-config 0\n{config}")
    };
    let rows = [
        (
            "1.2.15",
            api(""),
            Failed,
            "--profiling is unset, which means true",
        ),
        (
            "1.2.15",
            api("--profiling=False"),
            Passed,
            "--profiling=False",
        ),
        (
            "1.2.15",
            api("--profiling=false --profiling"),
            Failed,
            "--profiling=true",
        ),
        (
            "1.2.15",
            "program kubelet\n".into(),
            Failed,
            "kube-apiserver does not run",
        ),
        ("1.2.17", api("--audit-log-maxage 30"), Passed, "=30"),
        ("1.2.17", api("--audit-log-maxage=7"), Failed, "=7"),
        ("1.2.6", api(""), Failed, "which means AlwaysAllow"),
        (
            "1.2.8",
            api("--authorization-mode=RBAC --authorization-mode=Node"),
            Passed,
            "RBAC,Node",
        ),
        ("1.2.2", api("--token-auth-file=/a"), Failed, "/a"),
        (
            "1.2.4",
            api("--kubelet-client-key=/k"),
            Failed,
            "--kubelet-client-certificate is unset",
        ),
        ("1.2.1", api("--anonymous-auth=false"), Manual, "=false"),
        (
            "2.2",
            "program etcd\n@@ etcd-variables\nETCD_CLIENT_CERT_AUTH=true".into(),
            Passed,
            "=true",
        ),
        ("2.2", api(""), Manual, "does not run on this host"),
        (
            "4.2.1",
            "program kubelet\nkubelet".into(),
            Failed,
            "which means true",
        ),
        (
            "4.2.1",
            kubelet("kubelet", "kind: a"),
            Passed,
            "which means false",
        ),
        (
            "4.2.1",
            kubelet(
                "--anonymous-auth=true",
                "authentication: {anonymous: {enabled: false}}",
            ),
            Failed,
            "=true",
        ),
        (
            "4.2.10",
            kubelet(
                "kubelet",
                "rotateCertificates: true\n@@ kubelet-config 1/a\nrotateCertificates: false",
            ),
            Failed,
            "false",
        ),
        (
            "4.1.9",
            "files kubelet-config\n400 root:root /a".into(),
            Passed,
            "/a has mode 400",
        ),
        (
            "4.1.9",
            "files kubelet-config\n440 root:root /a".into(),
            Failed,
            "/a has mode 440",
        ),
        (
            "1.1.12",
            "files etcd-data\n700 etcd:root /a b".into(),
            Failed,
            "/a b belongs to etcd:root",
        ),
        (
            "4.3.1",
            "kube-proxy\nmetricsBindAddress: 0.0.0.0:10249".into(),
            Failed,
            "0.0.0.0",
        ),
        ("4.3.1", api(""), Manual, "did not answer"),
    ];
    for (id, sections, verdict, evidence) in rows {
        let found = finding(id, &sections);
        assert!(
            found.0 == verdict && found.1.contains(evidence),
            "{id} of {sections}: {found:?}"
        );
    }
}

#[test]
fn one_host_fails_a_control_for_the_cluster_and_is_named() {
    let host = |name: &str, mode: u32| {
        let output = format!("\n@@ files kubelet-config\n{mode} root:root /config");
        Evidence::parse(name.into(), false, &output)
    };
    let report = report("one", &[host("w1", 600), host("w2", 644)], Vec::new()).unwrap();
    let text = report.get("_output").to_string();
    let row = text
        .lines()
        .find(|line| line.starts_with("4.1.9 "))
        .unwrap();
    assert!(
        row.contains("failed") && row.contains("profile: cis"),
        "{row}"
    );
    assert!(row.ends_with("w2: /config has mode 644"), "{row}");
    assert!(!text.contains("\n1.2.15 "), "workers have no API server");
}

#[test]
fn every_automated_control_has_a_test_and_a_way_to_mend_it() {
    for control in controls::all().unwrap() {
        assert!(
            control.manual || (control.has_test() && control.mend().is_some()),
            "{}",
            control.id
        );
    }
}
