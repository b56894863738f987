//! The project's hierarchy, for the Puppet that compiles a manifest.

use super::Hiera;
use super::config::{Backend, Level, Paths};
use crate::base::error::Result;
use crate::base::value::{Map, Value, With, map};
use crate::base::yaml;

impl Hiera {
    /// A `hiera.yaml` that may stand in any folder. `function` is the backend for the values of `--set`,
    /// which come first, and for the levels whose values may be encrypted.
    pub fn config_for_puppet(&self, function: &str) -> Result<Value> {
        let written = self
            .file
            .as_deref()
            .map(yaml::read)
            .transpose()?
            .unwrap_or_default();
        let mut levels = vec![map! { "name" => "keelbolt --set", "lookup_key" => function }];
        for (position, level) in self.config.hierarchy.iter().enumerate() {
            let backend = match &level.backend {
                Backend::Yaml => map! { "data_hash" => "yaml_data" }.with(paths_of(level)),
                Backend::Json => map! { "data_hash" => "json_data" }.with(paths_of(level)),
                Backend::Eyaml => map! { "lookup_key" => function }.with(paths_of(level)),
                // Puppet can run a module's own backend, so that level stays as it is written.
                Backend::Unsupported(_) => written
                    .get("hierarchy")
                    .items()
                    .get(position)
                    .map(Value::to_map)
                    .unwrap_or_default(),
            };
            levels.push(backend.with(map! {
                "name" => &level.name,
                "datadir" => level.base.join(&level.datadir).path(),
                "options" => level.options.clone(),
            }));
        }
        let mut defaults = written.get("defaults").to_map();
        defaults.shift_remove("options");
        Ok(map! { "version" => 5, "defaults" => defaults, "hierarchy" => levels }.into())
    }
}

fn paths_of(level: &Level) -> Map {
    match &level.paths {
        Paths::Listed(paths) => map! { "paths" => paths.clone() },
        Paths::Globs(globs) => map! { "globs" => globs.clone() },
        Paths::Mapped {
            list,
            variable,
            template,
        } => map! { "mapped_paths" => vec![list, variable, template] },
    }
}
