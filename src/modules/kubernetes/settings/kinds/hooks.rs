//! The site's own steps, as `kubernetes::hooks` lists them.

use std::collections::HashMap;

use serde::Deserialize;

use super::Kind;
use crate::base::text::did_you_mean;
use crate::base::value::{Map, Value};
use crate::modules::support::settings::text::seconds_in;

/// What happens to a host. Each has a point before it, and one after it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    Prepare,
    Join,
    Drain,
    Upgrade,
    Reboot,
    Uncordon,
    Remove,
    Reset,
    Backup,
}

const EVENTS: [(Event, &str); 9] = [
    (Event::Prepare, "prepare"),
    (Event::Join, "join"),
    (Event::Drain, "drain"),
    (Event::Upgrade, "upgrade"),
    (Event::Reboot, "reboot"),
    (Event::Uncordon, "uncordon"),
    (Event::Remove, "remove"),
    (Event::Reset, "reset"),
    (Event::Backup, "backup"),
];

/// By the name of their point, such as `before_join`.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Map")]
pub struct Hooks(pub HashMap<String, Vec<Hook>>);

#[derive(Clone, PartialEq)]
pub struct Hook {
    pub work: Work,
    pub parameters: Map,
    /// The seconds for which a gate is tried.
    pub until: Option<u32>,
    /// Where it runs, in place of the host that it is about.
    pub target: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Work {
    Command(String),
    Task(String),
    Plan(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    command: Option<String>,
    task: Option<String>,
    plan: Option<String>,
    parameters: Option<Map>,
    until: Option<Value>,
    target: Option<String>,
}

impl Event {
    pub fn named(name: &str) -> Option<Event> {
        EVENTS
            .iter()
            .find(|(_, its)| *its == name)
            .map(|(event, _)| *event)
    }

    fn name(self) -> &'static str {
        EVENTS
            .iter()
            .find(|(event, _)| *event == self)
            .map_or("", |(_, name)| name)
    }

    pub fn before(self) -> String {
        format!("before_{}", self.name())
    }

    pub fn after(self) -> String {
        format!("after_{}", self.name())
    }
}

impl Kind for Hooks {
    fn describe() -> String {
        "a map of points, each a list of {command, task or plan; parameters, until, target}".into()
    }
}

impl Hooks {
    pub fn at(&self, point: &str) -> &[Hook] {
        self.0.get(point).map_or(&[], Vec::as_slice)
    }
}

impl TryFrom<Map> for Hooks {
    type Error = String;

    fn try_from(given: Map) -> Result<Hooks, String> {
        let points: Vec<String> = EVENTS
            .iter()
            .flat_map(|(event, _)| [event.before(), event.after()])
            .collect();
        let mut hooks = HashMap::new();
        for (key, listed) in given {
            let point = key.trim().to_lowercase().replace(['-', ' '], "_");
            if !points.contains(&point) {
                return Err(format!(
                    "there is no point '{key}'{}",
                    did_you_mean(&point, &points)
                ));
            }
            let read: Result<Vec<Hook>, String> = listed.items().iter().map(read_hook).collect();
            if hooks
                .insert(point, read.map_err(|why| format!("{key}: {why}"))?)
                .is_some()
            {
                return Err(format!("the point '{key}' is there twice"));
            }
        }
        Ok(Hooks(hooks))
    }
}

fn read_hook(given: &Value) -> Result<Hook, String> {
    if given.as_map().is_none() {
        return Err("a hook is a map, such as {command: sync}".into());
    }
    let written: Written = given.decode()?;
    let work = match (written.command, written.task, written.plan) {
        (Some(_), None, None) if written.parameters.is_some() => {
            return Err("a command takes no parameters".into());
        }
        (Some(command), None, None) if !command.trim().is_empty() => Work::Command(command),
        (None, Some(task), None) => Work::Task(task.trim().to_owned()),
        (None, None, Some(plan)) => Work::Plan(plan.trim().to_owned()),
        _ => return Err("a hook has exactly one of command, task and plan".into()),
    };
    Ok(Hook {
        work,
        parameters: written.parameters.unwrap_or_default(),
        until: written
            .until
            .map(|given| read_seconds(&given.to_string()))
            .transpose()?,
        target: written.target,
    })
}

fn read_seconds(text: &str) -> Result<u32, String> {
    let seconds = text.trim().parse().ok().or(seconds_in(text.trim()));
    let seconds = seconds.filter(|seconds| *seconds > 0);
    seconds.ok_or_else(|| format!("until is '{text:.60}', and takes seconds or a time such as 15m"))
}
