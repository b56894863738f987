//! Writes a component's keys in Consul, and makes its clients on DMaaP.

use indexmap::IndexMap;
use serde_json::json;

use super::component::Component;
use super::consul::{Consul, Keys, Writes};
use super::dmaap::Channel;
use super::install::Deploy;
use super::policies;
use super::policies::Policies;
use super::record::{Client, Record};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::modules::workloads::json::{Json, is_empty, merge_patch};
use crate::modules::workloads::names;
use crate::modules::workloads::site::ChangeLog;

impl Deploy {
    /// Configures the component `name`, whose key in Consul is `key`. Its record is saved after
    /// each change, so that a failure loses nothing.
    pub fn configure(
        &self,
        consul: &Consul,
        name: &str,
        key: &str,
        record: &mut Record,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let component = &self.data.components[name];
        // The records of the component's former keys are saved before its own is overwritten.
        for former in self.records.values() {
            if former.name != name && former.component() == name {
                self.ledger.save(consul, &former.name, Some(former))?;
            }
        }
        let before = record.clone();
        record.name = name.to_owned();
        record.key = key.to_owned();
        record.context = self.placements[name].context.clone();
        record.cluster = self.placements[name].cluster.clone();
        record.depends_on = component.needs();
        if *record != before {
            self.ledger.save(consul, name, Some(record))?;
        }

        let keys = consul.family(key)?;
        let streams_key = format!("{key}:dmaap");
        let old_streams = match keys.json(&streams_key) {
            Some(stored) if stored.is_object() => stored,
            _ => json!({}),
        };
        let streams = self.update_clients(consul, component, record, &old_streams, log)?;

        let fingerprints = policy_fingerprints(component);
        let wanted = wanted_policies(component, record, &fingerprints, &keys, key);
        let mut writes = Writes::new();
        writes.insert(key.to_owned(), Some(component.application_config.clone()));
        if is_empty(&streams) {
            writes.insert(streams_key, None);
        } else {
            writes.insert(streams_key, Some(streams));
        }
        writes.extend(policies::writes(&keys, key, &wanted, "gathered"));
        consul.write(&keys, &writes, log)?;

        let have_changed = record.policies != fingerprints;
        record.policies = fingerprints;
        if have_changed {
            self.ledger.save(consul, name, Some(record))?;
        }
        Ok(())
    }

    /// Deletes the component's outdated clients, and makes the missing ones.
    ///
    /// `old_streams` is the value of the key `N:dmaap`, which describes each stream's client.
    /// Returns that key's new value.
    fn update_clients(
        &self,
        consul: &Consul,
        component: &Component,
        record: &mut Record,
        old_streams: &Json,
        log: &mut ChangeLog,
    ) -> Result<Json> {
        let name = record.name.clone();
        let mut streams = old_streams.clone();
        for (stream, client) in record.clients.clone() {
            if self.fits_stream(component, &stream, &client) && client.is_in(&old_streams[&stream])
            {
                continue;
            }
            let what = format!("client of {name} for {stream}");
            self.bus(consul)?.delete(&what, &client.path, log)?;
            record.clients.shift_remove(&stream);
            merge_patch(&mut streams, &json!({stream: null}));
            self.ledger.save(consul, &name, Some(record))?;
        }
        for stream in &component.streams {
            if record.clients.contains_key(&stream.name) {
                continue;
            }
            let what = format!("client of {name} for {}", stream.name);
            let details = self.details_of(&stream.channel);
            let old = &old_streams[&stream.name];
            let bus = self.bus(consul)?;
            let (client, entry) = bus.connect(stream, &details, old, &what, log)?;
            record.clients.insert(stream.name.clone(), client);
            streams[&stream.name] = entry;
            self.ledger.save(consul, &name, Some(record))?;
        }
        Ok(streams)
    }

    /// Whether the component still has this stream, and the client is the one that it would get.
    fn fits_stream(&self, component: &Component, stream_name: &str, client: &Client) -> bool {
        let Some(stream) = component.streams.iter().find(|it| it.name == stream_name) else {
            return false;
        };
        let fingerprint = stream.fingerprint(&self.details_of(&stream.channel));
        fingerprint == client.fingerprint && !self.makes(&stream.channel)
    }

    fn details_of(&self, channel: &Channel) -> Json {
        let details = self.details.locked();
        details.get(&channel.title).cloned().unwrap_or_default()
    }
}

/// The fingerprint of each policy's body in the data, by id.
fn policy_fingerprints(component: &Component) -> IndexMap<String, String> {
    let mut fingerprints = IndexMap::new();
    for (id, body) in &component.policies {
        fingerprints.insert(id.clone(), names::fingerprint(&[&body.to_string()], 16));
    }
    fingerprints
}

/// The policies that Consul is to hold. The data's body counts when it is new or has changed.
/// Otherwise what `policy_update` did stands.
fn wanted_policies(
    component: &Component,
    record: &Record,
    fingerprints: &IndexMap<String, String>,
    keys: &Keys,
    key: &str,
) -> Policies {
    let mut wanted = policies::stored(keys, key);
    let has_left_data =
        |id: &String| record.policies.contains_key(id) && !fingerprints.contains_key(id);
    wanted.retain(|id, _| !has_left_data(id));
    let is_unconfigured = keys.text(key).is_none();
    for (id, body) in &component.policies {
        let has_changed = record.policies.get(id) != fingerprints.get(id);
        if !body.is_null() && (has_changed || is_unconfigured) {
            wanted.insert(id.clone(), body.clone());
        }
    }
    wanted
}
