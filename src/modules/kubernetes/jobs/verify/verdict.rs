//! What a trial's observations mean for each node, and the likely cause of each failure.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use indexmap::IndexSet;

use super::pod::{self, last_line, of_kind};
use crate::base::text::list;
use crate::base::value::{Value, map, secret};
use crate::engine::report::text::table;
use crate::modules::kubernetes::checks::certificates::attention;
use crate::modules::kubernetes::observe::node::Node;

const CHECKS: [&str; 6] = ["pod", "logs", "exec", "network", "service", "dns"];
const KUBELET_CAUSE: &str =
    "the API server must reach the node's port 10250, and accept the certificate there";

/// A node under trial.
pub struct Subject {
    pub node: String,
    pub pod: String,
    /// The pod's address, once it runs.
    pub address: Option<IpAddr>,
    /// Whether its pod does not run because the image cannot be pulled.
    pub lacks_image: bool,
    /// Each check that was made, with the problem if it failed.
    checks: HashMap<&'static str, Option<String>>,
}

/// One pod's request to another. The numbers are positions among the subjects.
struct Request<'a> {
    from: usize,
    to: usize,
    failure: Option<&'a str>,
}

impl Request<'_> {
    fn other_end(&self, position: usize) -> usize {
        if self.from == position {
            self.to
        } else {
            self.from
        }
    }
}

/// kubectl's last line, without the query of the URL that it quotes. For `exec`, that query holds
/// the whole script.
fn kubectl_error(text: &str) -> String {
    let line = last_line(text);
    if let Some((before_query, rest)) = line.split_once('?')
        && let Some(end) = rest.find('"')
    {
        return format!("{before_query}{}", &rest[end..]);
    }
    line.to_owned()
}

impl Subject {
    pub fn new(name: &str, pod: String, node: Option<&Node>) -> Subject {
        let mut subject = Subject {
            node: name.into(),
            pod,
            address: None,
            lacks_image: false,
            checks: HashMap::new(),
        };
        match node {
            None => subject.fail(
                "pod",
                "it is not a node of the cluster",
                "run the plan kubernetes::cluster on it",
            ),
            Some(node) if !node.ready => subject.fail(
                "pod",
                "the node is not Ready",
                "its kubelet is down, or it has no pod network",
            ),
            Some(_) => {}
        }
        subject
    }

    pub fn is_sound(&self) -> bool {
        self.checks.values().all(Option::is_none)
    }

    fn pass(&mut self, check: &'static str) {
        self.checks.insert(check, None);
    }

    fn fail(&mut self, check: &'static str, seen: &str, cause: &str) {
        let problem = secret::scrub(&format!("{seen}; {cause}"));
        self.checks.insert(check, Some(problem));
    }

    fn record(&mut self, check: &'static str, failure: Option<&str>, cause: &str) {
        match failure {
            Some(seen) => self.fail(check, seen, cause),
            None => self.pass(check),
        }
    }

    /// Nothing if the check was not made.
    fn has_passed(&self, check: &str) -> Option<bool> {
        self.checks.get(check).map(Option::is_none)
    }

    /// `found` lists the namespace's pods and events.
    pub fn see_pod(&mut self, found: &Value, seconds: u64) {
        let is_own = |pod: &&Value| pod.get("metadata").get("name").as_str() == Some(&self.pod);
        let Some(own) = of_kind(found, "Pod").find(is_own) else {
            return self.fail("pod", "it is gone", "something else deleted it");
        };
        self.address = pod::address(own);
        if self.address.is_some() {
            self.pass("pod");
        } else {
            self.lacks_image = pod::lacks_image(own);
            let (seen, cause) = pod::why_not_running(own, found, seconds);
            self.fail("pod", &seen, cause);
        }
    }

    fn see_logs(&mut self, answer: &Value) {
        let text = answer.get("said").as_str().unwrap_or_default();
        let expected = format!("{}.", self.pod);
        if answer.get("worked").is_true() && text.lines().any(|line| line == expected) {
            self.pass("logs");
        } else {
            self.fail("logs", &kubectl_error(text), KUBELET_CAUSE);
        }
    }

