//! Runs a bundled task with an input that is worked out for each host.

use std::time::Duration;

use super::host::{self, Host};
use super::input::TaskInput;
use super::problems;
use super::settings::per_host::HostSettings;
use crate::base::error::Result;
use crate::base::value::{Map, Value};
use crate::engine::executor::limits::Limits;
use crate::engine::plan::TaskCall;
use crate::engine::task::ResultSet;

/// How long a whole task may take, when each wait in it may take `wait_timeout` seconds.
pub fn deadline(wait_timeout: u32) -> Duration {
    const WAITS_PER_TASK: u64 = 12;
    Duration::from_secs(u64::from(wait_timeout).max(60) * WAITS_PER_TASK)
}

/// Runs the task on every target. `input` gets a host and the task's parameters, and gives the
/// host's input. If that fails for any host, the task runs on none.
pub fn converge<S: HostSettings, I: TaskInput>(
    call: &TaskCall,
    mut input: impl FnMut(&Host<S>, &Value) -> Result<I>,
) -> Result<ResultSet> {
    let mut timeout = None;
    let mut prepare = |position: usize, host: Result<Host<S>>| -> Result<Map> {
        let host = host?;
        host.require_supported_family()?;
        let parameters = call.task.bind(call.given(position).clone())?;
        timeout = timeout.max(Some(deadline(host.common.wait_timeout)));
        Ok(input(&host, &parameters.into())?.to_map())
    };
    let hosts = host::read_all(call.context, call.targets)?;
    let mut inputs = Vec::new();
    for (position, host) in hosts.into_iter().enumerate() {
        inputs.push(prepare(position, host));
    }
    let inputs = problems::all(call.targets, inputs)?;

    let mut call = call.clone();
    call.options.limits = call.options.limits.or(Limits {
        timeout,
        ..Limits::default()
    });
    Ok(call.execute(inputs.into_iter().map(Ok).collect()))
}
