//! Gathers a cloud's options from the `openstack::` keys, `clouds.yaml` and the environment.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::clouds_yaml;
use crate::base::error::Result;
use crate::base::files;
use crate::base::value::{Map, Value, map, secret};
use crate::modules::openstack::api::options::{Options, SECRETS, bad_credentials, normalize};
use crate::modules::openstack::settings::Settings;

/// The options that an entry of `clouds.yaml` often leaves to the environment.
const FROM_ENVIRONMENT: [&str; 3] = ["password", "application_credential_secret", "cacert"];

/// Options that the data can give, each with the other options that it displaces. Those say the
/// same thing in another way, and would win over the data's.
const DISPLACED: [(&str, &[&str]); 6] = [
    ("username", &["user_id"]),
    ("password", &["auth_type", "application_credential_secret"]),
    ("application_credential_secret", &["auth_type", "password"]),
    ("project_name", &["project_id", "tenant_id"]),
    ("user_domain_name", &["user_domain_id"]),
    ("project_domain_name", &["project_domain_id"]),
];

/// The data's options, laid over those from outside the data.
pub fn gather(
    settings: &Settings,
    project: &Path,
    stopping: &CancellationToken,
) -> Result<Options> {
    let own = from_settings(settings, project);
    let mut outside = from_outside(settings, &own, stopping)?;
    // Another cloud's password must not be sent to this cloud, unless the data names that entry.
    if settings.cloud.is_none() && are_different_clouds(&own, &outside.values) {
        outside.values.clear();
        outside.cloud = None;
    }
    for (name, displaced) in DISPLACED {
        if own.contains_key(name) {
            outside
                .values
                .retain(|key, _| !displaced.contains(&key.as_str()));
        }
    }

    let mut origins = Vec::new();
    if !own.is_empty() {
        origins.push("the openstack:: keys".to_owned());
    }
    if !outside.values.is_empty() {
        origins.push(outside.origin);
    }
    if origins.is_empty() {
        return Err(bad_credentials("no OpenStack credentials were found").hint(
            "write a clouds.yaml, load an openrc file, or set openstack::keystone_url and its \
             fellows: docs/openstack.md",
        ));
    }

    let mut values = outside.values;
    values.extend(own);
    for name in SECRETS {
        if let Some(value) = values.get(name) {
            secret::remember(&value.to_string());
        }
    }
    Ok(Options {
        values,
        origin: origins.join(" and "),
        cloud: outside.cloud,
    })
}

fn from_settings(settings: &Settings, project: &Path) -> Map {
    let cacert = settings.cacert.as_ref();
    let cacert = cacert.map(|file| files::expand(file, project));
    normalize(map! {
        "auth_url" => settings.keystone_url.clone(),
        "username" => settings.keystone_username.clone(),
        "password" => settings.keystone_password.clone(),
        "project_name" => settings.keystone_tenant_name.clone(),
        "user_domain_name" => settings.keystone_user_domain_name.clone(),
        "project_domain_name" => settings.keystone_project_domain_name.clone(),
        "application_credential_id" => settings.application_credential_id.clone(),
        "application_credential_secret" => settings.application_credential_secret.clone(),
        "region_name" => settings.region.clone(),
        "cacert" => cacert.as_deref(),
    })
}

fn from_environment() -> Map {
    let mut variables = Map::new();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str().and_then(|name| name.strip_prefix("OS_"))
            && let Some(value) = value.to_str()
        {
            variables.insert(name.to_owned(), value.into());
        }
    }
    normalize(variables)
}

/// The options of `clouds.yaml` if a cloud is named or nothing else gives Keystone's address, and
/// otherwise those of the environment.
fn from_outside(settings: &Settings, own: &Map, stopping: &CancellationToken) -> Result<Options> {
    let environment = from_environment();
    let named_by_environment = environment.get("cloud").map(Value::to_string);
    let cloud = settings.cloud.clone().or(named_by_environment);
    let has_url = environment.contains_key("auth_url") || own.contains_key("auth_url");
    // OS_REGION_NAME wins over the entry's region, since the user may just have listed that region.
    let region = own.get("region_name").or(environment.get("region_name"));
    if (cloud.is_some() || !has_url)
        && let Some(mut entry) =
            clouds_yaml::find(cloud.as_deref(), region, &environment, stopping)?
    {
        if !are_different_clouds(&entry.values, &environment) {
            for name in FROM_ENVIRONMENT {
                if let Some(value) = environment.get(name) {
                    entry.values.entry(name.into()).or_insert(value.clone());
                }
            }
        }
        return Ok(entry);
    }
    Ok(Options {
        values: environment,
        origin: "the OS_* variables".to_owned(),
        cloud: None,
    })
}

/// Whether both sets of options have an address for Keystone, and the two are on different hosts.
fn are_different_clouds(one: &Map, other: &Map) -> bool {
    match (keystone_host(one), keystone_host(other)) {
        (Some(one), Some(other)) => one != other,
        _ => false,
    }
}

fn keystone_host(options: &Map) -> Option<String> {
    let url = options.get("auth_url")?.as_str()?;
    Some(url.split('/').nth(2)?.to_lowercase())
}
