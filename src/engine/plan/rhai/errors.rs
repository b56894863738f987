//! Errors on their way into and out of Rhai, with the place in the script where each arose.

use rhai::{Dynamic, EvalAltResult, LexError, ParseErrorType, Position};

use super::Engine;
use super::convert::{to_dynamic, to_value};
use crate::base::error::{Error, INTERRUPTED};
use crate::base::value::Value;
use crate::engine::plan::INVALID;
use crate::engine::plan::context::MISTAKE;

pub const COPY_FIRST: &str =
    "call it as a function, as in parallelize(items, |item| ...), or copy the variable first";

/// Turns our error into Rhai's. A script's `catch` receives the error whole, but cannot catch an
/// interrupt.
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

/// Turns Rhai's error into ours. `file` is the script in which the failure's own position counts.
pub fn from_rhai(engine: &Engine, failure: EvalAltResult, file: &str) -> Error {
    let position = failure.position();
    let mistake = |msg: String| Error::new(MISTAKE, msg);
    let error = match failure {
        EvalAltResult::ErrorInFunctionCall(_, source, inner, _) => {
            let inner_file = if source.is_empty() { file } else { &source };
            from_rhai(engine, *inner, inner_file)
        }
        EvalAltResult::ErrorInModule(_, inner, _) => from_rhai(engine, *inner, ""),
        EvalAltResult::ErrorTerminated(..) => return Error::interrupted(),
        EvalAltResult::ErrorRuntime(thrown, _) => from_thrown(&thrown),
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
            let gather = "a target has only the inventory's facts \
                          until run_plan(\"facts\", targets) has run; ";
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

/// The error for a value that a script has thrown, or that one of our functions has raised.
fn from_thrown(thrown: &Dynamic) -> Error {
    let value = match to_value(thrown, None) {
        Ok(value) => value,
        Err(error) => return error,
    };
    if let Some(error) = value.downcast::<Error>() {
        return error.clone();
    }
    Error::from_data(&value).unwrap_or_else(|| Error::new("bolt/plan-failure", value.to_string()))
}
