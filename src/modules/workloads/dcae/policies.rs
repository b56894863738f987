//! A component's policies, as the tree `N:policies/` in Consul holds them.

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::consul::{Keys, Writes};
use crate::base::random;
use crate::modules::workloads::Json;
use crate::modules::workloads::fields::{Fields, entries, is_empty};
use crate::modules::workloads::http::encoded_path;

/// Bodies by id.
pub type Policies = IndexMap<String, Json>;

/// A list of `{policy_id, policy_body}`, or a map from id to body. A missing body is null.
pub fn read(fields: &Fields, key: &str) -> Policies {
    let given = fields.any(key);
    if given.is_object() && given.get("policy_id").is_none() {
        let body = |policy: &Json| policy.get("policy_body").unwrap_or(policy).clone();
        return entries(given)
            .map(|(id, policy)| (id.clone(), body(policy)))
            .collect();
    }
    let policy = |it: &Fields| {
        it.allow_others();
        (
            it.required_text("policy_id"),
            it.map("policy_body").unwrap_or_default(),
        )
    };
    fields.each(key, policy).into_iter().collect()
}

fn items_of(key: &str) -> String {
    format!("{key}:policies/items/")
}

pub fn stored(keys: &Keys, key: &str) -> Policies {
    let policy = |name: &String| {
        let id = percent_decode_str(name.strip_prefix(&items_of(key))?)
            .decode_utf8_lossy()
            .into_owned();
        Some((id, keys.json(name)?))
    };
    keys.names().filter_map(policy).collect()
}

/// What makes the tree hold just these. Nothing if it does already.
pub fn writes(keys: &Keys, key: &str, wanted: &Policies, action: &str) -> Writes {
    if stored(keys, key) == *wanted {
        return Writes::new();
    }
    let old = keys
        .names()
        .filter(|name| name.starts_with(&items_of(key)))
        .map(|name| (name.clone(), None));
    let new = wanted.iter().map(|(id, body)| {
        (
            format!("{}{}", items_of(key), encoded_path(id)),
            Some(body.clone()),
        )
    });
    let event = json!({"action": action, "timestamp": timestamp(), "update_id": uuid(), "policies_count": wanted.len()});
    // The event is last, so that whoever watches it finds every item in place.
    old.chain(new)
        .chain([(format!("{key}:policies/event"), Some(event))])
        .collect()
}

fn timestamp() -> String {
    let form = time::macros::format_description!(
        "[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3]Z"
    );
    time::OffsetDateTime::now_utc()
        .format(form)
        .unwrap_or_default()
}

fn uuid() -> String {
    uuid::Builder::from_random_bytes(random::bytes())
        .into_uuid()
        .to_string()
}

/// The parameters of `dcae::policy_update`.
pub struct Update {
    pub updated: Policies,
    pub removed: Vec<String>,
    /// By filter.
    pub added: IndexMap<String, Policies>,
}

/// What an update did to one component's policies.
#[derive(Default)]
pub struct Outcome {
    pub updated: Policies,
    pub removed: Policies,
    /// Why each of the others was passed over.
    pub skipped: Vec<String>,
}

impl Update {
    pub fn read(options: &Fields) -> Update {
        let added = options.named("added_policies", |_, filter| {
            (filter.allow_others(), read(filter, "policies")).1
        });
        Update {
            updated: read(options, "updated_policies"),
            removed: options.texts("removed_policies"),
            added,
        }
    }

    /// `declared` are the ids that the component follows, with or without a body so far.
    pub fn apply(
        &self,
        policies: &mut Policies,
        declared: &Policies,
        has_filter: impl Fn(&String) -> bool,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.removed.extend(
            self.removed
                .iter()
                .filter_map(|id| policies.shift_remove_entry(id)),
        );
        let updates = self.updated.iter().map(|policy| (policy, false));
        let additions = self
            .added
            .iter()
            .filter(|(filter, _)| has_filter(filter))
            .flat_map(|(_, added)| added);
        for ((id, body), is_added) in updates.chain(additions.map(|policy| (policy, true))) {
            let why = match policies.get(id) {
                None if !is_added && !declared.contains_key(id) => "the component does not have it",
                _ if is_empty(&body["policyVersion"]) => "its body has no policyVersion",
                _ if body["config"].is_null() => "its body has no config",
                Some(old) if old["policyVersion"] == body["policyVersion"] => {
                    "its version is unchanged"
                }
                _ => {
                    policies.insert(id.clone(), body.clone());
                    outcome.updated.insert(id.clone(), body.clone());
                    continue;
                }
            };
            outcome
                .skipped
                .push(format!("policy {id} is skipped: {why}"));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_needs_a_known_id_a_config_and_a_new_version() {
        let body = |version: &str| json!({"policyVersion": version, "config": {}});
        let of = |pairs: &[(&str, Json)]| {
            pairs
                .iter()
                .map(|(id, body)| (id.to_string(), body.clone()))
                .collect::<Policies>()
        };
        let mut policies = of(&[
            ("same", body("1")),
            ("newer", body("1")),
            ("bare", body("1")),
            ("gone", body("7")),
        ]);
        let update = Update {
            updated: of(&[
                ("same", body("1")),
                ("newer", body("2")),
                ("bare", json!({"policyVersion": "2"})),
                ("stranger", body("1")),
                ("awaited", body("3")),
            ]),
            removed: vec!["gone".into(), "never".into()],
            added: IndexMap::from([
                ("mine".into(), of(&[("new", body("4"))])),
                ("theirs".into(), of(&[("other", body("5"))])),
            ]),
        };
        let outcome = update.apply(&mut policies, &of(&[("awaited", Json::Null)]), |filter| {
            filter == "mine"
        });
        assert_eq!(
            outcome.updated,
            of(&[
                ("newer", body("2")),
                ("awaited", body("3")),
                ("new", body("4"))
            ])
        );
        assert_eq!(outcome.removed, of(&[("gone", body("7"))]));
        assert_eq!(
            policies.keys().collect::<Vec<_>>(),
            ["same", "newer", "bare", "awaited", "new"]
        );
        assert_eq!(outcome.skipped.len(), 3);
    }
}
