//! The tags that take the place of a state file. Each is written `keelbolt-KEY=VALUE`.

use std::fmt::Display;

use crate::base::value::Value;

const PREFIX: &str = "keelbolt-";

/// On every resource: the name of the cluster that owns it.
pub const CLUSTER: &str = "cluster";
/// On every resource: which part of the cluster it is, such as `worker-2` or `public`.
pub const PART: &str = "part";
/// On every resource: the id of the keelbolt project that owns it.
pub const OWNER: &str = "owner";
/// On a server: its port's fixed address and MAC address, in case somebody deletes the port.
pub const ADDRESS: &str = "address";
pub const MAC: &str = "mac";
/// On a server: it is in the Kubernetes cluster.
pub const BUILT: &str = "built";
/// On the security group: when the cluster was last scaled, as [`now`] gives it.
pub const SCALED: &str = "scaled";

pub fn tag(key: &str, value: impl Display) -> String {
    format!("{PREFIX}{key}={value}")
}

/// The value of one of a resource's tags.
///
/// Neutron takes tags only once a resource exists. So that a crash in between loses nothing, the
/// resource is created with [`CLUSTER`], [`PART`] and [`OWNER`] as its description, which is read
/// here too.
pub fn read<'a>(body: &'a Value, key: &str) -> Option<&'a str> {
    let tags = body.get("tags").items();
    let mut tags: Vec<&str> = tags.iter().filter_map(Value::as_str).collect();
    if let Some(description) = body.get("description").as_str()
        && description.starts_with(PREFIX)
    {
        tags.extend(description.split(' '));
    }
    let start = tag(key, "");
    tags.into_iter().find_map(|tag| tag.strip_prefix(&start))
}

/// A resource's tags with the `wanted` ones among them, each in place of any that has its key.
/// `None` if the resource has them all already.
pub fn merged(body: &Value, wanted: &[String]) -> Option<Vec<String>> {
    let mut tags = body.get("tags").texts();
    if wanted.iter().all(|tag| tags.contains(tag)) {
        return None;
    }
    tags.retain(|old| wanted.iter().all(|new| key_of(new) != key_of(old)));
    tags.extend_from_slice(wanted);
    Some(tags)
}

fn key_of(tag: &str) -> Option<&str> {
    tag.split_once('=').map(|(key, _)| key)
}

/// The seconds since 1970.
pub fn now() -> usize {
    let seconds = time::OffsetDateTime::now_utc().unix_timestamp();
    seconds.try_into().unwrap_or(0)
}
