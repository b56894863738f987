//! The record that a site keeps in Consul of each component, topic and feed. Keys in Consul and
//! things on DMaaP cannot carry a label, so only a record shows whose they are.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::engine::inventory::uri::encoded;
use crate::modules::workloads::json::{Json, scalar};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// A component's key in the data, or a topic's or feed's title.
    pub name: String,
    /// A component's own key in Consul.
    pub key: String,
    /// The kubeconfig's context that a component runs in.
    pub context: String,
    /// The identity of that context's cluster. It is empty if that could not be read.
    pub cluster: String,
    pub depends_on: Vec<String>,
    /// A component's clients on the bus controller, by stream.
    pub clients: IndexMap<String, Client>,
    /// The fingerprint of each policy as the data last gave it.
    pub policies: IndexMap<String, String>,
    /// What the bus controller said of a topic or feed.
    pub channel: Json,
    /// The path of a topic or feed on the bus controller, if this site made it.
    pub made: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub path: String,
    /// The fingerprint of the request that made the client.
    pub fingerprint: String,
}

impl Client {
    /// Whether an entry of `N:dmaap` is this client's. A run that failed may have left that of the
    /// one before.
    pub fn is_in(&self, entry: &Json) -> bool {
        let mut ids = ["client_id", "publisher_id", "subscriber_id"]
            .into_iter()
            .filter_map(|key| scalar(&entry[key]));
        ids.any(|id| self.path.ends_with(&format!("/{}", encoded(&id))))
    }
}

/// Stands in a record's name between a component and a key that the component no longer has.
const FORMERLY: &str = ", formerly ";

impl Record {
    /// The component's key in the data, even if this is the record of a former key in Consul.
    pub fn component(&self) -> &str {
        self.name.split(FORMERLY).next().unwrap_or_default()
    }

    /// Whether the record is a component's, and not that of a topic or feed.
    pub fn is_component(&self) -> bool {
        !self.key.is_empty()
    }

    /// Whether this component has a stream on that topic or feed, by any of the titles that can
    /// stand for it.
    pub fn uses(&self, channel: &Record) -> bool {
        let mut titles = vec![channel.name.clone()];
        if let Some(fqtn) = scalar(&channel.channel["fqtn"]) {
            titles.push(format!("topic {fqtn}"));
        }
        if let Some(id) = scalar(&channel.channel["feedId"]) {
            titles.push(format!("feed {id}"));
            // An existing feed may be named without its version.
            if let Some((unversioned, _)) = channel.name.rsplit_once(' ') {
                titles.push(unversioned.to_owned());
            }
        }
        self.depends_on.iter().any(|need| {
            let needed = need.trim_start_matches("existing ");
            titles.iter().any(|title| title == needed)
        })
    }
}

/// If a component's key has changed to `key`, gives its former key a record of its own. That record
/// is pruned once the component is ready.
pub fn set_aside(records: &mut IndexMap<String, Record>, name: &str, key: &str) {
    let Some(record) = records.get(name) else {
        return;
    };
    if !record.is_component() || record.key == key {
        return;
    }
    let mut former = record.clone();
    former.name = format!("{name}{FORMERLY}{}", former.key);
    records.shift_remove(name);
    records.insert(former.name.clone(), former);
}
