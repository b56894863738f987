//! HOCON, in which Puppet's own servers keep their settings.

use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::puppet::mistake;

pub fn parse(text: &str) -> Result<Value> {
    let parsed: Result<serde_json::Value, _> = hocon_rs::Config::parse_str(text, None);
    parsed
        .map(|json| Value::encode(&json))
        .map_err(|why| mistake(format!("parsehocon: {why}")))
}
