//! The report on a cluster's health: one table and its problems, from whichever hosts answered.

use time::OffsetDateTime;

use super::certificates::{self, attention};
use super::health::{Judge, Problem};
use super::quorum::{Etcd, EtcdMember};
use super::{cluster, scheduled};
use crate::base::text::{list, mebibytes};
use crate::base::user::timestamp;
use crate::base::value::{Map, Value, With, map};
use crate::engine::inventory::Target;
use crate::engine::report::text::table;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::role::Role;

/// What the inventory, the API and etcd each know of one machine.
#[derive(Default)]
struct Row<'a> {
    target: Option<&'a Target>,
    /// Nothing if the machine could not be asked.
    host: Option<&'a Host>,
    role: Option<Role>,
    node: Option<&'a Node>,
    member: Option<&'a EtcdMember>,
}

fn rows<'a>(survey: &'a Survey, etcd: &'a Etcd) -> Vec<Row<'a>> {
    let role = |is_controller: bool| {
        if is_controller {
            Role::Controller
        } else {
            Role::Worker
        }
    };
    let member_at = |node: &Node| {
        etcd.members.iter().find(|member| {
            member
                .address
                .is_some_and(|it| node.addresses.contains(&it))
        })
    };
    let mut rows = Vec::new();
    for host in &survey.hosts {
        rows.push(Row {
            target: Some(&host.target),
            host: Some(host),
            role: Some(host.role),
            node: survey.node(&host.name),
            member: etcd.member_on(host),
        });
    }
    for host in &survey.unreachable {
        let node = survey.node_of_unreachable(&host.target);
        rows.push(Row {
            target: Some(&host.target),
            host: None,
            role: Some(role(host.is_controller)),
            node,
            member: node.and_then(member_at),
        });
    }
    for node in survey.known_nodes() {
        if !rows
            .iter()
            .any(|row| row.node.is_some_and(|known| known.name == node.name))
        {
            rows.push(Row {
                role: Some(role(node.controller)),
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
    // Controllers, then workers, then what has no role.
    rows.sort_by_key(|row| (row.role.is_none(), row.role));
    rows
}

impl Row<'_> {
    fn name(&self) -> String {
        match (self.target, self.node, self.member) {
            (Some(target), _, _) => target.to_string(),
            (None, Some(node), _) => node.name.clone(),
            (None, None, Some(member)) => member.name.clone(),
            (None, None, None) => String::new(),
        }
    }

    fn problems(&self, survey: &Survey, judge: &Judge) -> Vec<String> {
        let mut problems = Vec::new();
        let mut note = |problem: &str| problems.push(format!("{}: {problem}", self.name()));
        let is_known_to_be_no_node =
            survey.nodes.is_some() || self.host.is_some_and(|host| !host.joined());
        if self.target.is_some() && self.node.is_none() && is_known_to_be_no_node {
            note("it is in the inventory, but not in the cluster");
        }
        if self.target.is_none() && self.node.is_some() {
            note("it is in the cluster, but not in the inventory");
        }
        if self.role.is_none() && survey.has_etcd_data() {
            note("it is an etcd member, but no controller");
        }
        for problem in judge.machine(self.host, self.node, self.member) {
            if problem.is_wrong() {
                note(&problem.to_string());
            }
        }
        if self.node.is_some_and(|node| node.cordoned_by_us) {
            note("a run that did not finish left it cordoned; run that plan again");
        }
        if let Some(host) = self.host {
            problems.extend(certificates::problems(host));
            problems.extend(scheduled::problems(host));
        }
        problems
    }

    fn first_expiry(&self) -> Option<OffsetDateTime> {
        self.host?
            .probe
            .certificates
            .iter()
            .map(|it| it.contents.expires)
            .min()
    }

    fn version(&self) -> Option<String> {
        let installed = self.host.and_then(|host| host.probe.node_version());
        Some(
            self.node
                .and_then(|node| node.version)
                .or(installed)?
                .to_string(),
        )
    }

    fn state(&self, survey: &Survey) -> String {
        let mut words = vec![match self.node {
            Some(node) if node.ready => "Ready",
            Some(_) => "NotReady",
            None if survey.nodes.is_some() && self.target.is_some() => "not in cluster",
            None => "unknown",
        }];
        if self.node.is_some_and(|node| node.cordoned) {
            words.push("cordoned");
        }
        if self.target.is_none() {
            words.push("not in inventory");
        } else if self.host.is_none() {
            words.push("unreachable");
        }
        words.join(", ")
    }

    fn cells(&self, survey: &Survey) -> Vec<String> {
        let cells = [
            Some(self.name()),
            self.role.map(|role| role.to_string()),
            self.version(),
            Some(self.state(survey)),
            self.member.map(member_state),
            self.member.and_then(known_size).map(mebibytes),
            self.first_expiry().map(|time| time.date().to_string()),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into())).into()
    }

    fn data(&self) -> Map {
        map! {
            "name" => self.name(),
            "node" => self.node.map(|node| &node.name),
            "role" => self.role.map(|role| role.to_string()),
            "version" => self.version(),
            "ready" => self.node.map(|node| node.ready),
            "cordoned" => self.node.map(|node| node.cordoned),
            "in_inventory" => self.target.is_some(),
            "reachable" => self.host.is_some(),
            "certificates_expire" => self.first_expiry().map(timestamp),
        }
    }
}

/// Only a member that answered has told the size of its database.
fn known_size(member: &EtcdMember) -> Option<u64> {
    member.url.is_some().then_some(member.size)
}

fn member_state(member: &EtcdMember) -> String {
    let mut words = Vec::new();
    if member.learner {
        words.push("learner");
    } else if member.healthy {
        words.push("healthy");
    } else {
        words.push("unhealthy");
    }
    if member.leader {
        words.push("leader");
    }
    words.extend(member.alarms.iter().map(String::as_str));
    words.join(", ")
}

fn member_data(member: &EtcdMember) -> Map {
    map! {
        "name" => &member.name,
        "id" => format!("{:x}", member.id),
        "healthy" => member.healthy,
        "leader" => member.leader,
        "learner" => member.learner,
        "version" => member.version.clone(),
        "size" => known_size(member),
        "alarms" => member.alarms.clone(),
    }
}

fn cluster_problems(survey: &Survey, etcd: &Etcd) -> Vec<String> {
    let mut problems = Vec::new();
    for host in &survey.unreachable {
        problems.push(format!("{}: {}", host.target, host.error.msg));
    }
    if survey.api_host().is_none() && survey.controllers().next().is_some() {
        problems.push(survey.no_api().msg.clone());
    }
    if survey.is_remote() {
        problems.push("the inventory has no controller to ask".into());
    }
    if survey.exists() && !etcd.has_quorum() {
        problems.push("etcd has no quorum".into());
    }
    if etcd.cluster_ids.len() > 1 {
        problems.push("the etcd members belong to different clusters".into());
    }
    for error in cluster::unfinished_on(&Vec::from_iter(&survey.hosts), &[]) {
        problems.push(error.msg.clone());
    }
    problems
}

fn possible_gains(cluster: &Desired) -> Option<String> {
    let missing = list(cluster.missing_safeguards());
    (!missing.is_empty()).then(|| {
        format!(
            "with kubernetes::profile set to safe, the cluster would gain {missing}; set it to \
             plain to stay without"
        )
    })
}

/// `blocked_ports` are the problems that the hosts' connections to each other showed.
pub fn report(cluster: &Desired, blocked_ports: &[Problem]) -> Value {
    let survey = &cluster.survey;
    let judge = Judge::of(survey);
    let etcd = &judge.etcd;
    let rows = rows(survey, etcd);
    let mut problems = cluster_problems(survey, etcd);
    for row in &rows {
        problems.extend(row.problems(survey, &judge));
    }
    for problem in blocked_ports.iter().chain(&judge.unplaced_pods()) {
        if problem.is_wrong() {
            problems.push(problem.to_string());
        }
    }
    let mut notes = judge.notes();
    notes.extend(possible_gains(cluster));
    let version = survey.running_version().map(|version| version.to_string());
    let header = [
        "HOST",
        "ROLE",
        "VERSION",
        "STATE",
        "ETCD",
        "DATABASE",
        "CERTIFICATES EXPIRE",
    ];
    let mut drawn = format!(
        "Cluster '{}', Kubernetes {}\n\n{}{}{}",
        survey.name(),
        version.as_deref().unwrap_or("unknown"),
        table(&header, rows.iter().map(|row| row.cells(survey))),
        scheduled::drawn(survey),
        attention(&problems)
    );
    for note in &notes {
        drawn = format!("{}\nNote: {note}.", drawn.trim_end());
    }
    let report = map! {
        "cluster" => survey.name(),
        "version" => version,
        "nodes" => rows.iter().map(Row::data).collect::<Value>(),
        "etcd" => etcd.members.iter().map(member_data).collect::<Value>(),
        "problems" => problems,
        "notes" => notes,
        "_output" => drawn,
    };
    report.with(scheduled::data(survey)).into()
}
