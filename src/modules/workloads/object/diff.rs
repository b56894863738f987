//! Shows what changes in a document, with its secrets left out.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use super::Id;
use crate::base::value::secret::scrub;
use crate::base::yaml::writer;
use crate::modules::workloads::json::{Json, entries, merge_patch, string, to_value};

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

/// A key with one of these endings holds a secret.
const SECRET_ENDINGS: [&str; 7] = [
    "password",
    "passwd",
    "pwd",
    "secret",
    "token",
    "authorization",
    "last-applied-configuration",
];

/// An object without the fields that the server keeps for itself.
pub fn without_server_fields(object: &Json) -> Json {
    let mut object = object.clone();
    let metadata = json!({
        "managedFields": null,
        "resourceVersion": null,
        "generation": null,
        "uid": null,
        "creationTimestamp": null,
        "annotations": {"deployment.kubernetes.io/revision": null},
    });
    merge_patch(&mut object, &json!({"status": null, "metadata": metadata}));
    if entries(&object["metadata"]["annotations"]).next().is_none() {
        merge_patch(&mut object, &json!({"metadata": {"annotations": null}}));
    }
    object
}

/// A unified diff of two documents as YAML. Null stands for no document.
pub fn between(old: &Json, new: &Json) -> String {
    let before = to_yaml(masked(old, new, false, "before"));
    let after = to_yaml(masked(new, old, false, "after"));
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_secs(5))
        .diff_lines(&before, &after);
    diff.unified_diff().context_radius(3).to_string()
}

fn to_yaml(document: Json) -> String {
    if document.is_null() {
        return String::new();
    }
    writer::document(&to_value(document))
}

/// Annotates a manifest that holds no secret, so that the next diff may show the values that it
/// removes.
pub fn mark_if_free_of_secrets(manifest: &mut Json) {
    if texts(manifest).iter().all(|text| scrub(text) == *text) {
        merge_patch(
            manifest,
            &json!({"metadata": {"annotations": {SECRETS: "none"}}}),
        );
    }
}

/// The diff of an apply.
///
/// It shows free text only if the manifest has that text, or if the text leaves an object that is
/// marked as free of secrets. Any other text may be a secret that has left the data, or that
/// someone else wrote.
pub fn of_update(live: &Json, outcome: &Json, manifest: &Json) -> String {
    let mut known = texts(manifest);
    if live["metadata"]["annotations"][SECRETS] == "none" {
        known.extend(&texts(live) - &texts(outcome));
    }
    let is_custom_kind = !Id::of(live).is_built_in();
    let hide = |object: &Json| {
        let mut object = without_server_fields(object);
        if let Json::Object(members) = &mut object {
            for (key, member) in members {
                let is_free_text =
                    FREE_TEXT.contains(&key.as_str()) || (is_custom_kind && key != "metadata");
                hide_unknown(member, &known, is_free_text);
            }
        }
        object
    };
    between(&hide(live), &hide(outcome))
}

/// The diff of a document that is free text throughout. It shows an old text only if the new
/// document has it too.
pub fn of_free_text(old: &Json, new: &Json) -> String {
    let mut old = old.clone();
    hide_unknown(&mut old, &texts(new), true);
    between(&old, new)
}

/// Every text in a document, except the keys of its maps.
fn texts(document: &Json) -> HashSet<&str> {
    match document {
        Json::String(text) => HashSet::from([text.as_str()]),
        Json::Array(list) => list.iter().flat_map(texts).collect(),
        Json::Object(members) => members.values().flat_map(texts).collect(),
        _ => HashSet::new(),
    }
}

/// Redacts each free text that is not among the `known`.
fn hide_unknown(value: &mut Json, known: &HashSet<&str>, is_free_text: bool) {
    match value {
        Json::String(text) if is_free_text && !known.contains(text.as_str()) => {
            *text = REDACTED.to_owned();
        }
        Json::Array(list) => {
            for item in list {
                hide_unknown(item, known, is_free_text);
            }
        }
        Json::Object(members) => {
            for (key, member) in members {
                if !key.starts_with("keelbolt/") {
                    let holds_free_text = is_free_text || FREE_TEXT.contains(&key.as_str());
                    hide_unknown(member, known, holds_free_text);
                }
            }
        }
        _ => {}
    }
}

/// The document with its secrets redacted.
pub fn redacted(document: &Json) -> Json {
    masked(document, document, false, "")
}

fn names_a_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending))
}

/// Whether the place of a member of `map` shows that it is a secret, whatever its value.
fn is_secret_member(map: &Json, key: &str) -> bool {
    (names_a_secret(key) && !map[key].is_object())
        || (key == "value" && names_a_secret(string(&map["name"])))
        || key == "stringData"
        || (key == "data" && string(&map["kind"]).eq_ignore_ascii_case("Secret"))
}

fn holds_known_secret(value: &Json) -> bool {
    scrub(string(value)) != string(value)
}

/// The item of the list `other` that stands for `item`: the one of the same name, or else the one
/// at the same position.
fn counterpart<'a>(item: &Json, at: usize, other: &'a Json) -> &'a Json {
    let Json::Array(candidates) = other else {
        return &Json::Null;
    };
    let has_same_name = |candidate: &&Json| candidate.get("name") == Some(&item["name"]);
    candidates.iter().find(has_same_name).unwrap_or(&other[at])
}

/// Redacts the secrets on one `side` of a diff. `other` is the same place on the other side.
///
/// A value is redacted too if a secret takes its place on the other side, because only the secrets
/// of the present data are known.
fn masked(value: &Json, other: &Json, is_secret: bool, side: &str) -> Json {
    match value {
        Json::Object(members) => {
            let mut shown = serde_json::Map::new();
            for (key, member) in members {
                let is_secret = is_secret || is_secret_member(value, key);
                shown.insert(key.clone(), masked(member, &other[key], is_secret, side));
            }
            Json::Object(shown)
        }
        Json::Array(list) => {
            let mut shown = Vec::new();
            for (at, item) in list.iter().enumerate() {
                shown.push(masked(item, counterpart(item, at, other), is_secret, side));
            }
            Json::Array(shown)
        }
        Json::String(_) | Json::Number(_)
            if is_secret || holds_known_secret(value) || holds_known_secret(other) =>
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
        let old = json!({"env": [
            {"name": "A"},
            {"name": "DSN", "value": "db://0ld"},
            {"name": "B", "value": "plain"},
        ]});
        let new = json!({
            "env": [{"name": "DSN", "value": "db://n3w \"one\""}],
            "db_password": "hunter2",
        });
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
