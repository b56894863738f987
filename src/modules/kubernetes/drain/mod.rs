//! The drain that every plan uses: it cordons nodes, and evicts their pods within their disruption
//! budgets.

mod consent;
mod kubectl;
mod pods;

use indexmap::IndexSet;

use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use kubectl::{arguments, failure};

pub use consent::Consent;
pub use kubectl::{CallKind, Kubectl, Reply};
pub use pods::{Pod, pods_on};

const CORDON: &str = r#"{"spec":{"unschedulable":true}}"#;
/// The annotation marks a cordon as a run's own, so that a later run may lift it.
const MARKED_CORDON: &str =
    r#"{"metadata":{"annotations":{"keelbolt/cordoned":"true"}},"spec":{"unschedulable":true}}"#;
const RELEASE: &str =
    r#"{"metadata":{"annotations":{"keelbolt/cordoned":null}},"spec":{"unschedulable":null}}"#;

pub struct Node {
    pub name: String,
    /// Whether the drain sets the cordon. It leaves somebody else's as it is.
    pub needs_cordon: bool,
    /// Whether the node's kubelet runs. The drain does not wait for a dead node's pods, because no
    /// kubelet confirms their end.
    pub is_alive: bool,
}

pub struct Drain<'a> {
    pub context: &'a Context,
    pub kubectl: &'a dyn Kubectl,
    pub nodes: &'a [Node],
    /// How long a node's pods get to leave. 0 is no limit.
    pub seconds: u64,
    /// Whether the cordon belongs to the run, which marks it as its own and lifts it if the drain
    /// fails.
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

/// The arguments of kubectl that patch a node.
fn patch(node: &str, patch: &str) -> Vec<String> {
    arguments(&[
        "patch",
        "--type=merge",
        &format!("--patch={patch}"),
        &format!("node/{node}"),
    ])
}

impl Drain<'_> {
    /// Gets the user's consent to what the drain would destroy. Call it before `run`, because
    /// kubectl finds what it may not destroy only after it has cordoned the node.
    pub fn ask(&self, consent: &mut Consent) -> Result<()> {
        consent.obtain(self.context, &self.pods()?)
    }

    /// Cordons the nodes and evicts their pods. If that fails, it lifts a temporary cordon again.
    pub fn run(&self, consent: &mut Consent, progress: &mut Progress) -> Result<()> {
        match self.cordon_and_evict(consent, progress) {
            Err(error) if self.is_temporary && !self.noop => Err(self.uncordon(error, progress)),
            outcome => outcome,
        }
    }

    fn cordon_and_evict(&self, consent: &mut Consent, progress: &mut Progress) -> Result<()> {
        self.cordon(progress)?;
        self.evict(consent, progress)
    }

    fn pods(&self) -> Result<Vec<Pod>> {
        let names: Vec<&str> = self.nodes.iter().map(|node| node.name.as_str()).collect();
        pods_on(self.kubectl, &names)
    }

    /// The nodes that this drain cordons.
    fn own_nodes(&self) -> Vec<&str> {
        self.nodes
            .iter()
            .filter(|node| node.needs_cordon)
            .map(|node| node.name.as_str())
            .collect()
    }

    /// Cordons the nodes that need it. In a no-op run the API server only checks the change.
    fn cordon(&self, progress: &mut Progress) -> Result<()> {
        let nodes = self.own_nodes();
        if nodes.is_empty() {
            return Ok(());
        }
        let cordon = if self.is_temporary {
            MARKED_CORDON
        } else {
            CORDON
        };
        let mut calls = Vec::new();
        for node in &nodes {
            let mut call = patch(node, cordon);
            if self.noop {
                call.push("--dry-run=server".into());
            }
            calls.push(call);
        }
        let replies = self.kubectl.run(&calls, CallKind::Request)?;

        let mut problems = Vec::new();
        for (node, reply) in nodes.into_iter().zip(replies) {
            match reply {
                Ok(_) => progress.cordoned.push(node.to_owned()),
                Err(why) => problems.push(failure(&format!("cordon {node}"), &why)),
            }
        }
        Error::all(problems)
    }

    /// Evicts the pods of the cordoned nodes. It lists the pods and gets consent once more, because
    /// a pod may have arrived while the user read the first question.
    fn evict(&self, consent: &mut Consent, progress: &mut Progress) -> Result<()> {
        let pods = self.pods()?;
        consent.obtain(self.context, &pods)?;

        let mut calls = Vec::new();
        for node in self.nodes {
            calls.push(self.drain_arguments(node, &pods, consent.force));
        }
        let replies = if self.noop {
            vec![Ok(String::new()); calls.len()]
        } else {
            self.kubectl.run(&calls, CallKind::Eviction(self.seconds))?
        };

        let mut problems = Vec::new();
        for (node, reply) in self.nodes.iter().zip(replies) {
            if let Err(stderr) = reply {
                problems.push(self.eviction_failure(&node.name, &stderr));
                continue;
            }
            progress.drained.push(node.name.clone());
            for pod in &pods {
                if pod.node == node.name {
                    progress.evicted.push(pod.title.clone());
                }
            }
        }
        Error::all(problems)
    }

    /// The arguments of kubectl that drain a node.
    fn drain_arguments(&self, node: &Node, pods: &[Pod], force: bool) -> Vec<String> {
        let has_empty_dir = pods
            .iter()
            .any(|pod| pod.node == node.name && pod.has_empty_dir());
        let mut call = arguments(&["drain", &node.name, "--ignore-daemonsets"]);
        call.push(format!("--force={force}"));
        call.push(format!("--delete-emptydir-data={has_empty_dir}"));
        call.push(format!("--timeout={}s", self.seconds));
        if !node.is_alive {
            call.push("--skip-wait-for-delete-timeout=1".into());
        }
        call
    }

    /// Makes an error of what `kubectl drain` printed. It drops the warnings, and keeps each other
    /// line once, because kubectl repeats them at each attempt.
    fn eviction_failure(&self, node: &str, stderr: &str) -> Error {
        let mut lines = IndexSet::new();
        for line in stderr.lines() {
            if !line.trim().is_empty() && !line.starts_with("Warning:") {
                lines.insert(line);
            }
        }
        let mut message = format!("cannot drain {node}");
        if self.seconds > 0 {
            message += &format!(" within {} s", self.seconds);
        }
        message += ":";
        for line in lines.into_iter().take(8) {
            let line = line.replace("use --force", "give force=true");
            message += &format!("\n  {line:.400}");
        }
        Error::new("kubernetes/drain-failed", message)
    }

    /// Lifts this drain's cordons after an error, and adds to the error's hint how that went.
    fn uncordon(&self, error: Error, progress: &mut Progress) -> Error {
        let nodes = self.own_nodes();
        if nodes.is_empty() {
            return error;
        }
        let calls: Vec<Vec<String>> = nodes.iter().map(|node| patch(node, RELEASE)).collect();
        let replies = self
            .kubectl
            .run(&calls, CallKind::Cleanup)
            .unwrap_or_default();

        let mut notes = Vec::new();
        if let Some(hint) = &error.hint {
            notes.push(hint.clone());
        }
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
