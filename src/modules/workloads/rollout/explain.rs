//! Why a workload does not come up.

use super::{has_condition, statuses};
use crate::modules::workloads::Json;
use crate::modules::workloads::fields::{entries, items, string};
use crate::modules::workloads::kubectl::{Call, Cluster, get};
use crate::modules::workloads::object::Id;

/// How many pods, events and lines of a log explain a failure.
const SHOWN: (usize, usize, usize) = (2, 8, 15);

/// What its conditions find wrong. A kubelet says the same under two of them.
fn complaints(of: &Json) -> Vec<String> {
    let is_bad = |it: &&Json| {
        (it["status"] == "True") == string(&it["type"]).contains("Fail")
            && it["message"].is_string()
    };
    let conditions = items(&of["status"]["conditions"]).iter().filter(is_bad);
    let mut lines: Vec<String> = conditions
        .map(|it| format!("  {}: {}", string(&it["reason"]), string(&it["message"])))
        .collect();
    lines.dedup();
    lines
}

fn has_restarted(status: &Json) -> bool {
    status["restartCount"].as_u64() > Some(0)
}

/// Those that are not ready, or else those that have crashed: between two crashes a container counts as ready.
fn suspects<'a>(
    all: impl Iterator<Item = &'a Json>,
    is_ready: fn(&Json) -> bool,
    has_crashed: fn(&Json) -> bool,
) -> Vec<&'a Json> {
    let (ready, late): (Vec<&Json>, Vec<&Json>) = all.partition(|it| is_ready(it));
    if late.is_empty() {
        ready.into_iter().filter(|it| has_crashed(it)).collect()
    } else {
        late
    }
}

/// The object's own complaints, and the state, events and last log lines of the pods that hold it up.
pub fn explain(cluster: &Cluster, object: &Json, pods: &[Json]) -> String {
    let mut lines = complaints(object);
    for pod in suspects(
        pods.iter(),
        |pod| has_condition(pod, "Ready"),
        |pod| statuses(pod).any(has_restarted),
    )
    .into_iter()
    .take(SHOWN.0)
    {
        let id = Id::of(pod);
        lines.push(format!("{id} is {}:", string(&pod["status"]["phase"])));
        lines.extend(complaints(pod));
        let containers = suspects(
            statuses(pod),
            |status| status["ready"] == true,
            has_restarted,
        );
        for status in &containers {
            for (state, about) in entries(&status["state"]).chain(entries(&status["lastState"])) {
                let exit = about
                    .get("exitCode")
                    .map(|code| format!(" (exit code {code})"))
                    .unwrap_or_default();
                let (name, reason, message) = (
                    string(&status["name"]),
                    string(&about["reason"]),
                    string(&about["message"]),
                );
                lines.push(
                    format!("  container {name}: {state} {reason}{exit} {message}")
                        .trim_end()
                        .to_owned(),
                );
            }
        }
        let about_it = format!(
            "--field-selector=involvedObject.uid={}",
            string(&pod["metadata"]["uid"])
        );
        let events = get().with([id.words()[0].as_str(), "events", &about_it]);
        let late = containers
            .first()
            .copied()
            .unwrap_or(&pod["spec"]["containers"][0]);
        let has_crashed = has_restarted(late) && !late["state"]["terminated"].is_object();
        let flags = [
            format!("--container={}", string(&late["name"])),
            format!("--tail={}", SHOWN.2),
            format!("--previous={has_crashed}"),
        ];
        let Ok(replies) =
            cluster.calls(&[events, Call::new(["logs"]).with(id.words()).with(flags)])
        else {
            continue;
        };
        let events = replies[0].objects();
        lines.push("  Its events:".into());
        let last = events.iter().skip(events.len().saturating_sub(SHOWN.1));
        lines.extend(
            last.map(|it| format!("    {}: {}", string(&it["reason"]), string(&it["message"]))),
        );
        let (heading, text) = if replies[1].ok {
            ("The end of its log", replies[1].out.clone())
        } else {
            ("It has no log", replies[1].why())
        };
        lines.push(format!("  {heading}:"));
        lines.extend(text.lines().map(|line| format!("    {line:.400}")));
    }
    lines.iter().map(|line| format!("\n{line}")).collect()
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
        let condition = |kind| json!({"type": kind, "status": "False", "reason": "ContainersNotReady", "message": "web"});
        let pod =
            json!({"status": {"conditions": [condition("Ready"), condition("ContainersReady")]}});
        assert_eq!(complaints(&pod), ["  ContainersNotReady: web"]);
    }
}
