//! `kube::deploy`, `undeploy` and `render`.

use indexmap::IndexMap;

use super::microservice::{self, Microservice};
use crate::error::Result;
use crate::plan::Context;
use crate::value::{Value, map};
use crate::workloads::object::{self, Id};
use crate::workloads::site::{Log, Site};
use crate::workloads::work::{self, Choice, Graph, Job, Objects, Work};
use crate::workloads::{Json, diff};
use crate::yaml::writer;

const MODULE: &str = "kube";

fn manifests(site: &Site, all: &IndexMap<String, Microservice>, namespace: &str) -> Vec<Json> {
    let mut manifests = Vec::new();
    for (name, microservice) in all {
        for mut manifest in microservice.objects.iter().cloned() {
            object::place(&mut manifest, namespace);
            site.owner(MODULE).mark(&mut manifest, name, &microservice.depends_on);
            manifests.push(manifest);
        }
    }
    manifests
}

fn graph(all: &IndexMap<String, Microservice>) -> Graph {
    all.iter().map(|(name, microservice)| (name.clone(), microservice.depends_on.clone())).collect()
}

/// An undeploy is a deploy of nothing: it needs no microservice's data, which may be gone or broken.
pub fn prepare(context: &Context, site: &Site, deploying: bool) -> Result<Work> {
    let all = if deploying { microservice::read_all(context, site)? } else { IndexMap::new() };
    let (choice, cluster) = (Choice::of(site)?, site.cluster(context));
    let installs = work::install_order(&graph(&all), |name| choice.has(name))?;
    let namespace = cluster.namespace()?;
    let manifests = manifests(site, &all, &namespace);
    let mut places: Vec<String> = manifests.iter().map(|it| Id::of(it).namespace).chain([namespace]).collect();
    places.sort();
    places.dedup();
    let mut owned = cluster.owned(&site.owner(MODULE), &cluster.kinds()?, &places)?;
    if let Some(only) = site.options["namespace"].as_str().filter(|_| !deploying) {
        owned.retain(|it| Id::of(it).namespace == only);
    }
    let deployed: Vec<String> = owned.iter().filter_map(object::workload).map(str::to_owned).collect();
    let known =
        if deploying { all.keys().cloned().collect() } else { site.declared(context, "kube::", "microservices") };
    choice.check("microservice", &known.iter().chain(&deployed).collect::<Vec<_>>())?;
    if deploying && all.is_empty() {
        log::warn!("kube::microservices is empty for {}", site.target);
    }
    let (objects, mut leaving) = (Objects::compare(&cluster, &manifests, owned, &choice)?, Graph::new());
    objects.note_doomed(&mut leaving);
    let doomed = objects.doomed.iter().map(work::doom).collect();
    Ok(Work { site: site.clone(), installs, removals: work::removal_order(&leaving), doomed, job: Box::new(objects) })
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
    Ok(shown(&manifests(site, &all, site.namespace.as_deref().unwrap_or("default")), &choice))
}

/// The chosen manifests as a plan's value: YAML for people, and a List in JSON.
pub fn shown(manifests: &[Json], choice: &Choice) -> Value {
    let chosen = manifests.iter().filter(|it| choice.covers(it));
    let objects: Vec<Value> = chosen.map(|it| object::to_value(diff::redacted(it))).collect();
    let text: String = objects.iter().map(|object| format!("---\n{}", writer::document(object))).collect();
    map! { "apiVersion" => "v1", "kind" => "List", "items" => objects, "_output" => text }.into()
}
