//! What a trial's observations mean for each node, and the likely cause of each failure.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use crate::base::text::list;
use crate::base::value::{Map, Value, map, secret};
use crate::engine::report::text::table;
use crate::modules::kubernetes::lifecycle::attention;
use crate::modules::kubernetes::probe::Node;

const CHECKS: [&str; 6] = ["pod", "logs", "exec", "network", "service", "dns"];
const KUBELET: &str =
    "the API server must reach the node's port 10250, and accept the certificate there";

pub struct Subject {
    pub node: String,
    pub pod: String,
    /// The pod's, once it runs.
    pub address: Option<IpAddr>,
    /// Each check that was made, and why it failed.
    checks: HashMap<&'static str, Option<String>>,
}

/// One pod's request to another, by their places among the subjects.
struct Link<'a> {
    from: usize,
    to: usize,
    failure: Option<&'a str>,
}

pub fn of_kind<'a>(found: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    found
        .get("items")
        .items()
        .iter()
        .filter(move |item| item.get("kind").as_str() == Some(kind))
}

/// That of its container; or its own, where a kubelet refused it.
fn state(pod: &Value) -> &Value {
    let status = pod.get("status");
    let states = status
        .get("containerStatuses")
        .items()
        .iter()
        .flat_map(|it| it.get("state").entries());
    states
        .map(|(_, state)| state)
        .find(|state| !state.get("reason").is_null())
        .unwrap_or(status)
}

fn address(pod: &Value) -> Option<IpAddr> {
    let status = pod.get("status");
    let is_ready = status
        .get("containerStatuses")
        .items()
        .iter()
        .any(|it| it.get("ready").is_true());
    status
        .get("podIP")
        .as_str()
        .filter(|_| is_ready)?
        .parse()
        .ok()
}

pub fn is_starting(pod: &Value) -> bool {
    address(pod).is_none()
        && matches!(
            state(pod).get("reason").as_str(),
            None | Some("ContainerCreating")
        )
}

fn last_line(text: &str) -> &str {
    text.lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty())
        .unwrap_or("no answer")
}

/// kubectl's last line, without the query of the URL that it quotes: that of `exec` holds the whole script.
fn complaint(text: &str) -> String {
    let line = last_line(text);
    let parts = line
        .split_once('?')
        .and_then(|(url, rest)| Some([url, &rest[rest.find('"')?..]]));
    parts.map_or_else(|| line.into(), |parts| parts.concat())
}

