//! The `kube` and `dcae` modules: what runs on a cluster.

use crate::error::{Error, Result};
use crate::plan::functions::Function;
use crate::plan::{Extension, TaskCall};
use crate::task::ResultSet;

#[derive(Default)]
pub struct Workloads {}

impl Extension for Workloads {
    fn name(&self) -> &'static str {
        "workloads"
    }

    fn functions(&self) -> &'static [Function] {
        &[]
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        Err(Error::call(format!("task {} is for the module's own use", call.task.name)))
    }
}
