//! A resource's changes as the events of Puppet's report: each property, with its old and new value.

use super::resource::Resource;
use crate::base::value::Value;
use crate::base::value::secret::scrub;

const REDACTED: &str = "[redacted]";

pub struct Event {
    pub property: String,
    pub previous: Value,
    pub desired: Value,
    pub message: String,
}

/// The events of one change in a resource's report. A refresh has none.
pub fn of_change(resource: &Resource, report: &Value, change: &Value) -> Vec<Event> {
    let action = change.get("action").as_str().unwrap_or_default();
    let diff = change.get("diff").as_str().unwrap_or_default();
    let message = format!("{action} {}", change.get("resource"));
    let event = |property: &str, previous: Value, desired: Value| Event {
        property: property.to_owned(),
        previous,
        desired,
        message: message.clone(),
    };
    let words = |property: &str, previous: &str, desired: &str| {
        event(property, previous.into(), desired.into())
    };
    let ensure = resource.text("ensure").unwrap_or("present");
    let old_kind = report.get("old_kind").as_str().unwrap_or("present");
    let is_own_path = change.get("resource").as_str() == Some(&scrub(resource.name()));

    let main = match (resource.kind.name, action) {
        (_, "refresh" | "restart" | "remount") => return Vec::new(),
        ("file", "delete") if is_own_path => Some(words("ensure", old_kind, "absent")),
        ("file", "create") if resource.is_secret => Some(words("ensure", REDACTED, REDACTED)),
        ("file", "create" | "replace") => {
            let kind = if ensure == "present" { "file" } else { ensure };
            Some(words("ensure", old_kind, kind))
        }
        ("file", "update") if ensure == "link" => Some(event(
            "target",
            signed_line(diff, '-'),
            signed_line(diff, '+'),
        )),
        ("file", "update") if resource.is_secret => Some(words("content", REDACTED, REDACTED)),
        ("file", "update") => {
            let digest = |name: &str| format!("{{sha256}}{}", report.get(name));
            Some(words(
                "content",
                &digest("old_digest"),
                &digest("new_digest"),
            ))
        }
        ("user", "update") if message.starts_with("update password of ") => {
            Some(words("password", REDACTED, REDACTED))
        }
        ("file" | "user" | "group", "chmod" | "chown" | "update") => None,
        ("exec", _) => {
            let codes = resource.attributes.get("returns").map(Value::texts);
            Some(event(
                "returns",
                "notrun".into(),
                Value::from_iter(codes.unwrap_or_default()),
            ))
        }
        ("notify", _) if resource.is_secret => Some(words("message", REDACTED, REDACTED)),
        ("notify", _) => Some(event(
            "message",
            "absent".into(),
            change.get("resource").clone(),
        )),
        ("service", "enable") => Some(words("enable", "false", "true")),
        ("service", "disable") => Some(words("enable", "true", "false")),
        ("service", "start") => Some(words("ensure", "stopped", "running")),
        ("service", "stop") => Some(words("ensure", "running", "stopped")),
        ("package", _) => {
            let old_version = signed_line(diff, '-').present().cloned();
            Some(event(
                "ensure",
                old_version.unwrap_or("absent".into()),
                ensure.into(),
            ))
        }
        (_, "mount") => Some(words("ensure", "unmounted", ensure)),
        (_, "unmount") => Some(words("ensure", "mounted", ensure)),
        (_, "create") => Some(words("ensure", "absent", "present")),
        (_, "delete") => Some(words("ensure", "present", "absent")),
        _ if ensure == "absent" => Some(words("ensure", "present", "absent")),
        // The other types keep a line of a file, which this change adds or rewrites.
        _ if resource.is_secret => Some(words("ensure", REDACTED, ensure)),
        _ if signed_line(diff, '-').is_null() => Some(words("ensure", "absent", ensure)),
        _ => Some(event(
            "line",
            signed_line(diff, '-'),
            signed_line(diff, '+'),
        )),
    };

    let mut events = Vec::from_iter(main);
    let lines_above_the_diff = diff
        .lines()
        .take_while(|line| !line.starts_with(['@', '-', '+']));
    if matches!(resource.kind.name, "file" | "user" | "group") {
        events.extend(lines_above_the_diff.filter_map(attribute_event));
    }
    if events.is_empty() {
        // The change of a resource with a secret has no diff.
        let property = match action {
            "chmod" => "mode",
            "chown" => "owner",
            _ => "ensure",
        };
        events.push(words(property, REDACTED, REDACTED));
    }
    events
}

/// The first line of a diff that has this sign, or null.
fn signed_line(diff: &str, sign: char) -> Value {
    diff.lines().find_map(|line| line.strip_prefix(sign)).into()
}

/// Reads a line such as "the owner a becomes b", "mode 644 becomes 600" or "shell 'a' becomes 'b'".
fn attribute_event(line: &str) -> Option<Event> {
    let (property, values) = line.trim_start_matches("the ").split_once(' ')?;
    let (previous, desired) = values.split_once(" becomes ")?;
    let value = |text: &str| match (property, text.parse::<i64>()) {
        ("mode", _) => Value::from(format!("{text:0>4}")),
        (_, Ok(number)) => number.into(),
        _ => text.trim_matches('\'').into(),
    };
    Some(Event {
        property: property.to_owned(),
        previous: value(previous),
        desired: value(desired),
        message: line.to_owned(),
    })
}
