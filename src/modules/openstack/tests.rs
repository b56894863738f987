//! The decisions that need no cloud.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::autoscale::Policy;
use super::layout::Layout;
use super::resources::{FLOATING_IP_PART, Kind, Resource, Resources};
use super::rules::Rule;
use super::settings::Settings;
use crate::base::value::{Value, map};
use crate::modules::support::settings::reader::Declarations;

fn json(text: &str) -> Value {
    Value::from_json(text).unwrap()
}

fn resource(kind: Kind, part: &str, id: &str, members: &str) -> Resource {
    let mut body = json(&format!("{{{members}}}")).as_map().cloned().unwrap();
    body.insert("id".into(), id.into());
    Resource {
        kind,
        part: part.into(),
        body: body.into(),
    }
}

/// Servers with their ports, each given by its part and status.
fn with_hosts(hosts: &[(&str, &str)]) -> Resources {
    let host = |(part, status): &(&str, &str)| {
        let state = format!(
            r#""status": "{status}", "OS-SRV-USG:launched_at": "2026-01-01T00:00:00.000000""#
        );
        let plugged = format!(r#""device_id": "{part}""#);
        [
            resource(Kind::Server, part, part, &state),
            resource(Kind::Port, part, &format!("{part}-port"), &plugged),
        ]
    };
    Resources::classify(hosts.iter().flat_map(host).collect())
}

fn parts(layout: &Layout) -> [String; 2] {
    [&layout.staying, &layout.leaving].map(|slots| {
        slots
            .iter()
            .map(|it| it.part())
            .collect::<Vec<_>>()
            .join(" ")
    })
}

#[test]
fn scaling_out_fills_gaps_and_scaling_in_takes_the_broken_and_then_the_last() {
    let resources = with_hosts(&[
        ("worker-10", "ACTIVE"),
        ("worker-1", "SHUTOFF"),
        ("worker-3", "ACTIVE"),
    ]);
    let scaled = |amount: Value| parts(&Layout::scaled(&amount, &resources, None).unwrap());
    assert_eq!(
        scaled("+2".into()),
        ["worker-1 worker-2 worker-3 worker-4 worker-10", ""]
    );
    assert_eq!(scaled((-1).into()), ["worker-3 worker-10", "worker-1"]);
    assert_eq!(scaled("1".into()), ["worker-3", "worker-10 worker-1"]);
    assert_eq!(scaled("+0".into()), scaled(3.into()));
    for wrong in ["-4", "1001", "two", "1.5", "+", "99999999999999999999"] {
        assert!(
            Layout::scaled(&wrong.into(), &resources, None).is_err(),
            "{wrong}"
        );
    }
}

#[test]
fn the_controller_with_the_floating_ip_is_the_last_to_go() {
    let mut resources = with_hosts(&[
        ("controller-1", "ACTIVE"),
        ("controller-2", "ACTIVE"),
        ("controller-3", "ACTIVE"),
    ]);
    let tags = r#""tags": ["keelbolt-controllers=1", "keelbolt-workers=0"]"#;
    resources
        .current
        .push(resource(Kind::Group, "hosts", "group", tags));
    resources.current.push(resource(
        Kind::FloatingIp,
        FLOATING_IP_PART,
        "address",
        r#""port_id": "controller-2-port""#,
    ));
    assert_eq!(
        parts(&Layout::declared(&Settings::default(), &resources, None)),
        ["controller-2", "controller-1 controller-3"]
    );
}

#[test]
fn of_duplicates_the_one_in_use_stays_and_a_server_that_has_ever_run_is_not_obsolete() {
    let resources = Resources::classify(vec![
        resource(Kind::Server, "worker-1", "a-late", r#""status": "ACTIVE""#),
        resource(Kind::Server, "worker-1", "b-real", r#""status": "ACTIVE""#),
        resource(Kind::Port, "worker-1", "c-late", r#""device_id": """#),
        resource(Kind::Port, "worker-1", "d-real", r#""device_id": "b-real""#),
        resource(
            Kind::Port,
            "worker-1",
            "e-conflicting",
            r#""device_id": "a stranger""#,
        ),
        resource(
            Kind::Server,
            "worker-2",
            "f-failed",
            r#""status": "ERROR", "OS-SRV-USG:launched_at": null"#,
        ),
        resource(
            Kind::Server,
            "worker-3",
            "g-broken",
            r#""status": "ERROR", "OS-SRV-USG:launched_at": "2026""#,
        ),
    ]);
    let ids = |list: &[Resource]| list.iter().map(Resource::id).collect::<Vec<_>>().join(" ");
    assert_eq!(ids(&resources.current), "b-real d-real g-broken");
    assert_eq!(ids(&resources.obsolete), "a-late c-late f-failed");
    assert_eq!(ids(&resources.conflicting), "e-conflicting");
}

#[test]
fn a_rule_equals_its_other_spellings() {
    let rule = |members: &str| {
        Rule::read(&json(&format!(r#"{{"direction": "ingress", {members}}}"#))).unwrap()
    };
    let wide = r#""protocol": "TCP", "port_range_min": 1, "port_range_max": 65535,
                  "remote_ip_prefix": "0.0.0.0/0""#;
    assert!(rule(wide) == rule(r#""protocol": 6, "ethertype": "IPv4""#));
    assert!(
        rule(r#""remote_ip_prefix": "10.1.2.3/8""#) == rule(r#""remote_ip_prefix": "10.0.0.0/8""#)
    );
    assert!(rule(r#""remote_ip_prefix": "::/0""#) != rule(r#""remote_ip_prefix": "0.0.0.0/0""#));
}

fn policy(members: &str) -> Result<Policy, String> {
    let mut all = map! {
        "metric" => "load1",
        "step" => 2,
        "min_workers" => 2,
        "max_workers" => 5,
        "cooldown_time" => 60,
    };
    all.extend(json(&format!("{{{members}}}")).as_map().cloned().unwrap());
    Policy::read(&all.into()).map_err(|error| error.to_string())
}

#[test]
fn a_metric_moves_the_count_by_a_step_and_stops_at_the_limits() {
    let policy = policy(r#""above": 80, "below": 20.5"#).unwrap();
    let cases = [
        (81.0, 2, 4),
        (81.0, 4, 5),
        (81.0, 7, 7),
        (80.0, 3, 3),
        (20.0, 5, 3),
        (20.0, 3, 2),
        (50.0, 1, 2),
    ];
    for (mean, count, wanted) in cases {
        assert_eq!(
            policy.judge(Some(mean), count).workers,
            wanted,
            "{mean} on {count}"
        );
    }
    assert_eq!(policy.judge(None, 0).workers, 2);
    let cooling = |scaled: Option<usize>| policy.cooldown_left(scaled, 1000);
    assert_eq!(
        [None, Some(940), Some(990), Some(5000)].map(cooling),
        [0, 0, 50, 60]
    );
}

#[test]
fn a_policy_that_could_flap_or_never_act_is_refused() {
    assert!(policy("").err().unwrap().contains("needs a threshold"));
    assert!(
        policy(r#""above": 1, "below": 1"#)
            .err()
            .unwrap()
            .contains("less than above")
    );
    assert!(
        policy(r#""above": 1, "min_workers": 6"#)
            .err()
            .unwrap()
            .contains("max_workers")
    );
}

#[test]
fn the_mean_needs_a_reading_from_every_worker() {
    let readings = json(
        r#"{"hosts": {"a": {"load1": 1, "processes": {"java.bin": {"count": 2}}},
                      "b": {"load1": 2.5, "processes": {"java.bin": {"count": 4}}}}}"#,
    );
    let mean = |metric: &str, workers: &[&str]| {
        let policy = policy(&format!(r#""above": 1, "metric": "{metric}""#)).unwrap();
        policy.mean(
            &readings,
            &workers
                .iter()
                .map(|name| name.to_string())
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(mean("load1", &["a", "b"]).unwrap(), Some(1.75));
    assert_eq!(
        mean("processes.java.bin.count", &["a", "b"]).unwrap(),
        Some(3.0)
    );
    assert_eq!(
        mean("load1", &["a", "c"]).unwrap_err().msg,
        "c has no reading of 'load1'"
    );
    assert!(
        mean("laod1", &["a"])
            .unwrap_err()
            .hint
            .as_ref()
            .unwrap()
            .starts_with("did you mean 'load1'?")
    );
}

#[test]
fn the_manual_lists_every_setting() {
    let page = include_str!("../../../docs/openstack.md");
    for name in Settings::names() {
        assert!(
            page.contains(&format!("`{name}`")),
            "docs/openstack.md lacks {name}"
        );
    }
}

proptest! {
    #![proptest_config(crate::testing::fuzz::seeded(1))]

    #[test]
    fn scaling_gives_the_count_and_never_both_makes_and_deletes(
        numbers in prop::collection::btree_set(1..20usize, 0..10),
        count in 0..15usize,
    ) {
        let names: Vec<String> = numbers.iter().map(|it| format!("worker-{it}")).collect();
        let hosts: Vec<_> = names.iter().map(|name| (name.as_str(), "ACTIVE")).collect();
        let layout = Layout::scaled(&count.into(), &with_hosts(&hosts), None).unwrap();
        prop_assert_eq!(BTreeSet::from_iter(&layout.staying).len(), count);
        prop_assert_eq!(layout.leaving.len(), names.len().saturating_sub(count));
        let kept = layout.staying.iter().filter(|slot| names.contains(&slot.part()));
        prop_assert_eq!(kept.count(), count.min(names.len()));
    }
}
