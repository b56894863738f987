//! Checking a `dcae::deploy` or `undeploy` against the clusters, Consul and DMaaP; and `dcae::render`.

use std::sync::Mutex;

use indexmap::IndexMap;
use serde_json::json;

use super::consul::Consul;
use super::data::{self, Data, Locations};
use super::dmaap::{self, Bus, Channel};
use super::install::Deploy;
use super::record::{self, Record};
use super::settings::Settings;
use super::{MODULE, manifests};
use crate::error::{Error, Result};
use crate::plan::Context;
use crate::value::Value;
use crate::workloads::Json;
use crate::workloads::kube::deploy::shown;
use crate::workloads::kubectl::Cluster;
use crate::workloads::object::{self, Id};
use crate::workloads::site::Site;
use crate::workloads::work::{self, Choice, Graph, Objects, Work};

/// The topics and feeds that these components' streams use, by title.
fn channels(data: &Data, choice: &Choice) -> IndexMap<String, Channel> {
    let streams = data.components.iter().filter(|(node, _)| choice.has(node)).flat_map(|(_, it)| &it.streams);
    streams.map(|stream| (stream.channel.title.clone(), stream.channel.clone())).collect()
}

fn install_order(data: &Data, choice: &Choice) -> Result<Vec<Vec<String>>> {
    let mut graph: Graph = channels(data, &Choice::all()).into_keys().map(|title| (title, Vec::new())).collect();
    graph.extend(data.components.iter().map(|(node, component)| (node.clone(), component.needs())));
    let used = channels(data, choice);
    work::install_order(&graph, |name| {
        used.get(name).map_or(data.components.contains_key(name) && choice.has(name), |it| !it.existing)
    })
}

pub fn prepare(context: &Context, site: &Site, deploying: bool) -> Result<Work> {
    let (data, choice) = (Data::read(context, site, deploying)?, Choice::of(site)?);
    let installs = install_order(&data, &choice)?;
    let consul = data.consul(context, site);
    let settings = data.settings(consul.as_ref())?;
    let mut records = consul.as_ref().map(record::read_all).transpose()?.unwrap_or_default();
    for (node, component) in data.components.iter().filter(|(node, _)| choice.has(node)) {
        if let Some(key) = &component.key {
            record::set_aside(&mut records, node, key);
        }
    }
    let locations = Locations::read(&site.cluster(context), &settings)?;
    if deploying && data.components.is_empty() {
        log::warn!("dcae::components is empty for {}", site.target);
    }

    // Every cluster that holds a component, or held one.
    let mut wanted: IndexMap<String, Vec<Json>> = IndexMap::from([(locations.context(site, None)?, Vec::new())]);
    let (mut places, mut problems) = (IndexMap::new(), Vec::new());
    for (node, component) in &data.components {
        match locations.context(site, component.location.as_deref()) {
            Ok(place) => {
                wanted.entry(place.clone()).or_default().extend(manifests::build(site, &settings, node, component));
                places.insert(node.clone(), (place.clone(), locations.name(&place)));
            }
            Err(error) => problems.push(error.within(node)),
        }
    }
    for record in records.values().filter(|it| !it.key.is_empty()) {
        let place = locations.recorded(&record.context);
        if place.is_none() {
            log::warn!("{} was deployed in the context '{}', which this kubeconfig lacks", record.name, record.context);
        }
        wanted.entry(place.unwrap_or_default()).or_default();
    }
    let (mut clusters, mut leaving, mut doomed) = (IndexMap::new(), Graph::new(), Vec::new());
    let mut known: Vec<String> =
        records.keys().cloned().chain(site.declared(context, "dcae::", "components")).collect();
    let mut found = Vec::new();
    for place in wanted.keys() {
        let cluster = data::cluster(context, site, place);
        found.push(cluster.owned(
            &site.owner(MODULE),
            "deployments.apps,services",
            std::slice::from_ref(&settings.namespace),
        )?);
    }
    // Keys and clients are in no namespace, so an undeploy cannot be limited to one.
    if !deploying && site.options["namespace"].is_string() {
        let chosen = found.iter().flatten().filter(|it| choice.covers(it));
        if let Some(id) = chosen.map(Id::of).find(|id| id.namespace != settings.namespace) {
            let problem = Error::usage(format!("{id} is not in the namespace {}", settings.namespace));
            return Err(problem.hint("leave namespace out to remove it too, or choose components by name"));
        }
    }
    if consul.is_none() && found.iter().flatten().any(|it| it["metadata"]["labels"]["cfynode"].is_string()) {
        log::warn!("the data needs no Consul, so former components' keys and clients stay; set dcae::consul_url");
    }
    // Two contexts may be one cluster. What is wanted through one must not be pruned through the other.
    let uid = |object: &Json| object["metadata"]["uid"].to_string();
    let is_wanted = |old: &Json, manifests: &[Json]| manifests.iter().any(|it| Id::of(old) == Id::of(it));
    let kept = found
        .iter()
        .zip(wanted.values())
        .flat_map(|(owned, manifests)| owned.iter().filter(move |it| is_wanted(it, manifests)));
    let mut taken: std::collections::HashSet<String> = kept.map(uid).collect();
    for ((place, manifests), mut owned) in wanted.iter().zip(found) {
        let cluster = data::cluster(context, site, place);
        known.extend(owned.iter().filter_map(object::workload).map(str::to_owned));
        owned.retain(|it| taken.insert(uid(it)));
        match Objects::compare(&cluster, manifests, owned, &choice) {
            Ok(objects) => {
                objects.note_doomed(&mut leaving);
                doomed.extend(objects.doomed.iter().map(work::doom));
                clusters.insert(place.clone(), objects);
                warn_of_filebeat(&cluster, &settings, manifests)?;
            }
            Err(error) => problems.push(error),
        }
    }
    if let Some(consul) = consul.as_ref().filter(|_| !site.is_set("adopt")) {
        problems.extend(strangers_keys(consul, &data, &records, &choice)?);
    }
    Error::all(problems.into_iter().chain(choice.check("component", &known.iter().collect::<Vec<_>>()).err()))?;

    let gone = records
        .values()
        .filter(|it| !it.key.is_empty() && choice.has(it.component()) && !data.components.contains_key(&it.name));
    let gone: Vec<String> = gone.map(|it| it.name.clone()).collect();
    let all_channels = channels(&data, &Choice::all());
    // A component that this run leaves alone keeps what it was using.
    let stays = records.values().filter(|it| !it.key.is_empty() && !choice.has(it.component()));
    let is_used =
        |title: &String| all_channels.contains_key(title) || stays.clone().any(|it| it.depends_on.contains(title));
    for record in
        records.values().filter(|it| if it.key.is_empty() { !is_used(&it.name) } else { gone.contains(&it.name) })
    {
        leaving.entry(record.name.clone()).or_default().extend(record.depends_on.clone());
        doomed.extend((!record.key.is_empty()).then(|| format!("Consul key {0}, and those under {0}:", record.key)));
        doomed.extend(record.clients.keys().map(|stream| format!("DMaaP client of {} for {stream}", record.name)));
        doomed.extend(record.made.as_ref().map(|_| format!("DMaaP {}", record.name)));
    }

    let used = channels(&data, &choice);
    let has_business = |name: &String| records.get(name).is_some_and(|it| it.made.is_some() || !it.clients.is_empty());
    let needs_bus = !used.is_empty() || leaving.keys().chain(installs.iter().flatten()).any(has_business);
    let bus = match consul.as_ref().filter(|_| needs_bus) {
        Some(consul) => Some(dmaap::controller(consul.read(dmaap::KEY)?.json(dmaap::KEY), &data.dmaap, &data.trust)?),
        None => None,
    };
    let mut details: IndexMap<String, Json> =
        records.values().map(|it| (it.name.clone(), it.channel.clone())).collect();
    if let Some((server, owner)) = &bus {
        for channel in used.values().filter(|it| it.existing) {
            let found = Bus { context, site, server, owner }.find(channel)?;
            // One that this project made under another title is still in use, and only its record goes.
            for record in records.values_mut().filter(|it| it.channel == found && leaving.contains_key(&it.name)) {
                record.made = None;
                let line = format!("DMaaP {}", record.name);
                doomed.retain(|it| *it != line);
            }
            details.insert(channel.title.clone(), found);
        }
    }
    let job = Deploy { data, settings, records, places, clusters, channels: used, details: Mutex::new(details), bus };
    Ok(Work { site: site.clone(), installs, removals: work::removal_order(&leaving), doomed, job: Box::new(job) })
}

