//! `kube::deploy`, `undeploy` and `render`.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::json;

use super::microservice::{self, Microservice};
use crate::base::error::Result;
use crate::base::value::{Value, map};
use crate::base::yaml::writer;
use crate::engine::plan::Context;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{self, Id};
use crate::modules::workloads::objects::Objects;
use crate::modules::workloads::ownership::Holder;
use crate::modules::workloads::site::{Log, Site};
use crate::modules::workloads::work::{self, Choice, Graph, Job, Work};
use crate::modules::workloads::{Json, diff};

const MODULE: &str = "kube";

fn manifests(site: &Site, all: &IndexMap<String, Microservice>, namespace: &str) -> Vec<Json> {
    let mut manifests = Vec::new();
    for (name, microservice) in all {
        for mut manifest in microservice.objects.iter().cloned() {
            object::place(&mut manifest, namespace);
            // A finished Job is the only record that it has run. If it expired, every deploy would run it again.
            if Id::of(&manifest).is(&["Job"]) {
                object::merge_patch(
                    &mut manifest,
                    &json!({"spec": {"ttlSecondsAfterFinished": null}}),
                );
            }
            site.owner(MODULE)
                .mark(&mut manifest, name, &microservice.depends_on);
            manifests.push(manifest);
        }
    }
    manifests
}

fn graph(all: &IndexMap<String, Microservice>) -> Graph {
    all.iter()
        .map(|(name, microservice)| (name.clone(), microservice.depends_on.clone()))
        .collect()
}

/// The objects with the project's labels. A user who may not search the cluster searches the data's namespaces.
fn find_objects(cluster: &Cluster, manifests: &[Json], namespace: &str) -> Result<Vec<Json>> {
    let mut namespaces: BTreeSet<String> =
        manifests.iter().map(|it| Id::of(it).namespace).collect();
    namespaces.insert(namespace.to_owned());
    cluster.owned(
        &cluster.site.owner(MODULE),
        &cluster.kinds()?,
        &Vec::from_iter(namespaces),
    )
}

/// Refuses a name that is neither declared nor deployed.
fn check_names(choice: &Choice, mut known: Vec<String>, found: &[Json]) -> Result<()> {
    known.extend(found.iter().filter_map(object::workload).map(str::to_owned));
    choice.check("microservice", &known.iter().collect::<Vec<_>>())
}

fn work_of(site: &Site, installs: Vec<Vec<String>>, objects: Objects) -> Work {
    let mut leaving = Graph::new();
    objects.note_doomed(&mut leaving);
    let removals = work::removal_order(&leaving);
    Work {
        site: site.clone(),
        installs,
        removals,
        doomed: objects.deletions(),
        job: Box::new(objects),
    }
}

pub fn prepare_deploy(context: &Context, site: &Site) -> Result<Work> {
    let all = microservice::read_all(context, site)?;
    work::require_data(
        context,
        site,
        MODULE,
        "microservices",
        &all.keys().collect::<Vec<_>>(),
    )?;
    let choice = Choice::of(site)?;
    let installs = work::install_order(&graph(&all), |name| choice.has(name))?;
    let cluster = site.cluster(context);
    let namespace = cluster.namespace()?;
    let manifests = manifests(site, &all, &namespace);
    let found = find_objects(&cluster, &manifests, &namespace)?;
    check_names(&choice, all.keys().cloned().collect(), &found)?;
    let holder = Holder::new(site, MODULE, &namespace);
    let objects = Objects::to_deploy(&cluster, holder, &manifests, found, &choice)?;
    Ok(work_of(site, installs, objects))
}

pub fn prepare_undeploy(context: &Context, site: &Site) -> Result<Work> {
    // An undeploy must work even if the data is gone or broken.
    let all = microservice::read_all(context, site).unwrap_or_default();
    let choice = Choice::of(site)?;
    let cluster = site.cluster(context);
    let namespace = cluster.namespace()?;
    let manifests = manifests(site, &all, &namespace);
    let found = find_objects(&cluster, &manifests, &namespace)?;
    check_names(
        &choice,
        site.declared(context, "kube::", "microservices"),
        &found,
    )?;
    let holder = Holder::new(site, MODULE, &namespace);
    let objects = Objects::to_undeploy(&cluster, holder, &manifests, found, &choice)?;
    Ok(work_of(site, Vec::new(), objects))
}

impl Job for Objects {
    fn install(&self, context: &Context, site: &Site, name: &str, log: &mut Log) -> Result<()> {
        Objects::install(self, &site.cluster(context), name, site.patience(), log)
    }

    fn remove(&self, context: &Context, site: &Site, name: &str, log: &mut Log) -> Result<()> {
        Objects::remove(self, &site.cluster(context), name, site.patience(), log)
    }
}

pub fn render(context: &Context, site: &Site) -> Result<Value> {
    let (all, choice) = (microservice::read_all(context, site)?, Choice::of(site)?);
    work::install_order(&graph(&all), |_| true)?;
    choice.check("microservice", &all.keys().collect::<Vec<_>>())?;
    Ok(shown(
        &manifests(site, &all, site.namespace.as_deref().unwrap_or("default")),
        &choice,
    ))
}

/// The chosen manifests as a plan's value: YAML for people, and a List in JSON.
pub fn shown(manifests: &[Json], choice: &Choice) -> Value {
    let chosen = manifests.iter().filter(|it| choice.covers(it));
    let objects: Vec<Value> = chosen
        .map(|it| object::to_value(diff::redacted(it)))
        .collect();
    let text: String = objects
        .iter()
        .map(|object| format!("---\n{}", writer::document(object)))
        .collect();
    map! { "apiVersion" => "v1", "kind" => "List", "items" => objects, "_output" => text }.into()
}
