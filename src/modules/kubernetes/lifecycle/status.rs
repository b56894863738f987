//! One table of a cluster, made from whichever hosts answered.

use super::quorum::{Etcd, Member, size};
use super::{attention, certificates, remove};
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::Target;
use crate::engine::report::text::table;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::role::Role;
use crate::modules::kubernetes::{checks, timestamp};

/// What the inventory, the API and etcd each know of one machine.
#[derive(Default)]
struct Row<'a> {
    target: Option<&'a Target>,
    /// Nothing if it could not be asked.
    host: Option<&'a Host>,
    role: Option<Role>,
    node: Option<&'a Node>,
    member: Option<&'a Member>,
}

fn rows<'a>(cluster: &'a Cluster, etcd: &'a Etcd) -> Vec<Row<'a>> {
    let role = |is_controller: bool| {
        Some(if is_controller {
            Role::Controller
        } else {
            Role::Worker
        })
    };
    let member_at = |node: &Node| {
        etcd.members
            .iter()
            .find(|it| it.address.is_some_and(|it| node.addresses.contains(&it)))
    };
    let mut rows = Vec::new();
    for host in &cluster.hosts {
        let (node, member) = (cluster.node(&host.name), etcd.on(host));
        rows.push(Row {
            target: Some(&host.target),
            host: Some(host),
            role: Some(host.role),
            node,
            member,
        });
    }
    for silent in &cluster.unreachable {
        let (node, target) = (
            remove::node_of(cluster, &silent.target),
            Some(&silent.target),
        );
        rows.push(Row {
            target,
            host: None,
            role: role(silent.controller),
            node,
            member: node.and_then(member_at),
        });
    }
    for node in cluster.nodes.iter().flatten() {
        if !rows
            .iter()
            .any(|row| row.node.is_some_and(|known| known.name == node.name))
        {
            rows.push(Row {
                role: role(node.controller),
                node: Some(node),
                member: member_at(node),
                ..Row::default()
            });
        }
    }
    for member in &etcd.members {
        if !rows
            .iter()
            .any(|row| row.member.is_some_and(|known| known.id == member.id))
        {
            rows.push(Row {
                member: Some(member),
                ..Row::default()
            });
        }
    }
    rows.sort_by_key(|row| (row.role != Some(Role::Controller), row.role.is_none()));
    rows
}

