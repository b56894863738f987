//! `kube::deploy`, `undeploy` and `render`.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::json;

use super::MODULE;
use super::microservice::{self, Microservice};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::workloads::deploy::{
    Choice, Graph, Holder, Installer, Objects, Work, order, require_data, show_manifests,
};
use crate::modules::workloads::json::{Json, merge_patch};
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object;
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::{ChangeLog, Site, declared_names};

/// The objects of all the microservices, each with a namespace and the project's marks.
fn manifests(site: &Site, all: &IndexMap<String, Microservice>, namespace: &str) -> Vec<Json> {
    let owner = site.owner(MODULE);
    let mut manifests = Vec::new();
    for (name, microservice) in all {
        for mut manifest in microservice.objects.iter().cloned() {
            object::place(&mut manifest, namespace);
            // A Job never expires. A finished Job is the only record that it has run, and without
            // it every deploy would run the Job again.
            if Id::of(&manifest).is(&["Job"]) {
                let no_expiry = json!({"spec": {"ttlSecondsAfterFinished": null}});
                merge_patch(&mut manifest, &no_expiry);
            }
            owner.mark(&mut manifest, name, &microservice.depends_on);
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

/// The objects with the project's labels. For a user who may not search the whole cluster, the
/// data's namespaces are searched.
fn find_objects(cluster: &Cluster, manifests: &[Json], namespace: &str) -> Result<Vec<Json>> {
    let mut namespaces: BTreeSet<String> =
        manifests.iter().map(|it| Id::of(it).namespace).collect();
    namespaces.insert(namespace.to_owned());
    let owner = cluster.site.owner(MODULE);
    let kinds = cluster.kinds()?;
    cluster.owned(&owner, &kinds, &Vec::from_iter(namespaces))
}

/// Refuses a name that is neither declared nor deployed.
fn check_names(choice: &Choice, mut known: Vec<String>, found: &[Json]) -> Result<()> {
    known.extend(found.iter().filter_map(object::workload).map(str::to_owned));
    choice.check("microservice", &known.iter().collect::<Vec<_>>())
}

fn work_of(site: &Site, installs: Vec<Vec<String>>, objects: Objects) -> Work {
    let mut leaving = Graph::new();
    objects.add_removals(&mut leaving);
    let removals = order::removal_order(&leaving);
    Work {
        site: site.clone(),
        installs,
        removals,
        deletions: objects.deletions(),
        installer: Box::new(objects),
    }
}

pub fn prepare_deploy(context: &Context, site: &Site) -> Result<Work> {
    let all = microservice::read_all(context, site)?;
    let names: Vec<&String> = all.keys().collect();
    require_data(context, site, MODULE, "microservices", &names)?;
    let choice = Choice::of(site)?;
    let installs = order::install_order(&graph(&all), |name| choice.has(name))?;
    let cluster = Cluster::new(context, site);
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
    let cluster = Cluster::new(context, site);
    let namespace = cluster.namespace()?;
    let manifests = manifests(site, &all, &namespace);
    let found = find_objects(&cluster, &manifests, &namespace)?;
    let declared = declared_names(context, &site.target, "kube::", "microservices");
    check_names(&choice, declared, &found)?;
    let holder = Holder::new(site, MODULE, &namespace);
    let objects = Objects::to_undeploy(&cluster, holder, &manifests, found, &choice)?;
    Ok(work_of(site, Vec::new(), objects))
}

impl Installer for Objects {
    fn install(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let cluster = Cluster::new(context, site);
        Objects::install(self, &cluster, name, site.wait_timeout(), log)
    }

    fn remove(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        log: &mut ChangeLog,
    ) -> Result<()> {
        let cluster = Cluster::new(context, site);
        Objects::remove(self, &cluster, name, site.wait_timeout(), log)
    }
}

pub fn render(context: &Context, site: &Site) -> Result<Value> {
    let all = microservice::read_all(context, site)?;
    let choice = Choice::of(site)?;
    // The order is not used, but working it out checks `depends_on`.
    order::install_order(&graph(&all), |_| true)?;
    choice.check("microservice", &all.keys().collect::<Vec<_>>())?;
    let namespace = site.namespace.as_deref().unwrap_or("default");
    Ok(show_manifests(&manifests(site, &all, namespace), &choice))
}
