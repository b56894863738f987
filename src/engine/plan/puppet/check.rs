//! Finds unknown names in code before it runs. Each error has the kind that it would have had in the
//! run.

use std::collections::HashSet;

use super::ast::{Expr, Kind, Lambda};
use super::callable::Defined;
use super::eval::unknown_function;
use super::{Code, Scope, Source, library};
use crate::base::error::{Error, UNSUPPORTED};
use crate::base::value::Value;
use crate::engine::plan::{Session, apply, callee_problems, members};
use crate::engine::project::Location;

pub struct Checker<'a> {
    pub session: &'a Session,
    /// The files that have been checked already.
    pub seen: &'a mut HashSet<Location>,
    pub problems: Vec<Error>,
    /// The kind of an error in the code.
    pub kind: &'static str,
    /// Without it, this only finds the `apply` blocks that no Puppet is there to compile.
    pub checks_names: bool,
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

const CERTAIN: Surroundings = Surroundings {
    is_certain: true,
    is_caught: false,
};

pub fn declare(scope: &mut Scope, name: &str) {
    // Two branches may each set a variable, which is no fault.
    let _ = scope.set(name, Value::Null);
}

impl Defined {
    pub fn problems(
        &self,
        session: &Session,
        seen: &mut HashSet<Location>,
        checks_names: bool,
    ) -> Vec<Error> {
        let mut checker = Checker {
            session,
            seen,
            problems: Vec::new(),
            kind: super::LANGUAGE,
            checks_names,
        };
        checker.defined(self);
        checker.problems
    }
}

impl Checker<'_> {
    pub fn code(&mut self, code: &Code, scope: &Scope) {
        self.expr(&code.source, &code.tree, &mut scope.inner(), CERTAIN);
    }

    /// Checks a plan or a function.
    fn defined(&mut self, defined: &Defined) {
        let lambda = &defined.definition.lambda;
        let mut scope = Scope::default();
        self.signature(&defined.source, lambda, defined.definition.at);
        for parameter in &lambda.parameters {
            if let Some((default, _)) = &parameter.default {
                self.expr(&defined.source, default, &mut scope, CERTAIN);
            }
            declare(&mut scope, &parameter.name);
        }
        self.expr(&defined.source, &lambda.body, &mut scope, CERTAIN);
    }

    fn signature(&mut self, source: &Source, lambda: &Lambda, at: usize) {
        let declared = lambda
            .parameters
            .iter()
            .filter_map(|parameter| parameter.kind.as_ref());
        for text in declared.chain(&lambda.returns) {
            let place = source.text[at..]
                .find(text.as_str())
                .map_or(at, |distance| at + distance);
            self.note(source, self.type_fault(text), place);
        }
    }

    fn type_fault(&self, text: &str) -> Option<Error> {
        self.session.project.parse_type(text).err().map(Error::call)
    }

    fn note(&mut self, source: &Source, fault: Option<Error>, at: usize) {
        let Some(mut fault) = fault.filter(|_| self.checks_names) else {
            return;
        };
        if fault.kind != UNSUPPORTED || self.kind == super::LANGUAGE {
            fault = fault.with_kind(self.kind);
        }
        self.problems.push(source.locate(fault, at));
    }

    fn expr(&mut self, source: &Source, expr: &Expr, scope: &mut Scope, mut around: Surroundings) {
        match &expr.kind {
            Kind::Variable(name) if around.is_certain => {
                self.note(source, scope.get(name).err(), expr.at)
            }
            Kind::TypeName(text) => self.note(source, self.type_fault(text), expr.at),
            Kind::Assign(target, value) => {
                self.expr(source, value, scope, around);
                return declare_all(scope, target);
            }
            Kind::Call {
                name,
                is_method: true,
                ..
            } if members::names().any(|member| member == name) => {}
            Kind::Call {
                name, arguments, ..
            } => {
                around.is_caught |= name == "catch_errors";
                self.call(source, expr.at, name, arguments, around);
            }
            Kind::Apply { .. } => {
                let lack = apply::require_puppet(self.session).err();
                self.problems
                    .extend(lack.map(|error| source.locate(error, expr.at)));
            }
            Kind::Lambda(lambda) => {
                self.signature(source, lambda, expr.at);
                around.is_certain = false;
            }
            _ => {}
        }
        let is_conditional = matches!(
            expr.kind,
            Kind::If(_) | Kind::Choice { .. } | Kind::Binary("and" | "or", ..)
        );
        for child in expr.kind.children() {
            self.expr(source, child, scope, around);
            // Of a conditional, only the first child is sure to be evaluated.
            if is_conditional {
                around.is_certain = false;
            }
        }
    }

    fn call(
        &mut self,
        source: &Source,
        at: usize,
        name: &str,
        arguments: &[Expr],
        around: Surroundings,
    ) {
        let fault = self.call_fault(name, arguments);
        self.note(source, fault, at);
        if let Some(first) = arguments.first()
            && let Kind::Literal(Value::String(callee)) = &first.kind
            && !around.is_caught
        {
            for error in callee_problems(self.session, name, callee, &[], self.seen) {
                if self.checks_names || error.has_code(apply::NEEDS_PUPPET) {
                    self.problems.push(source.locate(error, at));
                }
            }
        }
    }

    /// The error if no function has this name, or if it does not take that many arguments. A module's
    /// function is checked in its turn.
    fn call_fault(&mut self, name: &str, arguments: &[Expr]) -> Option<Error> {
        if let Some(function) = library::find(self.session, name) {
            // How many arguments a splat gives is known only in the run.
            let has_splat = arguments.iter().any(|it| matches!(it.kind, Kind::Splat(_)));
            return function.wrong_arity(arguments.len()).filter(|_| !has_splat);
        }
        let Some(file) = self.session.project.file_of(name, "functions", "pp") else {
            return Some(unknown_function(self.session, name));
        };
        if self.seen.insert(file.clone()) {
            match self.session.puppet_function(name, &file) {
                Ok(function) => self.defined(&function),
                Err(error) => return Some(error),
            }
        }
        None
    }
}

fn declare_all(scope: &mut Scope, target: &Expr) {
    if let Kind::Variable(name) = &target.kind {
        declare(scope, name);
    }
    for inner in target.kind.children() {
        declare_all(scope, inner);
    }
}
