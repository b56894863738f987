//! Installs and removes one component, topic or feed.

use std::sync::Mutex;

use indexmap::IndexMap;

use super::component::Component;
use super::consul::{Consul, Writes};
use super::data::Data;
use super::dmaap::{Bus, Channel, Controller, Drift};
use super::kind::Kind;
use super::ledger::Ledger;
use super::locations;
use super::record::Record;
use super::settings::Settings;
use super::survey::Placement;
use crate::base::error::{Error, INTERRUPTED, Result};
use crate::base::mutex::Locked;
use crate::engine::plan::Context;
use crate::modules::workloads::changes::Change;
use crate::modules::workloads::deploy::{Installer, Objects};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::{Cluster, GET};
use crate::modules::workloads::site::{ChangeLog, Site};
use crate::modules::workloads::{changes, object};

/// A deploy or an undeploy that has been checked.
pub struct Deploy {
    pub data: Data,
    pub settings: Settings,
    pub ledger: Ledger,
    /// The site's own records, as they were before this run.
    pub records: IndexMap<String, Record>,
    pub placements: IndexMap<String, Placement>,
    /// The objects in each place.
    pub clusters: IndexMap<String, Objects>,
    /// The topics and feeds that the chosen components use, by title.
    pub channels: IndexMap<String, Channel>,
    /// How each channel that the site made differs from its data.
    pub drifts: IndexMap<String, Drift>,
    /// What the bus controller has said of each channel.
    pub details: Mutex<IndexMap<String, Json>>,
    /// The bus controller, if the run needs it.
    pub controller: Option<Controller>,
}

/// What the install of a component has found and done in Consul, in case it has to be undone.
struct Progress {
    record: Option<Record>,
    /// Whether this run is the first to write the component's keys.
    has_new_keys: bool,
}

impl Installer for Deploy {
    fn install(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        log: &mut ChangeLog,
    ) -> Result<()> {
        if let Some(consul) = self.data.consul(context, site) {
            self.ledger.migrate(&consul)?;
            if let Some(channel) = self.channels.get(name) {
                return self.install_channel(&consul, channel, log);
            }
        }
        self.install_component(context, site, name, log)
    }

    fn remove(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let consul = self.data.consul(context, site);
        if let Some(consul) = &consul {
            self.ledger.migrate(consul)?;
        }
        let timeout = site.waits().then_some(self.settings.max_wait);
        for (place, objects) in &self.clusters {
            let cluster = locations::cluster(context, site, place);
            objects.remove(&cluster, name, timeout, log)?;
        }
        if let Some(consul) = &consul
            && let Some(record) = self.records.get(name)
            && !self.data.components.contains_key(name)
        {
            self.remove_record(consul, record, log)?;
        }
        Ok(())
    }
}

impl Deploy {
    pub fn bus<'a>(&'a self, consul: &'a Consul) -> Result<Bus<'a>> {
        match &self.controller {
            Some(controller) => Ok(controller.bus(consul.context, consul.site)),
            None => Err(Error::call("the bus controller was not looked up")),
        }
    }

