//! The drain of every plan: it cordons nodes, and evicts their pods within their disruption budgets.
//! The caller supplies the way to run kubectl.

mod consent;
mod pods;

use indexmap::IndexSet;

pub use consent::Consent;
pub use pods::Pod;

use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;

const CORDON: &str = r#"{"spec":{"unschedulable":true}}"#;
/// The annotation marks a cordon as a run's own, so that a later run may lift it.
const MARKED_CORDON: &str =
    r#"{"metadata":{"annotations":{"keelbolt/cordoned":"true"}},"spec":{"unschedulable":true}}"#;
const RELEASE: &str =
    r#"{"metadata":{"annotations":{"keelbolt/cordoned":null}},"spec":{"unschedulable":null}}"#;
/// How many nodes' pods are listed at once.
const LISTED_AT_ONCE: usize = 8;

/// What a call of kubectl is for, which decides how it is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    /// It is quick, and may be repeated until the API server answers.
    Request,
    /// It takes up to this many seconds. 0 is no limit.
    Eviction(u64),
    /// It is quick, and runs even after an interrupt.
    Cleanup,
}

/// What a call printed, or else kubectl's complaint.
pub type Reply = Result<String, String>;

pub trait Kubectl {
    /// Runs kubectl once with each list of arguments, and returns a reply for each.
    fn run(&self, calls: &[Vec<String>], errand: Errand) -> Result<Vec<Reply>>;
}

pub struct Node {
    pub name: String,
    /// Whether the drain sets the cordon. It leaves somebody else's as it is.
    pub needs_cordon: bool,
    /// No kubelet confirms the end of a dead node's pods, so those are not waited for.
    pub is_alive: bool,
}

pub struct Drain<'a> {
    pub context: &'a Context,
    pub kubectl: &'a dyn Kubectl,
    pub nodes: &'a [Node],
    /// How long a node's pods get to leave. 0 is no limit.
    pub seconds: u64,
    /// Whether the cordon belongs to the run, which marks it as its own and lifts it if the drain fails.
    pub is_temporary: bool,
    pub noop: bool,
}

/// What a drain has done so far, or in a no-op run would do.
#[derive(Default)]
pub struct Progress {
    pub cordoned: Vec<String>,
    pub drained: Vec<String>,
    pub evicted: Vec<String>,
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

fn patch(node: &str, patch: &str) -> Vec<String> {
    words(&[
        "patch",
        "--type=merge",
        &format!("--patch={patch}"),
        &format!("node/{node}"),
    ])
}

fn failure(doing: &str, why: &str) -> Error {
    Error::new(
        "kube/kubectl-failed",
        format!("cannot {doing}: {}", why.trim()),
    )
}

/// The pods that a drain of these nodes would evict.
pub fn pods_on(kubectl: &dyn Kubectl, nodes: &[&str]) -> Result<Vec<Pod>> {
    let call = |node: &&str| {
        words(&[
            "get",
            "pods",
            "--all-namespaces",
            &format!("--field-selector=spec.nodeName={node}"),
            "--output=json",
        ])
    };
    let mut pods = Vec::new();
    for some in nodes.chunks(LISTED_AT_ONCE) {
        let calls: Vec<Vec<String>> = some.iter().map(call).collect();
        for (node, reply) in some.iter().zip(kubectl.run(&calls, Errand::Request)?) {
            let unlisted = |why: String| failure(&format!("list the pods on {node}"), &why);
            let listed = Value::from_json(&reply.map_err(unlisted)?)
                .map_err(|error| unlisted(error.to_string()))?;
            pods.extend(
                listed
                    .get("items")
                    .items()
                    .iter()
                    .filter_map(|object| Pod::leaving(node, object)),
            );
        }
    }
    Ok(pods)
}

impl Drain<'_> {
    /// It comes before `run`: kubectl would find what it may not destroy only after it has cordoned the node.
    pub fn ask(&self, consent: &mut Consent) -> Result<()> {
        consent.obtain(self.context, &self.pods()?)
    }

    pub fn run(&self, consent: &mut Consent, progress: &mut Progress) -> Result<()> {
        let Err(error) = self
            .cordon(progress)
            .and_then(|()| self.evict(consent, progress))
        else {
            return Ok(());
        };
        if self.is_temporary && !self.noop {
            return Err(self.put_back(error, progress));
        }
        Err(error)
    }

