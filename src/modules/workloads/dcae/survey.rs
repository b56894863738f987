//! Finds what a site has deployed: its objects in each cluster, and its records in Consul.

use indexmap::IndexMap;

use super::consul::Consul;
use super::data::Data;
use super::ledger::{Ledger, Stamp};
use super::locations::{Identities, Locations};
use super::record::Record;
use super::settings::Settings;
use super::{MODULE, locations, manifests};
use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::deploy::{Choice, Holder, ownership};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object;
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::Site;

/// One cluster, as one context reaches it.
#[derive(Default)]
pub struct Place {
    /// What the data wants there.
    pub manifests: Vec<Json>,
    /// The objects there that carry the project's labels.
    pub found: Vec<Json>,
}

/// Where a component of the data is to run.
pub struct Placement {
    /// A key of `Survey::places`.
    pub place: String,
    /// The context's name and its cluster's identity, as a record keeps them.
    pub context: String,
    pub cluster: String,
}

pub struct Survey<'a> {
    context: &'a Context,
    site: &'a Site,
    settings: &'a Settings,
    locations: Locations,
    identities: Identities<'a>,
    /// The contexts whose clusters are gone for good.
    retired: Vec<String>,
    /// The first is the place of the default location.
    pub places: IndexMap<String, Place>,
    pub placements: IndexMap<String, Placement>,
    pub ledger: Ledger,
}

