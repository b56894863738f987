//! The functions that plans call. Each is declared once, for both plan languages and for the
//! manual.

mod apply;
mod args;
mod control;
mod data;
mod local;
mod lookup;
mod step_args;
mod steps;
mod targets;
mod text;
mod threads;

use std::ops::RangeInclusive;

pub use apply::{APPLY, RESOURCES_STEP};
pub use args::Args;
pub use control::caught;
pub use threads::Future;

use super::Context;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

pub struct Function {
    /// `name(required, [optional])`. A block is always last. `[more...]` is for functions that Rhai
    /// does not get.
    pub signature: &'static str,
    pub doc: &'static str,
    pub body: fn(&Context, Args) -> Result<Value>,
}

/// The engine's own functions, by topic.
pub const TOPICS: [(&str, &[Function]); 7] = [
    ("Steps", steps::FUNCTIONS),
    ("Puppet manifests", apply::FUNCTIONS),
    ("Targets", targets::FUNCTIONS),
    ("Errors, parallel work and waiting", control::FUNCTIONS),
    ("Data and text", data::FUNCTIONS),
    ("Patterns and digests", text::FUNCTIONS),
    ("This machine", local::FUNCTIONS),
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    TOPICS.iter().flat_map(|(_, functions)| functions.iter())
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    /// The function's namespace, which may be empty, and the rest of its name.
    pub fn parts(&self) -> (&'static str, &'static str) {
        self.name().rsplit_once("::").unwrap_or(("", self.name()))
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        let inside = self
            .signature
            .trim_end_matches(')')
            .split_once('(')
            .map_or("", |(_, inside)| inside);
        inside.split(", ").filter(|parameter| !parameter.is_empty())
    }

    pub fn arity(&self) -> RangeInclusive<usize> {
        let max = if self.signature.contains("...") {
            usize::MAX
        } else {
            self.parameters().count()
        };
        let required = self
            .parameters()
            .filter(|parameter| !parameter.starts_with('['));
        required.count()..=max
    }

    pub fn wrong_arity(&self, given: usize) -> Option<Error> {
        if self.arity().contains(&given) {
            return None;
        }
        let problem = Error::call(format!("{} is given {given} arguments", self.name()));
        Some(problem.hint(format!("it is {}", self.signature)))
    }

    /// Whether a rehearsal must answer this function with a stub, because the function reaches
    /// hosts or services, or changes this machine, other than through a step.
    fn needs_stub(&self, context: &Context) -> bool {
        let extensions = context.session.extensions.iter();
        let mut of_modules = extensions.flat_map(|extension| extension.functions());
        ["file::write", "file::delete"].contains(&self.name())
            || of_modules.any(|function| function.name() == self.name())
    }

    pub fn call(&'static self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        context.proceed()?;
        if let Some(problem) = self.wrong_arity(arguments.len()) {
            return Err(problem);
        }
        if let Some(rehearsal) = context.rehearsal()
            && self.needs_stub(context)
        {
            let names = self
                .parameters()
                .map(|name| name.trim_matches(['[', ']']).to_owned());
            return rehearsal.call(
                "function",
                self.name(),
                Value::Map(names.zip(arguments).collect()),
            );
        }
        (self.body)(context, Args::new(self, arguments, context.lenient))
    }
}
