//! `kube::microservices`: each entry's objects, in whichever of the three forms it is written.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::overrides;
use super::placeholders::Placeholders;
use crate::error::Result;
use crate::plan::Context;
use crate::workloads::fields::{Fields, is_empty, items};
use crate::workloads::object::{self, merge_patch};
use crate::workloads::site::{Site, read_data};
use crate::workloads::{Json, names};

const PROPERTIES: [&str; 7] =
    ["image", "port", "target_port", "protocol", "replicas", "run_overrides", "expose_overrides"];

pub struct Microservice {
    /// Those that name no namespace go to the site's.
    pub objects: Vec<Json>,
    pub depends_on: Vec<String>,
}

pub fn read_all(context: &Context, site: &Site) -> Result<IndexMap<String, Microservice>> {
    read_data(context, &site.target, "kube::", |data| {
        data.allow_others();
        let (attributes, management_ip) = (data.map("attributes").unwrap_or_default(), data.text("management_ip"));
        data.nested("attributes", |attributes| (attributes.allow_others(), attributes.require_filled()));
        let placeholders =
            Placeholders { context, site, attributes, microservices: data.any("microservices"), management_ip };
        data.named("microservices", |key, entry| read(key, entry, &placeholders))
    })
}

fn read(key: &str, entry: &Fields, placeholders: &Placeholders) -> Microservice {
    entry.require_filled();
    let has = |name: &str| !is_empty(entry.any(name));
    let forms = ["config", "config_files", "config_path", "image"];
    let given: Vec<&str> = forms.into_iter().filter(|name| has(name)).collect();
    ["name", "config_overrides"].iter().chain(&PROPERTIES).for_each(|name| _ = entry.any(name));
    if let [winner, loser, ..] = given[..] {
        log::warn!("{} is ignored, because {winner} is set", entry.path(loser));
    }
    if let Some(&form) = given.first() {
        let others: &[&str] =
            if form == "image" { &["config_overrides"] } else { &["replicas", "run_overrides", "expose_overrides"] };
        for name in others.iter().copied().filter(|name| has(name)) {
            log::warn!("{} is ignored: it does not go with {form}", entry.path(name));
        }
    }
    let change = |fields: &Fields, source: &str, list: &str, documents: Result<Vec<Json>>| {
        let mut documents = fields.check(source, documents).unwrap_or_default();
        for (at, text) in fields.texts(list).iter().enumerate() {
            let outcome = match &mut documents[..] {
                [] => Ok(()),
                [only] => overrides::apply(only, text, &|whole| placeholders.resolve(key, whole)),
                _ => Err(format!("{source} holds several documents, so it is not clear which is meant")),
            };
            fields.check(&format!("{list}.{at}"), outcome);
        }
        documents.iter().filter_map(|it| fields.check(source, object::unpack(it))).flatten().collect::<Vec<Json>>()
    };
    let file = |fields: &Fields, source: &str, list: &str| {
        let documents = fields.text(source).map(|path| read_file(placeholders.context, &path));
        change(fields, source, list, fields.required(source, documents.map(Some)).unwrap_or(Ok(Vec::new())))
    };
    let mut objects = match given.first().copied() {
        Some("config") => {
            let embedded = entry.any("config");
            let parsed = embedded.as_str().map(|text| object::documents(text, Path::new("config")));
            change(entry, "config", "config_overrides", parsed.unwrap_or_else(|| Ok(items(embedded).to_vec())))
        }
        Some("config_files") => {
            let listed = |item: &Json| if item.is_string() { json!({"file": item}) } else { item.clone() };
            let files: Json = entry.list("config_files").iter().map(listed).collect();
            if has("config_overrides") {
                entry.problem("config_overrides", "goes with config_path; give each of config_files its own overrides");
            }
            entry.each_of("config_files", &files, |item| file(item, "file", "overrides")).concat()
        }
        Some("config_path") => file(entry, "config_path", "config_overrides"),
        Some(_) => from_properties(key, entry),
        None => {
            entry.problem("", "needs one of image, config, config_path and config_files");
            Vec::new()
        }
    };
    if let Some(namespace) = entry.valid("namespace", names::label_problem) {
        objects.iter_mut().for_each(|object| object::place(object, &namespace));
    }
    Microservice { objects, depends_on: entry.texts("depends_on") }
}

/// `path` is from the project's folder, or names a module's file.
pub fn read_file(context: &Context, path: &str) -> Result<Vec<Json>> {
    let project = &context.session.project;
    let documents = object::documents(&project.find_file(path, &project.root)?.text()?, Path::new(path))?;
    // Taken for an empty list, a file that was cut short would have its objects pruned.
    if documents.is_empty() { Err(crate::error::Error::file(path, "it holds no object")) } else { Ok(documents) }
}

fn from_properties(key: &str, entry: &Fields) -> Vec<Json> {
    let (name, port) = (entry.text("name").unwrap_or_else(|| key.to_owned()), entry.port("port"));
    let problem = if port.is_some() { names::service_problem(&name) } else { names::label_problem(&name) };
    entry.check("name", problem.map_or(Ok(()), Err));
    let target_port = entry.port("target_port").or(port);
    let mut workload = deployment(&name, entry, target_port);
    patch(&mut workload, entry, "run_overrides");
    let service = port.map(|port| {
        let ports = json!([{"port": port, "targetPort": target_port, "protocol": protocol(entry)}]);
        let mut service = service(&name, &workload, ports);
        patch(&mut service, entry, "expose_overrides");
        service
    });
    if service.is_none() && !is_empty(entry.any("expose_overrides")) {
        entry.problem("expose_overrides", "there is no Service without a port");
    }
    [workload].into_iter().chain(service).collect()
}

pub fn protocol(fields: &Fields) -> &'static str {
    fields.choice("protocol", &["TCP", "UDP", "SCTP"]).unwrap_or("TCP")
}

/// What `kubectl run` once made, from `image`, `replicas` and `protocol`.
pub fn deployment(name: &str, fields: &Fields, port: Option<u64>) -> Json {
    let mut container = json!({"name": name, "image": fields.required_text("image").trim()});
    if let Some(port) = port {
        container["ports"] = json!([{"containerPort": port, "protocol": protocol(fields)}]);
    }
    let labels = json!({"run": name});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels},
        "spec": {
            "replicas": fields.count("replicas").unwrap_or(1), "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

pub fn service(name: &str, workload: &Json, ports: Json) -> Json {
    let labels = object::pod_labels(workload);
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": ports}});
    let metadata = json!({"name": name, "namespace": workload["metadata"]["namespace"], "labels": labels});
    merge_patch(&mut service, &json!({"metadata": metadata}));
    service
}

/// Applies a merge patch that is given as a map, or as JSON text.
pub fn patch(object: &mut Json, fields: &Fields, key: &str) {
    let parsed = match fields.any(key) {
        Json::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))
        }
        Json::String(_) | Json::Null | Json::Bool(false) => return,
        other => Ok(other.clone()),
    };
    match fields.check(key, parsed) {
        Some(Json::Object(mut changes)) => {
            // kubectl demanded an apiVersion here, which was that of the kind that it made then.
            changes.retain(|name, _| name != "apiVersion" && name != "kind");
            merge_patch(object, &changes.into());
            fields.check(key, object::unpack(object));
        }
        Some(_) => fields.problem(key, "should be a JSON object"),
        None => {}
    }
}
