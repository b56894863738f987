//! The pods of kube-proxy, CoreDNS, the pod network and the like. In each function, `lister` is the
//! controller that listed them.

use super::{Outlook, Problem};
use crate::modules::kubernetes::observe::health::{StuckContainer, SystemPod};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;

/// A pod that has not been ready for longer than this is not merely starting.
const START_SECONDS: i64 = 120;
/// A container with no readiness probe is ready as soon as it runs, even if it is about to crash.
const SETTLE_SECONDS: i64 = 5;
/// The kubelet waits 10, 20 and then 40 s before a restart. So a container that has waited longer
/// than this has crashed at least three times in a row.
const CRASH_LOOP_SECONDS: i64 = 30;

fn listed(lister: &Host) -> impl Iterator<Item = &SystemPod> {
    lister.probe.health.pods.iter().flatten()
}

pub fn on_node(lister: &Host, node: &Node) -> Vec<Problem> {
    let mut problems = Vec::new();
    for pod in listed(lister).filter(|pod| pod.node.as_ref() == Some(&node.name)) {
        // A node that is not Ready explains its pods, unless one of them is the cause.
        if node.ready || pod.stuck_container.is_some() {
            problems.extend(problem(pod, lister.probe.clock.read));
        }
    }
    problems
}

pub fn unplaced(lister: &Host) -> Vec<Problem> {
    let mut problems = Vec::new();
    for pod in listed(lister).filter(|pod| pod.node.is_none()) {
        let found = problem(pod, lister.probe.clock.read);
        // Any other pod may rightly wait for the cluster's first worker.
        problems.extend(found.filter(|problem| problem.is_wrong() || is_dns(pod)));
    }
    problems
}

fn problem(pod: &SystemPod, now: i64) -> Option<Problem> {
    let found = |outlook, what: &str| Problem::new(outlook, format!("the pod {} {what}", pod.name));
    let problem = if let Some(container) = &pod.stuck_container {
        let StuckContainer { name, reason, .. } = container;
        let what = format!("cannot run its container {name} ({reason})");
        found(outlook(container, now), &what).because(container.message.as_deref())
    } else if pod.ready {
        if now - pod.last_start? >= SETTLE_SECONDS {
            return None;
        }
        found(Outlook::Starting, "has only just started")
    } else if now - pod.since? <= START_SECONDS {
        found(Outlook::Starting, "is not ready yet").because(pod.message.as_deref())
    } else {
        let what = format!("has not been ready for {} minutes", (now - pod.since?) / 60);
        found(Outlook::Slow, &what).because(pod.message.as_deref())
    };
    let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
    let help = format!("`kubectl -n {namespace} describe pod {name}` and its logs say more");
    Some(problem.log(&pod.log).help(&help))
}

fn outlook(container: &StuckContainer, now: i64) -> Outlook {
    let has_waited = container
        .last_end
        .is_none_or(|end| now - end > CRASH_LOOP_SECONDS);
    if container.reason == "CrashLoopBackOff" && has_waited {
        Outlook::Permanent
    } else {
        Outlook::Broken
    }
}

fn is_dns(pod: &SystemPod) -> bool {
    pod.name.starts_with("kube-system/coredns-")
}

/// Says so if all of CoreDNS's pods are on one node, though another could take one.
pub fn crowded_dns(lister: &Host, nodes: &[Node]) -> Option<String> {
    let pods: Vec<&SystemPod> = listed(lister).filter(|pod| is_dns(pod)).collect();
    let place = pods.first()?.node.as_ref()?;
    let is_crowded = pods.len() > 1 && pods.iter().all(|pod| pod.node.as_ref() == Some(place));
    let has_room = nodes
        .iter()
        .any(|node| node.name != *place && node.can_run_dns());
    (is_crowded && has_room).then(|| {
        format!(
            "every CoreDNS pod is on {place}, so DNS would stop for minutes with that node; \
             `kubectl -n kube-system delete pod {}` moves one",
            pods[0].name.trim_start_matches("kube-system/")
        )
    })
}
