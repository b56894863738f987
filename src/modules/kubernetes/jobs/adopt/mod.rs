//! Bringing a cluster that something else built under keelbolt. Its settings go into the data first.
//! An install's own tasks then make each node what that data says, so no other job has to know that
//! the cluster was ever another's.

mod data;
mod describe;
mod examine;
mod stages;
mod units;
mod values;

use std::collections::HashMap;

use super::begun::Begun;
use super::install::{self, InstallTask};
use super::memory::Memory;
use super::moving::Move;
use super::step::{Results, Step};
use super::{health, surveying};
use crate::base::error::{Error, Result};
use crate::base::pki::x509;
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::inventory::Target;
use crate::engine::report::results::fold;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::sections::Sections;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::addons::{self, Builtin};
use crate::modules::kubernetes::render::bootstrap::RecordInput;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::settings::Raw;
use crate::modules::support::problems::together;
use data::Description;
use describe::{ClusterAnswers, Destination, Findings, Subject};
use stages::Leftovers;

#[cfg(test)]
pub use {examine::ExamineInput, stages::AdoptInput};

/// An adoption may have to move the nodes to another endpoint.
pub use super::moving::QUERY;

#[derive(Default)]
pub struct Adoption {
    /// Points the nodes at keelbolt's own proxy, where they had another.
    pub repointing: Move,
    /// By the target's name.
    leftovers: HashMap<String, Leftovers>,
    records: Vec<RecordInput>,
}

/// A node that is left out would later be set up from data that does not describe it.
fn obstacles(cluster: &Desired, is_resumed: bool) -> Vec<Error> {
    let mut problems = checks::cluster::unfit_targets(cluster, &[Work::Adopt]);
    for host in cluster.unreachable.iter().filter(|host| !host.is_target) {
        let subject = format!("{} is needed, but cannot be asked", host.target);
        problems.push(host.error.clone().within(subject));
    }
    if cluster.api_host().is_none() && !is_resumed {
        problems.push(cluster.no_api());
    }
    let is_listed = |name: &&String| cluster.hosts.iter().any(|host| host.name == **name);
    let names = cluster.known_nodes().iter().map(|node| &node.name);
    let strangers = list(names.filter(|name| !is_listed(name)));
    if !strangers.is_empty() && problems.is_empty() {
        let problem = format!("the inventory has no controller or worker for the Node {strangers}");
        problems.push(contradiction(problem).hint("add its host, or delete a Node that is gone"));
    }
    problems
}

pub fn begin(
    remote: &Remote,
    mut survey: Survey,
    memory: &Memory,
    options: &Value,
) -> Result<Begun<Adoption>> {
    if !survey.exists() {
        Error::all(survey.failures())?;
        return Err(contradiction(
            "no controller of the inventory runs a cluster",
        ));
    }
    survey.hosts.retain(Host::joined);
    let found = Desired::new(survey.with_targets(|_| true), Goal::Adopt);
    let is_resumed = found
        .hosts
        .iter()
        .any(|host| host.probe.unfinished.adopting);
    let is_due = is_resumed || found.is_foreign();
    let answer = map! { "is_due" => is_due, "is_resumed" => is_resumed };
    let mut adoption = Adoption::default();
    if !is_due {
        return Ok(Begun {
            state: adoption,
            cluster: found,
            answer,
        });
    }
    Error::all(obstacles(&found, is_resumed))?;
    if !is_resumed {
        let targets: Vec<Target> = found.hosts.iter().map(|host| host.target.clone()).collect();
        health::require_in_roll(
            remote,
            &found,
            &targets,
            "enough to be adopted",
            "mend it first",
        )?;
    }

    let texts = examine::nodes(remote, &found)?;
    let sections: Vec<Sections> = texts.iter().map(|text| Sections::split(text)).collect();
    let answers = ClusterAnswers::new(&sections);
    if let Some(error) = answers.error() {
        return Err(Error::new(
            "kubernetes/no-api",
            format!("the cluster cannot be read: {error}"),
        ));
    }
    let cluster = if is_resumed {
        resume(remote, &found, &sections, &answers, memory)?
    } else {
        let mut findings = find(remote, &found, &sections, &answers, |_| true)?;
        let refusals = found.hosts.iter().zip(&findings).flat_map(|(host, it)| {
            it.obstacles
                .iter()
                .map(|error| (host.target.clone(), error.clone()))
        });
        Error::all(together(refusals.collect()))?;
        let description = Description::new(&remote.context, &found, &mut findings)?;
        let cluster = adopted(remote, &found, &description.values, &findings, memory)?;
        adoption.records = records(&cluster, &findings[0])?;
        report(remote, &cluster, &description, &findings);
        if options.get("confirm").is_true() {
            let question = format!(
                "Write that data, and adopt the cluster '{}'?",
                cluster.name()
            );
            remote.context.confirm(&question)?;
        }
        description.write(&remote.context, &found)?;
        cluster
    };
    for (host, sections) in cluster.hosts.iter().zip(&sections) {
        let leftovers = Leftovers::of(&cluster, host, sections, &answers);
        adoption
            .leftovers
            .insert(host.target.name.clone(), leftovers);
    }
    Ok(Begun {
        state: adoption,
        cluster,
        answer,
    })
}

