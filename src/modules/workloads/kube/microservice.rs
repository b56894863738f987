//! `kube::microservices`: each entry's objects, in whichever of the three forms it is written.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::overrides;
use super::placeholders::Placeholders;
use crate::base::error::Result;
use crate::engine::plan::Context;
use crate::modules::workloads::fields::{Fields, is_empty, items};
use crate::modules::workloads::object::{self, Id, merge_patch};
use crate::modules::workloads::rollout::SCALABLE;
use crate::modules::workloads::site::{Site, read_data};
use crate::modules::workloads::{Json, names};

const PROPERTIES: [&str; 7] = [
    "image",
    "port",
    "target_port",
    "protocol",
    "replicas",
    "run_overrides",
    "expose_overrides",
];

/// Each key of overrides, and the forms that it changes.
const OVERRIDES: [(&str, &[&str]); 3] = [
    (
        "config_overrides",
        &["config_path", "config", "config_files"],
    ),
    ("run_overrides", &["image"]),
    ("expose_overrides", &["image"]),
];

pub struct Microservice {
    /// Those that name no namespace go to the site's.
    pub objects: Vec<Json>,
    pub depends_on: Vec<String>,
}

pub fn read_all(context: &Context, site: &Site) -> Result<IndexMap<String, Microservice>> {
    read_data(context, &site.target, "kube::", |data| {
        data.allow_others();
        let (attributes, management_ip) = (
            data.map("attributes").unwrap_or_default(),
            data.text("management_ip"),
        );
        data.nested("attributes", |attributes| {
            (attributes.allow_others(), attributes.require_filled())
        });
        let placeholders = Placeholders {
            context,
            site,
            attributes,
            microservices: data.any("microservices"),
            management_ip,
        };
        data.named("microservices", |key, entry| {
            read(key, entry, &placeholders)
        })
    })
}

fn read(key: &str, entry: &Fields, placeholders: &Placeholders) -> Microservice {
    entry.require_filled();
    let has = |name: &str| !is_empty(entry.any(name));
    let forms = ["config", "config_files", "config_path", "image"];
    let given: Vec<&str> = forms.into_iter().filter(|name| has(name)).collect();
    ["name", "config_overrides"]
        .iter()
        .chain(&PROPERTIES)
        .for_each(|name| _ = entry.any(name));
    if let [winner, loser, ..] = given[..] {
        log::warn!("{} is ignored, because {winner} is set", entry.path(loser));
    }
    for (overrides, forms) in OVERRIDES {
        if has(overrides) && !given.is_empty() && !forms.iter().any(|form| has(form)) {
            entry.problem(
                overrides,
                format!("goes with {}, not with {}", forms[0], given[0]),
            );
        }
    }
    let change = |fields: &Fields, source: &str, list: &str, documents: Result<Vec<Json>>| {
        let was_read = documents.is_ok() && !fields.any(source).is_null();
        let mut documents = fields.check(source, documents).unwrap_or_default();
        for (at, text) in fields.texts(list).iter().enumerate() {
            let outcome = match &mut documents[..] {
                [] => Ok(()),
                [only] => overrides::apply(only, text, &|whole| placeholders.resolve(key, whole)),
                _ => Err(format!(
                    "{source} holds several documents, so it is not clear which is meant"
                )),
            };
            fields.check(&format!("{list}.{at}"), outcome);
        }
        let unpacked: Result<Vec<Vec<Json>>, String> =
            documents.iter().map(object::unpack).collect();
        // Taken for an empty list, a document that was cut short would have its objects pruned.
        if was_read
            && unpacked
                .as_ref()
                .is_ok_and(|lists| lists.iter().all(Vec::is_empty))
        {
            fields.problem(source, "it holds no object");
        }
        fields.check(source, unpacked).unwrap_or_default().concat()
    };
    let file = |fields: &Fields, source: &str, list: &str| {
        let documents = fields
            .text(source)
            .map(|path| read_file(placeholders.context, &path));
        change(
            fields,
            source,
            list,
            fields
                .required(source, documents.map(Some))
                .unwrap_or(Ok(Vec::new())),
        )
    };
    let mut objects = match given.first().copied() {
        Some("config") => {
            let embedded = entry.any("config");
            let parsed = embedded
                .as_str()
                .map(|text| object::documents(text, Path::new("config")));
            change(
                entry,
                "config",
                "config_overrides",
                parsed.unwrap_or_else(|| Ok(items(embedded).to_vec())),
            )
        }
        Some("config_files") => {
            let listed = |item: &Json| {
                if item.is_string() {
                    json!({"file": item})
                } else {
                    item.clone()
                }
            };
            let files: Json = entry.list("config_files").iter().map(listed).collect();
            if has("config_overrides") {
                entry.problem(
                    "config_overrides",
                    "goes with config_path; give each of config_files its own overrides",
                );
            }
            entry
                .each_of("config_files", &files, |item| {
                    file(item, "file", "overrides")
                })
                .concat()
        }
        Some("config_path") => file(entry, "config_path", "config_overrides"),
        Some(_) => from_properties(key, entry),
        None => {
            entry.problem(
                "",
                "needs one of image, config, config_path and config_files",
            );
            Vec::new()
        }
    };
    if given.first().is_some_and(|form| *form != "image") {
        set_replicas(&mut objects, entry);
    }
    if let Some(namespace) = entry.valid("namespace", names::label_problem) {
        objects
            .iter_mut()
            .for_each(|object| object::place(object, &namespace));
    }
    Microservice {
        objects,
        depends_on: entry.texts("depends_on"),
    }
}

