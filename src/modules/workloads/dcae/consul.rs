//! Reads and writes Consul's key-value store.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::http::{Answer, Method, Server, encoded_path};
use crate::modules::workloads::json::{Json, items, string};
use crate::modules::workloads::object::diff;
use crate::modules::workloads::site::{ChangeLog, Site};

/// Consul's limit for one transaction.
const MAX_OPERATIONS: usize = 64;

const TOKEN_HINT: &str = "set dcae::consul_token to a token whose ACL policy allows that";

pub struct Consul<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub server: &'a Server,
}

/// Keys as they were read.
#[derive(Clone, Default)]
pub struct Keys(IndexMap<String, Stored>);

#[derive(Clone)]
struct Stored {
    text: String,
    /// The index of the key's last change.
    index: u64,
}

/// Keys with their new values. `None` deletes a key.
pub type Writes = IndexMap<String, Option<Json>>;

impl Keys {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|stored| stored.text.as_str())
    }

    /// A value that is not JSON counts as a string.
    pub fn json(&self, key: &str) -> Option<Json> {
        self.text(key)
            .map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.into()))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The operation of a transaction that writes a key, unless it has changed since it was read.
    fn check_and_set(&self, key: &str, value: Option<&Json>) -> Json {
        let index = self.0.get(key).map_or(0, |stored| stored.index);
        let Some(value) = value else {
            return json!({"KV": {"Verb": "delete-cas", "Key": key, "Index": index}});
        };
        let value = STANDARD.encode(value.to_string());
        json!({"KV": {"Verb": "cas", "Key": key, "Index": index, "Value": value}})
    }
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

/// A component's own key, the prefix of all its other keys, and those of them that keelbolt writes.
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

/// Whether the token lacks a right. Consul answers 409 for any failed operation of a transaction, and
/// gives only a text as its cause. Its own client library looks for these words too.
fn is_denied(message: &str) -> bool {
    message.contains("Permission denied")
}

