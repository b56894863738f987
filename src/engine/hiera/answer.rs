//! The result of a lookup, and how it came about.

use crate::base::value::Value;

pub struct Answer {
    pub value: Option<Value>,
    pub merge: &'static str,
    /// Whether any part of the value was encrypted.
    pub decrypted: bool,
    pub steps: Vec<Step>,
}

/// One file that a lookup considered.
pub struct Step {
    pub level: String,
    pub file: String,
    pub outcome: Outcome,
}

pub enum Outcome {
    NoFile,
    /// No file, and these variables of the level have no value.
    Undefined(Vec<String>),
    NoKey,
    Found {
        line: Option<usize>,
        value: Value,
    },
}

impl Answer {
    /// `file:line` of each value that counted, highest first.
    pub fn sources(&self) -> Vec<String> {
        let mut sources = Vec::new();
        for step in &self.steps {
            if let Outcome::Found { line, .. } = step.outcome {
                sources.push(file_and_line(&step.file, line));
            }
        }
        sources
    }

    /// Replaces the value that each step found.
    pub(super) fn convert_steps(&mut self, convert: impl Fn(Value) -> Value) {
        for step in &mut self.steps {
            if let Outcome::Found { value, .. } = &mut step.outcome {
                *value = convert(std::mem::take(value));
            }
        }
    }
}

pub fn file_and_line(file: &str, line: Option<usize>) -> String {
    match line {
        Some(line) => format!("{file}:{line}"),
        None => file.to_owned(),
    }
}
