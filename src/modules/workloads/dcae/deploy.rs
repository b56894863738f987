//! Prepares the work of `dcae::deploy` and `undeploy`; and `dcae::render`.

use std::collections::HashSet;
use std::sync::Mutex;

use indexmap::IndexMap;

use super::data::Data;
use super::install::Deploy;
use super::record::Record;
use super::settings::Settings;
use super::survey::Survey;
use super::{MODULE, checks, locations, manifests, record};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::workloads::deploy::{
    Choice, Graph, Objects, Work, is_declared, order, require_data, show_manifests,
};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::site::Site;

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Deploy,
    Undeploy,
}

pub fn prepare_deploy(context: &Context, site: &Site) -> Result<Work> {
    let choice = Choice::of(site)?;
    let data = Data::read(context, site)?;
    let names: Vec<&String> = data.components.keys().collect();
    require_data(context, site, MODULE, "components", &names)?;
    let installs = install_order(&data, &choice)?;
    let deploy = compare(context, site, data, &choice, Job::Deploy)?;
    work_of(context, site, deploy, installs, &choice)
}

pub fn prepare_undeploy(context: &Context, site: &Site) -> Result<Work> {
    let choice = Choice::of(site)?;
    let data = match Data::read(context, site) {
        Ok(data) => data,
        // An undeploy must work even if the components' data is broken.
        Err(_) => Data::read_without_components(context, site)?,
    };
    let deploy = compare(context, site, data, &choice, Job::Undeploy)?;
    work_of(context, site, deploy, Vec::new(), &choice)
}

/// The manifests of the chosen components. Nothing is asked, so Consul's settings are not in them.
pub fn render(context: &Context, site: &Site) -> Result<Value> {
    let data = Data::read(context, site)?;
    let choice = Choice::of(site)?;
    // The order is not used, but working it out checks `depends_on`.
    install_order(&data, &choice)?;
    choice.check("component", &data.components.keys().collect::<Vec<_>>())?;
    let settings = data.settings(None)?;
    let mut objects = Vec::new();
    for (node, component) in &data.components {
        objects.extend(manifests::build(site, &settings, node, component));
    }
    Ok(show_manifests(&objects, &choice))
}

/// The waves of the chosen components, and of the topics and feeds that are to be made for them.
fn install_order(data: &Data, choice: &Choice) -> Result<Vec<Vec<String>>> {
    let mut graph = Graph::new();
    for title in data.channels(&Choice::all()).into_keys() {
        graph.insert(title, Vec::new());
    }
    for (node, component) in &data.components {
        graph.insert(node.clone(), component.needs());
    }
    let used = data.channels(choice);
    order::install_order(&graph, |name| match used.get(name) {
        Some(channel) => !channel.existing,
        None => data.components.contains_key(name) && choice.has(name),
    })
}

/// Compares the data with the clusters and with Consul, and fails with every problem found.
fn compare(
    context: &Context,
    site: &Site,
    mut data: Data,
    choice: &Choice,
    job: Job,
) -> Result<Deploy> {
    let settings = data.settings(data.consul(context, site).as_ref())?;
    data.locate_streams(&settings);

    let mut survey = Survey::new(context, site, &settings)?;
    let mut problems = survey.place_components(&data)?;
    if let Some(consul) = data.consul(context, site) {
        survey.read_records(&consul, &data, choice)?;
    }
    if job == Job::Undeploy {
        // The data has only helped to recognise what is the site's.
        problems.clear();
        data.components.clear();
    }
    problems.extend(survey.follow_records(choice)?);
    if let Err(problem) = checks::check_names(context, site, &survey, choice) {
        problems.push(problem);
    }
    if let Some(consul) = data.consul(context, site) {
        problems.extend(checks::check_keys(&consul, &data, &survey.ledger, choice)?);
    }
    let mut clusters = IndexMap::new();
    match compare_objects(context, site, &settings, &survey, choice, job) {
        Ok(compared) => clusters = compared,
        Err(problem) => problems.push(problem),
    }
    Error::all(problems)?;

    let Survey {
        mut ledger,
        placements,
        ..
    } = survey;
    let channels = data.channels(choice);
    for channel in channels.values() {
        if !channel.existing {
            ledger.share(&channel.title);
        }
    }
    for entry in ledger.doubtful() {
        let name = &entry.record.name;
        let owner = entry.whose(&ledger.stamp);
        site.note(format!("{name} is left alone: it belongs to {owner}."));
    }
    let mut records = ledger.records();
    for (node, component) in data.chosen(choice) {
        if let Some(key) = &component.key {
            record::set_aside(&mut records, node, key);
        }
    }
    let mut details = IndexMap::new();
    for record in records.values() {
        details.insert(record.name.clone(), record.channel.clone());
    }
    Ok(Deploy {
        data,
        settings,
        ledger,
        records,
        placements,
        clusters,
        channels,
        drifts: IndexMap::new(),
        details: Mutex::new(details),
        controller: None,
    })
}

