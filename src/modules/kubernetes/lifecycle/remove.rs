//! Taking hosts out of a cluster, dead or alive, and returning them to bare.

use std::net::IpAddr;

use super::drain::{self, on_controller};
use super::quorum::{Etcd, Member};
use super::{silent_leavers, targets};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, With, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::{Cluster, Leaver, Purpose};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::steps::{Runner, input};
use crate::modules::kubernetes::{CONTRADICTION, State, ask, checks, foreign};

fn address_of(target: &Target) -> Option<IpAddr> {
    target.option("host").as_str()?.parse().ok()
}

/// The Node of a host that cannot be asked: the one at its address, or else the one with its name.
pub fn node_of<'a>(cluster: &'a Cluster, target: &Target) -> Option<&'a Node> {
    // A node that a host which did answer has claimed is not this one's.
    let nodes = || {
        cluster
            .nodes
            .iter()
            .flatten()
            .filter(|node| cluster.hosts.iter().all(|host| host.name != node.name))
    };
    let names = [
        target.name.to_lowercase(),
        target.option("host").to_string().to_lowercase(),
    ];
    let is_short = |node: &&Node| {
        address_of(target).is_none()
            && names
                .iter()
                .any(|it| it.split('.').next() == Some(&node.name))
    };
    (nodes()
        .find(|node| address_of(target).is_some_and(|address| node.addresses.contains(&address))))
    .or_else(|| nodes().find(|node| names.contains(&node.name)))
    .or_else(|| nodes().find(is_short))
}

impl Leaver {
    fn has(&self, member: &Member) -> bool {
        member.address.map_or(member.name == self.name, |address| {
            self.addresses.contains(&address)
        })
    }
}

fn leavers(context: &Context, cluster: &Cluster, etcd: &Etcd) -> Result<Vec<Leaver>> {
    let (mut found, mut problems) = (Vec::new(), Vec::new());
    for host in cluster.chosen() {
        let addresses = vec![host.address, host.etcd_address()];
        let is_own = |node: &Node| {
            host.probe.joined()
                || host
                    .probe
                    .addresses()
                    .any(|(_, own)| node.addresses.contains(&own.addr()))
        };
        if let Some(node) = cluster
            .node(&host.name)
            .filter(|node| node.ready && !is_own(node))
        {
            let problem = format!(
                "{} is not the node {}, which is at {}",
                host.target,
                node.name,
                list(&node.addresses)
            );
            problems.push(Error::new(CONTRADICTION, problem));
        }
        found.push(Leaver {
            target: host.target.clone(),
            name: host.name.clone(),
            addresses,
        });
    }
    for silent in cluster.unreachable.iter().filter(|silent| silent.chosen) {
        let (target, cause) = (&silent.target, &silent.error.msg);
        let node = node_of(cluster, target);
        let name = node.map_or(target.name.clone(), |node| node.name.clone());
        let members = etcd
            .members
            .iter()
            .filter(|member| member.name == name && member.host.is_none());
        let addresses = (node.iter().flat_map(|node| node.addresses.clone()))
            .chain(address_of(target))
            .chain(members.filter_map(|member| member.address));
        let leaver = Leaver {
            target: target.clone(),
            addresses: addresses.collect(),
            name,
        };
        if node.is_some() || etcd.members.iter().any(|member| leaver.has(member)) {
            log::warn!(
                "{target} cannot be reached, so it is not reset; run kubernetes::reset on it if it ever returns: {cause}"
            );
        } else if context.session.inventory.defines(&target.name) {
            log::warn!("{target} cannot be reached, and no node has its name or address: {cause}");
        } else {
            let problem = Error::new(
                CONTRADICTION,
                format!("{target} cannot be reached, and no node has that name or address"),
            );
            problems.push(problem.suggest(
                &target.name,
                cluster.nodes.iter().flatten().map(|node| &node.name),
            ));
        }
        found.push(leaver);
    }
    Error::all(problems).map(|()| found)
}

/// A target may be no more than another name for a host that is alive, and was not asked to go.
pub fn mistaken(cluster: &Cluster) -> Vec<Error> {
    let problem = |leaver: &Leaver| {
        let is_same =
            |host: &&Host| host.name == leaver.name || leaver.addresses.contains(&host.address);
        let other = &cluster
            .hosts
            .iter()
            .filter(|host| !host.chosen && host.probe.joined())
            .find(is_same)?
            .target;
        let problem = format!(
            "{} has the node's name or the address of {other}, which is running",
            leaver.target
        );
        Some(
            Error::new(CONTRADICTION, problem)
                .hint(format!("to remove that host, give -t {other}")),
        )
    };
    cluster.leavers.iter().filter_map(problem).collect()
}

