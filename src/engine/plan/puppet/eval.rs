//! Walks the tree.

use std::sync::Arc;

use super::ast::{Expr, Kind, Lambda, Otherwise};
use super::scope::{Jump, Scope};
use super::{Source, library, mistake, operators, text};
use crate::base::error::{Error, Result};
use crate::base::value::types::Type;
use crate::base::value::{Map, Value};
use crate::engine::plan::context::{Block, Closure};
pub use crate::engine::plan::size::HEAVIEST;
use crate::engine::plan::size::ITEM;
use crate::engine::plan::{Context, Session, members};

/// How deeply a value that an expression builds may be nested.
const DEEPEST: usize = 128;

/// The functions that see the variables of the code that calls them.
const INTROSPECTIVE: [&str; 3] = ["lookup", "getvar", "defined"];

pub struct Evaluator<'a> {
    pub context: &'a Context,
    pub source: &'a Arc<Source>,
    pub scope: Scope,
}

impl Evaluator<'_> {
    pub fn value(&mut self, expr: &Expr) -> Result<Value> {
        let grows = matches!(
            expr.kind,
            Kind::Text(_) | Kind::Array(_) | Kind::Hash(_) | Kind::Binary(..)
        );
        let value = self
            .compute(expr)
            .and_then(|value| if grows { bounded(value) } else { Ok(value) });
        value.map_err(|error| self.source.blame(error, expr.at))
    }

    fn compute(&mut self, expr: &Expr) -> Result<Value> {
        Ok(match &expr.kind {
            Kind::Literal(value) => value.clone(),
            Kind::Text(pieces) => self
                .values(pieces)?
                .iter()
                .map(text::interpolated)
                .collect::<String>()
                .into(),
            Kind::Variable(name) => self.scope.get(name)?.clone(),
            Kind::TypeName(name) => Value::object(Type::parse(name).map_err(mistake)?),
            Kind::Array(items) => self.values(items)?.into(),
            Kind::Hash(pairs) => {
                let pair = |(key, value): &(Expr, Expr)| {
                    Ok((text::key(&self.value(key)?), self.value(value)?))
                };
                pairs.iter().map(pair).collect::<Result<Map>>()?.into()
            }
            Kind::Not(operand) => (!self.holds(operand)?).into(),
            Kind::Splat(operand) => self.value(operand)?.items().to_vec().into(),
            Kind::Binary("and", left, right) => (self.holds(left)? && self.holds(right)?).into(),
            Kind::Binary("or", left, right) => (self.holds(left)? || self.holds(right)?).into(),
            Kind::Binary(operator, left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                operators::binary(operator, left, right, &mut self.scope.captures)?
            }
            Kind::Assign(target, value) => {
                let value = self.value(value)?;
                self.assign(target, &value)?;
                value
            }
            Kind::Index(subject, keys) => match &subject.kind {
                // Spares a loop over `$list[$i]` a copy of the list each time.
                Kind::Variable(name) => self
                    .values(keys)
                    .and_then(|it| operators::index(self.scope.get(name)?, &it))?,
                _ => operators::index(&self.value(subject)?, &self.values(keys)?)?,
            },
            Kind::Call {
                name,
                arguments,
                is_method,
            } => {
                let arguments = self.values(arguments)?;
                self.call(name, arguments, *is_method)?
            }
            Kind::Lambda(lambda) => {
                let (lambda, source, scope) =
                    (lambda.clone(), self.source.clone(), self.scope.inner());
                Value::object(Closure(Arc::new(Bound {
                    lambda,
                    source,
                    scope,
                    detached: false,
                })))
            }
            Kind::If(branches) => self.keeping_captures(|this| {
                for (condition, block) in branches {
                    if this.holds(condition)? {
                        return this.value(block);
                    }
                }
                Ok(Value::Null)
            })?,
            Kind::Choice {
                subject,
                options,
                is_selector,
            } => self.keeping_captures(|this| this.choose(subject, options, *is_selector))?,
            Kind::Block(statements) => statements
                .iter()
                .try_fold(Value::Null, |_, statement| self.value(statement))?,
        })
    }

    fn holds(&mut self, condition: &Expr) -> Result<bool> {
        self.value(condition).map(|value| value.is_truthy())
    }

    fn values(&mut self, all: &[Expr]) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for expr in all {
            match (&expr.kind, self.value(expr)?) {
                (Kind::Splat(_), Value::Array(items)) => values.extend(items),
                (_, value) => values.push(value),
            }
        }
        Ok(values)
    }

    /// What a condition captures lasts only for its own branch.
    fn keeping_captures(&mut self, work: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let outer = self.scope.captures.clone();
        let value = work(self);
        self.scope.captures = outer;
        value
    }

    fn choose(
        &mut self,
        subject: &Expr,
        options: &[(Vec<Expr>, Expr)],
        is_selector: bool,
    ) -> Result<Value> {
        let (subject, mut fallback) = (self.value(subject)?, None);
        for (patterns, result) in options {
            for pattern in self.values(patterns)? {
                if pattern.downcast::<Otherwise>().is_some() {
                    fallback = Some(result);
                } else if operators::fits(&subject, &pattern, &mut self.scope.captures) {
                    return self.value(result);
                }
            }
        }
        match fallback {
            Some(result) => self.value(result),
            None if !is_selector => Ok(Value::Null),
            None => Err(mistake(format!(
                "no option of the selector matches {:.80}",
                text::quoted(&subject)
            ))
            .hint("add `default => ...`")),
        }
    }

    fn assign(&mut self, target: &Expr, value: &Value) -> Result<()> {
        let targets = target.kind.children();
        match (&target.kind, value) {
            (Kind::Variable(name), _) => self.scope.set(name, value.clone()),
            (_, Value::Array(items)) if items.len() == targets.len() => targets
                .into_iter()
                .zip(items)
                .try_for_each(|(target, item)| self.assign(target, item)),
            (_, Value::Map(map)) => targets
                .into_iter()
                .try_for_each(|target| match &target.kind {
                    Kind::Variable(name) if map.contains_key(name) => {
                        self.assign(target, &map[name])
                    }
                    _ => Err(mistake("the hash needs a key for each variable")),
                }),
            _ => Err(mistake(format!(
                "{0} variables need a hash, or an array of {0} items",
                targets.len()
            ))),
        }
    }

    fn call(&mut self, name: &str, arguments: Vec<Value>, is_method: bool) -> Result<Value> {
        let member = match &arguments[..] {
            [subject] if is_method => members::member(subject, name),
            [set, Value::String(target)] if name == "find" => {
                set.downcast().map(|set| members::find(set, target))
            }
            _ => None,
        };
        if let Some(value) = member {
            return Ok(value);
        }
        let session = &self.context.session;
        let function = library::find(session, name).ok_or_else(|| {
            match arguments.first().filter(|_| is_method) {
                Some(subject) => mistake(format!(
                    "a value of type {} has no member '{name}'",
                    subject.type_name()
                )),
                None => unknown_function(session, name),
            }
        })?;
        let mut context = self.context.clone();
        if INTROSPECTIVE.contains(&name) {
            context.variables = Arc::new(self.scope.to_map());
        }
        bounded(function.call(&context, arguments)?)
    }
}

