//! Finds unknown names before any host is touched. Each error has the kind that it would have had
//! in the run.

use std::collections::HashSet;

use super::{Form, Program};
use crate::base::error::Error;
use crate::base::value::Value;
use crate::engine::plan::puppet::{Checker, EVALUATION, Scope, declare};
use crate::engine::plan::{Header, Session, callee_problems};
use crate::engine::project::Location;
use crate::engine::resources::{check_known_parts, keep_spellings};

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
            kind: EVALUATION,
            checks_names: true,
        };
        let mut scope = Scope::default();
        for name in header.parameters.0.keys() {
            declare(&mut scope, name);
        }
        for step in &self.steps {
            check_form(&mut checker, &step.body, &scope);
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
        check_form(&mut checker, &self.result, &scope);
        checker.problems
    }
}

fn check_form(checker: &mut Checker, form: &Form, scope: &Scope) {
    match form {
        Form::Literal(_) | Form::Respelt(..) => {}
        Form::Code(code) => checker.code(code, scope),
        Form::Broken(error) => checker.problems.push(error.clone()),
        Form::List(items) => {
            for item in items {
                check_form(checker, item, scope);
            }
        }
        Form::Map(entries) => {
            for (_, item) in entries {
                check_form(checker, item, scope);
            }
        }
    }
}
