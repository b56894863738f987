//! Returning hosts to bare.

use serde::Serialize;

use super::begun::Begun;
use super::step::{Results, Step};
use crate::base::error::{Error, Result};
use crate::base::value::map;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::{Fetch, Local};
use crate::modules::kubernetes::{checks, networks};
use crate::modules::support::input::TaskInput;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ResetInput {
    #[serde(flatten)]
    local: Local,
    #[serde(flatten)]
    fetch: Fetch,
    /// Where the host's etcd member keeps its data.
    data_dir: Option<String>,
    socket: Option<String>,
    /// Regular expressions for what the pod networks leave behind.
    interfaces: String,
    chains: String,
}

impl TaskInput for ResetInput {
    const TASK: &str = "kubernetes::reset_node";
}

/// A reset leaves the cluster's records of a host as they are, so it must not cost the other
/// controllers their quorum.
pub fn begin(survey: Survey) -> Result<Begun<()>> {
    let mut problems = survey.failures();
    problems.extend(checks::hosts::basics(survey.targets()));
    let resets_controller = survey.joined_controllers().any(|host| host.is_target);
    let others_remain = survey.joined_controllers().any(|host| !host.is_target)
        || !survey.every_controller_answered();
    if resets_controller && others_remain {
        problems.extend(refuse_if_foreign(
            &survey,
            "reset only some of its controllers",
        ));
        let etcd = Etcd::of(&survey);
        let stops = |member: &EtcdMember| survey.targets().any(|host| member.runs_on(&host.target));
        if etcd.has_quorum()
            && let Err(refusal) = etcd.may_stop(stops)
        {
            problems.push(
                refusal.hint("use the plan kubernetes::remove, or make every controller a target"),
            );
        }
    }
    Error::all(problems)?;
    Ok(Begun {
        state: (),
        cluster: Desired::new(survey, Goal::Converge),
        answer: map! { "ends_cluster" => resets_controller && !others_remain },
    })
}

pub fn reset_all(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    Ok(step.together(&step.hosts(cluster), |host| Ok(input(cluster, host))))
}

/// For a removal, which also takes targets that have no role. One that was never a node may have
/// containers of its own, and is left alone.
pub fn reset_former_nodes(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let mut hosts = step.hosts(cluster);
    hosts.retain(|host| host.probe.has_traces_of_a_node());
    Ok(step.together(&hosts, |host| Ok(input(cluster, host))))
}

fn input(cluster: &Desired, host: &Host) -> ResetInput {
    let etcd = &host.probe.etcd;
    let data_dir = etcd
        .service
        .as_ref()
        .and_then(|service| service.data_dir.clone());
    let socket = host
        .probe
        .recorded("InitConfiguration")
        .dig(&["nodeRegistration", "criSocket"]);
    ResetInput {
        local: Local::of(host),
        fetch: Fetch::of(cluster, host),
        data_dir: data_dir.or(etcd.static_pod_data_dir.clone()),
        socket: socket.as_str().map(str::to_owned),
        interfaces: networks::leftover_interfaces(),
        chains: networks::leftover_chains(),
    }
}
