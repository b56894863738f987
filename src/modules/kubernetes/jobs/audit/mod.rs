//! Checks a cluster's hosts against the CIS benchmark, whoever built the cluster.

mod controls;
mod evidence;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::text::list;
use crate::base::value::{Map, Value, map, secret};
use crate::engine::report::text::table;
use crate::modules::kubernetes::checks::certificates::attention;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;
use controls::{BENCHMARK, Control, Finding, Verdict};
use evidence::Evidence;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InspectInput {
    controller: bool,
    /// The URL of the host's API server. Nothing on a worker.
    server: Option<String>,
}

impl TaskInput for InspectInput {
    const TASK: &str = "kubernetes::inspect";
}

/// One control on all of the hosts.
struct Outcome<'a> {
    control: &'a Control,
    /// The hosts on which each thing was found.
    findings: IndexMap<Finding, Vec<&'a str>>,
}

impl<'a> Outcome<'a> {
    /// Nothing if the control concerns none of the hosts.
    fn of(control: &'a Control, hosts: &'a [Evidence]) -> Option<Outcome<'a>> {
        let mut findings: IndexMap<Finding, Vec<&str>> = IndexMap::new();
        for host in hosts {
            if let Some((verdict, evidence)) = control.judge(host) {
                let finding = (verdict, secret::scrub(&evidence).to_string());
                findings.entry(finding).or_default().push(&host.host);
            }
        }
        (!findings.is_empty() || !control.has_test()).then_some(Outcome { control, findings })
    }

    fn verdict(&self) -> Verdict {
        let verdicts = self.findings.keys().map(|(verdict, _)| *verdict);
        verdicts.max().unwrap_or(Verdict::Manual)
    }

    fn mend(&self) -> Option<String> {
        self.control
            .mend()
            .filter(|_| self.verdict() != Verdict::Passed)
    }

    /// The evidence that decides the verdict. It names its hosts, unless all have the same.
    fn evidence(&self) -> String {
        let mut texts = Vec::new();
        for ((verdict, evidence), hosts) in &self.findings {
            if self.findings.len() == 1 {
                texts.push(evidence.clone());
            } else if *verdict == self.verdict() {
                texts.push(format!("{}: {evidence}", list(hosts)));
            }
        }
        texts.join("; ")
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.control.id.clone(),
            self.verdict().word().to_owned(),
            self.control.what.clone(),
            self.mend().unwrap_or_default(),
            self.evidence(),
        ]
    }

    fn data(&self) -> Map {
        let finding = |((verdict, evidence), hosts): (&Finding, &Vec<&str>)| {
            map! { "hosts" => hosts.clone(), "result" => verdict.word(), "evidence" => evidence }
        };
        map! {
            "id" => &self.control.id,
            "title" => &self.control.what,
            "automated" => !self.control.manual,
            "result" => self.verdict().word(),
            "findings" => self.findings.iter().map(finding).collect::<Value>(),
            "mend" => self.mend(),
        }
    }
}

fn report(cluster: &str, hosts: &[Evidence], problems: Vec<String>) -> Result<Value> {
    let controls = controls::all()?;
    let outcomes: Vec<Outcome> = controls
        .iter()
        .filter_map(|it| Outcome::of(it, hosts))
        .collect();
    let count = |verdict| outcomes.iter().filter(|it| it.verdict() == verdict).count();
    let [passed, failed, manual] = [Verdict::Passed, Verdict::Failed, Verdict::Manual].map(count);
    let mut drawn = format!(
        "Cluster '{cluster}', {BENCHMARK}, on {}\n\n{}\n{passed} passed, {failed} failed, and \
         {manual} are for a person to judge.",
        list(hosts.iter().map(|host| &host.host)),
        table(
            &["CONTROL", "RESULT", "WHAT", "MEND WITH", "EVIDENCE"],
            outcomes.iter().map(Outcome::cells)
        ),
    );
    if !problems.is_empty() {
        drawn += &attention(&problems);
    }
    Ok(Value::Map(map! {
        "cluster" => cluster,
        "benchmark" => BENCHMARK,
        "controls" => outcomes.iter().map(Outcome::data).collect::<Value>(),
        "passed" => passed as u64,
        "failed" => failed as u64,
        "manual" => manual as u64,
        "problems" => problems,
        "_output" => drawn,
    }))
}

pub fn run(remote: &Remote, survey: &Survey) -> Result<Value> {
    let mut problems: Vec<String> = survey.failures().iter().map(|it| it.msg.clone()).collect();
    let (nodes, others): (Vec<&Host>, Vec<&Host>) = survey.targets().partition(|it| it.joined());
    for host in others {
        problems.push(format!("{}: it is no node of the cluster", host.target));
    }
    let mut inputs = Vec::new();
    for host in &nodes {
        let input = InspectInput {
            controller: host.is_controller(),
            server: host.api_url(),
        };
        inputs.push((&host.target, input));
    }
    let options = remote.query_options(deadline(survey.settings().wait_timeout));
    let mut hosts = Vec::new();
    for (host, result) in nodes.iter().zip(remote.query(&inputs, &options)?.iter()) {
        let name = host.target.to_string();
        match result.error() {
            Some(error) => problems.push(format!("{name}: {}", error.msg)),
            None => {
                let output = result.value.get("_output").to_string();
                hosts.push(Evidence::parse(name, host.is_controller(), &output));
            }
        }
    }
    report(survey.name(), &hosts, problems)
}
