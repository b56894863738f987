//! Whether a node's units, a controller's components and the system's pods run.

use std::collections::BTreeMap;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::sections::Sections;
use crate::base::value::Value;

/// All of it is empty unless the probe was asked about health.
#[derive(Default)]
pub struct Health {
    /// In lower case, as the kubelet takes it.
    pub host_name: Option<String>,
    /// Whether kubeadm told the kubelet its node's name, so that the host's name does not count.
    pub has_pinned_name: bool,
    /// The units that are not active, installed or not.
    pub stopped_units: BTreeMap<String, Failure>,
    /// The scheduler and the controller manager, if they are not healthy.
    pub failing_components: BTreeMap<String, Failure>,
    pub api_server_log: Vec<String>,
    /// Nothing unless its API server listed them all.
    pub pods: Option<Vec<SystemPod>>,
    /// By the node's name. Nothing unless its API server listed them all.
    pub leases: Option<BTreeMap<String, KubeletLease>>,
}

/// Both are in seconds, and `renewed` counts from 1970.
pub struct KubeletLease {
    pub renewed: i64,
    pub duration: i64,
}

pub struct Failure {
    /// A unit's state, or the answer to a component's health check.
    pub state: String,
    /// The last lines.
    pub log: Vec<String>,
}

/// A pod that the cluster itself needs, and that is meant to be running.
pub struct SystemPod {
    /// As `namespace/name`.
    pub name: String,
    /// Nothing until it has been scheduled.
    pub node: Option<String>,
    pub ready: bool,
    /// When it last became ready or unready, in seconds since 1970.
    pub since: Option<i64>,
    pub stuck_container: Option<StuckContainer>,
    /// When the youngest of its running containers started.
    pub last_start: Option<i64>,
    /// The last lines, for the first few pods that crash.
    pub log: Vec<String>,
    /// What the first of its conditions that is false says.
    pub message: Option<String>,
}

/// A container that the kubelet has tried to start, in vain.
pub struct StuckContainer {
    pub name: String,
    pub reason: String,
    pub message: Option<String>,
    /// When it last ended, if it has ever run.
    pub last_end: Option<i64>,
}

/// The reasons for which a container waits while all is well.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

fn failures(sections: &Sections, prefix: &str, good_state: &str) -> BTreeMap<String, Failure> {
    let mut failures = BTreeMap::new();
    for (name, text) in sections.each(prefix) {
        let mut lines = text.lines().map(str::to_owned);
        let state = lines.next().unwrap_or_default();
        if state != good_state {
            let log = lines.filter(|line| !line.is_empty()).collect();
            failures.insert(name.to_owned(), Failure { state, log });
        }
    }
    failures
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn seconds_since_1970(time: &str) -> Option<i64> {
    let time = OffsetDateTime::parse(time, &Rfc3339).ok()?;
    Some(time.unix_timestamp())
}

fn time_at(value: &Value, path: &[&str]) -> Option<i64> {
    seconds_since_1970(value.dig(path).as_str()?)
}

/// Reads a line of `list_leases`.
fn parse_lease(line: &str) -> Option<(String, KubeletLease)> {
    let mut words = line.split(' ');
    let node = words.next()?.to_owned();
    let lease = KubeletLease {
        renewed: seconds_since_1970(words.next()?)?,
        duration: words.next()?.parse().ok()?,
    };
    Some((node, lease))
}

fn stuck_container(status: &Value) -> Option<StuckContainer> {
    let waiting = status.get("state").get("waiting");
    let reason = text(waiting.get("reason"))?;
    if STARTING.contains(&reason.as_str()) {
        return None;
    }
    Some(StuckContainer {
        name: status.get("name").to_string(),
        reason,
        message: text(waiting.get("message")),
        last_end: time_at(status, &["lastState", "terminated", "finishedAt"]),
    })
}

/// Reads a line of `list_pods`, in `tasks/kubernetes/lib/health.sh`.
fn parse_pod(line: &str, sections: &Sections) -> Option<SystemPod> {
    let fields: Vec<&str> = line.splitn(7, '|').collect();
    let [name, node, priority, owner, created, deleted, status] = fields[..] else {
        return None;
    };
    let status = Value::from_json(status).ok()?;
    // A static pod is asked directly, on its host.
    let is_needed = owner == "DaemonSet" || (priority.starts_with("system-") && owner != "Node");
    let has_ended = matches!(status.get("phase").as_str(), Some("Succeeded" | "Failed"));
    if !is_needed || has_ended || !deleted.is_empty() {
        return None;
    }

    let conditions = status.get("conditions").items();
    let is_true = |condition: &Value| condition.get("status").as_str() == Some("True");
    let readiness = conditions
        .iter()
        .find(|condition| condition.get("type").as_str() == Some("Ready"))
        .unwrap_or(&Value::Null);
    let since = readiness
        .get("lastTransitionTime")
        .as_str()
        .unwrap_or(created);
    let containers =
        ["initContainerStatuses", "containerStatuses"].map(|key| status.get(key).items());
    Some(SystemPod {
        name: name.to_owned(),
        node: (!node.is_empty()).then(|| node.to_owned()),
        ready: is_true(readiness),
        since: seconds_since_1970(since),
        last_start: containers[1]
            .iter()
            .filter_map(|it| time_at(it, &["state", "running", "startedAt"]))
            .max(),
        log: sections
            .lines(&format!("pod-log {name}"))
            .map(str::to_owned)
            .collect(),
        stuck_container: containers.into_iter().flatten().find_map(stuck_container),
        message: conditions
            .iter()
            .filter(|condition| !is_true(condition))
            .find_map(|condition| text(condition.get("message"))),
    })
}

impl Health {
    pub(super) fn parse(sections: &Sections) -> Health {
        let has_all_pods = sections.lines("pods").any(|line| line == "end");
        let pods = sections
            .lines("pods")
            .filter_map(|line| parse_pod(line, sections));
        let has_all_leases = sections.lines("leases").any(|line| line == "end");
        let leases = sections.lines("leases").filter_map(parse_lease);
        Health {
            host_name: sections
                .text("hostname")
                .map(|name| name.trim().to_lowercase()),
            has_pinned_name: sections.has("pinned-name"),
            stopped_units: failures(sections, "unit ", "active"),
            failing_components: failures(sections, "component ", "healthy"),
            api_server_log: sections.lines("apiserver-log").map(str::to_owned).collect(),
            pods: has_all_pods.then(|| pods.collect()),
            leases: has_all_leases.then(|| leases.collect()),
        }
    }
}
