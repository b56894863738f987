//! Kubernetes objects: reading them from files, telling them apart, and marking them as a project's.

use std::fmt;
use std::path::Path;

use serde_json::json;

use super::Json;
use super::fields::{items, string};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::yaml;

const PROJECT: &str = "keelbolt/project";
const MODULE: &str = "keelbolt/module";
/// Annotations: controllers copy an object's labels to what they make of it, but not both.
const WORKLOAD: &str = "keelbolt/workload";
const DEPENDS_ON: &str = "keelbolt/depends-on";

/// The module of what `kube::run`, `expose` and `create` make. No deploy prunes it.
pub const BY_HAND: &str = "by-hand";

/// Secrets are unwrapped.
pub fn to_json(value: &Value) -> Result<Json> {
    value.decode().map_err(Error::invalid)
}

pub fn to_value(json: Json) -> Value {
    serde_json::from_value(json).unwrap_or_default()
}

/// RFC 7396: maps merge, null deletes, and anything else replaces. The crate `json-patch` would move a map's last
/// key into a deleted one's place, and a diff would show that as a change.
pub fn merge_patch(target: &mut Json, patch: &Json) {
    let Json::Object(changes) = patch else {
        return *target = patch.clone();
    };
    let mut members = target
        .as_object_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    for (key, change) in changes {
        match change {
            Json::Null => drop(members.shift_remove(key)),
            _ => merge_patch(members.entry(key).or_insert(Json::Null), change),
        }
    }
    *target = members.into();
}

/// The documents of a YAML or JSON text, less the empty ones.
pub fn documents(text: &str, origin: &Path) -> Result<Vec<Json>> {
    let parsed = yaml::parse_all(text, origin)?;
    parsed
        .iter()
        .filter(|document| !document.is_null())
        .map(to_json)
        .collect()
}

/// The objects that a document stands for: itself, or a List's items.
pub fn unpack(document: &Json) -> Result<Vec<Json>, String> {
    let is_list = string(&document["kind"]).ends_with("List") && document["items"].is_array();
    let objects = items(if is_list {
        &document["items"]
    } else {
        document
    });
    for pointer in ["/apiVersion", "/kind", "/metadata/name"] {
        if objects.iter().any(|object| {
            object
                .pointer(pointer)
                .is_none_or(|it| string(it).is_empty())
        }) {
            return Err(format!(
                "a Kubernetes object needs {}, as text",
                pointer[1..].replace('/', ".")
            ));
        }
    }
    Ok(objects.to_vec())
}

/// Puts an object that names no namespace into this one. kubectl ignores it for a kind that has none.
pub fn place(object: &mut Json, namespace: &str) {
    if string(&object["metadata"]["namespace"]).is_empty() {
        merge_patch(object, &json!({"metadata": {"namespace": namespace}}));
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id {
    group: String,
    pub kind: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn terminating(&self) -> Error {
        Error::new("kube/terminating", format!("{self} is being deleted"))
            .hint("try again when it has gone")
    }

    pub fn of(object: &Json) -> Id {
        let (metadata, version) = (&object["metadata"], string(&object["apiVersion"]));
        Id {
            group: version
                .split_once('/')
                .map_or("", |(group, _)| group)
                .to_owned(),
            kind: string(&object["kind"]).to_owned(),
            namespace: string(&metadata["namespace"]).to_owned(),
            name: string(&metadata["name"]).to_owned(),
        }
    }

    /// Whether this object of the server's is the one that a manifest means.
    pub fn answers(&self, manifest: &Id) -> bool {
        (&self.group, &self.kind, &self.name) == (&manifest.group, &manifest.kind, &manifest.name)
            && (self.namespace.is_empty() || self.namespace == manifest.namespace)
    }

    /// Whether it is of this kind of Kubernetes' own, and no custom one of the same name.
    pub fn is(&self, kinds: &[&str]) -> bool {
        kinds.contains(&self.kind.as_str())
            && (!self.group.contains('.') || self.group.ends_with(".k8s.io"))
    }

    /// How kubectl is told of it, after a verb.
    pub fn words(&self) -> [String; 2] {
        let kind = if self.group.is_empty() {
            self.kind.clone()
        } else {
            format!("{}.{}", self.kind, self.group)
        };
        [
            format!("--namespace={}", self.namespace),
            format!("{}/{}", kind.to_lowercase(), self.name),
        ]
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// Enough of an object to get or delete it.
pub fn reference(object: &Json) -> Json {
    let Id {
        kind,
        namespace,
        name,
        ..
    } = Id::of(object);
    json!({"apiVersion": object["apiVersion"], "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}

pub fn namespace(name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

#[derive(Clone, PartialEq)]
pub struct Owner {
    pub project: String,
    pub module: String,
}

impl Owner {
    pub fn of(object: &Json) -> Option<Owner> {
        let label = |name: &str| {
            object["metadata"]["labels"][name]
                .as_str()
                .map(str::to_owned)
        };
        Some(Owner {
            project: label(PROJECT)?,
            module: label(MODULE)?,
        })
    }

    pub fn selector(&self) -> String {
        format!(
            "--selector={PROJECT}={},{MODULE}={}",
            self.project, self.module
        )
    }

    /// The order is noted too, so that a workload which has left the data still goes before what it needed.
    pub fn mark(&self, object: &mut Json, workload: &str, depends_on: &[String]) {
        let order = (!depends_on.is_empty()).then(|| json!(depends_on).to_string());
        let labels = json!({PROJECT: self.project, MODULE: self.module});
        merge_patch(
            object,
            &json!({"metadata": {"labels": labels, "annotations": {WORKLOAD: workload, DEPENDS_ON: order}}}),
        );
    }
}

/// The workload that a marked object belongs to. What a controller made belongs to that controller.
pub fn workload(object: &Json) -> Option<&str> {
    let is_derived = items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|owner| owner["controller"] == true);
    object["metadata"]["annotations"][WORKLOAD]
        .as_str()
        .filter(|_| !is_derived)
}

pub fn is_terminating(object: &Json) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn depends_on(object: &Json) -> Vec<String> {
    serde_json::from_str(string(&object["metadata"]["annotations"][DEPENDS_ON])).unwrap_or_default()
}

/// The labels that select a workload's pods.
pub fn pod_labels(object: &Json) -> &Json {
    let selector = &object["spec"]["selector"];
    match selector.get("matchLabels") {
        _ if Id::of(object).is(&["Pod"]) => &object["metadata"]["labels"],
        Some(labels) => labels,
        None if selector.get("matchExpressions").is_some() => &Json::Null,
        None => selector,
    }
}

pub fn pod_spec(object: &Json) -> &Json {
    object
        .pointer("/spec/template/spec")
        .unwrap_or(&object["spec"])
}
