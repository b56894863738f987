//! Checking a `dcae::deploy` or `undeploy` against the clusters, Consul and DMaaP; and `dcae::render`.

use std::collections::HashSet;
use std::sync::Mutex;

use indexmap::IndexMap;
use serde_json::json;

use super::consul::{Access, Consul, family_names};
use super::data::Data;
use super::dmaap::{self, Bus, Channel};
use super::install::Deploy;
use super::ledger::Ledger;
use super::record::{self, Record};
use super::settings::Settings;
use super::survey::Survey;
use super::{MODULE, locations, manifests};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::workloads::Json;
use crate::modules::workloads::kube::deploy::shown;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{self, Id};
use crate::modules::workloads::objects::Objects;
use crate::modules::workloads::ownership::is_declared;
use crate::modules::workloads::site::Site;
use crate::modules::workloads::work::{self, Choice, Graph, Work};

/// The topics and feeds that these components' streams use, by title.
fn channels(data: &Data, choice: &Choice) -> IndexMap<String, Channel> {
    let streams = data
        .components
        .iter()
        .filter(|(node, _)| choice.has(node))
        .flat_map(|(_, it)| &it.streams);
    streams
        .map(|stream| (stream.channel.title.clone(), stream.channel.clone()))
        .collect()
}

fn install_order(data: &Data, choice: &Choice) -> Result<Vec<Vec<String>>> {
    let mut graph: Graph = channels(data, &Choice::all())
        .into_keys()
        .map(|title| (title, Vec::new()))
        .collect();
    graph.extend(
        data.components
            .iter()
            .map(|(node, component)| (node.clone(), component.needs())),
    );
    let used = channels(data, choice);
    work::install_order(&graph, |name| {
        used.get(name).map_or(
            data.components.contains_key(name) && choice.has(name),
            |it| !it.existing,
        )
    })
}

pub fn prepare(context: &Context, site: &Site, deploying: bool) -> Result<Work> {
    let choice = Choice::of(site)?;
    let mut data = match Data::read(context, site, true) {
        Ok(data) => data,
        Err(error) if deploying => return Err(error),
        // An undeploy must work even if the components' data is broken.
        Err(_) => Data::read(context, site, false)?,
    };
    let mut installs = Vec::new();
    if deploying {
        work::require_data(
            context,
            site,
            MODULE,
            "components",
            &data.components.keys().collect::<Vec<_>>(),
        )?;
        installs = install_order(&data, &choice)?;
    }
    let settings = data.settings(data.consul(context, site).as_ref())?;
    data.locate_streams(&settings);

    let mut survey = Survey::new(context, site, &settings)?;
    let mut problems = survey.place_components(&data)?;
    if let Some(consul) = data.consul(context, site) {
        survey.read_records(&consul, &data, &choice)?;
    }
    if !deploying {
        // The data has only helped to recognise what is the site's.
        problems.clear();
        data.components.clear();
    }
    problems.extend(survey.follow_records(&choice)?);
    problems.extend(check_names(context, site, &survey, &choice).err());
    if let Some(consul) = data.consul(context, site) {
        problems.extend(check_keys(&consul, &data, &survey.ledger, &choice)?);
    }
    let clusters = match compare_objects(context, site, &settings, &survey, &choice, deploying) {
        Ok(clusters) => clusters,
        Err(error) => {
            problems.push(error);
            IndexMap::new()
        }
    };
    Error::all(problems)?;

    let Survey {
        mut ledger,
        placements,
        ..
    } = survey;
    let channels = channels(&data, &choice);
    for channel in channels.values().filter(|channel| !channel.existing) {
        ledger.share(&channel.title);
    }
    for entry in ledger.doubtful() {
        site.note(format!(
            "{} is left alone: it belongs to {}.",
            entry.record.name,
            entry.whose(&ledger.stamp)
        ));
    }
    let mut records = ledger.records();
    for (node, component) in data.components.iter().filter(|(node, _)| choice.has(node)) {
        if let Some(key) = &component.key {
            record::set_aside(&mut records, node, key);
        }
    }
    let details = Mutex::new(
        records
            .values()
            .map(|it| (it.name.clone(), it.channel.clone()))
            .collect(),
    );
    let drifts = IndexMap::new();
    let mut job = Deploy {
        data,
        settings,
        ledger,
        records,
        placements,
        clusters,
        channels,
        drifts,
        details,
        bus: None,
    };

    let gone = records_to_remove(site, &mut job, &choice);
    check_bus(context, site, &mut job, &installs, &gone)?;
    check_writes(context, site, &job, &gone)?;
    let (leaving, doomed) = removals(&job, &gone);
    Ok(Work {
        site: site.clone(),
        installs,
        removals: work::removal_order(&leaving),
        doomed,
        job: Box::new(job),
    })
}

