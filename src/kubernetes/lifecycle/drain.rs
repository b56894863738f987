//! Taking nodes out of service, and putting them back. A node that somebody else cordoned stays cordoned.

use super::quorum::{self, Etcd};
use crate::error::Result;
use crate::kubernetes::ask;
use crate::kubernetes::cluster::{Cluster, Purpose};
use crate::kubernetes::host::Host;
use crate::kubernetes::probe::Node;
use crate::kubernetes::steps::{Runner, errand, input, network};
use crate::task::TargetResult;
use crate::value::{Map, Value, map};

/// Runs the task on a controller, on the targets' behalf.
pub fn on_controller(runner: &Runner, own: &Map) -> Result<Vec<TargetResult>> {
    let input = |_: &Cluster, host: &Host| Ok(input::base(host).into_iter().chain(own.clone()).collect());
    Ok(runner.together(&[runner.api_host()?], input))
}

pub fn drain(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let targets = runner.call.targets;
    if runner.cluster.purpose != Purpose::Remove {
        quorum::guard(runner, &Vec::from_iter(targets.iter().map(|target| target.name.clone())))?;
    }
    let (cluster, mut nodes) = (&*runner.cluster, Vec::new());
    for target in targets {
        let (host, leaver) = (cluster.host(target), cluster.leavers.iter().find(|leaver| leaver.target == *target));
        let node =
            leaver.map(|leaver| &leaver.name).or(host.map(|host| &host.name)).and_then(|name| cluster.node(name));
        // A dead node's pods are gone already, whatever a budget says.
        let Some(node) = node.filter(|node| node.ready || leaver.is_none()) else { continue };
        nodes.push(map! {
            "name" => &node.name, "ours" => !node.cordoned || node.held,
            "alive" => node.ready && host.is_some_and(|host| host.probe.joined()),
        });
    }
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    let given = runner.call.given(0);
    let own = map! { "nodes" => nodes, "timeout" => given.get("timeout"), "force" => given.get("force").is_some_and(Value::is_true) };
    on_controller(runner, &own)
}

/// Waits until each host is healthy, and then until its Node says so since its last boot and at its version.
pub fn uncordon(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (context, targets) = (runner.call.context, runner.call.targets);
    if !runner.noop() {
        let etcd = Etcd::of(runner.cluster);
        for host in runner.hosts() {
            let job = map! { "job" => "healthy", "url" => etcd.on(host).and_then(|member| member.url.clone()) };
            errand(context, runner.cluster, host, job)
                .map_err(|error| error.hint("the node stays cordoned; mend it, and run the plan again"))?;
        }
        ask::refresh(context, runner.cluster, |host| targets.contains(&host.target))?;
    }
    let cluster = &*runner.cluster;
    let entry = |(host, node): (&Host, &Node)| {
        let version = (cluster.purpose == Purpose::Upgrade).then(|| cluster.version_for(host).to_string());
        map! {
            "name" => &node.name, "ours" => !node.cordoned || node.held, "version" => version,
            "boot" => host.probe.text("boot").map(str::trim), "waits" => network::has_network(cluster) || node.ready,
        }
    };
    let nodes: Value =
        runner.hosts().into_iter().filter_map(|host| Some((host, cluster.node(&host.name)?))).map(entry).collect();
    on_controller(runner, &map! { "nodes" => nodes })
}
