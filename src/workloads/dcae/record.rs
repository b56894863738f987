//! What a project notes in Consul of each thing that it made there or on DMaaP, where nothing can carry a label.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::consul::{Consul, Writes};
use crate::error::{Error, Result};
use crate::inventory::uri::encoded;
use crate::workloads::Json;
use crate::workloads::fields::scalar;
use crate::workloads::site::Log;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// A component's key in the data, or a topic's or feed's title.
    pub name: String,
    /// A component's own key in Consul.
    pub key: String,
    /// The kubeconfig's context that it runs in.
    pub context: String,
    pub depends_on: Vec<String>,
    /// Its clients on the bus controller, by stream.
    pub clients: IndexMap<String, Client>,
    /// The fingerprint of each policy as the data last gave it.
    pub policies: IndexMap<String, String>,
    /// A topic or feed: what the bus controller said of it.
    pub channel: Json,
    /// Its path on the bus controller, if this project made it.
    pub made: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub path: String,
    /// Of the request that made it.
    pub fingerprint: String,
}

impl Client {
    /// Whether an entry of `N:dmaap` is this client's. A run that failed may have left that of the one before.
    pub fn is_in(&self, entry: &Json) -> bool {
        let mut ids = ["client_id", "publisher_id", "subscriber_id"].into_iter().filter_map(|key| scalar(&entry[key]));
        ids.any(|id| self.path.ends_with(&format!("/{}", encoded(&id))))
    }
}

/// In a record's name, between a component and a key that it no longer has.
const FORMERLY: &str = ", formerly ";

impl Record {
    pub fn component(&self) -> &str {
        self.name.split(FORMERLY).next().unwrap_or_default()
    }
}

/// Makes a component's former key a record of its own, which is pruned once the new one is ready.
pub fn set_aside(records: &mut IndexMap<String, Record>, name: &str, key: &str) {
    if records.get(name).is_some_and(|it| !it.key.is_empty() && it.key != key)
        && let Some(mut old) = records.shift_remove(name)
    {
        old.name = format!("{name}{FORMERLY}{}", old.key);
        records.insert(old.name.clone(), old);
    }
}

fn folder(project: &str) -> String {
    format!("keelbolt/{project}/")
}

pub fn read_all(consul: &Consul) -> Result<IndexMap<String, Record>> {
    let keys = consul.read(&folder(&consul.site.project))?;
    let read = |key: &String| {
        let record = serde_json::from_str::<Record>(keys.text(key).unwrap_or_default());
        let record = record
            .map_err(|error| Error::new("dcae/bad-record", format!("Consul's key {key} is not keelbolt's: {error}")))?;
        Ok((record.name.clone(), record))
    };
    keys.names().filter(|key| !key.ends_with('/')).map(read).collect()
}

/// Nothing deletes the record. This is bookkeeping, and is not listed among the changes.
pub fn save(consul: &Consul, name: &str, record: Option<&Record>) -> Result<()> {
    if consul.context.noop {
        return Ok(());
    }
    let key = format!("{}{}", folder(&consul.site.project), encoded(name));
    let writes = Writes::from([(key.clone(), record.map(|record| serde_json::json!(record)))]);
    consul.write(&consul.read(&key)?, &writes, &mut Log::default())
}
