//! The `monitoring` module.

use crate::error::{Error, Result};
use crate::plan::functions::Function;
use crate::plan::{Extension, TaskCall};
use crate::task::ResultSet;

#[derive(Default)]
pub struct Monitoring {}

impl Extension for Monitoring {
    fn name(&self) -> &'static str {
        "monitoring"
    }

    fn functions(&self) -> &'static [Function] {
        &[]
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        Err(Error::call(format!("task {} is for the module's own use", call.task.name)))
    }
}
