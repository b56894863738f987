//! etcd on one host, and what the members that this host asked said of themselves.

use std::net::IpAddr;

use super::network::address_in;
use super::sections::Sections;
use crate::base::value::{Map, Value};
use crate::modules::kubernetes::version::Version;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
/// The alarm of a database that has reached its quota.
pub const NO_SPACE: &str = "NOSPACE";

#[derive(Default)]
pub struct LocalEtcd {
    pub version: Option<Version>,
    pub has_data: bool,
    /// What keelbolt's service for etcd is set up with.
    pub service: Option<EtcdService>,
    /// Whether that service is active.
    pub is_running: bool,
    /// `ETCD_INITIAL_CLUSTER`, as it was when this member first started.
    pub initial_cluster: Option<String>,
    /// Whether etcd is a static pod here, as plain kubeadm sets it up.
    pub is_static_pod: bool,
    pub static_pod_data_dir: Option<String>,
    /// The list that this member gave. Nothing if it did not answer.
    pub members: Option<Vec<ListedMember>>,
    /// Each client URL that a detailed probe asked, with the answer if there was one.
    pub reports: Vec<(String, Option<EtcdReport>)>,
}

pub struct EtcdService {
    pub name: Option<String>,
    pub data_dir: Option<String>,
    pub address: Option<IpAddr>,
}

/// An entry in etcd's list of members.
#[derive(Clone)]
pub struct ListedMember {
    pub id: u64,
    /// Nothing until the member has started.
    pub name: Option<String>,
    pub address: Option<IpAddr>,
    pub learner: bool,
}

/// What one member says of itself and of its cluster.
pub struct EtcdReport {
    pub member_id: u64,
    pub cluster_id: u64,
    pub leader_id: u64,
    pub healthy: bool,
    pub version: Option<String>,
    pub size: u64,
    pub size_in_use: u64,
    pub members: Option<Vec<ListedMember>>,
    /// Each as a member's id, and the alarm's name.
    pub alarms: Vec<(u64, String)>,
}

impl LocalEtcd {
    /// Whether a member is set up here, as a service of keelbolt's or as a pod of kubeadm's.
    pub fn is_set_up(&self) -> bool {
        self.service.is_some() || self.is_static_pod
    }

    /// The service's settings, once the member has run with them.
    pub fn service_with_data(&self) -> Option<&EtcdService> {
        if self.has_data {
            self.service.as_ref()
        } else {
            None
        }
    }

    /// The version of the member that has data here.
    pub fn member_version(&self) -> Option<Version> {
        if self.has_data { self.version } else { None }
    }
}

/// etcd's HTTP gateway writes a 64-bit number as a string.
fn number(value: &Value) -> u64 {
    value.to_string().parse().unwrap_or(0)
}

fn parse_members(answer: &Value) -> Vec<ListedMember> {
    let member = |entry: &Value| ListedMember {
        id: number(entry.get("ID")),
        name: entry.get("name").as_str().map(str::to_owned),
        address: entry
            .get("peerURLs")
            .items()
            .iter()
            .find_map(|url| address_in(url.as_str()?)),
        learner: entry.get("isLearner").is_true(),
    };
    answer.get("members").items().iter().map(member).collect()
}

/// Reads the answers to several requests, one JSON object a line. Of two with the same key, such
/// as `header`, the earlier counts.
fn parse_report(text: &str) -> Option<EtcdReport> {
    let mut merged = Map::new();
    for line in text.lines().rev() {
        if let Ok(Value::Map(answer)) = Value::from_json(line) {
            merged.extend(answer);
        }
    }
    let report = Value::Map(merged);
    let header = report.get("header").present()?;
    let alarm = |it: &Value| (number(it.get("memberID")), it.get("alarm").to_string());
    let has_list = !report.get("members").is_null();
    Some(EtcdReport {
        member_id: number(header.get("member_id")),
        cluster_id: number(header.get("cluster_id")),
        leader_id: number(report.get("leader")),
        healthy: report.get("healthy").is_true(),
        version: report.get("version").as_str().map(str::to_owned),
        size: number(report.get("dbSize")),
        size_in_use: number(report.get("dbSizeInUse")),
        members: has_list.then(|| parse_members(&report)),
        alarms: report.get("alarms").items().iter().map(alarm).collect(),
    })
}

/// A variable's value in a systemd environment file.
fn variable(file: Option<&str>, name: &str) -> Option<String> {
    let value = file?
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
    Some(value.trim_matches('"').to_owned())
}

fn static_pod_data_dir(sections: &Sections) -> Option<String> {
    let (_, rest) = sections.text("stacked")?.split_once("--data-dir=")?;
    rest.lines().next().map(str::to_owned)
}

pub(super) fn parse(sections: &Sections) -> LocalEtcd {
    let environment = sections.text("etcd.env");
    let service = EtcdService {
        name: variable(environment, "ETCD_NAME"),
        data_dir: variable(environment, "ETCD_DATA_DIR"),
        address: variable(environment, "ETCD_ADVERTISE_CLIENT_URLS")
            .and_then(|url| address_in(&url)),
    };
    let reports = sections.each("etcd ").into_iter();
    LocalEtcd {
        version: sections.version("etcd"),
        has_data: sections.has("etcd-data"),
        service: sections.has("etcd.env").then_some(service),
        is_running: sections.has("members"),
        initial_cluster: variable(sections.text("etcd-initial.env"), "ETCD_INITIAL_CLUSTER"),
        is_static_pod: sections.has("stacked"),
        static_pod_data_dir: static_pod_data_dir(sections),
        members: sections
            .json("members")
            .map(|answer| parse_members(&answer)),
        reports: reports
            .map(|(url, text)| (url.to_owned(), parse_report(text)))
            .collect(),
    }
}
