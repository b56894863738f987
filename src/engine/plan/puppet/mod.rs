//! The expressions of the Puppet language, which YAML plans embed.

mod ast;
mod eval;
mod lexer;
pub mod library;
mod operators;
mod parser;
mod scope;
mod text;

use std::sync::Arc;

pub use ast::{Expr, Kind};
pub use eval::unknown_function;
pub use scope::{Jump, Scope};

use super::Context;
use super::context::MISTAKE;
use crate::base::error::{Error, Place, Result};
use crate::base::value::Value;

/// The kind of an error in an expression, once it has left that expression.
pub const EVALUATION: &str = "bolt/evaluation-error";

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
    pub tree: Expr,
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
        evaluator.value(&self.tree).map_err(|error| {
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
        "bolt/pal-error",
        "bolt/file-error",
        "bolt/validation-error",
    ];
    KINDS.contains(&error.kind.as_str()) || error.kind.starts_with("bolt.inventory/")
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
}
