//! The functions that plans call. Each is declared once, for both plan languages and for the manual.

mod args;
mod control;
mod data;
mod local;
mod steps;
mod targets;
mod threads;

use std::ops::RangeInclusive;

pub use args::Args;
pub use threads::Future;

use super::Context;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

pub struct Function {
    /// `name(required, [optional])`. A block is always last. `[more...]` is for functions that Rhai does not get.
    pub signature: &'static str,
    pub doc: &'static str,
    pub body: fn(&Context, Args) -> Result<Value>,
}

/// The engine's own functions, by topic.
pub const TOPICS: [(&str, &[Function]); 5] = [
    ("Steps", steps::FUNCTIONS),
    ("Targets", targets::FUNCTIONS),
    ("Errors, parallel work and waiting", control::FUNCTIONS),
    ("Data and text", data::FUNCTIONS),
    ("This machine", local::FUNCTIONS),
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    TOPICS.iter().flat_map(|(_, functions)| functions.iter())
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    /// Its namespace, which may be empty, and the rest of its name.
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
        let most = if self.signature.contains("...") {
            usize::MAX
        } else {
            self.parameters().count()
        };
        self.parameters()
            .filter(|parameter| !parameter.starts_with('['))
            .count()..=most
    }

    pub fn wrong_arity(&self, given: usize) -> Option<Error> {
        let problem = || {
            Error::call(format!("{} is given {given} arguments", self.name()))
                .hint(format!("it is {}", self.signature))
        };
        (!self.arity().contains(&given)).then(problem)
    }

    pub fn call(&'static self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        context.proceed()?;
        self.wrong_arity(arguments.len()).map_or(Ok(()), Err)?;
        // These reach hosts and services, or change this machine, by ways of their own.
        let is_own_way = || {
            let mut modules = context
                .session
                .extensions
                .iter()
                .flat_map(|it| it.functions());
            ["file::write", "file::delete"].contains(&self.name())
                || modules.any(|it| it.name() == self.name())
        };
        if let Some(rehearsal) = context.rehearsal().filter(|_| is_own_way()) {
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