/// A key that this project has no record of may be the configuration of someone else's component.
fn strangers_keys(
    consul: &Consul,
    data: &Data,
    records: &IndexMap<String, Record>,
    choice: &Choice,
) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    for (node, component) in data.components.iter().filter(|(node, _)| choice.has(node)) {
        let Some(key) = component.key.as_ref().filter(|key| records.values().all(|it| it.key != **key)) else {
            continue;
        };
        if consul.read(key)?.json(key).is_some_and(|stored| stored != component.application_config) {
            let problem = format!("{node}: Consul's key {key} holds a configuration that this project did not write");
            problems.push(Error::new("kube/not-ours", problem).hint("adopt=true replaces it"));
        }
    }
    Ok(problems)
}

fn warn_of_filebeat(cluster: &Cluster, settings: &Settings, manifests: &[Json]) -> Result<()> {
    let metadata = json!({"name": settings.filebeat.config_map, "namespace": settings.namespace});
    let id = Id::of(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let has_sidecar = manifests.iter().any(|it| object::pod_spec(it)["containers"][1].is_object());
    if has_sidecar && cluster.get(id.words()).is_ok_and(|found| found.is_empty()) {
        log::warn!("{id} does not exist, and a pod with the filebeat sidecar cannot start without it");
    }
    cluster.context.proceed()
}

/// It asks no one, so Consul's settings are not in it.
pub fn render(context: &Context, site: &Site) -> Result<Value> {
    let (data, choice) = (Data::read(context, site, true)?, Choice::of(site)?);
    install_order(&data, &choice)?;
    choice.check("component", &data.components.keys().collect::<Vec<_>>())?;
    let settings = data.settings(None)?;
    let manifests =
        data.components.iter().flat_map(|(node, component)| manifests::build(site, &settings, node, component));
    Ok(shown(&manifests.collect::<Vec<_>>(), &choice))
}
