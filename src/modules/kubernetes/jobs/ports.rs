//! Has nodes really connect to the ports that they need of each other.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::error::{Error, Result};
use crate::engine::inventory::Target;
use crate::modules::kubernetes::checks::health::Problem;
use crate::modules::kubernetes::checks::ports::{self, Answer, Connection, Port, Verdict};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ConnectInput {
    /// Each as `PROTOCOL/ADDRESS/PORT`, with spaces between.
    ports: String,
}

impl TaskInput for ConnectInput {
    const TASK: &str = "kubernetes::connect";
}

fn word(port: &Port) -> String {
    format!("{}/{}/{}", port.protocol, port.address, port.number)
}

/// The blocked ports between running nodes, where `is_concerned` picks at least one of the two.
pub fn blocked_between_nodes(
    remote: &Remote,
    cluster: &Desired,
    is_concerned: impl Fn(&Host) -> bool,
) -> Result<Vec<Problem>> {
    let is_wanted = |from: &Host, to: &Host| {
        from.joined() && to.joined() && (is_concerned(from) || is_concerned(to))
    };
    Ok(try_all(remote, cluster, is_wanted)?.blocked)
}

/// Fails if a port is blocked between a target that has yet to join and another host. Only the pairs
/// that `should_be_open` picks are tried.
pub fn require_for_new_hosts(
    remote: &Remote,
    cluster: &Desired,
    should_be_open: impl Fn(&Host, &Host) -> bool,
) -> Result<()> {
    let takes_part = |host: &Host| host.is_target || host.joined();
    let is_wanted = |from: &Host, to: &Host| {
        takes_part(from)
            && takes_part(to)
            && !(from.joined() && to.joined())
            && should_be_open(from, to)
    };
    let verdict = try_all(remote, cluster, is_wanted)?;
    for problem in &verdict.doubtful {
        log::warn!("{problem}");
    }
    let refusal = |problem: &Problem| Error::new("kubernetes/port-blocked", problem.to_string());
    Error::all(verdict.blocked.iter().map(refusal))
}

fn try_all(
    remote: &Remote,
    cluster: &Desired,
    is_wanted: impl Fn(&Host, &Host) -> bool,
) -> Result<Verdict> {
    let connections = ports::needed(cluster, is_wanted);
    if connections.is_empty() {
        return Ok(Verdict::default());
    }
    let mut inputs: IndexMap<&str, (&Target, ConnectInput)> = IndexMap::new();
    for Connection { from, port, .. } in &connections {
        let entry = inputs.entry(&from.target.name);
        let (_, input) = entry.or_insert((&from.target, ConnectInput::default()));
        input.ports += &format!("{} ", word(port));
    }
    let inputs = Vec::from_iter(inputs.into_values());
    let options = remote.query_options(deadline(cluster.settings().wait_timeout));

    let mut answers = HashMap::new();
    for result in remote.query(&inputs, &options)?.iter() {
        if let Some(error) = result.error() {
            return Err(error.within(&result.target));
        }
        for line in result.value.get("_output").to_string().lines() {
            let (port, answer) = line.split_once(' ').unwrap_or((line, ""));
            let answer = match answer {
                "accepted" => Answer::Accepted,
                "refused" => Answer::Refused,
                cause => Answer::Failed(cause.to_owned()),
            };
            answers.insert((result.target.name.clone(), port.to_owned()), answer);
        }
    }
    let mut tried = Vec::new();
    for connection in connections {
        let key = (connection.from.target.name.clone(), word(&connection.port));
        let unanswered = || Answer::Failed("the try gave no result".into());
        let answer = answers.get(&key).cloned().unwrap_or_else(unanswered);
        tried.push((connection, answer));
    }
    Ok(ports::judge(&tried))
}
