//! Bolt's YAML plans: a list of steps, whose strings may be expressions.

mod check;
mod form;
mod step;

use std::sync::Arc;

use form::Form;
use step::Step;

use super::puppet::{Jump, Scope, require_returnable};
use super::{Context, Header, INVALID, Session};
use crate::base::error::{Error, Place, Result};
use crate::base::value::{Map, Value, map};
use crate::base::yaml::{Kind, Node};
use crate::engine::project::{Location, Project};
use crate::engine::resources::subject_of;
use crate::engine::task::Parameters;

const KEYS: [&str; 6] = [
    "description",
    "private",
    "version",
    "parameters",
    "steps",
    "return",
];
const PARAMETER_KEYS: [&str; 3] = ["type", "default", "description"];

pub struct Program {
    file: File,
    steps: Vec<Step>,
    result: Form,
}

struct File {
    /// The file's name as errors show it.
    name: Arc<str>,
    text: Arc<str>,
}

impl File {
    /// Points the error at the node's text, or else at the first word of its line.
    fn locate(&self, error: Error, node: &Node) -> Error {
        let place = Place::new(&self.name, &self.text, node.line, 1);
        error.at(place.at_word(Some(node.text())))
    }

    /// Points each mistake in a list of resources at its own line, and any other error at the list.
    fn locate_in_resources(&self, error: Error, list: &Node) -> Error {
        error.map_each(|mistake| {
            let subject = subject_of(&mistake);
            let words: Vec<&str> = subject.iter().map(String::as_str).collect();
            let line = list.line_of(&words).unwrap_or(list.line);
            let place = Place::new(&self.name, &self.text, line, 1);
            mistake.at(place.at_word(words.last().copied()))
        })
    }

    fn invalid(&self, why: impl Into<String>, node: &Node) -> Error {
        self.locate(Error::new(INVALID, why), node)
    }

    /// An error for each key of the map that is not `known`.
    fn unknown_keys(&self, map: &Node, known: &[&str], owner: &str) -> Vec<Error> {
        let unknown = map
            .entries()
            .iter()
            .map(|(key, _)| key)
            .filter(|key| !known.contains(&key.text()));
        let error = |key: &Node| {
            let error = self.invalid(format!("{owner} cannot have the key '{}'", key.text()), key);
            error
                .hint(format!("its keys are {}", known.join(", ")))
                .suggest(key.text(), known)
        };
        unknown.map(error).collect()
    }

    fn header(&self, project: &Project, plan: &Node, problems: &mut Vec<Error>) -> Header {
        let misfit = |key: &str, wanted: &str, fits: fn(&Value) -> bool| {
            let node = plan.get(key)?;
            let value = node.to_value();
            if value.is_null() || fits(&value) {
                return None;
            }
            Some(self.invalid(format!("'{key}' should be {wanted}"), node))
        };
        problems.extend(misfit("private", "true or false", |value| {
            value.as_bool().is_some()
        }));
        problems.extend(misfit("parameters", "a map of names", |value| {
            value.as_map().is_some()
        }));
        let mut parameters = Parameters::default();
        for (name, declared) in plan.get("parameters").map_or(&[][..], Node::entries) {
            problems.extend(self.unknown_keys(
                declared,
                &PARAMETER_KEYS,
                &format!("parameter '{}'", name.text()),
            ));
            match Parameters::read(
                project,
                &map! { name.text() => declared.to_value() }.into(),
                "Any",
            ) {
                Ok(one) => parameters.0.extend(one.0),
                Err(why) => problems.push(self.invalid(why, name)),
            }
        }
        if let Some(declared) = plan.get("parameters") {
            parameters.keep_spellings(declared);
        }
        let given = |key: &str| {
            plan.get(key)
                .map(Node::to_value)
                .filter(|value| !value.is_null())
        };
        let private = given("private").is_some_and(|flag| flag.is_true());
        Header {
            summary: None,
            description: given("description").map(|text| text.to_string()),
            private,
            parameters,
        }
    }
}

impl Program {
    /// Reads a plan. Everything that is malformed in it is reported together.
    pub fn read(session: &Session, location: &Location) -> Result<(Header, Program)> {
        let file = File {
            name: session.project.shorten(location).into(),
            text: location.text()?.into(),
        };
        let plan = Node::parse_strictly(&file.text, (*file.name).as_ref())
            .map_err(|error| error.with_kind(INVALID))?;
        let mut problems = file.unknown_keys(&plan, &KEYS, "a plan");
        let header = file.header(&session.project, &plan, &mut problems);
        let mut steps: Vec<Step> = Vec::new();
        match plan.get("steps").map(|steps| &steps.kind) {
            Some(Kind::List(nodes)) => {
                let mut names: std::collections::HashSet<String> =
                    header.parameters.0.keys().cloned().collect();
                for node in nodes {
                    steps.extend(Step::read(&file, node, &mut names, &mut problems));
                }
            }
            _ => problems.push(file.invalid(
                "a plan needs 'steps', a list",
                plan.get("steps").unwrap_or(&plan),
            )),
        }
        let result = match plan.get("return") {
            Some(node) => Form::read(&file, node, None),
            None => Form::Literal(Value::Null),
        };
        Error::all(problems)?;
        Ok((
            header,
            Program {
                file,
                steps,
                result,
            },
        ))
    }

    pub fn run(&self, context: &Context, header: &Header, parameters: Map) -> Result<Value> {
        let mut context = context.clone();
        let mut scope = Scope::default();
        context.lenient = true;
        for (name, value) in parameters {
            if let Some(declared) = header.parameters.0.get(&name) {
                declared.admit_targets(&value, &context.session.inventory)?;
            }
            scope.set(&name, value)?;
        }
        let value = self
            .run_steps(&context, &mut scope)
            .or_else(Jump::leave_plan)?;
        require_returnable(&value).map_err(|error| error.within(&self.file.name))?;
        Ok(value)
    }

    /// Runs every step, and then evaluates `return`.
    fn run_steps(&self, context: &Context, scope: &mut Scope) -> Result<Value> {
        for step in &self.steps {
            step.run(&self.file, context, scope)?;
        }
        self.result.evaluate(context, scope)
    }
}
