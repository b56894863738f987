//! Builds manifests from a few properties, or reads them from a file.

use std::path::Path;

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, merge_patch};
use crate::modules::workloads::object;
use crate::modules::workloads::object::pod_labels;

/// Reads a file's documents. `path` is from the project's folder, or names a module's file.
pub fn read_file(context: &Context, path: &str) -> Result<Vec<Json>> {
    let project = &context.session.project;
    let text = project.find_file(path, &project.root)?.text()?;
    let documents = object::documents(&text, Path::new(path))?;
    // An empty file may have been cut short. If it counted as no objects, they would be pruned.
    if documents.is_empty() {
        return Err(Error::file(path, "it holds no object"));
    }
    Ok(documents)
}

pub fn protocol(fields: &Fields) -> &'static str {
    fields
        .choice("protocol", &["TCP", "UDP", "SCTP"])
        .unwrap_or("TCP")
}

/// The Deployment that `kubectl run` once made, from the keys `image`, `replicas` and `protocol`.
pub fn deployment(name: &str, fields: &Fields, port: Option<u64>) -> Json {
    let mut container = json!({"name": name, "image": fields.required_text("image").trim()});
    if let Some(port) = port {
        container["ports"] = json!([{"containerPort": port, "protocol": protocol(fields)}]);
    }
    let labels = json!({"run": name});
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    // Without a count, the server starts one pod, and an autoscaler or `kube::scale` decides from
    // then on.
    if let Some(count) = fields.count("replicas") {
        deployment["spec"]["replicas"] = count.into();
    }
    deployment
}

/// A Service for a workload's pods.
pub fn service(name: &str, workload: &Json, ports: Json) -> Json {
    let labels = pod_labels(workload);
    let mut service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "spec": {"selector": labels, "ports": ports},
    });
    let namespace = &workload["metadata"]["namespace"];
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    merge_patch(&mut service, &json!({"metadata": metadata}));
    service
}

/// Applies the merge patch under `key`, which is given as a map or as JSON text.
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
            // The patch may not change the kind. Old patches name an apiVersion, because kubectl
            // demanded that of the kind that it made then.
            changes.retain(|name, _| name != "apiVersion" && name != "kind");
            merge_patch(object, &changes.into());
            fields.check(key, object::unpack(object));
        }
        Some(_) => fields.problem(key, "should be a JSON object"),
        None => {}
    }
}
