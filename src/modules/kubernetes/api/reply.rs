//! Reads the API server's replies, as the script reports them.

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};

/// The kind of error for a refused request. It is the old module's, because users' plans catch it.
const REFUSED: &str = "puppetlabs-kubernetes/error";

/// Returns the body of a reply whose status is 2xx. Any other status is an error.
pub fn body(reply: &Value) -> Result<Value> {
    let status = reply.get("status").as_int().unwrap_or(0);
    let text = reply.get("body").as_str().unwrap_or_default();
    let body = Value::from_json(text).unwrap_or_else(|_| text.into());
    if (200..300).contains(&status) {
        return Ok(body);
    }
    let why = match body.get("message").as_str() {
        Some(message) => message.to_owned(),
        None => format!("{text:.300}"),
    };
    let error = Error::new(REFUSED, format!("the API server answered {status}: {why}"));
    Err(error
        .detail("status", Value::Int(status))
        .detail("reason", body.get("reason")))
}

/// Turns the script's answer to a request into the task's result. The result of a write also says
/// whether the object changed.
pub fn task_value(answer: &Value, is_write: bool) -> Result<Map> {
    let after = body(answer.get("reply"))?;
    let mut value = match after.as_map() {
        Some(object) => object.clone(),
        None => map! { "_output" => &after },
    };
    if is_write {
        let changed = match body(answer.get("before")) {
            Ok(before) => without_bookkeeping(&before) != without_bookkeeping(&after),
            Err(_) => true,
        };
        value.insert("changed".into(), changed.into());
    }
    Ok(value)
}

/// Copies an object without the metadata that the server may update on a write that changes
/// nothing.
fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    if let Value::Map(map) = &mut object
        && let Some(Value::Map(metadata)) = map.get_mut("metadata")
    {
        metadata.retain(|key, _| key != "managedFields" && key != "resourceVersion");
    }
    object
}
