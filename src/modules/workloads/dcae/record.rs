//! What a site notes in Consul of each thing that it made there or on DMaaP, where nothing can carry a label.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::engine::inventory::uri::encoded;
use crate::modules::workloads::Json;
use crate::modules::workloads::fields::scalar;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// A component's key in the data, or a topic's or feed's title.
    pub name: String,
    /// A component's own key in Consul.
    pub key: String,
    /// The kubeconfig's context that it runs in.
    pub context: String,
    /// The identity of that context's cluster. It is empty if that could not be read.
    pub cluster: String,
    pub depends_on: Vec<String>,
    /// Its clients on the bus controller, by stream.
    pub clients: IndexMap<String, Client>,
    /// The fingerprint of each policy as the data last gave it.
    pub policies: IndexMap<String, String>,
    /// A topic or feed: what the bus controller said of it.
    pub channel: Json,
    /// Its path on the bus controller, if this site made it.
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
        let mut ids = ["client_id", "publisher_id", "subscriber_id"]
            .into_iter()
            .filter_map(|key| scalar(&entry[key]));
        ids.any(|id| self.path.ends_with(&format!("/{}", encoded(&id))))
    }
}

/// In a record's name, between a component and a key that it no longer has.
const FORMERLY: &str = ", formerly ";

impl Record {
    pub fn component(&self) -> &str {
        self.name.split(FORMERLY).next().unwrap_or_default()
    }

    /// The other records are those of topics and feeds.
    pub fn is_component(&self) -> bool {
        !self.key.is_empty()
    }

    /// Whether this component has a stream on that topic or feed, by any of the titles that can stand for it.
    pub fn uses(&self, channel: &Record) -> bool {
        let mut titles = vec![channel.name.clone()];
        if let Some(fqtn) = scalar(&channel.channel["fqtn"]) {
            titles.push(format!("topic {fqtn}"));
        }
        if let Some(id) = scalar(&channel.channel["feedId"]) {
            titles.push(format!("feed {id}"));
            // An existing feed may be named without its version.
            titles.extend(
                channel
                    .name
                    .rsplit_once(' ')
                    .map(|(unversioned, _)| unversioned.to_owned()),
            );
        }
        self.depends_on.iter().any(|need| {
            titles
                .iter()
                .any(|title| title == need.trim_start_matches("existing "))
        })
    }
}

/// Makes a component's former key a record of its own, which is pruned once the new one is ready.
pub fn set_aside(records: &mut IndexMap<String, Record>, name: &str, key: &str) {
    if records
        .get(name)
        .is_some_and(|it| !it.key.is_empty() && it.key != key)
        && let Some(mut old) = records.shift_remove(name)
    {
        old.name = format!("{name}{FORMERLY}{}", old.key);
        records.insert(old.name.clone(), old);
    }
}
