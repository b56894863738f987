//! The records under `keelbolt/` in Consul, and which site each belongs to.
//!
//! A site is one project's deploy to one namespace of one cluster. Several sites may share a
//! Consul.

use std::sync::Mutex;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::consul::{Consul, Keys, Writes};
use super::locations::may_be_same;
use super::record::Record;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::names;
use crate::modules::workloads::site::ChangeLog;

const ROOT: &str = "keelbolt/";

/// Which of the sites of a project's name wrote a record.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stamp {
    pub namespace: String,
    /// The identity of the cluster of the site's default location. It is empty if that could not be
    /// read.
    pub cluster: String,
    /// Tells projects of the same name apart. It is empty where the name is enough, or there are no
    /// keys.
    pub project_key: String,
}

/// A record as Consul holds it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(skip)]
    key: String,
    /// Records that were written before sites had stamps lack one.
    site: Option<Stamp>,
    #[serde(flatten)]
    pub record: Record,
}

impl Entry {
    fn project(&self) -> &str {
        self.key.split('/').nth(1).unwrap_or_default()
    }

    /// Names the entry's site for a message. `own` is the stamp of the site that reports it.
    pub fn whose(&self, own: &Stamp) -> String {
        let project = format!("the project '{}'", self.project());
        let Some(site) = &self.site else {
            return format!("an earlier deploy of {project}");
        };
        if !site.project_key.is_empty() && site.project_key != own.project_key {
            return format!("a project named '{}' that has other keys", self.project());
        }
        let cluster = if may_be_same(&site.cluster, &own.cluster) {
            ""
        } else {
            " of another cluster"
        };
        format!("{project} in the namespace {}{cluster}", site.namespace)
    }
}

#[derive(Default)]
pub struct Ledger {
    project: String,
    pub stamp: Stamp,
    /// The project's folder, as it was read.
    seen: Keys,
    own: Vec<Entry>,
    others: Vec<Entry>,
    /// Whether each entry of `own` has been written where it belongs.
    is_migrated: Mutex<bool>,
}

impl Ledger {
    /// Reads the records of every site. A record without a stamp counts as another site's, until
    /// `claim` takes it.
    pub fn read(consul: &Consul, stamp: Stamp) -> Result<Ledger> {
        let project = consul.site.project.clone();
        let seen = consul.list(&format!("{ROOT}{project}/"))?;
        let mut ledger = Ledger {
            project,
            stamp,
            seen: seen.clone(),
            ..Ledger::default()
        };
        for key in seen.names().filter(|key| !key.ends_with('/')) {
            let entry = parse(&seen, key)?;
            if ledger.is_stamped_here(&entry) {
                ledger.own.push(entry)
            } else {
                ledger.others.push(entry)
            }
        }
        // A run that cannot tell its cluster does not erase what an earlier one knew.
        for earlier in ledger.own.iter().filter_map(|entry| entry.site.as_ref()) {
            if ledger.stamp.cluster.is_empty() {
                ledger.stamp.cluster = earlier.cluster.clone();
            }
        }
        let all = consul.list_visible(ROOT)?;
        for entry in all.names().filter_map(|key| parse(&all, key).ok()) {
            if entry.project() != ledger.project {
                ledger.others.push(entry);
            }
        }
        Ok(ledger)
    }

    fn is_stamped_here(&self, entry: &Entry) -> bool {
        let Some(site) = &entry.site else {
            return false;
        };
        site.namespace == self.stamp.namespace
            && may_be_same(&site.cluster, &self.stamp.cluster)
            && !self.is_of_namesake(entry)
    }

    /// Whether the entry is of another project that has the same name.
    fn is_of_namesake(&self, entry: &Entry) -> bool {
        let key = entry
            .site
            .as_ref()
            .map_or("", |site| site.project_key.as_str());
        !key.is_empty() && key != self.stamp.project_key
    }

    /// The project's components that may be the site's but do not count as its own: those of this
    /// namespace, and those of no known namespace.
    pub fn doubtful(&self) -> impl Iterator<Item = &Entry> {
        self.others.iter().filter(|entry| {
            let may_be_here = entry
                .site
                .as_ref()
                .is_none_or(|site| site.namespace == self.stamp.namespace);
            may_be_here && entry.project() == self.project && entry.record.is_component()
        })
    }

    /// The site's records, by name.
    pub fn records(&self) -> IndexMap<String, Record> {
        self.own
            .iter()
            .map(|entry| (entry.record.name.clone(), entry.record.clone()))
            .collect()
    }

    /// The project's records that do not say which site they are of.
    pub fn unstamped(&self) -> Vec<Record> {
        let unstamped = self
            .others
            .iter()
            .filter(|entry| entry.site.is_none() && entry.project() == self.project);
        unstamped.map(|entry| entry.record.clone()).collect()
    }

    /// Makes these unstamped records the site's.
    pub fn claim(&mut self, records: Vec<Record>) {
        for record in records {
            let is_its_entry =
                |entry: &Entry| entry.site.is_none() && entry.record.name == record.name;
            for mut entry in self.take(is_its_entry) {
                entry.record = record.clone();
                self.own.push(entry);
            }
        }
    }

