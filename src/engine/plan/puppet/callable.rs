//! What lambdas, modules' functions, plans and templates share: parameters that get their values.

use std::sync::Arc;

use super::ast::{Definition, Lambda, Parameter};
use super::eval::Evaluator;
use super::scope::{Jump, Scope};
use super::{Source, mistake, parser};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::plan::context::{Block, Closure};
use crate::engine::plan::{Context, Session};
use crate::engine::project::Location;

impl Evaluator<'_> {
    /// Gives the parameters their values in order. `owner` is such as "the lambda".
    fn bind_by_position(
        &mut self,
        owner: &str,
        parameters: &[Parameter],
        arguments: Vec<Value>,
    ) -> Result<()> {
        let given = arguments.len();
        let miscounted = || {
            mistake(format!(
                "{owner} takes {} values, but is given {given}",
                parameters.len()
            ))
        };
        let mut arguments = arguments.into_iter();
        for parameter in parameters {
            let value = match (arguments.next(), &parameter.default) {
                (Some(first), _) if parameter.takes_rest => {
                    std::iter::once(first).chain(arguments.by_ref()).collect()
                }
                (Some(value), _) => value,
                (None, Some((default, _))) if parameter.takes_rest => {
                    self.value(default)?.items().to_vec().into()
                }
                (None, Some((default, _))) => self.value(default)?,
                (None, None) if parameter.takes_rest => Value::Array(Vec::new()),
                (None, None) => return Err(miscounted()),
            };
            self.bind(owner, parameter, value)?;
        }
        match arguments.next() {
            Some(_) => Err(miscounted()),
            None => Ok(()),
        }
    }

    /// Gives the parameters their values by name. Undef selects a parameter's default.
    pub(super) fn bind_by_name(
        &mut self,
        owner: &str,
        parameters: &[Parameter],
        mut given: Map,
    ) -> Result<()> {
        let names = || parameters.iter().map(|parameter| &parameter.name);
        if let Some(stranger) = given
            .keys()
            .find(|name| !names().any(|known| known == *name))
        {
            let error = mistake(format!("{owner} has no parameter named '{stranger}'"));
            return Err(error.suggest(stranger, names()));
        }
        for parameter in parameters {
            let value = match (given.swap_remove(&parameter.name), &parameter.default) {
                (None | Some(Value::Null), Some((default, _))) => self.value(default)?,
                (Some(value), _) => value,
                (None, None) => {
                    return Err(mistake(format!(
                        "{owner} needs the parameter '{}'",
                        parameter.name
                    )));
                }
            };
            self.bind(owner, parameter, value)?;
        }
        Ok(())
    }

    fn bind(&mut self, owner: &str, parameter: &Parameter, value: Value) -> Result<()> {
        let subject = || format!("{owner}'s ${}", parameter.name);
        if let Some(text) = &parameter.kind {
            // The type of `*$rest` is that of each item, unless it is an array's.
            let is_of_items = parameter.takes_rest && !text.starts_with("Array");
            let values = if is_of_items {
                value.items()
            } else {
                std::slice::from_ref(&value)
            };
            for value in values {
                self.require_type(text, value, subject)?;
            }
        }
        self.scope.set(&parameter.name, value)
    }

    fn require_type(&self, text: &str, value: &Value, subject: impl Fn() -> String) -> Result<()> {
        let kind = self.context.session.project.parse_type(text);
        let kind = kind.map_err(|why| mistake(why).within(subject()))?;
        match kind.mismatch(value, kind.is_sensitive()) {
            Some(why) => Err(mistake(format!("{} {why}", subject()))),
            None => Ok(()),
        }
    }

    /// Runs a lambda's or a function's body. `leaving` is the jump that ends it early.
    fn invoke(
        &mut self,
        owner: &str,
        lambda: &Lambda,
        arguments: Vec<Value>,
        leaving: impl Fn(Error) -> Result<Value>,
    ) -> Result<Value> {
        self.bind_by_position(owner, &lambda.parameters, arguments)?;
        let value = self.value(&lambda.body).or_else(leaving)?;
        if let Some(text) = &lambda.returns {
            self.require_type(text, &value, || format!("the value of {owner}"))?;
        }
        Ok(value)
    }
}

/// A lambda, with the variables that it can see.
#[derive(Clone)]
pub struct BoundLambda {
    pub lambda: Arc<Lambda>,
    pub source: Arc<Source>,
    pub scope: Scope,
    /// Whether the lambda runs on another thread, where `return` ends only the block.
    pub detached: bool,
}

impl Block for BoundLambda {
    fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        context.proceed()?;
        let mut evaluator = Evaluator {
            context,
            source: &self.source,
            scope: self.scope.clone(),
        };
        let outcome = evaluator.invoke("the lambda", &self.lambda, arguments, |error| {
            Jump::Next.catch(error)
        });
        if self.detached {
            outcome.or_else(|error| Jump::Return.catch(error))
        } else {
            outcome
        }
    }

    fn detach(&self) -> Result<Closure> {
        Ok(Closure(Arc::new(BoundLambda {
            detached: true,
            ..self.clone()
        })))
    }

    fn arity(&self) -> usize {
        self.lambda.parameters.len()
    }

    fn only_appends(&self) -> bool {
        super::appending::only_appends(&self.lambda)
    }
}

/// The plan or the function that a `.pp` file holds.
pub struct Defined {
    pub source: Arc<Source>,
    pub(super) definition: Definition,
}

impl Defined {
    /// `keyword` is `plan` or `function`, and `name` is what the file's path says.
    pub fn read(session: &Session, file: &Location, keyword: &str, name: &str) -> Result<Defined> {
        let source = Source::of_file(session.project.shorten(file), &file.text()?);
        let definition = parser::definition(&source, keyword)
            .map_err(|error| error.with_kind(super::LANGUAGE))?;
        if !definition.name.eq_ignore_ascii_case(name) {
            let why = format!(
                "this {keyword} is named {}, but its file makes it {name}",
                definition.name
            );
            return Err(source.locate(Error::call(why), definition.at));
        }
        Ok(Defined {
            source: Arc::new(source),
            definition,
        })
    }

    /// Calls it as a function. It sees none of its caller's variables.
    pub fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        let mut evaluator = Evaluator {
            context: &context.deeper()?,
            source: &self.source,
            scope: Scope::default(),
        };
        let Definition { name, lambda, .. } = &self.definition;
        evaluator.invoke(name, lambda, arguments, Jump::leave_plan)
    }
}
