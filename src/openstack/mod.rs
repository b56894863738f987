//! The `openstack` module: servers to build a cluster on.

use crate::error::{Error, Result};
use crate::plan::functions::Function;
use crate::plan::{Extension, TaskCall};
use crate::task::ResultSet;

#[derive(Default)]
pub struct OpenStack {}

impl Extension for OpenStack {
    fn name(&self) -> &'static str {
        "openstack"
    }

    fn functions(&self) -> &'static [Function] {
        &[]
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        Err(Error::call(format!("task {} is for the module's own use", call.task.name)))
    }
}
