//! Taking nodes out of service, and putting them back. A node that somebody else cordoned stays
//! cordoned.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::gate::Gate;
use super::helper::Request;
use super::step::{Results, Step, all_ok};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Object, Value, map};
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;
use crate::engine::transport::quote;
use crate::modules::kubernetes::checks::quorum::Etcd;
use crate::modules::kubernetes::drain::{self, CallKind, Consent, Drain, Kubectl, Progress, Reply};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::Local;
use crate::modules::support::input::TaskInput;

const CLEANUP_SECONDS: u64 = 30;
/// The time that the task gets beyond that of its calls, for a last request that hangs.
const MARGIN_SECONDS: u64 = 200;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DrainInput {
    #[serde(flatten)]
    local: Local,
    calls: Vec<KubectlCall>,
    /// For how many seconds a call that fails is repeated.
    retry: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct KubectlCall {
    number: usize,
    arguments: String,
}

impl TaskInput for DrainInput {
    const TASK: &str = "kubernetes::drain";
}

/// kubectl on a controller.
struct ControllerKubectl<'a> {
    remote: &'a Remote,
    host: &'a Host,
}

impl<'a> ControllerKubectl<'a> {
    fn of(remote: &'a Remote, survey: &'a Survey) -> Result<ControllerKubectl<'a>> {
        Ok(ControllerKubectl {
            remote,
            host: survey.require_api_host()?,
        })
    }
}

impl Kubectl for ControllerKubectl<'_> {
    fn run(&self, calls: &[Vec<String>], kind: CallKind) -> Result<Vec<Reply>> {
        let (retry, lasts) = match kind {
            CallKind::Request => (u64::from(self.host.settings.wait_timeout), 0),
            CallKind::Eviction(seconds) => (0, seconds),
            CallKind::Cleanup => (CLEANUP_SECONDS, 0),
        };
        let numbered = calls.iter().enumerate().map(|(number, call)| KubectlCall {
            number,
            arguments: quote::join(call),
        });
        let input = DrainInput {
            local: Local::of(self.host),
            calls: numbered.collect(),
            retry,
        };
        let timeout = Duration::from_secs(lasts.saturating_add(retry + MARGIN_SECONDS));
        let mut options = self.remote.query_options(timeout);
        options.cleanup = kind == CallKind::Cleanup;

        let result = &self.remote.query(&[(&self.host.target, input)], &options)?[0];
        if let Some(error) = result.error() {
            return Err(error);
        }
        let mut replies = Vec::new();
        for number in 0..calls.len() {
            let reply = result
                .value
                .get("replies")
                .items()
                .get(number)
                .unwrap_or(&Value::Null);
            let text = reply.get("text").as_str().unwrap_or_default().to_owned();
            replies.push(if reply.get("ok").is_true() {
                Ok(text)
            } else {
                Err(text)
            });
        }
        Ok(replies)
    }
}

pub struct Drains {
    /// What the user has agreed that the job's drains may destroy.
    consent: Mutex<Consent>,
    gate: Mutex<Gate>,
}

/// The pods of a cluster's only node have nowhere to go, and a budget would hold them for ever.
pub fn is_worth_draining(survey: &Survey) -> bool {
    survey.known_nodes().len() != 1
}

/// `options` are the parameters of the job's plan.
fn consent_in(options: &Value) -> Consent {
    let has_asked = options.get("confirm").as_bool() == Some(false);
    Consent::new(options.get("force").is_true(), has_asked)
}

impl Drains {
    /// Before a job's first change, names all that draining these hosts would destroy, and asks.
    /// The job's other targets are taken to be up to date.
    pub fn ask_first(
        remote: &Remote,
        survey: &Survey,
        hosts: &[&Host],
        options: &Value,
    ) -> Result<Drains> {
        let nodes: Vec<&str> = hosts.iter().map(|host| host.name.as_str()).collect();
        let kubectl = ControllerKubectl::of(remote, survey)?;
        let mut consent = consent_in(options);
        if is_worth_draining(survey) {
            consent.obtain(&remote.context, &drain::pods_on(&kubectl, &nodes)?)?;
        }
        let up_to_date = survey
            .targets()
            .filter(|host| !nodes.contains(&host.name.as_str()));
        Ok(Drains {
            consent: Mutex::new(consent),
            gate: Mutex::new(Gate::new(up_to_date)),
        })
    }