impl<'a> Survey<'a> {
    pub fn new(context: &'a Context, site: &'a Site, settings: &'a Settings) -> Result<Survey<'a>> {
        let mut survey = Survey {
            context,
            site,
            settings,
            locations: Locations::read(&Cluster::new(context, site), settings)?,
            identities: Identities::new(context, site),
            retired: site.read_options(|options| options.texts("retired_contexts"))?,
            places: IndexMap::new(),
            placements: IndexMap::new(),
            ledger: Ledger::default(),
        };
        let default_place = survey.locations.place(site, None)?;
        survey.visit(&default_place)?;
        Ok(survey)
    }

    pub fn holder(&self) -> Holder {
        Holder::new(self.site, MODULE, &self.settings.namespace)
    }

    /// Searches a place, unless that has been done.
    fn visit(&mut self, place: &str) -> Result<&mut Place> {
        if !self.places.contains_key(place) {
            let cluster = locations::cluster(self.context, self.site, place);
            let owner = self.site.owner(MODULE);
            let namespaces = std::slice::from_ref(&self.settings.namespace);
            let found = cluster.owned(&owner, "deployments.apps,services", namespaces)?;
            // `Identities::find` knows only the clusters whose identity has been read.
            self.identities.of(place)?;
            let manifests = Vec::new();
            self.places
                .insert(place.to_owned(), Place { manifests, found });
        }
        Ok(&mut self.places[place])
    }

    /// Visits the place of each component of the data. Returns the problems of those that have no
    /// place.
    pub fn place_components(&mut self, data: &Data) -> Result<Vec<Error>> {
        let mut problems = Vec::new();
        for (node, component) in &data.components {
            let location = component.location.as_deref();
            let place = match self.locations.place(self.site, location) {
                Ok(place) => place,
                Err(error) => {
                    problems.push(error.within(node));
                    continue;
                }
            };
            if !place.is_empty() && self.retired.contains(&place) {
                problems.push(Error::usage(format!(
                    "{node} is to run in the context '{place}', which is retired"
                )));
                continue;
            }
            let manifests = manifests::build(self.site, self.settings, node, component);
            self.visit(&place)?.manifests.extend(manifests);
            let placement = Placement {
                context: self.locations.context_name(&place),
                cluster: self.identities.of(&place)?,
                place,
            };
            self.placements.insert(node.clone(), placement);
        }
        Ok(problems)
    }

    /// Reads the records, and takes those that the objects or `adopt` show to be the site's.
    pub fn read_records(&mut self, consul: &Consul, data: &Data, choice: &Choice) -> Result<()> {
        let default_place = self.locations.place(self.site, None)?;
        let stamp = Stamp {
            namespace: self.settings.namespace.clone(),
            cluster: self.identities.of(&default_place)?,
            project_key: self.site.project_key.clone().unwrap_or_default(),
        };
        self.ledger = Ledger::read(consul, stamp)?;
        let claimed = self.own_unstamped_records(data)?;
        self.ledger.claim(claimed);
        if self.site.is_set("adopt") {
            for (node, placement) in &self.placements {
                if choice.has(node)
                    && let Some(key) = &data.components[node].key
                {
                    self.ledger.adopt(key, &placement.context);
                }
            }
        }
        Ok(())
    }

    /// Sorts the workloads whose objects name no holder. Returns those that are the site's, each
    /// with its place, and those that may be another site's.
    fn unmarked_workloads(&self) -> (IndexMap<String, String>, Vec<String>) {
        let holder = self.holder();
        let adopt = self.site.is_set("adopt");
        let mut held = IndexMap::new();
        let mut uncertain = Vec::new();
        for (name, place) in &self.places {
            let holdings = holder.sort(place.found.clone(), &place.manifests, adopt);
            for object in &holdings.held {
                if ownership::holders(object).is_empty()
                    && let Some(workload) = object::workload(object)
                {
                    held.insert(workload.to_owned(), name.clone());
                }
            }
            for workload in holdings.uncertain.iter().filter_map(object::workload) {
                uncertain.push(workload.to_owned());
            }
        }
        (held, uncertain)
    }

    /// The records without a stamp that are the site's. Such a record belongs to the site that has
    /// its component's objects, which name no site either.
    fn own_unstamped_records(&mut self, data: &Data) -> Result<Vec<Record>> {
        let (held, uncertain) = self.unmarked_workloads();
        let mut own = Vec::new();
        let mut undecided = Vec::new();
        let mut has_uncertain = false;
        for mut record in self.ledger.unstamped() {
            let name = record.component().to_owned();
            let is_as_declared = self.placements.get(&name).is_some_and(|placement| {
                placement.context == record.context
                    && data.components[&name].key.as_ref() == Some(&record.key)
            });
            if let Some(place) = held.get(&name) {
                record.context = self.locations.context_name(place);
                record.cluster = self.identities.of(place)?;
                own.push(record);
            } else if uncertain.contains(&name) {
                has_uncertain = true;
            } else if is_as_declared && uncertain.is_empty() {
                own.push(record);
            } else {
                undecided.push(record);
            }
        }
        // The undecided records are of topics, of feeds, and of components without objects here.
        // They are the site's if all the other records are, or if one of its components uses them.
        let takes_all = !has_uncertain && (!own.is_empty() || !held.is_empty());
        undecided.retain(|record| takes_all || own.iter().any(|component| component.uses(record)));
        own.extend(undecided);
        Ok(own)
    }

    /// Visits the place of each chosen component that has a record. Returns the problems of those
    /// that are out of reach.
    pub fn follow_records(&mut self, choice: &Choice) -> Result<Vec<Error>> {
        let mut problems = Vec::new();
        let records = self.ledger.records();
        for record in records.values() {
            let is_chosen = record.is_component() && choice.has(record.component());
            if !is_chosen || self.retired.contains(&record.context) {
                continue;
            }
            if let Some(place) = self.identities.find(&self.locations, record)? {
                self.visit(&place)?;
            } else {
                problems.push(out_of_reach(record));
            }
        }
        self.sort_objects_by(&records)?;
        Ok(problems)
    }

    /// Marks the found objects that the site's records show to be its own, and drops those that
    /// another site's records account for.
    fn sort_objects_by(&mut self, records: &IndexMap<String, Record>) -> Result<()> {
        let holder = self.holder();
        for (name, place) in &mut self.places {
            // Without the mark, a component could lose its keys and keep its pods.
            for object in &mut place.found {
                let is_recorded =
                    object::workload(object).is_some_and(|workload| records.contains_key(workload));
                let is_here = Id::of(object).namespace == self.settings.namespace;
                if is_recorded && is_here && !holder.is_of_namesake(object) {
                    holder.mark(object);
                }
            }
            let cluster = self.identities.of(name)?;
            let is_guest = |workload: &str| {
                !records.contains_key(workload) && self.ledger.is_guest(workload, &cluster)
            };
            place
                .found
                .retain(|it| !object::workload(it).is_some_and(is_guest));
        }
        Ok(())
    }
}

fn out_of_reach(record: &Record) -> Error {
    let Record { name, context, .. } = record;
    let problem = format!(
        "{name} runs in the context '{context}', whose cluster this kubeconfig does not reach"
    );
    let hint = format!(
        "use a kubeconfig that does; if that cluster is gone for good, give \
         retired_contexts='[\"{context}\"]'"
    );
    Error::new("dcae/unknown-location", problem).hint(hint)
}