pub fn begin_removal(
    context: &Context,
    state: &mut State,
    cluster: &mut Cluster,
    options: &Value,
) -> Result<Map> {
    if cluster.is_remote() {
        return Err(no_controller(cluster));
    }
    if cluster.nodes.is_none() {
        return Err(cluster
            .no_api()
            .hint("a removal needs etcd's quorum; without one, run the plan kubernetes::restore"));
    }
    let abandons = options.get("abandon").is_true();
    if !abandons {
        Error::all(silent_leavers::answering(cluster))?;
    }
    let etcd = Etcd::of(cluster);
    cluster.leavers = leavers(context, cluster, &etcd)?;
    Error::all(mistaken(cluster))?;
    let leaves = |member: &Member| cluster.leavers.iter().any(|leaver| leaver.has(member));
    let has_member =
        etcd.members.iter().any(leaves) && (cluster.has_etcd_data() || cluster.is_foreign());
    // Its data shows that a host is a member even while etcd does not answer.
    let has_data = cluster
        .chosen()
        .any(|host| host.is_controller() && host.probe.has("etcd-data"));
    let is_plane = has_member
        || has_data
        || cluster
            .leavers
            .iter()
            .any(|it| cluster.node(&it.name).is_some_and(|node| node.controller));
    let mut problems = [checks::basics(cluster), checks::strangers(cluster)].concat();
    if cluster.api_host().is_none() {
        let problem = Error::new(
            CONTRADICTION,
            "no controller with a working API server would remain",
        );
        return Err(problem.hint("the plan kubernetes::reset takes a whole cluster down"));
    }
    if is_plane {
        problems.extend(foreign::refusal(cluster, "remove a controller"));
        problems.extend(
            cluster
                .has_etcd_data()
                .then(|| etcd.may_remove(leaves).err())
                .flatten(),
        );
        let endpoint = cluster.endpoint().host;
        let is_endpoint = |it: &&Leaver| {
            it.name == endpoint
                || it
                    .addresses
                    .iter()
                    .any(|address| address.to_string() == endpoint)
        };
        let owner = cluster
            .leavers
            .iter()
            .find(is_endpoint)
            .filter(|_| !cluster.is_foreign());
        problems.extend(owner.map(|it| {
            Error::new(
                CONTRADICTION,
                format!(
                    "every node reaches the API at {endpoint}, which is {}",
                    it.target
                ),
            )
        }));
    }
    Error::all(problems)?;
    let staying = etcd.voters().filter(|member| !leaves(member)).count();
    if has_member && staying.is_multiple_of(2) {
        log::warn!(
            "{staying} etcd members will remain, which tolerate no more failures than {}",
            staying - 1
        );
    }
    let mut order: Vec<&Leaver> = cluster.leavers.iter().collect();
    order.sort_by_key(|leaver| {
        etcd.members
            .iter()
            .any(|member| leaver.has(member) && member.healthy)
    });
    let order: Value = order.into_iter().map(|leaver| &leaver.target).collect();

    if !abandons {
        silent_leavers::wait_until_not_ready(context, cluster)?;
    }
    drain::name_leavers_losses(context, cluster, options)?;
    let was_controller = is_plane
        || cluster.chosen().any(Host::is_controller)
        || cluster.silent_controllers().any(|it| it.chosen);
    let others = if was_controller && !cluster.is_foreign() {
        prepare_others(state, cluster)
    } else {
        Value::Array(Vec::new())
    };
    Ok(map! { "leavers" => order, "others" => others })
}

/// Workers that joined with a `kubeadm join` line have only their kubelets' credentials, which may not delete a Node.
fn no_controller(cluster: &Cluster) -> Error {
    let name = &cluster.settings().kubernetes_cluster_name;
    let problem = format!(
        "the inventory has no controller of the cluster '{name}', and a worker may not delete its own Node"
    );
    Error::new("kubernetes/no-controller", problem).hint(
        "on a target with an administrator's kubeconfig, run kube::drain node=NAME; then kubernetes::reset on the worker; \
         then kube::delete resource=node name=NAME",
    )
}

