//! Hiera 5: per-host settings, merged from a hierarchy of data files.
//!
//! The layers, highest first: `--set`, the project, the key's module, and the bundled defaults.

mod config;
mod data;
mod interpolate;
mod key;
mod layer;
mod locate;
mod merge;
mod options;
mod scope;
mod view;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use config::{Backend, Config};
pub use data::{DataFile, SEALED};
pub use merge::Strategy;
pub use scope::{NEEDS_FACTS, Scope};
pub use view::{Answer, Outcome, Step, View};

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::pki::pkcs7;
use crate::base::value::Map;
use crate::engine::project::{Location, Project};

pub struct Hiera {
    project: Arc<Project>,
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
        let path = file.map_or_else(
            || project.path("hiera-config", "hiera.yaml"),
            Path::to_owned,
        );
        let config = if is_named || path.exists() {
            Config::read(&path, false)?
        } else {
            Config::standard(&project)
        };
        Ok(Hiera {
            project,
            config,
            bundled: Config::bundled(),
            overrides,
            modules: Mutex::default(),
            store: data::Store::default(),
        })
    }

    /// The data as one node sees it.
    pub fn node(&self, scope: Scope) -> View<'_> {
        View::new(self, &self.config.hierarchy, scope)
    }

    /// The data as plan code sees it.
    pub fn plan(&self, variables: Map) -> View<'_> {
        View::new(
            self,
            self.config
                .plan_hierarchy
                .as_ref()
                .unwrap_or(&self.config.hierarchy),
            Scope::plan(variables),
        )
    }

    /// The YAML files that the project's levels name outright, whether or not they exist, and whether each is decrypted.
    pub fn listed_files(&self, scope: &Scope) -> Result<Vec<(PathBuf, bool)>> {
        let mut files = Vec::new();
        for level in self
            .config
            .hierarchy
            .iter()
            .filter(|level| matches!(level.backend, Backend::Yaml | Backend::Eyaml))
        {
            let (config::Paths::Listed(templates), Some(datadir)) = (
                &level.paths,
                locate::fill(&level.datadir, scope, str::to_owned)?,
            ) else {
                continue;
            };
            for template in templates {
                // A variable that is not set leaves a name such as `roles/.yaml`.
                let path = locate::fill(template, scope, str::to_owned)?
                    .filter(|path| !format!("/{path}").contains("/.") && !path.contains("//"));
                files.extend(path.map(|path| {
                    (
                        level.base.join(&datadir).join(path).path().to_owned(),
                        level.backend == Backend::Eyaml,
                    )
                }));
            }
        }
        Ok(files)
    }

    /// Every data file below the project's levels' folders, whether or not a target reads it.
    pub fn every_file(&self) -> Vec<(PathBuf, Result<Arc<DataFile>>)> {
        let mut found = indexmap::IndexMap::new();
        for level in self
            .config
            .hierarchy
            .iter()
            .chain(self.config.plan_hierarchy.iter().flatten())
        {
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
            ("pkcs7_public_key", pkcs7::PUBLIC_KEY),
            ("pkcs7_private_key", pkcs7::PRIVATE_KEY),
        ]
        .map(|(option, usual)| {
            let named = self
                .config
                .hierarchy
                .iter()
                .find_map(|level| level.options.get(option)?.as_str());
            crate::base::files::expand(named.unwrap_or(usual), &self.project.root)
        })
    }

    /// Whether a level names an environment variable in place of a key's file.
    pub fn takes_keys_from_variables(&self) -> bool {
        let options = ["pkcs7_public_key_env_var", "pkcs7_private_key_env_var"];
        self.config
            .hierarchy
            .iter()
            .any(|level| options.iter().any(|name| level.options.contains_key(*name)))
    }

    /// The bundled levels need facts, so only the keys of modules that they mention consult them.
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
            // The project's own hiera.yaml is already a layer.
            let folder = self
                .project
                .module_dir(module)
                .filter(|folder| *folder != self.project.root);
            let file = folder
                .map(|folder| folder.join("hiera.yaml"))
                .filter(|file| file.exists());
            modules.insert(
                module.to_owned(),
                file.map(|file| Config::read(&file, true))
                    .transpose()?
                    .map(Arc::new),
            );
        }
        Ok(modules[module].clone())
    }
}

pub fn not_found(key: &str) -> Error {
    Error::call(format!("no value was found for the key '{key}'")).code("KEY_NOT_FOUND")
}
