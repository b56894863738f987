//! `kube::scale`.

use indexmap::IndexMap;

use super::MODULE;
use super::find::find_object;
use super::microservice::{self, Microservice};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{Id, SCALABLE};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{names, object, rollout};

/// The object to scale.
struct Scaled {
    live: Json,
    /// The number of replicas that the data gives it.
    declared: Option<i64>,
}

pub fn scale(context: &Context, site: &Site) -> Result<Value> {
    let (name, resource, amount) = site.read_options(|options| {
        let amount = options.text("amount").unwrap_or_else(|| "+0".into());
        let amount = options.check("amount", Size::parse(&amount));
        let name = options.required_text("name");
        let resource = options.valid("resource", names::word_problem);
        (name, resource, amount.unwrap_or(Size::By(0)))
    })?;
    let cluster = Cluster::new(context, site);
    let all = microservice::read_all(context, site)?;
    let scaled = if resource.is_none()
        && let Some(microservice) = all.get(&name)
    {
        by_microservice(&cluster, &name, microservice)?
    } else {
        let resource = resource.as_deref().unwrap_or("deployment");
        by_object_name(&cluster, resource, &name, &all)?
    };
    let Scaled { live, declared } = scaled;
    let timeout = site.wait_timeout();
    rollout::resize(&cluster, &live, amount, declared, MODULE, timeout)
}

/// Finds the one object of a microservice that has replicas.
fn by_microservice(cluster: &Cluster, name: &str, microservice: &Microservice) -> Result<Scaled> {
    let mut scalable = microservice.objects.clone();
    scalable.retain(|object| Id::of(object).is(&SCALABLE));
    let [manifest] = &mut scalable[..] else {
        let count = scalable.len();
        let message = format!("the microservice {name} has {count} objects with replicas");
        return Err(Error::usage(message).hint("name one as resource=KIND name=NAME"));
    };
    object::place(manifest, &cluster.namespace()?);
    let Some(live) = cluster.get(Id::of(manifest).words())?.pop() else {
        let problem = Error::new("kube/not-found", format!("{name} is not deployed"));
        return Err(problem.hint("run kube::deploy first"));
    };
    let declared = manifest["spec"]["replicas"].as_i64();
    Ok(Scaled { live, declared })
}

/// Finds an object by its kind and name. It may still be a part of one of the microservices.
fn by_object_name(
    cluster: &Cluster,
    resource: &str,
    name: &str,
    all: &IndexMap<String, Microservice>,
) -> Result<Scaled> {
    if let Some(why) = names::word_problem(name) {
        return Err(Error::usage(why));
    }
    let found = find_object(cluster, resource, name);
    let live = found.map_err(|error| error.suggest(name, all.keys()))?;
    let is_its_manifest = |manifest: &&Json| {
        manifest["kind"] == live["kind"] && manifest["metadata"]["name"] == live["metadata"]["name"]
    };
    let mut declared = None;
    if let Some(workload) = object::workload(&live)
        && let Some(microservice) = all.get(workload)
        && let Some(manifest) = microservice.objects.iter().find(is_its_manifest)
    {
        declared = manifest["spec"]["replicas"].as_i64();
    }
    Ok(Scaled { live, declared })
}
