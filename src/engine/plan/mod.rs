//! Plans: code that orders steps across hosts.

mod actions;
mod context;
pub mod functions;
mod left_out;
#[cfg(test)]
mod manual;
mod members;
mod puppet;
pub mod rehearsal;
mod rhai;
mod session;
mod size;
mod stacks;
pub mod template;
mod unsupported;
mod yaml;

use std::collections::HashSet;
use std::sync::OnceLock;

pub use actions::{Parameters as TaskParameters, TaskCall, environment};
pub use context::Context;
pub use left_out::LEFT_OUT;
pub use rehearsal::Rehearsal;
pub use session::{Choices, Extension, Session};
pub use stacks::on_own_thread;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::project::Location;
use crate::engine::task::{Parameter, Parameters};

pub const INVALID: &str = "bolt/invalid-plan";

pub struct Plan {
    pub name: String,
    pub file: Location,
    pub module_dir: Location,
    pub header: Header,
    body: Body,
    checked: OnceLock<Result<()>>,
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
    Yaml(yaml::Program),
}

impl Plan {
    fn load(session: &Session, name: &str) -> Result<Plan> {
        // Only a module's own `init` goes by the module's name.
        let name = name
            .strip_suffix("::init")
            .filter(|module| !module.contains("::"))
            .unwrap_or(name);
        let mut unknown = Error::new("bolt/unknown-plan", format!("no plan is named '{name}'"))
            .hint("`keelbolt plan show` lists every plan");
        for home in session.project.candidates("plans", name) {
            let find = |extension: &str| {
                Some(home.folder.join(format!("{}.{extension}", home.stem)))
                    .filter(Location::is_file)
            };
            let (file, header, body) = if let Some(file) = find("rhai") {
                let script = rhai::Script::compile(session, &file)?;
                (file, script.header()?, Body::Rhai(script))
            // Our own `facts` plan does what that of Puppet's facts module does.
            } else if let Some(file) = find("pp").filter(|_| name != "facts") {
                let what = format!(
                    "{}, a plan in the Puppet language,",
                    session.project.shorten(&file)
                );
                let instead = find("yaml").map_or(
                    "put its Rhai form beside it",
                    |_| "remove it to run the .yaml that it hides",
                );
                return Err(unsupported::refusal(what, instead));
            } else if let Some(file) = find("yaml") {
                let (header, program) = yaml::Program::read(session, &file)?;
                (file, header, Body::Yaml(program))
            } else {
                if let Some(file) = find("yml") {
                    unknown.hint = Some(format!(
                        "{} is not read: rename it to end in .yaml",
                        session.project.shorten(&file)
                    ));
                }
                continue;
            };
            let (name, module_dir) = (name.to_owned(), home.module_dir);
            return Ok(Plan {
                name,
                file,
                module_dir,
                header,
                body,
                checked: OnceLock::new(),
            });
        }
        Err(unknown.suggest(
            name,
            session
                .project
                .names("plans")
                .iter()
                .filter(|other| *other != name),
        ))
    }

    /// Finds what is wrong with this plan and those it calls, without touching a host.
    pub fn check(&self, session: &Session) -> Result<()> {
        self.checked
            .get_or_init(|| Error::all(self.problems(session, &mut HashSet::new())))
            .clone()
    }

    /// `seen` holds the files that have been checked already.
    fn problems(&self, session: &Session, seen: &mut HashSet<Location>) -> Vec<Error> {
        match &self.body {
            _ if !seen.insert(self.file.clone()) => Vec::new(),
            Body::Rhai(script) => script.problems(session, seen),
            Body::Yaml(program) => program.problems(session, &self.header, seen),
        }
    }

    /// In a YAML plan a parameter with no default must be given, even if it may be null.
    pub fn requires(&self, parameter: &Parameter) -> bool {
        parameter.default.is_none()
            && (matches!(self.body, Body::Yaml(_)) || !parameter.kind.accepts(&Value::Null))
    }

    /// Every declared parameter is in the answer, null if it was left out.
    fn bind(&self, given: Map) -> Result<Map> {
        let owner = format!("plan {}", self.name);
        let nullable = self
            .header
            .parameters
            .0
            .iter()
            .filter(|(_, it)| it.kind.accepts(&Value::Null));
        let missing = nullable
            .filter(|(name, it)| self.requires(it) && !given.contains_key(*name))
            .map(|(name, it)| {
                it.missing(name, &owner).hint(format!(
                    "in a YAML plan only a default makes it optional; {name}=null passes no value"
                ))
            });
        let missing: Vec<Error> = missing.collect();
        let bound = self.header.parameters.bind(given, &owner);
        let mut bound =
            Error::all(bound.as_ref().err().cloned().into_iter().chain(missing)).and(bound)?;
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
            declared.get("targets").is_some_and(|it| it.takes_targets()),
        ) {
            (true, false) => Some("nodes"),
            (false, true) => Some("targets"),
            _ => None,
        }
    }

    fn run(&self, context: &Context, parameters: Map) -> Result<Value> {
        match &self.body {
            Body::Rhai(script) => script.run(context, parameters),
            Body::Yaml(program) => program.run(context, &self.header, parameters),
        }
    }
}

/// Checks the task or plan that a call of `function` names outright, and the parameters that it spells out.
fn callee_problems(
    session: &Session,
    function: &str,
    name: &str,
    keys: &[&str],
    seen: &mut HashSet<Location>,
) -> Vec<Error> {
    let strangers = |declared: &Parameters, owner: &str| -> Vec<Error> {
        let parameters = keys.iter().filter(|key| !key.starts_with('_'));
        parameters
            .filter_map(|key| declared.stranger(key, &format!("{owner} {name}")))
            .collect()
    };
    let found = match function {
        "run_task" | "run_task_with" => session.task(name).map(|task| {
            task.parameters
                .as_ref()
                .map(|declared| strangers(declared, "task"))
                .unwrap_or_default()
        }),
        "run_plan" => session.plan(name).map(|plan| {
            [
                strangers(&plan.header.parameters, "plan"),
                plan.problems(session, seen),
            ]
            .concat()
        }),
        _ => Ok(Vec::new()),
    };
    found.unwrap_or_else(|error| vec![error])
}
