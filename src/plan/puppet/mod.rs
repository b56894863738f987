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
use crate::error::{Error, Place, Result};
use crate::value::Value;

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
    pub fn blame(&self, error: Error, at: usize) -> Error {
        if Jump::is(&error) || error.places.last().is_some_and(|place| *place.file == *self.file) {
            return error;
        }
        let (before, after) = self.text.split_at_checked(at.min(self.text.trim_end().len())).unwrap_or_default();
        let line = self.line + if self.is_block { before.matches('\n').count() } else { 0 };
        let mut place = Place::new(&self.file, &self.whole, line, 1);
        let rest = after.lines().next().unwrap_or_default();
        place.column += place.excerpt.rfind(rest).map_or(0, |start| place.excerpt[..start].chars().count());
        error.at(place)
    }
}

pub struct Code {
    pub source: Arc<Source>,
    pub tree: Expr,
}

impl Code {
    /// Statements, worth the last one.
    pub fn statements(source: Source) -> Result<Code> {
        Ok(Code { tree: parser::statements(&source)?, source: Arc::new(source) })
    }

    /// Text with `$name` and `${expression}` in it.
    pub fn template(source: Source) -> Result<Code> {
        Ok(Code { tree: parser::template(&source)?, source: Arc::new(source) })
    }

    /// Its variables stay local.
    pub fn evaluate(&self, context: &Context, scope: &Scope) -> Result<Value> {
        let mut evaluator = eval::Evaluator { context, source: &self.source, scope: scope.inner() };
        evaluator.value(&self.tree).map_err(|error| {
            // A failed step and a deliberate failure keep their kinds, for the caller to tell apart.
            let is_faulty = [MISTAKE, "bolt/pal-error", "bolt/file-error", "bolt/validation-error"]
                .contains(&error.kind.as_str())
                || error.kind.starts_with("bolt.inventory/");
            if is_faulty { error.with_kind(EVALUATION) } else { error }
        })
    }
}

fn mistake(msg: impl Into<String>) -> Error {
    Error::new(MISTAKE, msg)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const TOKENS: &str = r#"$ $a ${ { } [ ] ( ) " ' / \ \u \u{ # /* */ | , . : :: ; ? => = =~ ! - * < 0 0x 1e 9.9 é   if else
        case default fail f String Struct[{ in"#;

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_parses_or_is_refused_with_a_place(
            tokens in prop::collection::vec(prop::sample::select(Vec::from_iter(TOKENS.split(' ').chain([" "]))), 0..9),
        ) {
            let text = tokens.concat();
            for parse in [Code::statements, Code::template] {
                let source = Source { file: "f".into(), whole: text.as_str().into(), line: 1, is_block: true, text: text.clone() };
                prop_assert!(parse(source).err().is_none_or(|error| error.places.len() == 1));
            }
        }
    }
}