impl Consul<'_> {
    /// Reads one key, whose name is safe in a URL. Consul answers 403 if the token may not read it.
    pub fn get(&self, key: &str) -> Result<Keys> {
        self.keys_in(&self.ask(key, "")?, key)
    }

    /// Reads every key with this prefix. The token has to be allowed to read the prefix.
    pub fn list(&self, prefix: &str) -> Result<Keys> {
        self.require(Access::Read, &[prefix.to_owned()])?;
        self.keys_in(&self.ask(prefix, "?recurse")?, prefix)
    }

    /// Reads the keys with this prefix that the token may read. Consul leaves out the others, and
    /// does not say so.
    pub fn list_visible(&self, prefix: &str) -> Result<Keys> {
        let answer = self.ask(prefix, "?recurse")?;
        if answer.status == 403 {
            Ok(Keys::default())
        } else {
            self.keys_in(&answer, prefix)
        }
    }

    /// Fails unless the token has this access to each key, whether or not the key exists. It
    /// changes nothing.
    pub fn require(&self, access: Access, keys: &[String]) -> Result<()> {
        // Consul judges a transaction's rights before its checks, and these two verbs need one
        // right each.
        let (verb, doing) = match access {
            Access::Read => ("check-index", "read"),
            Access::Write => ("check-not-exists", "write"),
        };
        for chunk in keys.chunks(MAX_OPERATIONS) {
            let check = |key: &String| json!({"KV": {"Verb": verb, "Key": key}});
            let answer = self.transact(&chunk.iter().map(check).collect())?;
            let outcome = answer.json();
            let is_judged = (answer.is_success() || answer.status == 409) && outcome.is_object();
            if !is_judged {
                return Err(self.refusal(&format!("{doing} {}", chunk[0]), &answer));
            }
            for error in items(&outcome["Errors"]) {
                if is_denied(string(&error["What"])) {
                    let at = error["OpIndex"].as_u64().unwrap_or(0) as usize;
                    let key = chunk.get(at).unwrap_or(&chunk[0]);
                    let server = self.server;
                    let problem = format!("{server} does not let keelbolt {doing} the key {key}");
                    return Err(Error::new("kube/refused", problem).hint(TOKEN_HINT));
                }
            }
        }
        Ok(())
    }

    fn transact(&self, operations: &Json) -> Result<Answer> {
        let body = Some(operations);
        self.server
            .send(self.context, self.site, Method::Put, "/v1/txn", body)
    }

    fn refusal(&self, doing: &str, answer: &Answer) -> Error {
        let refusal = self.server.refusal(doing, answer);
        if answer.status == 403 || is_denied(&answer.body) {
            refusal.hint(TOKEN_HINT)
        } else {
            refusal
        }
    }

    fn ask(&self, key: &str, query: &str) -> Result<Answer> {
        let path = format!("/v1/kv/{}{query}", encoded_path(key));
        self.server
            .send(self.context, self.site, Method::Get, &path, None)
    }

    fn keys_in(&self, answer: &Answer, key: &str) -> Result<Keys> {
        let listed = answer.json();
        // Consul's own 404 is empty. Any other 404 comes from a server that is not Consul.
        let is_absent = answer.status == 404 && answer.body.trim().is_empty();
        let is_list = answer.is_success() && listed.is_array();
        if !is_absent && !is_list {
            return Err(self.refusal(&format!("read {key}"), answer));
        }
        let mut keys = IndexMap::new();
        for entry in items(&listed) {
            let bytes = STANDARD.decode(string(&entry["Value"])).unwrap_or_default();
            let stored = Stored {
                text: String::from_utf8_lossy(&bytes).into_owned(),
                index: entry["ModifyIndex"].as_u64().unwrap_or(0),
            };
            keys.insert(string(&entry["Key"]).to_owned(), stored);
        }
        Ok(Keys(keys))
    }

    /// Reads a component's own key, and the keys that start with it and a colon.
    pub fn family(&self, key: &str) -> Result<Keys> {
        self.require(Access::Read, &family_names(key))?;
        let mut keys = self.keys_in(&self.ask(key, "?recurse")?, key)?;
        keys.0.retain(|name, _| {
            name.strip_prefix(key)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        });
        Ok(keys)
    }

    /// Writes what differs from `seen`. Consul refuses if one of those keys has changed since it
    /// was read.
    pub fn write(&self, seen: &Keys, writes: &Writes, log: &mut ChangeLog) -> Result<()> {
        let mut changed = Vec::new();
        for (key, value) in writes {
            if seen.json(key) != *value {
                changed.push((key.as_str(), value.as_ref()));
            }
        }
        for chunk in changed.chunks(MAX_OPERATIONS) {
            if !self.context.noop {
                self.commit(seen, chunk)?;
            }
            for (key, new) in chunk {
                log_write(key, seen.json(key), *new, log);
            }
        }
        Ok(())
    }

    /// Sends one transaction of writes.
    fn commit(&self, seen: &Keys, writes: &[(&str, Option<&Json>)]) -> Result<()> {
        let mut operations = Vec::new();
        for (key, value) in writes {
            operations.push(seen.check_and_set(key, *value));
        }
        let answer = self.transact(&operations.into())?;
        let (first_key, _) = writes[0];
        // With the right to write, a check-and-set fails only if its key has changed.
        if answer.status == 409 && !is_denied(&answer.body) {
            let problem = format!("someone changed Consul's key {first_key} meanwhile");
            return Err(Error::new("dcae/conflict", problem).hint("run the plan again"));
        }
        if !answer.is_success() {
            return Err(self.refusal(&format!("write {first_key}"), &answer));
        }
        Ok(())
    }
}

fn log_write(key: &str, old: Option<Json>, new: Option<&Json>, log: &mut ChangeLog) {
    let resource = format!("Consul key {key}");
    let Some(new) = new else {
        log.add("delete", resource, "");
        return;
    };
    let action = if old.is_some() { "update" } else { "create" };
    let diff = diff::of_free_text(&old.unwrap_or_default(), new);
    log.add(action, resource, &diff);
}
