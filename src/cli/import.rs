//! `import blueprint` and `import inventory`.

use std::path::{Path, PathBuf};

use super::Ending;
use super::app::{App, hiera_file};
use super::starter_inventory;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Map;
use crate::base::yaml;
use crate::engine::hiera::{Hiera, Scope};
use crate::modules::ansible;
use crate::modules::blueprint::{self, Request};

impl App {
    pub fn import_blueprint(
        &self,
        file: &Path,
        inputs: Option<&Path>,
        out: Option<&Path>,
    ) -> Result<Ending> {
        let (root, data_file) = match out.map(files::typed) {
            Some(folder) => {
                let root = root_of(&folder);
                (root.to_owned(), root.join("hiera/common.yaml"))
            }
            None => (self.project.root.clone(), self.common_data_file()?),
        };
        if out.is_some() && root.join("hiera.yaml").exists() {
            log::warn!(
                "{} has a hiera.yaml, which must list hiera/common.yaml",
                root.display()
            );
        }
        let report = blueprint::import(&Request {
            file,
            inputs,
            root: &root,
            data_file: &data_file,
            noop: self.flags.run.noop,
        })?;
        if report.get("changed").is_true() {
            self.executor.note_change();
        }
        self.print_report(report);
        Ok(Ending::Success)
    }

    pub fn import_inventory(&self, file: &Path, out: Option<&Path>) -> Result<Ending> {
        let (inventory, report) = ansible::import(file)?;
        let text = format!(
            "{}{}",
            starter_inventory::SCHEMA_LINE,
            yaml::write(&inventory)
        );
        let root = out.map_or(self.project.root.clone(), files::typed);
        let path = root.join("inventory.yaml");
        let is_new = match files::read_if_there(&path)? {
            Some(old) if old == text => false,
            Some(old) if !starter_inventory::is_untouched(&old) => {
                let problem = Error::file(&path, "it exists, with other content");
                return Err(problem.hint("move it away, or give --out DIR"));
            }
            _ => true,
        };
        let noop = self.flags.run.noop;
        if is_new {
            if !noop {
                files::rewrite(&path, text.as_bytes(), 0o644)?;
            }
            self.executor.note_change();
        }
        self.print_report(report.to_value(is_new.then_some(&path), noop));
        Ok(Ending::Success)
    }

    /// The lowest YAML file of the hierarchy that every target sees.
    fn common_data_file(&self) -> Result<PathBuf> {
        let named = hiera_file(&self.flags);
        let hiera = Hiera::load(self.project.clone(), named.as_deref(), Map::new())?;
        match hiera.listed_files(&Scope::plan(Map::new()))?.pop() {
            Some((file, _)) => Ok(file),
            None => {
                let error = Error::usage("the hierarchy has no YAML file that every target sees");
                Err(error.hint("give --out DIR"))
            }
        }
    }
}

/// `--out` may name a project, or the `hiera` folder inside one.
fn root_of(folder: &Path) -> &Path {
    match folder.parent() {
        Some(parent) if folder.ends_with("hiera") => parent,
        _ => folder,
    }
}
