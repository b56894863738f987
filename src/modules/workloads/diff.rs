//! What changes in a document, with its secrets left out.

use std::collections::HashSet;

use serde_json::json;

use super::Json;
use super::fields::{entries, string};
use super::object::{Id, merge_patch, to_value};
use crate::base::value::secret::scrub;
use crate::base::yaml::writer;

const REDACTED: &str = "[redacted]";
/// The annotation which says that an object's manifest held no secret when it was last applied.
const SECRETS: &str = "keelbolt/secrets";
/// The members under which Kubernetes' own kinds hold text of any meaning.
const FREE_TEXT: [&str; 7] = [
    "value",
    "args",
    "command",
    "data",
    "binaryData",
    "annotations",
    "parameters",
];

/// An object, less what the server keeps for itself.
pub fn essence(object: &Json) -> Json {
    let mut object = object.clone();
    let revision = json!({"deployment.kubernetes.io/revision": null});
    let metadata = json!({
        "managedFields": null, "resourceVersion": null, "generation": null, "uid": null, "creationTimestamp": null,
        "annotations": revision,
    });
    merge_patch(&mut object, &json!({"status": null, "metadata": metadata}));
    if entries(&object["metadata"]["annotations"]).next().is_none() {
        merge_patch(&mut object, &json!({"metadata": {"annotations": null}}));
    }
    object
}

/// A unified diff of two documents as YAML. Null stands for none.
pub fn between(old: &Json, new: &Json) -> String {
    let text = |shown: Json| {
        if shown.is_null() {
            String::new()
        } else {
            writer::document(&to_value(shown))
        }
    };
    let (before, after) = (
        text(masked(old, new, false, "before")),
        text(masked(new, old, false, "after")),
    );
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(5))
        .diff_lines(&before, &after);
    diff.unified_diff().context_radius(3).to_string()
}

/// Lets the next diff show the values that it removes.
pub fn mark_if_free_of_secrets(manifest: &mut Json) {
    if texts(manifest).iter().all(|text| scrub(text) == *text) {
        merge_patch(
            manifest,
            &json!({"metadata": {"annotations": {SECRETS: "none"}}}),
        );
    }
}

/// The diff of an apply. A secret that has left the data, or that someone else wrote, is not known as one. So free
/// text is shown only if the manifest has it, or if it leaves an object that is marked as free of secrets.
pub fn of_update(live: &Json, outcome: &Json, manifest: &Json) -> String {
    let mut known = texts(manifest);
    if live["metadata"]["annotations"][SECRETS] == "none" {
        known.extend(&texts(live) - &texts(outcome));
    }
    let id = Id::of(live);
    let is_custom_kind = !id.is(&[id.kind.as_str()]);
    let hide = |object: &Json| {
        let mut object = essence(object);
        for (key, member) in object.as_object_mut().into_iter().flatten() {
            let is_free_text =
                FREE_TEXT.contains(&key.as_str()) || (is_custom_kind && key != "metadata");
            hide_unknown(member, &known, is_free_text);
        }
        object
    };
    between(&hide(live), &hide(outcome))
}

/// The diff of a document that is free text throughout. It shows an old text only if the new document has it too.
pub fn of_free_text(old: &Json, new: &Json) -> String {
    let mut old = old.clone();
    hide_unknown(&mut old, &texts(new), true);
    between(&old, new)
}

/// Every text in a document, less the keys.
fn texts(document: &Json) -> HashSet<&str> {
    match document {
        Json::String(text) => HashSet::from([text.as_str()]),
        Json::Array(list) => list.iter().flat_map(texts).collect(),
        Json::Object(members) => members.values().flat_map(texts).collect(),
        _ => HashSet::new(),
    }
}

fn hide_unknown(value: &mut Json, known: &HashSet<&str>, is_free_text: bool) {
    match value {
        Json::String(text) if is_free_text && !known.contains(text.as_str()) => {
            *text = REDACTED.to_owned()
        }
        Json::Array(list) => list
            .iter_mut()
            .for_each(|item| hide_unknown(item, known, is_free_text)),
        Json::Object(members) => {
            for (key, member) in members
                .iter_mut()
                .filter(|(key, _)| !key.starts_with("keelbolt/"))
            {
                hide_unknown(
                    member,
                    known,
                    is_free_text || FREE_TEXT.contains(&key.as_str()),
                );
            }
        }
        _ => {}
    }
}