impl Row<'_> {
    fn name(&self) -> String {
        let known = self
            .node
            .map(|node| node.name.clone())
            .or(self.member.map(|member| member.name.clone()));
        self.target
            .map(ToString::to_string)
            .or(known)
            .unwrap_or_default()
    }

    fn problems(&self, cluster: &Cluster) -> Vec<String> {
        let (node, member) = (self.node, self.member);
        let is_absent = node.is_none()
            && (cluster.nodes.is_some() || self.host.is_some_and(|host| !host.probe.joined()));
        let is_mute = self.host.is_some_and(|host| {
            host.is_controller() && host.probe.joined() && host.probe.text("nodes").is_none()
        });
        let found = [
            (
                self.target.is_some() && is_absent,
                "it is in the inventory, but not in the cluster",
            ),
            (
                self.target.is_none() && node.is_some(),
                "it is in the cluster, but not in the inventory",
            ),
            (
                self.role.is_none() && cluster.has_etcd_data(),
                "it is an etcd member, but no controller",
            ),
            (
                node.is_some_and(|node| !node.ready),
                "the node is not Ready",
            ),
            (
                node.is_some_and(|node| node.held),
                "a run that did not finish left it cordoned; run that plan again",
            ),
            (is_mute, "its API server does not answer"),
            (
                member.is_some_and(|it| !it.healthy && !it.learner),
                "its etcd member is not healthy",
            ),
            (
                member.is_some_and(|it| it.learner),
                "its etcd member is still a learner",
            ),
        ];
        let alarms = member
            .iter()
            .flat_map(|member| &member.alarms)
            .map(|alarm| format!("etcd has the alarm {alarm}"));
        let own = found
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, problem)| problem.to_owned())
            .chain(alarms);
        let expiring = self.host.map(certificates::problems).unwrap_or_default();
        own.map(|problem| format!("{}: {problem}", self.name()))
            .chain(expiring)
            .collect()
    }

    fn expiry(&self) -> Option<time::OffsetDateTime> {
        certificates::on(self.host?)
            .iter()
            .map(|certificate| certificate.contents.expires)
            .min()
    }

    fn version(&self) -> Option<String> {
        self.node
            .and_then(|node| node.version)
            .or_else(|| self.host?.probe.node_version())
            .map(|it| it.to_string())
    }

    fn cells(&self, cluster: &Cluster) -> Vec<String> {
        let mut state = vec![match self.node {
            Some(node) if node.ready => "Ready",
            Some(_) => "NotReady",
            None if cluster.nodes.is_some() && self.target.is_some() => "not in cluster",
            None => "unknown",
        }];
        state.extend(
            self.node
                .is_some_and(|node| node.cordoned)
                .then_some("cordoned"),
        );
        state.extend((self.target.is_some() && self.host.is_none()).then_some("unreachable"));
        state.extend(self.target.is_none().then_some("not in inventory"));
        let etcd = self.member.map(|member| {
            let health = if member.learner {
                "learner"
            } else if member.healthy {
                "healthy"
            } else {
                "unhealthy"
            };
            let words = [health]
                .into_iter()
                .chain(member.leader.then_some("leader"));
            words
                .chain(member.alarms.iter().map(String::as_str))
                .collect::<Vec<_>>()
                .join(", ")
        });
        let cells = [
            Some(self.name()),
            self.role.map(|role| role.to_string()),
            self.version(),
            Some(state.join(", ")),
            etcd,
            self.member
                .filter(|member| member.url.is_some())
                .map(|member| size(member.size)),
            self.expiry().map(|time| time.date().to_string()),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into())).into()
    }

    fn data(&self) -> Map {
        map! {
            "name" => self.name(), "node" => self.node.map(|node| &node.name), "role" => self.role.map(|role| role.to_string()),
            "version" => self.version(), "ready" => self.node.map(|node| node.ready), "cordoned" => self.node.map(|node| node.cordoned),
            "in_inventory" => self.target.is_some(), "reachable" => self.host.is_some(), "certificates_expire" => self.expiry().map(timestamp),
        }
    }
}

pub fn report(cluster: &Cluster) -> Value {
    let etcd = Etcd::of(cluster);
    let rows = rows(cluster, &etcd);
    let mut problems: Vec<String> = cluster
        .unreachable
        .iter()
        .map(|it| format!("{}: {}", it.target, it.error.msg))
        .collect();
    problems.extend(
        (cluster.api_host().is_none() && cluster.controllers().next().is_some())
            .then(|| cluster.no_api().msg.clone()),
    );
    problems.extend(
        cluster
            .is_remote()
            .then(|| "the inventory has no controller to ask".into()),
    );
    problems.extend((cluster.exists() && !etcd.has_quorum()).then(|| "etcd has no quorum".into()));
    problems.extend(
        (etcd.cluster_ids.len() > 1)
            .then(|| "the etcd members belong to different clusters".into()),
    );
    problems.extend(
        checks::unfinished(cluster)
            .into_iter()
            .map(|error| error.msg.clone()),
    );
    problems.extend(rows.iter().flat_map(|row| row.problems(cluster)));

    let (name, version) = (
        &cluster.settings().kubernetes_cluster_name,
        cluster.live_version().map(|it| it.to_string()),
    );
    let member = |it: &Member| {
        map! {
            "name" => &it.name, "id" => format!("{:x}", it.id), "healthy" => it.healthy, "leader" => it.leader, "learner" => it.learner,
            "version" => it.version.clone(), "size" => it.url.as_ref().map(|_| it.size), "alarms" => it.alarms.clone(),
        }
    };
    let header = [
        "HOST",
        "ROLE",
        "VERSION",
        "STATE",
        "ETCD",
        "DATABASE",
        "CERTIFICATES EXPIRE",
    ];
    let drawn = format!(
        "Cluster '{name}', Kubernetes {}\n\n{}{}",
        version.as_deref().unwrap_or("unknown"),
        table(&header, rows.iter().map(|row| row.cells(cluster))),
        attention(&problems)
    );
    let answer = map! {
        "cluster" => name, "version" => version, "nodes" => rows.iter().map(Row::data).collect::<Value>(),
        "etcd" => etcd.members.iter().map(member).collect::<Value>(), "problems" => problems, "_output" => drawn,
    };
    answer.into()
}