/// Gives the entry's `replicas` to the one object of its manifests that has a count.
fn set_replicas(objects: &mut [Json], entry: &Fields) {
    let Some(count) = entry.count("replicas") else {
        return;
    };
    if objects.is_empty() {
        return;
    }
    let mut scalable: Vec<&mut Json> = objects
        .iter_mut()
        .filter(|it| Id::of(it).is(&SCALABLE))
        .collect();
    match &mut scalable[..] {
        [only] => merge_patch(only, &json!({"spec": {"replicas": count}})),
        several => {
            let why = format!(
                "needs one object that has replicas, and the manifests hold {}",
                several.len()
            );
            entry.problem("replicas", why);
        }
    }
}

/// `path` is from the project's folder, or names a module's file.
pub fn read_file(context: &Context, path: &str) -> Result<Vec<Json>> {
    let project = &context.session.project;
    let documents = object::documents(
        &project.find_file(path, &project.root)?.text()?,
        Path::new(path),
    )?;
    // Taken for an empty list, a file that was cut short would have its objects pruned.
    if documents.is_empty() {
        Err(crate::base::error::Error::file(path, "it holds no object"))
    } else {
        Ok(documents)
    }
}

fn from_properties(key: &str, entry: &Fields) -> Vec<Json> {
    let (name, port) = (
        entry.text("name").unwrap_or_else(|| key.to_owned()),
        entry.port("port"),
    );
    let problem = if port.is_some() {
        names::service_problem(&name)
    } else {
        names::label_problem(&name)
    };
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
    fields
        .choice("protocol", &["TCP", "UDP", "SCTP"])
        .unwrap_or("TCP")
}

/// What `kubectl run` once made, from `image`, `replicas` and `protocol`.
pub fn deployment(name: &str, fields: &Fields, port: Option<u64>) -> Json {
    let mut container = json!({"name": name, "image": fields.required_text("image").trim()});
    if let Some(port) = port {
        container["ports"] = json!([{"containerPort": port, "protocol": protocol(fields)}]);
    }
    let labels = json!({"run": name});
    let mut deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    // Without a count, the server starts one pod, and an autoscaler or `kube::scale` decides from then on.
    if let Some(count) = fields.count("replicas") {
        deployment["spec"]["replicas"] = count.into();
    }
    deployment
}

pub fn service(name: &str, workload: &Json, ports: Json) -> Json {
    let labels = object::pod_labels(workload);
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": ports}});
    let metadata =
        json!({"name": name, "namespace": workload["metadata"]["namespace"], "labels": labels});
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
