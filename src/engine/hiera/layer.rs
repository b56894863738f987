//! A hierarchy worked out for one node: its levels, and the data in their files.

use std::sync::Arc;

use super::config::{BACKEND_ADVICE, Backend, Level, Paths};
use super::data::{DataFile, KeySource};
use super::scope::Scope;
use super::{Hiera, locate};
use crate::base::error::{Error, Result, UNSUPPORTED};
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
        let sources = |level: &Level| -> Result<Vec<Source>> {
            if let Backend::Unsupported(name) = &level.backend {
                let why = format!(
                    "hiera.yaml: level '{}': the backend '{name}' is not supported",
                    level.name
                );
                let refusal = Some(Error::new(UNSUPPORTED, why).hint(BACKEND_ADVICE));
                // A level of files answers only for the nodes that have one.
                let has_no_paths = matches!(&level.paths, Paths::Listed(paths) if paths.is_empty());
                let is_used =
                    has_no_paths || locate::files(level, scope)?.iter().any(Location::exists);
                return Ok(Vec::from_iter(is_used.then(|| Source {
                    refusal,
                    ..Source::default()
                })));
            }
            let undefined = locate::undefined(level, scope);
            let key = (level.backend == Backend::Eyaml)
                .then(|| key_source(hiera, level, scope))
                .transpose()?;
            let source = |location: Location| {
                let name = hiera.project.shorten(&location);
                let data = hiera.store.file(&location, &level.backend)?;
                if data.is_some() && key.is_none() && !level.options.is_empty() {
                    let why = "yaml_data and json_data take no options, not even from 'defaults'";
                    return Err(Error::call(format!(
                        "hiera.yaml: level '{}': {why}",
                        level.name
                    )));
                }
                Ok(Source {
                    level: level.name.clone(),
                    name,
                    data,
                    key: key.clone(),
                    undefined: undefined.clone(),
                    refusal: None,
                })
            };
            let files = locate::files(level, scope)
                .map_err(|error| error.within(format!("level '{}'", level.name)))?;
            if files.is_empty() && !undefined.is_empty() {
                return Ok(vec![Source {
                    level: level.name.clone(),
                    name: "-".into(),
                    undefined,
                    ..Source::default()
                }]);
            }
            files.into_iter().map(source).collect()
        };
        Ok(Layer {
            levels: levels.iter().map(sources).collect::<Result<_>>()?,
        })
    }

    pub fn of_overrides(values: &Map) -> Layer {
        let data = Some(Arc::new(DataFile {
            values: values.clone(),
            ..DataFile::default()
        }));
        let source = Source {
            level: "command line".into(),
            name: "--set".into(),
            data,
            ..Source::default()
        };
        Layer {
            levels: if values.is_empty() {
                Vec::new()
            } else {
                vec![vec![source]]
            },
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

/// Hiera wants both keys named, though only the private one is read here. Its path starts at the project.
fn key_source(hiera: &Hiera, level: &Level, scope: &Scope) -> Result<KeySource> {
    let option = |name: &str| {
        let template = level.options.get(name).and_then(|value| value.as_str());
        template
            .map(|template| locate::fill(template, scope, str::to_owned))
            .transpose()
            .map(Option::flatten)
    };
    let public = option("pkcs7_public_key")?.or(option("pkcs7_public_key_env_var")?);
    Ok(
        match (
            option("pkcs7_private_key_env_var")?,
            option("pkcs7_private_key")?,
            public,
        ) {
            (None, None, _) => KeySource::Unnamed("pkcs7_private_key"),
            (_, _, None) => KeySource::Unnamed("pkcs7_public_key"),
            (Some(variable), ..) => KeySource::Variable(variable),
            (_, Some(path), _) => {
                KeySource::File(crate::base::files::expand(path, &hiera.project.root))
            }
        },
    )
}
