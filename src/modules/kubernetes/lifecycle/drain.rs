//! Taking nodes out of service, and putting them back. A node that somebody else cordoned stays cordoned.

use std::time::{Duration, Instant};

use super::controller_kubectl::ControllerKubectl;
use super::quorum::{self, Etcd};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Object, Value, map};
use crate::engine::executor::event::{Event, StepInfo};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::{Cluster, Purpose};
use crate::modules::kubernetes::drain::{self, Consent, Drain, Progress};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::steps::{Runner, errand, input, network};
use crate::modules::kubernetes::{Kubernetes, ask};

/// Runs the task on a controller, on the targets' behalf.
pub fn on_controller(runner: &Runner, own: &Map) -> Result<Vec<TargetResult>> {
    let input =
        |_: &Cluster, host: &Host| Ok(input::base(host).into_iter().chain(own.clone()).collect());
    Ok(runner.together(&[runner.api_host()?], input))
}

fn kubectl<'a>(context: &'a Context, cluster: &'a Cluster) -> Result<ControllerKubectl<'a>> {
    Ok(ControllerKubectl {
        context,
        host: cluster.api_host().ok_or_else(|| cluster.no_api())?,
    })
}

fn keep_consent(context: &Context, cluster: &Cluster, consent: Consent) -> Result<()> {
    let name = cluster.settings().kubernetes_cluster_name.to_string();
    context
        .session
        .extension::<Kubernetes>()?
        .consents
        .locked()
        .insert(name, consent);
    Ok(())
}

fn kept_consent(context: &Context, cluster: &Cluster) -> Result<Consent> {
    let name = cluster.settings().kubernetes_cluster_name.to_string();
    Ok(context
        .session
        .extension::<Kubernetes>()?
        .consents
        .locked()
        .get(&name)
        .cloned()
        .unwrap_or_default())
}

/// `options` are the plan's parameters.
fn new_consent(options: &Value) -> Consent {
    Consent::new(
        options.get("force").is_true(),
        options.get("confirm").as_bool() == Some(false),
    )
}

/// Before a job's first change, names all that the drains of these hosts would destroy, and asks.
pub fn ask_first(
    context: &Context,
    cluster: &Cluster,
    hosts: &[&Host],
    options: &Value,
) -> Result<()> {
    let nodes: Vec<&str> = hosts.iter().map(|host| host.name.as_str()).collect();
    let mut consent = new_consent(options);
    consent.obtain(
        context,
        &drain::pods_on(&kubectl(context, cluster)?, &nodes)?,
    )?;
    keep_consent(context, cluster, consent)
}

/// The same for a removal, whose plan asks its own question next.
pub fn name_leavers_losses(context: &Context, cluster: &Cluster, options: &Value) -> Result<()> {
    let (mut drained, mut not_ready) = (Vec::new(), Vec::new());
    for node in cluster
        .leavers
        .iter()
        .filter_map(|leaver| cluster.node(&leaver.name))
    {
        if node.ready {
            drained.push(node.name.as_str());
        } else {
            not_ready.push(node.name.as_str());
        }
    }
    let (kubectl, mut consent) = (kubectl(context, cluster)?, new_consent(options));
    let mut pods = drain::pods_on(&kubectl, &drained)?;
    consent.check(&pods)?;
    // A node that is not Ready is not drained, but its pods go with it all the same.
    pods.extend(drain::pods_on(&kubectl, &not_ready)?);
    consent.name(context, &pods);
    keep_consent(context, cluster, consent)
}

/// Asks again while no API server has listed the nodes, so that none of them is taken to be absent.
pub fn require_nodes(runner: &mut Runner) -> Result<()> {
    let context = runner.call.context;
    let deadline =
        Instant::now() + Duration::from_secs(runner.cluster.settings().wait_timeout.into());
    while runner.cluster.nodes.is_none() {
        if Instant::now() >= deadline {
            return Err(runner.cluster.no_api());
        }
        context.session.executor.sleep(Duration::from_secs(1))?;
        ask::refresh(context, runner.cluster, Host::is_controller)?;
    }
    Ok(())
}

fn nodes_of(cluster: &Cluster, targets: &[Target]) -> Vec<drain::Node> {
    let mut nodes = Vec::new();
    for target in targets {
        let (host, leaver) = (
            cluster.host(target),
            cluster
                .leavers
                .iter()
                .find(|leaver| leaver.target == *target),
        );
        let name = leaver
            .map(|leaver| &leaver.name)
            .or(host.map(|host| &host.name));
        let Some(node) = name.and_then(|name| cluster.node(name)) else {
            continue;
        };
        // A dead node's pods are gone already, whatever a budget says.
        if leaver.is_some() && !node.ready {
            continue;
        }
        nodes.push(drain::Node {
            name: node.name.clone(),
            needs_cordon: !node.cordoned || node.held,
            is_alive: node.ready && host.is_some_and(|host| host.probe.joined()),
        });
    }
    nodes
}

