//! Waits until the judge of health finds nothing wrong with some nodes.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::ports;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::inventory::Target;
use crate::modules::kubernetes::checks::health::{Judge, Outlook, Problem};
use crate::modules::kubernetes::checks::hosts::to_go_on;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::ask::{self, Query};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};

const WAIVER: &str = "Health";
/// How long something may stay broken before it is taken not to come from a restart.
const GRACE: Duration = Duration::from_secs(90);
/// The pause between two looks grows with the wait, because a look takes time from a slow node.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
pub const DIAGNOSE: &str = "the plan kubernetes::diagnose gathers the logs";

/// What the judge found at one moment.
#[derive(Default)]
struct Findings {
    problems: Vec<Problem>,
    /// The names of the targets that have something wrong.
    unhealthy: HashSet<String>,
    /// What concerns none of the nodes, and so stops no plan.
    warnings: Vec<String>,
}

impl Findings {
    fn add(&mut self, target: &Target, problems: Vec<Problem>) {
        if problems.iter().any(Problem::is_wrong) {
            self.unhealthy.insert(target.name.clone());
        }
        self.problems
            .extend(problems.into_iter().map(|problem| problem.on(target)));
    }

    fn has(&self, outlook: Outlook) -> bool {
        self.problems
            .iter()
            .any(|problem| problem.outlook == outlook)
    }
}

/// Asks the nodes how they are now. Workers are judged with the controllers' answers too.
fn look(remote: &Remote, cluster: &Desired, nodes: &[&Host]) -> Result<Findings> {
    let mut asked = nodes.to_vec();
    if !nodes.iter().any(|host| host.is_controller()) {
        asked.extend(cluster.joined_controllers());
    }
    let only_node = match nodes {
        [host] => Some(host.name.as_str()),
        _ => None,
    };
    let query = Query {
        only_node,
        ..Query::HEALTH
    };
    let answers = ask::probe_again(remote, asked.iter().copied(), query)?;
    let mut hosts = cluster.hosts.clone();
    hosts.retain(|host| answers.probes.contains_key(&host.target.name));
    let survey = Survey::new(hosts, Vec::new(), Vec::new()).with_probes(&answers.probes);

    let judge = Judge::of(&survey);
    let mut findings = Findings::default();
    for Host { target, .. } in nodes {
        let problems = match survey.host(target) {
            Some(host) => node_problems(cluster, &survey, &judge, host),
            None => {
                let causes = list(answers.failures.iter().map(|error| &error.msg));
                vec![Problem::new(
                    Outlook::Broken,
                    format!("it cannot be asked: {causes}"),
                )]
            }
        };
        findings.add(target, problems);
    }
    // With no pod network of keelbolt's, pods are expected to wait.
    if cluster.manages_pod_network() {
        for problem in judge.unplaced_pods() {
            if problem.outlook == Outlook::Slow {
                findings.warnings.push(problem.to_string());
            } else {
                findings.problems.push(problem);
            }
        }
    }
    findings.warnings.extend(judge.notes());
    Ok(findings)
}

fn node_problems(cluster: &Desired, survey: &Survey, judge: &Judge, host: &Host) -> Vec<Problem> {
    let node = survey.node(&host.name);
    // A node is not Ready until the site has applied its own pod network.
    let must_be_ready = cluster.manages_pod_network() || matches!(cluster.goal, Goal::Adopt);
    let judged = node.filter(|node| node.ready || must_be_ready);
    let mut problems = judge.machine(Some(host), judged, judge.etcd.member_on(host));
    if survey.nodes.is_some() && node.is_none() {
        problems.push(Problem::new(
            Outlook::Broken,
            "its kubelet has not registered a Node",
        ));
    }
    if survey.nodes.is_none() && !host.is_controller() && !cluster.is_remote() {
        problems.push(Problem::new(
            Outlook::Broken,
            "no API server answers, to say how its Node is",
        ));
    }
    problems
}