/// Refuses a name that is neither declared nor deployed.
fn check_names(context: &Context, site: &Site, survey: &Survey, choice: &Choice) -> Result<()> {
    let mut known = site.declared(context, "dcae::", "components");
    known.extend(survey.ledger.records().into_keys());
    for place in survey.places.values() {
        known.extend(
            place
                .found
                .iter()
                .filter_map(object::workload)
                .map(str::to_owned),
        );
    }
    choice.check("component", &known.iter().collect::<Vec<_>>())
}

/// A key that the site has no record of may be the configuration of someone else's component.
fn check_keys(
    consul: &Consul,
    data: &Data,
    ledger: &Ledger,
    choice: &Choice,
) -> Result<Vec<Error>> {
    let records = ledger.records();
    let (mut problems, mut to_read) = (Vec::new(), Vec::new());
    for (node, component) in data.components.iter().filter(|(node, _)| choice.has(node)) {
        let Some(key) = &component.key else { continue };
        to_read.extend(family_names(key));
        if consul.site.is_set("adopt") || records.values().any(|record| record.key == *key) {
            continue;
        }
        let why = match ledger.holder_of(key) {
            Some(holder) => format!("belongs to {}", holder.whose(&ledger.stamp)),
            None if consul.family(key)?.text(key).is_some() => {
                "holds a configuration that this site did not write".to_owned()
            }
            None => continue,
        };
        let setting = if component.kind.takes("name") {
            "name"
        } else {
            "service_component_name_override"
        };
        let hint = format!(
            "give this component another {setting}; adopt=true takes the key from whoever uses it"
        );
        problems.push(
            Error::new("kube/not-ours", format!("{node}: Consul's key {key} {why}")).hint(hint),
        );
    }
    consul.require(Access::Read, &to_read)?;
    Ok(problems)
}

/// Compares the objects in each place with what the data wants there.
fn compare_objects(
    context: &Context,
    site: &Site,
    settings: &Settings,
    survey: &Survey,
    choice: &Choice,
    deploying: bool,
) -> Result<IndexMap<String, Objects>> {
    // Two contexts may be one cluster. An object is dealt with through the one that wants it, or else the first.
    let uid = |object: &Json| object["metadata"]["uid"].to_string();
    let mut taken = HashSet::new();
    for place in survey.places.values() {
        taken.extend(
            place
                .found
                .iter()
                .filter(|it| is_declared(it, &place.manifests))
                .map(uid),
        );
    }
    let (mut clusters, mut problems) = (IndexMap::new(), Vec::new());
    for (name, place) in &survey.places {
        let cluster = locations::cluster(context, site, name);
        let mut found = place.found.clone();
        found.retain(|it| is_declared(it, &place.manifests) || taken.insert(uid(it)));
        let compared = if deploying {
            warn_of_filebeat(&cluster, settings, &place.manifests)?;
            Objects::to_deploy(&cluster, survey.holder(), &place.manifests, found, choice)
        } else {
            Objects::to_undeploy(&cluster, survey.holder(), &place.manifests, found, choice)
        };
        match compared {
            Ok(objects) => _ = clusters.insert(name.clone(), objects),
            Err(error) => problems.push(error),
        }
    }
    Error::all(problems)?;
    Ok(clusters)
}

/// The names of the records that have left the data. A topic or feed stays while any component has a stream on it.
fn records_to_remove(site: &Site, job: &mut Deploy, choice: &Choice) -> Vec<String> {
    let declared_channels = channels(&job.data, &Choice::all());
    let untouched: Vec<Record> = job
        .records
        .values()
        .filter(|it| it.is_component() && !choice.has(it.component()))
        .cloned()
        .collect();
    let mut gone = Vec::new();
    for record in job.records.values_mut() {
        if record.is_component() {
            if choice.has(record.component()) && !job.data.components.contains_key(&record.name) {
                gone.push(record.name.clone());
            }
            continue;
        }
        if declared_channels.contains_key(&record.name)
            || untouched.iter().any(|it| it.uses(record))
        {
            continue;
        }
        if let Some(user) = job.ledger.user_of(record).filter(|_| record.made.is_some()) {
            site.note(format!(
                "The DMaaP {} stays: {} uses it.",
                record.name,
                user.whose(&job.ledger.stamp)
            ));
            if !job.ledger.has_other_maker(record) {
                continue;
            }
            record.made = None;
        }
        gone.push(record.name.clone());
    }
    gone
}

