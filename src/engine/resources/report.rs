//! The engine's work as Puppet reports its own, for `apply`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::Catalog;
use super::events::{self, Event};
use super::resource::Resource;
use crate::base::value::secret::{scrub, scrub_all};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::Job;
use crate::engine::transport::Payload;

/// Each count of a report, with its label. All but `total` count the statuses that have that flag.
const COUNTS: [(&str, &str); 9] = [
    ("total", "Total"),
    ("skipped", "Skipped"),
    ("failed", "Failed"),
    ("failed_to_restart", "Failed to restart"),
    ("restarted", "Restarted"),
    ("changed", "Changed"),
    ("out_of_sync", "Out of sync"),
    ("scheduled", "Scheduled"),
    ("corrective_change", "Corrective change"),
];

/// A catalog whose result is an ApplyResult.
pub struct Reported {
    pub catalog: Arc<Catalog>,
    /// The catalog as Puppet has compiled it, if it has.
    pub compiled: Value,
    /// By each resource's reference.
    pub containment_paths: HashMap<String, Vec<String>>,
    pub noop: bool,
}

/// What became of one resource, or of one path below a folder.
#[derive(Default)]
struct Status {
    events: Vec<Event>,
    is_refreshed: bool,
    is_skipped: bool,
    failure: Option<String>,
    has_failed_to_refresh: bool,
}

impl Job for Reported {
    fn input(&self) -> Map {
        self.catalog.input()
    }

    fn upload(&self, digests: &[String]) -> Payload {
        self.catalog.upload(digests)
    }

    fn conclude(&self, answer: Map) -> Map {
        let statuses = self.statuses(&scrub_all(&answer.clone().into()));
        let value = Value::Map(self.catalog.conclude(answer));
        let error = value.get("_error").present().cloned();
        let is_pending = statuses.values().any(|it| !it.events.is_empty()) && self.noop;
        let status = match (&error, value.get("changed").is_true() && !self.noop) {
            (Some(_), _) => "failed",
            (None, true) => "changed",
            (None, false) => "unchanged",
        };
        let mut logs: Vec<Value> = statuses
            .iter()
            .flat_map(|(reference, it)| it.logs(reference, self.noop))
            .collect();
        logs.extend(
            value
                .get("_output")
                .as_str()
                .map(|text| log("notice", text, "Puppet")),
        );
        let statuses: Map = statuses
            .iter()
            .map(|(reference, it)| (reference.clone(), self.describe_status(reference, it)))
            .collect();
        let count = |(name, label): (&str, &str)| {
            let counted = statuses
                .values()
                .filter(|it| name == "total" || it.get(name).is_true());
            vec![Value::from(name), label.into(), counted.count().into()]
        };
        let counts = map! {
            "name" => "resources",
            "label" => "Resources",
            "values" => Value::from_iter(COUNTS.map(count)),
        };
        let report = map! {
            "status" => status,
            "noop" => self.noop,
            "noop_pending" => is_pending,
            "logs" => logs,
            "metrics" => map! { "resources" => counts },
            "resource_statuses" => statuses,
            "changes" => value.get("changes"),
            "applied_by" => "keelbolt",
        };
        result_of_report(report, &self.compiled, error)
    }

    fn describe(&self) -> Map {
        self.catalog.describe()
    }
}

impl Reported {
    fn statuses(&self, answer: &Value) -> IndexMap<String, Status> {
        let reports: HashMap<String, &Value> = answer
            .get("reports")
            .items()
            .iter()
            .map(|it| (it.get("position").to_string(), it))
            .collect();
        let outcomes = answer
            .get("outcomes")
            .as_str()
            .unwrap_or_default()
            .split_whitespace();
        let mut statuses: IndexMap<String, Status> = IndexMap::new();
        let mut notified = HashSet::new();
        for ((resource, input), outcome) in self.catalog.turns().zip(outcomes) {
            let report = reports
                .get(&input.get("position").to_string())
                .copied()
                .unwrap_or(&Value::Null);
            let own = statuses.entry(resource.to_string()).or_default();
            own.is_skipped = outcome == "skipped";
            // Puppet counts an exec as refreshed even if a guard holds its command back.
            own.is_refreshed = resource.kind.name == "exec"
                && outcome == "unchanged"
                && notified.contains(&resource.key());
            let changes = report.get("changes").items();
            if outcome == "failed" {
                let why = report.dig(&["error", "msg"]).as_str();
                own.failure = Some(why.unwrap_or("it was killed").to_owned());
                own.has_failed_to_refresh = changes.last().is_some_and(is_refresh);
                continue;
            }
            if outcome == "changed" {
                notified.extend(
                    input
                        .get("subscribers")
                        .to_string()
                        .split_whitespace()
                        .map(str::to_owned),
                );
            }
            for change in changes {
                let status = statuses.entry(subject_of(resource, change)).or_default();
                status.is_refreshed |= is_refresh(change);
                status
                    .events
                    .extend(events::of_change(resource, report, change));
            }
        }
        statuses
    }

