//! Errors on their way into and out of Rhai, with the place in the script where each arose.

use rhai::{EvalAltResult, LexError, ParseErrorType, Position};

use super::Engine;
use super::convert::{to_dynamic, to_value};
use crate::base::error::{Error, INTERRUPTED};
use crate::base::value::Value;
use crate::engine::plan::INVALID;
use crate::engine::plan::context::MISTAKE;

pub const COPY_FIRST: &str =
    "call it as a function, as in parallelize(items, |item| ...), or copy the variable first";

/// A script's `catch` receives the error whole. It cannot catch an interrupt.
pub fn raise(error: Error) -> Box<EvalAltResult> {
    Box::new(match error.kind.as_str() {
        INTERRUPTED => EvalAltResult::ErrorTerminated(().into(), Position::NONE),
        _ => EvalAltResult::ErrorRuntime(to_dynamic(Value::object(error)), Position::NONE),
    })
}

pub fn malformed(flaw: &ParseErrorType) -> Error {
    match flaw {
        ParseErrorType::BadInput(LexError::MalformedChar(_)) => {
            Error::new(INVALID, "single quotes hold one character")
                .hint("strings take double quotes, or backticks")
        }
        other => Error::new(INVALID, other.to_string()),
    }
}

/// `file` is the script in which the failure's own position counts.
pub fn lower(engine: &Engine, failure: EvalAltResult, file: &str) -> Error {
    let position = failure.position();
    let mistake = |msg: String| Error::new(MISTAKE, msg);
    let error = match failure {
        EvalAltResult::ErrorInFunctionCall(_, source, inner, _) => lower(
            engine,
            *inner,
            if source.is_empty() { file } else { &source },
        ),
        EvalAltResult::ErrorInModule(_, inner, _) => lower(engine, *inner, ""),
        EvalAltResult::ErrorTerminated(..) => return Error::interrupted(),
        EvalAltResult::ErrorRuntime(thrown, _) => match to_value(&thrown, None) {
            Ok(value) => {
                let error = value
                    .downcast::<Error>()
                    .cloned()
                    .or_else(|| Error::from_data(&value));
                error.unwrap_or_else(|| Error::new("bolt/plan-failure", value.to_string()))
            }
            Err(error) => error,
        },
        EvalAltResult::ErrorDataRace(name, _) => mistake(format!(
            "'{name}' is used inside a closure while a method runs on it"
        ))
        .hint(COPY_FIRST),
        EvalAltResult::ErrorPropertyNotFound(key, _) => {
            let error = engine.place(
                mistake(format!("the map has no key '{key}'")),
                file,
                position,
            );
            let is_of_facts = error
                .places
                .first()
                .is_some_and(|place| place.excerpt.contains("facts"));
            let gather = "a target has only the inventory's facts until run_plan(\"facts\", targets) has run; ";
            let lead = if is_of_facts { gather } else { "" };
            error.hint(format!(
                "{lead}where it may be missing, write map.get(\"{key}\") ?? default"
            ))
        }
        EvalAltResult::ErrorFunctionNotFound(call, _) if call.contains(" (ResultSet") => {
            let name = call.split(' ').next().unwrap_or_default();
            mistake(format!("a ResultSet has no '{name}'"))
                .hint(format!("its array has: write .results.{name}(...)"))
        }
        EvalAltResult::ErrorStackOverflow(_) => super::size::too_many_calls().within(file),
        mut other => {
            let is_constant = matches!(
                other,
                EvalAltResult::ErrorAssignmentToConstant(..)
                    | EvalAltResult::ErrorNonPureMethodCallOnConstant(..)
            );
            let error = mistake(other.clear_position().to_string());
            if is_constant {
                error.hint(super::block::RETURN_VALUES)
            } else {
                error
            }
        }
    };
    engine.place(error, file, position)
}