pub fn drain(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (context, targets) = (runner.call.context, runner.call.targets);
    if runner.cluster.purpose != Purpose::Remove {
        quorum::guard(
            runner,
            &Vec::from_iter(targets.iter().map(|target| target.name.clone())),
        )?;
    }
    require_nodes(runner)?;
    let cluster = &*runner.cluster;
    let nodes = nodes_of(cluster, targets);
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    let (kubectl, given) = (kubectl(context, cluster)?, runner.call.given(0));
    let timeout = given
        .get("timeout")
        .and_then(|seconds| u64::try_from(seconds.as_int()?).ok());
    let seconds = timeout.unwrap_or(kubectl.host.settings.wait_timeout.into());
    let drain = Drain {
        context,
        kubectl: &kubectl,
        nodes: &nodes,
        seconds,
        is_temporary: true,
        noop: runner.noop(),
    };

    let mut consent = kept_consent(context, cluster)?;
    consent.force = given.get("force").is_some_and(Value::is_true);
    drain.ask(&mut consent)?;
    let result = as_one_step(runner, &kubectl.host.target, |progress| {
        drain.run(&mut consent, progress)
    });
    keep_consent(context, cluster, consent)?;
    Ok(vec![result])
}

/// A drain is several calls of its task, which are reported as one step on the controller.
fn as_one_step(
    runner: &Runner,
    controller: &Target,
    work: impl FnOnce(&mut Progress) -> Result<()>,
) -> TargetResult {
    let (executor, title) = (&runner.call.context.session.executor, runner.call.title());
    let (step, started) = (
        StepInfo {
            title: &title,
            noop: runner.noop(),
        },
        Instant::now(),
    );
    let is_shown = !runner.call.options.quiet;
    if is_shown {
        executor.listener.hear(Event::StepStarted {
            step: &step,
            targets: std::slice::from_ref(controller),
        });
    }

    let mut progress = Progress::default();
    let outcome = work(&mut progress);
    let change = |action: &str, node: &String| map! { "resource" => format!("node {node}"), "action" => action };
    let mut changes: Vec<Map> = progress
        .drained
        .iter()
        .map(|node| change("drain", node))
        .collect();
    for node in progress
        .cordoned
        .iter()
        .filter(|node| !progress.drained.contains(node))
    {
        changes.push(change("cordon", node));
    }
    let mut value = map! { "changed" => !changes.is_empty(), "changes" => changes };
    if let Err(error) = outcome {
        value.insert("_error".into(), error.to_data());
    }

    let result = TargetResult::new(controller, "task", &runner.call.task.name, value);
    if result.changed() {
        executor.note_change();
    }
    if is_shown {
        let results = std::slice::from_ref(&result);
        executor.listener.hear(Event::finished(&title, &result));
        executor.listener.hear(Event::StepEnded {
            step: &step,
            results,
            elapsed: started.elapsed(),
        });
    }
    result
}

/// Waits until each host is healthy, and then until its Node says so since its last boot and at its version.
pub fn uncordon(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (context, targets) = (runner.call.context, runner.call.targets);
    if !runner.noop() {
        let etcd = Etcd::of(runner.cluster);
        for host in runner.hosts() {
            let job = map! { "job" => "healthy", "url" => etcd.on(host).and_then(|member| member.url.clone()) };
            errand(context, runner.cluster, host, job).map_err(|error| {
                error.hint("the node stays cordoned; mend it, and run the plan again")
            })?;
        }
        ask::refresh(context, runner.cluster, |host| {
            targets.contains(&host.target)
        })?;
    }
    let cluster = &*runner.cluster;
    let entry = |(host, node): (&Host, &Node)| {
        let version =
            (cluster.purpose == Purpose::Upgrade).then(|| cluster.version_for(host).to_string());
        map! {
            "name" => &node.name, "ours" => !node.cordoned || node.held, "version" => version,
            "boot" => host.probe.text("boot").map(str::trim), "waits" => network::has_network(cluster) || node.ready,
        }
    };
    let nodes: Value = runner
        .hosts()
        .into_iter()
        .filter_map(|host| Some((host, cluster.node(&host.name)?)))
        .map(entry)
        .collect();
    on_controller(runner, &map! { "nodes" => nodes })
}
