//! Takes a function's arguments one at a time, and says what is wrong with them.

use std::collections::VecDeque;
use std::time::Duration;

use super::Function;
use crate::base::error::{Error, Result};
use crate::base::value::binary::Binary;
use crate::base::value::{Map, REDACTED, Value};
use crate::engine::executor::limits;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::plan::context::Closure;

pub struct Args {
    function: &'static Function,
    rest: VecDeque<Value>,
    taken: usize,
    lenient: bool,
}

impl Args {
    pub(super) fn new(function: &'static Function, arguments: Vec<Value>, lenient: bool) -> Args {
        Args {
            function,
            rest: arguments.into(),
            taken: 0,
            lenient,
        }
    }

    pub fn name(&self) -> &'static str {
        self.function.name()
    }

    pub fn problem(&self, what: impl std::fmt::Display) -> Error {
        Error::call(format!("{}: {what}", self.name()))
            .hint(format!("it is {}", self.function.signature))
    }

    pub fn len(&self) -> usize {
        self.rest.len()
    }

    /// The next argument, or null once there are none left.
    pub fn value(&mut self) -> Value {
        self.taken += 1;
        self.rest.pop_front().unwrap_or_default()
    }

    /// The argument after the next, which then stays the next.
    pub fn second(&mut self) -> Value {
        self.rest.remove(1).unwrap_or_default()
    }

    /// The next argument, which `convert` must accept.
    pub fn take<T>(&mut self, wanted: &str, convert: impl Fn(&Value) -> Option<T>) -> Result<T> {
        let value = self.value();
        convert(&value).ok_or_else(|| {
            self.problem(format!(
                "argument {} should be {wanted}, not {}",
                self.taken,
                value.type_name()
            ))
        })
    }

    /// The next argument, if `convert` accepts it.
    pub fn maybe<T>(&mut self, convert: impl Fn(&Value) -> Option<T>) -> Option<T> {
        let converted = convert(self.rest.front()?)?;
        self.value();
        Some(converted)
    }

    pub fn text(&mut self) -> Result<String> {
        self.take("a string", |value| value.as_str().map(str::to_owned))
    }

    /// A string, or a secret that holds one.
    pub fn secret_text(&mut self) -> Result<String> {
        let text = self.take("a string", |value| match value {
            Value::Object(_) => None,
            _ => value.reveal().as_str().map(str::to_owned),
        })?;
        self.refuse_pasted_secret(text)
    }

    pub fn refuse_pasted_secret(&self, text: String) -> Result<String> {
        if text.contains(REDACTED) {
            let problem =
                self.problem(format!("a secret was pasted into its text as '{REDACTED}'"));
            return Err(problem.hint(
                "paste secret.unwrap, or better pass the secret in _env_vars or to a template",
            ));
        }
        Ok(text)
    }

    /// Binary data, if the next argument is that.
    pub fn maybe_binary(&mut self) -> Option<Vec<u8>> {
        self.maybe(|value| Binary::bytes_of(value).map(<[u8]>::to_vec))
    }

    pub fn next_is_sensitive(&self) -> bool {
        matches!(self.rest.front(), Some(Value::Sensitive(_)))
    }

    pub fn maybe_text(&mut self) -> Option<String> {
        self.maybe(|value| value.as_str().map(str::to_owned))
    }

    pub fn list(&mut self) -> Result<Vec<Value>> {
        self.take("an array", |value| match value {
            Value::Array(items) => Some(items.clone()),
            other => crate::engine::plan::members::member(other, "results")
                .map(|results| results.items().to_vec()),
        })
    }

    /// A map that may be left out, and that must be the last argument.
    pub fn options(&mut self) -> Result<Map> {
        let options = self.take("a map", |value| {
            if value.is_null() {
                Some(Map::new())
            } else {
                value.as_map().cloned()
            }
        })?;
        if self.rest.is_empty() {
            Ok(options)
        } else {
            Err(self.problem("its map of options must come last"))
        }
    }

    /// Returns the options, and refuses any key that is not `known`. In a YAML plan such a key is
    /// dropped with a warning.
    pub fn known(&self, options: Map, known: &[&str]) -> Result<Value> {
        let (options, unknown): (Map, Map) = options
            .into_iter()
            .partition(|(key, _)| known.contains(&key.as_str()));
        for key in unknown.keys() {
            let problem = Error::call(format!("{} has no option named '{key}'", self.name()));
            if !self.lenient {
                return Err(problem
                    .hint(format!("its options are {}", known.join(", ")))
                    .suggest(key, known));
            }
            log::warn!("{problem}, so it is ignored");
        }
        Ok(options.into())
    }

    /// An option that is true or false. Null is false.
    pub fn flag(&self, options: &Value, key: &str) -> Result<bool> {
        match options.get(key) {
            given @ (Value::Null | Value::Bool(_)) => Ok(given.is_true()),
            other => Err(self.problem(format!(
                "{key} should be true or false, not {}",
                other.type_name()
            ))),
        }
    }

    /// Reads `_run_as`. A value of another type must not leave the step to the login user.
    pub fn run_as(&self, options: &Value) -> Result<Option<String>> {
        match options.get("_run_as") {
            Value::Null => Ok(None),
            Value::String(user) => Ok(Some(user.to_string())),
            other => Err(self.problem(format!(
                "_run_as should be a user's name, not {}",
                other.type_name()
            ))),
        }
    }

    /// Reads a number of seconds. Null gives `None`.
    pub fn seconds(&self, value: &Value) -> Result<Option<Duration>> {
        if value.is_null() {
            return Ok(None);
        }
        let Some(number) = value.as_number() else {
            return Err(self.problem(format!("{value} is not a number of seconds")));
        };
        let duration = limits::seconds(number).map_err(|why| self.problem(why))?;
        Ok(Some(duration))
    }

    pub fn targets(&mut self, context: &Context) -> Result<Vec<Target>> {
        context.session.inventory.select(&self.value())
    }

    pub fn target(&mut self, context: &Context) -> Result<Target> {
        match &self.targets(context)?[..] {
            [only] => Ok(only.clone()),
            several => Err(self
                .problem(format!(
                    "exactly one target is needed, but {} are named",
                    several.len()
                ))
                .with_kind("bolt.inventory/validation-error")),
        }
    }

    /// Takes the last argument if it is a block.
    pub fn maybe_block(&mut self) -> Option<Closure> {
        let block = self.rest.back()?.downcast::<Closure>()?.clone();
        self.rest.pop_back();
        Some(block)
    }

    /// Takes the last argument, which must be a block.
    pub fn block(&mut self) -> Result<Closure> {
        let last = self.rest.pop_back().unwrap_or_default();
        last.downcast().cloned().ok_or_else(|| {
            self.problem(format!(
                "its last argument should be a block, not {}",
                last.type_name()
            ))
        })
    }
}
