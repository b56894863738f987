//! The kinds of error that several parts of the module raise.

use crate::base::error::Error;

pub const CONTRADICTION: &str = "kubernetes/contradiction";

/// A host cannot be a node.
pub fn unfit(message: impl Into<String>) -> Error {
    Error::new("kubernetes/unfit-host", message)
}

/// The data or the targets disagree with what is running.
pub fn contradiction(message: impl Into<String>) -> Error {
    Error::new(CONTRADICTION, message)
}

pub fn no_quorum(message: impl Into<String>) -> Error {
    Error::new("kubernetes/no-quorum", message)
}
