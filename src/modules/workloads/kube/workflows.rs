//! Single jobs on objects: `kube::run`, `expose`, `create`, `stop`, `delete` and `scale`.

use std::path::Path;

use serde_json::json;

use super::microservice;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::changes::{self, Change};
use crate::modules::workloads::fields::{Fields, is_empty, items};
use crate::modules::workloads::functions::confirm;
use crate::modules::workloads::http::{self, Server};
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{self, BY_HAND, Id, Owner};
use crate::modules::workloads::rollout::{self, SCALABLE};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{Json, diff, names, objects};

/// Applies objects that no data holds.
pub fn apply(
    context: &Context,
    site: &Site,
    title: &str,
    mut manifests: Vec<Json>,
) -> Result<Value> {
    let mut context = context.clone();
    context.noop |= site.is_set("dry_run");
    let cluster = site.cluster(&context);
    let namespace = cluster.namespace()?;
    for manifest in &mut manifests {
        object::place(manifest, &namespace);
        site.owner(BY_HAND).mark(manifest, title, &[]);
        diff::mark_if_free_of_secrets(manifest);
    }
    let changes = changes::preview(&cluster, &manifests, &[])?;
    site.step(&context, title, |log| {
        let changes: Vec<&Change> = changes.iter().collect();
        rollout::roll_out(
            &cluster,
            &changes,
            &Default::default(),
            site.patience(),
            log,
        )
    })?;
    Ok(site.summary(&context, &[]).into())
}

pub fn run(context: &Context, site: &Site) -> Result<Value> {
    let (name, workload) = site.read_options(|options| {
        let name = options.required("name", options.valid("name", names::label_problem));
        let mut workload = microservice::deployment(&name, options, options.port("port"));
        microservice::patch(&mut workload, options, "overrides");
        (name, workload)
    })?;
    apply(context, site, &format!("run {name}"), vec![workload])
}

fn word(options: &Fields, key: &str) -> String {
    options.required(key, options.valid(key, names::word_problem))
}

fn find(cluster: &Cluster, resource: &str, name: &str) -> Result<Json> {
    let namespace = cluster.namespace()?;
    let found = cluster
        .get([
            format!("--namespace={namespace}"),
            format!("{resource}/{name}"),
        ])?
        .pop();
    found.ok_or_else(|| {
        Error::new(
            "kube/not-found",
            format!("there is no {resource} '{name}' in the namespace {namespace}"),
        )
    })
}

pub fn expose(context: &Context, site: &Site) -> Result<Value> {
    let (resource, name, port, target_port, protocol, service_name) =
        site.read_options(|options| {
            let (resource, name, protocol) = (
                word(options, "resource"),
                word(options, "name"),
                microservice::protocol(options),
            );
            (
                resource,
                name,
                options.port("port"),
                options.port("target_port"),
                protocol,
                options.valid("service_name", names::service_problem),
            )
        })?;
    let exposed = find(&site.cluster(context), &resource, &name)?;
    if is_empty(object::pod_labels(&exposed))
        || !is_empty(&exposed["spec"]["selector"]["matchExpressions"])
    {
        return Err(Error::usage(format!(
            "{} selects no pods by plain labels, as a Service must",
            Id::of(&exposed)
        )));
    }
    let declared = items(&object::pod_spec(&exposed)["containers"])
        .iter()
        .flat_map(|it| items(&it["ports"]));
    let declared = declared.map(|it| {
        let (port, protocol) = (&it["containerPort"], it["protocol"].as_str().unwrap_or("TCP"));
        json!({"name": format!("{}-{port}", protocol.to_lowercase()), "port": port, "protocol": protocol})
    });
    let ports: Json = match port.or(target_port) {
        Some(port) => {
            json!([{"port": port, "targetPort": target_port.unwrap_or(port), "protocol": protocol}])
        }
        None => declared.collect(),
    };
    if is_empty(&ports) {
        return Err(
            Error::usage(format!("{} declares no port", Id::of(&exposed))).hint("give port=NUMBER"),
        );
    }
    let service_name = service_name.unwrap_or(name);
    let mut service = microservice::service(&service_name, &exposed, ports);
    site.read_options(|options| microservice::patch(&mut service, options, "overrides"))?;
    apply(
        context,
        site,
        &format!("expose {service_name}"),
        vec![service],
    )
}

pub fn create(context: &Context, site: &Site) -> Result<Value> {
    let url = site.read_options(|options| options.required_text("url"))?;
    // The rest of a URL may hold a password or a token.
    let file = url
        .split('?')
        .next()
        .and_then(|path| path.rsplit(['/', '@']).next())
        .unwrap_or_default();
    let documents = match http::url_problem(&url) {
        None => object::documents(&Server::download(context, site, &url)?, Path::new(file))?,
        Some(_) => microservice::read_file(context, &url)?,
    };
    let objects = documents
        .iter()
        .map(object::unpack)
        .collect::<Result<Vec<_>, _>>();
    match objects.map_err(|why| Error::file(file, why))?.concat() {
        objects if objects.is_empty() => Err(Error::file(file, "it holds no object")),
        objects => apply(context, site, &format!("create {file}"), objects),
    }
}