    /// Makes a topic or feed, or brings the one that is there in line with its data.
    fn install_channel(
        &self,
        consul: &Consul,
        channel: &Channel,
        log: &mut ChangeLog,
    ) -> Result<()> {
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

    /// Writes a component's keys, and then applies its objects. If a new component fails, what was
    /// made of it is removed again.
    fn install_component(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let place = &self.placements[name].place;
        let cluster = locations::cluster(context, site, place);
        let objects = &self.clusters[place];
        let changes = objects.changes_of(name);
        let is_new = changes.iter().all(|change| change.live.is_none());
        let waits = self.waits_for(site, name, &changes);
        if is_new && !waits && !context.noop {
            context.say(&format!(
                "{name} is an application, and is not waited for; max_wait=SECONDS would wait"
            ));
        }
        let seconds = self.data.components[name].timeout(site, &self.settings);
        let timeout = (site.waits() && waits).then_some(seconds);

        let mut progress = Progress {
            record: self.records.get(name).cloned(),
            has_new_keys: false,
        };
        let mut outcome = self.update_consul(context, site, name, &mut progress, log);
        if outcome.is_ok() {
            outcome = objects.install(&cluster, name, timeout, log);
        }
        let Err(mut failure) = outcome else {
            return Ok(());
        };
        if is_new && !context.noop && failure.kind != INTERRUPTED {
            let result = match self.undo(&cluster, &changes, &progress, seconds.max(60), log) {
                Ok(()) => "so what this run made of it has been removed.".to_owned(),
                Err(error) => format!("but could not be removed again: {error}"),
            };
            failure.msg.push_str(&format!("\n{name} was new, {result}"));
        }
        Err(failure)
    }

    /// Whether the install waits until the component is ready. The first of its `changes` is that
    /// of its Deployment.
    ///
    /// An application is waited for only if it is updated, if another component needs it, or if a
    /// `max_wait` is given for it.
    fn waits_for(&self, site: &Site, name: &str, changes: &[&Change]) -> bool {
        let component = &self.data.components[name];
        if component.kind != Kind::Application {
            return true;
        }
        let is_updated = changes[0].live.is_some() && changes[0].is_needed();
        let needs_it = |other: &Component| other.depends_on.iter().any(|need| need == name);
        let is_needed = self.data.components.values().any(needs_it);
        let has_max_wait = component.max_wait.is_some() || !site.options["max_wait"].is_null();
        is_updated || is_needed || has_max_wait
    }

    /// Brings a component's keys and its record in line with its data.
    fn update_consul(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        progress: &mut Progress,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let Some(consul) = self.data.consul(context, site) else {
            return Ok(());
        };
        if let Some(key) = &self.data.components[name].key {
            progress.has_new_keys = consul.family(key)?.names().next().is_none();
            let record = progress.record.get_or_insert_default();
            self.configure(&consul, name, key, record, log)?;
        } else if let Some(old) = &progress.record {
            // The component has become an application, which has no keys.
            self.remove_record(&consul, old, log)?;
        }
        Ok(())
    }

    /// Removes what a failed install has made of a new component. Keys from before this run stay.
    fn undo(
        &self,
        cluster: &Cluster,
        changes: &[&Change],
        progress: &Progress,
        seconds: u64,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let mut references = Vec::new();
        for change in changes {
            references.push(object::reference(&change.manifest));
        }
        let mut made = Vec::new();
        for reply in cluster.each(&GET, &references)? {
            if let Ok(Some(object)) = reply {
                made.push(object);
            }
        }
        changes::delete(cluster, &made, Some(seconds), log)?;
        if progress.has_new_keys
            && let Some(consul) = self.data.consul(cluster.context, cluster.site)
            && let Some(record) = &progress.record
        {
            self.remove_record(&consul, record, log)?;
        }
        Ok(())
    }

    /// Whether removing a record deletes its keys. They stay if a component of the data has taken
    /// them under another name, or if another site has them too.
    pub fn deletes_keys_of(&self, record: &Record) -> bool {
        let is_taken = self
            .data
            .components
            .iter()
            .any(|(node, it)| *node != record.name && it.key.as_ref() == Some(&record.key));
        record.is_component() && !is_taken && self.ledger.holder_of(&record.key).is_none()
    }

    /// Removes what a record stands for, and then the record.
    fn remove_record(&self, consul: &Consul, record: &Record, log: &mut ChangeLog) -> Result<()> {
        for (stream, client) in &record.clients {
            let what = format!("client of {} for {stream}", record.name);
            self.bus(consul)?.delete(&what, &client.path, log)?;
        }
        if let Some(path) = &record.made {
            self.bus(consul)?.delete(&record.name, path, log)?;
        }
        if self.deletes_keys_of(record) {
            let keys = consul.family(&record.key)?;
            let deletions: Writes = keys.names().map(|key| (key.clone(), None)).collect();
            consul.write(&keys, &deletions, log)?;
        }
        self.ledger.save(consul, &record.name, None)
    }
}