/// Describes each node, with those of its files that `is_needed` picks.
fn find(
    remote: &Remote,
    cluster: &Desired,
    sections: &[Sections],
    answers: &ClusterAnswers,
    is_needed: impl Fn(&Destination) -> bool,
) -> Result<Vec<Findings>> {
    let mut findings = Vec::new();
    for (host, sections) in cluster.hosts.iter().zip(sections) {
        let mut found = Findings::of(&Subject {
            cluster,
            answers,
            host,
            sections,
        });
        found
            .wanted_files
            .retain(|path, to| path.starts_with('/') && is_needed(to));
        findings.push(found);
    }
    // A preview leaves the key of etcd's CA where it is.
    let is_withheld =
        |to: &Destination| remote.context.noop && matches!(to, Destination::Passing("etcd_ca_key"));
    let mut paths = Vec::new();
    for found in &findings {
        let wanted = found.wanted_files.iter().filter(|(_, to)| !is_withheld(to));
        paths.push(wanted.map(|(path, _)| path.as_str()).collect());
    }
    let contents = examine::files(remote, cluster, &paths)?;
    for ((host, found), contents) in cluster.hosts.iter().zip(&mut findings).zip(&contents) {
        if found.wanted_files.values().any(is_withheld) {
            found
                .passing
                .insert("etcd_ca_key".into(), x509::stand_in_key().into());
        }
        found.take_files(host, contents);
    }
    Ok(findings)
}

/// The data describes the cluster already. Only etcd's CA may still be where the old installer put it.
fn resume(
    remote: &Remote,
    found: &Desired,
    sections: &[Sections],
    answers: &ClusterAnswers,
    memory: &Memory,
) -> Result<Desired> {
    let mut findings = Vec::new();
    let lacks_authority = found
        .controllers()
        .all(|host| host.probe.pki.pair("etcd/ca").is_none());
    if lacks_authority {
        findings = find(remote, found, sections, answers, |to| {
            matches!(to, Destination::Passing(_))
        })?;
    }
    let values: Vec<_> = found.hosts.iter().map(|host| (*host.raw).clone()).collect();
    adopted(remote, found, &values, &findings, memory)
}

/// The cluster as an install would see it with these values, once it has passed an install's checks.
fn adopted(
    remote: &Remote,
    found: &Desired,
    values: &[Raw],
    findings: &[Findings],
    memory: &Memory,
) -> Result<Desired> {
    let mut survey = found.survey.clone();
    for (host, values) in survey.hosts.iter_mut().zip(values) {
        *host = host.with_settings(|raw| {
            *raw = values.clone();
            for (name, value) in findings.iter().flat_map(|found| &found.passing) {
                raw.set(name, value.clone(), None);
            }
        })?;
        host.address = host
            .settings
            .kube_api_advertise_address
            .unwrap_or(host.address);
        host.is_adopted = true;
    }
    // What the probe looks for depends on the settings.
    let survey = surveying::ask_again(remote, survey, QUERY, |_| true)?;
    let mut cluster = Desired::new(survey, Goal::Adopt);
    cluster.credentials = memory.check_setup(&cluster)?;
    Ok(cluster)
}

/// The records of kube-proxy and CoreDNS as they run. Whatever the user's data adds is then a change.
fn records(cluster: &Desired, found: &Findings) -> Result<Vec<RecordInput>> {
    let mut running = cluster.clone();
    running.survey.hosts[0] = cluster.first().with_settings(|raw| {
        let unset = [
            "metrics_bind_address",
            "conntrack_max_per_core",
            "conntrack_min",
            "conntrack_tcp_wait_timeout",
            "conntrack_tcp_stablished_timeout",
        ];
        for name in unset {
            raw.set(name, Value::Null, None);
        }
        for name in [
            "proxy_mode",
            "kube_proxy_extra_config",
            "kubeadm_extra_config",
        ] {
            if let Some(value) = found.settings.get(name) {
                raw.set(name, value.clone(), None);
            }
        }
    })?;
    let records = addons::kubeadm_records(&running, running.first()).into_iter();
    Ok(records
        .filter(|(builtin, _)| matches!(builtin, Builtin::KubeProxy | Builtin::CoreDns))
        .map(|(builtin, text)| RecordInput {
            key: builtin.key(),
            text,
        })
        .collect())
}

fn report(remote: &Remote, cluster: &Desired, description: &Description, findings: &[Findings]) {
    let context = &remote.context;
    let data = description.text(context);
    if data.is_empty() {
        context.say("The data describes the cluster already.");
    } else {
        context.say(&format!(
            "This data describes the cluster:\n{}",
            data.trim_end()
        ));
    }
    let left = cluster
        .hosts
        .iter()
        .zip(findings)
        .flat_map(|(host, found)| found.left.iter().map(|text| (&host.target, text)));
    let mut lines = String::new();
    for (targets, text) in fold(left) {
        let is_everywhere = targets.len() == cluster.hosts.len();
        let hosts = if is_everywhere {
            "every node".to_owned()
        } else {
            list(targets)
        };
        lines += &format!("\n  {hosts}: {text}");
    }
    if !lines.is_empty() {
        context.say(&format!("What the data does not express:{lines}"));
    }
}

impl Adoption {
    /// A member that is not keelbolt's yet restarts as if it were down, so its quorum is guarded here.
    pub fn install(&self, task: InstallTask, step: &Step) -> Result<Results> {
        let cluster = step.cluster();
        let is_taken_over = |host: &&Host| host.settings.manage_etcd && !host.probe.etcd.is_running;
        if task == InstallTask::Etcd
            && !step.noop()
            && step.hosts(&cluster).iter().any(is_taken_over)
        {
            let etcd = step.etcd_now()?;
            etcd.may_restart(|member| step.targets.iter().any(|target| member.runs_on(target)))?;
        }
        install::run(task, step)
    }
}
