//! The rules that guard a running cluster, where a lab cannot bring them about or would take long
//! to.

use std::sync::Arc;

use super::{Site, map_of, messages, parsed};
use crate::base::error::Error;
use crate::base::value::Value;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::checks::{self, status};
use crate::modules::kubernetes::jobs::remove::leaving::{self, LeavingNode};
use crate::modules::kubernetes::jobs::upgrade;
use crate::modules::kubernetes::observe::members::Unreachable;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::version::Version;

/// A letter a member: `h` is healthy, `d` is dead and `l` a learner. A capital marks one that is to
/// go.
fn etcd(letters: &str) -> Etcd {
    let member = |letter: char| EtcdMember {
        name: letter.into(),
        healthy: "hH".contains(letter),
        learner: "lL".contains(letter),
        ..EtcdMember::default()
    };
    Etcd {
        members: letters.chars().map(member).collect(),
        ..Etcd::default()
    }
}

#[test]
fn no_member_is_stopped_or_removed_at_the_cost_of_the_quorum() {
    let rows = [
        // The members; whether those may pause; whether they may be removed.
        ("H", true, false),
        ("Hh", true, true),
        ("Hd", false, false),
        ("Dh", false, false),
        ("Hhh", true, true),
        ("Hhd", false, false),
        ("Dhh", true, true),
        ("DHh", false, true),
        ("DDh", false, false),
        ("HHH", false, false),
        ("Hhhl", true, true),
        ("Hhdl", false, false),
        ("Lhhd", true, true),
        ("Hhhhd", true, true),
        ("Hhhdd", false, false),
        ("Dhhhd", true, true),
        ("", false, false),
    ];
    for (letters, may_pause, may_remove) in rows {
        let (etcd, goes) = (etcd(letters), |member: &EtcdMember| {
            member.name.chars().all(char::is_uppercase)
        });
        assert_eq!(
            (etcd.may_pause(goes).is_ok(), etcd.may_remove(goes).is_ok()),
            (may_pause, may_remove),
            "{letters}"
        );
    }
}

/// A cluster that runs `version`, with more sections in every host's probe.
fn running(version: &str, data: &str, more: &str) -> Desired {
    let mut cluster = Site {
        data: map_of(data),
        ..Site::default()
    }
    .desired()
    .unwrap();
    for host in &mut cluster.hosts {
        let plane = format!(
            "\n@@ apiserver\n    - --cloud-provider=external\n    image: \
             r/kube-apiserver:v{version}"
        );
        let plane = if host.is_controller() {
            plane.as_str()
        } else {
            ""
        };
        host.probe = parsed(&format!(
            "\n@@ uid\n0\n@@ systemd\n\n@@ kubelet.conf\n\n@@ config\n\n@@ \
             kubelet\n{version}-1.1{plane}{more}"
        ));
    }
    cluster.goal = Goal::Upgrade;
    cluster
}

fn said(problems: Vec<Error>) -> String {
    problems.iter().map(messages).collect()
}

#[test]
fn an_upgrade_keeps_to_the_skew_rules() {
    for (from, data, problem) in [
        ("1.33.4", "kubernetes_version: 1.33.9", ""),
        ("1.33.4", "kubernetes_version: 1.34.0", ""),
        (
            "1.33.4",
            "kubernetes_version: 1.35.0",
            "cannot skip a minor make every controller a target, or upgrade to 1.34 first",
        ),
        ("1.33.4", "kubernetes_version: 2.0.0", "cannot skip a minor"),
        ("1.34.3", "kubernetes_version: 1.33.4", "only goes forward"),
        ("1.34.3", "kubernetes_version: 1.34.2", "only goes forward"),
        ("1.34.3", "{}", "names no version"),
        (
            "1.33.4",
            "{kubernetes_version: 1.34.0, kubernetes_package_version: 1.33.4}",
            "its packages would be 1.33.4",
        ),
        (
            "1.33.4",
            "{kubernetes_version: 1.33.9, kubernetes_package_version: 1.33.4}",
            "its packages would be 1.33.4",
        ),
        (
            "1.33.4",
            "{kubernetes_version: 1.33.4, kubernetes_package_version: 1.34.0}",
            "its packages would be 1.34.0",
        ),
        (
            "1.33.4",
            "{kubernetes_version: 1.34.0, kubernetes_package_version: 1.34.0-1.1}",
            "",
        ),
    ] {
        let found = said(checks::upgrade::skew(&running(from, data, "")));
        assert!(
            found.contains(problem) && found.is_empty() == problem.is_empty(),
            "{from}, {data}: {found}"
        );
    }
    let mut cluster = running("1.34.3", "kubernetes_version: 1.35.0", "");
    cluster.nodes = Some(Arc::new([Node {
        name: "old".into(),
        version: Some(Version::new(1, 31, 0)),
        ..Node::default()
    }]));
    assert!(
        said(checks::upgrade::skew(&cluster))
            .contains("the kubelet of old would be more than 3 minors older")
    );
    cluster.hosts[1].is_target = false;
    assert!(
        said(checks::upgrade::skew(&cluster))
            .contains("w1: a worker is upgraded to the controllers' minor, 1.34")
    );
}

