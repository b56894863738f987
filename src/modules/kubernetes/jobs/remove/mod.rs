//! Taking hosts out of a cluster for good, dead or alive.

pub mod leaving;

use serde::{Deserialize, Serialize};

use super::begun::{Begun, targets_of};
use super::drain::{Drains, node_to_drain, wait_for_node_list};
use super::memory::Memory;
use super::step::{Results, Step};
use super::surveying;
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::Others;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::Local;
use crate::modules::support::input::TaskInput;
use leaving::LeavingNode;

pub const QUERY: Query = Query {
    others: Others::Everyone,
    detailed: true,
    ..Query::SETUP
};

pub struct Removal {
    pub leaving: Vec<LeavingNode>,
    drains: Drains,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Member,
    Node,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ExpelInput {
    #[serde(flatten)]
    local: Local,
    members: Vec<MemberToRemove>,
    nodes: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct MemberToRemove {
    id: String,
    name: String,
}

impl TaskInput for ExpelInput {
    const TASK: &str = "kubernetes::expel";
}

pub fn begin(
    remote: &Remote,
    survey: Survey,
    memory: &Memory,
    options: &Value,
) -> Result<Begun<Removal>> {
    // The targets are the hosts that leave. It is the others that a removal sets up again.
    let survey = surveying::with_keys_if_needed(remote, survey, QUERY, |host| !host.is_target)?;
    if survey.is_remote() {
        return Err(no_controller(&survey));
    }
    if survey.nodes.is_none() {
        return Err(survey
            .no_api()
            .hint("a removal needs etcd's quorum; without one, run the plan kubernetes::restore"));
    }
    let may_abandon = options.get("abandon").is_true();
    if !may_abandon {
        Error::all(leaving::not_dead(&survey))?;
    }
    let etcd = Etcd::of(&survey);
    let mut leaving = leaving::identify(&remote.context, &survey, &etcd)?;
    Error::all(leaving::aliases_of_running_hosts(&survey, &leaving))?;

    let addresses = leaving
        .iter()
        .flat_map(|node| node.addresses.clone())
        .collect();
    let mut cluster = Desired::new(survey.with_leaving(addresses), Goal::Converge);
    let removes_control_plane = check(&cluster, &etcd, &leaving)?;
    if !may_abandon {
        cluster.survey = leaving::wait_until_not_ready(remote, cluster.survey, QUERY, &leaving)?;
    }
    let nodes: Vec<&Node> = leaving
        .iter()
        .filter_map(|node| cluster.node(&node.name))
        .collect();
    let drains = Drains::name_losses(remote, &cluster, &nodes, options)?;

    let removes_controller = removes_control_plane
        || cluster.targets().any(Host::is_controller)
        || cluster.unreachable_targets().any(|host| host.is_controller);
    let mut others = Value::Array(Vec::new());
    if removes_controller && !cluster.is_foreign() {
        // The nodes that stay must forget the controller. Data that an install would refuse does
        // not hold up the removal.
        let staying = staying_nodes(&cluster);
        match memory.check_setup(&staying) {
            Ok(credentials) => {
                cluster.credentials = credentials;
                others = targets_of(&staying.hosts);
            }
            Err(error) => {
                log::warn!(
                    "the other nodes keep the old address until kubernetes::cluster can run: {}",
                    error.msg
                );
            }
        }
    }

    // The dead go first, because their removal makes etcd's quorum safer.
    leaving.sort_by_key(|node| {
        etcd.members
            .iter()
            .any(|member| node.has(member) && member.healthy)
    });
    let answer = map! {
        "leaving" => leaving.iter().map(|node| &node.target).collect::<Value>(),
        "others" => others,
    };
    Ok(Begun {
        state: Removal { leaving, drains },
        cluster,
        answer,
    })
}

/// Fails unless the cluster can do without these nodes. Returns whether any is of its control
/// plane.
fn check(cluster: &Desired, etcd: &Etcd, leaving: &[LeavingNode]) -> Result<bool> {
    if cluster.api_host().is_none() {
        let problem = contradiction("no controller with a working API server would remain");
        return Err(problem.hint("the plan kubernetes::reset takes a whole cluster down"));
    }
    let leaves = |member: &EtcdMember| leaving.iter().any(|node| node.has(member));
    let removes_member =
        etcd.members.iter().any(leaves) && (cluster.has_etcd_data() || cluster.is_foreign());
    // A host's data shows that it is a member even while etcd does not answer.
    let removes_control_plane = removes_member
        || cluster
            .target_controllers()
            .any(|host| host.probe.etcd.has_data)
        || leaving
            .iter()
            .any(|it| cluster.node(&it.name).is_some_and(|node| node.controller));

    let mut problems = checks::hosts::basics(cluster.targets());
    problems.extend(checks::cluster::nodes_of_other_clusters(
        cluster,
        cluster.authority(),
    ));
    if removes_control_plane {
        problems.extend(refuse_if_foreign(cluster, "remove a controller"));
        if cluster.has_etcd_data() {
            problems.extend(etcd.may_remove(leaves).err());
        }
        let endpoint = cluster.endpoint().host;
        if !cluster.is_foreign()
            && let Some(node) = leaving.iter().find(|node| node.is_at(&endpoint))
        {
            problems.push(contradiction(format!(
                "every node reaches the API at {endpoint}, which is {}",
                node.target
            )));
        }
    }
    Error::all(problems)?;

    let staying = etcd.voters().filter(|member| !leaves(member)).count();
    if removes_member && staying.is_multiple_of(2) {
        log::warn!(
            "{staying} etcd members will remain, which tolerate no more failures than {}",
            staying.saturating_sub(1)
        );
    }
    Ok(removes_control_plane)
}

/// The cluster that is left afterwards, with each of its nodes as a target.
fn staying_nodes(cluster: &Desired) -> Desired {
    let mut survey = cluster.survey.clone();
    survey.hosts.retain(|host| !host.is_target && host.joined());
    Desired::new(survey.with_targets(|_| true), Goal::Converge)
}

/// Workers that joined with a `kubeadm join` line have only their kubelets' credentials.
fn no_controller(survey: &Survey) -> Error {
    let problem = format!(
        "the inventory has no controller of the cluster '{}', and a worker may not delete its \
         own Node",
        survey.name()
    );
    Error::new("kubernetes/no-controller", problem).hint(
        "on a target with an administrator's kubeconfig, run kube::drain node=NAME; then \
         kubernetes::reset on the worker; then kube::delete resource=node name=NAME",
    )
}

impl Removal {
    fn leaving_in(&self, step: &Step) -> Vec<&LeavingNode> {
        self.leaving
            .iter()
            .filter(|node| step.targets.contains(&node.target))
            .collect()
    }

    pub fn drain(&self, step: &Step) -> Result<Results> {
        let cluster = wait_for_node_list(step)?;
        let mut nodes = Vec::new();
        for leaving in self.leaving_in(step) {
            // A dead node's pods are gone already, whatever a budget says.
            if let Some(node) = cluster.node(&leaving.name)
                && node.ready
            {
                nodes.push(node_to_drain(node, cluster.host(&leaving.target)));
            }
        }
        self.drains.drain(step, &nodes)
    }

    /// Removes the targets' etcd members, or deletes their Nodes.
    pub fn expel(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = wait_for_node_list(step)?;
        let leaving = self.leaving_in(step);
        let mut members = Vec::new();
        let mut nodes = Vec::new();
        match stage {
            Stage::Member => members = members_to_remove(step, &cluster, &leaving)?,
            Stage::Node => nodes.extend(
                leaving
                    .iter()
                    .filter_map(|it| Some(cluster.node(&it.name)?.name.clone())),
            ),
        }
        if members.is_empty() && nodes.is_empty() {
            return Ok(Vec::new());
        }
        let results = step.for_nodes(|host| ExpelInput {
            local: Local::of(host),
            members: members.clone(),
            nodes: nodes.clone(),
        })?;
        step.refresh_changed_and_controllers(&results)?;
        Ok(results)
    }
}

/// It asks etcd again, and fails unless etcd can do without these members now.
fn members_to_remove(
    step: &Step,
    survey: &Survey,
    leaving: &[&LeavingNode],
) -> Result<Vec<MemberToRemove>> {
    let leaves = |member: &EtcdMember| leaving.iter().any(|node| node.has(member));
    let listed = Etcd::of(survey).members;
    // While no member answers, any node that is not known to be a worker may be one.
    let may_be_member = if listed.is_empty() {
        leaving
            .iter()
            .any(|it| survey.node(&it.name).is_none_or(|node| node.controller))
    } else {
        listed.iter().any(leaves)
    };
    if !may_be_member || !survey.has_etcd_data() || survey.is_foreign() {
        return Ok(Vec::new());
    }
    let etcd = step.etcd_now()?;
    if !step.noop() {
        etcd.may_remove(leaves)?;
    }
    let members = etcd.members.iter().filter(|member| leaves(member));
    Ok(members
        .map(|it| MemberToRemove {
            id: it.id.to_string(),
            name: it.name.clone(),
        })
        .collect())
}
