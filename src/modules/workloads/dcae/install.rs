//! Installing and removing one component, topic or feed.

use std::sync::Mutex;

use indexmap::IndexMap;
use serde_json::json;

use super::component::{Component, Kind};
use super::consul::{Consul, Writes};
use super::data::Data;
use super::dmaap::{Bus, Channel, Drift};
use super::ledger::Ledger;
use super::locations;
use super::policies;
use super::record::Record;
use super::settings::Settings;
use crate::base::error::{Error, INTERRUPTED, Result};
use crate::base::mutex::Locked;
use crate::engine::plan::Context;
use crate::modules::workloads::fields::is_empty;
use crate::modules::workloads::http::Server;
use crate::modules::workloads::kubectl::GET;
use crate::modules::workloads::object::{self, merge_patch};
use crate::modules::workloads::objects::Objects;
use crate::modules::workloads::site::{Log, Site};
use crate::modules::workloads::work::Job;
use crate::modules::workloads::{Json, changes, names};

/// Where a component of the data is to run.
pub struct Placement {
    /// A key of `Deploy::clusters`.
    pub place: String,
    /// The context's name and its cluster's identity, as a record keeps them.
    pub context: String,
    pub cluster: String,
}

pub struct Deploy {
    pub data: Data,
    pub settings: Settings,
    pub ledger: Ledger,
    /// The site's own, as they were before this run.
    pub records: IndexMap<String, Record>,
    pub placements: IndexMap<String, Placement>,
    pub clusters: IndexMap<String, Objects>,
    pub channels: IndexMap<String, Channel>,
    /// How each channel that the site made differs from its data.
    pub drifts: IndexMap<String, Drift>,
    /// What the bus controller has said of each channel.
    pub details: Mutex<IndexMap<String, Json>>,
    pub bus: Option<(Server, String)>,
}

/// The plan's own parameter, else the component's, else the site's.
pub fn max_wait(site: &Site, settings: &Settings, component: Option<&Component>) -> u64 {
    component
        .and_then(|it| it.max_wait)
        .filter(|_| site.options["max_wait"].is_null())
        .unwrap_or(settings.max_wait)
}

impl Job for Deploy {
    fn install(&self, context: &Context, site: &Site, name: &str, log: &mut Log) -> Result<()> {
        let consul = self.data.consul(context, site);
        if let Some(consul) = &consul {
            self.ledger.settle(consul)?;
            if let Some(channel) = self.channels.get(name) {
                return self.provide(consul, channel, log);
            }
        }
        let (component, place) = (&self.data.components[name], &self.placements[name].place);
        let (cluster, objects) = (
            locations::cluster(context, site, place),
            &self.clusters[place],
        );
        let own = objects.changes_of(name);
        let is_new = own.iter().all(|change| change.live.is_none());
        let (seconds, mut record) = (
            max_wait(site, &self.settings, Some(component)),
            self.records.get(name).cloned(),
        );
        // Nothing waits for a new application, unless it is told to or another component needs it.
        let is_needed = self
            .data
            .components
            .values()
            .any(|it| it.depends_on.iter().any(|need| need == name));
        let is_told = component.max_wait.is_some() || !site.options["max_wait"].is_null();
        let waits = component.kind != Kind::Application
            || own[0].live.is_some() && own[0].is_due()
            || is_needed
            || is_told;
        if is_new && !waits && !context.noop {
            context.say(&format!(
                "{name} is an application, and is not waited for; max_wait=SECONDS would wait"
            ));
        }
        let mut had_keys = true;
        let mut attempt = || {
            match (&consul, &component.key, &record) {
                (Some(consul), Some(key), _) => {
                    had_keys = consul.family(key)?.names().next().is_some();
                    self.configure(consul, name, key, record.get_or_insert_default(), log)?
                }
                (Some(consul), None, Some(old)) => self.forget(consul, old, log)?,
                _ => {}
            }
            objects.install(
                &cluster,
                name,
                site.patience().map(|_| seconds).filter(|_| waits),
                log,
            )
        };
        let Err(mut failure) = attempt() else {
            return Ok(());
        };
        if is_new && !context.noop && failure.kind != INTERRUPTED {
            let mut clean_up = || {
                let references: Vec<Json> = own
                    .iter()
                    .map(|change| object::reference(&change.manifest))
                    .collect();
                let made: Vec<Json> = cluster
                    .each(&GET, &references)?
                    .into_iter()
                    .flatten()
                    .flatten()
                    .collect();
                changes::delete(&cluster, &made, Some(seconds.max(60)), log)?;
                // Keys from before this run are not its to take back.
                let fresh = consul.as_ref().zip(record.as_ref()).filter(|_| !had_keys);
                fresh.map_or(Ok(()), |(consul, record)| self.forget(consul, record, log))
            };
            failure.msg += &match clean_up() {
                Ok(()) => {
                    format!("\n{name} was new, so what this run made of it has been removed.")
                }
                Err(error) => format!("\n{name} was new, but could not be removed again: {error}"),
            };
        }
        Err(failure)
    }

    fn remove(&self, context: &Context, site: &Site, name: &str, log: &mut Log) -> Result<()> {
        if let Some(consul) = self.data.consul(context, site) {
            self.ledger.settle(&consul)?;
        }
        let seconds = site.patience().map(|_| self.settings.max_wait);
        for (place, objects) in &self.clusters {
            objects.remove(
                &locations::cluster(context, site, place),
                name,
                seconds,
                log,
            )?;
        }
        match (self.data.consul(context, site), self.records.get(name)) {
            (Some(consul), Some(record)) if !self.data.components.contains_key(name) => {
                self.forget(&consul, record, log)
            }
            _ => Ok(()),
        }
    }
}