#[test]
fn an_upgrade_has_begun_once_a_controller_is_marked_or_ahead() {
    let mut cluster = running("1.33.4", "{}", "");
    assert!(!upgrade::has_begun(&cluster));
    assert!(upgrade::has_begun(&running(
        "1.33.4",
        "{}",
        "\n@@ upgrading\n"
    )));
    cluster.hosts[0] = running("1.34.3", "{}", "").hosts.remove(0);
    assert!(upgrade::has_begun(&cluster));
}

#[test]
fn a_flag_that_the_next_minor_removes_is_named() {
    let flags = "\n@@ kubelet-flags\nKUBELET_EXTRA_ARGS=\"--cloud-config=/x --v=2\"";
    let found = |from, to| {
        let cluster = running(from, &format!("kubernetes_version: {to}"), flags);
        said(checks::upgrade::host_problems(&cluster, &cluster.hosts[0]))
    };
    assert_eq!(found("1.31.0", "1.32.0"), "");
    assert!(
        found("1.32.0", "1.33.0")
            .contains("the API server runs with --cloud-provider, which 1.33 removed")
    );
    assert!(
        !found("1.32.0", "1.33.0").contains("kubelet")
            && found("1.33.0", "1.34.0").contains("the kubelet runs with --cloud-config")
    );
}

#[test]
fn only_an_upgrade_takes_etcd_to_its_next_minor_and_only_from_the_right_release() {
    let found = |goal, from: &str, data: &str| {
        let cluster = running(
            "1.34.3",
            data,
            &format!("\n@@ etcd-data\n\n@@ etcd\netcd Version: {from}"),
        );
        said(checks::all(&Desired { goal, ..cluster }))
    };
    assert!(
        found(Goal::Converge, "3.5.33", "etcd_version: 3.6.14")
            .contains("run the plan kubernetes::upgrade")
    );
    assert!(
        found(
            Goal::Converge,
            "3.5.33",
            "etcd_source: https://m.test/etcd-v3.6.14.tar.gz"
        )
        .contains("no way back")
    );
    assert!(found(Goal::Upgrade, "3.5.30", "etcd_version: 3.6.14").contains("needs 3.5.32 first"));
    assert!(found(Goal::Upgrade, "3.5.33", "etcd_version: 3.7.1").contains("one minor at a time"));
    assert!(!found(Goal::Upgrade, "3.5.33", "etcd_version: 3.6.14").contains("etcd_version"));
    assert!(!found(Goal::Converge, "3.5.30", "etcd_version: 3.5.33").contains("etcd_version"));
}

#[test]
fn work_that_was_cut_short_holds_up_all_but_its_own_plan() {
    for (mark, work, plan) in [
        ("upgrading", Work::Upgrade, "upgrade"),
        ("rotation", Work::RotateCa, "rotate_ca"),
        ("restoring", Work::Restore, "restore"),
    ] {
        let cluster = running("1.34.3", "{}", &format!("\n@@ {mark}\n"));
        assert_eq!(said(checks::cluster::unfinished(&cluster, &[work])), "");
        let install = Desired {
            goal: Goal::Converge,
            ..cluster
        };
        assert!(
            said(checks::all(&install)).contains(&format!("kubernetes::{plan} has not finished"))
        );
    }
}

