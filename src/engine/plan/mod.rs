//! Plans: code that orders steps across hosts.

mod actions;
mod apply;
mod context;
pub mod functions;
mod left_out;
#[cfg(test)]
mod manual;
mod members;
mod puppet;
pub mod rehearsal;
mod resources;
mod rhai;
mod rolling;
mod session;
mod size;
mod stacks;
mod task_call;
pub mod template;
mod template_helpers;
mod unsupported;
mod yaml;

use std::collections::HashSet;
use std::sync::OnceLock;

pub use actions::environment;
pub use apply::{Manifest, require_puppet};
pub use context::Context;
pub use left_out::LEFT_OUT;
pub use rehearsal::Rehearsal;
pub use session::{Choices, Extension, Session};
pub use stacks::on_own_thread;
pub use task_call::{Parameters as TaskParameters, TaskCall};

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
    Puppet(puppet::Defined),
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
                let file = home.folder.join(format!("{}.{extension}", home.stem));
                file.is_file().then_some(file)
            };
            let (file, header, body) = if let Some(file) = find("rhai") {
                let script = rhai::Script::compile(session, &file)?;
                (file, script.header(&session.project)?, Body::Rhai(script))
            } else if let Some(file) = find("pp")
                // Our own `facts` plan does what that of Puppet's facts module does.
                && name != "facts"
            {
                let defined = puppet::Defined::read(session, &file, "plan", name)?;
                (file, defined.header(session), Body::Puppet(defined))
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
            return Ok(Plan {
                name: name.to_owned(),
                file,
                module_dir: home.module_dir,
                header,
                body,
                checked: OnceLock::new(),
            });
        }
        let names = session.project.names("plans");
        Err(unknown.suggest(name, names.iter().filter(|other| *other != name)))
    }

    /// Finds what must stop this plan before its first step, in it and in those that it calls.
    pub fn check(&self, session: &Session) -> Result<()> {
        self.checked
            .get_or_init(|| Error::all(self.problems(session, &mut HashSet::new())))
            .clone()
    }

    /// Also finds the unknown names of a plan in the Puppet language. In a run, each of those is an
    /// error only when it is reached.
    pub fn check_strictly(&self, session: &Session) -> Result<()> {
        match &self.body {
            Body::Puppet(defined) => {
                Error::all(defined.problems(session, &mut HashSet::from([self.file.clone()]), true))
            }
            _ => self.check(session),
        }
    }

    /// The defaults of such a plan's parameters are the texts of code, and not values.
    pub fn is_in_puppet_language(&self) -> bool {
        matches!(self.body, Body::Puppet(_))
    }

    /// `seen` holds the files that have been checked already.
    fn problems(&self, session: &Session, seen: &mut HashSet<Location>) -> Vec<Error> {
        let is_new = seen.insert(self.file.clone());
        if !is_new {
            return Vec::new();
        }
        match &self.body {
            Body::Rhai(script) => script.problems(session, seen),
            Body::Puppet(defined) => defined.problems(session, seen, false),
            Body::Yaml(program) => program.problems(session, &self.header, seen),
        }
    }

    /// Whether a parameter must be given. Unless the plan is in Rhai, one with no default must be,
    /// even if it may be null.
    pub fn requires(&self, parameter: &Parameter) -> bool {
        parameter.default.is_none()
            && (!matches!(self.body, Body::Rhai(_)) || !parameter.kind.accepts(&Value::Null))
    }

    /// Checks the given parameters and adds the defaults. Every declared parameter is in the
    /// answer, as null if it was left out.
    fn bind(&self, given: Map) -> Result<Map> {
        if self.is_in_puppet_language() {
            // Each default may use the parameters before it, so the plan's own code binds them.
            return Ok(given);
        }
        let owner = format!("plan {}", self.name);
        // `Parameters::bind` takes every parameter that may be null as optional.
        let mut missing = Vec::new();
        for (name, parameter) in &self.header.parameters.0 {
            let is_nullable = parameter.kind.accepts(&Value::Null);
            if is_nullable && self.requires(parameter) && !given.contains_key(name) {
                missing.push(parameter.missing(name, &owner).hint(format!(
                    "in a YAML plan only a default makes it optional; {name}=null passes no value"
                )));
            }
        }
        let bound = self.header.parameters.bind(given, &owner);
        let mut problems = Vec::from_iter(bound.as_ref().err().cloned());
        problems.extend(missing);
        Error::all(problems)?;
        let mut bound = bound?;
        for name in self.header.parameters.0.keys() {
            bound.entry(name.clone()).or_default();
        }
        Ok(bound)
    }

    /// The parameter that `--targets` fills.
    pub fn targets_parameter(&self) -> Option<&'static str> {
        let declared = &self.header.parameters.0;
        let has_nodes = declared.contains_key("nodes");
        let has_targets = declared.get("targets").is_some_and(|it| it.takes_targets());
        match (has_nodes, has_targets) {
            (true, false) => Some("nodes"),
            (false, true) => Some("targets"),
            _ => None,
        }
    }

    fn run(&self, context: &Context, parameters: Map) -> Result<Value> {
        match &self.body {
            Body::Rhai(script) => script.run(context, parameters),
            Body::Puppet(defined) => defined.run_as_plan(context, &self.header, parameters),
            Body::Yaml(program) => program.run(context, &self.header, parameters),
        }
    }
}

/// Checks the task or plan that a call of `function` names by a literal, and the names of the
/// parameters in `keys`.
fn callee_problems(
    session: &Session,
    function: &str,
    name: &str,
    keys: &[&str],
    seen: &mut HashSet<Location>,
) -> Vec<Error> {
    let unknown_keys = |declared: &Parameters, owner: &str| -> Vec<Error> {
        let parameters = keys.iter().filter(|key| !key.starts_with('_'));
        parameters
            .filter_map(|key| declared.stranger(key, &format!("{owner} {name}")))
            .collect()
    };
    match function {
        "run_task" | "run_task_with" => match session.task(name) {
            Ok(task) => match &task.parameters {
                Some(declared) => unknown_keys(declared, "task"),
                None => Vec::new(),
            },
            Err(error) => vec![error],
        },
        "run_plan" => match session.plan(name) {
            Ok(plan) => {
                let mut problems = unknown_keys(&plan.header.parameters, "plan");
                problems.extend(plan.problems(session, seen));
                problems
            }
            Err(error) => vec![error],
        },
        _ => Vec::new(),
    }
}
