//! Imports a blueprint's nodes. Each file knows one family of node types.

mod dcae;
mod hosts;
mod kube;
pub mod openstack;

use super::import::{Import, NO_COUNTERPART};
use super::source::Node;
use crate::base::value::{Map, Value, map};

pub fn import(import: &mut Import) {
    for node in import.blueprint.nodes.values() {
        if let Some(node_type) = dcae::type_of(node) {
            dcae::import(import, node, node_type);
        } else if kube::is_workload(node) {
            kube::import(import, node);
        } else if hosts::is_master(node) || hosts::is_worker(node) {
            hosts::import(import, node);
        } else if !openstack::is_part(node) && !openstack::is_cloud_config(import, node) {
            let why = "keelbolt has no counterpart of this type";
            import.leave_out(format!("{} ({})", node.name, node.types[0]), why);
            continue;
        }
        for extra in &node.extras {
            import.leave_out_of(node, extra, NO_COUNTERPART);
        }
    }
    // OpenStack's nodes are imported together, as they describe one cluster.
    openstack::import(import);
}

/// Adds a node's entry to one of the collections.
fn add_entry(import: &mut Import, collection: &str, node: &Node, entry: Map) {
    let converted = import.convert(&map! { &node.name => entry }.into());
    let known = import.data.entry(collection.to_owned());
    if let Value::Map(members) = known.or_insert(Map::new().into()) {
        members.extend(converted.to_map());
    }
}
