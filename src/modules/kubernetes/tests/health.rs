//! What `status` says of pods and nodes that a light host cannot bring about.

use super::{Site, map_of, parsed};
use crate::base::value::Value;
use crate::modules::kubernetes::checks::health::{Judge, Outlook};
use crate::modules::kubernetes::checks::status;
use crate::modules::kubernetes::render::desired::Desired;

/// 2026-01-01T00:10:00Z.
const NOW: i64 = 1_767_226_200;

/// A cluster in which `w1` has these conditions, and the API lists these lines of pods.
fn cluster_with(conditions: &str, pods: &str) -> Desired {
    let nodes =
        format!("items: [{{metadata: {{name: w1}}, status: {{conditions: [{conditions}]}}}}]");
    let nodes = Value::Map(map_of(&nodes)).to_json();
    let mut cluster = Site::default().desired().unwrap();
    let probe = parsed(&format!(
        "\n@@ time\n{NOW}\n@@ kubelet.conf\n\n@@ config\n\n@@ apiserver\n\n@@ nodes\n{nodes}\n@@ pods\n{pods}"
    ));
    cluster.nodes = probe.nodes.clone();
    cluster.hosts[0].probe = probe;
    cluster
}

/// The problems of `w1` and of pods.
fn problems(conditions: &str, pods: &str) -> String {
    let mut problems = status::report(&cluster_with(conditions, pods), &[])
        .get("problems")
        .texts();
    problems.retain(|problem| problem.starts_with("w1: ") || problem.contains("pod"));
    problems.join("\n")
}

const READY: &str = "{type: Ready, status: 'True'}";

/// `fields` are the pod's node, priority class and owner.
fn pod(fields: &str, status: &str) -> String {
    let status = Value::Map(map_of(&format!("{{{status}}}"))).to_json();
    format!("net/p|{fields}|2026-01-01T00:00:00Z||{status}\nend")
}

#[test]
fn a_system_pod_is_named_once_it_is_stuck_or_has_had_time_to_start() {
    let waiting = |list: &str, reason: &str| {
        format!(
            "{list}: [{{name: c, state: {{waiting: {{reason: {reason}, message: a|b}}}}}}], \
             conditions: [{{type: Ready, status: 'False', lastTransitionTime: '2026-01-01T00:09:00Z'}}]"
        )
    };
    let crashing = waiting("containerStatuses", "CrashLoopBackOff");
    let unready = "conditions: [{type: Ready, status: 'False', message: slow, \
                   lastTransitionTime: '2026-01-01T00:05:00Z'}]";
    let unscheduled = "conditions: [{type: PodScheduled, status: 'False', message: no room}]";
    let daemon = "w1||DaemonSet";
    let rows = [
        (
            daemon,
            crashing.as_str(),
            "w1: the pod net/p cannot run its container c (CrashLoopBackOff): a|b",
        ),
        (
            daemon,
            &waiting("initContainerStatuses", "ErrImagePull"),
            "(ErrImagePull)",
        ),
        (
            daemon,
            &waiting("containerStatuses", "ContainerCreating"),
            "",
        ),
        (daemon, unready, "has not been ready for 5 minutes: slow"),
        (daemon, "conditions: [{type: Ready, status: 'True'}]", ""),
        (daemon, "phase: Failed", ""),
        (
            "|system-cluster-critical|ReplicaSet",
            unscheduled,
            "for 10 minutes: no room",
        ),
        ("w1||ReplicaSet", &crashing, ""),
        ("w1|system-node-critical|Node", &crashing, ""),
    ];
    for (fields, status, expected) in rows {
        let said = problems(READY, &pod(fields, status));
        assert!(
            said.contains(expected) && said.is_empty() == expected.is_empty(),
            "{fields} {status}: {said}"
        );
    }
    let silent = "{type: Ready, status: Unknown, message: Kubelet stopped posting node status.}";
    assert_eq!(
        problems(silent, &pod(daemon, unready)),
        "w1: the node is not Ready: Kubelet stopped posting node status."
    );
}

#[test]
fn pods_that_could_not_be_listed_are_not_taken_for_healthy() {
    assert_eq!(problems(READY, "end"), "");
    assert!(problems(READY, "").contains("were not checked"));
}

#[test]
fn a_nodes_pressure_is_named() {
    let conditions = format!(
        "{READY}, {{type: DiskPressure, status: 'True'}}, {{type: PIDPressure, status: 'False'}}"
    );
    let said = problems(&conditions, "end");
    assert!(
        said.contains("the condition DiskPressure") && !said.contains("PID"),
        "{said}"
    );
}

#[test]
fn only_a_third_crash_in_a_row_ends_a_wait_at_once() {
    let outlook = |status: &str| {
        let cluster = cluster_with(READY, &pod("w1||DaemonSet", status));
        let problems = Judge::of(&cluster).machine(None, cluster.node("w1"), None);
        problems.first().map(|problem| problem.outlook)
    };
    let crashed = |time: &str| {
        format!(
            "containerStatuses: [{{state: {{waiting: {{reason: CrashLoopBackOff}}}}, \
             lastState: {{terminated: {{finishedAt: '2026-01-01T00:{time}Z'}}}}}}]"
        )
    };
    let started = |time: &str| {
        format!(
            "containerStatuses: [{{state: {{running: {{startedAt: '2026-01-01T00:{time}Z'}}}}}}], \
             conditions: [{READY}]"
        )
    };
    assert!(outlook(&crashed("09:50")) == Some(Outlook::Broken));
    assert!(outlook(&crashed("09:20")) == Some(Outlook::Permanent));
    assert!(outlook(&started("09:58")) == Some(Outlook::Starting));
    assert!(outlook(&started("09:00")).is_none());
}

#[test]
fn dns_on_one_node_is_noted_only_if_another_could_take_a_pod() {
    let line = |name: &str, node: &str| {
        format!("kube-system/coredns-{name}|{node}|system-cluster-critical|ReplicaSet|||{{}}\n")
    };
    let notes = |conditions: &str, second_node: &str| {
        let pods = format!("{}{}end", line("a", "cp1"), line("b", second_node));
        Judge::of(&cluster_with(conditions, &pods)).notes().join("")
    };
    assert!(notes(READY, "cp1").contains("every CoreDNS pod is on cp1"));
    assert_eq!(notes(READY, "w1"), "");
    assert_eq!(notes("", "cp1"), "");
}

#[test]
fn a_ready_node_without_a_lease_has_yet_to_report() {
    assert!(problems(READY, "end\n@@ leases\nend").contains("w1: its kubelet has yet to report"));
    assert!(!problems(READY, "end\n@@ leases\n").contains("its kubelet"));
}
