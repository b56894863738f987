//! Errors on their way into and out of Rhai, with the place in the script where each arose.

use rhai::{EvalAltResult, Position};

use super::Engine;
use super::convert::{to_dynamic, to_value};
use crate::error::{Error, INTERRUPTED};
use crate::plan::context::MISTAKE;
use crate::value::Value;

/// A script's `catch` receives the error whole. It cannot catch an interrupt.
pub fn raise(error: Error) -> Box<EvalAltResult> {
    Box::new(match error.kind.as_str() {
        INTERRUPTED => EvalAltResult::ErrorTerminated(().into(), Position::NONE),
        _ => EvalAltResult::ErrorRuntime(to_dynamic(Value::object(error)), Position::NONE),
    })
}

/// `file` is the script in which the failure's own position counts.
pub fn lower(engine: &Engine, failure: EvalAltResult, file: &str) -> Error {
    let position = failure.position();
    let mistake = |msg: String| Error::new(MISTAKE, msg);
    let error = match failure {
        EvalAltResult::ErrorInFunctionCall(_, source, inner, _) => {
            lower(engine, *inner, if source.is_empty() { file } else { &source })
        }
        EvalAltResult::ErrorInModule(_, inner, _) => lower(engine, *inner, ""),
        EvalAltResult::ErrorTerminated(..) => return Error::interrupted(),
        EvalAltResult::ErrorRuntime(thrown, _) => match to_value(&thrown, None) {
            Ok(value) => {
                let error = value.downcast::<Error>().cloned().or_else(|| Error::from_data(&value));
                error.unwrap_or_else(|| Error::new("bolt/plan-failure", value.to_string()))
            }
            Err(error) => error,
        },
        EvalAltResult::ErrorDataRace(name, _) => {
            mistake(format!("'{name}' is used inside a closure while a method runs on it"))
                .hint("call it as a function, as in parallelize(items, |item| ...), or copy the variable first")
        }
        EvalAltResult::ErrorPropertyNotFound(key, _) => mistake(format!("the map has no key '{key}'"))
            .hint(format!("where it may be missing, write map.get(\"{key}\") ?? default")),
        mut other => {
            let is_constant = matches!(
                other,
                EvalAltResult::ErrorAssignmentToConstant(..) | EvalAltResult::ErrorNonPureMethodCallOnConstant(..)
            );
            let error = mistake(other.clear_position().to_string());
            if is_constant { error.hint(super::block::RETURN_VALUES) } else { error }
        }
    };
    engine.place(error, file, position)
}
