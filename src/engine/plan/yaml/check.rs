//! Finds unknown names before any host is touched. Each error has the kind that it would have had
//! in the run.

use std::collections::HashSet;

use super::{Form, Program};
use crate::base::error::Error;
use crate::base::value::Value;
use crate::base::value::types::Type;
use crate::engine::plan::puppet::{Code, EVALUATION, Expr, Kind, Scope, library, unknown_function};
use crate::engine::plan::{Header, Session, callee_problems, members};
use crate::engine::project::Location;
use crate::engine::resources::{check_known_parts, keep_spellings};

struct Checker<'a> {
    session: &'a Session,
    seen: &'a mut HashSet<Location>,
    problems: Vec<Error>,
}

/// What is known of the place of an expression.
#[derive(Clone, Copy)]
struct Surroundings {
    /// Whether every run reaches the expression. Elsewhere a variable may be guarded by `defined`.
    is_certain: bool,
    /// Whether the expression is inside `catch_errors`, where a plan may try a task that is not
    /// installed.
    is_caught: bool,
}

impl Program {
    pub fn problems(
        &self,
        session: &Session,
        header: &Header,
        seen: &mut HashSet<Location>,
    ) -> Vec<Error> {
        let mut checker = Checker {
            session,
            seen,
            problems: Vec::new(),
        };
        let mut scope = Scope::default();
        for name in header.parameters.0.keys() {
            declare(&mut scope, name);
        }
        for step in &self.steps {
            checker.form(&step.body, &scope);
            if let Some(Form::Literal(Value::String(name))) = step.body.get(step.action.needs[0]) {
                let given = step.body.get("parameters").map_or(&[][..], Form::entries);
                let keys: Vec<&str> = given.iter().map(|(key, _)| key.text()).collect();
                let found =
                    callee_problems(session, step.action.function, name, &keys, checker.seen);
                for error in found {
                    checker
                        .problems
                        .push(self.file.locate(error, &step.subject));
                }
            }
            if let Some(form @ (Form::List(_) | Form::Map(_))) = step.body.get("resources") {
                let mut list = form.known_parts();
                keep_spellings(&mut list, &step.subject);
                if let Err(error) = check_known_parts(&list, true) {
                    let located = self.file.locate_in_resources(error, &step.subject);
                    checker.problems.extend(located.into_each());
                }
            }
            if let Some(name) = &step.name {
                declare(&mut scope, name);
            }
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
            Form::Code(code) => {
                let around = Surroundings {
                    is_certain: true,
                    is_caught: false,
                };
                self.expr(code, &code.tree, &mut scope.inner(), around);
            }
            Form::Broken(error) => self.problems.push(error.clone()),
            Form::List(items) => {
                for item in items {
                    self.form(item, scope);
                }
            }
            Form::Map(entries) => {
                for (_, item) in entries {
                    self.form(item, scope);
                }
            }
        }
    }

    fn expr(&mut self, code: &Code, expr: &Expr, scope: &mut Scope, mut around: Surroundings) {
        let mut fault = None;
        match &expr.kind {
            Kind::Variable(name) if around.is_certain => fault = scope.get(name).err(),
            Kind::TypeName(name) => fault = Type::parse(name).err().map(Error::call),
            Kind::Assign(target, value) => {
                self.expr(code, value, scope, around);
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
                fault = self.call_fault(name, arguments);
                around.is_caught |= name == "catch_errors";
                if !around.is_caught
                    && let Some(first) = arguments.first()
                    && let Kind::Literal(Value::String(callee)) = &first.kind
                {
                    for error in callee_problems(self.session, name, callee, &[], self.seen) {
                        self.problems.push(code.source.locate(error, expr.at));
                    }
                }
            }
            Kind::Lambda(_) => around.is_certain = false,
            _ => {}
        }
        if let Some(fault) = fault {
            let error = fault.with_kind(EVALUATION);
            self.problems.push(code.source.locate(error, expr.at));
        }
        let is_conditional = matches!(
            expr.kind,
            Kind::If(_) | Kind::Choice { .. } | Kind::Binary("and" | "or", ..)
        );
        for child in expr.kind.children() {
            self.expr(code, child, scope, around);
            // Of a conditional, only the first child is sure to be evaluated.
            if is_conditional {
                around.is_certain = false;
            }
        }
    }

    /// The error if no function has this name, or if it does not take that many arguments.
    fn call_fault(&self, name: &str, arguments: &[Expr]) -> Option<Error> {
        let Some(function) = library::find(self.session, name) else {
            return Some(unknown_function(self.session, name));
        };
        // How many arguments a splat gives is known only in the run.
        if arguments.iter().any(|it| matches!(it.kind, Kind::Splat(_))) {
            return None;
        }
        function.wrong_arity(arguments.len())
    }
}
