//! A component's policies. The tree `N:policies/` in Consul holds them, where `N` is the
//! component's key.

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::consul::{Keys, Writes};
use crate::base::random;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::http::encoded_path;
use crate::modules::workloads::json::{Json, entries, is_empty};

/// The policies' bodies, by id.
pub type Policies = IndexMap<String, Json>;

/// Reads a list of `{policy_id, policy_body}`, or a map from id to body. A missing body is null.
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

fn items_prefix(key: &str) -> String {
    format!("{key}:policies/items/")
}

/// The policies among a component's keys.
pub fn stored(keys: &Keys, key: &str) -> Policies {
    let prefix = items_prefix(key);
    let mut policies = Policies::new();
    for name in keys.names() {
        if let Some(encoded_id) = name.strip_prefix(&prefix)
            && let Some(body) = keys.json(name)
        {
            let id = percent_decode_str(encoded_id).decode_utf8_lossy();
            policies.insert(id.into_owned(), body);
        }
    }
    policies
}

/// The writes that make the tree hold just the wanted policies. There are none if it does already.
pub fn writes(keys: &Keys, key: &str, wanted: &Policies, action: &str) -> Writes {
    let mut writes = Writes::new();
    if stored(keys, key) == *wanted {
        return writes;
    }
    let prefix = items_prefix(key);
    for name in keys.names() {
        if name.starts_with(&prefix) {
            writes.insert(name.clone(), None);
        }
    }
    for (id, body) in wanted {
        writes.insert(format!("{prefix}{}", encoded_path(id)), Some(body.clone()));
    }
    // The event is last, so that whoever watches it finds every item in place.
    let event = json!({
        "action": action,
        "timestamp": timestamp(),
        "update_id": uuid(),
        "policies_count": wanted.len(),
    });
    writes.insert(format!("{key}:policies/event"), Some(event));
    writes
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
    /// The policies to add, by the name of the filter that they match.
    pub added: IndexMap<String, Policies>,
}

/// What an update did to one component's policies.
#[derive(Default)]
pub struct Outcome {
    pub updated: Policies,
    pub removed: Policies,
    /// Why each other policy of the update was skipped.
    pub skipped: Vec<String>,
}

impl Update {
    pub fn read(options: &Fields) -> Update {
        let added = options.named("added_policies", |_, filter| {
            filter.allow_others();
            read(filter, "policies")
        });
        Update {
            updated: read(options, "updated_policies"),
            removed: options.texts("removed_policies"),
            added,
        }
    }

    /// Applies the update to one component's policies. `declared` holds the ids that the component
    /// follows, with or without a body so far.
    pub fn apply(
        &self,
        policies: &mut Policies,
        declared: &Policies,
        has_filter: impl Fn(&String) -> bool,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        for id in &self.removed {
            if let Some(body) = policies.shift_remove(id) {
                outcome.removed.insert(id.clone(), body);
            }
        }
        for (id, body) in &self.updated {
            if policies.contains_key(id) || declared.contains_key(id) {
                outcome.set(policies, id, body);
            } else {
                outcome.skip(id, "the component does not have it");
            }
        }
        for (filter, added) in &self.added {
            if has_filter(filter) {
                for (id, body) in added {
                    outcome.set(policies, id, body);
                }
            }
        }
        outcome
    }
}

impl Outcome {
    /// Gives a policy this body, unless the body is incomplete or has the present version.
    fn set(&mut self, policies: &mut Policies, id: &str, body: &Json) {
        let version = &body["policyVersion"];
        let old_version = policies.get(id).map(|old| &old["policyVersion"]);
        if is_empty(version) {
            self.skip(id, "its body has no policyVersion");
        } else if body["config"].is_null() {
            self.skip(id, "its body has no config");
        } else if old_version == Some(version) {
            self.skip(id, "its version is unchanged");
        } else {
            policies.insert(id.to_owned(), body.clone());
            self.updated.insert(id.to_owned(), body.clone());
        }
    }

    fn skip(&mut self, id: &str, why: &str) {
        self.skipped.push(format!("policy {id} is skipped: {why}"));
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