#[test]
fn a_report_names_unfinished_work_on_a_worker_that_is_no_target() {
    let mut cluster = running("1.34.3", "{}", "");
    cluster.hosts[3].probe = parsed("\n@@ upgrading\n");
    cluster.hosts[3].is_target = false;
    let report = checks::status::report(&cluster, &[]);
    assert!(
        report
            .get("problems")
            .to_json()
            .contains("has not finished on w1")
    );
}

#[test]
fn a_dead_target_never_stands_for_a_host_that_is_alive() {
    let mut cluster = running("1.34.3", "{}", "");
    cluster
        .hosts
        .iter_mut()
        .for_each(|host| host.is_target = false);
    let target = cluster.hosts.remove(3).target;
    for (name, address, is_refused) in [
        ("cp2", "10.9.9.9", true),
        ("w1", "10.0.0.2", true),
        ("w1", "10.0.0.4", false),
    ] {
        let leaving = [LeavingNode {
            target: target.clone(),
            name: name.into(),
            addresses: vec![address.parse().unwrap()],
        }];
        assert_eq!(
            said(leaving::aliases_of_running_hosts(&cluster, &leaving)).contains("give -t cp2"),
            is_refused,
            "{name} at {address}"
        );
    }
}

#[test]
fn a_host_that_refuses_is_not_taken_for_dead() {
    let mut cluster = running("1.34.3", "{}", "");
    let target = cluster.hosts.remove(3).target;
    for (code, is_refused) in [
        ("CONNECT_ERROR", false),
        ("HOST_KEY_ERROR", true),
        ("AUTH_ERROR", true),
        ("SUDO_DENIED", true),
        ("TIMEOUT", true),
    ] {
        let error = Error::new("puppetlabs.tasks/connect-error", "the cause").code(code);
        cluster.unreachable = vec![Unreachable {
            target: target.clone(),
            is_target: true,
            is_controller: false,
            error,
        }];
        assert_eq!(
            said(leaving::not_dead(&cluster)).contains("it is not dead: the cause"),
            is_refused,
            "{code}"
        );
    }
}

#[test]
fn deprecated_apis_are_read_from_the_metrics() {
    let metrics = r#"apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="resource.k8s.io",removed_release="1.38",resource="resourceclaims",subresource="status",version="v1beta1"} 1"#;
    let expected = [
        ("endpoints in v1".into(), None),
        (
            "resourceclaims in resource.k8s.io/v1beta1".into(),
            Some(Version::new(1, 38, 0)),
        ),
    ];
    assert_eq!(upgrade::risks::requested_apis(metrics), expected.into());
}

#[test]
fn a_budgets_selector_becomes_a_query() {
    let given = "{matchLabels: {app: web}, matchExpressions: [{key: a, operator: In, values: [x, z]},
      {key: b, operator: NotIn, values: [x]}, {key: c, operator: Exists}, {key: d, operator: DoesNotExist}]}";
    assert_eq!(
        upgrade::risks::selector_query(&Value::Map(map_of(given))),
        "app=web,a in (x,z),b notin (x),c,!d"
    );
}

#[test]
fn status_shows_alarms_strangers_and_a_split() {
    let mut cluster = running("1.34.3", "{}", "");
    for (host, id) in cluster.hosts.iter_mut().zip(1..=2) {
        let member = |id: u32| {
            format!(r#"{{"ID":"{id}","name":"m{id}","peerURLs":["https://10.0.0.{id}:2380"]}}"#)
        };
        let report = [
            format!(
                r#"{{"header":{{"cluster_id":"{id}","member_id":"{id}"}},"dbSize":"3145728","leader":"1"}}"#
            ),
            format!(
                r#"{{"members":[{},{},{}]}}"#,
                member(1),
                member(2),
                member(9)
            ),
            r#"{"healthy":true}"#.into(),
            r#"{"alarms":[{"memberID":"2","alarm":"NOSPACE"}]}"#.into(),
        ];
        host.probe = parsed(&format!(
            "\n@@ etcd-data\n\n@@ etcd.env\n\n@@ etcd https://10.0.0.{id}:2379\n{}",
            report.join("\n")
        ));
    }
    let drawn = status::report(&cluster, &[]).get("_output").to_string();
    for text in [
        "healthy, leader",
        "3.0 MiB",
        "cp2: etcd has the alarm NOSPACE",
        "m9: it is an etcd member, but no controller",
        "different clusters",
    ] {
        assert!(drawn.contains(text), "{text} is not in:\n{drawn}");
    }
}