/// Compares the objects in each place with what the data wants there.
fn compare_objects(
    context: &Context,
    site: &Site,
    settings: &Settings,
    survey: &Survey,
    choice: &Choice,
    job: Job,
) -> Result<IndexMap<String, Objects>> {
    // Two contexts may be one cluster. An object is dealt with through the context that wants it,
    // or else through the first.
    let uid = |object: &Json| object["metadata"]["uid"].to_string();
    let mut taken = HashSet::new();
    for place in survey.places.values() {
        for object in &place.found {
            if is_declared(object, &place.manifests) {
                taken.insert(uid(object));
            }
        }
    }
    let mut clusters = IndexMap::new();
    let mut problems = Vec::new();
    for (name, place) in &survey.places {
        let mut found = Vec::new();
        for object in &place.found {
            if is_declared(object, &place.manifests) || !taken.contains(&uid(object)) {
                taken.insert(uid(object));
                found.push(object.clone());
            }
        }
        let cluster = locations::cluster(context, site, name);
        let holder = survey.holder();
        let compared = match job {
            Job::Deploy => {
                checks::warn_of_filebeat(&cluster, settings, &place.manifests)?;
                Objects::to_deploy(&cluster, holder, &place.manifests, found, choice)
            }
            Job::Undeploy => {
                Objects::to_undeploy(&cluster, holder, &place.manifests, found, choice)
            }
        };
        match compared {
            Ok(objects) => {
                clusters.insert(name.clone(), objects);
            }
            Err(problem) => problems.push(problem),
        }
    }
    Error::all(problems)?;
    Ok(clusters)
}

/// Decides what is removed, and checks that the bus controller and Consul allow all the work.
fn work_of(
    context: &Context,
    site: &Site,
    mut deploy: Deploy,
    installs: Vec<Vec<String>>,
    choice: &Choice,
) -> Result<Work> {
    let gone = records_to_remove(site, &mut deploy, choice);
    checks::check_bus(context, site, &mut deploy, &installs, &gone)?;
    checks::check_writes(context, site, &deploy, &gone)?;
    Ok(Work {
        site: site.clone(),
        installs,
        removals: removal_order(&deploy, &gone),
        deletions: deletions(&deploy, &gone),
        installer: Box::new(deploy),
    })
}

/// The names of the records that have left the data. A topic or feed stays while any component has
/// a stream on it.
fn records_to_remove(site: &Site, deploy: &mut Deploy, choice: &Choice) -> Vec<String> {
    let declared_channels = deploy.data.channels(&Choice::all());
    let mut unchosen: Vec<Record> = deploy.records.values().cloned().collect();
    unchosen.retain(|record| record.is_component() && !choice.has(record.component()));
    let mut gone = Vec::new();
    for record in deploy.records.values_mut() {
        if record.is_component() {
            let is_declared = deploy.data.components.contains_key(&record.name);
            if choice.has(record.component()) && !is_declared {
                gone.push(record.name.clone());
            }
            continue;
        }
        let is_in_use = unchosen.iter().any(|component| component.uses(record));
        if declared_channels.contains_key(&record.name) || is_in_use {
            continue;
        }
        if record.made.is_some()
            && let Some(user) = deploy.ledger.user_of(record)
        {
            let user = user.whose(&deploy.ledger.stamp);
            site.note(format!("The DMaaP {} stays: {user} uses it.", record.name));
            if !deploy.ledger.has_other_maker(record) {
                continue;
            }
            // Another site will delete the channel, so only this site's record goes.
            record.made = None;
        }
        gone.push(record.name.clone());
    }
    gone
}

/// The waves of the workloads of which objects or a record are removed.
fn removal_order(deploy: &Deploy, gone: &[String]) -> Vec<Vec<String>> {
    let mut leaving = Graph::new();
    for objects in deploy.clusters.values() {
        objects.add_removals(&mut leaving);
    }
    for name in gone {
        let record = &deploy.records[name];
        let needs = leaving.entry(record.name.clone()).or_default();
        needs.extend(record.depends_on.clone());
    }
    order::removal_order(&leaving)
}

/// The lines of the question that comes before a deletion.
fn deletions(deploy: &Deploy, gone: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for objects in deploy.clusters.values() {
        lines.extend(objects.deletions());
    }
    for name in gone {
        let record = &deploy.records[name];
        if deploy.deletes_keys_of(record) {
            lines.push(format!("Consul key {0}, and those under {0}:", record.key));
        }
        for stream in record.clients.keys() {
            lines.push(format!("DMaaP client of {} for {stream}", record.name));
        }
        if record.made.is_some() {
            lines.push(format!("DMaaP {}", record.name));
        }
    }
    lines
}
