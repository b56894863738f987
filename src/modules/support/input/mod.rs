//! The inputs of the bundled shell tasks, whichever module a task is of.

pub mod digests;
pub mod pieces;
#[cfg(test)]
mod tests;

use crate::base::value::{Map, Value};

/// The whole input of one bundled shell task. Each field reaches the script as `PT_FIELD`.
pub trait TaskInput: serde::Serialize {
    const TASK: &str;

    fn to_map(&self) -> Map {
        Value::encode(self).to_map()
    }
}
