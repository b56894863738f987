//! Hiera 5: per-host settings, merged from a hierarchy of data files.
//!
//! The layers, highest first: `--set`, the project, the key's module, and the bundled defaults.

mod answer;
mod config;
mod data;
mod globs;
mod interpolate;
mod key;
mod layer;
mod locate;
mod merge;
mod options;
mod puppet;
mod scope;
mod view;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use answer::{Answer, Outcome, Step};
use config::{Backend, Config, Paths};
pub use data::{DataFile, SEALED};
pub use merge::Strategy;
pub use scope::{NEEDS_FACTS, Scope};
pub use view::View;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::pki::pkcs7;
use crate::base::value::Map;
use crate::engine::project::{Location, Project};

pub struct Hiera {
    project: Arc<Project>,
    /// The `hiera.yaml`, if the project has one.
    file: Option<PathBuf>,
    config: Config,
    bundled: Config,
    /// Values from the command line.
    overrides: Map,
    modules: Mutex<HashMap<String, Option<Arc<Config>>>>,
    store: data::Store,
}

impl Hiera {
    /// `file` is the `hiera.yaml` that the command line named.
    pub fn load(project: Arc<Project>, file: Option<&Path>, overrides: Map) -> Result<Hiera> {
        let is_named = file.is_some() || !project.setting("hiera-config").is_null();
        let path = match file {
            Some(file) => file.to_owned(),
            None => project.path("hiera-config", "hiera.yaml"),
        };
        let file = (is_named || path.exists()).then_some(path);
        let config = match &file {
            Some(path) => Config::read(path, false)?,
            None => Config::standard(&project),
        };
        Ok(Hiera {
            project,
            file,
            config,
            bundled: Config::bundled(),
            overrides,
            modules: Mutex::default(),
            store: data::Store::default(),
        })
    }

    /// Has later lookups read the data files again, for a run that has edited them.
    pub fn reread(&self) {
        self.store.forget_files();
    }

    /// The data as one node sees it.
    pub fn node(&self, scope: Scope) -> View<'_> {
        View::new(self, &self.config.hierarchy, scope)
    }

    /// The data as plan code sees it.
    pub fn plan(&self, variables: Map) -> View<'_> {
        let levels = self
            .config
            .plan_hierarchy
            .as_ref()
            .unwrap_or(&self.config.hierarchy);
        View::new(self, levels, Scope::plan(variables))
    }

    /// The YAML files that the project's levels list by name, whether or not they exist. With
    /// each comes whether its values are decrypted.
    pub fn listed_files(&self, scope: &Scope) -> Result<Vec<(PathBuf, bool)>> {
        let mut listed = Vec::new();
        for level in &self.config.hierarchy {
            if !matches!(level.backend, Backend::Yaml | Backend::Eyaml) {
                continue;
            }
            let Some(datadir) = locate::fill(&level.datadir, scope, str::to_owned)? else {
                continue;
            };
            let Paths::Listed(templates) = &level.paths else {
                continue;
            };
            for template in templates {
                let Some(path) = locate::fill(template, scope, str::to_owned)? else {
                    continue;
                };
                // A variable that is not set leaves a name such as `roles/.yaml`.
                if path.starts_with('.') || path.contains("/.") || path.contains("//") {
                    continue;
                }
                let file = level.base.join(&datadir).join(path);
                listed.push((file.path().to_owned(), level.backend == Backend::Eyaml));
            }
        }
        Ok(listed)
    }

    /// Every data file below the project's levels' folders, whether or not a target reads it.
    pub fn every_file(&self) -> Vec<(PathBuf, Result<Arc<DataFile>>)> {
        let plan_levels = self.config.plan_hierarchy.as_deref().unwrap_or_default();
        let mut found = indexmap::IndexMap::new();
        for level in self.config.hierarchy.iter().chain(plan_levels) {
            if matches!(level.backend, Backend::Unsupported(_)) {
                continue;
            }
            let folder = level.base.join(&level.datadir);
            for path in locate::every(level, folder.path()) {
                found
                    .entry(path.clone())
                    .or_insert_with(|| self.store.file(&Location::Disk(path), &level.backend));
            }
        }
        found
            .into_iter()
            .filter_map(|(path, file)| Some((path, file.transpose()?)))
            .collect()
    }

    /// Each of the project's levels, with the variables in its paths that this node lacks.
    pub fn undefined_variables(&self, scope: &Scope) -> Vec<(&str, Vec<String>)> {
        self.config
            .hierarchy
            .iter()
            .map(|level| (level.name.as_str(), locate::undefined(level, scope)))
            .collect()
    }

    /// Where the public and the private key for `ENC[...]` values are, or would be.
    pub fn key_files(&self) -> [PathBuf; 2] {
        [
            self.key_file("pkcs7_public_key", pkcs7::PUBLIC_KEY),
            self.key_file("pkcs7_private_key", pkcs7::PRIVATE_KEY),
        ]
    }

    fn key_file(&self, option: &str, default: &str) -> PathBuf {
        let mut levels = self.config.hierarchy.iter();
        let named = levels.find_map(|level| level.options.get(option)?.as_str());
        files::expand(named.unwrap_or(default), &self.project.root)
    }

    /// Whether a level names an environment variable in place of a key's file.
    pub fn takes_keys_from_variables(&self) -> bool {
        let options = ["pkcs7_public_key_env_var", "pkcs7_private_key_env_var"];
        self.config
            .hierarchy
            .iter()
            .any(|level| options.iter().any(|name| level.options.contains_key(*name)))
    }

    /// Whether the bundled data has keys of this module. Only those keys consult the bundled
    /// levels, because the levels need facts.
    fn has_bundled_defaults(&self, module: &str) -> Result<bool> {
        let common = self.store.file(
            &Location::Bundled("hiera/common.yaml".into()),
            &Backend::Yaml,
        )?;
        let owns = |key: &String| {
            key.split_once("::")
                .is_some_and(|(owner, _)| owner == module)
        };
        Ok(common.is_some_and(|file| file.values.keys().any(owns)))
    }

    fn module_config(&self, module: &str) -> Result<Option<Arc<Config>>> {
        let mut modules = self.modules.locked();
        if !modules.contains_key(module) {
            let config = self.read_module_config(module)?;
            modules.insert(module.to_owned(), config.map(Arc::new));
        }
        Ok(modules[module].clone())
    }

    fn read_module_config(&self, module: &str) -> Result<Option<Config>> {
        let Some(folder) = self.project.module_dir(module) else {
            return Ok(None);
        };
        let file = folder.join("hiera.yaml");
        // The project's own hiera.yaml is already a layer.
        if folder == self.project.root || !file.exists() {
            return Ok(None);
        }
        Config::read(&file, true).map(Some)
    }
}

pub fn not_found(key: &str) -> Error {
    Error::call(format!("no value was found for the key '{key}'")).code("KEY_NOT_FOUND")
}
