//! Runs the probe on hosts.

use std::collections::HashMap;
use std::time::Duration;

use super::cluster::{Cluster, Purpose};
use super::host::Host;
use super::probe::Probe;
use super::role::Role;
use super::settings::Raw;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, map};
use crate::engine::executor::Action;
use crate::engine::executor::limits::Limits;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::support::problems::together;

/// With `settle`, each host first waits for any task that an earlier run left running.
pub fn probe(
    context: &Context,
    hosts: &[(&Target, Role, &Raw)],
    purpose: Purpose,
    settle: bool,
) -> Result<Vec<Result<Probe>>> {
    run(
        context,
        hosts,
        purpose,
        settle,
        purpose.uses_keys() && !context.noop,
    )
}

/// With `keys`, controllers send their private keys too.
fn run(
    context: &Context,
    hosts: &[(&Target, Role, &Raw)],
    purpose: Purpose,
    settle: bool,
    keys: bool,
) -> Result<Vec<Result<Probe>>> {
    let task = context.session.bundled_task("kubernetes::probe")?;
    let setting = |raw: &Raw, name: &str| raw.values.get(name).cloned().unwrap_or_default();
    let waits = hosts
        .iter()
        .filter_map(|(.., raw)| setting(raw, "wait_timeout").as_int()?.try_into().ok());
    let patience = waits.max().unwrap_or(0u64).max(120);
    let input = |(target, role, raw): &(&Target, Role, &Raw)| {
        let input = map! {
            "controller" => *role == Role::Controller, "etcd_data_dir" => setting(raw, "etcd_data_dir"),
            "image_repository" => setting(raw, "image_repository"), "deep" => purpose != Purpose::Install,
            "settle" => if settle { patience } else { 0 }, "keys" => keys, "encryption_key" => keys || purpose.admits(),
        };
        (target.name.clone(), input)
    };
    let inputs: HashMap<String, Map> = hosts.iter().map(input).collect();
    let targets: Vec<Target> = hosts.iter().map(|(target, ..)| (*target).clone()).collect();
    let limits = Limits::within(Duration::from_secs(patience * 2));
    let input_of = |target: &Target| inputs[&target.name].clone();
    let action = Action::task(&task, &input_of);
    let started = time::OffsetDateTime::now_utc().unix_timestamp();
    let results = context.perform(&action, &targets, &context.step_options().for_query(limits));
    context.proceed()?;
    // The host read its clock somewhere between these two moments.
    let window = format!(
        "\n@@ asked\n{started}\n@@ answered\n{}",
        time::OffsetDateTime::now_utc().unix_timestamp()
    );
    let read = |result: &crate::engine::task::TargetResult| {
        let probe = Probe::parse(&format!("{}{window}", result.value.get("_output")));
        if context.noop {
            probe.with_stand_in_keys()
        } else {
            probe
        }
    };
    Ok(results
        .iter()
        .map(|result| result.error().map_or_else(|| Ok(read(result)), Err))
        .collect())
}

/// Asks these hosts again, after a step has changed them.
pub fn refresh(
    context: &Context,
    cluster: &mut Cluster,
    stale: impl Fn(&Host) -> bool,
) -> Result<()> {
    let keys = cluster.purpose.uses_keys() && !context.noop;
    ask_again(context, cluster, stale, keys)
}

/// Asks the controllers for the private keys that they were not asked for at first.
pub fn fetch_keys(context: &Context, cluster: &mut Cluster) -> Result<()> {
    ask_again(context, cluster, |host| host.probe.withholds_keys(), true)
}

fn ask_again(
    context: &Context,
    cluster: &mut Cluster,
    stale: impl Fn(&Host) -> bool,
    keys: bool,
) -> Result<()> {
    let hosts: Vec<&mut Host> = cluster
        .hosts
        .iter_mut()
        .filter(|host| stale(host))
        .collect();
    let asked: Vec<_> = hosts
        .iter()
        .map(|host| (&host.target, host.role, &host.raw))
        .collect();
    let probes = run(context, &asked, cluster.purpose, false, keys)?;
    let mut problems = Vec::new();
    for (host, probe) in hosts.into_iter().zip(probes) {
        match probe {
            Ok(probe) => host.probe = probe,
            Err(error) => problems.push((host.target.clone(), error)),
        }
    }
    cluster.read_nodes();
    Error::all(together(problems))
}
