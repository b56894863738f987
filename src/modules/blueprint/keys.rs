//! The keys of the Hiera data that an import writes.

use crate::base::value::Value;

/// The keys whose members are workloads. An import adds members to them.
pub const COLLECTIONS: [&str; 5] = [
    "kube::microservices",
    "kube::attributes",
    "dcae::components",
    "dcae::topics",
    "dcae::feeds",
];

/// The inputs and secrets that are settings of the `openstack` module under their own names.
pub const OPENSTACK_SETTINGS: [&str; 20] = [
    "image",
    "flavor",
    "agent_user",
    "helm_version",
    "labels",
    "keystone_username",
    "keystone_password",
    "keystone_tenant_name",
    "keystone_url",
    "region",
    "agent_key_private",
    "agent_key_public",
    "centos_core_image",
    "large_image_flavor",
    "router_name",
    "external_network_name",
    "public_network_name",
    "private_network_name",
    "public_subnet_name",
    "private_subnet_name",
];

/// Turns a name into text that can be a key.
pub fn key_word(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "_")
}

/// A key and the path below it, as `lookup` takes them.
pub fn dotted(key: &str, path: &[Value]) -> String {
    let mut segments = vec![quoted_if_needed(key)];
    for step in path {
        match step.as_int() {
            Some(position) => segments.push(position.to_string()),
            None => segments.push(quoted_if_needed(&step.to_string())),
        }
    }
    segments.join(".")
}

/// Quotes a segment that `lookup` would take for a path or a position.
fn quoted_if_needed(segment: &str) -> String {
    if segment.contains('.') || segment.parse::<i64>().is_ok() {
        format!("\"{segment}\"")
    } else {
        segment.to_owned()
    }
}

/// The interpolation that stands for the whole value of a key. `key` is as `dotted` returns it.
pub fn alias(key: &str) -> Value {
    format!("%{{alias('{key}')}}").into()
}
