//! Plans in Rhai. A plan is `fn plan(params)`, under a `//!` header that declares its parameters in
//! YAML.

mod block;
mod check;
mod convert;
mod errors;
mod key_order;
mod resources;
mod setup;
mod size;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rhai::{AST, CallFnOptions, Dynamic, Position, Scope};

use super::{Context, Header, INVALID, Session};
use crate::base::error::{Error, Place, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value};
use crate::base::yaml::Node;
use crate::engine::project::{Location, Project};
use crate::engine::resources::subject_of;
use crate::engine::task::Parameters;

const HEADER_KEYS: [&str; 4] = ["summary", "description", "private", "parameters"];

pub struct Engine {
    rhai: rhai::Engine,
    /// The text of each script, for excerpts in errors.
    sources: Mutex<HashMap<String, String>>,
}

impl Engine {
    fn of(session: &Session) -> Arc<Engine> {
        session
            .engine
            .get_or_init(|| {
                Arc::new(Engine {
                    rhai: setup::engine(session),
                    sources: Mutex::default(),
                })
            })
            .clone()
    }

    fn place(&self, error: Error, file: &str, position: Position) -> Error {
        match (self.sources.locked().get(file), position.line()) {
            (Some(text), Some(line)) => {
                let call = Place::new(file, text, line, position.position().unwrap_or(1));
                if subject_of(&error).is_empty() || !error.places.is_empty() {
                    return error.at(call);
                }
                error.map_each(|mistake| {
                    let own = resources::place_of(&mistake, file, text, position);
                    mistake.at(own.unwrap_or(call.clone()))
                })
            }
            _ => error,
        }
    }
}

pub struct Script {
    engine: Arc<Engine>,
    location: Location,
    /// The location as errors show it.
    file: String,
    ast: AST,
}

impl Script {
    pub fn compile(session: &Session, location: &Location) -> Result<Script> {
        let engine = Engine::of(session);
        let text = location.text()?.replace("\r\n", "\n").replace('\r', "\n");
        let file = session.project.shorten(location);
        let compiled = engine.rhai.compile(&text);
        engine.sources.locked().insert(file.clone(), text);
        let mut ast = compiled.map_err(|error| {
            engine.place(errors::malformed(error.err_type()), &file, error.position())
        })?;
        ast.set_source(file.as_str());
        Ok(Script {
            engine,
            location: location.clone(),
            file,
            ast,
        })
    }

    fn library(session: &Session, name: &str) -> Result<Script> {
        let mut files = session
            .project
            .candidates("plans", name)
            .into_iter()
            .map(|it| it.folder.join(format!("{}.rhai", it.stem)));
        let Some(file) = files.find(Location::is_file) else {
            let missing = Error::new(INVALID, format!("there is no '{name}' to import"));
            let hint = "name a .rhai file under plans as a plan is named: \"module::name\"";
            return Err(missing.hint(hint));
        };
        Script::compile(session, &file)
    }

    /// Reads the `//!` header, without running anything.
    pub fn header(&self, project: &Project) -> Result<Header> {
        let invalid = |why: String| Error::new(INVALID, format!("{}: {why}", self.file));
        if self.entry_arity().is_none() {
            return Err(invalid("it has no `fn plan(params)`".into()).code("NOT_A_PLAN"));
        }
        // Other lines are blanked, so that an error's line number is the file's.
        let sources = self.engine.sources.locked();
        let source = sources.get(&self.file).map_or("", String::as_str);
        let text: Vec<&str> = source
            .lines()
            .map(|line| line.trim_start().strip_prefix("//!").unwrap_or_default())
            .collect();
        let node = Node::parse_strictly(&text.join("\n"), self.file.as_ref())
            .map_err(|it| it.with_kind(INVALID))?;
        let header = node.to_value();
        if let Some((key, _)) = header
            .entries()
            .find(|(key, _)| !HEADER_KEYS.contains(&key.as_str()))
        {
            return Err(
                invalid(format!("its //! header has an unknown key, '{key}'"))
                    .suggest(key, HEADER_KEYS),
            );
        }
        let text = |key: &str| {
            header
                .get(key)
                .as_str()
                .map(|text| text.trim_end().to_owned())
        };
        let mut parameters =
            Parameters::read(project, header.get("parameters"), "Any").map_err(invalid)?;
        if let Some(declared) = node.get("parameters") {
            parameters.keep_spellings(declared);
        }
        Ok(Header {
            summary: text("summary").or(header.as_str().map(str::to_owned)),
            description: text("description"),
            private: header.get("private").is_true(),
            parameters,
        })
    }

    fn entry_arity(&self) -> Option<usize> {
        self.ast
            .iter_functions()
            .filter(|it| it.name == "plan")
            .map(|it| it.params.len())
            .filter(|count| *count <= 1)
            .max()
    }

    pub fn run(&self, context: &Context, parameters: Map) -> Result<Value> {
        let mut arguments: Vec<Dynamic> = Vec::new();
        if self.entry_arity() == Some(1) {
            arguments.push(convert::to_dynamic(parameters.into()));
        }
        let options = CallFnOptions::new().with_tag(context.strict());
        let call = || {
            self.engine.rhai.call_fn_with_options::<Dynamic>(
                options,
                &mut Scope::new(),
                &self.ast,
                "plan",
                arguments,
            )
        };
        let value = cancellable(context, call)
            .map_err(|failure| errors::from_rhai(&self.engine, *failure, &self.file))?;
        convert::to_value(&value, None).map_err(|error| {
            error
                .with_kind("bolt/invalid-plan-result")
                .within(&self.file)
        })
    }
}

thread_local! {
    /// The context of the code that runs on this thread. Rhai passes none to its progress callback
    /// or to its iterators.
    static RUNNING: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// Runs script code so that it stops, even in a loop, once `context` is cancelled.
fn cancellable<T>(context: &Context, work: impl FnOnce() -> T) -> T {
    let outer = RUNNING.replace(Some(context.clone()));
    let outcome = work();
    RUNNING.set(outer);
    outcome
}

fn is_cancelled() -> bool {
    RUNNING.with_borrow(|context| {
        context
            .as_ref()
            .is_some_and(|context| context.cancel.is_cancelled())
    })
}

/// What `for` goes over in a string: its characters, or its targets if the plan got it as a
/// TargetSpec.
fn items_of(text: &str) -> Result<Vec<Dynamic>> {
    let is_spec = |context: &Context| context.target_specs.iter().any(|spec| spec == text);
    match RUNNING.with_borrow(|context| context.clone().filter(is_spec)) {
        Some(context) => {
            let targets = context.session.inventory.select(&text.into())?;
            Ok(targets
                .iter()
                .map(|target| convert::to_dynamic(target.into()))
                .collect())
        }
        None => Ok(text.chars().map(Dynamic::from).collect()),
    }
}
