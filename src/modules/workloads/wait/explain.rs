//! Explains why a workload does not come up.

use crate::modules::workloads::json::{Json, entries, items, string};
use crate::modules::workloads::kubectl::{Call, Cluster, get};
use crate::modules::workloads::object::Id;
use crate::modules::workloads::object::status::{container_statuses, has_condition};

const PODS_SHOWN: usize = 2;
const EVENTS_SHOWN: usize = 8;
const LOG_LINES_SHOWN: usize = 15;

/// A line for each condition of the object that reports a problem. A repeated line is dropped,
/// because a kubelet says the same under two conditions.
fn failed_conditions(object: &Json) -> Vec<String> {
    let mut lines = Vec::new();
    for condition in items(&object["status"]["conditions"]) {
        // Most conditions are good when they hold. Those such as `ReplicaFailure` are bad then.
        let holds = condition["status"] == "True";
        let names_failure = string(&condition["type"]).contains("Fail");
        let is_bad = if names_failure { holds } else { !holds };
        if is_bad && let Some(message) = condition["message"].as_str() {
            lines.push(format!("  {}: {message}", string(&condition["reason"])));
        }
    }
    lines.dedup();
    lines
}

fn has_restarted(status: &Json) -> bool {
    status["restartCount"].as_u64() > Some(0)
}

/// The pods or containers that are not ready. If all are ready, it returns those that have crashed,
/// because a container counts as ready between two crashes.
fn suspects<'a>(
    all: impl Iterator<Item = &'a Json>,
    is_ready: fn(&Json) -> bool,
    has_crashed: fn(&Json) -> bool,
) -> Vec<&'a Json> {
    let (ready, unready): (Vec<&Json>, Vec<&Json>) = all.partition(|it| is_ready(it));
    if unready.is_empty() {
        ready.into_iter().filter(|it| has_crashed(it)).collect()
    } else {
        unready
    }
}

/// The object's failed conditions, and the state, events and last log lines of the pods that hold
/// it up.
pub fn explain(cluster: &Cluster, object: &Json, pods: &[Json]) -> String {
    let mut lines = failed_conditions(object);
    let is_ready = |pod: &Json| has_condition(pod, "Ready");
    let has_crashed = |pod: &Json| container_statuses(pod).any(has_restarted);
    let pods = suspects(pods.iter(), is_ready, has_crashed);
    for pod in pods.into_iter().take(PODS_SHOWN) {
        lines.extend(explain_pod(cluster, pod));
    }
    lines.iter().map(|line| format!("\n{line}")).collect()
}

fn explain_pod(cluster: &Cluster, pod: &Json) -> Vec<String> {
    let phase = string(&pod["status"]["phase"]);
    let mut lines = vec![format!("{} is {phase}:", Id::of(pod))];
    lines.extend(failed_conditions(pod));

    let is_ready = |status: &Json| status["ready"] == true;
    let statuses = suspects(container_statuses(pod), is_ready, has_restarted);
    for status in &statuses {
        lines.extend(container_states(status));
    }
    let container = match statuses.first() {
        Some(status) => status,
        None => &pod["spec"]["containers"][0],
    };
    lines.extend(events_and_log(cluster, pod, container));
    lines
}

/// A line for a container's present state, and one for its last state.
fn container_states(status: &Json) -> Vec<String> {
    let name = string(&status["name"]);
    let mut lines = Vec::new();
    for (state, about) in entries(&status["state"]).chain(entries(&status["lastState"])) {
        let exit = match about.get("exitCode") {
            Some(code) => format!(" (exit code {code})"),
            None => String::new(),
        };
        let reason = string(&about["reason"]);
        let message = string(&about["message"]);
        let line = format!("  container {name}: {state} {reason}{exit} {message}");
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// The pod's last events, and the end of one container's log. There are no lines if the target
/// cannot be asked.
fn events_and_log(cluster: &Cluster, pod: &Json, container: &Json) -> Vec<String> {
    let id = Id::of(pod);
    let get_events = get().with([
        format!("--namespace={}", id.namespace),
        "events".to_owned(),
        format!(
            "--field-selector=involvedObject.uid={}",
            string(&pod["metadata"]["uid"])
        ),
    ]);
    let has_crashed = has_restarted(container) && !container["state"]["terminated"].is_object();
    let get_log = Call::new(["logs"]).with(id.words()).with([
        format!("--container={}", string(&container["name"])),
        format!("--tail={LOG_LINES_SHOWN}"),
        format!("--previous={has_crashed}"),
    ]);
    let Ok(replies) = cluster.calls(&[get_events, get_log]) else {
        return Vec::new();
    };

    let mut lines = vec!["  Its events:".to_owned()];
    let events = replies[0].objects();
    let first_shown = events.len().saturating_sub(EVENTS_SHOWN);
    for event in &events[first_shown..] {
        let reason = string(&event["reason"]);
        lines.push(format!("    {reason}: {}", string(&event["message"])));
    }
    let log = if replies[1].ok {
        lines.push("  The end of its log:".to_owned());
        replies[1].out.clone()
    } else {
        lines.push("  It has no log:".to_owned());
        replies[1].error_text()
    };
    for line in log.lines() {
        lines.push(format!("    {line:.400}"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_that_is_up_between_crashes_is_a_suspect() {
        let all = [(true, 0), (true, 2), (false, 0)]
            .map(|(ready, count)| json!({"ready": ready, "restartCount": count}));
        let among =
            |count: usize| suspects(all[..count].iter(), |it| it["ready"] == true, has_restarted);
        assert_eq!(
            [among(1), among(2), among(3)],
            [vec![], vec![&all[1]], vec![&all[2]]]
        );
    }

    #[test]
    fn a_complaint_is_made_once() {
        let condition = |kind| {
            json!({
                "type": kind,
                "status": "False",
                "reason": "ContainersNotReady",
                "message": "web",
            })
        };
        let pod =
            json!({"status": {"conditions": [condition("Ready"), condition("ContainersReady")]}});
        assert_eq!(failed_conditions(&pod), ["  ContainersNotReady: web"]);
    }
}
