//! New certificates and keys for etcd, in the place of those that the controllers have.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::data_edits::DataEdits;
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair};
use crate::base::value::secret;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::slots::{ETCD_CLIENT, LEAF_LIFE, LEAVES, Slot};
use crate::modules::support::input::pieces::File;

/// By the node's name, and then by the pair's file.
#[derive(Default, Deserialize, Serialize)]
pub struct Leaves(BTreeMap<String, BTreeMap<String, Pair>>);

impl Leaves {
    /// Each new certificate has the names of the old one.
    pub fn reissue(authority: &Pair, controllers: &[&Host], edits: &DataEdits) -> Result<Leaves> {
        Leaves::reissue_with(authority, controllers, edits, |_, _| {})
    }

    /// The same, with the names that `add_names` adds for a host.
    pub fn reissue_with(
        authority: &Pair,
        controllers: &[&Host],
        edits: &DataEdits,
        add_names: impl Fn(&Host, &mut BTreeSet<String>),
    ) -> Result<Leaves> {
        let mut leaves = Leaves::default();
        // Hosts that get a pair from the same file of the data get the same new pair.
        let mut shared: HashMap<(PathBuf, &str), Pair> = HashMap::new();
        for host in controllers {
            for slot in &LEAVES {
                let Some(Ok(mut old)) = slot.on_host(host).map(|it| x509::inspect(&it.certificate))
                else {
                    continue;
                };
                add_names(host, &mut old.names);
                let request = x509::Request {
                    common_name: &old.common_name,
                    names: &Vec::from_iter(old.names),
                    server: slot.file != ETCD_CLIENT,
                    life: LEAF_LIFE,
                };
                let mut pair = authority
                    .issue(&request, KeyKind::P256)
                    .map_err(Error::invalid)?;
                if let Some(source) = edits.source(host, slot.settings[0])? {
                    pair = shared
                        .entry((source.path, slot.file))
                        .or_insert(pair)
                        .clone();
                }
                let of_host = leaves.0.entry(host.name.clone()).or_default();
                of_host.insert(slot.file.to_owned(), pair);
            }
        }
        leaves.remember_as_secrets();
        Ok(leaves)
    }

    pub fn remember_as_secrets(&self) {
        for pair in self.0.values().flat_map(BTreeMap::values) {
            secret::remember(&pair.key);
        }
    }

    pub fn of(&self, host: &Host) -> impl Iterator<Item = (&'static Slot, &Pair)> {
        let pairs = self.0.get(&host.name);
        LEAVES
            .iter()
            .filter_map(move |slot| Some((slot, pairs?.get(slot.file)?)))
    }

    pub fn put_in_data(&self, survey: &Survey, edits: &mut DataEdits) -> Result<()> {
        for host in survey.controllers() {
            for (slot, pair) in self.of(host) {
                edits.replace_pair(host, slot, pair)?;
            }
        }
        Ok(())
    }

    pub fn files_for(&self, host: &Host) -> Vec<File> {
        self.of(host)
            .flat_map(|(slot, pair)| slot.files(pair))
            .collect()
    }
}
