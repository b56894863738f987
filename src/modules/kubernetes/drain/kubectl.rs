//! How a drain runs kubectl. Each caller supplies its own way.

use crate::base::error::{Error, Result};

/// What a call of kubectl is for, which decides how it is run.
#[derive(Clone, Copy, PartialEq)]
pub enum CallKind {
    /// A quick call, which may be repeated until the API server answers.
    Request,
    /// A call that takes up to this many seconds. 0 is no limit.
    Eviction(u64),
    /// A quick call, which runs even after an interrupt.
    Cleanup,
}

/// What a call printed, or else kubectl's error message.
pub type Reply = Result<String, String>;

pub trait Kubectl {
    /// Runs kubectl once with each list of arguments, and returns a reply for each.
    fn run(&self, calls: &[Vec<String>], kind: CallKind) -> Result<Vec<Reply>>;
}

pub fn arguments(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

/// The error for a call that failed.
pub fn failure(doing: &str, why: &str) -> Error {
    Error::new(
        "kube/kubectl-failed",
        format!("cannot {doing}: {}", why.trim()),
    )
}
