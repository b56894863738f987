//! Runs the probe on hosts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use time::OffsetDateTime;

use super::host::Host;
use super::members::Others;
use super::probe::Probe;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::networks;
use crate::modules::kubernetes::role::Role;
use crate::modules::kubernetes::settings::Raw;
use crate::modules::support::input::TaskInput;
use crate::modules::support::problems::together;

/// The least time that a host gets for a task which an earlier run left running.
const LEAST_WAIT_SECONDS: u64 = 120;

/// What a job needs to know of its cluster.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub others: Others,
    /// Whether hosts also report their certificates, and controllers the health of etcd's members.
    pub detailed: bool,
    /// Whether nodes also report their units, controllers their components, and one controller the
    /// system's pods.
    pub health: bool,
    /// The one node whose pods and lease that report is to have, in place of every node's.
    pub only_node: Option<&'a str>,
    /// Whether controllers send their private keys. In a no-op run they never do.
    pub private_keys: bool,
    /// Whether controllers send the key with which Secrets are encrypted.
    pub encryption_key: bool,
}

impl Query<'static> {
    /// What the tasks that set up nodes need.
    pub const SETUP: Query<'static> = Query {
        others: Others::Controllers,
        detailed: false,
        health: false,
        only_node: None,
        private_keys: false,
        encryption_key: true,
    };

    /// The certificates of the targets and the controllers, etcd's members, and no secret.
    pub const DETAILS: Query<'static> = Query {
        others: Others::Controllers,
        detailed: true,
        health: false,
        only_node: None,
        private_keys: false,
        encryption_key: false,
    };

    /// What the judge of health needs, from every host of the cluster.
    pub const HEALTH: Query<'static> = Query {
        others: Others::Everyone,
        health: true,
        ..Query::DETAILS
    };
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProbeInput {
    controller: bool,
    etcd_data_dir: Option<String>,
    image_repository: Option<String>,
    /// containerd's socket, if the host gets its images from a bundle.
    bundle_socket: Option<String>,
    detailed: bool,
    health: bool,
    /// Whether the host lists the system's pods and the kubelets' leases.
    lists_pods: bool,
    /// The namespaces of those pods, with spaces between.
    pod_namespaces: String,
    only_node: Option<String>,
    keys: bool,
    encryption_key: bool,
    /// Seconds to wait first for a task that an earlier run left running.
    busy_timeout: u64,
}

impl TaskInput for ProbeInput {
    const TASK: &str = "kubernetes::probe";
}

/// The parts of a host that decide what the probe is given.
pub type Probed<'a> = (&'a Target, Role, &'a Raw);

/// Returns each host's answer, in order. With `wait_until_idle`, each host first waits for any task
/// that an earlier run left running.
pub fn probe(
    remote: &Remote,
    hosts: &[Probed],
    query: Query,
    wait_until_idle: bool,
) -> Result<Vec<Result<Probe>>> {
    // Every controller would list the same pods, so only the first is asked to.
    let first_controller = hosts.iter().position(|host| host.1 == Role::Controller);
    let lister = first_controller.filter(|_| query.health);
    let mut answers = ask(remote, hosts, query, wait_until_idle, lister)?;
    if !query.health || lister.is_some_and(|at| has_pods(&answers[at])) {
        return Ok(answers);
    }

    // The first controller has not listed the pods. Ask the other controllers whose API server
    // answers, one at a time, until one has.
    for at in 0..hosts.len() {
        let has_api = answers[at].as_ref().is_ok_and(|it| it.nodes.is_some());
        if !has_api || Some(at) == lister {
            continue;
        }
        answers[at] = ask(remote, &hosts[at..=at], query, false, Some(0))?.remove(0);
        if has_pods(&answers[at]) {
            break;
        }
    }
    Ok(answers)
}

fn has_pods(answer: &Result<Probe>) -> bool {
    answer.as_ref().is_ok_and(|it| it.health.pods.is_some())
}

/// `lister` is the position of the host that is to list the system's pods.
fn ask(
    remote: &Remote,
    hosts: &[Probed],
    query: Query,
    wait_until_idle: bool,
    lister: Option<usize>,
) -> Result<Vec<Result<Probe>>> {
    let is_preview = remote.context.noop;
    let keys = query.private_keys && !is_preview;
    let mut wait_seconds = LEAST_WAIT_SECONDS;
    for (_, _, raw) in hosts {
        let given = raw.values.get("wait_timeout").and_then(Value::as_int);
        wait_seconds = wait_seconds.max(given.and_then(|it| it.try_into().ok()).unwrap_or(0));
    }
    let mut inputs = Vec::new();
    for (at, (target, role, raw)) in hosts.iter().enumerate() {
        let setting = |name: &str| Some(raw.values.get(name)?.present()?.to_string());
        let input = ProbeInput {
            controller: *role == Role::Controller,
            etcd_data_dir: setting("etcd_data_dir"),
            image_repository: setting("image_repository"),
            bundle_socket: setting("bundle").and(setting("containerd_socket")),
            detailed: query.detailed,
            health: query.health,
            lists_pods: lister == Some(at),
            pod_namespaces: networks::system_namespaces(),
            only_node: query.only_node.map(str::to_owned),
            keys,
            encryption_key: keys || query.encryption_key,
            busy_timeout: if wait_until_idle { wait_seconds } else { 0 },
        };
        inputs.push((*target, input));
    }

    let options = remote.query_options(Duration::from_secs(wait_seconds * 2));
    let asked = OffsetDateTime::now_utc().unix_timestamp();
    let results = remote.query(&inputs, &options)?;
    let answered = OffsetDateTime::now_utc().unix_timestamp();
    remote.context.proceed()?;

    let parse = |result: &TargetResult| {
        if let Some(error) = result.error() {
            return Err(error);
        }
        let mut probe = Probe::parse(&result.value.get("_output").to_string());
        probe.clock.asked = asked;
        probe.clock.answered = answered;
        if is_preview {
            probe.pki = probe.pki.with_stand_in_keys();
        }
        Ok(probe)
    };
    Ok(results.iter().map(parse).collect())
}

/// The answers of hosts that were asked again.
pub struct NewAnswers {
    /// By the target's name.
    pub probes: HashMap<String, Arc<Probe>>,
    pub failures: Vec<Error>,
}

pub fn probe_again<'a>(
    remote: &Remote,
    hosts: impl Iterator<Item = &'a Host>,
    query: Query,
) -> Result<NewAnswers> {
    let hosts: Vec<Probed> = hosts
        .map(|host| (&host.target, host.role, &*host.raw))
        .collect();
    let mut probes = HashMap::new();
    let mut failures = Vec::new();
    for ((target, ..), answer) in hosts.iter().zip(probe(remote, &hosts, query, false)?) {
        match answer {
            Ok(probe) => {
                probes.insert(target.name.clone(), Arc::new(probe));
            }
            Err(error) => failures.push(((*target).clone(), error)),
        }
    }
    Ok(NewAnswers {
        probes,
        failures: together(failures),
    })
}
