//! Consul's key-value store.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::fields::{items, string};
use crate::modules::workloads::http::{Answer, Server, encoded_path};
use crate::modules::workloads::site::{Log, Site};
use crate::modules::workloads::{Json, diff};

/// Consul's limit for one transaction.
const MOST_OPERATIONS: usize = 64;

const TOKEN_HINT: &str = "set dcae::consul_token to a token whose ACL policy allows that";

pub struct Consul<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub server: &'a Server,
}

/// Keys as they were read, each with its text and the index of its last change.
#[derive(Clone, Default)]
pub struct Keys(IndexMap<String, (String, u64)>);

/// Keys to set, or with nothing to delete.
pub type Writes = IndexMap<String, Option<Json>>;

impl Keys {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(text, _)| text.as_str())
    }

    /// A value that is not JSON counts as a string.
    pub fn json(&self, key: &str) -> Option<Json> {
        self.text(key)
            .map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.into()))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn differs(&self, key: &str, value: &Option<Json>) -> bool {
        self.json(key) != *value
    }
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

/// A component's own key, the start of all its others, and those of them that keelbolt writes.
pub fn family_names(key: &str) -> Vec<String> {
    let endings = [
        "",
        ":",
        ":dmaap",
        ":policies/event",
        ":policies/items/",
        ":untold",
    ];
    endings
        .iter()
        .map(|ending| format!("{key}{ending}"))
        .collect()
}

impl Consul<'_> {
    /// One key, whose name is safe in a URL. Consul answers 403 if the token may not read it.
    pub fn get(&self, key: &str) -> Result<Keys> {
        self.keys_in(&self.ask(key, "")?, key)
    }

    /// Every key that starts so. The token has to be allowed to read the prefix.
    pub fn list(&self, prefix: &str) -> Result<Keys> {
        self.require(Access::Read, &[prefix.to_owned()])?;
        self.keys_in(&self.ask(prefix, "?recurse")?, prefix)
    }

    /// The keys that start so and that the token may read. Consul leaves out the others, and does not say so.
    pub fn list_visible(&self, prefix: &str) -> Result<Keys> {
        let answer = self.ask(prefix, "?recurse")?;
        if answer.status == 403 {
            Ok(Keys::default())
        } else {
            self.keys_in(&answer, prefix)
        }
    }

    /// Fails unless the token has this access to each key, whether or not the key exists. It changes nothing.
    pub fn require(&self, access: Access, keys: &[String]) -> Result<()> {
        // Consul judges a transaction's rights before its checks, and these two verbs need one right each.
        let (verb, doing) = match access {
            Access::Read => ("check-index", "read"),
            Access::Write => ("check-not-exists", "write"),
        };
        for chunk in keys.chunks(MOST_OPERATIONS) {
            let checks: Json = chunk
                .iter()
                .map(|key| json!({"KV": {"Verb": verb, "Key": key}}))
                .collect();
            let answer =
                self.server
                    .send(self.context, self.site, "PUT", "/v1/txn", Some(&checks))?;
            let outcome = answer.json();
            let is_judged = (answer.is_success() || answer.status == 409) && outcome.is_object();
            if !is_judged {
                return Err(self.refusal(&format!("{doing} {}", chunk[0]), &answer));
            }
            for error in items(&outcome["Errors"]) {
                if string(&error["What"]).contains("Permission denied") {
                    let key = chunk
                        .get(error["OpIndex"].as_u64().unwrap_or(0) as usize)
                        .unwrap_or(&chunk[0]);
                    let problem = format!(
                        "{} does not let keelbolt {doing} the key {key}",
                        self.server
                    );
                    return Err(Error::new("kube/refused", problem).hint(TOKEN_HINT));
                }
            }
        }
        Ok(())
    }

    fn refusal(&self, doing: &str, answer: &Answer) -> Error {
        let refusal = self.server.refusal(doing, answer);
        if answer.status == 403 || answer.body.contains("Permission denied") {
            refusal.hint(TOKEN_HINT)
        } else {
            refusal
        }
    }

    fn ask(&self, key: &str, query: &str) -> Result<Answer> {
        let path = format!("/v1/kv/{}{query}", encoded_path(key));
        self.server
            .send(self.context, self.site, "GET", &path, None)
    }

    fn keys_in(&self, answer: &Answer, key: &str) -> Result<Keys> {
        let listed = answer.json();
        // Consul's own 404 is empty. Any other is that of a server which is not Consul.
        let is_absent = answer.status == 404 && answer.body.trim().is_empty();
        if !(is_absent || (answer.is_success() && listed.is_array())) {
            return Err(self.refusal(&format!("read {key}"), answer));
        }
        let entry = |it: &Json| {
            let text =
                String::from_utf8_lossy(&STANDARD.decode(string(&it["Value"])).unwrap_or_default())
                    .into_owned();
            (
                string(&it["Key"]).to_owned(),
                (text, it["ModifyIndex"].as_u64().unwrap_or(0)),
            )
        };
        Ok(Keys(items(&listed).iter().map(entry).collect()))
    }

    /// A component's own key, and those that start with it and a colon.
    pub fn family(&self, key: &str) -> Result<Keys> {
        self.require(Access::Read, &family_names(key))?;
        let mut keys = self.keys_in(&self.ask(key, "?recurse")?, key)?;
        keys.0.retain(|name, _| {
            name.strip_prefix(key)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        });
        Ok(keys)
    }

    /// Writes what differs from `seen`. Consul refuses if one of those keys has changed since it was read.
    pub fn write(&self, seen: &Keys, writes: &Writes, log: &mut Log) -> Result<()> {
        let due: Vec<(&String, &Option<Json>)> = writes
            .iter()
            .filter(|(key, value)| seen.differs(key, value))
            .collect();
        let operation = |(key, value): &(&String, &Option<Json>)| {
            let index = seen.0.get(*key).map_or(0, |(_, index)| *index);
            match value {
                Some(value) => {
                    json!({"KV": {"Verb": "cas", "Key": key, "Index": index, "Value": STANDARD.encode(value.to_string())}})
                }
                None => json!({"KV": {"Verb": "delete-cas", "Key": key, "Index": index}}),
            }
        };
        for chunk in due.chunks(MOST_OPERATIONS) {
            if !self.context.noop {
                let answer = self.server.send(
                    self.context,
                    self.site,
                    "PUT",
                    "/v1/txn",
                    Some(&chunk.iter().map(operation).collect()),
                )?;
                if answer.status == 409 && answer.body.contains("stale") {
                    let problem = Error::new(
                        "dcae/conflict",
                        format!("someone changed Consul's key {} meanwhile", chunk[0].0),
                    );
                    return Err(problem.hint("run the plan again"));
                } else if !answer.is_success() {
                    return Err(self.refusal(&format!("write {}", chunk[0].0), &answer));
                }
            }
            for (key, value) in chunk {
                let (old, resource) = (seen.json(key), format!("Consul key {key}"));
                match value {
                    None => log.add("delete", resource, ""),
                    Some(new) => {
                        let action = if old.is_some() { "update" } else { "create" };
                        log.add(
                            action,
                            resource,
                            &diff::of_free_text(&old.unwrap_or_default(), new),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}