/// The nodes that must forget a controller. Data that an install would refuse does not hold up the removal.
fn prepare_others(state: &mut State, cluster: &mut Cluster) -> Value {
    let mut rest = Cluster {
        purpose: Purpose::Install,
        ..cluster.clone()
    };
    rest.hosts
        .retain(|host| !host.chosen && host.probe.joined());
    rest.hosts.iter_mut().for_each(|host| host.chosen = true);
    match state.admit(&mut rest) {
        Ok(()) => cluster.credentials = rest.credentials.take(),
        Err(error) => {
            log::warn!(
                "the other nodes keep the old address until kubernetes::cluster can run: {}",
                error.msg
            );
            rest.hosts.clear();
        }
    }
    targets(rest.hosts.iter())
}

/// The stages are `member` and `node`.
pub fn expel(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    drain::require_nodes(runner)?;
    let (stage, cluster) = (runner.stage(), &*runner.cluster);
    let leavers: Vec<Leaver> = cluster
        .leavers
        .iter()
        .filter(|it| runner.call.targets.contains(&it.target))
        .cloned()
        .collect();
    let leaves = |member: &Member| leavers.iter().any(|leaver| leaver.has(member));
    let nodes: Vec<String> = leavers
        .iter()
        .map(|it| it.name.clone())
        .filter(|name| stage == "node" && cluster.node(name).is_some())
        .collect();
    let mut members = Vec::new();
    // While no member answers, any leaver that is not known to be a worker may be one.
    let listed = Etcd::of(cluster).members;
    let is_worker = |leaver: &Leaver| {
        cluster
            .node(&leaver.name)
            .is_some_and(|node| !node.controller)
    };
    let may_be_member = if listed.is_empty() {
        !leavers.iter().all(is_worker)
    } else {
        listed.iter().any(leaves)
    };
    if stage == "member" && cluster.has_etcd_data() && !cluster.is_foreign() && may_be_member {
        if !runner.noop() {
            ask::refresh(runner.call.context, runner.cluster, Host::is_controller)?;
            Etcd::of(runner.cluster).may_remove(leaves)?;
        }
        let etcd = Etcd::of(runner.cluster);
        members.extend(
            etcd.members
                .iter()
                .filter(|it| leaves(it))
                .map(|it| map! { "id" => it.id.to_string(), "name" => &it.name }),
        );
    }
    if nodes.is_empty() && members.is_empty() {
        return Ok(Vec::new());
    }
    let results = on_controller(runner, &map! { "nodes" => nodes, "members" => members })?;
    runner.conclude(results, true)
}

/// A reset leaves the cluster's records of a host as they are, so it may not cost the others their quorum.
pub fn begin_reset(cluster: &Cluster) -> Result<Map> {
    let mut problems = [cluster.failures(), checks::basics(cluster)].concat();
    let etcd = Etcd::of(cluster);
    let goes = |member: &Member| {
        cluster
            .chosen()
            .any(|host| Some(&host.target.name) == member.host.as_ref())
    };
    let others_remain = cluster
        .controllers()
        .any(|it| !it.chosen && it.probe.joined())
        || cluster.silent_controllers().next().is_some();
    if others_remain
        && cluster
            .chosen()
            .any(|host| host.is_controller() && host.probe.joined())
    {
        problems.extend(foreign::refusal(
            cluster,
            "reset only some of its controllers",
        ));
        let refusal = etcd.may_stop(goes).err().filter(|_| etcd.has_quorum());
        problems.extend(refusal.map(|it| {
            it.hint("use the plan kubernetes::remove, or make every controller a target")
        }));
    }
    let ends = !others_remain
        && cluster
            .chosen()
            .any(|host| host.is_controller() && host.probe.joined());
    Error::all(problems).map(|()| map! { "ends_cluster" => ends })
}

pub fn reset(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let input = |cluster: &Cluster, host: &Host| {
        let recorded = host.probe.etcd_variable("etcd.env", "ETCD_DATA_DIR");
        let recorded = recorded.or_else(|| {
            host.probe
                .text("stacked")?
                .split_once("--data-dir=")?
                .1
                .lines()
                .next()
        });
        let socket = host
            .probe
            .recorded("InitConfiguration")
            .get("nodeRegistration")
            .get("criSocket")
            .clone();
        Ok(input::online(cluster, host).with(map! { "data_dir" => recorded, "socket" => socket }))
    };
    // A removal takes targets that have no role, and one that was never a node may have containers of its own.
    let has_traces = |host: &&Host| {
        ["kubeadm", "config", "kubelet.conf"]
            .iter()
            .any(|section| host.probe.has(section))
    };
    let hosts = runner
        .hosts()
        .into_iter()
        .filter(|host| runner.cluster.purpose == Purpose::Reset || has_traces(host));
    Ok(runner.together(&Vec::from_iter(hosts), input))
}
