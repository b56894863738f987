//! What tells one object from another.

use std::fmt;

use crate::base::error::Error;
use crate::modules::workloads::json::{Json, string};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id {
    group: String,
    pub kind: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn of(object: &Json) -> Id {
        let group = match string(&object["apiVersion"]).split_once('/') {
            Some((group, _)) => group,
            None => "",
        };
        Id {
            group: group.to_owned(),
            kind: string(&object["kind"]).to_owned(),
            namespace: string(&object["metadata"]["namespace"]).to_owned(),
            name: string(&object["metadata"]["name"]).to_owned(),
        }
    }

    /// Whether this object of the server's is the one that a manifest means.
    pub fn matches(&self, manifest: &Id) -> bool {
        self.group == manifest.group
            && self.kind == manifest.kind
            && self.name == manifest.name
            && (self.namespace.is_empty() || self.namespace == manifest.namespace)
    }

    /// Whether the kind is one of Kubernetes' own, and not a custom one.
    pub fn is_built_in(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }

    /// Whether the object is of one of these built-in kinds. A custom kind of the same name does
    /// not count.
    pub fn is(&self, kinds: &[&str]) -> bool {
        kinds.contains(&self.kind.as_str()) && self.is_built_in()
    }

    /// The arguments that name the object to kubectl, after a verb.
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

    /// The error for an object that cannot be used because it is being deleted.
    pub fn terminating_error(&self) -> Error {
        Error::new("kube/terminating", format!("{self} is being deleted"))
            .hint("try again when it has gone")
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