/// With `gently`, their pods end before they go.
pub fn delete(context: &Context, site: &Site, gently: bool) -> Result<Value> {
    let (resource, name) = site.read_options(|options| {
        (
            word(options, "resource"),
            options.valid("name", names::word_problem),
        )
    })?;
    if name.is_some() == site.is_set("all") {
        return Err(Error::usage("give either name=NAME or all=true"));
    }
    let cluster = site.cluster(context);
    let found = cluster.get(
        [
            format!("--namespace={}", cluster.namespace()?),
            resource.clone(),
        ]
        .into_iter()
        .chain(name.clone()),
    )?;
    if let Some(global) = found
        .iter()
        .map(Id::of)
        .find(|id| name.is_none() && id.namespace.is_empty())
    {
        return Err(Error::usage(format!(
            "all=true is for one namespace, and a {} is in none",
            global.kind
        ))
        .hint("give name=NAME"));
    }
    remove(
        context,
        site,
        &format!("{} {resource}", if gently { "stop" } else { "delete" }),
        &found,
        gently,
    )
}

pub fn remove(
    context: &Context,
    site: &Site,
    title: &str,
    found: &[Json],
    gently: bool,
) -> Result<Value> {
    if found.is_empty() {
        return Ok(site
            .summary(context, &["Nothing of that kind and name is there.".into()])
            .into());
    }
    confirm(
        context,
        site,
        &found
            .iter()
            .map(objects::describe_deletion)
            .collect::<Vec<_>>(),
    )?;
    let cluster = site.cluster(context);
    site.step(context, title, |log| {
        let running: Vec<Json> = found
            .iter()
            .filter(|it| gently && Id::of(it).is(&SCALABLE))
            .cloned()
            .collect();
        running
            .iter()
            .try_for_each(|it| rollout::scale(&cluster, it, Size::To(0), log).map(drop))?;
        site.patience()
            .map_or(Ok(()), |seconds| rollout::wait(&cluster, &running, seconds))?;
        changes::delete(&cluster, found, site.patience(), log)
    })?;
    let deployed = found.iter().filter_map(|it| {
        Some((
            Id::of(it),
            Owner::of(it).filter(|owner| owner.module != BY_HAND)?,
        ))
    });
    let notes = deployed.map(|(id, owner)| {
        format!(
            "{id} came from data: the next {}::deploy makes it again.",
            owner.module
        )
    });
    Ok(site.summary(context, &notes.collect::<Vec<_>>()).into())
}

pub fn scale(context: &Context, site: &Site) -> Result<Value> {
    let (name, resource, amount) = site.read_options(|options| {
        let amount = options.check(
            "amount",
            Size::parse(&options.text("amount").unwrap_or_else(|| "+0".into())),
        );
        (
            options.required_text("name"),
            options.valid("resource", names::word_problem),
            amount.unwrap_or(Size::By(0)),
        )
    })?;
    let (cluster, all) = (
        site.cluster(context),
        microservice::read_all(context, site)?,
    );
    let scalable = all.get(&name).map(|it| {
        it.objects
            .iter()
            .filter(|it| Id::of(it).is(&SCALABLE))
            .collect::<Vec<_>>()
    });
    let (live, manifest) = match (scalable.as_deref(), resource) {
        (Some([only]), None) => {
            let mut manifest = (*only).clone();
            object::place(&mut manifest, &cluster.namespace()?);
            let live = cluster.get(Id::of(&manifest).words())?.pop();
            let absent = || {
                Error::new("kube/not-found", format!("{name} is not deployed"))
                    .hint("run kube::deploy first")
            };
            (live.ok_or_else(absent)?, manifest)
        }
        (Some(several), None) => {
            let problem = Error::usage(format!(
                "the microservice {name} has {} objects with replicas",
                several.len()
            ));
            return Err(problem.hint("name one as resource=KIND name=NAME"));
        }
        (_, resource) => {
            names::word_problem(&name).map_or(Ok(()), |why| Err(Error::usage(why)))?;
            let live = find(&cluster, resource.as_deref().unwrap_or("deployment"), &name)
                .map_err(|it| it.suggest(&name, all.keys()))?;
            let is_it = |it: &&Json| {
                it["kind"] == live["kind"] && it["metadata"]["name"] == live["metadata"]["name"]
            };
            let source = object::workload(&live)
                .and_then(|workload| all.get(workload)?.objects.iter().find(is_it));
            let manifest = source.cloned().unwrap_or_default();
            (live, manifest)
        }
    };
    resize(
        &cluster,
        &live,
        amount,
        manifest["spec"]["replicas"].as_i64(),
        "kube",
        site.patience(),
    )
}

/// `declared` is the count that the data of `module` gives it.
pub fn resize(
    cluster: &Cluster,
    live: &Json,
    amount: Size,
    declared: Option<i64>,
    module: &str,
    seconds: Option<u64>,
) -> Result<Value> {
    let (context, site, id) = (cluster.context, cluster.site, Id::of(live));
    let (from, to) = site.step(context, &format!("scale {id}"), |log| {
        let counts = rollout::scale(cluster, live, amount, log)?;
        seconds
            .map_or(Ok(()), |seconds| rollout::settle(cluster, live, seconds))
            .map(|()| counts)
    })?;
    let mut notes = vec![format!(
        "{id} {} {to} replicas.",
        if context.noop { "would have" } else { "has" }
    )];
    let undone = |count| {
        format!(
            "The data says {count}, and wins at the next {module}::deploy: change its replicas to keep this."
        )
    };
    notes.extend(declared.filter(|count| *count != to).map(undone));
    let mut summary = site.summary(context, &notes);
    summary.extend([
        ("previous".into(), from.into()),
        ("replicas".into(), to.into()),
    ]);
    Ok(summary.into())
}