    /// Takes the component that has this key, with its topics and feeds, from another site of the
    /// project.
    ///
    /// The component counts as running in `context` from here on, so that nothing in the other
    /// site's cluster is touched.
    pub fn adopt(&mut self, key: &str, context: &str) {
        let records = self.records();
        let is_new = |entry: &Entry| !records.contains_key(&entry.record.name);
        for mut entry in self.take(|entry| entry.record.key == key && is_new(entry)) {
            let channels = self.take(|other| entry.record.uses(&other.record) && is_new(other));
            self.own.extend(channels);
            entry.record.context = context.to_owned();
            entry.record.cluster.clear();
            self.own.push(entry);
        }
    }

    /// Lets the site use a topic or feed that another site of the project has made.
    pub fn share(&mut self, title: &str) {
        if self.own.iter().any(|entry| entry.record.name == title) {
            return;
        }
        let is_original = |entry: &&Entry| {
            entry.project() == self.project
                && !self.is_of_namesake(entry)
                && entry.record.name == title
        };
        if let Some(original) = self.others.iter().find(is_original) {
            let copy = Entry {
                key: self.key_of(title),
                site: None,
                record: original.record.clone(),
            };
            self.own.push(copy);
        }
    }

    /// Removes some of the project's entries from `others`.
    fn take(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let others = std::mem::take(&mut self.others);
        let (taken, left) = others
            .into_iter()
            .partition(|entry| entry.project() == self.project && is_wanted(entry));
        self.others = left;
        taken
    }

    /// Another site's component that has this key in Consul.
    pub fn holder_of(&self, key: &str) -> Option<&Entry> {
        self.others.iter().find(|entry| entry.record.key == key)
    }

    /// Whether a site that is based in another cluster runs this component in `cluster`, in the
    /// same namespace. The component's objects then carry the same marks as this site's.
    pub fn is_guest(&self, component: &str, cluster: &str) -> bool {
        if cluster.is_empty() {
            return false;
        }
        self.others.iter().any(|entry| {
            let Some(site) = &entry.site else {
                return false;
            };
            entry.project() == self.project
                && site.namespace == self.stamp.namespace
                && entry.record.name == component
                && entry.record.cluster == cluster
        })
    }

    /// Another site's component that has a stream on this topic or feed.
    pub fn user_of(&self, channel: &Record) -> Option<&Entry> {
        self.others.iter().find(|entry| entry.record.uses(channel))
    }

    /// Whether another site would delete this topic or feed when it has no more use for it.
    pub fn has_other_maker(&self, channel: &Record) -> bool {
        self.others
            .iter()
            .any(|entry| entry.record.name == channel.name && entry.record.made == channel.made)
    }

    /// The key of the site's record of that name. Every release of Consul accepts its characters.
    pub fn key_of(&self, name: &str) -> String {
        let Stamp {
            namespace,
            cluster,
            project_key,
        } = &self.stamp;
        let readable = names::cut(&name.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        let unique = names::fingerprint(&[name, cluster, project_key], 12);
        format!("{ROOT}{}/{namespace}/{readable}-{unique}", self.project)
    }

    fn stamped(&self, record: &Record) -> Json {
        json!(Entry {
            key: String::new(),
            site: Some(self.stamp.clone()),
            record: record.clone()
        })
    }

    /// Stamps the records that the site has taken, and moves them to the site's own keys. It runs
    /// once, before any other change.
    pub fn migrate(&self, consul: &Consul) -> Result<()> {
        let mut is_migrated = self.is_migrated.locked();
        if *is_migrated || consul.context.noop {
            return Ok(());
        }
        let mut writes = Writes::new();
        for (name, record) in self.records() {
            writes.insert(self.key_of(&name), Some(self.stamped(&record)));
        }
        // The old keys go last, so that an interrupted move loses no record.
        for entry in &self.own {
            writes.entry(entry.key.clone()).or_insert(None);
        }
        consul.write(&self.seen, &writes, &mut ChangeLog::default())?;
        *is_migrated = true;
        Ok(())
    }

    /// Writes a record, or deletes it if it is `None`. This is bookkeeping, and is not listed among
    /// the changes.
    pub fn save(&self, consul: &Consul, name: &str, record: Option<&Record>) -> Result<()> {
        if consul.context.noop {
            return Ok(());
        }
        let key = self.key_of(name);
        let writes = Writes::from([(key.clone(), record.map(|record| self.stamped(record)))]);
        consul.write(&consul.get(&key)?, &writes, &mut ChangeLog::default())
    }
}

fn parse(keys: &Keys, key: &str) -> Result<Entry> {
    let text = keys.text(key).unwrap_or_default();
    let mut entry: Entry = serde_json::from_str(text).map_err(|error| {
        let message = format!("Consul's key {key} is not keelbolt's: {error}");
        Error::new("dcae/bad-record", message)
    })?;
    entry.key = key.to_owned();
    Ok(entry)
}
