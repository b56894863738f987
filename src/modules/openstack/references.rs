//! Finds the resource that a setting names, by its id or by its name.

use super::errors;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;

/// A setting that names a resource.
pub struct Reference<'a> {
    pub settings: &'a Settings,
    /// The setting's name.
    pub setting: &'a str,
    /// What messages call such a resource.
    pub noun: &'a str,
}

pub fn name_of(body: &Value) -> String {
    body.get("name").to_string()
}

impl Reference<'_> {
    pub fn problem(&self, why: impl std::fmt::Display) -> Error {
        self.settings.origins.problem(self.setting, why)
    }

    /// The candidate that has this id, or else the one that has this name. Names are not unique,
    /// so it fails if several have the name.
    pub fn find(&self, wanted: &str, candidates: &[Value]) -> Result<Option<Value>> {
        let has = |body: &Value, key: &str| body.get(key).as_str() == Some(wanted);
        if let Some(found) = candidates.iter().find(|it| has(it, "id")) {
            return Ok(Some(found.clone()));
        }
        let named: Vec<&Value> = candidates.iter().filter(|it| has(it, "name")).collect();
        if named.len() > 1 {
            let ids = list(named.iter().map(|it| it.get("id")));
            let why = format!("{} {}s are named '{wanted}': {ids}", named.len(), self.noun);
            let problem = self.problem(why).with_kind(errors::AMBIGUOUS);
            return Err(problem.hint("give the id of the one that you mean"));
        }
        Ok(named.into_iter().next().cloned())
    }

    /// Does what [`Reference::find`] does, but fails if no candidate matches.
    pub fn require(&self, wanted: &str, candidates: &[Value]) -> Result<Value> {
        if let Some(found) = self.find(wanted, candidates)? {
            return Ok(found);
        }
        let names: Vec<String> = candidates.iter().map(name_of).collect();
        let hint = if names.is_empty() {
            "there are none".to_owned()
        } else {
            format!("there are {}", list(&names))
        };
        let problem = self.problem(format!("no {} is named '{wanted}'", self.noun));
        let problem = problem.with_kind(errors::NOT_FOUND);
        Err(problem.hint(hint).suggest(wanted, names))
    }

    /// The only candidate, for a setting that is unset. `plural` is what messages call the
    /// candidates.
    pub fn only(&self, plural: &str, candidates: &[Value]) -> Result<Value> {
        match candidates {
            [only] => Ok(only.clone()),
            [] => Err(self.problem(format!("it is not set, and there are no {plural}"))),
            several => {
                let names = list(several.iter().map(name_of));
                Err(self.problem(format!("it is not set, and the {plural} are {names}")))
            }
        }
    }
}