pub fn unknown_function(session: &Session, name: &str) -> Error {
    let functions = library::all()
        .chain(session.functions())
        .map(|function| function.name());
    mistake(format!("no function is named '{name}'"))
        .hint("docs/functions.md lists them; a module's own functions are not loaded")
        .suggest(name, functions.chain(members::names()))
}

fn bounded(value: Value) -> Result<Value> {
    match weight(&value) {
        ..=HEAVIEST => Ok(value),
        _ => Err(too_large()),
    }
}

pub fn too_large() -> Error {
    mistake(format!(
        "a value is larger than {} MiB, or nested more than {DEEPEST} levels deep",
        HEAVIEST >> 20
    ))
}

/// Past the limit if it is nested too deeply.
pub fn weight(value: &Value) -> usize {
    fn at(value: &Value, depth: usize) -> usize {
        ITEM + match value {
            _ if depth > DEEPEST => HEAVIEST,
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(|item| at(item, depth + 1)).sum(),
            Value::Map(map) => map
                .iter()
                .map(|(key, item)| key.len() + at(item, depth + 1))
                .sum(),
            Value::Sensitive(inner) => at(inner, depth + 1),
            _ => 0,
        }
    }
    at(value, 0)
}

/// A lambda, with the variables that it can see.
#[derive(Clone)]
struct Bound {
    lambda: Arc<Lambda>,
    source: Arc<Source>,
    scope: Scope,
    /// On another thread `return` ends only the block.
    detached: bool,
}

impl Block for Bound {
    fn call(&self, context: &Context, arguments: Vec<Value>) -> Result<Value> {
        context.proceed()?;
        let mut evaluator = Evaluator {
            context,
            source: &self.source,
            scope: self.scope.clone(),
        };
        let (parameters, given) = (&self.lambda.parameters, arguments.len());
        let miscounted = || {
            mistake(format!(
                "the lambda takes {} values, but is given {given}",
                parameters.len()
            ))
        };
        let mut arguments = arguments.into_iter();
        for parameter in parameters {
            let value = match arguments.next() {
                Some(value) => value,
                None => evaluator.value(parameter.default.as_ref().ok_or_else(miscounted)?)?,
            };
            if let Some(why) = parameter
                .kind
                .as_ref()
                .and_then(|kind| kind.mismatch(&value, false))
            {
                return Err(mistake(format!("the lambda's ${} {why}", parameter.name)));
            }
            evaluator.scope.set(&parameter.name, value)?;
        }
        if arguments.next().is_some() {
            return Err(miscounted());
        }
        let outcome = evaluator
            .value(&self.lambda.body)
            .or_else(|error| Jump::Next.land(error));
        if self.detached {
            outcome.or_else(|error| Jump::Return.land(error))
        } else {
            outcome
        }
    }

    fn detach(&self) -> Result<Closure> {
        Ok(Closure(Arc::new(Bound {
            detached: true,
            ..self.clone()
        })))
    }

    fn arity(&self) -> usize {
        self.lambda.parameters.len()
    }
}
