//! Finds the object that a plan's parameters name.

use crate::base::error::{Error, Result};
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::names;

/// Reads a required parameter that holds one kind or one name.
pub fn required_word(options: &Fields, key: &str) -> String {
    options.required(key, options.valid(key, names::word_problem))
}

/// Reads an object of the plan's namespace. `resource` is its kind.
pub fn find_object(cluster: &Cluster, resource: &str, name: &str) -> Result<Json> {
    let namespace = cluster.namespace()?;
    let words = [
        format!("--namespace={namespace}"),
        format!("{resource}/{name}"),
    ];
    let Some(object) = cluster.get(words)?.pop() else {
        let message = format!("there is no {resource} '{name}' in the namespace {namespace}");
        return Err(Error::new("kube/not-found", message));
    };
    Ok(object)
}
