//! Finding what a site has deployed: its objects in each cluster, and its records in Consul.

use indexmap::IndexMap;

use super::MODULE;
use super::consul::Consul;
use super::data::Data;
use super::install::Placement;
use super::ledger::{Ledger, Stamp};
use super::locations::{self, Identities, Locations};
use super::manifests;
use super::record::Record;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::Json;
use crate::modules::workloads::object::{self, Id};
use crate::modules::workloads::ownership::{self, Holder};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::work::Choice;

/// One cluster, as one context reaches it.
#[derive(Default)]
pub struct Place {
    /// What the data wants there.
    pub manifests: Vec<Json>,
    /// The objects there that carry the project's labels.
    pub found: Vec<Json>,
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
            locations: Locations::read(&site.cluster(context), settings)?,
            identities: Identities::new(context, site),
            retired: site.read_options(|options| options.texts("retired_contexts"))?,
            places: IndexMap::new(),
            placements: IndexMap::new(),
            ledger: Ledger::default(),
        };
        survey.visit(&survey.locations.context(site, None)?)?;
        Ok(survey)
    }

    pub fn holder(&self) -> Holder {
        Holder::new(self.site, MODULE, &self.settings.namespace)
    }

    /// Searches a place, unless that has been done.
    fn visit(&mut self, place: &str) -> Result<&mut Place> {
        if !self.places.contains_key(place) {
            let cluster = locations::cluster(self.context, self.site, place);
            let namespaces = std::slice::from_ref(&self.settings.namespace);
            let found = cluster.owned(
                &self.site.owner(MODULE),
                "deployments.apps,services",
                namespaces,
            )?;
            self.identities.of(place)?;
            self.places.insert(
                place.to_owned(),
                Place {
                    found,
                    ..Place::default()
                },
            );
        }
        Ok(&mut self.places[place])
    }

    /// Visits the place of each component of the data. Returns the problems of those that have none.
    pub fn place_components(&mut self, data: &Data) -> Result<Vec<Error>> {
        let mut problems = Vec::new();
        for (node, component) in &data.components {
            let place = match self
                .locations
                .context(self.site, component.location.as_deref())
            {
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
            let (context, cluster) = (self.locations.name(&place), self.identities.of(&place)?);
            self.placements.insert(
                node.clone(),
                Placement {
                    place,
                    context,
                    cluster,
                },
            );
        }
        Ok(problems)
    }

    /// Reads the records, and takes those that the objects or `adopt` show to be the site's.
    pub fn read_records(&mut self, consul: &Consul, data: &Data, choice: &Choice) -> Result<()> {
        let stamp = Stamp {
            namespace: self.settings.namespace.clone(),
            cluster: self
                .identities
                .of(&self.locations.context(self.site, None)?)?,
            project_key: self.site.project_key.clone().unwrap_or_default(),
        };
        self.ledger = Ledger::read(consul, stamp)?;
        let claimed = self.own_unstamped_records(data)?;
        self.ledger.claim(claimed);
        if self.site.is_set("adopt") {
            for (node, placement) in self.placements.iter().filter(|(node, _)| choice.has(node)) {
                if let Some(key) = &data.components[node].key {
                    self.ledger.adopt(key, &placement.context);
                }
            }
        }
        Ok(())
    }

    /// A record without a stamp belongs to the site that has its component's objects, which name no site either.
    fn own_unstamped_records(&mut self, data: &Data) -> Result<Vec<Record>> {
        let is_unmarked = |object: &&Json| ownership::holders(object).is_empty();
        let (mut held, mut foreign) = (IndexMap::new(), Vec::new());
        for (name, place) in &self.places {
            let holdings = self.holder().sort(
                place.found.clone(),
                &place.manifests,
                self.site.is_set("adopt"),
            );
            for workload in holdings
                .held
                .iter()
                .filter(is_unmarked)
                .filter_map(object::workload)
            {
                held.insert(workload.to_owned(), name.clone());
            }
            foreign.extend(
                holdings
                    .uncertain
                    .iter()
                    .filter_map(object::workload)
                    .map(str::to_owned),
            );
        }

        let (mut own, mut undecided, mut has_foreign) = (Vec::new(), Vec::new(), false);
        for mut record in self.ledger.unstamped() {
            let name = record.component().to_owned();
            let is_as_declared = self.placements.get(&name).is_some_and(|placement| {
                placement.context == record.context
                    && data.components[&name].key.as_ref() == Some(&record.key)
            });
            if let Some(place) = held.get(&name) {
                record.context = self.locations.name(place);
                record.cluster = self.identities.of(place)?;
                own.push(record);
            } else if foreign.contains(&name) {
                has_foreign = true;
            } else if is_as_declared && foreign.is_empty() {
                own.push(record);
            } else {
                undecided.push(record);
            }
        }
        // The rest are topics, feeds and components without objects here. They go with the others, if all those do.
        let takes_all = !has_foreign && (!own.is_empty() || !held.is_empty());
        undecided.retain(|record| takes_all || own.iter().any(|component| component.uses(record)));
        own.extend(undecided);
        Ok(own)
    }

    /// Visits the place of each chosen component that has a record. Returns the problems of those that are out of reach.
    pub fn follow_records(&mut self, choice: &Choice) -> Result<Vec<Error>> {
        let mut problems = Vec::new();
        let records = self.ledger.records();
        for record in records
            .values()
            .filter(|it| it.is_component() && choice.has(it.component()))
        {
            if self.retired.contains(&record.context) {
                continue;
            }
            match self.identities.find(&self.locations, record)? {
                Some(place) => _ = self.visit(&place)?,
                None => problems.push(out_of_reach(record)),
            }
        }
        let holder = self.holder();
        for (name, place) in &mut self.places {
            // The record shows whose an unmarked object is, so a component never loses its keys and keeps its pods.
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
        Ok(problems)
    }
}

fn out_of_reach(record: &Record) -> Error {
    let Record { name, context, .. } = record;
    let problem = format!(
        "{name} runs in the context '{context}', whose cluster this kubeconfig does not reach"
    );
    let hint = format!(
        "use a kubeconfig that does; if that cluster is gone for good, give retired_contexts='[\"{context}\"]'"
    );
    Error::new("dcae/unknown-location", problem).hint(hint)
}
