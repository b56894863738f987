//! Kubernetes objects as JSON. Nothing in this folder asks a cluster.

pub mod diff;
mod id;
mod owner;
pub mod secrets;
pub mod status;

use std::path::Path;

use serde_json::json;

use super::json::{Json, items, merge_patch, string, to_json};
use crate::base::error::Result;
use crate::base::yaml;

pub use id::Id;
pub use owner::{BY_HAND, Owner, depends_on, workload};

/// The name under which the server records the fields that keelbolt has applied.
pub const FIELD_MANAGER: &str = "keelbolt";

/// The kinds that have a number of replicas.
pub const SCALABLE: [&str; 4] = [
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
];

/// The kinds whose deletion deletes other objects too: all that are in a Namespace, or all of a
/// CRD's kind.
pub const PARENT_KINDS: [&str; 2] = ["Namespace", "CustomResourceDefinition"];

/// The documents of a YAML or JSON text, without the empty ones.
pub fn documents(text: &str, origin: &Path) -> Result<Vec<Json>> {
    let parsed = yaml::parse_all(text, origin)?;
    parsed
        .iter()
        .filter(|document| !document.is_null())
        .map(to_json)
        .collect()
}

/// The objects that a document stands for: the document itself, or a List's items.
pub fn unpack(document: &Json) -> Result<Vec<Json>, String> {
    let is_list = string(&document["kind"]).ends_with("List") && document["items"].is_array();
    let objects = if is_list {
        items(&document["items"])
    } else {
        items(document)
    };
    for pointer in ["/apiVersion", "/kind", "/metadata/name"] {
        let lacks_field = |object: &Json| {
            let value = object.pointer(pointer);
            value.is_none_or(|value| string(value).is_empty())
        };
        if objects.iter().any(lacks_field) {
            let field = pointer[1..].replace('/', ".");
            return Err(format!("a Kubernetes object needs {field}, as text"));
        }
    }
    Ok(objects.to_vec())
}

/// The objects of all the documents.
pub fn unpack_all(documents: &[Json]) -> Result<Vec<Json>, String> {
    let mut objects = Vec::new();
    for document in documents {
        objects.extend(unpack(document)?);
    }
    Ok(objects)
}

/// Puts an object that names no namespace into this one. kubectl ignores the namespace for a kind
/// that has none.
pub fn place(object: &mut Json, namespace: &str) {
    if string(&object["metadata"]["namespace"]).is_empty() {
        merge_patch(object, &json!({"metadata": {"namespace": namespace}}));
    }
}

/// Enough of an object to get or delete it.
pub fn reference(object: &Json) -> Json {
    let id = Id::of(object);
    json!({
        "apiVersion": object["apiVersion"],
        "kind": id.kind,
        "metadata": {"name": id.name, "namespace": id.namespace},
    })
}

/// The manifest of a Namespace.
pub fn namespace(name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn is_terminating(object: &Json) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The labels that select a workload's pods.
pub fn pod_labels(object: &Json) -> &Json {
    if Id::of(object).is(&["Pod"]) {
        return &object["metadata"]["labels"];
    }
    let selector = &object["spec"]["selector"];
    if let Some(labels) = selector.get("matchLabels") {
        return labels;
    }
    if selector.get("matchExpressions").is_some() {
        return &Json::Null;
    }
    selector
}

/// The spec of a workload's pod template, or of a Pod itself.
pub fn pod_spec(object: &Json) -> &Json {
    object
        .pointer("/spec/template/spec")
        .unwrap_or(&object["spec"])
}

pub fn node_ports(service: &Json) -> Vec<u64> {
    items(&service["spec"]["ports"])
        .iter()
        .filter_map(|port| port["nodePort"].as_u64())
        .collect()
}

/// Names an object, and what else its deletion deletes.
pub fn describe_deletion(object: &Json) -> String {
    let id = Id::of(object);
    let defines_kind = !items(&object["spec"]["versions"]).is_empty();
    if id.is(&["Namespace"]) {
        format!("{id}, with all that is in it")
    } else if defines_kind {
        format!("{id}, with every object of that kind")
    } else {
        id.to_string()
    }
}
