//! `import blueprint`.

use std::path::Path;

use super::Ending;
use super::app::{App, hiera_file};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Map;
use crate::engine::hiera::{Hiera, Scope};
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
                let root = folder
                    .parent()
                    .filter(|_| folder.ends_with("hiera"))
                    .unwrap_or(&folder);
                if root.join("hiera.yaml").exists() {
                    log::warn!(
                        "{} has a hiera.yaml, which must list hiera/common.yaml",
                        root.display()
                    );
                }
                (root.to_owned(), root.join("hiera/common.yaml"))
            }
            None => {
                let named = hiera_file(&self.flags);
                let hiera = Hiera::load(self.project.clone(), named.as_deref(), Map::new())?;
                let lowest = hiera.listed_files(&Scope::plan(Map::new()))?.pop();
                let none = Error::usage("the hierarchy has no YAML file that every target sees")
                    .hint("give --out DIR");
                (self.project.root.clone(), lowest.ok_or(none)?.0)
            }
        };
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
}
