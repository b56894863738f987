//! Reads a cloud's entry from `clouds.yaml`, and from the two files that go with it.

use std::path::{Path, PathBuf};

use super::options::{Options, bad_credentials, normalize};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, deep_merge};
use crate::base::{files, yaml};

/// The options of the named cloud, or of the only cloud. `None` if no cloud is named and the files
/// have none. `environment` holds the `OS_*` variables, which may name the files.
pub fn find(name: Option<&str>, environment: &Map) -> Result<Option<Options>> {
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

    let mut values = Map::new();
    if let Some(profile) = entry.get("profile").as_str() {
        let public_file = locate("clouds-public", None);
        if let Some(defaults) = read(public_file.as_deref(), "public-clouds")?.get(profile) {
            values = normalize(defaults.to_map());
        }
    }
    values.extend(normalize(entry.to_map()));
    Ok(Some(Options {
        values,
        origin: format!("the cloud '{name}' of {file}"),
    }))
}

/// The file that a variable names, or else the first with this stem in the default folders. A named
/// file is returned even if it is missing, since another cloud's must not be taken in its place.
fn locate(stem: &str, named: Option<&Value>) -> Option<PathBuf> {
    if let Some(file) = named {
        return Some(files::expand(file.to_string(), &files::here()));
    }
    let folders = [
        files::here(),
        files::home().join(".config/openstack"),
        "/etc/openstack".into(),
    ];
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
