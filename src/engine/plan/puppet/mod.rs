//! The Puppet language: its plans, functions and templates, and the expressions that YAML plans embed.

mod appending;
mod ast;
mod callable;
mod check;
mod epp;
mod eval;
mod lexer;
pub mod library;
mod moments;
mod operators;
mod parser;
mod plan;
mod scope;
mod text;
mod versions;

use std::sync::Arc;

use ast::Expr;
pub use callable::Defined;
pub use check::{Checker, declare};
pub use scope::{Jump, Scope};

use super::Context;
use super::context::MISTAKE;
use crate::base::error::{Error, Place, Result};
use crate::base::value::{Value, key};

/// The kind of an error in an expression, once it has left that expression.
pub const EVALUATION: &str = "bolt/evaluation-error";

/// The kind of an error in a `.pp` file. No plan can catch it.
const LANGUAGE: &str = "bolt/pal-error";

/// A piece of code, and where in its file it stands.
pub struct Source {
    pub file: Arc<str>,
    /// The text of the whole file.
    pub whole: Arc<str>,
    pub line: usize,
    /// Whether the lines of `text` are the file's own.
    pub is_block: bool,
    pub text: String,
}

impl Source {
    fn of_file(name: String, text: &str) -> Source {
        let text = text.replace("\r\n", "\n");
        Source {
            file: name.into(),
            whole: text.as_str().into(),
            line: 1,
            is_block: true,
            text,
        }
    }

    /// Points the error at a byte of the code, unless it already points into this file.
    pub fn locate(&self, error: Error, at: usize) -> Error {
        let last_place = error.places.last();
        let is_located = last_place.is_some_and(|place| *place.file == *self.file);
        if is_located || Jump::is_jump(&error) {
            return error;
        }
        let (before, after) = self
            .text
            .split_at_checked(at.min(self.text.trim_end().len()))
            .unwrap_or_default();
        let mut line = self.line;
        if self.is_block {
            line += before.matches('\n').count();
        }
        let mut place = Place::new(&self.file, &self.whole, line, 1);
        let rest = after.lines().next().unwrap_or_default();
        if let Some(start) = place.excerpt.rfind(rest) {
            place.column += place.excerpt[..start].chars().count();
        }
        error.at(place)
    }
}

pub struct Code {
    pub source: Arc<Source>,
    tree: Expr,
}

impl Code {
    /// Parses statements. Their value is that of the last one.
    pub fn statements(source: Source) -> Result<Code> {
        Ok(Code {
            tree: parser::statements(&source)?,
            source: Arc::new(source),
        })
    }

    /// Parses text with `$name` and `${expression}` in it.
    pub fn template(source: Source) -> Result<Code> {
        Ok(Code {
            tree: parser::template(&source)?,
            source: Arc::new(source),
        })
    }

    /// Evaluates the code. The variables that it sets do not reach `scope`.
    pub fn evaluate(&self, context: &Context, scope: &Scope) -> Result<Value> {
        let mut evaluator = eval::Evaluator {
            context,
            source: &self.source,
            scope: scope.inner(),
        };
        evaluator
            .value(&self.tree)
            .map(key::all_as_text)
            .map_err(|error| {
                if is_fault_of_code(&error) {
                    error.with_kind(EVALUATION)
                } else {
                    error
                }
            })
    }
}

/// Whether the error is the expression's own fault. A failed step and a deliberate failure are not,
/// and keep their kinds, so that the caller can tell them apart.
fn is_fault_of_code(error: &Error) -> bool {
    const KINDS: [&str; 4] = [
        MISTAKE,
        LANGUAGE,
        "bolt/file-error",
        "bolt/validation-error",
    ];
    KINDS.contains(&error.kind.as_str()) || error.kind.starts_with("bolt.inventory/")
}

/// Fails unless the value is plain data, or targets, results and errors.
pub fn require_returnable(value: &Value) -> Result<()> {
    let what = match unreturnable(value) {
        Some(name) => name,
        None if key::has_others(value) => "Hash whose keys are not strings",
        None => return Ok(()),
    };
    Err(Error::new(
        "bolt/invalid-plan-result",
        format!("a plan cannot return a {what}"),
    ))
}

/// The name of the first type in the value that a plan may not return.
fn unreturnable(value: &Value) -> Option<&'static str> {
    const TYPES: [&str; 8] = [
        "Regexp",
        "Type",
        "Default",
        "Sensitive",
        "Timestamp",
        "Timespan",
        "SemVer",
        "SemVerRange",
    ];
    match value {
        Value::Array(items) => items.iter().find_map(unreturnable),
        Value::Map(map) => map.values().find_map(unreturnable),
        other => Some(other.type_name()).filter(|name| TYPES.contains(name)),
    }
}

fn mistake(msg: impl Into<String>) -> Error {
    Error::new(MISTAKE, msg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            "$a = [1, 0x1f, 9.9e2, 'b', { c => undef }]; \
             $a.map |$x| { \"${x} $::y \\u{e9}\\u00e9\" }[0, -1] # end",
            "if $a =~ /b+/ and !($c in $d) { fail('x') } elsif $e <= 2 { f(*$g) } \
             else { -3 * 4 << 1 } /* end */",
            "case $a { 1, String: { $b ? { Struct[{k => Integer}] => 1, default => 2 } } \
             default: { m::f() } }",
        ];
        crate::testing::fuzz::run(SAMPLES, |text| {
            let [statements, _] = [Code::statements, Code::template].map(|parse| {
                let parsed = parse(Source {
                    file: "f".into(),
                    whole: text.into(),
                    line: 1,
                    is_block: true,
                    text: text.into(),
                });
                parsed
                    .inspect_err(|error| assert_eq!(error.places.len(), 1))
                    .is_ok()
            });
            statements
        });
    }

    #[test]
    fn fuzz_plans() {
        const SAMPLES: &[&str] = &[
            "# @summary S\nplan m::p(Optional[M::T[1]] $a = undef, Hash *$b = { c => $a }) >> Any {\n  \
             $t = f(@(\"A\":json/tL), @(B))\n    ${a.b} \\t\n    |- A\n  b\n  B\n  \
             [$x, [$y]] = [1, k => 2]; notice 1, 2\n  return(::m::f($t) |Integer $i| >> Data { next() })\n}",
            "plan p() { apply($t, _noop => true) { node /a}/ { file { \"${x[\"}\"]}\": content => @(E) } }\n }\n E\n \
             # }\n $y = 4 / 2 } }",
            "<%- | String $a, $b = 1 | -%>\n<%# no %>x <%% <%= $a -%>\n<% [1].each |$i| { # c %>y %%><% } %>",
        ];
        crate::testing::fuzz::run(SAMPLES, |text| {
            let source = |text: &str| Source::of_file("f".into(), text);
            let is_template =
                epp::to_code(text).is_ok_and(|code| parser::template_code(&source(&code)).is_ok());
            let plan = parser::definition(&source(text), "plan");
            plan.inspect_err(|error| assert_eq!(error.places.len(), 1))
                .is_ok()
                || is_template
        });
    }
}
