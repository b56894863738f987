//! The kinds of error that this module's code branches on.

use crate::base::error::Error;

#[derive(Clone, Copy)]
pub enum ErrorKind {
    /// curl got no answer. The task `kube::http` fails with this kind.
    Unreachable,
    /// A workload did not become ready, so its images may be rolled back.
    RolloutFailed,
}

impl ErrorKind {
    /// The kind as plans see it.
    pub fn name(self) -> &'static str {
        match self {
            ErrorKind::Unreachable => "kube/unreachable",
            ErrorKind::RolloutFailed => "kube/rollout-failed",
        }
    }

    pub fn matches(self, error: &Error) -> bool {
        error.kind == self.name()
    }
}
