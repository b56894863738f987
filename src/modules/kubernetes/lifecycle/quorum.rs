//! etcd as its members describe themselves, and whether it can spare some of them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::limits::Amount;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::ask;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::probe::address_in;
use crate::modules::kubernetes::steps::{Runner, input};

const NO_QUORUM: &str = "kubernetes/no-quorum";
/// Defragmenting stops a member for a while, which less free space than this does not repay.
const WORTH_FREEING: u64 = 64 << 10;

#[derive(Clone, Default)]
pub struct Member {
    pub id: u64,
    pub name: String,
    pub address: Option<IpAddr>,
    /// The target that it runs on.
    pub host: Option<String>,
    pub learner: bool,
    pub alarms: Vec<String>,
    /// The rest is known only if it answered.
    pub url: Option<String>,
    pub healthy: bool,
    pub leader: bool,
    pub version: Option<String>,
    pub size: u64,
    pub used: u64,
}

#[derive(Default)]
pub struct Etcd {
    pub members: Vec<Member>,
    /// More than one means that the controllers are split.
    pub cluster_ids: BTreeSet<u64>,
}

/// The gateway writes a 64-bit number as a string.
fn number(value: &Value) -> u64 {
    value.to_string().parse().unwrap_or(0)
}

impl Etcd {
    pub fn of(cluster: &Cluster) -> Etcd {
        let merged = |text: &str| {
            let objects: Vec<Value> = text
                .lines()
                .filter_map(|line| Value::from_json(line).ok())
                .rev()
                .collect();
            Value::Map(
                objects
                    .iter()
                    .flat_map(Value::entries)
                    .map(|(key, it)| (key.clone(), it.clone()))
                    .collect(),
            )
        };
        let asked = cluster.controllers().flat_map(|host| {
            host.probe
                .each("etcd")
                .into_iter()
                .map(move |it| (host, it))
        });
        let mut reports: Vec<(&Host, &str, Value)> = asked
            .map(|(host, (url, text))| (host, url, merged(text)))
            .collect();
        reports.retain(|(.., report)| !report.get("header").is_null());
        // A member without a quorum may have an old list.
        reports.sort_by_key(|(.., report)| {
            (
                !report.get("healthy").is_true(),
                report.get("members").is_null(),
            )
        });
        let Some((.., first)) = reports.first() else {
            return Etcd::default();
        };
        let member = |listed: &Value| {
            let id = number(listed.get("ID"));
            let address = listed
                .get("peerURLs")
                .items()
                .iter()
                .find_map(|url| address_in(url.as_str()?));
            let own = reports
                .iter()
                .find(|(.., report)| number(report.get("header").get("member_id")) == id);
            let is_local = |host: &&Host| host.runs_etcd();
            let host = own.map(|(host, ..)| *host).filter(is_local);
            let host = host.or(cluster
                .hosts
                .iter()
                .find(|host| Some(host.etcd_address()) == address));
            let alarms = first
                .get("alarms")
                .items()
                .iter()
                .filter(|alarm| number(alarm.get("memberID")) == id);
            let report = own.map_or(&Value::Null, |(.., report)| report);
            Member {
                id,
                name: listed
                    .get("name")
                    .as_str()
                    .map_or_else(|| format!("{id:x}"), str::to_owned),
                address,
                host: host.map(|host| host.target.name.clone()),
                learner: listed.get("isLearner").is_true(),
                alarms: alarms.map(|alarm| alarm.get("alarm").to_string()).collect(),
                url: own.map(|(_, url, _)| (*url).to_owned()),
                healthy: report.get("healthy").is_true(),
                leader: number(report.get("leader")) == id,
                version: report.get("version").as_str().map(str::to_owned),
                size: number(report.get("dbSize")),
                used: number(report.get("dbSizeInUse")),
            }
        };
        Etcd {
            members: first.get("members").items().iter().map(member).collect(),
            cluster_ids: reports
                .iter()
                .map(|(.., report)| number(report.get("header").get("cluster_id")))
                .collect(),
        }
    }