    /// Reads what `in-pod.sh` printed: a line for each thing that it tried, with the reason after
    /// the name if that failed. Returns those outcomes by name, or none if the script did not run.
    fn see_exec<'a>(&mut self, answer: &'a Value) -> HashMap<&'a str, Option<&'a str>> {
        let text = answer.get("said").as_str().unwrap_or_default();
        let mut outcomes = HashMap::new();
        for line in text.lines() {
            match line.split_once(' ') {
                Some((name, why)) => outcomes.insert(name, Some(why)),
                None => outcomes.insert(line, None),
            };
        }
        let is_whole = outcomes.contains_key("service") && outcomes.contains_key("dns");
        if !answer.get("worked").is_true() || !is_whole {
            self.fail("exec", &kubectl_error(text), KUBELET_CAUSE);
            return HashMap::new();
        }
        self.pass("exec");
        self.record(
            "service",
            outcomes["service"],
            "kube-proxy or the pod network does not work on the node",
        );
        let dns_cause = match outcomes["service"] {
            Some(_) => "DNS is a Service too",
            None => "CoreDNS is down, or its pods cannot be reached",
        };
        self.record("dns", outcomes["dns"], dns_cause);
        outcomes
    }

    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for check in CHECKS {
            if let Some(Some(problem)) = self.checks.get(check) {
                problems.push(format!("{}: {check}: {problem}", self.node));
            }
        }
        problems
    }
}

/// `answers` holds, by pod, what came of `kubectl logs` and of `in-pod.sh`.
pub fn judge(subjects: &mut [Subject], answers: &Value) {
    let mut positions = HashMap::new();
    for (position, subject) in subjects.iter().enumerate() {
        positions.insert(subject.pod.clone(), position);
    }
    let mut requests = Vec::new();
    for (from, subject) in subjects.iter_mut().enumerate() {
        if subject.address.is_none() {
            continue;
        }
        let answer = answers.get(&subject.pod);
        subject.see_logs(answer.get("logs"));
        for (name, failure) in subject.see_exec(answer.get("exec")) {
            if let Some(&to) = positions.get(name) {
                requests.push(Request { from, to, failure });
            }
        }
    }
    requests.sort_by_key(|request| (request.from, request.to));
    judge_network(subjects, &requests);
}

/// A node whose requests all fail, in both directions, is cut off, and its peers are not at fault.
/// Any other failure is laid at the node that made the request.
fn judge_network(subjects: &mut [Subject], requests: &[Request]) {
    let mut connected = HashSet::new();
    for request in requests.iter().filter(|it| it.failure.is_none()) {
        connected.extend([request.from, request.to]);
    }
    for position in 0..subjects.len() {
        let own: Vec<&Request> = requests
            .iter()
            .filter(|it| it.from == position || it.to == position)
            .collect();
        let is_cut_off = !connected.contains(&position);
        // Of two nodes, each is cut off from the other. If one cannot even use the Service, that
        // explains both.
        let lacks_service =
            |position: usize| subjects[position].has_passed("service") == Some(false);
        let peers_explain_it =
            !lacks_service(position) && own.iter().all(|it| lacks_service(it.other_end(position)));
        if own.is_empty() || (is_cut_off && peers_explain_it) {
            continue;
        }

        let mut peers = IndexSet::new();
        let mut reasons = Vec::new();
        for request in own {
            let is_at_fault =
                is_cut_off || (request.from == position && connected.contains(&request.to));
            if is_at_fault && let Some(why) = request.failure {
                peers.insert(subjects[request.other_end(position)].node.clone());
                reasons.push(why);
            }
        }
        let Some(why) = reasons.first() else {
            subjects[position].pass("network");
            continue;
        };
        let peers = list(peers);
        let seen = if is_cut_off {
            format!("nothing passes between its pod and those on {peers} ({why})")
        } else {
            format!("its pod does not reach those on {peers} ({why})")
        };
        subjects[position].fail(
            "network",
            &seen,
            "look at the pod network's own pod there, and at any firewall",
        );
    }
}

/// `other_problems` are those that concern no single node.
pub fn report(subjects: &[Subject], other_problems: Vec<String>) -> Value {
    let mut problems = Vec::new();
    let mut nodes = Vec::new();
    let mut rows = Vec::new();
    for subject in subjects {
        problems.extend(subject.problems());
        let mut node = map! { "name" => &subject.node };
        let mut row = vec![subject.node.clone()];
        for check in CHECKS {
            let has_passed = subject.has_passed(check);
            node.insert(check.to_owned(), has_passed.into());
            let word = match has_passed {
                Some(true) => "ok",
                Some(false) => "FAILED",
                None => "-",
            };
            row.push(word.to_owned());
        }
        nodes.push(node);
        rows.push(row);
    }
    problems.extend(other_problems);
    let header = ["NODE", "POD", "LOGS", "EXEC", "NETWORK", "SERVICE", "DNS"];
    let text = table(&header, rows) + attention(&problems).as_str();
    map! { "nodes" => nodes, "problems" => problems, "_output" => text }.into()
}
