//! What a drain may destroy: it names each loss, and remembers what the user has agreed to.

use std::collections::HashSet;

use super::pods::Pod;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::plan::Context;

#[derive(Clone, Default)]
pub struct Consent {
    /// Whether a pod that no controller makes again may be deleted.
    pub force: bool,
    /// Whether emptyDir data is refused outright, and not asked about.
    pub keeps_local_data: bool,
    /// Whether losses are only named, because the caller has asked already.
    pub is_given: bool,
    named: HashSet<String>,
}

struct Loss {
    /// It is the same for a pod and for its replacement, so a pod that moves from node to node is asked about once.
    key: String,
    text: String,
    node: String,
    /// The parameter that would allow it, if it is not allowed.
    lacks: Option<&'static str>,
    is_scratch: bool,
}

impl Consent {
    pub fn new(force: bool, is_given: bool) -> Consent {
        Consent {
            force,
            is_given,
            ..Consent::default()
        }
    }

    fn losses(&self, pod: &Pod) -> Vec<Loss> {
        let loss = |what: &str, text: String| Loss {
            key: format!("{}: {what}", pod.workload),
            text,
            node: pod.node.clone(),
            lacks: None,
            is_scratch: false,
        };
        let mut losses = Vec::new();
        if pod.is_unmanaged {
            let text = format!("{}, which no controller makes again", pod.title);
            losses.push(Loss {
                lacks: (!self.force).then_some("force"),
                ..loss("itself", text)
            });
        }
        if !pod.data_volumes.is_empty() {
            let volumes = pod.data_volumes.join(", ");
            let text = format!("the emptyDir volumes of {} ({volumes})", pod.title);
            losses.push(Loss {
                lacks: self.keeps_local_data.then_some("delete_local_data"),
                ..loss(&volumes, text)
            });
        }
        if !pod.scratch_volumes.is_empty() {
            losses.push(Loss {
                is_scratch: true,
                ..loss("scratch space", pod.title.clone())
            });
        }
        losses
    }

    /// Fails with every loss that the parameters do not allow.
    pub fn check(&self, pods: &[Pod]) -> Result<()> {
        let mut problems = Vec::new();
        for loss in pods.iter().flat_map(|pod| self.losses(pod)) {
            if let Some(parameter) = loss.lacks {
                let problem = format!("draining {} would destroy {}", loss.node, loss.text);
                problems.push(
                    Error::new("kube/would-lose", problem)
                        .hint(format!("{parameter}=true allows it")),
                );
            }
        }
        Error::all(problems)
    }

    /// Prints the losses that have not been named yet, and returns whether any of them needs a question.
    pub fn name(&mut self, context: &Context, pods: &[Pod]) -> bool {
        let mut losses: Vec<Loss> = pods.iter().flat_map(|pod| self.losses(pod)).collect();
        losses.retain(|loss| !self.named.contains(&loss.key));
        self.named
            .extend(losses.iter().map(|loss| loss.key.clone()));

        let (scratch, data): (Vec<Loss>, Vec<Loss>) =
            losses.into_iter().partition(|loss| loss.is_scratch);
        let verb = if context.noop {
            "would delete"
        } else {
            "deletes"
        };
        if !scratch.is_empty() {
            let pods = list(scratch.iter().map(|loss| &loss.text));
            context.say(&format!("This {verb} the scratch space of {pods}."));
        }
        if !data.is_empty() {
            let lines: String = data
                .iter()
                .map(|loss| format!("\n  {}, on {}", loss.text, loss.node))
                .collect();
            context.say(&format!("This {verb}:{lines}"));
        }
        !data.is_empty()
    }

    /// Fails unless all that these pods would lose is allowed, has been named, and has been agreed to.
    pub fn obtain(&mut self, context: &Context, pods: &[Pod]) -> Result<()> {
        self.check(pods)?;
        // A loss that the user declines must be asked about again, should the plan catch the error and go on.
        let mut agreed = self.clone();
        if agreed.name(context, pods) && !self.is_given {
            context.confirm("Delete all that?")?;
        }
        *self = agreed;
        Ok(())
    }
}
