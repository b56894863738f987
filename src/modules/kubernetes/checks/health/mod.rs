//! The one judge of whether a node works. `status`, the end of each changing plan, and the pause
//! between a roll's batches all ask it.

mod host;
mod pods;
mod problem;

use super::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::observe::etcd::NO_SPACE;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::survey::Survey;

pub use problem::{Outlook, Problem};

/// Seconds by which a lease may be late, because the two clocks differ and the listing takes time.
const LEASE_TOLERANCE: i64 = 20;

pub struct Judge<'a> {
    survey: &'a Survey,
    pub etcd: Etcd,
    /// The first controller whose API server listed the system's pods.
    lister: Option<&'a Host>,
}

impl<'a> Judge<'a> {
    /// The survey must have been taken with `Query::HEALTH`.
    pub fn of(survey: &'a Survey) -> Judge<'a> {
        let mut controllers = survey.controllers();
        Judge {
            survey,
            etcd: Etcd::of(survey),
            lister: controllers.find(|host| host.probe.health.pods.is_some()),
        }
    }

    /// The problems of one machine, from what its host, its Node and its etcd member each say.
    pub fn machine(
        &self,
        host: Option<&Host>,
        node: Option<&Node>,
        member: Option<&EtcdMember>,
    ) -> Vec<Problem> {
        let mut problems = Vec::new();
        if let Some(host) = host.filter(|host| host.joined()) {
            problems.extend(host::problems(host));
        }
        if let Some(node) = node {
            problems.extend(conditions(node));
            problems.extend(self.lease(node, host.is_some()));
            if let Some(lister) = self.lister {
                problems.extend(pods::on_node(lister, node));
            }
        }
        if let Some(member) = member {
            problems.extend(member_problems(member));
        }
        problems
    }

    /// The problems of system pods that are on no node.
    pub fn unplaced_pods(&self) -> Vec<Problem> {
        match self.lister {
            Some(lister) => pods::unplaced(lister),
            None if self.survey.nodes.is_some() => vec![Problem::new(
                Outlook::Broken,
                "the API server did not list the system's pods, so they were not checked",
            )],
            None => Vec::new(),
        }
    }

    /// What is worth mending, although everything works.
    pub fn notes(&self) -> Vec<String> {
        let note = |lister| pods::crowded_dns(lister, self.survey.known_nodes());
        Vec::from_iter(self.lister.and_then(note))
    }

    /// Only the controller manager marks a silent node as not Ready. Without one, the node's lease
    /// alone shows that its kubelet has gone.
    fn lease(&self, node: &Node, has_kubelet: bool) -> Option<Problem> {
        let probe = &self.lister?.probe;
        // While etcd has an alarm, it takes no writes, and so no lease is renewed.
        let has_alarm = self.etcd.members.iter().any(|it| !it.alarms.is_empty());
        if !node.ready || has_alarm {
            return None;
        }
        let text = match probe.health.leases.as_ref()?.get(&node.name) {
            // A restore deletes the leases.
            None if has_kubelet => "its kubelet has yet to report to the API server".to_owned(),
            None => return None,
            Some(lease) => {
                let silence = probe.clock.read - lease.renewed;
                if silence <= lease.duration + LEASE_TOLERANCE {
                    return None;
                }
                format!("its kubelet has not reported to the API server for {silence} s")
            }
        };
        let help = "read `journalctl -u kubelet` there, and check its clock";
        Some(Problem::new(Outlook::Broken, text).help(help))
    }
}

fn conditions(node: &Node) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !node.ready {
        let problem = Problem::new(Outlook::Slow, "the node is not Ready");
        problems.push(problem.because(node.ready_message.as_deref()));
    }
    for condition in &node.bad_conditions {
        // A pod network clears NetworkUnavailable once it has started.
        let outlook = match condition.as_str() {
            "NetworkUnavailable" => Outlook::Slow,
            _ => Outlook::Broken,
        };
        let problem = Problem::new(outlook, format!("the node has the condition {condition}"));
        problems.push(problem.help(&format!("`kubectl describe node {}` says more", node.name)));
    }
    problems
}

fn member_problems(member: &EtcdMember) -> Vec<Problem> {
    let mut problems = Vec::new();
    if member.learner {
        let problem = Problem::new(Outlook::Broken, "its etcd member is still a learner");
        problems.push(problem.help("run the plan kubernetes::cluster on the controllers"));
    } else if !member.healthy {
        let problem = Problem::new(Outlook::Broken, "its etcd member is not healthy");
        problems.push(problem.help("etcd's log says why; a member also needs most of the others"));
    }
    for alarm in &member.alarms {
        let help = if alarm == NO_SPACE {
            "run the plan kubernetes::maintain on the controllers, which compacts the database"
        } else {
            "remove this controller and add it again, or restore a backup"
        };
        let problem = Problem::new(Outlook::Permanent, format!("etcd has the alarm {alarm}"));
        problems.push(problem.help(help));
    }
    problems
}