    /// Names all that removing these nodes would destroy. The plan asks its own question next.
    pub fn name_losses(
        remote: &Remote,
        survey: &Survey,
        nodes: &[&Node],
        options: &Value,
    ) -> Result<Drains> {
        let kubectl = ControllerKubectl::of(remote, survey)?;
        let names = |ready: bool| -> Vec<&str> {
            nodes
                .iter()
                .filter(|node| node.ready == ready)
                .map(|node| node.name.as_str())
                .collect()
        };
        let mut consent = consent_in(options);
        let mut pods = drain::pods_on(&kubectl, &names(true))?;
        consent.check(&pods)?;
        // A node that is not Ready is not drained, but its pods go with it all the same.
        pods.extend(drain::pods_on(&kubectl, &names(false))?);
        consent.name(&remote.context, &pods);
        Ok(Drains {
            consent: Mutex::new(consent),
            gate: Mutex::default(),
        })
    }

    /// Drains the step's hosts for work that may stop their etcd members too.
    pub fn drain_for_a_while(&self, step: &Step) -> Result<Results> {
        step.guard_quorum(&step.targets)?;
        let cluster = wait_for_node_list(step)?;
        if !step.noop() {
            self.gate
                .locked()
                .before(step.remote, &cluster, &step.hosts(&cluster))?;
        }
        if !is_worth_draining(&cluster) {
            step.context()
                .say("The cluster has one node, so its pods stay on it");
            return Ok(Vec::new());
        }
        let mut nodes = Vec::new();
        for host in step.hosts(&cluster) {
            if let Some(node) = cluster.node(&host.name) {
                nodes.push(node_to_drain(node, Some(host)));
            }
        }
        self.drain(step, &nodes)
    }

    /// Puts the step's hosts back in service, and holds the roll until they are healthy.
    pub fn put_back(&self, step: &Step) -> Result<Results> {
        if step.flag("untouched") {
            return release_untouched(step);
        }
        let results = uncordon(step)?;
        if all_ok(&results) && !step.noop() {
            self.gate
                .locked()
                .after(step.remote, &step.cluster(), &step.targets)?;
        }
        Ok(results)
    }

    pub fn drain(&self, step: &Step, nodes: &[drain::Node]) -> Result<Results> {
        if nodes.is_empty() {
            return Ok(Vec::new());
        }
        let cluster = step.cluster();
        let kubectl = ControllerKubectl::of(step.remote, &cluster)?;
        let timeout: Option<u64> = step.parameter("timeout")?;
        let drain = Drain {
            context: step.context(),
            kubectl: &kubectl,
            nodes,
            seconds: timeout.unwrap_or(kubectl.host.settings.wait_timeout.into()),
            is_temporary: true,
            noop: step.noop(),
        };
        let mut consent = self.consent.locked();
        consent.force = step.flag("force");
        drain.ask(&mut consent)?;
        Ok(step.on_behalf(|| {
            let mut progress = Progress::default();
            let outcome = drain.run(&mut consent, &mut progress);
            drain_result(step, &kubectl.host.target, &progress, outcome)
        }))
    }
}

/// `host` is nothing if it could not be asked.
pub fn node_to_drain(node: &Node, host: Option<&Host>) -> drain::Node {
    drain::Node {
        name: node.name.clone(),
        needs_cordon: node.is_ours_to_cordon(),
        is_alive: node.ready && host.is_some_and(Host::joined),
    }
}