/// Those of the nodes that have nothing wrong now.
pub fn healthy_among(remote: &Remote, cluster: &Desired, nodes: &[&Host]) -> Result<Vec<Target>> {
    let unhealthy = look(remote, cluster, nodes)?.unhealthy;
    let mut targets: Vec<Target> = nodes.iter().map(|host| host.target.clone()).collect();
    targets.retain(|target| !unhealthy.contains(&target.name));
    Ok(targets)
}

/// The last findings, once they have no problem or more waiting is of no use.
fn wait(remote: &Remote, cluster: &Desired, nodes: &[&Host]) -> Result<Findings> {
    let timeout = Duration::from_secs(cluster.settings().wait_timeout.into());
    let started = Instant::now();
    let mut broken_since = None;
    let mut has_spoken = false;
    loop {
        let findings = look(remote, cluster, nodes)?;
        let is_still_broken = findings.has(Outlook::Broken)
            && broken_since.get_or_insert_with(Instant::now).elapsed() >= GRACE;
        let is_hopeless = findings.has(Outlook::Permanent) || is_still_broken;
        let Some(first) = findings.problems.first() else {
            return Ok(findings);
        };
        if is_hopeless || started.elapsed() >= timeout {
            return Ok(findings);
        }
        if !has_spoken {
            let text = first.to_string();
            let headline = text.lines().next().unwrap_or_default();
            remote
                .context
                .say(&format!("Waiting for the nodes to be healthy ({headline})"));
            has_spoken = true;
        }
        remote.sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))?;
    }
}

/// `when` ends the error's first line.
fn verdict(cluster: &Desired, problems: &[Problem], when: &str, advice: &str) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    let mut message = format!("the cluster '{}' is not healthy {when}:", cluster.name());
    for problem in problems {
        message += &format!("\n{problem}");
    }
    if cluster.first().waives(WAIVER) {
        log::warn!("{message}");
        return Ok(());
    }
    let hint = format!("{advice}; {}", to_go_on(WAIVER));
    Err(Error::new("kubernetes/unhealthy", message).hint(hint))
}

fn nodes_among<'a>(cluster: &'a Desired, targets: &[Target]) -> Vec<&'a Host> {
    let names: HashSet<&String> = targets.iter().map(|target| &target.name).collect();
    let hosts = cluster.hosts.iter();
    hosts
        .filter(|host| host.joined() && names.contains(&host.target.name))
        .collect()
}

/// Holds a roll until these targets are healthy. `when` ends the error's first line.
pub fn require_in_roll(
    remote: &Remote,
    cluster: &Desired,
    targets: &[Target],
    when: &str,
    advice: &str,
) -> Result<()> {
    let nodes = nodes_among(cluster, targets);
    if nodes.is_empty() {
        return Ok(());
    }
    let findings = wait(remote, cluster, &nodes)?;
    verdict(cluster, &findings.problems, when, advice)
}

/// Ends a plan only once its targets are healthy, and reach the other nodes.
pub fn require_at_the_end(remote: &Remote, cluster: &Desired, targets: &[Target]) -> Result<()> {
    let nodes = nodes_among(cluster, targets);
    if nodes.is_empty() || remote.context.noop {
        return Ok(());
    }
    remote
        .context
        .say(&format!("Checking the health of {}", list(targets)));
    let mut findings = wait(remote, cluster, &nodes)?;
    for warning in &findings.warnings {
        log::warn!("{warning}");
    }
    let names: HashSet<&String> = targets.iter().map(|target| &target.name).collect();
    let is_concerned = |host: &Host| names.contains(&host.target.name);
    match ports::blocked_between_nodes(remote, cluster, is_concerned) {
        Ok(blocked) => findings.problems.extend(blocked),
        Err(error) if findings.problems.is_empty() => return Err(error),
        // A host that cannot be asked is among the problems already.
        Err(_) => {}
    }
    verdict(
        cluster,
        &findings.problems,
        "at the end of the run",
        DIAGNOSE,
    )
}
