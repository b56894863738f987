//! What `kubernetes::verify` makes of what it sees, and its scripts under a real BusyBox.

use super::map_of;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::jobs::verify::pod::is_starting;
use crate::modules::kubernetes::jobs::verify::verdict::{Subject, judge, report};
use crate::modules::kubernetes::jobs::verify::{IN_POD, objects};
use crate::modules::kubernetes::observe::node::Node;
use crate::testing::real;

const RUNNING: &str = "podIP: 10.244.0.5, containerStatuses: [{ready: true, state: {running: {}}}]";

fn subject(at: usize, status: &str, more: &str) -> Subject {
    let node = Node {
        ready: true,
        ..Node::default()
    };
    let mut subject = Subject::new(&format!("w{at}"), format!("verify-{at}"), Some(&node));
    let found = map_of(&format!(
        "items: [{{kind: Pod, metadata: {{name: verify-{at}}}, status: {{{status}}}}}, {more}]"
    ));
    subject.see_pod(&found.into(), 9);
    subject
}

/// The report on pods whose `in-pod.sh` printed these.
fn trial(printed: &[&str]) -> Value {
    let mut subjects: Vec<Subject> = (0..printed.len())
        .map(|at| subject(at, RUNNING, ""))
        .collect();
    let worked = |said: String| map! { "worked" => true, "said" => said };
    let answer = |(at, said): (usize, &&str)| {
        let answer = map! { "logs" => worked(format!("verify-{at}.")), "exec" => worked(said.replace(", ", "\n")) };
        (format!("verify-{at}"), Value::from(answer))
    };
    judge(
        &mut subjects,
        &Map::from_iter(printed.iter().enumerate().map(answer)).into(),
    );
    report(&subjects, Vec::new())
}

/// Each problem's node and check.
fn blamed(report: &Value) -> String {
    let head = |problem: &Value| Vec::from_iter(problem.to_string().split(": ").take(2)).join(" ");
    Vec::from_iter(report.get("problems").items().iter().map(head)).join(", ")
}

#[test]
fn a_failure_is_laid_at_the_node_that_causes_it() {
    let rows: [(&[&str], &str); 8] = [
        (&["dns, service, verify-1", "service, verify-0, dns"], ""),
        (
            &[
                "dns, service, verify-1 x, verify-2",
                "dns x, service x, verify-2 x, verify-0 x",
                "dns, service, verify-0, verify-1 x",
            ],
            "w1 network, w1 service, w1 dns",
        ),
        (
            &["dns, service, verify-1 x", "dns, service, verify-0"],
            "w0 network",
        ),
        (
            &["dns, service, verify-1 x", "dns, service, verify-0 x"],
            "w0 network, w1 network",
        ),
        (
            &["dns, service, verify-1 x", "dns x, service x, verify-0 x"],
            "w1 network, w1 service, w1 dns",
        ),
        (&["dns x, service"], "w0 dns"),
        (&["dns, service, verify-1", ""], "w1 exec"),
        (
            &[
                "dns, service, verify-1 x, verify-2",
                "service",
                "dns, service, verify-0, verify-1 x",
            ],
            "w1 exec, w1 network",
        ),
    ];
    for (printed, expected) in rows {
        assert_eq!(blamed(&trial(printed)), expected, "{printed:?}");
    }
    let alone = r#"[{"name":"w0","pod":true,"logs":true,"exec":true,"network":null,"service":true,"dns":true}]"#;
    assert_eq!(trial(&["dns, service"]).get("nodes").to_json(), alone);
}

#[test]
fn a_pod_that_does_not_start_gets_its_likely_cause() {
    let waiting = |state: &str| {
        format!("podIP: 10.244.0.5, containerStatuses: [{{state: {{waiting: {{{state}}}}}}}]")
    };
    let event = "{kind: Event, type: Warning, involvedObject: {name: verify-0}, reason: \
             FailedCreatePodSandBox, message: no bridge}";
    let rows = [
        (
            waiting("reason: ErrImagePull, message: not found"),
            "",
            false,
            "ErrImagePull: not found; set kubernetes::verify_image",
        ),
        (
            waiting("reason: ContainerCreating"),
            event,
            true,
            "no bridge; the node's pod network",
        ),
        (
            waiting("reason: CrashLoopBackOff"),
            "",
            false,
            "has no BusyBox",
        ),
        ("phase: Pending".into(), "", true, "still Pending after 9 s"),
        (
            "phase: Failed, reason: OutOfpods".into(),
            "",
            false,
            "the node is full",
        ),
    ];
    for (status, more, may_yet_start, expected) in rows {
        let problems = subject(0, &status, more).problems();
        assert!(
            problems.len() == 1
                && problems[0].starts_with("w0: pod: ")
                && problems[0].contains(expected),
            "{problems:?}"
        );
        assert_eq!(
            is_starting(&map_of(&format!("status: {{{status}}}")).into()),
            may_yet_start,
            "{status}"
        );
    }
}

#[test]
fn the_pods_scripts_tell_an_answer_from_none() {
    if !real::is_provided("the scripts of kubernetes::verify") {
        return;
    }
    let zone = ".:53 {\n  hosts {\n    10.96.0.12 verify.a.svc.test\n  }\n}\n";
    let files = [
        ("Corefile", zone),
        ("serve", objects::SERVE),
        ("in-pod", IN_POD),
        ("resolv.conf", "nameserver 127.0.0.1\n"),
    ];
    let files = files
        .map(|(name, text)| (format!("/etc/{name}"), text.to_owned()))
        .into();
    let ask = |words: &str| {
        let script = format!(
            "coredns -conf /etc/Corefile >/dev/null 2>&1 &
            busybox sh /etc/serve verify-1 >/tmp/log &
            busybox sh /etc/in-pod {words} | sort; cat /tmp/log"
        );
        real::run(&files, &script).unwrap_or_else(|said| panic!("{said}"))
    };
    let good = ask("40 verify.a.svc.test 10.96.0.12 127.0.0.1:8080 verify-1 '[::1]:8080'");
    assert_eq!(good, "dns\nservice\nverify-1\nverify-1.\n");

    let bad = ask("1 verify.a.svc.test 10.96.0.1 127.0.0.1:9 verify-10 127.0.0.1:8080");
    let failed: Vec<&str> = bad
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.0))
        .collect();
    assert_eq!(failed, ["dns", "service", "verify-10"], "{bad}");
}