pub fn redacted(document: &Json) -> Json {
    masked(document, document, false, "")
}

fn names_a_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    let endings = [
        "password",
        "passwd",
        "pwd",
        "secret",
        "token",
        "authorization",
        "last-applied-configuration",
    ];
    endings.iter().any(|ending| key.ends_with(ending))
}

/// Only the data's secrets are known. So what one of them replaces, at the same place in `other`, is hidden too.
fn masked(value: &Json, other: &Json, hidden: bool, side: &str) -> Json {
    let holds_secret = |it: &Json| scrub(string(it)) != string(it);
    match value {
        Json::Object(members) => {
            let member = |(key, member): (&String, &Json)| {
                let hides = (names_a_secret(key) && !member.is_object())
                    || (key == "value" && names_a_secret(string(&value["name"])))
                    || key == "stringData"
                    || (key == "data" && string(&value["kind"]).eq_ignore_ascii_case("Secret"));
                (
                    key.clone(),
                    masked(member, &other[key], hidden || hides, side),
                )
            };
            Json::Object(members.iter().map(member).collect())
        }
        Json::Array(list) => {
            let namesake = |item: &Json| {
                other
                    .as_array()?
                    .iter()
                    .find(|it| it.get("name").is_some_and(|name| *name == item["name"]))
            };
            let item =
                |(at, item)| masked(item, namesake(item).unwrap_or(&other[at]), hidden, side);
            list.iter().enumerate().map(item).collect()
        }
        Json::String(_) | Json::Number(_)
            if hidden || holds_secret(value) || holds_secret(other) =>
        {
            if value == other || other.is_null() {
                REDACTED.into()
            } else {
                format!("{REDACTED} ({side})").into()
            }
        }
        plain => plain.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_and_the_value_that_it_replaces_stay_out_of_a_diff() {
        crate::base::value::secret::remember("n3w \"one\"");
        let old = json!({"env": [{"name": "A"}, {"name": "DSN", "value": "db://0ld"}, {"name": "B", "value": "plain"}]});
        let new = json!({"env": [{"name": "DSN", "value": "db://n3w \"one\""}], "db_password": "hunter2"});
        let diff = between(&old, &new);
        assert!(
            ["0ld", "n3w", "hunter2"]
                .iter()
                .all(|secret| !diff.contains(secret)),
            "{diff}"
        );
        assert!(diff.contains("plain") && diff.contains("(after)"), "{diff}");
    }

    #[test]
    fn text_that_may_be_a_former_secret_or_a_strangers_stays_out_of_a_diff() {
        let config = |data: Json| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data});
        let manifest = config(json!({"mode": "fast"}));
        let outcome = config(json!({"mode": "fast", "theirs": "db://stranger"}));
        let mut live =
            config(json!({"mode": "slow", "theirs": "db://stranger", "dsn": "db://former"}));
        let diff = of_update(&live, &outcome, &manifest);
        assert!(
            diff.contains("fast") && diff.contains("dsn") && !diff.contains("db://"),
            "{diff}"
        );
        mark_if_free_of_secrets(&mut live);
        let diff = of_update(&live, &outcome, &manifest);
        assert!(
            diff.contains("slow") && !diff.contains("stranger"),
            "{diff}"
        );
    }

    #[test]
    fn a_secrets_data_shows_only_which_key_changed() {
        let secret =
            |b: &str| json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "YQ==", "b": b}});
        let diff = between(&secret("Yg=="), &secret("Yw=="));
        let changed: Vec<&str> = diff
            .lines()
            .filter(|line| line.starts_with(['-', '+']))
            .collect();
        assert_eq!(
            changed,
            [
                "-  \"b\": \"[redacted] (before)\"",
                "+  \"b\": \"[redacted] (after)\""
            ]
        );
        assert!(!diff.contains("YQ"));
    }
}