    pub fn on(&self, host: &Host) -> Option<&Member> {
        self.members
            .iter()
            .find(|member| member.host.as_ref() == Some(&host.target.name))
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub fn has_quorum(&self) -> bool {
        self.holds_without(|_| false)
    }

    /// Whether a majority is healthy while these members are down.
    pub fn holds_without(&self, is_down: impl Fn(&Member) -> bool) -> bool {
        self.voters()
            .filter(|member| member.healthy && !is_down(member))
            .count()
            * 2
            > self.voters().count()
    }

    fn refusal(&self, what: String) -> Error {
        let unwell = list(
            self.voters()
                .filter(|member| !member.healthy)
                .map(|member| &member.name),
        );
        let why = match (self.members.is_empty(), unwell.is_empty()) {
            (true, _) => "no member answers".into(),
            (false, true) => format!("it has {} members", self.voters().count()),
            (false, false) => format!(
                "of its {} members, these are not healthy: {unwell}",
                self.voters().count()
            ),
        };
        Error::new(NO_QUORUM, format!("etcd would have no quorum {what}; {why}"))
            .hint("mend or remove the members that are down first; the plan kubernetes::status shows them")
    }

    /// One or two members can never spare one, so there it is enough that all are healthy.
    pub fn may_pause(&self, is_down: impl Fn(&Member) -> bool) -> Result<()> {
        let names = list(
            self.voters()
                .filter(|member| is_down(member))
                .map(|member| &member.name),
        );
        let is_small = self.voters().count() <= 2 && self.has_quorum();
        let is_safe = !self.members.is_empty() && (self.holds_without(is_down) || is_small);
        if is_safe {
            Ok(())
        } else {
            Err(self.refusal(format!("while {names} is down")))
        }
    }

    pub fn may_stop(&self, is_down: impl Fn(&Member) -> bool) -> Result<()> {
        let names = list(
            self.voters()
                .filter(|member| is_down(member))
                .map(|member| &member.name),
        );
        if self.holds_without(is_down) {
            Ok(())
        } else {
            Err(self.refusal(format!("without {names}")))
        }
    }

    /// The dead go first, so each removal on the way is safe if the last is.
    pub fn may_remove(&self, leaves: impl Fn(&Member) -> bool) -> Result<()> {
        let (leaving, staying): (Vec<&Member>, Vec<&Member>) =
            self.voters().partition(|member| leaves(member));
        let is_safe = self.has_quorum()
            && staying.iter().filter(|member| member.healthy).count() * 2 > staying.len();
        let names = list(leaving.iter().map(|member| &member.name));
        if is_safe {
            Ok(())
        } else {
            Err(self.refusal(format!("after the removal of {names}")))
        }
    }
}

/// Asks the members afresh, just before these targets' own are stopped.
pub fn guard(runner: &mut Runner, targets: &[String]) -> Result<()> {
    let has_member = |host: &Host| targets.contains(&host.target.name) && host.runs_etcd();
    if !runner.cluster.controllers().any(has_member) {
        return Ok(());
    }
    if !runner.noop() {
        ask::refresh(runner.call.context, runner.cluster, Host::is_controller)?;
    }
    Etcd::of(runner.cluster).may_pause(|member| {
        member
            .host
            .as_ref()
            .is_some_and(|host| targets.contains(host))
    })
}

/// One member at a time, and the leader last.
pub fn defragment(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let etcd = Etcd::of(runner.cluster);
    let is_due = |member: &&Member| {
        member.size.saturating_sub(member.used) >= WORTH_FREEING
            || member.alarms.iter().any(|alarm| alarm == "NOSPACE")
    };
    let mut due: Vec<&Member> = runner
        .hosts()
        .into_iter()
        .filter_map(|host| etcd.on(host))
        .filter(is_due)
        .collect();
    due.sort_by_key(|member| member.leader);
    let mut results: Vec<TargetResult> = Vec::new();
    for member in due {
        guard(runner, &Vec::from_iter(member.host.clone()))?;
        let input = |_: &Cluster, host: &Host| {
            let own = map! {
                "url" => member.url.clone(), "id" => member.id.to_string(), "full" => member.alarms.iter().any(|it| it == "NOSPACE"),
                "what" => format!("etcd member {} ({} of {} in use)", member.name, size(member.used), size(member.size)),
            };
            Ok(input::base(host).into_iter().chain(own).collect::<Map>())
        };
        let hosts: Vec<&Host> = runner
            .hosts()
            .into_iter()
            .filter(|host| Some(&host.target.name) == member.host.as_ref())
            .collect();
        let is_well = results.iter().all(TargetResult::ok);
        results.extend(if is_well {
            runner.in_turn(&hosts, Amount::Count(1), input)
        } else {
            runner.skip(&hosts)
        });
    }
    Ok(results)
}

pub fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
