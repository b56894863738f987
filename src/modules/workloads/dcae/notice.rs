//! Changes of policy that a component's pods have not been told of yet, as the key `N:untold` in Consul holds them.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::consul::{Consul, Keys, Writes};
use super::policies::{Outcome, Policies};
use crate::base::error::{Error, Result};
use crate::modules::workloads::Json;
use crate::modules::workloads::site::Log;

#[derive(Default, Serialize, Deserialize)]
pub struct Notice {
    /// Ids. The bodies are those that Consul has when the pods are told.
    updated: Vec<String>,
    removed: Policies,
}

fn name(key: &str) -> String {
    format!("{key}:untold")
}

impl Notice {
    pub fn stored(keys: &Keys, key: &str) -> Result<Notice> {
        let Some(text) = keys.text(&name(key)) else {
            return Ok(Notice::default());
        };
        serde_json::from_str(text).map_err(|error| {
            Error::new(
                "dcae/bad-record",
                format!("Consul's key {} is not keelbolt's: {error}", name(key)),
            )
        })
    }

    pub fn is_empty(&self) -> bool {
        self.updated.is_empty() && self.removed.is_empty()
    }

    /// A later change of a policy replaces an earlier one.
    pub fn add(&mut self, outcome: Outcome) {
        self.updated.retain(|id| !outcome.removed.contains_key(id));
        self.removed.extend(outcome.removed);
        for id in outcome.updated.into_keys() {
            self.removed.shift_remove(&id);
            if !self.updated.contains(&id) {
                self.updated.push(id);
            }
        }
    }

    /// What the component's script is given. `policies` are all that the component has now.
    pub fn message(&self, policies: &Policies) -> Json {
        let all: Vec<&Json> = policies.values().collect();
        let updated: Vec<&Json> = self
            .updated
            .iter()
            .filter_map(|id| policies.get(id))
            .collect();
        let removed: Vec<&Json> = self.removed.values().collect();
        json!({"policies": all, "updated_policies": updated, "removed_policies": removed})
    }

    /// This is bookkeeping, and is not listed among the changes.
    pub fn store(&self, consul: &Consul, seen: &Keys, key: &str) -> Result<()> {
        consul.write(
            seen,
            &Writes::from([(name(key), Some(json!(self)))]),
            &mut Log::default(),
        )
    }

    pub fn clear(consul: &Consul, key: &str) -> Result<()> {
        consul.write(
            &consul.family(key)?,
            &Writes::from([(name(key), None)]),
            &mut Log::default(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policies(ids: &[&str]) -> Policies {
        ids.iter()
            .map(|id| (id.to_string(), json!({"id": id})))
            .collect()
    }

    #[test]
    fn a_later_update_joins_the_one_that_is_still_due() {
        let mut notice = Notice::default();
        notice.add(Outcome {
            updated: policies(&["a", "b"]),
            removed: policies(&["c"]),
            ..Outcome::default()
        });
        notice.add(Outcome {
            updated: policies(&["a", "c"]),
            removed: policies(&["b"]),
            ..Outcome::default()
        });
        let message = notice.message(&policies(&["a", "c"]));
        assert_eq!(
            message["updated_policies"],
            json!([{"id": "a"}, {"id": "c"}])
        );
        assert_eq!(message["removed_policies"], json!([{"id": "b"}]));
    }
}