/// Asks the controllers again until an API server lists the nodes, so that no node is taken to be
/// absent only because nobody answered.
pub fn wait_for_node_list(step: &Step) -> Result<Arc<Desired>> {
    let timeout = Duration::from_secs(step.cluster().settings().wait_timeout.into());
    let deadline = Instant::now() + timeout;
    while step.cluster().nodes.is_none() {
        if Instant::now() >= deadline {
            return Err(step.cluster().no_api());
        }
        step.remote.sleep(Duration::from_secs(1))?;
        step.refresh(Host::is_controller)?;
    }
    Ok(step.cluster())
}

/// A drain is several calls of its task. This is the one result that stands for them.
fn drain_result(
    step: &Step,
    controller: &Target,
    progress: &Progress,
    outcome: Result<()>,
) -> TargetResult {
    let change = |action: &str, node: &String| {
        map! { "resource" => format!("node {node}"), "action" => action, "subject" => node }
    };
    let mut changes: Vec<Map> = Vec::new();
    for node in &progress.drained {
        changes.push(change("drain", node));
    }
    for node in &progress.cordoned {
        if !progress.drained.contains(node) {
            changes.push(change("cordon", node));
        }
    }
    let mut value = map! { "changes" => changes };
    if let Err(error) = outcome {
        value.insert("_error".into(), error.to_data());
    }
    TargetResult::new(controller, "task", &step.call.task.name, value)
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct UncordonInput {
    #[serde(flatten)]
    local: Local,
    nodes: Vec<ReturningNode>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct ReturningNode {
    name: String,
    /// Whether its cordon is keelbolt's to lift.
    ours: bool,
    /// Whether to wait until it is Ready, with this version and since this boot.
    waits: bool,
    version: Option<String>,
    boot: Option<String>,
}

impl TaskInput for UncordonInput {
    const TASK: &str = "kubernetes::uncordon";
}

/// Waits until each host is healthy and its Node says so too, and then lifts the job's cordons.
pub fn uncordon(step: &Step) -> Result<Results> {
    if !step.noop() {
        let cluster = step.cluster();
        let etcd = Etcd::of(&cluster);
        for host in step.hosts(&cluster) {
            let url = etcd.member_on(host).and_then(|member| member.url.clone());
            step.ask(host, Request::Healthy { url }).map_err(|error| {
                error.hint("the node stays cordoned; mend it, and run the plan again")
            })?;
        }
        step.refresh(|host| step.targets.contains(&host.target))?;
    }
    let cluster = step.cluster();
    let has_drained = is_worth_draining(&cluster) && !cluster.is_restore();
    let mut nodes = Vec::new();
    for host in step.hosts(&cluster) {
        let Some(node) = cluster.node(&host.name) else {
            continue;
        };
        nodes.push(ReturningNode {
            name: node.name.clone(),
            ours: node.is_ours_to_cordon() && (has_drained || node.cordoned),
            waits: cluster.manages_pod_network() || node.ready,
            version: cluster
                .moves_versions()
                .then(|| cluster.version_for(host).to_string()),
            boot: host.probe.boot_id.clone(),
        });
    }
    step.for_nodes(|host| UncordonInput {
        local: Local::of(host),
        nodes: nodes.clone(),
    })
}

/// After a failure, lifts the job's cordons from those of the step's nodes that kubeadm has not changed.
fn release_untouched(step: &Step) -> Result<Results> {
    step.refresh(|host| host.is_controller() || step.targets.contains(&host.target))?;
    let cluster = step.cluster();
    let mut nodes = Vec::new();
    for host in step
        .hosts(&cluster)
        .iter()
        .filter(|host| !host.probe.unfinished.upgrading)
    {
        let is_due = host.probe.node_version() != Some(cluster.version_for(host));
        if is_due
            && cluster
                .node(&host.name)
                .is_some_and(|node| node.cordoned_by_us)
        {
            nodes.push(ReturningNode {
                name: host.name.clone(),
                ours: true,
                waits: false,
                version: None,
                boot: None,
            });
        }
    }
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    step.for_nodes(|host| UncordonInput {
        local: Local::of(host),
        nodes: nodes.clone(),
    })
}
