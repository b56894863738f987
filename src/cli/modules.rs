//! `module install`, `module add` and `module show`.

use std::path::Path;

use super::Ending;
use super::app::App;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value, map};
use crate::engine::install::{Installer, Module, short_name};
use crate::engine::project;
use crate::engine::report::text::{escape_controls, table};

impl App {
    pub fn install_modules(&self, force: bool, no_resolve: bool) -> Result<Ending> {
        self.install(|installer| installer.install(force, no_resolve))
    }

    pub fn add_module(&self, name: &str) -> Result<Ending> {
        self.install(|installer| installer.add(name))
    }

    fn install(&self, work: impl FnOnce(&Installer) -> Result<Vec<Module>>) -> Result<Ending> {
        if self.flags.run.noop {
            return Err(Error::usage("installing modules has no --noop"));
        }
        if !self.project.root.join(project::FILE).exists() {
            return Err(Error::usage(format!(
                "modules belong to a project, and there is no {}",
                project::FILE
            ))
            .hint("`keelbolt init` starts one"));
        }
        let installer = Installer::new(&self.project, &self.executor.stopping)?;
        let installed = work(&installer)?;
        self.state_folder()?;
        let implied = installer.install_implied()?;
        let names = |modules: &[Module]| Value::from_iter(modules.iter().map(Module::to_string));
        let document = map! {
            "success" => true,
            "modules" => names(&installed),
            "implied" => names(&implied),
        };
        self.print(document, |_| {
            let line = |module: &Module, folder: &str| {
                escape_controls(&format!("Installed {module} in {folder}\n"))
            };
            let mut text: String = installed
                .iter()
                .map(|it| line(it, project::INSTALLED))
                .collect();
            if installed.is_empty() {
                text += "The project declares no module to fetch\n";
            }
            text.extend(implied.iter().map(|it| line(it, project::IMPLIED)));
            text
        });
        Ok(Ending::Success)
    }

    pub fn show_modules(&self, name: Option<&str>) -> Result<Ending> {
        if let Some(name) = name {
            return self.show_module(name);
        }
        let mut by_folder = Map::new();
        let mut rows = Vec::new();
        for folder in &self.project.modulepath {
            let mut modules = Vec::new();
            for name in files::children(folder)
                .into_iter()
                .filter(|name| self.project.module_dir(name) == Some(folder.join(name)))
            {
                let metadata = metadata_of(&folder.join(&name));
                let full_name = metadata.get("name").as_str().unwrap_or(&name);
                let version = metadata.get("version").as_str();
                let shown = folder.strip_prefix(&self.project.root).unwrap_or(folder);
                rows.push(vec![
                    full_name.to_owned(),
                    version.unwrap_or_default().to_owned(),
                    shown.display().to_string(),
                ]);
                modules.push(map! { "name" => full_name, "version" => version });
            }
            by_folder.insert(folder.display().to_string(), modules.into());
        }
        self.print(by_folder, |_| {
            if rows.is_empty() {
                "The project has no modules\n".into()
            } else {
                table(&["NAME", "VERSION", "IN"], rows)
            }
        });
        Ok(Ending::Success)
    }

    fn show_module(&self, full_name: &str) -> Result<Ending> {
        let name = &*short_name(full_name)?;
        let Some(folder) = self.project.module_dir(name) else {
            return Err(Error::new(
                "bolt/unknown-module",
                format!("no module is named '{name}'"),
            )
            .suggest(name, self.project.module_names()));
        };
        let metadata = metadata_of(&folder);
        let content = |kind: &str| {
            Value::from_iter(
                self.project
                    .names(kind)
                    .into_iter()
                    .filter(|it| it.split("::").next() == Some(name)),
            )
        };
        let dependency = |it: &Value| {
            format!(
                "{} {}",
                it.get("name"),
                it.get("version_requirement").as_str().unwrap_or_default()
            )
        };
        let document = map! {
            "name" => metadata.get("name").as_str().unwrap_or(name),
            "version" => metadata.get("version"),
            "summary" => metadata.get("summary"),
            "path" => folder.as_path(),
            "dependencies" => Value::from_iter(metadata.get("dependencies").items().iter().map(dependency)),
            "tasks" => content("tasks"),
            "plans" => content("plans"),
        };
        self.print(document, |document| {
            let given = document
                .entries()
                .filter(|(_, value)| !value.items().is_empty());
            escape_controls(&String::from_iter(
                given.map(|(key, value)| format!("{key}: {}\n", value.texts().join(", "))),
            ))
        });
        Ok(Ending::Success)
    }
}

/// A module need not have a `metadata.json`.
fn metadata_of(folder: &Path) -> Value {
    files::read_json(&folder.join("metadata.json")).unwrap_or_default()
}
