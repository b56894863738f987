//! A hierarchy worked out for one node: its levels, and the data in their files.

use std::sync::Arc;

use super::config::{BACKEND_ADVICE, Backend, Level, Paths};
use super::data::{DataFile, KeySource};
use super::scope::Scope;
use super::{Hiera, locate};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::files;
use crate::base::value::Map;
use crate::engine::project::Location;

#[derive(Default)]
pub struct Layer {
    /// Each level's files.
    pub levels: Vec<Vec<Source>>,
}

#[derive(Default)]
pub struct Source {
    pub level: String,
    /// The file's name, as short as it can be shown.
    pub name: String,
    /// Nothing if the file does not exist.
    pub data: Option<Arc<DataFile>>,
    /// Set where `ENC[...]` values are decrypted.
    pub key: Option<KeySource>,
    /// The variables that its level names, and that have no value.
    pub undefined: Vec<String>,
    /// Why it cannot be read, if its backend is not one of ours.
    pub refusal: Option<Error>,
}

impl Layer {
    pub fn resolve(hiera: &Hiera, levels: &[Level], scope: &Scope) -> Result<Layer> {
        let mut layer = Layer::default();
        for level in levels {
            let sources = match &level.backend {
                Backend::Unsupported(name) => unsupported_sources(level, name, scope)?,
                _ => read_sources(hiera, level, scope)?,
            };
            layer.levels.push(sources);
        }
        Ok(layer)
    }

    pub fn of_overrides(values: &Map) -> Layer {
        if values.is_empty() {
            return Layer::default();
        }
        let data = DataFile {
            values: values.clone(),
            ..DataFile::default()
        };
        let source = Source {
            level: "command line".into(),
            name: "--set".into(),
            data: Some(Arc::new(data)),
            ..Source::default()
        };
        Layer {
            levels: vec![vec![source]],
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.levels
            .iter()
            .flatten()
            .filter_map(|source| source.data.as_ref())
            .flat_map(|data| data.values.keys())
    }
}

/// A source that fails every lookup, for a level with an unsupported backend. A level of files
/// gets one only for the nodes that have a file there.
fn unsupported_sources(level: &Level, backend: &str, scope: &Scope) -> Result<Vec<Source>> {
    let names_files = !matches!(&level.paths, Paths::Listed(paths) if paths.is_empty());
    if names_files && !locate::files(level, scope)?.iter().any(Location::exists) {
        return Ok(Vec::new());
    }
    let why = format!(
        "hiera.yaml: level '{}': the backend '{backend}' is not supported",
        level.name
    );
    let refusal = Error::new(UNSUPPORTED, why).hint(BACKEND_ADVICE);
    Ok(vec![Source {
        refusal: Some(refusal),
        ..Source::default()
    }])
}

/// Reads each file that a level names for this node.
fn read_sources(hiera: &Hiera, level: &Level, scope: &Scope) -> Result<Vec<Source>> {
    let undefined = locate::undefined(level, scope);
    let key = match level.backend {
        Backend::Eyaml => Some(key_source(hiera, level, scope)?),
        _ => None,
    };
    let locations = locate::files(level, scope)
        .map_err(|error| error.within(format!("level '{}'", level.name)))?;
    if locations.is_empty() && !undefined.is_empty() {
        return Ok(vec![Source {
            level: level.name.clone(),
            name: "-".into(),
            undefined,
            ..Source::default()
        }]);
    }
    let mut sources = Vec::new();
    for location in locations {
        let data = hiera.store.file(&location, &level.backend)?;
        if data.is_some() && key.is_none() && !level.options.is_empty() {
            let why = "yaml_data and json_data take no options, not even from 'defaults'";
            return Err(Error::call(format!(
                "hiera.yaml: level '{}': {why}",
                level.name
            )));
        }
        sources.push(Source {
            level: level.name.clone(),
            name: hiera.project.shorten(&location),
            data,
            key: key.clone(),
            undefined: undefined.clone(),
            refusal: None,
        });
    }
    Ok(sources)
}

/// Where a level's private key is. A relative path starts at the project. Hiera wants both keys
/// named, though only the private one is read here.
fn key_source(hiera: &Hiera, level: &Level, scope: &Scope) -> Result<KeySource> {
    let option = |name: &str| match level.options.get(name).and_then(|value| value.as_str()) {
        Some(template) => locate::fill(template, scope, str::to_owned),
        None => Ok(None),
    };
    let public_file = option("pkcs7_public_key")?;
    let public_variable = option("pkcs7_public_key_env_var")?;
    let private_variable = option("pkcs7_private_key_env_var")?;
    let private_file = option("pkcs7_private_key")?;
    let source = match (private_variable, private_file) {
        (Some(variable), _) => KeySource::Variable(variable),
        (None, Some(path)) => KeySource::File(files::expand(path, &hiera.project.root)),
        (None, None) => return Ok(KeySource::Unnamed("pkcs7_private_key")),
    };
    if public_file.is_none() && public_variable.is_none() {
        return Ok(KeySource::Unnamed("pkcs7_public_key"));
    }
    Ok(source)
}