impl Subject {
    pub fn new(name: &str, pod: String, node: Option<&Node>) -> Subject {
        let mut subject = Subject {
            node: name.into(),
            pod,
            address: None,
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

    fn fail(&mut self, check: &'static str, seen: &str, cause: &str) {
        self.checks
            .insert(check, Some(secret::scrub(&format!("{seen}; {cause}"))));
    }

    fn note(&mut self, check: &'static str, failure: Option<&str>, cause: &str) {
        match failure {
            Some(seen) => self.fail(check, seen, cause),
            None => drop(self.checks.insert(check, None)),
        }
    }

    /// `found` lists the namespace's pods and events.
    pub fn see_pod(&mut self, found: &Value, seconds: u64) {
        let is_own = |object: &Value| object.get("name").as_str() == Some(&self.pod);
        let Some(pod) = of_kind(found, "Pod").find(|pod| is_own(pod.get("metadata"))) else {
            return self.fail("pod", "it is gone", "something else deleted it");
        };
        let is_warning = |it: &&Value| {
            is_own(it.get("involvedObject")) && it.get("type").as_str() == Some("Warning")
        };
        let warning = of_kind(found, "Event")
            .filter(is_warning)
            .last()
            .filter(|_| is_starting(pod));
        let told = warning.unwrap_or(state(pod));
        let reason = told.get("reason").as_str().unwrap_or("Pending");
        let cause = match reason {
            _ if reason.contains("Image") => {
                "set kubernetes::verify_image to an image with BusyBox that the node can pull"
            }
            "FailedCreatePodSandBox" | "NetworkNotReady" => {
                "the node's pod network or container runtime is broken"
            }
            "Pending" | "ContainerCreating" => {
                "`journalctl -u kubelet` on the node says why, or timeout is too short"
            }
            _ if reason.starts_with("OutOf") => "the node is full",
            _ => "the container runtime cannot run it, or kubernetes::verify_image has no BusyBox",
        };
        let seen = match told.get("message").as_str() {
            Some(message) => format!("{reason}: {}", last_line(message)),
            None if is_starting(pod) => format!("still {reason} after {seconds} s"),
            None => reason.to_owned(),
        };
        self.address = address(pod);
        self.note("pod", self.address.is_none().then_some(&seen), cause);
    }

    pub fn problems(&self) -> Vec<String> {
        let problem = |check| {
            Some(format!(
                "{}: {check}: {}",
                self.node,
                self.checks.get(check)?.as_ref()?
            ))
        };
        CHECKS.into_iter().filter_map(problem).collect()
    }
}

/// `answers` holds, by pod, what came of `kubectl logs` and of `in-pod.sh`.
pub fn judge(subjects: &mut [Subject], answers: &Value) {
    let places: HashMap<String, usize> = subjects
        .iter()
        .enumerate()
        .map(|(at, it)| (it.pod.clone(), at))
        .collect();
    let mut links = Vec::new();
    for (from, subject) in subjects
        .iter_mut()
        .enumerate()
        .filter(|(_, subject)| subject.address.is_some())
    {
        let [logs, exec] = ["logs", "exec"].map(|verb| answers.get(&subject.pod).get(verb));
        let [logged, said] =
            [logs, exec].map(|answer| answer.get("said").as_str().unwrap_or_default());
        let has_log = logs.get("worked").is_true()
            && logged
                .lines()
                .any(|line| line == format!("{}.", subject.pod));
        subject.note(
            "logs",
            (!has_log).then(|| complaint(logged)).as_deref(),
            KUBELET,
        );

        let lines: HashMap<&str, Option<&str>> = said
            .lines()
            .map(|line| {
                line.split_once(' ')
                    .map_or((line, None), |(name, why)| (name, Some(why)))
            })
            .collect();
        let (true, Some(service), Some(dns)) = (
            exec.get("worked").is_true(),
            lines.get("service"),
            lines.get("dns"),
        ) else {
            subject.fail("exec", &complaint(said), KUBELET);
            continue;
        };
        subject.note("exec", None, "");
        subject.note(
            "service",
            *service,
            "kube-proxy or the pod network does not work on the node",
        );
        let cause = if service.is_some() {
            "DNS is a Service too"
        } else {
            "CoreDNS is down, or its pods cannot be reached"
        };
        subject.note("dns", *dns, cause);
        links.extend(lines.into_iter().filter_map(|(pod, failure)| {
            Some(Link {
                from,
                to: *places.get(pod)?,
                failure,
            })
        }));
    }
    links.sort_by_key(|link| (link.from, link.to));
    blame(subjects, &links);
}

/// A node with no link that works is cut off, and its peers are not at fault. Any other failure is the asker's.
fn blame(subjects: &mut [Subject], links: &[Link]) {
    let connected: HashSet<usize> = links
        .iter()
        .filter(|it| it.failure.is_none())
        .flat_map(|it| [it.from, it.to])
        .collect();
    for at in 0..subjects.len() {
        let own: Vec<&Link> = links
            .iter()
            .filter(|link| link.from == at || link.to == at)
            .collect();
        let is_cut_off = !connected.contains(&at);
        // Of two nodes, each is cut off from the other. The one that cannot even use the Service explains both.
        let lacks_service = |at: usize| matches!(subjects[at].checks.get("service"), Some(Some(_)));
        if is_cut_off
            && !lacks_service(at)
            && own
                .iter()
                .all(|link| lacks_service(link.from + link.to - at))
        {
            continue;
        }
        let is_fault = |link: &&Link| {
            link.failure.is_some()
                && (is_cut_off || (link.from == at && connected.contains(&link.to)))
        };
        let faults: Vec<&Link> = own.iter().copied().filter(is_fault).collect();
        let others: indexmap::IndexSet<&str> = faults
            .iter()
            .map(|link| &*subjects[link.from + link.to - at].node)
            .collect();
        let seen = faults
            .first()
            .and_then(|link| link.failure)
            .map(|why| match is_cut_off {
                true => format!(
                    "nothing passes between its pod and those on {} ({why})",
                    list(others)
                ),
                false => format!("its pod does not reach those on {} ({why})", list(others)),
            });
        if !own.is_empty() {
            subjects[at].note(
                "network",
                seen.as_deref(),
                "look at the pod network's own pod there, and at any firewall",
            );
        }
    }
}

pub fn report(subjects: &[Subject], others: Vec<String>) -> Value {
    let problems: Vec<String> = subjects
        .iter()
        .flat_map(Subject::problems)
        .chain(others)
        .collect();
    let passed = |subject: &Subject, check: &str| subject.checks.get(check).map(Option::is_none);
    let cells = |subject: &Subject| {
        let word = |check| {
            passed(subject, check)
                .map_or("-", |passed| if passed { "ok" } else { "FAILED" })
                .to_owned()
        };
        [subject.node.clone()]
            .into_iter()
            .chain(CHECKS.map(word))
            .collect()
    };
    let data = |subject: &Subject| {
        let mut node: Map = map! { "name" => &subject.node };
        node.extend(CHECKS.map(|check| (check.to_owned(), passed(subject, check).into())));
        node
    };
    let header = ["NODE", "POD", "LOGS", "EXEC", "NETWORK", "SERVICE", "DNS"];
    let drawn = table(&header, subjects.iter().map(cells)) + attention(&problems).as_str();
    map! { "nodes" => subjects.iter().map(data).collect::<Value>(), "problems" => problems, "_output" => drawn }.into()
}