impl Deploy {
    fn bus<'a>(&'a self, consul: &'a Consul) -> Result<Bus<'a>> {
        let (server, owner) = self
            .bus
            .as_ref()
            .ok_or_else(|| Error::call("the bus controller was not looked up"))?;
        Ok(Bus {
            context: consul.context,
            site: consul.site,
            server,
            owner,
        })
    }

    /// Makes a topic or feed, or brings the one that is there in line with its data.
    fn provide(&self, consul: &Consul, channel: &Channel, log: &mut Log) -> Result<()> {
        let title = &channel.title;
        if self.makes(channel) {
            let record = self.bus(consul)?.create(channel, log)?;
            self.ledger.save(consul, title, Some(&record))?;
            self.details.locked().insert(title.clone(), record.channel);
        } else if let Some(Drift::Description(path, live)) = self.drifts.get(title) {
            self.bus(consul)?.describe(channel, path, live, log)?;
        }
        Ok(())
    }

    /// Whether this run makes the channel, which then has no clients yet.
    pub fn makes(&self, channel: &Channel) -> bool {
        let is_gone = matches!(self.drifts.get(&channel.title), Some(Drift::Gone));
        !channel.existing && (is_gone || !self.records.contains_key(&channel.title))
    }

    /// Writes a component's keys, and makes its clients. The record is saved as it goes, so that a failure loses nothing.
    fn configure(
        &self,
        consul: &Consul,
        name: &str,
        key: &str,
        record: &mut Record,
        log: &mut Log,
    ) -> Result<()> {
        let (component, mut saved) = (&self.data.components[name], record.clone());
        let mut save =
            |record: &Record| match std::mem::replace(&mut saved, record.clone()) == *record {
                true => Ok(()),
                false => self.ledger.save(consul, name, Some(record)),
            };
        for former in self
            .records
            .values()
            .filter(|it| it.name != name && it.component() == name)
        {
            self.ledger.save(consul, &former.name, Some(former))?;
        }
        record.name = name.to_owned();
        record.key = key.to_owned();
        record.context = self.placements[name].context.clone();
        record.cluster = self.placements[name].cluster.clone();
        record.depends_on = component.needs();
        save(record)?;

        let (keys, streams_key) = (consul.family(key)?, format!("{key}:dmaap"));
        let before = keys
            .json(&streams_key)
            .filter(Json::is_object)
            .unwrap_or_else(|| json!({}));
        let mut entries = before.clone();
        let detail = |channel: &Channel| {
            self.details
                .locked()
                .get(&channel.title)
                .cloned()
                .unwrap_or_default()
        };
        let what = |stream: &str| format!("client of {name} for {stream}");
        for (stream, client) in record.clients.clone() {
            let wanted = component.streams.iter().find(|it| it.name == stream);
            if wanted.is_none_or(|it| it.fingerprint(&detail(&it.channel)) != client.fingerprint)
                || wanted.is_some_and(|it| self.makes(&it.channel))
                || !client.is_in(&before[&stream])
            {
                self.bus(consul)?
                    .delete(&what(&stream), &client.path, log)?;
                record.clients.shift_remove(&stream);
                merge_patch(&mut entries, &json!({stream: null}));
                save(record)?;
            }
        }
        for stream in &component.streams {
            if !record.clients.contains_key(&stream.name) {
                let (channel, old) = (detail(&stream.channel), &before[&stream.name]);
                let (client, entry) =
                    self.bus(consul)?
                        .connect(stream, &channel, old, &what(&stream.name), log)?;
                record.clients.insert(stream.name.clone(), client);
                entries[&stream.name] = entry;
                save(record)?;
            }
        }

        // The data's body counts when it is new or has changed. Otherwise what policy_update did stands.
        let mut wanted = policies::stored(&keys, key);
        let prints: IndexMap<String, String> = component
            .policies
            .iter()
            .map(|(id, body)| (id.clone(), names::fingerprint(&[&body.to_string()], 16)))
            .collect();
        wanted.retain(|id, _| prints.contains_key(id) || !record.policies.contains_key(id));
        let is_due =
            |id: &String| record.policies.get(id) != prints.get(id) || keys.text(key).is_none();
        wanted.extend(
            component
                .policies
                .clone()
                .into_iter()
                .filter(|(id, body)| !body.is_null() && is_due(id)),
        );

        let mut writes = Writes::from([
            (key.to_owned(), Some(component.application_config.clone())),
            (streams_key, Some(entries).filter(|it| !is_empty(it))),
        ]);
        writes.extend(policies::writes(&keys, key, &wanted, "gathered"));
        consul.write(&keys, &writes, log)?;
        record.policies = prints;
        save(record)
    }

    /// The keys stay if a component of the data has taken them under another name, or if another site has them too.
    pub fn deletes_keys_of(&self, record: &Record) -> bool {
        let is_taken = self
            .data
            .components
            .iter()
            .any(|(node, it)| *node != record.name && it.key.as_ref() == Some(&record.key));
        record.is_component() && !is_taken && self.ledger.holder_of(&record.key).is_none()
    }

    /// Removes what a record stands for, and then the record.
    fn forget(&self, consul: &Consul, record: &Record, log: &mut Log) -> Result<()> {
        for (stream, client) in &record.clients {
            self.bus(consul)?.delete(
                &format!("client of {} for {stream}", record.name),
                &client.path,
                log,
            )?;
        }
        if let Some(path) = &record.made {
            self.bus(consul)?.delete(&record.name, path, log)?;
        }
        if self.deletes_keys_of(record) {
            let keys = consul.family(&record.key)?;
            consul.write(
                &keys,
                &keys.names().map(|key| (key.clone(), None)).collect(),
                log,
            )?;
        }
        self.ledger.save(consul, &record.name, None)
    }
}