/// Finds the bus controller if the run needs it, and compares the chosen components' topics and feeds with it.
fn check_bus(
    context: &Context,
    site: &Site,
    job: &mut Deploy,
    installs: &[Vec<String>],
    gone: &[String],
) -> Result<()> {
    let is_on_bus = |name: &String| {
        job.records
            .get(name)
            .is_some_and(|it| it.made.is_some() || !it.clients.is_empty())
    };
    let needs_bus =
        !job.channels.is_empty() || gone.iter().chain(installs.iter().flatten()).any(is_on_bus);
    let Some(consul) = job.data.consul(context, site).filter(|_| needs_bus) else {
        return Ok(());
    };
    let stored = consul.get(dmaap::KEY)?.json(dmaap::KEY);
    let (server, owner) = dmaap::controller(stored, &job.data.dmaap, &job.data.trust)?;
    let bus = Bus {
        context,
        site,
        server: &server,
        owner: &owner,
    };
    for (title, channel) in &job.channels {
        if channel.existing {
            let found = bus.find(channel)?;
            // One that this site made under another title is still in use, and only its record goes.
            for record in job
                .records
                .values_mut()
                .filter(|it| it.channel == found && gone.contains(&it.name))
            {
                record.made = None;
            }
            job.details.locked().insert(title.clone(), found);
        } else if let Some(path) = job
            .records
            .get(title)
            .and_then(|record| record.made.as_ref())
        {
            job.drifts.insert(title.clone(), bus.drift(channel, path)?);
        }
    }
    job.bus = Some((server, owner));
    Ok(())
}

/// Objects are deleted before their keys, and a channel is made before its record. Consul has to allow the second step.
fn check_writes(context: &Context, site: &Site, job: &Deploy, gone: &[String]) -> Result<()> {
    let Some(consul) = job.data.consul(context, site) else {
        return require_no_keys(job);
    };
    let mut to_write = Vec::new();
    for record in gone.iter().map(|name| &job.records[name]) {
        to_write.push(job.ledger.key_of(&record.name));
        if record.is_component() {
            to_write.extend(family_names(&record.key));
        }
    }
    consul.require(Access::Read, &to_write)?;
    for channel in job.channels.values().filter(|channel| job.makes(channel)) {
        to_write.push(job.ledger.key_of(&channel.title));
    }
    if context.noop {
        Ok(())
    } else {
        consul.require(Access::Write, &to_write)
    }
}

/// Without Consul, only applications can be removed: every other component has keys there.
fn require_no_keys(job: &Deploy) -> Result<()> {
    let mut doomed = job.clusters.values().flat_map(|objects| &objects.doomed);
    let Some(object) = doomed.find(|it| it["metadata"]["labels"]["cfynode"].is_string()) else {
        return Ok(());
    };
    let problem = format!(
        "{} is of a component that has keys in Consul, and the data names no Consul",
        Id::of(object)
    );
    Err(Error::new("dcae/bad-settings", problem)
        .hint("set dcae::consul_url, so that its keys and clients go too"))
}

/// The workloads of which something is removed, and the lines of the question that comes first.
fn removals(job: &Deploy, gone: &[String]) -> (Graph, Vec<String>) {
    let (mut leaving, mut doomed) = (Graph::new(), Vec::new());
    for objects in job.clusters.values() {
        objects.note_doomed(&mut leaving);
        doomed.extend(objects.deletions());
    }
    for record in gone.iter().map(|name| &job.records[name]) {
        leaving
            .entry(record.name.clone())
            .or_default()
            .extend(record.depends_on.clone());
        if job.deletes_keys_of(record) {
            doomed.push(format!("Consul key {0}, and those under {0}:", record.key));
        }
        for stream in record.clients.keys() {
            doomed.push(format!("DMaaP client of {} for {stream}", record.name));
        }
        if record.made.is_some() {
            doomed.push(format!("DMaaP {}", record.name));
        }
    }
    (leaving, doomed)
}

fn warn_of_filebeat(cluster: &Cluster, settings: &Settings, manifests: &[Json]) -> Result<()> {
    let metadata = json!({"name": settings.filebeat.config_map, "namespace": settings.namespace});
    let id = Id::of(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let has_sidecar = manifests
        .iter()
        .any(|it| object::pod_spec(it)["containers"][1].is_object());
    if has_sidecar && cluster.get(id.words()).is_ok_and(|found| found.is_empty()) {
        log::warn!(
            "{id} does not exist, and a pod with the filebeat sidecar cannot start without it"
        );
    }
    cluster.context.proceed()
}

/// It asks no one, so Consul's settings are not in it.
pub fn render(context: &Context, site: &Site) -> Result<Value> {
    let (data, choice) = (Data::read(context, site, true)?, Choice::of(site)?);
    install_order(&data, &choice)?;
    choice.check("component", &data.components.keys().collect::<Vec<_>>())?;
    let settings = data.settings(None)?;
    let manifests = data
        .components
        .iter()
        .flat_map(|(node, component)| manifests::build(site, &settings, node, component));
    Ok(shown(&manifests.collect::<Vec<_>>(), &choice))
}
