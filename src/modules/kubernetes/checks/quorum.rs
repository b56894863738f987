//! etcd as its members describe themselves, and whether it can spare some of them. Every rule
//! about its quorum stands here.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::inventory::Target;
use crate::modules::kubernetes::errors::no_quorum;
use crate::modules::kubernetes::observe::etcd::{EtcdReport, ListedMember};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;

#[derive(Clone, Default)]
pub struct EtcdMember {
    pub id: u64,
    pub name: String,
    pub address: Option<IpAddr>,
    /// The name of the target that it runs on.
    pub host: Option<String>,
    pub learner: bool,
    pub alarms: Vec<String>,
    /// This and the fields below it are known only if the member answered.
    pub url: Option<String>,
    pub healthy: bool,
    pub leader: bool,
    pub version: Option<String>,
    pub size: u64,
    pub size_in_use: u64,
}

#[derive(Default)]
pub struct Etcd {
    pub members: Vec<EtcdMember>,
    /// More than one means that the controllers are split.
    pub cluster_ids: BTreeSet<u64>,
}

/// A member's report, with the controller that asked for it and the URL at which it asked.
struct Answer<'a> {
    asker: &'a Host,
    url: &'a str,
    report: &'a EtcdReport,
}

/// The host with the member's address, or else, while that address moves, with its name.
fn host_of_silent_member<'a>(survey: &'a Survey, listed: &ListedMember) -> Option<&'a Host> {
    let has_address = |host: &&Host| Some(host.etcd_address()) == listed.address;
    let has_name = |host: &&Host| {
        let service = host.probe.etcd.service_with_data();
        service.is_some_and(|it| it.name.is_some() && it.name == listed.name)
    };
    let mut hosts = survey.hosts.iter();
    hosts
        .find(has_address)
        .or_else(|| survey.controllers().find(has_name))
}

impl EtcdMember {
    pub fn runs_on(&self, target: &Target) -> bool {
        self.host.as_ref() == Some(&target.name)
    }

    fn new(survey: &Survey, listed: &ListedMember, answers: &[Answer]) -> EtcdMember {
        let id = listed.id;
        let own = answers.iter().find(|answer| answer.report.member_id == id);
        // A controller that runs a member asks only that one.
        let host = match own {
            Some(answer) if answer.asker.probe.etcd.is_set_up() => Some(answer.asker),
            _ => host_of_silent_member(survey, listed),
        };
        let alarms = answers[0]
            .report
            .alarms
            .iter()
            .filter(|(member, _)| *member == id);
        let mut member = EtcdMember {
            id,
            name: listed.name.clone().unwrap_or_else(|| format!("{id:x}")),
            address: listed.address,
            host: host.map(|host| host.target.name.clone()),
            learner: listed.learner,
            alarms: alarms.map(|(_, name)| name.clone()).collect(),
            ..EtcdMember::default()
        };
        if let Some(Answer { url, report, .. }) = own {
            member.url = Some((*url).to_owned());
            member.healthy = report.healthy;
            member.leader = report.leader_id == id;
            member.version = report.version.clone();
            member.size = report.size;
            member.size_in_use = report.size_in_use;
        }
        member
    }
}

impl Etcd {
    /// It has no members unless the survey was a detailed one, and a member answered.
    pub fn of(survey: &Survey) -> Etcd {
        let mut answers = Vec::new();
        for asker in survey.controllers() {
            for (url, report) in &asker.probe.etcd.reports {
                if let Some(report) = report {
                    answers.push(Answer { asker, url, report });
                }
            }
        }
        // A healthy member's list counts, because a member without a quorum may have an old one.
        answers.sort_by_key(|answer| (!answer.report.healthy, answer.report.members.is_none()));
        let listed = answers
            .first()
            .and_then(|answer| answer.report.members.as_deref());
        Etcd {
            members: listed
                .unwrap_or_default()
                .iter()
                .map(|it| EtcdMember::new(survey, it, &answers))
                .collect(),
            cluster_ids: answers
                .iter()
                .map(|answer| answer.report.cluster_id)
                .collect(),
        }
    }

    pub fn member_on(&self, host: &Host) -> Option<&EtcdMember> {
        self.members
            .iter()
            .find(|member| member.runs_on(&host.target))
    }

    pub fn voters(&self) -> impl Iterator<Item = &EtcdMember> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub fn has_quorum(&self) -> bool {
        self.has_quorum_without(|_| false)
    }

    /// Whether a majority of the voters is healthy while these members are down.
    fn has_quorum_without(&self, is_down: impl Fn(&EtcdMember) -> bool) -> bool {
        let healthy = self
            .voters()
            .filter(|member| member.healthy && !is_down(member))
            .count();
        healthy * 2 > self.voters().count()
    }

    /// Whether these members may be down for a while. One or two members can never spare one, so
    /// there it is enough that all are healthy.
    pub fn may_pause(&self, is_down: impl Fn(&EtcdMember) -> bool) -> Result<()> {
        let is_small_and_healthy = self.voters().count() <= 2 && self.has_quorum();
        if is_small_and_healthy || self.has_quorum_without(&is_down) {
            return Ok(());
        }
        Err(self.refusal(format!("while {} is down", self.names(is_down))))
    }

    /// Whether these members may restart with new settings. An etcd that has no quorum has none to
    /// lose, and the new settings may be what mends it.
    pub fn may_restart(&self, restarts: impl Fn(&EtcdMember) -> bool) -> Result<()> {
        if self.has_quorum() {
            self.may_pause(restarts)
        } else {
            Ok(())
        }
    }

    /// Whether these members may stop for good, although they stay on the list.
    pub fn may_stop(&self, stops: impl Fn(&EtcdMember) -> bool) -> Result<()> {
        if self.has_quorum_without(&stops) {
            return Ok(());
        }
        Err(self.refusal(format!("without {}", self.names(stops))))
    }

    /// Whether these members may be taken off the list. The dead go first, so each removal on the
    /// way is safe if the last is.
    pub fn may_remove(&self, leaves: impl Fn(&EtcdMember) -> bool) -> Result<()> {
        let staying: Vec<&EtcdMember> = self.voters().filter(|member| !leaves(member)).collect();
        let healthy = staying.iter().filter(|member| member.healthy).count();
        if self.has_quorum() && healthy * 2 > staying.len() {
            return Ok(());
        }
        Err(self.refusal(format!("after the removal of {}", self.names(leaves))))
    }

    fn names(&self, is_meant: impl Fn(&EtcdMember) -> bool) -> String {
        list(
            self.voters()
                .filter(|member| is_meant(member))
                .map(|member| &member.name),
        )
    }

    fn refusal(&self, when: String) -> Error {
        let count = self.voters().count();
        let unhealthy = self.names(|member| !member.healthy);
        let why = if self.members.is_empty() {
            "no member answers".to_owned()
        } else if unhealthy.is_empty() {
            format!("it has {count} members")
        } else {
            format!("of its {count} members, these are not healthy: {unhealthy}")
        };
        no_quorum(format!("etcd would have no quorum {when}; {why}")).hint(
            "mend or remove the members that are down first; the plan \
             kubernetes::status shows them",
        )
    }
}
