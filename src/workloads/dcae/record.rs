//! What a project notes in Consul of each thing that it made there or on DMaaP, where nothing can carry a label.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::consul::{Consul, Writes};
use crate::error::{Error, Result};
use crate::workloads::Json;
use crate::workloads::http::encoded;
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