    fn pods(&self) -> Result<Vec<Pod>> {
        let names: Vec<&str> = self.nodes.iter().map(|node| node.name.as_str()).collect();
        pods_on(self.kubectl, &names)
    }

    /// The nodes whose cordon is this drain's.
    fn own_nodes(&self) -> Vec<&str> {
        self.nodes
            .iter()
            .filter(|node| node.needs_cordon)
            .map(|node| node.name.as_str())
            .collect()
    }

    /// The API server checks the change in a no-op run too.
    fn cordon(&self, progress: &mut Progress) -> Result<()> {
        let nodes = self.own_nodes();
        if nodes.is_empty() {
            return Ok(());
        }
        let mut calls = Vec::new();
        for node in &nodes {
            let mut call = patch(
                node,
                if self.is_temporary {
                    MARKED_CORDON
                } else {
                    CORDON
                },
            );
            if self.noop {
                call.push("--dry-run=server".into());
            }
            calls.push(call);
        }
        let mut problems = Vec::new();
        for (node, reply) in nodes
            .into_iter()
            .zip(self.kubectl.run(&calls, Errand::Request)?)
        {
            match reply {
                Ok(_) => progress.cordoned.push(node.to_owned()),
                Err(why) => problems.push(failure(&format!("cordon {node}"), &why)),
            }
        }
        Error::all(problems)
    }

    fn evict(&self, consent: &mut Consent, progress: &mut Progress) -> Result<()> {
        // A pod may have arrived while the user read the question. Now that the nodes are cordoned, the list holds.
        let pods = self.pods()?;
        consent.obtain(self.context, &pods)?;

        let mut calls = Vec::new();
        for node in self.nodes {
            let has_empty_dir = pods
                .iter()
                .any(|pod| pod.node == node.name && pod.has_empty_dir());
            let mut call = words(&["drain", &node.name, "--ignore-daemonsets"]);
            call.push(format!("--force={}", consent.force));
            call.push(format!("--delete-emptydir-data={has_empty_dir}"));
            call.push(format!("--timeout={}s", self.seconds));
            if !node.is_alive {
                call.push("--skip-wait-for-delete-timeout=1".into());
            }
            calls.push(call);
        }
        let replies = if self.noop {
            vec![Ok(String::new()); calls.len()]
        } else {
            self.kubectl.run(&calls, Errand::Eviction(self.seconds))?
        };

        let mut problems = Vec::new();
        for (node, reply) in self.nodes.iter().zip(replies) {
            match reply {
                Ok(_) => {
                    progress.drained.push(node.name.clone());
                    progress.evicted.extend(
                        pods.iter()
                            .filter(|it| it.node == node.name)
                            .map(|it| it.title.clone()),
                    );
                }
                Err(complaint) => problems.push(self.eviction_failure(&node.name, &complaint)),
            }
        }
        Error::all(problems)
    }

    /// kubectl repeats its complaint at each attempt, among its warnings.
    fn eviction_failure(&self, node: &str, complaint: &str) -> Error {
        let is_noise = |line: &&str| line.trim().is_empty() || line.starts_with("Warning:");
        let lines: IndexSet<&str> = complaint.lines().filter(|line| !is_noise(line)).collect();
        let mut message = format!("cannot drain {node}");
        if self.seconds > 0 {
            message += &format!(" within {} s", self.seconds);
        }
        message += ":";
        for line in lines.into_iter().take(8) {
            message += &format!(
                "\n  {:.400}",
                line.replace("use --force", "give force=true")
            );
        }
        Error::new("kubernetes/drain-failed", message)
    }

    /// Lifts this drain's cordons, and adds to the error how that went.
    fn put_back(&self, error: Error, progress: &mut Progress) -> Error {
        let nodes = self.own_nodes();
        if nodes.is_empty() {
            return error;
        }
        let calls: Vec<Vec<String>> = nodes.iter().map(|node| patch(node, RELEASE)).collect();
        let replies = self
            .kubectl
            .run(&calls, Errand::Cleanup)
            .unwrap_or_default();
        let mut notes = Vec::from_iter(error.hint.clone());
        for (at, node) in nodes.into_iter().enumerate() {
            if replies.get(at).is_some_and(Result::is_ok) {
                progress.cordoned.retain(|cordoned| cordoned != node);
                notes.push(format!("{node} is back in service"));
            } else {
                notes.push(format!(
                    "{node} may stay cordoned until the plan is run again"
                ));
            }
        }
        error.hint(notes.join("; "))
    }
}
