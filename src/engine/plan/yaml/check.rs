//! Finds unknown names before any host is touched. Each error has the kind that it would have had in the run.

use std::collections::HashSet;

use super::{Form, Program};
use crate::base::error::Error;
use crate::base::value::Value;
use crate::base::value::types::Type;
use crate::engine::plan::puppet::{Code, EVALUATION, Expr, Kind, Scope, library, unknown_function};
use crate::engine::plan::{Header, Session, callee_problems, members};
use crate::engine::project::Location;

struct Checker<'a> {
    session: &'a Session,
    seen: &'a mut HashSet<Location>,
    problems: Vec<Error>,
}

/// What is known of the place of an expression.
#[derive(Clone, Copy)]
struct Setting {
    /// Whether every run reaches it. Elsewhere a variable may be guarded by `defined`.
    is_certain: bool,
    /// Whether it is inside `catch_errors`, where a plan may try a task that is not installed.
    is_caught: bool,
}

impl Program {
    pub fn problems(
        &self,
        session: &Session,
        header: &Header,
        seen: &mut HashSet<Location>,
    ) -> Vec<Error> {
        let (mut checker, mut scope) = (
            Checker {
                session,
                seen,
                problems: Vec::new(),
            },
            Scope::default(),
        );
        header
            .parameters
            .0
            .keys()
            .for_each(|name| declare(&mut scope, name));
        for step in &self.steps {
            checker.form(&step.body, &scope);
            if let Some(Form::Literal(Value::String(name))) = step.body.get(step.action.needs[0]) {
                let given = step.body.get("parameters").map_or(&[][..], Form::entries);
                let keys: Vec<&str> = given.iter().map(|(key, _)| key.text()).collect();
                let found =
                    callee_problems(session, step.action.function, name, &keys, checker.seen);
                checker.problems.extend(
                    found
                        .into_iter()
                        .map(|error| self.file.blame(error, &step.subject)),
                );
            }
            step.name.iter().for_each(|name| declare(&mut scope, name));
        }
        checker.form(&self.result, &scope);
        checker.problems
    }
}

fn declare(scope: &mut Scope, name: &str) {
    // Two branches may each set a variable, which is no fault.
    let _ = scope.set(name, Value::Null);
}

impl Checker<'_> {
    fn form(&mut self, form: &Form, scope: &Scope) {
        match form {
            Form::Literal(_) | Form::Respelt(..) => {}
            Form::Code(code) => self.expr(
                code,
                &code.tree,
                &mut scope.inner(),
                Setting {
                    is_certain: true,
                    is_caught: false,
                },
            ),
            Form::Broken(error) => self.problems.push(error.clone()),
            Form::List(items) => items.iter().for_each(|item| self.form(item, scope)),
            Form::Map(entries) => entries.iter().for_each(|(_, item)| self.form(item, scope)),
        }
    }

    fn expr(&mut self, code: &Code, expr: &Expr, scope: &mut Scope, mut setting: Setting) {
        let mut faults = Vec::new();
        match &expr.kind {
            Kind::Variable(name) if setting.is_certain => faults.extend(scope.get(name).err()),
            Kind::TypeName(name) => faults.extend(Type::parse(name).err().map(Error::call)),
            Kind::Assign(target, value) => {
                self.expr(code, value, scope, setting);
                for variable in target.kind.children().into_iter().chain([&**target]) {
                    if let Kind::Variable(name) = &variable.kind {
                        declare(scope, name);
                    }
                }
                return;
            }
            Kind::Call {
                name,
                is_method: true,
                ..
            } if members::names().any(|member| member == name) => {}
            Kind::Call {
                name, arguments, ..
            } => {
                let is_counted = arguments
                    .iter()
                    .all(|argument| !matches!(argument.kind, Kind::Splat(_)));
                faults.extend(match library::find(self.session, name) {
                    Some(function) => function.wrong_arity(arguments.len()).filter(|_| is_counted),
                    None => Some(unknown_function(self.session, name)),
                });
                setting.is_caught |= name == "catch_errors";
                if let (Some(Kind::Literal(Value::String(callee))), false) = (
                    arguments.first().map(|first| &first.kind),
                    setting.is_caught,
                ) {
                    let found = callee_problems(self.session, name, callee, &[], self.seen);
                    self.problems.extend(
                        found
                            .into_iter()
                            .map(|error| code.source.blame(error, expr.at)),
                    );
                }
            }
            Kind::Lambda(_) => setting.is_certain = false,
            _ => {}
        }
        self.problems.extend(
            faults
                .into_iter()
                .map(|error| code.source.blame(error.with_kind(EVALUATION), expr.at)),
        );
        for child in expr.kind.children() {
            self.expr(code, child, scope, setting);
            setting.is_certain &= !matches!(
                expr.kind,
                Kind::If(_) | Kind::Choice { .. } | Kind::Binary("and" | "or", ..)
            );
        }
    }
}
