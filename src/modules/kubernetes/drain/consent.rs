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
    /// The key of each loss that has been printed.
    named: HashSet<String>,
}

/// Something that the eviction of a pod destroys.
struct Loss {
    /// Identifies the loss. A pod and its replacement have the same key, so that a pod that moves
    /// from node to node is asked about once.
    key: String,
    text: String,
    node: String,
    /// The parameter that would allow the loss, if it is not allowed.
    missing_parameter: Option<&'static str>,
    is_scratch: bool,
}

impl Loss {
    /// `part` tells this loss from the pod's others.
    fn new(pod: &Pod, part: &str, text: String) -> Loss {
        Loss {
            key: format!("{}: {part}", pod.workload),
            text,
            node: pod.node.clone(),
            missing_parameter: None,
            is_scratch: false,
        }
    }
}

impl Consent {
    pub fn new(force: bool, is_given: bool) -> Consent {
        Consent {
            force,
            is_given,
            ..Consent::default()
        }
    }

    /// Lists what the eviction of these pods destroys.
    fn losses(&self, pods: &[Pod]) -> Vec<Loss> {
        let mut losses = Vec::new();
        for pod in pods {
            if pod.is_unmanaged {
                let text = format!("{}, which no controller makes again", pod.title);
                let mut loss = Loss::new(pod, "itself", text);
                if !self.force {
                    loss.missing_parameter = Some("force");
                }
                losses.push(loss);
            }
            if !pod.data_volumes.is_empty() {
                let volumes = pod.data_volumes.join(", ");
                let text = format!("the emptyDir volumes of {} ({volumes})", pod.title);
                let mut loss = Loss::new(pod, &volumes, text);
                if self.keeps_local_data {
                    loss.missing_parameter = Some("delete_local_data");
                }
                losses.push(loss);
            }
            if !pod.scratch_volumes.is_empty() {
                let mut loss = Loss::new(pod, "scratch space", pod.title.clone());
                loss.is_scratch = true;
                losses.push(loss);
            }
        }
        losses
    }

    /// Fails with every loss that the parameters do not allow.
    pub fn check(&self, pods: &[Pod]) -> Result<()> {
        let mut problems = Vec::new();
        for loss in self.losses(pods) {
            if let Some(parameter) = loss.missing_parameter {
                let problem = format!("draining {} would destroy {}", loss.node, loss.text);
                let hint = format!("{parameter}=true allows it");
                problems.push(Error::new("kube/would-lose", problem).hint(hint));
            }
        }
        Error::all(problems)
    }

    /// Prints the losses that have not been named yet, and returns whether any of them needs a
    /// question.
    pub fn name(&mut self, context: &Context, pods: &[Pod]) -> bool {
        // Replicas share a key. All of them are printed, so the keys are noted only afterwards.
        let mut losses = self.losses(pods);
        losses.retain(|loss| !self.named.contains(&loss.key));

        let mut scratch_pods = Vec::new();
        let mut data_lines = String::new();
        for loss in losses {
            if loss.is_scratch {
                scratch_pods.push(loss.text);
            } else {
                data_lines += &format!("\n  {}, on {}", loss.text, loss.node);
            }
            self.named.insert(loss.key);
        }

        let verb = if context.noop {
            "would delete"
        } else {
            "deletes"
        };
        if !scratch_pods.is_empty() {
            let pods = list(scratch_pods);
            context.say(&format!("This {verb} the scratch space of {pods}."));
        }
        if !data_lines.is_empty() {
            context.say(&format!("This {verb}:{data_lines}"));
        }
        !data_lines.is_empty()
    }

    /// Names what these pods would lose, and asks the user to agree. It fails if the parameters do
    /// not allow a loss, or if the user declines.
    pub fn obtain(&mut self, context: &Context, pods: &[Pod]) -> Result<()> {
        self.check(pods)?;
        // The losses are noted in a copy until the user agrees. A plan may catch the error and go
        // on, and a declined loss must then be asked about again.
        let mut agreed = self.clone();
        let needs_question = agreed.name(context, pods);
        if needs_question && !self.is_given {
            context.confirm("Delete all that?")?;
        }
        *self = agreed;
        Ok(())
    }
}
