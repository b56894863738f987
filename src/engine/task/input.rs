//! How a task receives its parameters.

use serde::Deserialize;

use crate::base::value::{Map, Value, secret};
use crate::engine::transport::quote::{is_variable_name, quote};

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum InputMethod {
    Stdin,
    Environment,
    #[default]
    Both,
    Powershell,
    /// Assignments for `eval`, on stdin: a shell task can take secrets and lists without a JSON
    /// parser.
    #[serde(skip)]
    Shell,
}

pub struct Input {
    pub env: Vec<(String, String)>,
    pub stdin: Option<String>,
}

impl InputMethod {
    pub fn encode(self, parameters: Map) -> Input {
        let parameters = Value::Map(parameters).reveal();
        let env = match self {
            InputMethod::Environment | InputMethod::Both | InputMethod::Powershell => parameters
                .entries()
                .map(|(name, value)| (format!("PT_{name}"), value.to_string()))
                .collect(),
            InputMethod::Stdin | InputMethod::Shell => Vec::new(),
        };
        let stdin = match self {
            InputMethod::Stdin | InputMethod::Both => Some(parameters.to_json()),
            InputMethod::Shell => Some(shell_input(&parameters)),
            InputMethod::Environment | InputMethod::Powershell => None,
        };
        Input { env, stdin }
    }
}

/// Writes the parameters as shell assignments. `PT__secrets` lists the secrets among them, one a
/// line, so that the task can keep them out of its diffs.
fn shell_input(parameters: &Value) -> String {
    let input = assignments("PT", parameters);
    let secrets = Vec::from_iter(secret::found_in(&input)).join("\n");
    input + assignments("PT__secrets", &secrets.into()).as_str()
}

/// A map's members become `NAME_key`; a list's become `NAME_0` and so on, beside `NAME_count`. Null
/// is empty.
fn assignments(name: &str, value: &Value) -> String {
    if !is_variable_name(name) {
        return String::new();
    }
    match value {
        Value::Map(map) => map
            .iter()
            .map(|(key, member)| assignments(&format!("{name}_{key}"), member))
            .collect(),
        Value::Array(items) => {
            let mut lines = String::new();
            for (at, item) in items.iter().enumerate() {
                lines += &assignments(&format!("{name}_{at}"), item);
            }
            lines += &format!("{name}_count={}\n", items.len());
            lines
        }
        Value::Null => format!("{name}=\n"),
        scalar => format!("{name}={}\n", quote(&scalar.to_string())),
    }
}
