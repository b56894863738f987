//! The labels and annotations that mark an object as a project's.

use serde_json::json;

use crate::modules::workloads::json::{Json, items, merge_patch, string};

const PROJECT: &str = "keelbolt/project";

const MODULE: &str = "keelbolt/module";

/// This and `DEPENDS_ON` are annotations. Controllers copy an object's labels to the objects that
/// they make from it, but not both its labels and its annotations.
const WORKLOAD: &str = "keelbolt/workload";

const DEPENDS_ON: &str = "keelbolt/depends-on";

/// The module of the objects that `kube::run`, `expose` and `create` make. No deploy prunes them.
pub const BY_HAND: &str = "by-hand";

#[derive(Clone, PartialEq)]
pub struct Owner {
    pub project: String,
    pub module: String,
}

impl Owner {
    pub fn of(object: &Json) -> Option<Owner> {
        let labels = &object["metadata"]["labels"];
        Some(Owner {
            project: labels[PROJECT].as_str()?.to_owned(),
            module: labels[MODULE].as_str()?.to_owned(),
        })
    }

    /// kubectl's flag that selects this owner's objects.
    pub fn selector(&self) -> String {
        format!(
            "--selector={PROJECT}={},{MODULE}={}",
            self.project, self.module
        )
    }

    /// Marks an object as a part of one of this owner's workloads.
    ///
    /// The mark lists what the workload depends on, so that a workload which has left the data is
    /// still removed before those.
    pub fn mark(&self, object: &mut Json, workload: &str, depends_on: &[String]) {
        let order = if depends_on.is_empty() {
            None
        } else {
            Some(json!(depends_on).to_string())
        };
        let metadata = json!({
            "labels": {PROJECT: self.project, MODULE: self.module},
            "annotations": {WORKLOAD: workload, DEPENDS_ON: order},
        });
        merge_patch(object, &json!({"metadata": metadata}));
    }
}

/// The workload that a marked object belongs to. An object that a controller made belongs to that
/// controller, and so to no workload.
pub fn workload(object: &Json) -> Option<&str> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    if owners.iter().any(|owner| owner["controller"] == true) {
        return None;
    }
    object["metadata"]["annotations"][WORKLOAD].as_str()
}

/// The workloads that the object's workload depended on when it was deployed.
pub fn depends_on(object: &Json) -> Vec<String> {
    serde_json::from_str(string(&object["metadata"]["annotations"][DEPENDS_ON])).unwrap_or_default()
}
