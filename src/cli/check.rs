//! `check`: every mistake that a project's files show without a host.

mod content;
mod data;
mod findings;
mod position;

use findings::{Findings, Problem};

use super::Ending;
use super::app::App;
use crate::base::error::Result;
use crate::base::text::plural;
use crate::base::value::{Value, map};
use crate::base::yaml;
use crate::engine::plan::Choices;
use crate::engine::report::{logger, text};

/// The facts that a host is taken to have, where the inventory gives none.
const DEFAULT_FACTS: &str = "{os: {name: Debian, family: Debian, hardware: x86_64}, \
    kernel: Linux, networking: {hostname: host, ip: 192.0.2.1}}";

impl App {
    pub fn check(&self, strict: bool) -> Result<Ending> {
        let mut findings = Findings::new(&self.project.root);
        let inventory_file = match &self.flags.data.inventoryfile {
            Some(file) => file.clone(),
            None => self.project.root.join("inventory.yaml"),
        };
        let inventory = match self.offline_inventory() {
            Ok(inventory) => inventory,
            Err(error) => {
                findings.add_error(&inventory_file, error);
                self.no_inventory()?
            }
        };
        let facts = yaml::parse(DEFAULT_FACTS, "facts".as_ref())?
            .as_map()
            .cloned();
        let choices = Choices {
            facts,
            ..self.choices()?
        };
        let session = self.session_of(inventory, choices)?;
        let targets = session.inventory.known_targets().unwrap_or_else(|error| {
            findings.add_error(&inventory_file, error);
            Vec::new()
        });

        let data_files = data::check(&session, &targets, &mut findings)?;
        let tasks = content::check_tasks(&session, &mut findings);
        let plans = content::check_plans(&session, &mut findings);

        let problems = findings.problems;
        let listed: Value = problems.iter().map(Problem::to_map).collect();
        self.print(map! { "problems" => listed }, |_| {
            problems.iter().map(Problem::text).collect()
        });
        text::err(&format!(
            "{} in {}, {}, {}, {}.\n",
            plural(problems.len(), "problem"),
            plural(targets.len(), "target"),
            plural(data_files, "data file"),
            plural(tasks, "task"),
            plural(plans, "plan"),
        ));
        let fails_on_warning = strict && logger::has_warned();
        Ok(Ending::success_if(problems.is_empty() && !fails_on_warning))
    }
}
