//! The workloads that a plan is limited to.

use crate::base::error::{Error, Result};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::object;
use crate::modules::workloads::site::Site;

/// The workloads that the plan's parameter `name` picks. An empty list means all of them.
pub struct Choice(Vec<String>);

impl Choice {
    pub fn all() -> Choice {
        Choice(Vec::new())
    }

    pub fn of(site: &Site) -> Result<Choice> {
        let mut names = Vec::new();
        for text in site.read_options(|options| options.texts("name"))? {
            for name in text.split(',') {
                names.push(name.trim().to_owned());
            }
        }
        // An empty variable in a script must not come to mean everything.
        let is_given = !site.options["name"].is_null();
        if is_given && (names.is_empty() || names.contains(&String::new())) {
            return Err(Error::usage("the parameter name is empty")
                .hint("leave it out to choose every workload"));
        }
        Ok(Choice(names))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the object is of a chosen workload.
    pub fn covers(&self, object: &Json) -> bool {
        self.has(object::workload(object).unwrap_or_default())
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_all() || self.0.iter().any(|chosen| chosen == name)
    }

    /// Refuses each chosen name that is not `known`. `what` is the module's noun for a workload.
    pub fn check(&self, what: &str, known: &[&String]) -> Result<()> {
        let mut problems = Vec::new();
        for name in &self.0 {
            if !known.contains(&name) {
                let problem = Error::usage(format!("no {what} is named '{name}'"));
                problems.push(problem.suggest(name, known));
            }
        }
        Error::all(problems)
    }
}