    fn describe_status(&self, reference: &str, status: &Status) -> Value {
        let describe = |event: &Event| {
            map! {
                "property" => &event.property,
                "previous_value" => &event.previous,
                "desired_value" => &event.desired,
                "message" => &event.message,
                "status" => if self.noop { "noop" } else { "success" },
            }
        };
        let mut events: Vec<Map> = status.events.iter().map(describe).collect();
        events.extend(status.failure.as_ref().map(|why| {
            map! {
                "property" => (!status.has_failed_to_refresh).then_some("ensure"),
                "previous_value" => (),
                "desired_value" => (),
                "message" => why,
                "status" => "failure",
            }
        }));
        let (type_name, title) = reference
            .strip_suffix(']')
            .and_then(|it| it.split_once('['))
            .unwrap_or_default();
        let path = self.containment_paths.get(reference).cloned();
        Value::Map(map! {
            "resource" => reference,
            "resource_type" => type_name,
            "title" => title,
            "containment_path" => path.unwrap_or(vec![reference.to_owned()]),
            "changed" => !self.noop && (status.is_refreshed || !status.events.is_empty()),
            "out_of_sync" => !events.is_empty(),
            "restarted" => !self.noop && status.is_refreshed,
            "failed" => status.failure.is_some(),
            "failed_to_restart" => status.has_failed_to_refresh,
            "skipped" => status.is_skipped,
            "events" => events,
        })
    }
}

/// The reference of what a change is about: the resource, or a path below its folder.
fn subject_of(resource: &Resource, change: &Value) -> String {
    let named = change.get("resource").to_string();
    let path = named
        .trim_start_matches("folder ")
        .trim_start_matches("link ");
    if resource.kind.name == "file" && path != scrub(resource.name()) {
        return resource.kind.reference(path);
    }
    resource.to_string()
}

fn is_refresh(change: &Value) -> bool {
    matches!(
        change.get("action").as_str(),
        Some("refresh" | "restart" | "remount")
    )
}

impl Status {
    fn logs(&self, reference: &str, noop: bool) -> Vec<Value> {
        let notice = |event: &Event| match event.desired.as_str() {
            Some(text) if event.property == "message" && !noop => log("notice", text, "Puppet"),
            _ => log(
                "notice",
                &event.message,
                &format!("{reference}/{}", event.property),
            ),
        };
        let error = self.failure.iter().map(|why| log("err", why, reference));
        self.events.iter().map(notice).chain(error).collect()
    }
}

fn log(level: &str, message: &str, source: &str) -> Value {
    map! { "level" => level, "message" => message, "source" => source }.into()
}

/// The value of an ApplyResult. The catalog may hold secrets, so it is never printed.
pub fn result_of_report(report: Map, catalog: &Value, error: Option<Value>) -> Map {
    let report = Value::Map(report);
    let state = |(_, status): (&String, &Value)| {
        let flags = [
            ("failed", "failed"),
            ("skipped", "skipped"),
            ("changed", "changed"),
            ("out_of_sync", "noop"),
        ];
        flags
            .into_iter()
            .find(|(flag, _)| status.get(flag).is_true())
            .map_or("unchanged", |(_, state)| state)
    };
    let states: Vec<&str> = report
        .get("resource_statuses")
        .entries()
        .map(state)
        .collect();
    let count = |wanted: &str| {
        format!(
            "{wanted}: {}",
            states.iter().filter(|it| **it == wanted).count()
        )
    };
    let counts = ["changed", "failed", "unchanged", "skipped", "noop"]
        .map(count)
        .join(", ");
    let applier = if report.get("applied_by").as_str() == Some("agent") {
        "the target's Puppet agent"
    } else {
        "keelbolt, with no agent"
    };
    let mut value = map! {
        "_output" => format!("{counts} (by {applier})"),
        "_sensitive" => Value::Sensitive(Box::new(map! { "catalog" => catalog }.into())),
        "report" => report,
    };
    value.extend(error.map(|error| ("_error".to_owned(), error)));
    value
}
