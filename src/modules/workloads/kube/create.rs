//! `kube::run`, `expose` and `create`, which make objects that no data holds.

use std::path::Path;
use std::sync::Mutex;

use serde_json::json;

use super::find::{find_object, required_word};
use super::manifests;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::workloads::changes::Change;
use crate::modules::workloads::http::{Server, url_problem};
use crate::modules::workloads::json::{Json, is_empty, items};
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object::{BY_HAND, Id, diff, pod_labels, pod_spec};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{changes, names, object, rollout};

/// Applies the objects as one reported step, and returns the plan's value.
fn apply(context: &Context, site: &Site, title: &str, mut objects: Vec<Json>) -> Result<Value> {
    let mut context = context.clone();
    if site.is_set("dry_run") {
        context.noop = true;
    }
    let cluster = Cluster::new(&context, site);
    let namespace = cluster.namespace()?;
    for manifest in &mut objects {
        object::place(manifest, &namespace);
        site.owner(BY_HAND).mark(manifest, title, &[]);
        diff::mark_if_free_of_secrets(manifest);
    }
    let changes = changes::preview(&cluster, &objects, &[])?;
    let changes: Vec<&Change> = changes.iter().collect();
    let new_namespaces = Mutex::default();
    let timeout = site.wait_timeout();
    site.step(&context, title, |log| {
        rollout::roll_out(&cluster, &changes, &new_namespaces, timeout, log)
    })?;
    Ok(site.summary(&context, &[]).into())
}

pub fn run(context: &Context, site: &Site) -> Result<Value> {
    let (name, workload) = site.read_options(|options| {
        let name = options.required("name", options.valid("name", names::label_problem));
        let mut workload = manifests::deployment(&name, options, options.port("port"));
        manifests::patch(&mut workload, options, "overrides");
        (name, workload)
    })?;
    apply(context, site, &format!("run {name}"), vec![workload])
}

/// The parameters of `kube::expose`.
struct Expose {
    resource: String,
    name: String,
    protocol: &'static str,
    port: Option<u64>,
    target_port: Option<u64>,
    service_name: Option<String>,
}

pub fn expose(context: &Context, site: &Site) -> Result<Value> {
    let given = site.read_options(|options| Expose {
        resource: required_word(options, "resource"),
        name: required_word(options, "name"),
        protocol: manifests::protocol(options),
        port: options.port("port"),
        target_port: options.port("target_port"),
        service_name: options.valid("service_name", names::service_problem),
    })?;
    let workload = find_object(&Cluster::new(context, site), &given.resource, &given.name)?;
    let id = Id::of(&workload);
    let has_expressions = !is_empty(&workload["spec"]["selector"]["matchExpressions"]);
    if is_empty(pod_labels(&workload)) || has_expressions {
        let message = format!("{id} selects no pods by plain labels, as a Service must");
        return Err(Error::usage(message));
    }
    let ports = match given.port.or(given.target_port) {
        Some(port) => {
            let target_port = given.target_port.unwrap_or(port);
            vec![json!({"port": port, "targetPort": target_port, "protocol": given.protocol})]
        }
        None => declared_ports(&workload),
    };
    if ports.is_empty() {
        return Err(Error::usage(format!("{id} declares no port")).hint("give port=NUMBER"));
    }
    let name = given.service_name.unwrap_or(given.name);
    let mut service = manifests::service(&name, &workload, ports.into());
    site.read_options(|options| manifests::patch(&mut service, options, "overrides"))?;
    apply(context, site, &format!("expose {name}"), vec![service])
}

/// A Service's port for each port of the workload's containers.
fn declared_ports(workload: &Json) -> Vec<Json> {
    let mut ports = Vec::new();
    for container in items(&pod_spec(workload)["containers"]) {
        for declared in items(&container["ports"]) {
            let port = &declared["containerPort"];
            let protocol = declared["protocol"].as_str().unwrap_or("TCP");
            let name = format!("{}-{port}", protocol.to_lowercase());
            ports.push(json!({"name": name, "port": port, "protocol": protocol}));
        }
    }
    ports
}

pub fn create(context: &Context, site: &Site) -> Result<Value> {
    let url = site.read_options(|options| options.required_text("url"))?;
    // Messages name only the file, because the rest of a URL may hold a password or a token.
    let without_query = url.split('?').next().unwrap_or_default();
    let file = without_query.rsplit(['/', '@']).next().unwrap_or_default();
    let is_web_address = url_problem(&url).is_none();
    let documents = if is_web_address {
        let text = Server::download(context, site, &url)?;
        object::documents(&text, Path::new(file))?
    } else {
        manifests::read_file(context, &url)?
    };
    let objects = object::unpack_all(&documents).map_err(|why| Error::file(file, why))?;
    if objects.is_empty() {
        return Err(Error::file(file, "it holds no object"));
    }
    apply(context, site, &format!("create {file}"), objects)
}
