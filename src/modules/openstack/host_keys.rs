//! The servers' SSH host keys, whose public halves are in the servers' metadata.
//!
//! A server's first key is in its user data, which any program on the server can fetch for as long
//! as the server lives. So the server makes another key at the first login. That key is announced,
//! then installed, and then confirmed. Wherever a run is cut short, the key that the server shows
//! is trusted.

use russh::keys::PublicKey;

use super::api::{Cloud, Service};
use super::errors;
use super::parallel::in_parallel;
use super::resources::{Resource, Resources};
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};

pub const HOST_KEY: &str = "keelbolt-host-key";
/// The key that the server is about to show. Empty once it is confirmed.
const NEXT_KEY: &str = "keelbolt-next-host-key";
/// Present once the first key is no longer trusted.
const REPLACED: &str = "keelbolt-host-key-replaced";

/// The keys as the SSH option `host-key` takes them. Null if the metadata has none.
pub fn trusted(server: &Resource) -> Value {
    let metadata = server.body.get("metadata");
    let mut keys = Vec::new();
    for name in [HOST_KEY, NEXT_KEY] {
        keys.extend(metadata.get(name).as_str().filter(|key| !key.is_empty()));
    }
    if keys.is_empty() {
        Value::Null
    } else {
        keys.join("\n").into()
    }
}

pub fn has_first_key(server: &Resource) -> bool {
    server.body.get("metadata").get(REPLACED).is_null()
}

/// The metadata with which a key is trusted beside the first.
pub fn announcement(key: String) -> Map {
    map! { NEXT_KEY => key }
}

/// The metadata with which only this key is trusted.
pub fn confirmation(key: String) -> Map {
    map! { HOST_KEY => key, NEXT_KEY => "", REPLACED => "true" }
}

/// Adds to the metadata of some hosts. `keys` has their new keys, by their names.
pub fn record(
    cloud: &Cloud,
    settings: &Settings,
    keys: &Map,
    metadata_for: fn(String) -> Map,
) -> Result<()> {
    let resources = Resources::list_for_hosts(cloud, settings)?;
    let hosts = resources.hosts();
    let mut updates = Vec::new();
    for (name, key) in keys {
        let Some(host) = hosts
            .iter()
            .find(|host| host.slot.name(&settings.cluster_name) == *name)
        else {
            let why = format!("the cluster has no server named '{name}'");
            return Err(Error::new(errors::NOT_FOUND, why));
        };
        let key = without_comment(key).ok_or_else(|| {
            Error::call(format!("the new host key of {name} is not a public key"))
        })?;
        updates.push((host.server, metadata_for(key)));
    }
    in_parallel(&updates, |(server, metadata)| {
        let path = format!("{}/metadata", server.path());
        // The request only sets keys, so it can simply be repeated.
        let outcome = cloud.post(
            Service::Compute,
            &path,
            "metadata",
            metadata.clone(),
            || Ok(None),
        );
        outcome.map_err(|error| error.within(format!("cannot record the host key of {server}")))
    })?;
    Ok(())
}

fn without_comment(line: &Value) -> Option<String> {
    let key = PublicKey::from_openssh(line.as_str()?.trim()).ok()?;
    PublicKey::from(key.key_data().clone()).to_openssh().ok()
}
