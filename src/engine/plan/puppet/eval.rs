//! Evaluates the tree of an expression.

use std::sync::Arc;

use super::ast::{Expr, Kind, Otherwise};
use super::callable::BoundLambda;
use super::scope::Scope;
use super::{Source, epp, library, mistake, operators, text};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, key};
use crate::engine::plan::context::Closure;
use crate::engine::plan::{Context, Session, functions, members, size, unsupported};

/// The functions that see the variables of the code that calls them.
pub const INTROSPECTIVE: [&str; 4] = ["lookup", "getvar", "defined", "inline_epp"];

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
        let mut value = self.compute(expr);
        if grows {
            value = value.and_then(bounded);
        }
        value.map_err(|error| self.source.locate(error, expr.at))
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
            Kind::TypeName(text) => self.type_value(text)?,
            Kind::Array(items) => self.values(items)?.into(),
            Kind::Hash(pairs) => {
                let mut map = Map::new();
                for (key, value) in pairs {
                    let key = text::key(&self.value(key)?);
                    map.insert(key, self.value(value)?);
                }
                map.into()
            }
            Kind::Not(operand) => (!self.holds(operand)?).into(),
            Kind::Splat(operand) => match self.value(operand)? {
                Value::Null => Value::Array(Vec::new()),
                other => operators::to_array(other).into(),
            },
            Kind::Binary("and", left, right) => (self.holds(left)? && self.holds(right)?).into(),
            Kind::Binary("or", left, right) => (self.holds(left)? || self.holds(right)?).into(),
            Kind::Binary(operator, left, right) => {
                let left = self.value(left)?;
                let right = self.value(right)?;
                operators::binary(operator, left, right, &mut self.scope.captures)?
            }
            Kind::Assign(target, value) => {
                let value = self.value(value)?;
                self.assign(target, &value)?;
                value
            }
            Kind::Index(subject, keys) => match &subject.kind {
                // Borrow the variable, so that a loop over `$list[$i]` does not copy the list each
                // time.
                Kind::Variable(name) => {
                    let keys = self.values(keys)?;
                    operators::index(self.scope.get(name)?, &keys)?
                }
                Kind::TypeName(name) => {
                    let written = |it: &Value| {
                        it.downcast()
                            .map_or_else(|| text::quoted(it), Type::to_string)
                    };
                    let inside = Vec::from_iter(self.values(keys)?.iter().map(written));
                    self.type_value(&format!("{name}[{}]", inside.join(", ")))?
                }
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
            Kind::Apply {
                arguments,
                manifest,
            } => {
                let mut arguments =
                    Vec::from_iter(self.values(arguments)?.into_iter().map(key::all_as_text));
                arguments.insert(arguments.len().min(1), Value::object(manifest.clone()));
                functions::APPLY.call(&self.with_variables(), arguments)?
            }
            Kind::Lambda(lambda) => {
                let bound = BoundLambda {
                    lambda: lambda.clone(),
                    source: self.source.clone(),
                    scope: self.scope.inner(),
                    detached: false,
                };
                Value::object(Closure(Arc::new(bound)))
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
            Kind::Block(statements) => {
                let mut last = Value::Null;
                for statement in statements {
                    last = self.value(statement)?;
                }
                last
            }
        })
    }

    fn type_value(&self, text: &str) -> Result<Value> {
        let kind = self.context.session.project.parse_type(text);
        kind.map(Value::object).map_err(mistake)
    }

    /// The context for a function that sees this code's variables.
    fn with_variables(&self) -> Context {
        let mut context = self.context.clone();
        context.variables = Arc::new(self.scope.to_map());
        context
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

    /// Runs `work`, and then restores `$0`, `$1` and so on. What a condition captures lasts only
    /// for its own branch.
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
        let subject = self.value(subject)?;
        let mut fallback = None;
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
            (_, Value::Array(items)) if items.len() == targets.len() => {
                for (target, item) in targets.into_iter().zip(items) {
                    self.assign(target, item)?;
                }
                Ok(())
            }
            (_, Value::Map(map)) => {
                for target in targets {
                    match &target.kind {
                        Kind::Variable(name) if map.contains_key(name) => {
                            self.assign(target, &map[name])?
                        }
                        _ => return Err(mistake("the hash needs a key for each variable")),
                    }
                }
                Ok(())
            }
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
        if let (epp::PRINT, Some(printed)) = (name, &self.scope.printed) {
            arguments
                .iter()
                .try_for_each(|value| printed.locked().add(value))?;
            return Ok(Value::Null);
        }
        let session = &self.context.session;
        let Some(function) = library::find(session, name) else {
            if let Some(file) = session.project.file_of(name, "functions", "pp") {
                return session
                    .puppet_function(name, &file)?
                    .call(self.context, arguments);
            }
            return Err(match arguments.first() {
                Some(subject) if is_method && !name.contains("::") => mistake(format!(
                    "a value of type {} has no member '{name}'",
                    subject.type_name()
                )),
                _ => unknown_function(session, name),
            });
        };
        // Only the language's own functions know of keys that are not text.
        let arguments = if arguments.iter().any(key::has_others) && !library::has(function) {
            arguments.into_iter().map(key::all_as_text).collect()
        } else {
            arguments
        };
        if INTROSPECTIVE.contains(&name) {
            return bounded(function.call(&self.with_variables(), arguments)?);
        }
        bounded(function.call(self.context, arguments)?)
    }
}

pub fn unknown_function(session: &Session, name: &str) -> Error {
    if let Some(refusal) = unsupported::function(name) {
        return refusal;
    }
    let module = name.split("::").next().unwrap_or_default();
    if let Some(file) =
        session
            .project
            .file_of(name, &format!("lib/puppet/functions/{module}"), "rb")
    {
        let what = format!(
            "{name}, a function in Ruby ({}),",
            session.project.shorten(&file)
        );
        return unsupported::refusal(what, "write it in the Puppet language, or as a task");
    }
    let functions = library::all()
        .chain(session.functions())
        .map(|function| function.name());
    mistake(format!("no function is named '{name}'"))
        .hint("docs/functions.md lists them; a module's functions in Ruby run only inside an apply block")
        .suggest(name, functions.chain(members::names()))
}

/// Returns the value, unless it is too large.
fn bounded(value: Value) -> Result<Value> {
    size::allow_in_expression(size::weight(&value))?;
    Ok(value)
}
