//! The variables that `%{...}` can see for one node.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::key::{self, Segment};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, deep_merge, map};

/// The issue code of a lookup that cannot go on until the host has been asked for its facts.
pub const NEEDS_FACTS: &str = "NEEDS_FACTS";

#[derive(Clone)]
pub struct Scope {
    /// `facts`, `trusted`, and every fact and var under its own name.
    variables: Arc<Value>,
    /// Whether a fact that is absent here is absent on the host too.
    complete: bool,
    /// The variable of a `mapped_paths` level.
    element: Option<(String, Value)>,
    /// The names that were asked for and had no value. Its copies share them.
    missed: Arc<Mutex<BTreeSet<String>>>,
}

impl Scope {
    /// `gathered` is what the host said, if it was asked. The inventory's `facts` win over that, so
    /// that a lookup gives the same answer whether or not the host had to be asked.
    pub fn node(
        name: &str,
        groups: &[String],
        vars: &Map,
        facts: &Map,
        gathered: Option<&Map>,
    ) -> Scope {
        let mut all_facts = gathered.cloned().unwrap_or_default();
        // `clientcert` chooses a node's own file, so a host cannot set it for itself.
        all_facts.insert("clientcert".into(), name.into());
        deep_merge(&mut all_facts, facts);
        let (hostname, domain) = match name.split_once('.') {
            Some((hostname, domain)) => (hostname, Some(domain)),
            None => (name, None),
        };
        let trusted = map! {
            "certname" => name,
            "hostname" => hostname,
            "domain" => domain,
            "groups" => groups.to_vec(),
        };
        let environment = match vars.get("environment").or(facts.get("environment")) {
            Some(environment) => environment.clone(),
            None => "production".into(),
        };
        let mut variables = all_facts.clone();
        variables.extend(vars.clone());
        variables.extend(map! {
            "facts" => all_facts,
            "trusted" => trusted,
            "environment" => environment,
        });
        Scope {
            variables: Arc::new(variables.into()),
            complete: gathered.is_some(),
            element: None,
            missed: Arc::default(),
        }
    }

    /// For plan code, which has variables but no node.
    pub fn plan(variables: Map) -> Scope {
        Scope {
            variables: Arc::new(variables.into()),
            complete: true,
            element: None,
            missed: Arc::default(),
        }
    }

    /// Treats the facts that the scope has as all that there are, so that no host is asked.
    pub fn settled(self) -> Scope {
        Scope {
            complete: true,
            ..self
        }
    }

    pub(super) fn with(&self, variable: &str, value: &Value) -> Scope {
        Scope {
            element: Some((variable.to_owned(), value.clone())),
            ..self.clone()
        }
    }

    /// The names that lookups have asked for in vain, and that a host's facts might have answered.
    pub fn missed_facts(&self) -> Vec<String> {
        self.missed
            .locked()
            .iter()
            .filter(|name| !name.starts_with("trusted."))
            .cloned()
            .collect()
    }

    /// Whether the variable is known to have no value.
    pub(super) fn lacks(&self, name: &str) -> bool {
        self.find(name).is_ok_and(|value| value.is_null())
    }

    /// The value of a dotted name; null if it is undefined.
    pub fn variable(&self, name: &str) -> Result<Value> {
        let value = self.find(name)?;
        if value.is_null() {
            self.missed
                .locked()
                .insert(name.trim_start_matches("::").to_owned());
        }
        Ok(value)
    }

    fn find(&self, name: &str) -> Result<Value> {
        let (root, mut path) =
            key::split(name.strip_prefix("::").unwrap_or(name)).map_err(Error::call)?;
        let (start, is_complete) = match &self.element {
            Some((variable, element)) if *variable == root => (element, true),
            _ => {
                let is_complete = self.complete || root == "trusted";
                path.insert(0, Segment::Name(root));
                (&*self.variables, is_complete)
            }
        };
        let found =
            key::dig(start, &path).map_err(|why| Error::call(format!("%{{{name}}}: {why}")))?;
        match found {
            // The inventory may know only part of a map of facts.
            Some(value) if is_complete || value.as_map().is_none() => Ok(value.clone()),
            _ if is_complete => Ok(Value::Null),
            _ => Err(Error::call(format!("the fact '{name}' is needed")).code(NEEDS_FACTS)),
        }
    }
}
