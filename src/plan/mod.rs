//! Plans: code that orders steps across hosts.

mod actions;
mod context;
pub mod functions;
mod members;
mod rhai;
mod session;
pub mod template;

use std::collections::HashSet;

pub use actions::{Parameters as TaskParameters, TaskCall, environment};
pub use context::{Context, thread};
pub use session::{Choices, Extension, Session};

use crate::error::{Error, Result};
use crate::project::Location;
use crate::task::Parameters;
use crate::value::{Map, Value};

pub const INVALID: &str = "bolt/invalid-plan";

pub struct Plan {
    pub name: String,
    pub file: Location,
    pub module_dir: Location,
    pub header: Header,
    body: Body,
}

/// What a plan says of itself.
#[derive(Default)]
pub struct Header {
    pub summary: Option<String>,
    pub description: Option<String>,
    pub private: bool,
    pub parameters: Parameters,
}

enum Body {
    Rhai(rhai::Script),
}

impl Plan {
    fn load(session: &Session, name: &str) -> Result<Plan> {
        let name = name.strip_suffix("::init").unwrap_or(name);
        for home in session.project.candidates("plans", name) {
            let file = |extension: &str| {
                Some(home.folder.join(format!("{}.{extension}", home.stem))).filter(Location::is_file)
            };
            if let Some(file) = file("rhai") {
                let script = rhai::Script::compile(session, &file)?;
                let header = script.header()?;
                return Ok(Plan {
                    name: name.to_owned(),
                    file,
                    module_dir: home.module_dir,
                    header,
                    body: Body::Rhai(script),
                });
            }
        }
        let unknown = Error::new("bolt/unknown-plan", format!("no plan is named '{name}'"));
        Err(unknown.hint("`keelbolt plan show` lists every plan").suggest(name, session.project.names("plans")))
    }

    /// Finds what is wrong with this plan and those it calls, without touching a host.
    pub fn check(&self, session: &Session) -> Result<()> {
        Error::all(self.problems(session, &mut HashSet::new()))
    }

    /// `seen` holds the files that have been checked already.
    fn problems(&self, session: &Session, seen: &mut HashSet<Location>) -> Vec<Error> {
        match &self.body {
            _ if !seen.insert(self.file.clone()) => Vec::new(),
            Body::Rhai(script) => script.problems(session, seen),
        }
    }

    /// Every declared parameter is in the answer, null if it was left out.
    fn bind(&self, given: Map) -> Result<Map> {
        let mut bound = self.header.parameters.bind(given, &format!("plan {}", self.name))?;
        for name in self.header.parameters.0.keys() {
            bound.entry(name.clone()).or_default();
        }
        Ok(bound)
    }

    /// The parameter that `--targets` fills.
    pub fn targets_parameter(&self) -> Option<&'static str> {
        let declared = &self.header.parameters.0;
        match (
            declared.contains_key("nodes"),
            declared.get("targets").is_some_and(|it| it.kind.to_string().contains("TargetSpec")),
        ) {
            (true, false) => Some("nodes"),
            (false, true) => Some("targets"),
            _ => None,
        }
    }

    fn run(&self, context: &Context, parameters: Map) -> Result<Value> {
        match &self.body {
            Body::Rhai(script) => script.run(context, parameters),
        }
    }
}
