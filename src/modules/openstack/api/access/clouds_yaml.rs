//! Reads a cloud's entry from `clouds.yaml`, and from the two files that go with it.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::profiles;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, deep_merge};
use crate::base::{files, yaml};
use crate::modules::openstack::api::options::{Options, SECRETS, bad_credentials, normalize};

/// The options of the named cloud, or of the only cloud. `None` if no cloud is named and the files
/// have none. `environment` holds the `OS_*` variables, which may name the files. `region` is the
/// region that the user has chosen elsewhere.
pub fn find(
    name: Option<&str>,
    region: Option<&Value>,
    environment: &Map,
    stopping: &CancellationToken,
) -> Result<Option<Options>> {
    let main_file = locate("clouds", environment.get("client_config_file"));
    let mut clouds = read(main_file.as_deref(), "clouds")?;
    let secure_file = locate("secure", environment.get("client_secure_file"));
    deep_merge(&mut clouds, &read(secure_file.as_deref(), "clouds")?);

    let file = match main_file {
        Some(path) => path.display().to_string(),
        None => "clouds.yaml, which was not found".to_owned(),
    };
    let name = match (name, clouds.keys().next()) {
        (Some(name), _) => name,
        (None, None) => return Ok(None),
        (None, Some(only)) if clouds.len() == 1 => only,
        (None, Some(_)) => {
            let why = format!("{file} has the clouds {}", list(clouds.keys()));
            return Err(bad_credentials(why).hint("name one in openstack::cloud or OS_CLOUD"));
        }
    };
    let Some(entry) = clouds.get(name) else {
        let why = format!("no cloud is named '{name}' in {file}");
        return Err(bad_credentials(why).suggest(name, clouds.keys()));
    };

    let mut options = Options {
        values: normalize(entry.to_map()),
        origin: format!("the cloud '{name}' of {file}"),
        cloud: Some(name.to_owned()),
    };
    // `cloud` is an older word for `profile`.
    if let Some(profile) = options.get("profile").or(options.get("cloud")) {
        let public_file = locate("clouds-public", None);
        let site_profiles = read(public_file.as_deref(), "public-clouds")?;
        let mut values = profiles::find(&profile, &site_profiles, &options, stopping)?;
        if options.has("region_name") || options.has("regions") {
            values.shift_remove("region_name");
        }
        values.extend(options.values);
        options.values = values;
    }
    choose_region(&mut options.values, region);
    Ok(Some(options))
}

/// Settles on the `chosen` region, or else on the entry's first. It applies that region's own
/// `values`, and fills in each `{region_name}`.
fn choose_region(values: &mut Map, chosen: Option<&Value>) {
    let regions = values.shift_remove("regions").unwrap_or_default();
    let name_of = |region: &Value| region.get("name").present().unwrap_or(region).to_string();
    let named = values.get("region_name").and_then(|it| it.items().first());
    let Some(first) = chosen.or(named).or(regions.items().first()) else {
        return;
    };
    // Old files list several regions with commas between them.
    let names = name_of(first);
    let name = names.split(',').next().unwrap_or_default().trim();
    if let Some(region) = regions.items().iter().find(|it| name_of(it) == name) {
        values.extend(normalize(region.get("values").to_map()));
    }
    values.insert("region_name".into(), name.into());
    for (key, value) in values {
        if let Value::String(text) = value
            && !SECRETS.contains(&key.as_str())
        {
            *text = text.replace("{region_name}", name);
        }
    }
}

/// The file that a variable names, or else the first with this stem in the default folders. A named
/// file is returned even if it is missing, since another cloud's must not be taken in its place.
fn locate(stem: &str, named: Option<&Value>) -> Option<PathBuf> {
    if let Some(file) = named {
        return Some(files::expand(file.to_string(), &files::here()));
    }
    let mut folders = vec![files::here()];
    let user_folder = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
    folders.extend(user_folder.map(|folder| Path::new(&folder).join("openstack")));
    folders.push(files::home().join(".config/openstack"));
    folders.extend(["/etc/xdg/openstack".into(), "/etc/openstack".into()]);
    for folder in folders {
        for extension in ["yaml", "yml", "json"] {
            let file = folder.join(format!("{stem}.{extension}"));
            if file.is_file() {
                return Some(file);
            }
        }
    }
    None
}

/// The map under one key of a file. It is empty if there is no file, or the file is empty.
fn read(file: Option<&Path>, key: &str) -> Result<Map> {
    let Some(file) = file else {
        return Ok(Map::new());
    };
    let document = yaml::read(file).map_err(without_excerpts)?;
    match document.get(key) {
        Value::Map(clouds) => Ok(clouds.clone()),
        _ if document.is_null() => Ok(Map::new()),
        _ => Err(Error::file(
            file,
            format!("it should hold a map named '{key}'"),
        )),
    }
}

/// Drops the line that a syntax error quotes, because it may hold a password.
fn without_excerpts(mut error: Error) -> Error {
    for place in &mut error.places {
        place.excerpt.clear();
    }
    error
}
