//! What changes in a document, with its secrets left out.

use serde_json::json;

use super::Json;
use super::fields::{entries, string};
use super::object::{Id, merge_patch, to_value};
use crate::value::secret::scrub;
use crate::yaml::writer;

const REDACTED: &str = "[redacted]";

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
    let text = |shown: Json| if shown.is_null() { String::new() } else { writer::document(&to_value(shown)) };
    let (before, after) = (text(masked(old, new, false, "before")), text(masked(new, old, false, "after")));
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(&before, &after);
    diff.unified_diff().context_radius(3).to_string()
}

pub fn redacted(document: &Json) -> Json {
    masked(document, document, false, "")
}

fn names_a_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    let endings = ["password", "passwd", "pwd", "secret", "token", "authorization", "last-applied-configuration"];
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
                    || (["data", "stringData"].contains(&key.as_str()) && Id::of(value).is(&["Secret"]));
                (key.clone(), masked(member, &other[key], hidden || hides, side))
            };
            Json::Object(members.iter().map(member).collect())
        }
        Json::Array(list) => {
            let namesake = |item: &Json| {
                other.as_array()?.iter().find(|it| it.get("name").is_some_and(|name| *name == item["name"]))
            };
            let item = |(at, item)| masked(item, namesake(item).unwrap_or(&other[at]), hidden, side);
            list.iter().enumerate().map(item).collect()
        }
        Json::String(_) | Json::Number(_) if hidden || holds_secret(value) || holds_secret(other) => {
            if value == other || other.is_null() { REDACTED.into() } else { format!("{REDACTED} ({side})").into() }
        }
        plain => plain.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_and_the_value_that_it_replaces_stay_out_of_a_diff() {
        crate::value::secret::remember("n3w \"one\"");
        let old =
            json!({"env": [{"name": "A"}, {"name": "DSN", "value": "db://0ld"}, {"name": "B", "value": "plain"}]});
        let new = json!({"env": [{"name": "DSN", "value": "db://n3w \"one\""}], "db_password": "hunter2"});
        let diff = between(&old, &new);
        assert!(["0ld", "n3w", "hunter2"].iter().all(|secret| !diff.contains(secret)), "{diff}");
        assert!(diff.contains("plain") && diff.contains("(after)"), "{diff}");
    }

    #[test]
    fn a_secrets_data_shows_only_which_key_changed() {
        let secret = |b: &str| json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "YQ==", "b": b}});
        let diff = between(&secret("Yg=="), &secret("Yw=="));
        let changed: Vec<&str> = diff.lines().filter(|line| line.starts_with(['-', '+'])).collect();
        assert_eq!(changed, ["-  \"b\": \"[redacted] (before)\"", "+  \"b\": \"[redacted] (after)\""]);
        assert!(!diff.contains("YQ"));
    }
}
