//! The changes of policy that a component's pods have not been told of yet. The key `N:untold` in
//! Consul holds them, where `N` is the component's key.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::consul::{Consul, Keys, Writes};
use super::policies::{Outcome, Policies};
use crate::base::error::{Error, Result};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::site::ChangeLog;

#[derive(Default, Serialize, Deserialize)]
pub struct Notice {
    /// The ids of the updated policies. Their bodies are those that Consul has when the pods are
    /// told.
    updated: Vec<String>,
    removed: Policies,
}

fn notice_key(key: &str) -> String {
    format!("{key}:untold")
}

impl Notice {
    pub fn stored(keys: &Keys, key: &str) -> Result<Notice> {
        let name = notice_key(key);
        let Some(text) = keys.text(&name) else {
            return Ok(Notice::default());
        };
        serde_json::from_str(text).map_err(|error| {
            let message = format!("Consul's key {name} is not keelbolt's: {error}");
            Error::new("dcae/bad-record", message)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.updated.is_empty() && self.removed.is_empty()
    }

    /// Adds what an update did. A later change of a policy replaces an earlier one.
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

    /// Writes the notice to Consul. This is bookkeeping, and is not listed among the changes.
    pub fn store(&self, consul: &Consul, seen: &Keys, key: &str) -> Result<()> {
        let writes = Writes::from([(notice_key(key), Some(json!(self)))]);
        consul.write(seen, &writes, &mut ChangeLog::default())
    }

    pub fn clear(consul: &Consul, key: &str) -> Result<()> {
        let seen = consul.family(key)?;
        let writes = Writes::from([(notice_key(key), None)]);
        consul.write(&seen, &writes, &mut ChangeLog::default())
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
